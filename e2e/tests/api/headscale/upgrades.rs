//! Upgrades: step by step, backed up, and undone if they fail.

use super::{
    MESH, object, policy_for, running_server,
    tailnets::{Tailnets, database},
};
use anyhow::Result;
use e2e::{PodState, Rig, Subject, condition, sweep};
use serde_json::{Value, json};

/// 0.26 migrates the database and then refuses to start, as a user needs an `@` there.
fn doomed(version: &str) -> Value {
    json!({"version": version, "policy": {"inline": policy_for("alice")}})
}

async fn set_version(rig: &Rig, version: &str, reason: &str) -> Result<Value> {
    rig.edit(MESH, json!({"spec": {"version": version}})).await?;
    Ok(rig.wait_for(MESH, reason).await?["status"].take())
}

/// The release of the database, and of each backup.
async fn minors(rig: &Rig) -> Result<Value> {
    let state = &rig.outside_state().await?["mesh-data"];
    Ok(json!([state["minor"], state["backups"]]))
}

fn stick(rig: &Rig, stuck: &[(&'static str, PodState)]) {
    *rig.stand_in::<Tailnets>().stuck.lock() = stuck.to_vec();
}

async fn is_serving(rig: &Rig) -> Result<bool> {
    Ok(rig.list("Pod").await?.iter().any(|pod| condition(pod, "Ready")["status"] == "True"))
}

#[tokio::test]
#[ignore = "needs a cluster: run `cargo xtask test`"]
async fn the_fault_sweep_passes_over_an_upgrade_of_two_steps() -> Result<()> {
    let subject =
        Subject { edited_spec: json!({"version": "0.29.2"}), ..running_server(json!({"version": "0.27.1"})) };
    sweep::of_edit(&subject, "Ready").await
}

#[tokio::test]
#[ignore = "needs a cluster: run `cargo xtask test`"]
async fn the_fault_sweep_passes_over_a_rollback() -> Result<()> {
    let mut subject = Subject { edited_spec: doomed("0.26.1"), ..running_server(doomed("0.25.1")) };
    // These name the pod that failed.
    subject.varying = [subject.varying, &["message", "failure"]].concat().leak();
    sweep::of_edit(&subject, "UpgradeFailed").await
}

#[tokio::test]
#[ignore = "needs a cluster: run `cargo xtask test`"]
async fn a_failed_step_goes_back_stalls_and_is_tried_again_only_after_a_change() -> Result<()> {
    let mut rig = Rig::settled(&running_server(doomed("0.24.3"))).await?;
    let status = set_version(&rig, "0.27.1", "UpgradeFailed").await?;
    assert!(status["upgrade"]["failure"].to_string().contains("is not defined in the Policy"), "{status}");
    assert_eq!([&status["version"], &status["upgrade"]["to"]], ["0.25.1", "0.26.1"]);
    assert!(minors(&rig).await? == json!([25, [24, 25]]) && is_serving(&rig).await?);

    rig.operator.start(&[]).await?;
    rig.reconcile(MESH).await?;
    rig.delete(MESH).await?;
    rig.wait_gone("Deployment/mesh").await?;
    rig.create(&object("Server", "mesh", doomed("0.27.1"))).await?;
    rig.wait_for(MESH, "UpgradeFailed").await?;
    assert_eq!(minors(&rig).await?, json!([25, [24, 25]]));

    rig.annotate(MESH, "deckhand.dev/retry-upgrade-at", Some("now")).await?;
    e2e::eventually(async || {
        rig.wait_for(MESH, "UpgradeFailed").await?;
        anyhow::ensure!(
            minors(&rig).await? == json!([25, [24, 25, 25]]) && is_serving(&rig).await?,
            "it is not tried again"
        );
        Ok(())
    })
    .await?;

    // The old release gets the new policy first.
    rig.edit(MESH, json!({"spec": {"policy": {"inline": policy_for("alice@")}}})).await?;
    let status = rig.wait_for(MESH, "Ready").await?["status"].take();
    assert_eq!((&status["version"], status.get("upgrade")), (&json!("0.27.1"), None));
    assert_eq!(minors(&rig).await?, json!([27, [24, 25, 25, 25, 26]]));
    rig.finish()
}

#[tokio::test]
#[ignore = "needs a cluster: run `cargo xtask test`"]
async fn a_policy_that_needs_the_new_release_goes_in_after_the_upgrade() -> Result<()> {
    for earlier in [json!({"inline": policy_for("*")}), Value::Null] {
        let rig = Rig::settled(&running_server(json!({"version": "0.28.0", "policy": earlier}))).await?;
        let grants = "{\"grants\": []}\n";
        rig.edit(MESH, json!({"spec": {"version": "0.29.2", "policy": {"inline": grants}}})).await?;
        rig.settle().await?;
        assert_eq!(database(&rig, |database| database.policy_in_force.clone()).as_deref(), Some(grants));
        rig.finish()?;
    }
    Ok(())
}

#[tokio::test]
#[ignore = "needs a cluster: run `cargo xtask test`"]
async fn without_a_backup_nothing_migrates_unless_the_user_has_one() -> Result<()> {
    let rig = Rig::settled(&running_server(json!({"version": "0.28.0"}))).await?;
    for (state, words) in [
        (PodState::ImageMissing, "cannot pull operator.invalid"),
        (PodState::Crashed("no space".into()), "no space"),
    ] {
        stick(&rig, &[("backup", state)]);
        assert!(set_version(&rig, "0.29.2", "UpgradeFailed").await?["upgrade"].to_string().contains(words));
        assert!(minors(&rig).await? == json!([28, []]) && is_serving(&rig).await?);
        assert_eq!(set_version(&rig, "0.28.0", "Ready").await?.get("upgrade"), None);
    }
    rig.annotate(MESH, "deckhand.dev/backed-up", Some("0.28.0")).await?;
    set_version(&rig, "0.29.2", "Ready").await?;
    assert_eq!(minors(&rig).await?, json!([29, []]));
    rig.finish()
}

#[tokio::test]
#[ignore = "needs a cluster: run `cargo xtask test`"]
async fn postgres_takes_each_step_only_with_the_users_word() -> Result<()> {
    let config =
        json!({"database": {"type": "postgres", "postgres": {"host": "h", "name": "n", "user": "u"}}});
    let rig = Rig::settled(&running_server(json!({"version": "0.27.0", "config": config}))).await?;
    set_version(&rig, "0.27.1", "Ready").await?;
    assert_eq!(set_version(&rig, "0.29.2", "BackupNeeded").await?["version"], "0.27.1");
    rig.annotate(MESH, "deckhand.dev/backed-up", Some("0.27.1")).await?;
    e2e::eventually(async || {
        anyhow::ensure!(
            rig.message_for(MESH, "BackupNeeded").await?.contains("backed-up=0.28.0"),
            "it is still at 0.27"
        );
        Ok(())
    })
    .await?;
    assert!(minors(&rig).await? == json!([28, []]) && is_serving(&rig).await?);
    rig.finish()
}

#[tokio::test]
#[ignore = "needs a cluster: run `cargo xtask test`"]
async fn an_upgrade_under_way_takes_no_writes_and_can_be_withdrawn_or_outlive_its_server() -> Result<()> {
    let rig = Rig::settled(&running_server(json!({"version": "0.27.1"}))).await?;
    stick(&rig, &[("0.29.2", PodState::Running { ready: false })]);
    rig.edit(MESH, json!({"spec": {"version": "0.29.2"}})).await?;
    let is_trying_the_last = async || {
        anyhow::ensure!(
            rig.message_for(MESH, "Migrating").await?.starts_with("Trying 0.29.2"),
            "it is at the first step"
        );
        Ok(())
    };
    e2e::eventually(is_trying_the_last).await?;
    rig.create(&object("User", "alice", json!({"server": "mesh"}))).await?;
    rig.wait_for("User/alice", "ServerNotReady").await?;
    assert!(!is_serving(&rig).await?);

    rig.delete(MESH).await?;
    rig.wait_gone("Deployment/mesh").await?;
    rig.create(&object("Server", "mesh", json!({"version": "0.29.2"}))).await?;
    e2e::eventually(is_trying_the_last).await?;

    // Reverting the edit asks for a release that the data has left.
    database(&rig, |database| database.minor = Some(29));
    rig.stand_in::<Tailnets>().stuck.lock().push(("restore", PodState::Crashed("I/O error".into())));
    assert!(set_version(&rig, "0.27.1", "RollbackStuck").await?.to_string().contains("I/O error"));
    stick(&rig, &[]);
    rig.wait_for("User/alice", "Ready").await?;
    assert_eq!(rig.wait_for(MESH, "DowngradeRefused").await?["status"]["version"], "0.28.0");
    assert_eq!(minors(&rig).await?, json!([28, [27, 28]]));
    rig.finish()
}

#[tokio::test]
#[ignore = "needs a cluster: run `cargo xtask test`"]
async fn the_claims_release_counts_for_a_new_server_and_a_refusal_leaves_the_pod() -> Result<()> {
    let rig = Rig::settled(&running_server(json!({"version": "0.26.1"}))).await?;
    let pods = rig.list("Pod").await?;
    set_version(&rig, "0.25.1", "DowngradeRefused").await?;
    rig.set_spec(MESH, &json!({"version": "0.28.0", "config": {"taildrop": {"enabled": false}}})).await?;
    assert!(rig.message_for(MESH, "InvalidSpec").await?.contains("suit 0.26.1 too"));
    assert_eq!(rig.list("Pod").await?, pods);
    rig.delete(MESH).await?;
    rig.wait_gone("Deployment/mesh").await?;
    rig.create(&object("Server", "mesh", json!({"version": "0.28.0"}))).await?;
    rig.settle().await?;
    assert_eq!(minors(&rig).await?, json!([28, [26, 27]]));
    rig.finish()
}

#[tokio::test]
#[ignore = "needs a cluster: run `cargo xtask test`"]
async fn an_evicted_pod_of_the_old_patch_does_not_start_the_upgrade_over() -> Result<()> {
    let rig = Rig::settled(&running_server(json!({"version": "0.29.1"}))).await?;
    let evicted =
        format!("pod/{}", rig.list("Pod").await?[0]["metadata"]["name"].as_str().unwrap_or_default());
    // The finalizer stands for a node, without which a pod goes at once.
    rig.kubectl(&["patch", &evicted, r#"--patch={"metadata": {"finalizers": ["test.deckhand.dev/hold"]}}"#])?;
    let container = json!({"name": "headscale", "containerID": "stand-in://1", "image": "", "imageID": "",
        "ready": false, "restartCount": 0, "state": {"terminated": {"exitCode": 0}}});
    let status = json!({"status": {"phase": "Failed", "containerStatuses": [container]}});
    rig.kubectl(&["patch", &evicted, "--subresource=status", "--type=merge", &format!("--patch={status}")])?;
    set_version(&rig, "0.29.2", "Ready").await?;
    assert_eq!(minors(&rig).await?, json!([29, [29]]));
    rig.finish()
}

#[tokio::test]
#[ignore = "needs a cluster: run `cargo xtask test`"]
async fn a_correction_made_during_a_step_gets_its_own_attempt_and_a_failure_quotes_no_credential()
-> Result<()> {
    let mut spec = doomed("0.25.1");
    spec["config"] =
        json!({"oidc": {"issuer": "https://id.example.com", "client_id": "a", "client_secret": "planted"}});
    let rig = Rig::settled(&running_server(spec)).await?;
    stick(&rig, &[("0.26.1", PodState::Pending)]);
    set_version(&rig, "0.26.1", "Migrating").await?;
    rig.edit(MESH, json!({"spec": {"policy": {"inline": policy_for("alice@")}}})).await?;
    rig.wait_for(MESH, "Migrating").await?;
    stick(&rig, &[]);
    rig.settle().await?;

    stick(&rig, &[("0.27.1", PodState::Crashed("the secret planted is wrong".into()))]);
    assert!(
        set_version(&rig, "0.27.1", "UpgradeFailed").await?["upgrade"].to_string().contains("secret *** is")
    );
    assert!(!rig.get("PersistentVolumeClaim/mesh-data").await?.to_string().contains("planted"));

    stick(&rig, &[("0.27.0", PodState::Pending)]);
    set_version(&rig, "0.27.0", "Migrating").await?;
    rig.edit(MESH, json!({"spec": {"config": {"log_level": "loud"}}})).await?;
    assert!(rig.message_for(MESH, "InvalidSpec").await?.contains("the server is down"));
    rig.edit(MESH, json!({"spec": {"config": {"log_level": null}}})).await?;
    stick(&rig, &[]);
    rig.settle().await?;
    rig.finish()
}
