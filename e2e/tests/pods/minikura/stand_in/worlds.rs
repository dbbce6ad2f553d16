//! Worlds on real volumes.

use super::add_server;
use crate::minikura::{SERVER, on_lobby};
use anyhow::{Context, Result};
use e2e::{World, eventually};
use serde_json::{Value, json};

fn env(name: &str, value: &str) -> Value {
    json!({"env": [{"name": name, "value": value}]})
}

async fn history(world: &World, change: Value) -> Result<String> {
    world.edit(SERVER, json!({"spec": change})).await?;
    world.wait_for(SERVER, "Ready").await?;
    Ok(on_lobby(world, "cat /data/world/history")?.trim().replace('\n', ", "))
}

#[tokio::test]
#[ignore = "needs a cluster: run `cargo xtask test`"]
async fn a_slow_start_is_not_killed_and_a_slow_save_ends_before_the_next_pod_starts() -> Result<()> {
    let world = World::new().await?;
    // Each is longer than Kubernetes allows by default.
    let slow = json!([{"name": "STAND_IN_START_SECONDS", "value": "35"}, {"name": "STAND_IN_SAVE_SECONDS", "value": "35"}]);
    add_server(&world, "lobby", json!({"env": slow})).await?;
    world.wait_for(SERVER, "Starting").await?;
    assert_eq!(history(&world, json!({})).await?, "opened with 26.1");
    assert_eq!(history(&world, json!({"env": null})).await?, "opened with 26.1, saved, opened with 26.1");
    world.finish().await
}

#[tokio::test]
#[ignore = "needs a cluster: run `cargo xtask test`"]
async fn only_a_named_version_upgrades_a_world_and_none_downgrades_it() -> Result<()> {
    let world = World::new().await?;
    add_server(&world, "lobby", env("STAND_IN_LATEST", "26.1")).await?;
    world.wait_for(SERVER, "Ready").await?;
    world.delete(SERVER).await?;
    world.wait_gone("StatefulSet/minecraft-lobby").await?;
    add_server(&world, "lobby", env("STAND_IN_LATEST", "26.3")).await?;
    assert_eq!(history(&world, json!({})).await?, "opened with 26.1, saved, opened with 26.1");

    world.edit(SERVER, json!({"spec": {"minecraftVersion": "1.21.8"}})).await?;
    assert!(world.message_for(SERVER, "Crashing").await?.contains("the world has version 26.1"));
    assert!(
        history(&world, json!({"minecraftVersion": "26.2"}))
            .await?
            .ends_with("26.1, saved, opened with 26.2")
    );
    world.finish().await
}

#[tokio::test]
#[ignore = "needs a cluster: run `cargo xtask test`"]
async fn a_stop_during_the_download_never_opens_the_world_and_pvp_becomes_a_game_rule() -> Result<()> {
    let world = World::new().await?;
    add_server(&world, "lobby", env("STAND_IN_DOWNLOAD_SECONDS", "45")).await?;
    eventually(async || on_lobby(&world, "test -e /tmp/helper-cache")).await?;
    assert_eq!(
        history(&world, json!({"env": null, "properties": {"pvp": false}})).await?,
        "opened with 26.1"
    );
    eventually(async || {
        on_lobby(&world, "cat /data/logs/latest.log")?.find("gamerule pvp false").context("it is not set")
    })
    .await?;
    world.finish().await
}
