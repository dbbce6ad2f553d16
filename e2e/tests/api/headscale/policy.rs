//! The policy: live, never absent, and never replaced by a bad one.

use super::{MESH, RELEASES, object, policy_for, running_server, tailnets::database};
use anyhow::{Result, ensure};
use e2e::{Rig, condition, eventually};
use serde_json::{Value, json};

fn inline(text: &str) -> Value {
    json!({"spec": {"policy": {"inline": text}}})
}

fn in_force(rig: &Rig) -> Option<String> {
    database(rig, |database| database.policy_in_force.clone())
}

async fn pod_is_ready(rig: &Rig) -> Result<bool> {
    Ok(rig.list("Pod").await?.iter().any(|pod| condition(pod, "Ready")["status"] == "True"))
}

#[tokio::test]
#[ignore = "needs a cluster: run `cargo xtask test`"]
async fn a_change_needs_no_restart_and_a_refused_one_leaves_the_last_in_force() -> Result<()> {
    for release in RELEASES {
        let (first, second) = (policy_for("alice@"), policy_for("bob@"));
        let mut rig =
            Rig::settled(&running_server(json!({"version": release, "policy": {"inline": first}}))).await?;
        rig.edit(MESH, inline(&format!("\u{feff}{} // no line break", second.trim().replace('\n', "\r\n"))))
            .await?;
        rig.settle().await?;
        let good = in_force(&rig);
        assert_eq!(good, Some(format!("{} // no line break\n", second.trim())));

        let late_failure = r#"{"acls": [], "ssh": [{"action": "perhaps"}]}"#;
        for (bad, words) in [("{\"acls\": [}", "hujson: line 1"), (late_failure, "verifying SSH rules")] {
            rig.edit(MESH, inline(bad)).await?;
            assert!(rig.message_for(MESH, "PolicyRefused").await?.contains(words));
            assert_eq!(in_force(&rig), good);
        }
        let rows = database(&rig, |database| database.policies.len());
        rig.operator.start(&["--resync=1s"]).await?;
        rig.operator.wait_for_passes(3).await?;
        assert_eq!(
            database(&rig, |database| database.policies.len()),
            rows,
            "a refused policy is tried again and again"
        );

        rig.edit(MESH, inline(" \n")).await?;
        assert!(rig.message_for(MESH, "InvalidSpec").await?.contains("neither acls nor grants"));
        rig.edit(MESH, json!({"spec": {"policy": null}})).await?;
        assert_eq!(rig.wait_for(MESH, "Ready").await?["status"].get("refusedPolicy"), None);
        assert_eq!((in_force(&rig), rig.list("ReplicaSet").await?.len()), (good, 1));
        rig.finish()?;
    }
    Ok(())
}

#[tokio::test]
#[ignore = "needs a cluster: run `cargo xtask test`"]
async fn a_server_is_not_ready_before_its_first_policy_nor_after_losing_it() -> Result<()> {
    let rig = Rig::running(&running_server(json!({"policy": {"inline": "{,"}}))).await?;
    rig.create(&rig.subject.object).await?;
    assert!(rig.message_for(MESH, "PolicyRefused").await?.contains("serves nobody"));
    // Its users do not wait for it, as the policy may need them.
    rig.create(&object("User", "alice", json!({"server": "mesh"}))).await?;
    rig.wait_for("User/alice", "Ready").await?;
    rig.set_spec(MESH, &json!({})).await?;
    rig.wait_for(MESH, "PolicyMissing").await?;
    assert!(!pod_is_ready(&rig).await?);
    rig.edit(MESH, inline(&policy_for("*"))).await?;
    rig.settle().await?;
    assert!(pod_is_ready(&rig).await?);
    rig.finish()
}

#[tokio::test]
#[ignore = "needs a cluster: run `cargo xtask test`"]
async fn a_config_map_is_followed_and_its_policy_outlives_it_the_field_and_the_server() -> Result<()> {
    let rig = Rig::settled(&running_server(json!({}))).await?;
    rig.edit(MESH, json!({"spec": {"policy": {"configMapKeyRef": {"name": "acl", "key": "p"}}}})).await?;
    rig.wait_for(MESH, "MissingReference").await?;
    assert_eq!(rig.list("ReplicaSet").await?.len(), 1, "a running pod was replaced by one that must wait");
    rig.create(
        &json!({"kind": "ConfigMap", "metadata": {"name": "acl"}, "data": {"p": policy_for("alice@")}}),
    )
    .await?;
    rig.settle().await?;

    let wanted = Some(policy_for("bob@"));
    rig.edit("ConfigMap/acl", json!({"data": {"p": wanted}})).await?;
    eventually(async || {
        ensure!(in_force(&rig) == wanted, "the edit has not been followed");
        Ok(())
    })
    .await?;
    database(&rig, |database| database.policies.push(policy_for("*")));
    rig.reconcile(MESH).await?;
    assert_eq!(database(&rig, |database| database.policies.last().cloned()), wanted);

    rig.delete("ConfigMap/acl").await?;
    rig.wait_for(MESH, "MissingReference").await?;
    assert_eq!((in_force(&rig), rig.list("ReplicaSet").await?.len()), (wanted.clone(), 2));
    rig.delete(MESH).await?;
    rig.wait_gone("Deployment/mesh").await?;
    rig.create(&rig.subject.object).await?;
    rig.settle().await?;
    assert!(rig.secret("mesh-admin-key", "api-key").await.is_ok() && in_force(&rig) == wanted);
    assert!(rig.get("ConfigMap/mesh").await?["data"].to_string().contains(r#"\"mode\": \"database\""#));
    rig.finish()
}
