//! The Server's fields, as far as they show without pods.

use super::{SETTLED, subject};
use anyhow::{Result, ensure};
use e2e::{Fault, Rig, condition, eventually};
use serde_json::{Value, json};

async fn template(rig: &Rig) -> Result<Value> {
    Ok(rig.get("Deployment/mesh").await?["spec"]["template"].take())
}

#[tokio::test]
#[ignore = "needs a cluster: run `cargo xtask test`"]
async fn a_server_without_a_spec_gets_the_defaults() -> Result<()> {
    let rig = Rig::running(&subject()).await?;
    rig.create(&json!({"kind": "Server", "metadata": {"name": "mesh"}})).await?;
    let status = rig.wait_for(&rig.id, SETTLED).await?["status"].take();
    assert_eq!(
        [&status["version"], &status["deploymentName"], &status["claimName"]],
        ["0.29.2", "mesh", "mesh-data"]
    );
    assert_eq!(status["url"], format!("http://mesh-grpc.{}.svc", rig.namespace));
    assert_eq!((rig.find("Ingress/mesh").await?, status.get("grpcAddress")), (None, None));
    assert!(rig.kubectl(&["get", "servers"])?.contains("False"));
    rig.finish()
}

#[tokio::test]
#[ignore = "needs a cluster: run `cargo xtask test`"]
async fn an_unset_version_stays_where_it_is() -> Result<()> {
    let mut subject = subject();
    subject.object["spec"] = json!({"version": "0.26.1"});
    let rig = Rig::settled(&subject).await?;
    rig.delete(&rig.id).await?;
    rig.wait_gone("Deployment/mesh").await?;
    rig.create(&json!({"kind": "Server", "metadata": {"name": "mesh"}, "spec": {"version": ""}})).await?;
    assert_eq!(rig.wait_for(&rig.id, SETTLED).await?["status"]["version"], "0.26.1");
    rig.finish()
}

#[tokio::test]
#[ignore = "needs a cluster: run `cargo xtask test`"]
async fn ignored_and_translated_fields_are_in_the_status_and_in_events() -> Result<()> {
    let mut subject = subject();
    subject.object["spec"] = json!({"issuer": "acme", "config": {"log_level": "warn", "colour": "blue"}});
    let rig = Rig::settled(&subject).await?;
    rig.reconcile(&rig.id).await?;
    let server = rig.get(&rig.id).await?;
    let ignored = condition(&server, "IgnoredFields")["message"].to_string();
    assert!(
        ignored.contains("spec.issuer has no effect") && ignored.contains("spec.config.colour"),
        "{ignored}"
    );
    assert!(condition(&server, "Remarks")["message"].to_string().contains("log_level as log.level"));
    assert_eq!(
        rig.events(&rig.id).await?,
        ["Normal ClaimUnbound", "Warning IgnoredFields", "Normal Remarks"]
    );
    rig.finish()
}

#[tokio::test]
#[ignore = "needs a cluster: run `cargo xtask test`"]
async fn the_pod_waits_for_what_it_reads_and_follows_its_content_only() -> Result<()> {
    let rig = Rig::settled(&subject()).await?;
    let before = template(&rig).await?;
    rig.annotate("Secret/extra", "touched", Some("yes")).await?;
    rig.reconcile(&rig.id).await?;
    assert_eq!(template(&rig).await?, before);
    rig.edit("Secret/extra", json!({"stringData": {"A": "edited"}})).await?;
    let before = eventually(async || {
        let now = template(&rig).await?;
        ensure!(now != before, "the pod has not followed the edit");
        Ok(now)
    })
    .await?;
    rig.delete("Secret/extra").await?;
    assert!(rig.message_for(&rig.id, "MissingReference").await?.contains("Secret extra"));
    assert_eq!(template(&rig).await?, before);
    rig.create(&json!({"kind": "Secret", "metadata": {"name": "extra"}, "stringData": {"A": "new"}})).await?;
    rig.settle().await?;
    assert_ne!(template(&rig).await?, before);
    rig.finish()
}

#[tokio::test]
#[ignore = "needs a cluster: run `cargo xtask test`"]
async fn a_rollout_restart_and_other_controllers_fields_are_not_undone() -> Result<()> {
    let rig = Rig::settled(&subject()).await?;
    rig.kubectl(&["rollout", "restart", "deployment/mesh"])?;
    rig.kubectl(&["annotate", "service/mesh-grpc", "note=kept"])?;
    rig.edit(&rig.id, json!({"spec": {"debug": true, "service": {"type": "NodePort"}}})).await?;
    rig.settle().await?;
    assert!(
        template(&rig).await?["metadata"]["annotations"]["kubectl.kubernetes.io/restartedAt"].is_string()
    );
    assert_eq!(rig.get("Service/mesh-grpc").await?["metadata"]["annotations"]["note"], "kept");
    rig.finish()
}

#[tokio::test]
#[ignore = "needs a cluster: run `cargo xtask test`"]
async fn what_kubernetes_refuses_is_reported_in_its_words() -> Result<()> {
    let rig = Rig::settled(&subject()).await?;
    let set_pod = async |pod: Value| rig.set_spec(&rig.id, &json!({"podTemplate": {"spec": pod}})).await;
    let config = rig.get("ConfigMap/mesh").await?;
    set_pod(json!({"dnsPolicy": "Sometimes"})).await?;
    assert!(rig.message_for(&rig.id, "Rejected").await?.contains("dnsPolicy"));
    assert_eq!(rig.get("ConfigMap/mesh").await?, config, "the old pod lost its configuration");
    set_pod(json!({"hostPID": true})).await?;
    assert!(rig.message_for(&rig.id, "PodBlocked").await?.contains("violates PodSecurity"));
    rig.finish()
}

#[tokio::test]
#[ignore = "needs a cluster: run `cargo xtask test`"]
async fn a_missing_file_and_a_line_break_in_a_password_are_named() -> Result<()> {
    let rig = Rig::running(&subject()).await?;
    rig.edit("Secret/extra", json!({"stringData": {"password": "secret\n"}})).await?;
    let server = json!({"name": "headscale", "volumeMounts": [{"name": "files", "mountPath": "/files"}],
        "env": [{"name": "PGPASSWORD", "valueFrom": {"secretKeyRef": {"name": "extra", "key": "password"}}}]});
    let pod =
        json!({"containers": [server], "volumes": [{"name": "files", "secret": {"secretName": "extra"}}]});
    let spec = json!({"config": {"acl_policy_path": "/files/acl.json"}, "podTemplate": {"spec": pod}});
    rig.create(&json!({"kind": "Server", "metadata": {"name": "mesh"}, "spec": spec})).await?;
    let message = rig.message_for(&rig.id, "MissingReference").await?;
    assert_eq!(message, "spec.config.acl_policy_path: there is no key acl.json in Secret extra.");
    rig.edit("Secret/extra", json!({"stringData": {"acl.json": "{}"}})).await?;
    let remarks = condition(&rig.wait_for(&rig.id, SETTLED).await?, "Remarks")["message"].to_string();
    assert!(remarks.contains("line break, which becomes part of PGPASSWORD"), "{remarks}");
    rig.finish()
}

async fn secret_digest(rig: &Rig) -> Result<Value> {
    Ok(template(rig).await?["metadata"]["annotations"]["deckhand.dev/secret-inputs"].take())
}

#[tokio::test]
#[ignore = "needs a cluster: run `cargo xtask test`"]
async fn a_pods_annotations_cannot_confirm_a_guessed_password() -> Result<()> {
    for own_or_users in ["podTemplate", "config"] {
        let mut subject = subject();
        subject.object["spec"][own_or_users] = Value::Null;
        let (victim, guess) = (Rig::settled(&subject).await?, Rig::settled(&subject).await?);
        assert_ne!(secret_digest(&victim).await?, secret_digest(&guess).await?);
        victim.finish().and(guess.finish())?;
    }
    Ok(())
}

#[tokio::test]
#[ignore = "needs a cluster: run `cargo xtask test`"]
async fn a_changed_credential_reaches_the_pod_once_whatever_befalls_the_secrets_write() -> Result<()> {
    for fault in [Fault::Refuse, Fault::LoseReply, Fault::CutAfter] {
        let mut rig = Rig::settled(&subject()).await?;
        let before = secret_digest(&rig).await?;
        rig.operator.proxy.arm("PATCH /api/v1/namespaces/NS/secrets/mesh-config", 0, fault);
        rig.edit(&rig.id, json!({"spec": {"config": {"oidc": {"client_secret": "another"}}}})).await?;
        if fault == Fault::CutAfter {
            eventually(async || {
                ensure!(rig.operator.proxy.is_cut(), "the Secret has not been written");
                Ok(())
            })
            .await?;
            rig.operator.start(&[]).await?;
        }
        rig.settle().await?;
        assert!(rig.operator.proxy.disarm());
        assert_ne!(secret_digest(&rig).await?, before);
        rig.reconcile(&rig.id).await?;
        assert_eq!(rig.list("ReplicaSet").await?.len(), 2);
        rig.finish()?;
    }
    Ok(())
}
