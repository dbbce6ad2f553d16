//! AccessPolicies.

use super::{empty, group, local, netbird, object, reach, recheck, text, writes};
use anyhow::Result;
use e2e::{Rig, Subject};
use serde_json::{Value, json};

e2e::shared_checks!(subject();
    edited_equals_created, a_bad_edit_then_its_revert_recovers, converged_is_silent,
    restored_objects_find_their_data, deleting_the_namespace_finishes, credentials_appear_in_no_output,
    the_fault_sweep_passes);

pub const POLICY: &str = "AccessPolicy/web";

pub fn policy() -> Value {
    object(
        "AccessPolicy",
        "web",
        json!({"sources": local("a"), "destinations": local("b"), "protocol": "TCP", "ports": [443]}),
    )
}

fn subject() -> Subject {
    let mut subject = super::subject(vec![group("a"), group("b")], policy());
    subject.edited_spec = json!({"name": "DNS", "sources": [{"name": "All"}], "destinations": local("a"),
        "protocol": "UDP", "ports": [53, "5300-5400"], "direction": "Bidirectional"});
    subject.invalid_spec =
        json!({"sources": local("a"), "destinations": local("b"), "protocol": "TCP", "ports": ["https"]});
    subject
}

#[tokio::test]
#[ignore = "needs a cluster: run `cargo xtask test`"]
async fn it_waits_for_both_groups_and_lets_them_go_when_all_is_deleted_together() -> Result<()> {
    let rig = empty().await?;
    let nothing = rig.outside_state().await?;
    reach(&rig, &group("a"), "Ready").await?;
    reach(&rig, &policy(), "MissingReference").await?;
    assert_eq!(rig.outside_state().await?["policies"], json!([]));
    rig.create(&group("b")).await?;
    rig.wait_for(POLICY, "Ready").await?;
    let expected = json!({"name": format!("{}/web", rig.namespace), "enabled": true, "from": ["a"], "to": ["b"],
        "protocol": "tcp", "ports": ["443"], "ranges": null, "bidirectional": false});
    assert_eq!(rig.outside_state().await?["policies"], json!([expected]));
    super::delete_together(&rig, &["Group/a", "Group/b", POLICY]).await?;
    assert_eq!(rig.outside_state().await?, nothing);
    rig.finish()
}

#[tokio::test]
#[ignore = "needs a cluster: run `cargo xtask test`"]
async fn it_does_nothing_unless_enabled() -> Result<()> {
    let mut rig = Rig::running(&subject()).await?;
    rig.operator.start(&["--access-policies=false"]).await?;
    rig.create(&policy()).await?;
    assert!(rig.message_for(POLICY, "NotEnabled").await?.contains("accessPolicies.enabled"));
    assert_eq!(writes(&rig), [""; 0]);
    rig.finish()
}

#[tokio::test]
#[ignore = "needs a cluster: run `cargo xtask test`"]
async fn a_widened_policy_is_narrowed_again_and_half_an_edit_is_not_applied() -> Result<()> {
    let rig = Rig::settled(&subject()).await?;
    let (before, policy) = (rig.outside_state().await?, netbird(&rig).one("policies").await?);
    let ids = json!([policy["rules"][0]["sources"][0]["id"]]);
    let rule = json!({"name": "x", "enabled": true, "action": "accept", "protocol": "all", "bidirectional": true,
        "sources": ids, "destinations": ids});
    let wide = json!({"name": "x", "description": "", "enabled": true, "rules": [rule]});
    netbird(&rig).ok("PUT", &format!("policies/{}", text(&policy["id"])), wide).await?;
    recheck(&rig, POLICY, "Ready").await?;
    assert_eq!(rig.outside_state().await?, before);

    rig.edit(POLICY, json!({"spec": {"sources": [{"name": "All"}], "destinations": [{"name": "misspelt"}]}}))
        .await?;
    assert!(rig.message_for(POLICY, "NotInNetBird").await?.contains("The policy that is in NetBird stays"));
    assert_eq!(rig.outside_state().await?, before);
    rig.finish()
}
