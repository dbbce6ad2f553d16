//! With real Tailscale clients, or TLS. The stand-in has neither, so xtask leaves these tests out with it.

use super::{MESH, headscale, policy, ready_pod, server, start_pod, user_and_key};
use anyhow::{Context, Result, ensure};
use e2e::{World, eventually};
use serde_json::{Value, json};

fn tailscale(world: &World, pod: &str, arguments: &[&str]) -> Result<String> {
    world.kubectl(&[&["exec", pod, "--", "tailscale", "--socket=/tmp/socket"], arguments].concat())
}

async fn join(world: &World, pod: &str, key: &str) -> Result<String> {
    let command =
        "tailscaled --tun=userspace-networking --statedir=/tmp --socket=/tmp/socket --no-logs-no-support";
    let command: Vec<_> = command.split(' ').collect();
    // It would ask the default gateway for a port mapping.
    let quiet = json!([{"name": "TS_DISABLE_PORTMAPPER", "value": "true"}]);
    start_pod(world, pod, json!({"image": "tailscale/tailscale:v1.102.5", "command": command, "env": quiet}))
        .await?;
    eventually(async || tailscale(world, pod, &["status", "--json"])).await?;
    // Given a name, a client that has lost its connection tries only port 443.
    let address = world.get("Service/mesh-grpc").await?["spec"]["clusterIP"].take();
    let server =
        format!("--login-server=http://{}:80", address.as_str().context("the Service has no address")?);
    tailscale(
        world,
        pod,
        &["up", &server, &format!("--auth-key={key}"), "--accept-dns=false", "--timeout=90s"],
    )
}

async fn wait_for_peers(world: &World, pod: &str, count: usize) -> Result<()> {
    eventually(async || {
        let status: Value = serde_json::from_str(&tailscale(world, pod, &["status", "--json"])?)?;
        let peers = status["Peer"].as_object().map_or(0, |peers| peers.len());
        ensure!(
            status["Self"]["Online"] == true && peers == count,
            "{pod} has {peers} peers: {}",
            status["Health"]
        );
        Ok(())
    })
    .await
}

#[tokio::test]
#[ignore = "needs a cluster: run `cargo xtask test`"]
async fn clients_join_with_the_secrets_key_obey_the_policy_and_outlast_an_upgrade() -> Result<()> {
    let world = World::new().await?;
    let closed = policy("192.0.2.1/32", "192.0.2.2/32:1");
    world.create(&server("mesh", json!({"version": "0.27.1", "policy": closed}))).await?;
    let key = user_and_key(&world).await?;
    world.wait_for(MESH, "Ready").await?;
    world
        .create(&json!({"kind": "PreAuthKey", "metadata": {"name": "once"}, "spec": {"namespace": "alice"}}))
        .await?;
    assert_eq!(world.wait_for("PreAuthKey/once", "Ready").await?["status"]["used"], false);
    let pod = ready_pod(&world).await?;
    join(&world, "laptop", &key).await?;
    join(&world, "phone", &key).await?;
    wait_for_peers(&world, "phone", 0).await?;

    world.edit(MESH, json!({"spec": {"policy": policy("alice@", "alice@:*")}})).await?;
    wait_for_peers(&world, "laptop", 1).await?;
    assert_eq!(ready_pod(&world).await?, pod);

    world.edit(MESH, json!({"spec": {"version": "0.29.2"}})).await?;
    world.wait_for(MESH, "Ready").await?;
    join(&world, "tablet", &world.secret("once", "authkey").await?).await?;
    wait_for_peers(&world, "laptop", 2).await?;
    eventually(async || {
        world.reconcile(MESH).await?;
        let online =
            format!("nodes_online{{kind=\"Server\",namespace=\"{}\",name=\"mesh\"}} 3", world.namespace);
        world
            .metrics_of("headscale-operator")
            .await?
            .contains(&online)
            .then_some(())
            .context("not all are online")
    })
    .await?;
    eventually(async || {
        ensure!(world.get("PreAuthKey/once").await?["status"]["used"] == true, "its use has not been seen");
        Ok(())
    })
    .await?;

    world.delete("PreAuthKey/join").await?;
    world.wait_gone("PreAuthKey/join").await?;
    assert!(join(&world, "late", &key).await.is_err_and(|error| error.to_string().contains("expired")));
    world.delete("User/alice").await?;
    assert!(world.message_for("User/alice", "UserHasNodes").await?.contains("3 nodes"));
    world.finish().await
}

#[tokio::test]
#[ignore = "needs a cluster: run `cargo xtask test`"]
async fn a_server_that_waits_for_its_certificate_gets_its_policy_all_the_same() -> Result<()> {
    let world = World::new().await?;
    let config = json!({"tls_letsencrypt_hostname": "hs.example.com", "acme_url": "http://127.0.0.1:1"});
    world.create(&server("mesh", json!({"config": config, "policy": {"inline": "{\"acls\": [}"}}))).await?;
    assert!(world.message_for(MESH, "PolicyRefused").await?.contains("hujson: line 1"));
    world.edit(MESH, json!({"spec": {"policy": policy("*", "*:22")}})).await?;
    assert!(headscale(&world, &["policy", "get"]).await?.contains("*:22"));
    assert!(world.message_for(MESH, "ServerUnreachable").await?.contains("TLS handshake"));
    world.finish().await
}
