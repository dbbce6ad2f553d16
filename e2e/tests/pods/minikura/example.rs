//! What holds for the real images too.

use super::{PROXY, SERVER, on_lobby};
use crate::tools::check_memory;
use anyhow::{Context, Result};
use e2e::{World, eventually, within};
use std::time::Duration;

#[tokio::test]
#[ignore = "needs a cluster: run `cargo xtask test`"]
async fn the_example_answers_pings_and_takes_the_dashboards_commands() -> Result<()> {
    let world = World::new().await?;
    world.kubectl(&["apply", "--filename=examples/minikura/"])?;
    for id in [SERVER, PROXY] {
        let status =
            within(
                Duration::from_secs(600),
                async || Ok(world.wait_for(id, "Ready").await?["status"].take()),
            )
            .await?;
        assert!(status["version"].is_string() && status["playersOnline"] == 0, "{status}");
        assert_eq!(status["conditions"].as_array().map(Vec::len), Some(1), "the example draws a remark");
    }
    on_lobby(&world, "echo say hello > /tmp/minikura-console")?;
    eventually(async || {
        on_lobby(&world, "cat /data/logs/latest.log")?.find("hello").context("it is not in the log")
    })
    .await?;
    let series = format!(
        "deckhand_minikura_players_max{{kind=\"MinecraftServer\",namespace=\"{}\",name=\"lobby\"}} 20",
        world.namespace
    );
    assert!(world.metrics_of("minikura-operator").await?.contains(&series));
    check_memory(&world, "minikura-operator").await?;
    world.finish().await
}
