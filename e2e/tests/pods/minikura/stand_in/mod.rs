//! These need the stand-ins: the real programs let only a paying player join, and cannot be made slow.

mod joining;
mod worlds;

use crate::tools::start_pod;
use anyhow::Result;
use e2e::{World, eventually};
use serde_json::{Value, json};

const PLAYER: &str = "deckhand.invalid/player:1";

fn with(mut spec: Value, more: Value) -> Value {
    more.as_object().into_iter().flatten().for_each(|(field, value)| spec[field] = value.clone());
    spec["resources"] = json!({"memoryLimitMB": 512, "memoryRequestMB": 256, "cpuRequest": ""});
    spec
}

async fn add_server(world: &World, name: &str, spec: Value) -> Result<Value> {
    let spec = with(json!({"type": "STATEFUL", "jarType": "PAPER"}), spec);
    world.create(&json!({"kind": "MinecraftServer", "metadata": {"name": name}, "spec": spec})).await
}

async fn add_proxy(world: &World, spec: Value) -> Result<Value> {
    let spec =
        with(json!({"type": "VELOCITY", "externalAddress": "play.example.com", "externalPort": 25565}), spec);
    world.create(&json!({"kind": "ReverseProxyServer", "metadata": {"name": "edge"}, "spec": spec})).await
}

/// A namespace with a pod to join from.
async fn with_player() -> Result<World> {
    let world = World::new().await?;
    start_pod(&world, "visitor", json!({"image": PLAYER, "command": ["/bin/busybox", "sleep", "900"]}))
        .await?;
    Ok(world)
}

/// Waits until an attempt to join through a Service ends with this text.
async fn join(world: &World, service: &str, host: &str, expected: &str) -> Result<()> {
    eventually(async || {
        let said = world.kubectl(&[
            "exec",
            "visitor",
            "--",
            "/bin/busybox",
            "timeout",
            "5",
            "/player",
            &format!("{service}:25565"),
            host,
        ]);
        let said = said.unwrap_or_else(|error| error.to_string());
        anyhow::ensure!(said.contains(expected), "{said}");
        Ok(())
    })
    .await
}
