//! ReverseProxyServers, with pods that no kubelet runs.

use super::{PROXY, SERVER, api_key, proxy, running, server, shows};
use anyhow::Result;
use e2e::{Rig, Subject};
use serde_json::json;

e2e::shared_checks!(subject();
    edited_equals_created, a_bad_edit_then_its_revert_recovers, children_are_repaired, converged_is_silent,
    restored_objects_find_their_data, strangers_objects_are_left_alone, deleting_the_namespace_finishes,
    credentials_appear_in_no_output, the_fault_sweep_passes);

const FILE: &str = "/data/velocity.toml";
const CONFIG: &str = "ConfigMap/velocity-edge-config";

fn subject() -> Subject {
    let mut subject = super::subject(vec![api_key()], proxy("edge", json!({"apiKeySecretRef": "key"})));
    let edited = json!({"listenPort": 25577, "serviceType": "LoadBalancer", "motd": "Welcome",
        "externalBackends": [{"name": "metal", "address": "192.0.2.1"}]});
    subject.edited_spec = proxy("edge", edited)["spec"].take();
    subject.invalid_spec = proxy("edge", json!({"forcedHosts": {"*.example.com": ["a"]}}))["spec"].take();
    subject
}

async fn template(rig: &Rig) -> Result<serde_json::Value> {
    Ok(rig.get("Deployment/velocity-edge").await?["spec"]["template"].take())
}

#[tokio::test]
#[ignore = "needs a cluster: run `cargo xtask test`"]
async fn backends_come_and_go_by_their_labels_and_the_pod_stays() -> Result<()> {
    let rig = running(&[proxy("edge", json!({"backendSelector": {"matchLabels": {"net": "a"}}}))]).await?;
    let before = template(&rig).await?;
    // It has no pod, and never gets one.
    rig.create(&server("lobby", json!({"apiKeySecretRef": "missing"}))).await?;
    for (label, is_listed) in [("a", true), ("b", false), ("a", true)] {
        rig.edit(SERVER, json!({"metadata": {"labels": {"net": label}}})).await?;
        shows(&rig, CONFIG, FILE, "minecraft-lobby", is_listed).await?;
        shows(&rig, PROXY, "/status/backends", "lobby", is_listed).await?;
    }
    rig.delete(SERVER).await?;
    shows(&rig, CONFIG, FILE, "lobby", false).await?;
    assert_eq!(template(&rig).await?, before);
    rig.finish()
}

#[tokio::test]
#[ignore = "needs a cluster: run `cargo xtask test`"]
async fn a_change_of_type_keeps_the_service_and_leaves_nothing_else() -> Result<()> {
    let rig = running(&[proxy("edge", json!({"serviceType": "NodePort"}))]).await?;
    let before = rig.get("Service/velocity-edge").await?;
    let fixed = &before["spec"]["ports"][0]["nodePort"];
    rig.edit(PROXY, json!({"spec": {"type": "BUNGEECORD", "nodePort": fixed}})).await?;
    rig.wait_for(PROXY, "Ready").await?;
    let [after] = &rig.list("Service").await?[..] else { anyhow::bail!("there is not one Service") };
    assert_eq!(
        (&after["metadata"]["uid"], &after["spec"]["ports"]),
        (&before["metadata"]["uid"], &before["spec"]["ports"])
    );
    assert_eq!(after["spec"]["selector"]["app"], "bungeecord-edge");
    for id in [CONFIG, "Deployment/velocity-edge"] {
        rig.wait_gone(id).await?;
    }
    rig.finish()
}

#[tokio::test]
#[ignore = "needs a cluster: run `cargo xtask test`"]
async fn bungee_cord_follows_a_service_that_is_made_anew() -> Result<()> {
    let lobby = server("lobby", json!({"properties": {"onlineMode": false}}));
    let rig = running(&[proxy("edge", json!({"type": "BUNGEECORD"})), lobby]).await?;
    for _ in 0..2 {
        let ip =
            e2e::eventually(async || rig.get("Service/minecraft-lobby").await).await?["spec"]["clusterIP"]
                .take();
        let address = format!("{}:25565", ip.as_str().unwrap_or("none"));
        shows(&rig, "ConfigMap/bungeecord-edge-config", "/data/config.yml", &address, true).await?;
        rig.delete("Service/minecraft-lobby").await?;
    }
    rig.finish()
}

#[tokio::test]
#[ignore = "needs a cluster: run `cargo xtask test`"]
async fn the_endpoint_is_the_load_balancers_once_it_has_one() -> Result<()> {
    let rig = running(&[proxy("edge", json!({"serviceType": "LoadBalancer"}))]).await?;
    assert!(rig.get(PROXY).await?["status"]["endpoint"].is_null());
    rig.set_status("Service/velocity-edge", json!({"loadBalancer": {"ingress": [{"ip": "2001:db8::1"}]}}))
        .await?;
    shows(&rig, PROXY, "/status/endpoint", "[2001:db8::1]:25565", true).await?;
    rig.finish()
}
