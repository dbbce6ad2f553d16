//! Groups, and their members.

use super::{calls, empty, group, items, netbird, object, reach, recheck, status, text, writes};
use anyhow::Result;
use e2e::{Rig, Subject};
use serde_json::{Value, json};

e2e::shared_checks!(subject();
    edited_equals_created, a_bad_edit_then_its_revert_recovers, converged_is_silent,
    restored_objects_find_their_data, deleting_the_namespace_finishes, credentials_appear_in_no_output,
    the_fault_sweep_passes);

const GROUP: &str = "Group/web";

fn subject() -> Subject {
    let mut subject = super::subject(Vec::new(), group("web"));
    (subject.edited_spec, subject.invalid_spec) = (json!({"name": "Web & \"shop\""}), json!({"name": " "}));
    subject
}

/// Returns what the group has in `list` once resyncs, a restart and a rename are over.
async fn members_survive(rig: &mut Rig, list: &str) -> Result<usize> {
    let path = format!("groups/{}", status(rig, GROUP, "groupID").await?);
    calls(rig);
    rig.operator.start(&["--resync=1s"]).await?;
    rig.operator.wait_for_passes(3).await?;
    assert_eq!(writes(rig), [""; 0]);
    rig.set_spec(GROUP, &json!({"name": "renamed"})).await?;
    recheck(rig, GROUP, "Ready").await?;
    assert_eq!(writes(rig), ["PUT /api/groups/*"]);
    let group = netbird(rig).get(&path).await?;
    assert_eq!(group["name"], "renamed");
    Ok(items(&group[list]).len())
}

#[tokio::test]
#[ignore = "needs a cluster: run `cargo xtask test`"]
async fn joined_machines_survive_resyncs_a_restart_and_a_rename() -> Result<()> {
    let mut rig = Rig::settled(&subject()).await?;
    let key = netbird(&rig).make_key("a", 0, &[&status(&rig, GROUP, "groupID").await?]).await?;
    for _ in 0..3 {
        netbird(&rig).join(text(&key["key"])).await?;
    }
    assert_eq!(members_survive(&mut rig, "peers").await?, 3);
    rig.finish()
}

#[tokio::test]
#[ignore = "needs a cluster: run `cargo xtask test`"]
async fn resources_survive_resyncs_a_restart_and_a_rename() -> Result<()> {
    let mut rig = Rig::settled(&subject()).await?;
    let network = netbird(&rig).make("networks", json!({"name": "n"})).await?;
    let groups = [status(&rig, GROUP, "groupID").await?];
    let resource = json!({"name": "r", "address": "192.0.2.1", "enabled": true, "groups": groups});
    netbird(&rig).make(&format!("networks/{network}/resources"), resource).await?;
    assert_eq!(members_survive(&mut rig, "resources").await?, 1);
    rig.finish()
}

#[tokio::test]
#[ignore = "needs a cluster: run `cargo xtask test`"]
async fn an_existing_group_is_adopted_and_outlives_the_object() -> Result<()> {
    let rig = empty().await?;
    let id = netbird(&rig).make_group("web").await?;
    let status = reach(&rig, &group("web"), "Ready").await?;
    assert_eq!((text(&status["groupID"]), &status["adopted"]), (&*id, &json!(true)));
    reach(&rig, &object("Group", "all", json!({"name": "All"})), "Ready").await?;
    rig.set_spec("Group/all", &json!({"name": "Everybody"})).await?;
    rig.wait_for("Group/all", "RenameRefused").await?;
    super::delete_together(&rig, &[GROUP, "Group/all"]).await?;
    assert_eq!(writes(&rig), [""; 0]);
    rig.finish()
}

#[tokio::test]
#[ignore = "needs a cluster: run `cargo xtask test`"]
async fn a_rename_makes_no_namesake_and_namesakes_are_not_guessed_at() -> Result<()> {
    let rig = Rig::settled(&subject()).await?;
    netbird(&rig).make_group("taken").await?;
    rig.set_spec(GROUP, &json!({"name": "taken"})).await?;
    assert!(rig.message_for(GROUP, "RenameRefused").await?.contains("still \"web\""));

    let twin = netbird(&rig).make_group("twin").await?;
    netbird(&rig).ok("PUT", &format!("groups/{twin}"), json!({"name": "taken"})).await?;
    reach(&rig, &group("taken"), "Ambiguous").await?;
    reach(&rig, &super::keys::key(json!({"autoGroups": [{"name": "taken"}]})), "Ambiguous").await?;
    rig.finish()
}

#[tokio::test]
#[ignore = "needs a cluster: run `cargo xtask test`"]
async fn what_blocks_a_deletion_is_named() -> Result<()> {
    let rig = Rig::settled(&subject()).await?;
    let key = netbird(&rig).make_key("laptops", 0, &[&status(&rig, GROUP, "groupID").await?]).await?;
    rig.delete(GROUP).await?;
    assert!(rig.message_for(GROUP, "GroupInUse").await?.contains("setup key: laptops"));
    netbird(&rig).delete(&format!("setup-keys/{}", text(&key["id"]))).await?;
    rig.wait_gone(GROUP).await?;
    assert_eq!(netbird(&rig).list("groups").await?, [Value::Null; 0]);
    rig.finish()
}

#[tokio::test]
#[ignore = "needs a cluster: run `cargo xtask test`"]
async fn a_group_that_was_deleted_in_netbird_is_made_again_and_blocks_nothing() -> Result<()> {
    let rig = Rig::settled(&subject()).await?;
    let delete =
        async || netbird(&rig).delete(&format!("groups/{}", status(&rig, GROUP, "groupID").await?)).await;
    delete().await?;
    recheck(&rig, GROUP, "Ready").await?;
    delete().await?;
    rig.delete(GROUP).await?;
    rig.wait_gone(GROUP).await?;
    rig.finish()
}
