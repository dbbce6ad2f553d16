//! Pods with a client, and the webhook as the chart installs it.

use super::{OPERATOR, OPERATOR_RUNS, apply, runner, with_key};
use anyhow::{Context, Result, ensure};
use e2e::{OPERATORS_NAMESPACE, World, eventually, helm, kubectl};
use serde_json::{Value, json};

const PROFILE: &str = "SidecarProfile/runners";

async fn with_profile() -> Result<World> {
    let world = with_key().await?;
    apply(&world, &["sidecar.yaml"])?;
    world.wait_for(PROFILE, "Ready").await?;
    Ok(world)
}

/// Whether a pod of this app would get a client. Fails if it would be refused.
fn would_inject(world: &World, app: &str) -> Result<bool> {
    let mut pod = runner("trial", app);
    pod["apiVersion"] = json!("v1");
    let arguments =
        ["create", "--dry-run=server", "--output=json", "--filename=-", "--namespace", &world.namespace];
    Ok(kubectl(&arguments, &pod.to_string())?.contains("NB_SETUP_KEY"))
}

async fn injects(world: &World) -> Result<()> {
    eventually(async || would_inject(world, "runner")?.then_some(()).context("not injected")).await
}

async fn holds_until_the_tunnel_is_up(mode: &str, held: &str) -> Result<()> {
    let (_running, world) = (OPERATOR_RUNS.read().await, with_profile().await?);
    let url = format!("http://door.{}.svc.cluster.local:8080", world.namespace);
    let env = json!([{"name": "NB_MANAGEMENT_URL", "value": url}]);
    world.edit(PROFILE, json!({"spec": {"injectionMode": mode, "containerOverride": {"env": env}}})).await?;
    injects(&world).await?;
    world.create(&runner("job", "runner")).await?;
    let events = async |container: &str| {
        let all = world.list("Event").await?;
        let path = format!("{{{container}}}");
        let is_it =
            |object: &Value| object["name"] == "job" && object["fieldPath"].to_string().contains(&path);
        let of_it = all.iter().filter(|event| is_it(&event["involvedObject"]));
        Ok::<_, anyhow::Error>(of_it.map(|event| event["reason"].to_string()).collect::<String>())
    };
    eventually(async || events("netbird").await?.find("Unhealthy").context("the client was not probed"))
        .await?;
    // A later pod overtakes it.
    world.create(&runner("later", "other")).await?;
    world.kubectl(&["wait", "--for=condition=Ready", "pod/later", "--timeout=2m"])?;
    assert_eq!(events(held).await?, "");

    let target = format!("netbird.{OPERATORS_NAMESPACE}.svc.cluster.local");
    world.create(&json!({"kind": "Service", "metadata": {"name": "door"}, "spec": {"type": "ExternalName", "externalName": target}})).await?;
    world.kubectl(&["wait", "--for=condition=Ready", "pod/job", "--timeout=3m"])?;
    world.kubectl(&["exec", "job", "-c", "netbird", "--", "netbird", "status", "--check", "startup"])?;
    world.finish().await
}

#[tokio::test]
#[ignore = "needs a cluster: run `cargo xtask test`"]
async fn a_sidecar_holds_even_init_containers() -> Result<()> {
    holds_until_the_tunnel_is_up("Sidecar", "clone").await
}

#[tokio::test]
#[ignore = "needs a cluster: run `cargo xtask test`"]
async fn a_container_holds_the_workload() -> Result<()> {
    holds_until_the_tunnel_is_up("Container", "app").await
}

#[tokio::test]
#[ignore = "needs a cluster: run `cargo xtask test`"]
async fn the_webhook_survives_an_upgrade_locks_nothing_when_down_and_goes_on_uninstall() -> Result<()> {
    let (_alone, world) = (OPERATOR_RUNS.write().await, with_profile().await?);
    let helm = |arguments: &[&str]| helm(&[arguments, &["--namespace", OPERATORS_NAMESPACE]].concat());
    let (chart, values) = (format!("charts/{OPERATOR}"), tempfile::NamedTempFile::new()?);
    std::fs::write(&values, helm(&["get", "values", OPERATOR, "--output=yaml"])?)?;
    let values = format!("--values={}", values.path().display());
    let install = |more: &str| helm(&["upgrade", "--install", "--wait", OPERATOR, &chart, &values, more]);
    injects(&world).await?;

    install("--set=replicas=2")?;
    for _ in 0..10 {
        ensure!(would_inject(&world, "runner")?, "the upgrade dropped the entry");
    }
    install("--set=replicas=0")?;
    eventually(async || would_inject(&world, "runner").err().context("it was admitted")).await?;
    assert!(!would_inject(&world, "other")?);

    helm(&["uninstall", "--wait", OPERATOR])?;
    assert!(!eventually(async || would_inject(&world, "runner")).await?);
    eventually(async || {
        let left = kubectl(
            &["get", "mutatingwebhookconfigurations,secrets", "-o=name", "-n", OPERATORS_NAMESPACE],
            "",
        )?;
        ensure!(!left.contains(OPERATOR), "{left}");
        Ok(())
    })
    .await?;
    install("--set=replicas=1")?;
    injects(&world).await?;
    world.finish().await
}

#[tokio::test]
#[ignore = "needs a cluster: run `cargo xtask test`"]
async fn a_client_that_cannot_start_holds_the_workload_too() -> Result<()> {
    let (_running, world) = (OPERATOR_RUNS.read().await, with_profile().await?);
    let spec =
        json!({"injectionMode": "Container", "containerOverride": {"command": ["sh", "-c", "exit 1"]}});
    world.edit(PROFILE, json!({"spec": spec})).await?;
    injects(&world).await?;
    world.create(&runner("job", "runner")).await?;
    let status = eventually(async || {
        let status = world.get("Pod/job").await?["status"].take();
        ensure!(status["initContainerStatuses"][2]["restartCount"].as_u64() > Some(0), "it has not failed");
        Ok(status)
    });
    assert!(status.await?["containerStatuses"][0]["state"]["waiting"].is_object());
    world.finish().await
}
