//! Players, through the proxy's Service.

use super::{PLAYER, add_proxy, add_server, join, with_player};
use crate::{
    minikura::{PROXY, SERVER},
    tools::start_pod,
};
use anyhow::{Context, Result, ensure};
use e2e::{World, eventually, within};
use serde_json::{Value, json};
use std::time::Duration;

const LOBBY: &str = "joined minecraft-lobby-0";

async fn stay(world: &World, name: &str, service: &str, host: &str) -> Result<()> {
    start_pod(world, name, json!({"image": PLAYER, "args": [format!("{service}:25565"), host, "stay"]}))
        .await?;
    is_still_on(world, name).await
}

async fn is_still_on(world: &World, name: &str) -> Result<()> {
    let echoes = || Ok::<_, anyhow::Error>(world.kubectl(&["logs", name])?.matches("echo").count());
    let before = eventually(async || echoes()).await?;
    eventually(async || (echoes()? > before).then_some(()).context("there is no echo")).await?;
    ensure!(
        world.get(&format!("Pod/{name}")).await?["status"]["containerStatuses"][0]["restartCount"] == 0,
        "{name} was kicked"
    );
    Ok(())
}

async fn players_stay_while_a_server_comes_and_goes(type_: &str, backend: Value) -> Result<()> {
    let (world, service) = (with_player().await?, format!("{}-edge", type_.to_lowercase()));
    let routes = json!({"type": type_, "listenPort": 25577, "forcedHosts": {"smp.example.com": ["smp"]}});
    add_proxy(&world, routes).await?;
    world.wait_for(PROXY, "Ready").await?;
    let (workload, pods) =
        (format!("deployment/{service}"), ["get", "pods", "-l=minikura.kirameki.cafe/proxy-id", "-o=name"]);
    let pod = world.kubectl(&pods)?;
    add_server(&world, "lobby", backend.clone()).await?;
    join(&world, &service, "play.example.com", LOBBY).await?;
    stay(&world, "alex", &service, "play.example.com").await?;

    add_server(&world, "smp", backend).await?;
    let last_load = || {
        Ok::<_, anyhow::Error>(
            world
                .kubectl(&["logs", &workload])?
                .lines()
                .rfind(|line| line.starts_with("servers"))
                .unwrap_or_default()
                .to_owned(),
        )
    };
    let sees = ["exec", &workload, "--", "/bin/sh", "-c", "cat /config/*"];
    eventually(async || world.kubectl(&sees)?.find("smp.example.com").context("the pod does not see it"))
        .await?;
    within(Duration::from_secs(5), async || last_load()?.find("smp.example.com").context("it is not loaded"))
        .await?;
    join(&world, &service, "smp.example.com", "joined minecraft-smp-0").await?;

    world.delete("MinecraftServer/smp").await?;
    eventually(async || {
        last_load()?.ends_with(r#"try ["lobby"] forced {}"#).then_some(()).context("it is still routed to")
    })
    .await?;
    assert!(last_load()?.contains("smp"), "it left the registry");
    join(&world, &service, "smp.example.com", LOBBY).await?;
    is_still_on(&world, "alex").await?;
    assert!(!world.kubectl(&["logs", &workload])?.contains("FAILED"));
    assert_eq!(world.kubectl(&pods)?, pod);

    world.kubectl(&["exec", &workload, "--", "/bin/sh", "-c", "kill 1"])?;
    eventually(async || {
        (!last_load()?.contains("smp") && !last_load()?.is_empty())
            .then_some(())
            .context("it is still registered")
    })
    .await?;
    world.finish().await
}

#[tokio::test]
#[ignore = "needs a cluster: run `cargo xtask test`"]
async fn players_stay_on_velocity_while_a_server_comes_and_goes() -> Result<()> {
    players_stay_while_a_server_comes_and_goes("VELOCITY", json!({})).await
}

#[tokio::test]
#[ignore = "needs a cluster: run `cargo xtask test`"]
async fn players_stay_on_bungee_cord_while_a_server_comes_and_goes() -> Result<()> {
    let backend = json!({"jarType": "VANILLA", "properties": {"onlineMode": false}});
    players_stay_while_a_server_comes_and_goes("BUNGEECORD", backend).await
}

#[tokio::test]
#[ignore = "needs a cluster: run `cargo xtask test`"]
async fn a_backend_takes_only_its_proxy_and_authenticates_again_without_it() -> Result<()> {
    let world = with_player().await?;
    world
        .create(&json!({"kind": "Secret", "metadata": {"name": "own"}, "stringData": {"a": "0123\r\n"}}))
        .await?;
    add_proxy(&world, json!({"forwarding": {"secretRef": {"name": "own", "key": "a"}}})).await?;
    // The image then leaves server.properties as it finds it.
    let env = json!([{"name": "OVERRIDE_SERVER_PROPERTIES", "value": "false"}]);
    add_server(&world, "lobby", json!({"jarType": "PURPUR", "minecraftVersion": "1.18.2", "env": env}))
        .await?;
    join(&world, "velocity-edge", "a", LOBBY).await?;
    world.kubectl(&["delete", "pods", "--selector=app"])?;
    join(&world, "velocity-edge", "a", LOBBY).await?;
    // Where NetworkPolicies are enforced, no other pod gets as far as the game.
    world.kubectl(&["label", "pod", "visitor", "app=velocity-edge"])?;
    join(&world, "minecraft-lobby", "a", "requires you to connect with Velocity").await?;
    world.delete(PROXY).await?;
    join(&world, "minecraft-lobby", "a", "asks for authentication").await?;
    world.finish().await
}

#[tokio::test]
#[ignore = "needs a cluster: run `cargo xtask test`"]
async fn a_server_whose_forwarding_cannot_be_set_up_does_not_start() -> Result<()> {
    let world = World::new().await?;
    add_server(&world, "lobby", json!({})).await?;
    world.wait_for(SERVER, "Ready").await?;
    crate::minikura::on_lobby(&world, "echo 'proxies: [' > /data/config/paper-global.yml")?;
    add_proxy(&world, json!({"proxyProtocol": true, "serviceType": "NodePort"})).await?;
    assert!(world.message_for(SERVER, "Crashing").await?.contains("forwarding is not in place"));

    // Its probes and the operator's ping have sent the header.
    let status = world.wait_for(PROXY, "Ready").await?["status"].take();
    assert_eq!(status["version"], "VELOCITY");
    status["endpoint"].as_str().context("no endpoint")?.parse::<std::net::SocketAddr>()?;
    world.finish().await
}
