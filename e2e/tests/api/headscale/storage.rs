//! The claim: never owned, never replaced, and never shared.

use super::{SETTLED, running_server, subject};
use anyhow::Result;
use e2e::{Rig, condition};
use serde_json::{Value, json};

const CLAIM: &str = "PersistentVolumeClaim/mesh-data";

pub fn claim(name: &str) -> Value {
    let spec = json!({"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}});
    json!({"kind": "PersistentVolumeClaim", "metadata": {"name": name}, "spec": spec})
}

fn server(name: &str, spec: Value) -> Value {
    json!({"kind": "Server", "metadata": {"name": name}, "spec": spec})
}

#[tokio::test]
#[ignore = "needs a cluster: run `cargo xtask test`"]
async fn a_lost_claim_is_reported_and_not_replaced_by_an_empty_one() -> Result<()> {
    let rig = Rig::settled(&subject()).await?;
    rig.edit(CLAIM, json!({"metadata": {"finalizers": ["test.deckhand.dev/in-use"]}})).await?;
    rig.delete(CLAIM).await?;
    rig.wait_for(&rig.id, "ClaimDeleting").await?;
    rig.edit(CLAIM, json!({"metadata": {"finalizers": null}})).await?;
    rig.wait_for(&rig.id, "ClaimLost").await?;
    rig.delete("Deployment/mesh").await?;
    rig.reconcile(&rig.id).await?;
    assert_eq!(rig.find(CLAIM).await?, None);

    rig.create(&claim("mesh-data")).await?;
    rig.wait_for(&rig.id, "VersionUnknown").await?;
    rig.edit(&rig.id, json!({"spec": {"version": "0.29.2"}})).await?;
    rig.settle().await?;
    rig.finish()
}

#[tokio::test]
#[ignore = "needs a cluster: run `cargo xtask test`"]
async fn a_claim_that_is_somebody_elses_is_used_only_when_named() -> Result<()> {
    let rig = Rig::running(&subject()).await?;
    rig.create(&claim("mesh-data")).await?;
    rig.create(&server("mesh", json!({}))).await?;
    rig.wait_for(&rig.id, "ClaimNotOurs").await?;

    let spec = json!({"version": "0.27.1", "storage": {"existingClaim": "mine"}});
    rig.set_spec(&rig.id, &spec).await?;
    rig.wait_for(&rig.id, "MissingReference").await?;
    rig.create(&claim("mine")).await?;
    rig.settle().await?;
    rig.edit(&rig.id, json!({"spec": {"version": "0.26.1"}})).await?;
    rig.wait_for(&rig.id, "DowngradeRefused").await?;

    rig.create(&server("second", spec)).await?;
    rig.wait_for("Server/second", "ClaimInUse").await?;
    rig.delete(&rig.id).await?;
    rig.annotate("PersistentVolumeClaim/mine", "deckhand.dev/owner", None).await?;
    rig.wait_for("Server/second", SETTLED).await?;
    rig.finish()
}

#[tokio::test]
#[ignore = "needs a cluster: run `cargo xtask test`"]
async fn what_a_claim_cannot_follow_blocks_nothing() -> Result<()> {
    let rig = Rig::settled(&subject()).await?;
    rig.edit(
        &rig.id,
        json!({"spec": {"debug": true, "storage": {"size": "500Mi", "storageClassName": "fast"}}}),
    )
    .await?;
    let ignored = condition(&rig.wait_for(&rig.id, SETTLED).await?, "IgnoredFields")["message"].to_string();
    assert!(ignored.contains("cannot shrink") && ignored.contains("class cannot change"), "{ignored}");
    assert!(rig.get("ConfigMap/mesh").await?["data"].to_string().contains("debug"));
    rig.finish()
}

#[tokio::test]
#[ignore = "needs a cluster: run `cargo xtask test`"]
async fn a_release_that_never_started_is_not_recorded_by_scaling_to_zero() -> Result<()> {
    let rig = Rig::settled(&subject()).await?;
    rig.annotate(&rig.id, "deckhand.dev/suspend", Some("true")).await?;
    rig.wait_for(&rig.id, "Suspended").await?;
    rig.kubectl(&["scale", "deployment/mesh", "--replicas=0"])?;
    rig.kubectl(&["rollout", "status", "deployment/mesh", "--timeout=2m"])?;
    rig.edit(&rig.id, json!({"spec": {"version": "0.28.0"}})).await?;
    rig.annotate(&rig.id, "deckhand.dev/suspend", None).await?;
    rig.settle().await?;
    assert_eq!(rig.get("Deployment/mesh").await?["spec"]["replicas"], 1);
    rig.finish()
}

#[tokio::test]
#[ignore = "needs a cluster: run `cargo xtask test`"]
async fn a_server_that_has_run_moves_to_other_data_only_with_consent() -> Result<()> {
    let rig = Rig::settled(&running_server(json!({}))).await?;
    assert_eq!(rig.get(CLAIM).await?["metadata"]["labels"].get("app.kubernetes.io/instance"), None);
    rig.create(&claim("other")).await?;
    let before = rig.get("Deployment/mesh").await?;
    for spec in [
        json!({"config": {"db_type": "postgres", "db_host": "h", "db_name": "n", "db_user": "u"}}),
        json!({"config": {"noise": {"private_key_path": "/var/lib/headscale/other.key"}}}),
        json!({"version": "0.29.2", "storage": {"existingClaim": "other"}}),
    ] {
        rig.set_spec(&rig.id, &spec).await?;
        rig.wait_for(&rig.id, "DataWouldMove").await?;
    }
    assert_eq!(rig.get("Deployment/mesh").await?["spec"], before["spec"]);
    let message = rig.message_for(&rig.id, "DataWouldMove").await?;
    let consent = message.rsplit_once('=').and_then(|(_, rest)| rest.split(' ').next());
    rig.annotate(&rig.id, "deckhand.dev/data-location", consent).await?;
    rig.settle().await?;
    rig.get(CLAIM).await?;
    rig.finish()
}
