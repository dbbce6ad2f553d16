//! Servers and proxies as the upstream operator leaves them.

use super::{proxy, server, subject};
use anyhow::{Context, Result};
use e2e::{Rig, Subject, checks, eventually};
use serde_json::{Value, json};

fn left(object: Value, base: &str, workload: &str, container: Value) -> Subject {
    let (labels, config) = (json!({"app": base}), format!("{base}-config"));
    let mut container = container;
    container["ports"] = json!([{"name": "minecraft", "containerPort": 25565}]);
    container["readinessProbe"] =
        json!({"tcpSocket": {"port": 25565}, "initialDelaySeconds": 30, "periodSeconds": 10});
    container["volumeMounts"] = json!([{"name": "config", "mountPath": "/config"}]);
    let pod =
        json!({"containers": [container], "volumes": [{"name": "config", "configMap": {"name": config}}]});
    let mut spec = json!({"replicas": 1, "selector": {"matchLabels": labels}, "template": {"metadata": {"labels": labels}, "spec": pod}});
    if workload == "StatefulSet" {
        let claim = json!({"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}});
        (spec["serviceName"], spec["volumeClaimTemplates"]) =
            (json!(base), json!([{"metadata": {"name": "data"}, "spec": claim}]));
    }
    let port = json!({"name": "minecraft", "port": 25565, "targetPort": 25565, "protocol": "TCP"});
    let children = vec![
        object.clone(),
        json!({"kind": "ConfigMap", "metadata": {"name": config}, "data": {}}),
        json!({"kind": "Service", "metadata": {"name": base}, "spec": {"selector": labels, "ports": [port]}}),
        json!({"kind": workload, "metadata": {"name": base}, "spec": spec}),
    ];
    Subject { left_by_upstream: Some((children, "minikura-operator")), ..subject(Vec::new(), object) }
}

fn left_server() -> Subject {
    let container = json!({"name": "minecraft", "image": "itzg/minecraft-server", "imagePullPolicy": "IfNotPresent",
        "command": ["/bin/sh", "-c"], "args": ["exec /start"]});
    left(server("lobby", json!({})), "minecraft-lobby", "StatefulSet", container)
}

#[tokio::test]
#[ignore = "needs a cluster: run `cargo xtask test`"]
async fn a_server_is_adopted() -> Result<()> {
    checks::upstreams_objects_are_adopted(&left_server()).await
}

#[tokio::test]
#[ignore = "needs a cluster: run `cargo xtask test`"]
async fn a_proxy_is_adopted() -> Result<()> {
    let container =
        json!({"name": "proxy", "image": "itzg/mc-proxy:latest", "imagePullPolicy": "IfNotPresent"});
    checks::upstreams_objects_are_adopted(&left(
        proxy("edge", json!({})),
        "velocity-edge",
        "Deployment",
        container,
    ))
    .await
}

#[tokio::test]
#[ignore = "needs a cluster: run `cargo xtask test`"]
async fn upstreams_pod_gets_our_grace_period_to_save_in() -> Result<()> {
    let mut rig = Rig::idle(&left_server()).await?;
    rig.allow_privileged_pods().await?;
    rig.create_upstreams().await?;
    // Only a pod on a node stops gracefully.
    let binding = json!({"apiVersion": "v1", "kind": "Binding", "metadata": {"name": "minecraft-lobby-0"}, "target": {"name": "node"}});
    eventually(async || e2e::kubectl(&["create", "-f=-", "-n", &rig.namespace], &binding.to_string()))
        .await?;
    rig.edit("Pod/minecraft-lobby-0", json!({"metadata": {"finalizers": ["test.deckhand.dev/hold"]}}))
        .await?;
    rig.operator.start(&[]).await?;
    let grace = async || {
        rig.get("Pod/minecraft-lobby-0").await?["metadata"]["deletionGracePeriodSeconds"]
            .as_i64()
            .context("it stays")
    };
    assert_eq!(eventually(grace).await?, 90);

    rig.finish()
}
