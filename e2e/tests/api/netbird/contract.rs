//! The quirks of NetBird that the operator relies on or works around. They hold for the real server, and so
//! keep the stand-in honest.

use super::{
    account::{self, Account},
    items, text,
};
use anyhow::{Context, Result};
use serde_json::{Value, json};
use std::{any::Any, sync::Arc};

fn account() -> Result<Arc<Account>> {
    (account::start() as Arc<dyn Any + Send + Sync>).downcast().ok().context("it is no account")
}

async fn code(netbird: &Account, method: &str, path: &str, body: Value) -> Result<u16> {
    Ok(netbird.call(method, path, body).await?.0)
}

#[tokio::test]
#[ignore = "needs a cluster: run `cargo xtask test`"]
async fn a_key_is_shown_once_and_stays_revoked() -> Result<()> {
    let netbird = account()?;
    let made = netbird.make_key("a", 0, &[]).await?;
    netbird.make_key("a", 1, &[]).await.context("names need not be unique, and a second is allowed")?;
    let path = format!("setup-keys/{}", text(&made["id"]));
    let shown = netbird.get(&path).await?;
    assert_eq!(text(&made["key"]).len(), 36);
    assert_eq!(text(&shown["key"]), format!("{}****", &text(&made["key"])[..5]));
    assert_eq!([&shown["expires"], &shown["last_used"]], ["0001-01-01T00:00:00Z"; 2]);

    let all = netbird.get("groups").await?[0]["id"].take();
    for groups in [Value::Null, json!(["unknown"]), json!([all])] {
        assert_eq!(code(&netbird, "PUT", &path, json!({"auto_groups": groups})).await?, 422, "{groups}");
    }
    let revoked = netbird.ok("PUT", &path, json!({"auto_groups": [], "revoked": true})).await?;
    assert_eq!((&revoked["state"], &revoked["valid"]), (&json!("revoked"), &json!(false)));
    assert_eq!(code(&netbird, "PUT", &path, json!({"auto_groups": []})).await?, 422);
    assert!(netbird.make_key("a", -1, &[]).await.is_err());
    netbird.delete(&path).await?;
    assert_eq!(code(&netbird, "DELETE", &path, Value::Null).await?, 404);
    Ok(())
}

#[tokio::test]
#[ignore = "needs a cluster: run `cargo xtask test`"]
async fn a_group_is_refused_with_400_both_when_linked_and_when_missing() -> Result<()> {
    let netbird = account()?;
    let (id, other) = (netbird.make_group("a").await?, netbird.make_group("b").await?);
    let path = format!("groups/{id}");
    assert_eq!(code(&netbird, "POST", "groups", json!({"name": "a"})).await?, 409);
    assert_eq!(code(&netbird, "PUT", &format!("groups/{other}"), json!({"name": "a"})).await?, 200);
    assert_eq!(code(&netbird, "GET", "groups?name=c", Value::Null).await?, 404);
    assert_eq!(netbird.get(&path).await?.get("peers"), Some(&Value::Null));

    let key = netbird.make_key("holder", 0, &[&id]).await?;
    let (status, refusal) = netbird.call("DELETE", &path, Value::Null).await?;
    assert_eq!((status, text(&refusal["message"])), (400, "group has been linked to setup key: holder"));
    netbird.delete(&format!("setup-keys/{}", text(&key["id"]))).await?;
    netbird.delete(&path).await?;
    assert_eq!(code(&netbird, "DELETE", &path, Value::Null).await?, 400);
    assert_eq!(code(&netbird, "GET", &path, Value::Null).await?, 404);
    assert!(netbird.call("GET", "nothing", Value::Null).await?.1.is_string());
    Ok(())
}

#[tokio::test]
#[ignore = "needs a cluster: run `cargo xtask test`"]
async fn resources_are_normalised_and_a_put_wipes_a_groups_members() -> Result<()> {
    let netbird = account()?;
    let (group, network) =
        (netbird.make_group("a").await?, netbird.make("networks", json!({"name": "n"})).await?);
    let path = format!("networks/{network}/resources");
    let body = |name, address| json!({"name": name, "address": address, "enabled": true, "groups": [group]});
    assert_eq!(netbird.get(&path).await?, Value::Null);
    assert_eq!(netbird.ok("POST", &path, body("r", "192.0.2.5")).await?["address"], "192.0.2.5/32");
    assert_eq!(code(&netbird, "POST", &path, body("r", "192.0.2.6")).await?, 422);
    assert_eq!(code(&netbird, "POST", &path, body("s", "not an address")).await?, 500);

    assert_eq!(items(&netbird.get(&format!("groups/{group}")).await?["resources"]).len(), 1);
    netbird.ok("PUT", &format!("groups/{group}"), json!({"name": "a"})).await?;
    assert_eq!(netbird.one(&path).await?["groups"], Value::Null);
    netbird.delete(&format!("networks/{network}")).await?;
    assert_eq!(netbird.get(&path).await?, Value::Null);
    Ok(())
}

#[tokio::test]
#[ignore = "needs a cluster: run `cargo xtask test`"]
async fn records_must_differ_and_policies_drop_unknown_groups() -> Result<()> {
    let netbird = account()?;
    let path = format!("dns/zones/{}/records", netbird.make_zone("Zone", "a.internal").await?);
    let record = |name, ip| json!({"name": name, "type": "A", "content": ip, "ttl": 300});
    for (name, ip, expected) in [
        ("web.a.internal", "192.0.2.1", 200),
        ("web.a.internal", "192.0.2.1", 409),
        ("web.a.internal", "192.0.2.2", 200),
        ("web.zone", "192.0.2.1", 422),
    ] {
        assert_eq!(code(&netbird, "POST", &path, record(name, ip)).await?, expected, "{name} {ip}");
    }
    let rule = json!({"name": "p", "enabled": true, "action": "accept", "protocol": "tcp", "bidirectional": false,
        "sources": ["unknown"], "destinations": [netbird.make_group("a").await?]});
    let id = netbird.make("policies", json!({"name": "p", "enabled": true, "rules": [rule]})).await?;
    assert_eq!(netbird.get(&format!("policies/{id}")).await?["rules"][0]["sources"], Value::Null);
    Ok(())
}
