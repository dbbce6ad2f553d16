//! The installed operator and its examples, seen from inside the cluster.

use super::running;
use anyhow::{Context, Result};
use e2e::{World, eventually};
use serde_json::json;

const MEMORY_BUDGET: f64 = 16.0 * 1024.0 * 1024.0;

/// Starts a pod from which `kubectl exec client -- busybox …` reaches the cluster's network.
async fn start_client(world: &World) -> Result<()> {
    let security = json!({"runAsNonRoot": true, "runAsUser": 1000, "allowPrivilegeEscalation": false,
        "capabilities": {"drop": ["ALL"]}, "seccompProfile": {"type": "RuntimeDefault"}});
    let container = json!({"name": "client", "image": "busybox:1.37.0",
        "command": ["busybox", "sleep", "600"], "securityContext": security});
    let spec = json!({"containers": [container], "terminationGracePeriodSeconds": 0});
    world.create(&json!({"kind": "Pod", "metadata": {"name": "client"}, "spec": spec})).await.map(drop)
}

fn from_client(world: &World, command: &str) -> Result<String> {
    let prefix = ["exec", "client", "--", "busybox", "timeout", "5", "busybox"];
    world.kubectl(&prefix.into_iter().chain(command.split(' ')).collect::<Vec<_>>())
}

#[tokio::test]
#[ignore = "needs a cluster: run `cargo xtask test`"]
async fn the_example_answers_through_its_service_and_opens_no_port_without_a_credential() -> Result<()> {
    let world = World::new().await?;
    world.kubectl(&["apply", "--filename=examples/headscale/"])?;
    start_client(&world).await?;
    let server = world.wait_for("Server/tailnet", "Ready").await?;
    assert_eq!(
        server["status"]["conditions"].as_array().map(Vec::len),
        Some(1),
        "the example draws a remark"
    );
    assert!(
        eventually(async || from_client(&world, "wget -qO- http://tailnet-grpc/health"))
            .await?
            .contains("pass")
    );
    let refusal =
        from_client(&world, "wget -qO- http://tailnet-grpc/api/v1/user").err().context("the API is open")?;
    assert!(refusal.to_string().contains("401"), "{refusal}");

    let address = world.kubectl(&[
        "get",
        "pods",
        "-l=app.kubernetes.io/instance=tailnet",
        "-o=jsonpath={..status.podIP}",
    ])?;
    let is_open = |port: u16| from_client(&world, &format!("nc {address} {port} -e busybox true")).is_ok();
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
    let status = world.get(super::MESH).await?["status"].take();
    let address = status["grpcAddress"].as_str().context("there is no grpcAddress")?.replace(':', " ");
    eventually(async || from_client(&world, &format!("nc {address} -e busybox true"))).await?;
    world.finish().await
}

#[tokio::test]
#[ignore = "needs a cluster: run `cargo xtask test`"]
async fn the_operator_stays_within_its_memory_budget() -> Result<()> {
    let world = running(json!({})).await?;
    let metrics = world.metrics_of("headscale-operator").await?;
    let resident = metrics.lines().find_map(|line| line.strip_prefix("process_resident_memory_bytes "));
    let resident: f64 = resident.context("there is no such metric")?.parse()?;
    assert!(resident < MEMORY_BUDGET, "{resident} bytes are resident");
    world.finish().await
}
