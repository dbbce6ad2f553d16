//! Limiting a namespace to listed groups.

use super::{
    empty, group,
    keys::{KEY, key},
    local, netbird,
    policies::{POLICY, policy},
    reach,
    resources::{RESOURCE, resource},
    routers::{ROUTER, router},
    writes,
};
use anyhow::Result;
use e2e::Rig;
use serde_json::json;

async fn limit_to(rig: &mut Rig, groups: &[&str]) -> Result<()> {
    let flag = format!("--allowed-groups={}", json!({&rig.namespace: groups}));
    rig.operator.start(&[&flag]).await
}

#[tokio::test]
#[ignore = "needs a cluster: run `cargo xtask test`"]
async fn no_form_of_reference_gets_past_the_limit_and_a_router_needs_no_entry() -> Result<()> {
    let mut rig = empty().await?;
    limit_to(&mut rig, &["shop-*"]).await?;
    let admins = netbird(&rig).make_group("admins").await?;
    reach(&rig, &group("admins"), "GroupNotAllowed").await?;
    reach(&rig, &key(json!({"autoGroups": [{"name": "admins"}]})), "GroupNotAllowed").await?;
    for (groups, reason) in
        [(json!([{"id": admins}]), "GroupNotAllowed"), (local("admins"), "MissingReference")]
    {
        rig.edit(KEY, json!({"spec": {"autoGroups": groups}})).await?;
        rig.wait_for(KEY, reason).await?;
    }
    assert_eq!(writes(&rig), [""; 0]);

    let mut forged = group("shop-a");
    let record =
        json!({"of": "shop-a", "namespace": rig.namespace, "id": admins, "name": "admins", "adopted": false});
    forged["metadata"]["annotations"] = json!({"deckhand.dev/record": record.to_string()});
    assert_ne!(reach(&rig, &forged, "Ready").await?["groupID"], admins);
    reach(&rig, &router("Production"), "Ready").await?;
    rig.delete(ROUTER).await?;
    rig.wait_gone("Group/networkrouter-prod").await?;
    assert_eq!(rig.outside_state().await?["groups"], json!(["admins", "shop-a"]));
    rig.finish()
}

#[tokio::test]
#[ignore = "needs a cluster: run `cargo xtask test`"]
async fn a_new_limit_takes_the_group_out_of_what_exists() -> Result<()> {
    let mut rig = empty().await?;
    let both = json!([{"name": "a"}, {"name": "b"}]);
    for object in [
        group("a"),
        group("b"),
        router("Production"),
        policy(),
        key(json!({"autoGroups": both})),
        resource("web", "", json!({"address": "192.0.2.1", "groups": both})),
    ] {
        reach(&rig, &object, "Ready").await?;
    }
    limit_to(&mut rig, &["a"]).await?;
    for id in [KEY, RESOURCE, POLICY] {
        rig.wait_for(id, "GroupNotAllowed").await?;
    }
    let state = rig.outside_state().await?;
    assert_eq!([&state["keys"][1][3], &state["resources"][0][3]], [&json!(["a"]); 2]);
    assert_eq!(state["policies"][0]["to"], json!([]));
    rig.finish()
}

#[tokio::test]
#[ignore = "needs a cluster: run `cargo xtask test`"]
async fn neither_a_rename_nor_a_forged_record_takes_a_group_that_is_not_the_namespaces_own() -> Result<()> {
    let mut rig = empty().await?;
    reach(&rig, &group("admins"), "Ready").await?;
    limit_to(&mut rig, &["shop-*", "public"]).await?;
    let id = netbird(&rig).make_group("public").await?;
    let record =
        json!({"of": "public", "namespace": rig.namespace, "id": id, "name": "public", "adopted": false});
    let mut forged = group("public");
    forged["metadata"]["annotations"] = json!({"deckhand.dev/record": record.to_string()});
    reach(&rig, &forged, "Ready").await?;
    for id in ["Group/admins", "Group/public"] {
        rig.set_spec(id, &json!({"name": "shop-mine"})).await?;
        rig.wait_for(id, "RenameRefused").await?;
    }
    rig.annotate("Group/public", "deckhand.dev/record", Some(&record.to_string())).await?;
    super::delete_together(&rig, &["Group/public"]).await?;
    assert_eq!(rig.outside_state().await?["groups"], json!(["admins", "public"]));
    rig.finish()
}
