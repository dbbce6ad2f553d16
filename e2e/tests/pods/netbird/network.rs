//! The examples, from a key to a policy.

use super::{OPERATOR, OPERATOR_RUNS, apply, call, field, with_key, zone};
use crate::tools::check_memory;
use anyhow::{Context, Result};
use e2e::eventually;
use serde_json::json;

#[tokio::test]
#[ignore = "needs a cluster: run `cargo xtask test`"]
async fn the_example_routes_a_service_and_leaves_nothing_when_deleted_at_once() -> Result<()> {
    let (_running, world) = (OPERATOR_RUNS.read().await, with_key().await?);
    let runners = field(&world, "Group/runners", "groupID").await?;
    let body = json!({"name": zone(&world), "domain": zone(&world), "enabled": true, "enable_search_domain": false,
        "distribution_groups": [runners]});
    let zone_id = call(&world, "dns/zones", Some(body)).await?["id"].take();
    apply(&world, &["network/web.yaml", "sidecar.yaml"])?;
    for id in
        ["NetworkRouter/prod", "NetworkResource/web", "AccessPolicy/runners-to-web", "SidecarProfile/runners"]
    {
        world.wait_for(id, "Ready").await?;
    }
    let records = format!("dns/zones/{}/records", zone_id.as_str().context("no zone")?);
    let record = call(&world, &records, None).await?[0].take();
    assert_eq!(record["name"], format!("web.{}.{}", world.namespace, zone(&world)));
    assert_eq!(record["content"], world.get("Service/web").await?["spec"]["clusterIP"]);
    let expiry = format!(
        "expiry_timestamp_seconds{{kind=\"SetupKey\",namespace=\"{}\",name=\"runners\"}}",
        world.namespace
    );
    assert!(world.metrics_of(OPERATOR).await?.contains(&expiry));
    check_memory(&world, OPERATOR).await?;

    let network = field(&world, "NetworkRouter/prod", "networkID").await?;
    world.kubectl(&["delete", "deckhand", "--all", "--timeout=2m"])?;
    eventually(async || {
        for path in ["groups", "setup-keys", "networks", "policies", &records] {
            let left = call(&world, path, None).await?.to_string();
            let ours = [&world.namespace, &network, &runners];
            anyhow::ensure!(!ours.iter().any(|text| left.contains(*text)), "{path}: {left}");
        }
        Ok(())
    })
    .await?;
    world.finish().await
}

#[tokio::test]
#[ignore = "needs a cluster: run `cargo xtask test`"]
async fn a_routers_pods_join_with_a_healed_key() -> Result<()> {
    let (_running, world) = (OPERATOR_RUNS.read().await, with_key().await?);
    let spec = json!({"workloadOverride": {"replicas": 1}});
    world.create(&json!({"kind": "NetworkRouter", "metadata": {"name": "1.edge"}, "spec": spec})).await?;
    world.wait_for("NetworkRouter/1.edge", "Ready").await?;
    let key = async || field(&world, "SetupKey/networkrouter-1.edge", "setupKeyID").await;
    let old = key().await?;
    world.delete("Secret/setup-key-networkrouter-1.edge").await?;
    eventually(async || (key().await? != old).then_some(()).context("the key is the same")).await?;
    world.kubectl(&["delete", "pods", "--selector=app.kubernetes.io/name=networkrouter"])?;
    world.kubectl(&["rollout", "status", "deployment/networkrouter-1.edge", "--timeout=2m"])?;
    world.wait_for("NetworkRouter/1.edge", "Ready").await?;
    world.finish().await
}
