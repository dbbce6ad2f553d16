//! What proxies and servers do to each other.

use super::{PROXY, SERVER, pod_uids, proxy, running, server, shows};
use anyhow::Result;
use e2e::Rig;
use serde_json::json;

const POLICY: &str = "NetworkPolicy/minecraft-lobby";

async fn is_forwarded(rig: &Rig, expected: bool) -> Result<()> {
    shows(rig, "StatefulSet/minecraft-lobby", "/spec/template", "--forwarded", expected).await
}

#[tokio::test]
#[ignore = "needs a cluster: run `cargo xtask test`"]
async fn two_proxies_share_a_backend_and_a_secret_that_outlasts_restarts() -> Result<()> {
    let mut rig = running(&[proxy("edge", json!({})), server("lobby", json!({}))]).await?;
    let (secret, pod) =
        (rig.secret("minikura-forwarding", "secret").await?, rig.get("Pod/minecraft-lobby-0").await?);
    assert_eq!(secret.len(), 64);
    rig.create(&proxy("second", json!({}))).await?;
    assert_eq!(rig.message_for("ReverseProxyServer/second", "Ready").await?, "Players join lobby first.");
    shows(&rig, POLICY, "/spec/ingress/0/from", "velocity-second", true).await?;
    rig.delete(PROXY).await?;
    shows(&rig, POLICY, "/spec/ingress/0/from", "velocity-edge", false).await?;
    rig.operator.start(&[]).await?;
    rig.reconcile(SERVER).await?;
    assert!(pod_uids(&rig).await?.contains(&pod["metadata"]["uid"]));
    assert_eq!(rig.secret("minikura-forwarding", "secret").await?, secret);

    rig.delete("ReverseProxyServer/second").await?;
    is_forwarded(&rig, false).await?;
    rig.wait_gone(POLICY).await?;
    rig.finish()
}

#[tokio::test]
#[ignore = "needs a cluster: run `cargo xtask test`"]
async fn an_exposed_server_is_never_changed_and_the_proxy_says_why() -> Result<()> {
    let rig = running(&[server("lobby", json!({"serviceType": "NodePort"}))]).await?;
    rig.operator.proxy.take_log();
    rig.create(&proxy("edge", json!({}))).await?;
    shows(&rig, PROXY, "/status/conditions", "cannot join lobby: it is exposed", true).await?;
    rig.reconcile(SERVER).await?;
    assert!(!rig.operator.proxy.take_writes().iter().any(|write| write.contains("minecraft-lobby")));
    assert_eq!(rig.operator.metric(&["deckhand_minikura_unjoinable_backends"]).await?, 1.0);
    rig.finish()
}

#[tokio::test]
#[ignore = "needs a cluster: run `cargo xtask test`"]
async fn vanilla_needs_the_users_own_offline_mode_and_is_then_isolated() -> Result<()> {
    let rig = running(&[proxy("edge", json!({})), server("lobby", json!({"jarType": "VANILLA"}))]).await?;
    shows(&rig, PROXY, "/status/conditions", "properties.onlineMode", true).await?;
    assert!(rig.find(POLICY).await?.is_none());
    rig.edit(SERVER, json!({"spec": {"properties": {"onlineMode": false}}})).await?;
    shows(&rig, PROXY, "/status/conditions", "cannot join", false).await?;
    shows(&rig, POLICY, "/spec", "velocity-edge", true).await?;
    assert_eq!(rig.get(PROXY).await?["status"]["forwarding"], "None");
    rig.finish()
}

#[tokio::test]
#[ignore = "needs a cluster: run `cargo xtask test`"]
async fn a_users_secret_is_waited_for_and_never_written_and_a_duplicate_name_is_reported() -> Result<()> {
    let rig = running(&[server("lobby", json!({}))]).await?;
    let external =
        json!([{"name": "metal", "address": "192.0.2.1"}, {"name": "lobby", "address": "192.0.2.2"}]);
    rig.create(&proxy(
        "edge",
        json!({"externalBackends": external, "forwarding": {"secretRef": {"name": "own", "key": "a"}}}),
    ))
    .await?;
    rig.create(&json!({"kind": "Secret", "metadata": {"name": "own"}, "stringData": {"a": "\n"}})).await?;
    for id in [PROXY, SERVER] {
        assert!(rig.message_for(id, "MissingReference").await?.contains("Secret own"));
    }
    is_forwarded(&rig, false).await?;
    let secret = rig.edit("Secret/own", json!({"stringData": {"a": "known\n"}})).await?;
    rig.wait_for(PROXY, "Ready").await?;
    is_forwarded(&rig, true).await?;
    for (text, is_there) in
        [("minecraft-lobby", true), ("192.0.2.1:25565", true), ("192.0.2.2", false), ("known", false)]
    {
        shows(&rig, "ConfigMap/velocity-edge-config", "/data", text, is_there).await?;
    }
    shows(&rig, PROXY, "/status/conditions", "another backend is named lobby", true).await?;
    assert_eq!(rig.list("Secret").await?, [secret]);
    rig.finish()
}

#[tokio::test]
#[ignore = "needs a cluster: run `cargo xtask test`"]
async fn a_typo_in_the_selector_restarts_no_backend() -> Result<()> {
    let rig = running(&[proxy("edge", json!({})), server("lobby", json!({}))]).await?;
    shows(&rig, PROXY, "/status/backends", "lobby", true).await?;
    rig.edit(
        PROXY,
        json!({"spec": {"backendSelector": {"matchExpressions": [{"key": "a", "operator": "in"}]}}}),
    )
    .await?;
    rig.wait_for(PROXY, "InvalidSpec").await?;
    rig.reconcile(SERVER).await?;
    is_forwarded(&rig, true).await?;
    rig.finish()
}

#[tokio::test]
#[ignore = "needs a cluster: run `cargo xtask test`"]
async fn an_offline_pod_stays_shut_in_without_its_proxy_and_until_its_successor_authenticates() -> Result<()>
{
    let offline = json!({"type": "STATELESS", "jarType": "VANILLA", "properties": {"onlineMode": false}});
    let rig = running(&[proxy("edge", json!({})), server("lobby", offline)]).await?;
    shows(&rig, POLICY, "/spec", "velocity-edge", true).await?;
    rig.delete(PROXY).await?;
    let exposed =
        json!({"image": "game:slow", "serviceType": "NodePort", "properties": {"onlineMode": true}});
    for change in [json!({}), exposed] {
        rig.edit(SERVER, json!({"spec": change})).await?;
        rig.reconcile(SERVER).await?;
        assert!(rig.find(POLICY).await?.is_some());
        assert_eq!(rig.get("Service/minecraft-lobby").await?["spec"]["type"], "ClusterIP");
    }
    rig.edit(SERVER, json!({"spec": {"image": null}})).await?;
    shows(&rig, "Service/minecraft-lobby", "/spec/type", "NodePort", true).await?;
    rig.wait_gone(POLICY).await?;
    rig.finish()
}

#[tokio::test]
#[ignore = "needs a cluster: run `cargo xtask test`"]
async fn a_refused_spec_changes_nothing_for_the_other_kind() -> Result<()> {
    let rig = running(&[server("lobby", json!({}))]).await?;
    rig.create(&proxy("edge", json!({"forcedHosts": {"*.example.com": ["lobby"]}}))).await?;
    rig.wait_for(PROXY, "InvalidSpec").await?;
    rig.reconcile(SERVER).await?;
    assert_eq!(rig.get("StatefulSet/minecraft-lobby").await?["metadata"]["generation"], 1);
    rig.edit(SERVER, json!({"spec": {"listenPort": 25570, "storageSize": "5GB"}})).await?;
    rig.edit(PROXY, json!({"spec": {"forcedHosts": null}})).await?;
    rig.wait_for(PROXY, "Ready").await?;
    shows(&rig, "ConfigMap/velocity-edge-config", "/data", "svc:25565", true).await?;
    rig.finish()
}
