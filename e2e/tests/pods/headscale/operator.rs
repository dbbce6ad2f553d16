//! The installed operator and its examples, seen from inside the cluster.

use super::{MESH, call_api, from_client, policy, running, server, start_client, user_and_key};
use anyhow::{Context, Result};
use e2e::{World, eventually};
use serde_json::json;

#[tokio::test]
#[ignore = "needs a cluster: run `cargo xtask test`"]
async fn the_example_answers_through_its_service_and_opens_no_port_without_a_credential() -> Result<()> {
    let world = World::new().await?;
    world.kubectl(&["apply", "--filename=examples/headscale/"])?;
    start_client(&world).await?;
    world.wait_for("PreAuthKey/alice-laptop", "Ready").await?;
    let server = world.wait_for("Server/tailnet", "Ready").await?;
    assert_eq!(
        server["status"]["conditions"].as_array().map(Vec::len),
        Some(1),
        "the example draws a remark"
    );
    assert!(
        eventually(async || from_client(&world, &["wget", "-qO-", "http://tailnet-grpc/health"]))
            .await?
            .contains("pass")
    );
    let refusal = from_client(&world, &["wget", "-qO-", "http://tailnet-grpc/api/v1/user"])
        .err()
        .context("the API is open")?;
    assert!(refusal.to_string().contains("401"), "{refusal}");

    let address = world.kubectl(&[
        "get",
        "pods",
        "-l=app.kubernetes.io/instance=tailnet",
        "-o=jsonpath={..status.podIP}",
    ])?;
    let is_open = |port: u16| {
        from_client(&world, &["nc", &address, &port.to_string(), "-e", "busybox", "true"]).is_ok()
    };
    assert_eq!([8080, 8081, 8082, 9090, 50443].map(is_open), [true, false, false, false, false]);

    let metrics = world.metrics_of("headscale-operator").await?;
    let ours = format!("namespace=\"{}\",name=\"tailnet\"", world.namespace);
    assert!(
        metrics.contains(&format!(
            "deckhand_headscale_server_info{{kind=\"Server\",{ours},version=\"0.29.2\"}} 1"
        ))
    );
    world.finish().await
}

#[tokio::test]
#[ignore = "needs a cluster: run `cargo xtask test`"]
async fn the_grpc_address_can_be_reached() -> Result<()> {
    let world = running(json!({"grpcServiceName": "admin"})).await?;
    start_client(&world).await?;
    let status = world.get(MESH).await?["status"].take();
    let address = status["grpcAddress"].as_str().and_then(|address| address.split_once(':'));
    let (host, port) = address.context("there is no grpcAddress")?;
    eventually(async || from_client(&world, &["nc", host, port, "-e", "busybox", "true"])).await?;
    world.finish().await
}

#[tokio::test]
#[ignore = "needs a cluster: run `cargo xtask test`"]
async fn the_operator_stays_within_its_memory_budget() -> Result<()> {
    let world = running(json!({})).await?;
    user_and_key(&world).await?;
    crate::tools::check_memory(&world, "headscale-operator").await?;
    world.finish().await
}

#[tokio::test]
#[ignore = "needs a cluster: run `cargo xtask test`"]
async fn the_admin_key_works_through_the_service_and_is_revoked_with_its_secret() -> Result<()> {
    let world = running(json!({})).await?;
    start_client(&world).await?;
    let old = world.secret("mesh-admin-key", "api-key").await?;
    eventually(async || call_api(&world, &old, "user")).await?;
    world.delete("Secret/mesh-admin-key").await?;
    let new = eventually(async || world.secret("mesh-admin-key", "api-key").await).await?;
    world.reconcile(MESH).await?;
    assert_eq!(call_api(&world, &new, "apikey")?["apiKeys"].as_array().map(Vec::len), Some(1));
    assert!(call_api(&world, &old, "user").is_err_and(|error| error.to_string().contains("401")));
    world.finish().await
}

#[tokio::test]
#[ignore = "needs a cluster: run `cargo xtask test`"]
async fn the_servers_metrics_are_served_and_its_debug_pages_are_not() -> Result<()> {
    let world = running(json!({"metrics": {"enabled": true}})).await?;
    start_client(&world).await?;
    let get = |path: &str| from_client(&world, &["wget", "-qO-", &format!("http://mesh-metrics:8088{path}")]);
    assert!(eventually(async || get("/metrics")).await?.contains("go_goroutines"));
    for path in ["/debug/", "/metrics/../debug/"] {
        assert!(get(path).is_err_and(|error| error.to_string().contains("404")), "{path}");
    }
    world.finish().await
}

#[tokio::test]
#[ignore = "needs a cluster: run `cargo xtask test`"]
async fn the_service_leads_nowhere_until_there_is_a_policy() -> Result<()> {
    let world = World::new().await?;
    world.create(&server("mesh", json!({"policy": {"inline": "{\"acls\": [}"}}))).await?;
    start_client(&world).await?;
    assert!(world.message_for(MESH, "PolicyRefused").await?.contains("hujson: line 1"));
    let health = || from_client(&world, &["wget", "-qO-", "http://mesh-grpc/health"]);
    // The server listens, or it could not have refused. Wait for the probe to have found no policy.
    eventually(async || {
        let events = json!(world.list("Event").await?).to_string();
        events.contains("acl policy not found").then_some(()).context("the probe has not run")
    })
    .await?;
    assert!(health().is_err());
    world.edit(MESH, json!({"spec": {"policy": policy("*", "*:*")}})).await?;
    world.wait_for(MESH, "Ready").await?;
    eventually(async || health()).await?;
    world.finish().await
}
