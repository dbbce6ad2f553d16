//! The tailnet survives what happens to its pod and its Server.

use super::{MESH, identity, pods, populate, ready_pod, running, server};
use anyhow::{Result, ensure};
use e2e::{World, eventually};
use serde_json::json;

async fn pods_made(world: &World) -> Result<usize> {
    let events = world.list("Event").await?;
    Ok(events.iter().filter(|event| event["reason"] == "Scheduled").count())
}

#[tokio::test]
#[ignore = "needs a cluster: run `cargo xtask test`"]
async fn deleting_the_pod_keeps_users_and_key_and_never_runs_two() -> Result<()> {
    // A slow stop, during which the ReplicaSet already makes the next pod.
    let slow = json!({"name": "headscale", "lifecycle": {"preStop": {"sleep": {"seconds": 4}}}});
    let world = running(json!({"podTemplate": {"spec": {"containers": [slow]}}})).await?;
    let (before, first) = (populate(&world).await?, ready_pod(&world).await?);
    world.delete(&format!("Pod/{first}")).await?;
    let (mut most_pods, mut most_placed) = (0, 0);
    eventually(async || {
        let pods = pods(&world).await?;
        let placed = pods
            .iter()
            .filter(|pod| pod["spec"]["nodeName"].is_string() && pod["status"]["phase"] != "Succeeded");
        (most_pods, most_placed) = (most_pods.max(pods.len()), most_placed.max(placed.count()));
        ensure!(pods.iter().all(|pod| pod["metadata"]["name"] != first), "the first pod is still there");
        Ok(())
    })
    .await?;
    assert_eq!((most_pods, most_placed), (2, 1));
    assert_eq!(identity(&world).await?, before);
    world.finish().await
}

#[tokio::test]
#[ignore = "needs a cluster: run `cargo xtask test`"]
async fn a_config_change_restarts_the_server_exactly_once() -> Result<()> {
    let world = running(json!({})).await?;
    let (before, first) = (populate(&world).await?, ready_pod(&world).await?);
    // These change nothing in the pod.
    world
        .edit(MESH, json!({"spec": {"storage": {"size": "2Gi"}, "service": {"annotations": {"a": "b"}}}}))
        .await?;
    world.wait_for(MESH, "Ready").await?;
    assert_eq!(ready_pod(&world).await?, first);

    // This changes the ConfigMap, adds the Secret, and changes the pod's ports and variables.
    let oidc = json!({"issuer": "http://127.0.0.1:1", "only_start_if_oidc_is_available": false,
        "client_id": "mesh", "client_secret": "planted-secret"});
    world.edit(MESH, json!({"spec": {"grpcServiceName": "admin", "config": {"oidc": oidc}}})).await?;
    world.wait_for(MESH, "Ready").await?;
    world.reconcile(MESH).await?;
    assert_eq!(identity(&world).await?, before);
    assert_ne!(ready_pod(&world).await?, first);
    assert_eq!((pods_made(&world).await?, world.list("ReplicaSet").await?.len()), (2, 2));
    assert_eq!(pods(&world).await?[0]["status"]["containerStatuses"][0]["restartCount"], 0);
    world.finish().await
}

#[tokio::test]
#[ignore = "needs a cluster: run `cargo xtask test`"]
async fn a_recreated_server_finds_its_data_and_its_release() -> Result<()> {
    let world = running(json!({"version": "0.28.0"})).await?;
    let before = populate(&world).await?;
    world.delete(MESH).await?;
    world.create(&server("mesh", json!({"version": "0.27.1"}))).await?;
    world.wait_for(MESH, "DowngradeRefused").await?;
    world.edit(MESH, json!({"spec": {"version": null}})).await?;
    assert_eq!(world.wait_for(MESH, "Ready").await?["status"]["version"], "0.28.0");
    assert_eq!(identity(&world).await?, before);
    world.finish().await
}

#[tokio::test]
#[ignore = "needs a cluster: run `cargo xtask test`"]
async fn a_larger_size_grows_the_claim_or_says_why_not() -> Result<()> {
    let world = running(json!({})).await?;
    world.edit(MESH, json!({"spec": {"storage": {"size": "2Gi"}}})).await?;
    let ignored =
        e2e::condition(&world.wait_for(MESH, "Ready").await?, "IgnoredFields")["message"].to_string();
    let size =
        world.get("PersistentVolumeClaim/mesh-data").await?["spec"]["resources"]["requests"]["storage"]
            .take();
    // Which of the two depends on the cluster's storage class.
    assert_ne!(size == "2Gi", ignored.contains("spec.storage.size"), "{size} {ignored}");
    world.finish().await
}
