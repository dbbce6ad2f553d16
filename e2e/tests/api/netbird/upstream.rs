//! Taking over what the upstream operator leaves, in the cluster and in NetBird.

use super::{
    group,
    keys::{KEY, SECRET, held, key, replaced},
    names, netbird, object,
    resources::{RESOURCE, cluster_ip, neighbour, resource, service},
    routers::{ROUTER, router},
    subject, text, writes,
};
use anyhow::{Context, Result};
use e2e::{Rig, World, condition, eventually};
use serde_json::{Value, json};

/// Creates an object with upstream's finalizer and status.
async fn leave(world: &World, mut object: Value, finalizer: &str, status: Value) -> Result<Value> {
    object["metadata"]["finalizers"] = json!([finalizer]);
    let object = apply(world, object).await?;
    world
        .set_status(&format!("{}/{}", text(&object["kind"]), text(&object["metadata"]["name"])), status)
        .await?;
    Ok(object)
}

async fn apply(world: &World, object: Value) -> Result<Value> {
    let manager = if object["metadata"]["ownerReferences"].is_null() { "user" } else { "netbird-operator" };
    world.apply_as(manager, &object).await
}

fn owned_by(owner: &Value, mut child: Value) -> Value {
    child["metadata"]["ownerReferences"] = json!([{"apiVersion": owner["apiVersion"], "kind": owner["kind"],
        "name": owner["metadata"]["name"], "uid": owner["metadata"]["uid"], "controller": true, "blockOwnerDeletion": true}]);
    child
}

async fn leave_key(rig: &Rig, object: Value, finalizer: &str, made: &Value) -> Result<()> {
    let owner = leave(rig, object, finalizer, json!({"setupKeyID": made["id"]})).await?;
    let name = format!("setup-key-{}", text(&owner["metadata"]["name"]));
    let secret =
        json!({"kind": "Secret", "metadata": {"name": name}, "stringData": {"setup-key": made["key"]}});
    apply(rig, owned_by(&owner, secret)).await.map(drop)
}

async fn idle() -> Result<Rig> {
    Rig::idle(&subject(Vec::new(), group("unused"))).await
}

#[tokio::test]
#[ignore = "needs a cluster: run `cargo xtask test`"]
async fn keys_and_groups_are_adopted_without_a_write_and_deleted_with_their_objects() -> Result<()> {
    for finalizers in [
        ["finalizers.netbird.io/setupkey", "finalizers.netbird.io/group"],
        ["netbird.io/setupkey"; 2],
        ["finalizers.netbird.io"; 2],
    ] {
        let mut rig = idle().await?;
        let (nothing, id) = (rig.outside_state().await?, netbird(&rig).make_group("a").await?);
        leave(&rig, group("a"), finalizers[1], json!({"groupID": id})).await?;
        let made = netbird(&rig).make_key("web", 86400, &[&id]).await?;
        leave_key(
            &rig,
            key(json!({"duration": "24h", "autoGroups": super::local("a")})),
            finalizers[0],
            &made,
        )
        .await?;
        let uid = rig.get(SECRET).await?["metadata"]["uid"].take();
        rig.operator.start(&[]).await?;
        assert!(condition(&rig.wait_for(KEY, "Ready").await?, "IgnoredFields").is_null());
        rig.wait_for("Group/a", "Ready").await?;
        assert_eq!(writes(&rig), [""; 0]);
        assert_eq!(
            (held(&rig).await?.as_str(), &rig.get(SECRET).await?["metadata"]["uid"]),
            (text(&made["key"]), &uid)
        );
        super::delete_together(&rig, &["Group/a", KEY]).await?;
        assert_eq!(rig.outside_state().await?, nothing);
        rig.finish()?;
    }
    Ok(())
}

#[tokio::test]
#[ignore = "needs a cluster: run `cargo xtask test`"]
async fn an_adopted_key_is_renewed_in_time() -> Result<()> {
    let mut rig = idle().await?;
    let made = netbird(&rig).make_key("web", 3600, &[]).await?;
    leave_key(&rig, key(json!({"duration": "24h", "overlap": "0"})), "netbird.io/setupkey", &made).await?;
    rig.operator.start(&[]).await?;
    replaced(&rig, &made).await?;
    rig.finish()
}

#[tokio::test]
#[ignore = "needs a cluster: run `cargo xtask test`"]
async fn a_router_and_what_other_namespaces_attached_to_it_keep_working() -> Result<()> {
    let mut rig = idle().await?;
    let (other, account) = (neighbour(&mut rig).await?, netbird(&rig));
    let network = account.make("networks", json!({"name": "prod"})).await?;
    let remote_name = format!("networkrouter-{network}-0123abcd");
    let peers = account.make_group(&remote_name).await?;
    let routing = json!({"peer_groups": [peers], "enabled": true, "masquerade": true, "metric": 9999});
    let routing = account.make(&format!("networks/{network}/routers"), routing).await?;
    let status = json!({"networkID": network, "routingPeerID": routing});
    let owner = leave(&rig, router("Production"), "finalizers.netbird.io/networkrouter", status).await?;
    let child = |kind, spec| owned_by(&owner, object(kind, "networkrouter-prod", spec));
    leave(
        &rig,
        child("Group", json!({"name": remote_name})),
        "finalizers.netbird.io/group",
        json!({"groupID": peers}),
    )
    .await?;
    let spec = json!({"name": remote_name, "ephemeral": true, "autoGroups": [{"id": peers}]});
    let made = account.make_key(&remote_name, 0, &[&peers]).await?;
    leave_key(&rig, child("SetupKey", spec), "finalizers.netbird.io/setupkey", &made).await?;
    let labels = json!({"app.kubernetes.io/name": "networkrouter", "app.kubernetes.io/instance": "prod"});
    let pod = json!({"serviceAccountName": "networkrouter-prod-forwarder",
        "containers": [{"name": "netbird", "image": "a"}, {"name": "kube-egress-forwarder", "image": "b"}]});
    let spec = json!({"selector": {"matchLabels": labels}, "template": {"metadata": {"labels": labels}, "spec": pod}});
    let deployment = apply(&rig, child("Deployment", spec)).await?;

    other.create(&service("web")).await?;
    let (ip, zone) = (cluster_ip(&other, "web").await?, account.one("dns/zones").await?["id"].take());
    let web = resource("web", &rig.namespace, json!({"serviceRef": {"name": "web"}}));
    let uid =
        leave(&other, web, "finalizers.netbird.io/networkresource", json!({})).await?["metadata"]["uid"]
            .take();
    let entry = json!({"name": uid, "description": format!("web/{}", other.namespace), "address": ip, "enabled": true, "groups": []});
    let entry = account.make(&format!("networks/{network}/resources"), entry).await?;
    let record = json!({"name": format!("web.{}.prod.internal", other.namespace), "type": "A", "content": ip, "ttl": 300});
    let record = account.make(&format!("dns/zones/{}/records", text(&zone)), record).await?;
    let status = json!({"networkID": network, "resourceID": entry, "dnsZoneID": zone, "dnsRecordID": record});
    other.set_status(RESOURCE, status).await?;

    rig.operator.start(&[]).await?;
    rig.wait_for(ROUTER, "Ready").await?;
    let attached = other.wait_for(RESOURCE, "Ready").await?;
    assert!(text(&condition(&attached, "Remarks")["message"]).contains("spec.allowedNamespaces"));
    // The network gets our mark.
    assert_eq!(writes(&rig), ["PUT /api/networks/*"]);
    let adopted = rig.get("Deployment/networkrouter-prod").await?;
    let pod = &adopted["spec"]["template"]["spec"];
    assert_eq!(adopted["metadata"]["uid"], deployment["metadata"]["uid"]);
    assert_eq!((names(&pod["containers"]), text(&pod["serviceAccountName"])), (vec!["netbird"], "default"));

    other.create(&resource("new", &rig.namespace, json!({"serviceRef": {"name": "web"}}))).await?;
    other.wait_for("NetworkResource/new", "NotAttachable").await?;
    rig.edit(ROUTER, json!({"spec": {"keepInheritedAttachments": false}})).await?;
    other.wait_for(RESOURCE, "NotAttachable").await?;
    rig.delete(ROUTER).await?;
    let nothing = super::account::start().state().await?;
    eventually(async || (rig.outside_state().await? == nothing).then_some(()).context("something is left"))
        .await?;
    other.finish().await.and(rig.finish())
}
