//! What the API server admits.

use super::{group, object, subject};
use anyhow::Result;
use e2e::Rig;
use serde_json::{Value, json};

fn is_refused<T>(result: Result<T>, why: &str) -> bool {
    result.is_err_and(|error| error.to_string().contains(why))
}

#[tokio::test]
#[ignore = "needs a cluster: run `cargo xtask test`"]
async fn keys_of_both_upstream_shapes_are_admitted_and_their_rules_hold() -> Result<()> {
    let rig = Rig::idle(&subject(Vec::new(), group("unused"))).await?;
    let create = async |name: &str, spec: Value| rig.create(&object("SetupKey", name, spec)).await;
    create("old", json!({"ephemeral": false, "duration": "90s", "autoGroups": [{"id": "a"}]})).await?;
    create(
        "new",
        json!({"name": "n", "ephemeral": true, "allowExtraDnsLabels": true, "autoGroups": [{"name": "a"}]}),
    )
    .await?;
    for (id, change) in [
        ("SetupKey/old", json!({"duration": "1h"})),
        ("SetupKey/old", json!({"duration": null})),
        ("SetupKey/new", json!({"duration": "1h"})),
        ("SetupKey/old", json!({"ephemeral": true})),
        ("SetupKey/old", json!({"allowExtraDnsLabels": true})),
        ("SetupKey/new", json!({"allowExtraDnsLabels": null})),
    ] {
        assert!(is_refused(rig.edit(id, json!({"spec": change})).await, "immutable"), "{id} {change}");
    }
    for (spec, why) in [
        (json!({}), "ephemeral: Required"),
        (json!({"ephemeral": true, "duration": "30d"}), "spec.duration"),
        (json!({"ephemeral": true, "autoGroups": [{}]}), "exactly one"),
        (json!({"ephemeral": true, "autoGroups": [{"id": "a", "localRef": {"name": "a"}}]}), "exactly one"),
        (json!({"ephemeral": true, "autoGroups": [{"id": "a", "name": "a"}]}), "exactly one"),
        (json!({"ephemeral": true, "duration": "1h", "renewBefore": "31m"}), "half of duration"),
        (json!({"ephemeral": true, "renewBefore": "1m"}), "half of duration"),
    ] {
        assert!(is_refused(create("bad", spec.clone()).await, why), "{spec}");
    }
    rig.finish()
}

#[tokio::test]
#[ignore = "needs a cluster: run `cargo xtask test`"]
async fn a_resource_has_one_target_and_an_empty_list_opens_no_policy() -> Result<()> {
    let rig = Rig::idle(&subject(Vec::new(), group("unused"))).await?;
    for spec in [json!({}), json!({"address": "a.example", "serviceRef": {"name": "a"}})] {
        assert!(is_refused(rig.create(&super::resources::resource("a", "", spec)).await, "exactly one"));
    }
    for list in ["ports", "sources", "destinations"] {
        let mut policy = super::policies::policy();
        policy["spec"][list] = json!([]);
        assert!(is_refused(rig.create(&policy).await, "at least 1"), "{list}");
    }
    rig.finish()
}
