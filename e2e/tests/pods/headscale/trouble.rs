//! The status names what is wrong, and trouble stays with the Server that has it.

use super::{MESH, ready_pod, running, server};
use anyhow::Result;
use e2e::World;
use serde_json::json;

#[tokio::test]
#[ignore = "needs a cluster: run `cargo xtask test`"]
async fn malformed_servers_do_not_disturb_their_neighbour() -> Result<()> {
    let world = running(json!({})).await?;
    let pod = ready_pod(&world).await?;
    for (name, spec, field) in [
        ("a", json!({"config": ["log_level"]}), "spec.config:"),
        ("b", json!({"ingress": "yes"}), "spec.ingress:"),
        (
            "c",
            json!({"podTemplate": {"spec": {"containers": {"name": 1}}}}),
            "spec.podTemplate.spec.containers:",
        ),
        ("d", json!({"config": {"derp": {"urls": []}}}), "spec.config.derp.urls:"),
    ] {
        world.create(&json!({"kind": "Server", "metadata": {"name": name}, "spec": spec})).await?;
        let message = world.message_for(&format!("Server/{name}"), "InvalidSpec").await?;
        assert!(message.starts_with(field), "{message}");
    }
    world.create(&server("9.lives", json!({}))).await?;
    world.wait_for("Server/9.lives", "InvalidName").await?;
    world.reconcile(MESH).await?;
    world.wait_for(MESH, "Ready").await?;
    assert_eq!((ready_pod(&world).await?, world.list("Deployment").await?.len()), (pod, 1));
    world.finish().await
}

#[tokio::test]
#[ignore = "needs a cluster: run `cargo xtask test`"]
async fn a_pods_trouble_is_named() -> Result<()> {
    let world = World::new().await?;
    let container = |fields: serde_json::Value| json!({"podTemplate": {"spec": {"containers": [fields]}}});
    let hog = json!({"name": "hog", "image": "busybox:1.37.0", "command": ["busybox", "tail", "/dev/zero"],
        "resources": {"limits": {"memory": "24Mi"}},
        "securityContext": {"allowPrivilegeEscalation": false, "capabilities": {"drop": ["ALL"]}}});
    let mut fading = hog.clone();
    fading["command"] =
        json!(["busybox", "sh", "-c", "busybox timeout 15 busybox httpd -f -p 8000; exec busybox sleep 600"]);
    fading["readinessProbe"] =
        json!({"tcpSocket": {"port": 8000}, "periodSeconds": 1, "failureThreshold": 1});
    let cases = [
        (
            "a",
            container(json!({"name": "headscale", "env": [{"name": "HEADSCALE_SERVER_URL", "value": "x"}]})),
            "Crashing",
            "server_url",
        ),
        (
            "b",
            container(json!({"name": "headscale", "resources": {"requests": {"cpu": 999}}})),
            "Unschedulable",
            "cpu",
        ),
        ("c", container(hog), "OutOfMemory", "hog"),
        ("d", container(fading), "Unhealthy", "was ready"),
        ("e", json!({"storage": {"storageClassName": "none-such"}}), "ClaimUnbound", "none-such"),
    ];
    for (name, spec, ..) in &cases {
        world.create(&server(name, spec.clone())).await?;
    }
    for (name, _, reason, word) in cases {
        let message = world.message_for(&format!("Server/{name}"), reason).await?;
        assert!(message.contains(word), "{message}");
    }
    world.finish().await
}

#[tokio::test]
#[ignore = "needs a cluster: run `cargo xtask test`"]
async fn a_relay_map_from_a_config_map_is_waited_for_and_followed() -> Result<()> {
    let world = World::new().await?;
    let pod = json!({"containers": [{"name": "headscale",
        "volumeMounts": [{"name": "derp", "mountPath": "/derp"}]}],
        "volumes": [{"name": "derp", "configMap": {"name": "derp"}}]});
    let spec =
        json!({"config": {"derp": {"urls": [], "paths": ["/derp/map.yaml"]}}, "podTemplate": {"spec": pod}});
    world.create(&server("mesh", spec)).await?;
    world.wait_for(MESH, "MissingReference").await?;
    let map = |host: &str| {
        let node = json!({"name": "a", "regionid": 900, "hostname": host});
        json!({"map.yaml": format!("regions:\r\n  900: {{regionid: 900, regioncode: a, nodes: [{node}]}}\r\n")})
    };
    world
        .create(&json!({"kind": "ConfigMap", "metadata": {"name": "derp"}, "data": map("a.example")}))
        .await?;
    world.wait_for(MESH, "Ready").await?;
    assert!(!world.get("ConfigMap/mesh").await?["data"].to_string().contains("tailscale.com"));
    let first = ready_pod(&world).await?;
    world.edit("ConfigMap/derp", json!({"data": map("b.example")})).await?;
    world.wait_gone(&format!("Pod/{first}")).await?;
    world.wait_for(MESH, "Ready").await?;
    assert_eq!(world.list("ReplicaSet").await?.len(), 2);
    world.finish().await
}
