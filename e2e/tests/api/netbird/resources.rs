//! NetworkResources, and which routers take them.

use super::{
    calls, empty, group, local, names, netbird, object, reach, recheck,
    routers::{ROUTER, router},
    status, text, writes,
};
use anyhow::{Context, Result};
use e2e::{Rig, Subject, World, eventually, kubectl};
use serde_json::{Value, json};

e2e::shared_checks!(subject();
    edited_equals_created, a_bad_edit_then_its_revert_recovers, converged_is_silent,
    restored_objects_find_their_data, deleting_the_namespace_finishes, credentials_appear_in_no_output,
    the_fault_sweep_passes);

pub const RESOURCE: &str = "NetworkResource/web";

pub fn service(name: &str) -> Value {
    object("Service", name, json!({"ports": [{"port": 443}]}))
}

pub fn resource(name: &str, routers_namespace: &str, mut spec: Value) -> Value {
    spec["networkRouterRef"] = json!({"name": "prod", "namespace": routers_namespace});
    object("NetworkResource", name, spec)
}

fn subject() -> Subject {
    let web = resource("web", "", json!({"serviceRef": {"name": "web"}, "groups": local("a")}));
    let mut subject =
        super::subject(vec![router("Production"), service("web"), service("shop"), group("a")], web);
    subject.edited_spec = resource("web", "", json!({"serviceRef": {"name": "shop"}}))["spec"].take();
    subject.invalid_spec = resource("web", "", json!({"address": "10.20.0.256"}))["spec"].take();
    subject
}

pub async fn cluster_ip(world: &World, name: &str) -> Result<String> {
    Ok(text(&world.get(&format!("Service/{name}")).await?["spec"]["clusterIP"]).to_owned())
}

/// Another namespace that the operator works in, from its next start.
pub async fn neighbour(rig: &mut Rig) -> Result<World> {
    let other = World::new().await?;
    let (home, both) = (rig.namespace.clone(), format!("{},{}", rig.namespace, other.namespace));
    let values = format!("--set=serviceAccount.name=operator,watchNamespaces={{{both}}}");
    let rights =
        e2e::helm(&["template", "charts/netbird-operator", "-n", &home, &values, "-s=templates/rbac.yaml"])?;
    kubectl(&["apply", "--server-side", "--filename=-"], &rights)?;
    rig.operator.set_variable("DECKHAND_NAMESPACE", both);
    Ok(other)
}

#[tokio::test]
#[ignore = "needs a cluster: run `cargo xtask test`"]
async fn the_record_is_in_the_zones_domain_whether_the_router_gives_its_name_or_that() -> Result<()> {
    let rig = Rig::settled(&subject()).await?;
    let (name, ip) = (format!("web.{}.prod.internal", rig.namespace), cluster_ip(&rig, "web").await?);
    for zone in ["Production", "Prod.Internal."] {
        rig.edit(ROUTER, json!({"spec": {"dnsZoneRef": {"name": zone}}})).await?;
        recheck(&rig, RESOURCE, "Ready").await?;
        assert_eq!(rig.outside_state().await?["records"], json!([[name, "A", ip]]));
    }
    netbird(&rig).make_zone("Other", "other.internal").await?;
    rig.edit(ROUTER, json!({"spec": {"dnsZoneRef": {"name": "Other"}}})).await?;
    recheck(&rig, RESOURCE, "Ready").await?;
    assert_eq!(rig.outside_state().await?["records"], json!([[name.replace("prod", "other"), "A", ip]]));
    rig.finish()
}

#[tokio::test]
#[ignore = "needs a cluster: run `cargo xtask test`"]
async fn subnets_hosts_and_domains_are_exposed_and_a_malformed_one_costs_no_call() -> Result<()> {
    let rig = empty().await?;
    let network = reach(&rig, &router("Production"), "Ready").await?["networkID"].take();
    for (name, address) in [("subnet", "10.20.0.0/16"), ("host", "10.20.0.5"), ("domain", "DB.example.com")] {
        let status =
            reach(&rig, &resource(name, &rig.namespace, json!({"address": address})), "Ready").await?;
        let path = format!("networks/{}/resources/{}", text(&network), text(&status["resourceID"]));
        assert_eq!(netbird(&rig).get(&path).await?["type"], name);
        calls(&rig);
        rig.reconcile(&format!("NetworkResource/{name}")).await?;
        assert_eq!(writes(&rig), [""; 0]);
    }
    reach(&rig, &resource("bad", "", json!({"address": "10.20.0.0/33"})), "InvalidSpec").await?;
    assert_eq!(calls(&rig), [""; 0]);
    rig.finish()
}

#[tokio::test]
#[ignore = "needs a cluster: run `cargo xtask test`"]
async fn the_address_of_a_deleted_service_is_not_left_exposed() -> Result<()> {
    let rig = Rig::settled(&subject()).await?;
    let id = status(&rig, RESOURCE, "resourceID").await?;
    let path = format!("networks/{}/resources/{id}", status(&rig, RESOURCE, "networkID").await?);
    rig.delete("Service/web").await?;
    rig.wait_for(RESOURCE, "MissingReference").await?;
    assert_eq!(netbird(&rig).get(&path).await?["enabled"], false);
    assert_eq!(rig.outside_state().await?["records"], json!([]));

    rig.create(&object("Service", "web", json!({"clusterIP": "None"}))).await?;
    rig.wait_for(RESOURCE, "NoClusterIP").await?;
    rig.delete("Service/web").await?;
    rig.create(&service("web")).await?;
    rig.wait_for(RESOURCE, "Ready").await?;
    let (found, ip) = (netbird(&rig).get(&path).await?, cluster_ip(&rig, "web").await?);
    assert_eq!((&found["enabled"], text(&found["address"])), (&json!(true), &*format!("{ip}/32")));
    assert_eq!(names(&found["groups"]), ["a"]);
    assert_eq!(rig.outside_state().await?["records"][0][2], ip);
    rig.finish()
}

#[tokio::test]
#[ignore = "needs a cluster: run `cargo xtask test`"]
async fn drift_is_repaired_and_a_persons_record_is_left() -> Result<()> {
    let rig = Rig::settled(&subject()).await?;
    let (before, now) = (rig.outside_state().await?, rig.get(RESOURCE).await?["status"].take());
    let records = format!("dns/zones/{}/records", text(&now["dnsZoneID"]));
    netbird(&rig)
        .delete(&format!("networks/{}/resources/{}", text(&now["networkID"]), text(&now["resourceID"])))
        .await?;
    netbird(&rig).delete(&format!("{records}/{}", text(&now["dnsRecordID"]))).await?;
    recheck(&rig, RESOURCE, "Ready").await?;
    assert_eq!(rig.outside_state().await?, before);

    let theirs = json!({"name": now["dnsName"], "type": "A", "content": "192.0.2.1", "ttl": 60});
    let theirs = netbird(&rig).make(&records, theirs).await?;
    rig.delete(RESOURCE).await?;
    rig.wait_gone(RESOURCE).await?;
    assert_eq!(netbird(&rig).one(&records).await?["id"], theirs);
    rig.finish()
}

#[tokio::test]
#[ignore = "needs a cluster: run `cargo xtask test`"]
async fn it_follows_its_router_into_a_new_network() -> Result<()> {
    let rig = Rig::settled(&subject()).await?;
    rig.delete(ROUTER).await?;
    for id in [ROUTER, "Group/networkrouter-prod", "SetupKey/networkrouter-prod"] {
        rig.wait_gone(id).await?;
    }
    recheck(&rig, RESOURCE, "MissingReference").await?;
    assert_eq!(rig.outside_state().await?["records"], json!([]));
    let network = reach(&rig, &router("Production"), "Ready").await?["networkID"].take();
    assert_eq!(rig.wait_for(RESOURCE, "Ready").await?["status"]["networkID"], network);
    netbird(&rig).one(&format!("networks/{}/resources", text(&network))).await?;
    rig.finish()
}

#[tokio::test]
#[ignore = "needs a cluster: run `cargo xtask test`"]
async fn another_namespace_attaches_only_while_the_router_allows_it() -> Result<()> {
    let mut rig = Rig::idle(&subject()).await?;
    let other = neighbour(&mut rig).await?;
    rig.operator.start(&[]).await?;
    reach(&rig, &router("Production"), "Ready").await?;
    other.create(&service("web")).await?;
    other.create(&resource("web", &rig.namespace, json!({"serviceRef": {"name": "web"}}))).await?;
    assert!(other.message_for(RESOURCE, "NotAttachable").await?.contains("spec.allowedNamespaces"));
    let nothing = rig.outside_state().await?;

    rig.edit(ROUTER, json!({"spec": {"allowedNamespaces": [other.namespace]}})).await?;
    other.wait_for(RESOURCE, "Ready").await?;
    assert_ne!(rig.outside_state().await?, nothing);
    rig.edit(ROUTER, json!({"spec": {"allowedNamespaces": []}})).await?;
    eventually(async || (rig.outside_state().await? == nothing).then_some(()).context("still attached"))
        .await?;
    other.finish().await.and(rig.finish())
}

#[tokio::test]
#[ignore = "needs a cluster: run `cargo xtask test`"]
async fn a_forged_record_neither_attaches_nor_claims_a_persons_name() -> Result<()> {
    let mut rig = Rig::idle(&subject()).await?;
    let (other, account) = (neighbour(&mut rig).await?, netbird(&rig));
    let (own, zone) =
        (account.make("networks", json!({"name": "own"})).await?, format!("{}.internal", other.namespace));
    let entry = json!({"name": "mine", "description": format!("web/{}", other.namespace), "address": "192.0.2.1", "enabled": true});
    account.make(&format!("networks/{own}/resources"), entry).await?;
    let (name, zone) = (format!("db.{zone}"), account.make_zone("Other", &zone).await?);
    let records = format!("dns/zones/{zone}/records");
    account.make(&records, json!({"name": name, "type": "A", "content": "192.0.2.1", "ttl": 60})).await?;
    rig.operator.start(&[]).await?;
    reach(&rig, &router("Production"), "Ready").await?;

    let record = json!({"of": "web", "namespace": other.namespace, "name": "mine", "network": own, "inherited": true,
        "dns": [{"zone": zone, "name": name, "ip": "192.0.2.1"}]});
    let mut forged = resource("web", &rig.namespace, json!({"serviceRef": {"name": "web"}}));
    forged["metadata"]["annotations"] = json!({"deckhand.dev/record": record.to_string()});
    other.create(&service("web")).await?;
    calls(&rig);
    other.create(&forged).await?;
    other.wait_for(RESOURCE, "NotAttachable").await?;
    assert_eq!(writes(&rig), ["DELETE /api/networks/*/resources/*"]);
    other.finish().await.and(rig.finish())
}
