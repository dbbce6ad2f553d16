//! The HTTPRoute, load balancers and the metrics sidecar.

use super::{MESH, object, running_server};
use anyhow::Result;
use e2e::{Rig, condition, kubectl};
use serde_json::{Value, json};

/// Only this test installs it, and never a Gateway controller.
fn install_http_routes() -> Result<String> {
    let schema = json!({"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}});
    let crd = json!({"apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition",
        "metadata": {"name": "httproutes.gateway.networking.k8s.io",
            "annotations": {"api-approved.kubernetes.io": "unapproved, for a test"}},
        "spec": {"group": "gateway.networking.k8s.io", "scope": "Namespaced",
            "names": {"kind": "HTTPRoute", "plural": "httproutes"},
            "versions": [{"name": "v1", "served": true, "storage": true, "schema": schema,
                "subresources": {"status": {}}}]}});
    kubectl(&["create", "--filename=-"], &crd.to_string())
}

#[tokio::test]
#[ignore = "needs a cluster: run `cargo xtask test`"]
async fn a_route_is_made_once_its_crd_arrives_and_its_refusal_is_shown() -> Result<()> {
    let rig = Rig::running(&running_server(
        json!({"host": "hs.example.com", "httpRoute": {"parentRefs": [{"name": "edge"}]}}),
    ))
    .await?;
    rig.create(&rig.subject.object).await?;
    assert!(rig.message_for(MESH, "KindNotInstalled").await?.contains("HTTPRoute"));
    rig.create(&object("User", "alice", json!({"server": "mesh"}))).await?;
    rig.wait_for("User/alice", "Ready").await?;
    rig.operator.fetch("/readyz").await?;

    install_http_routes()?;
    assert!(condition(&rig.wait_for(MESH, "Ready").await?, "Remarks").to_string().contains("No Gateway"));
    let route = rig.get("HTTPRoute/mesh").await?["spec"].to_string();
    assert!(
        route.contains("/ts2021") && route.contains("hs.example.com") && !route.contains("\"/\""),
        "{route}"
    );
    assert_eq!(rig.find("Ingress/mesh").await?, None);

    let refusal =
        json!({"type": "Accepted", "status": "False", "reason": "NotAllowedByListeners", "message": "no"});
    let status = json!({"status": {"parents": [{"parentRef": {"name": "edge"}, "conditions": [refusal]}]}});
    rig.kubectl(&[
        "patch",
        "httproute/mesh",
        "--subresource=status",
        "--type=merge",
        &format!("--patch={status}"),
    ])?;
    assert!(rig.message_for(MESH, "RouteRefused").await?.contains("NotAllowedByListeners"));
    rig.delete("HTTPRoute/mesh").await?;
    rig.settle().await?;

    rig.edit(MESH, json!({"spec": {"httpRoute": null}})).await?;
    rig.wait_gone("HTTPRoute/mesh").await?;
    rig.get("Ingress/mesh").await?;
    rig.finish()
}

#[tokio::test]
#[ignore = "needs a cluster: run `cargo xtask test`"]
async fn a_load_balancer_keeps_clients_addresses_for_stun_and_never_carries_metrics() -> Result<()> {
    let rig = Rig::settled(&running_server(
        json!({"service": {"type": "LoadBalancer"}, "metrics": {"enabled": true},
        "config": {"derp": {"server": {"enabled": true}}}}),
    ))
    .await?;
    let summary = async |name: &str| -> Result<Value> {
        let spec = rig.get(&format!("Service/mesh-{name}")).await?["spec"].take();
        let ports = spec["ports"]
            .as_array()
            .into_iter()
            .flatten()
            .map(|port| json!([port["port"], port["protocol"]]));
        Ok(json!([spec["type"], spec["externalTrafficPolicy"], ports.collect::<Value>()]))
    };
    assert_eq!(summary("grpc").await?, json!(["LoadBalancer", "Local", [[80, "TCP"], [3478, "UDP"]]]));
    assert_eq!(summary("metrics").await?, json!(["ClusterIP", null, [[8088, "TCP"]]]));
    assert!(condition(&rig.get(MESH).await?, "Remarks").to_string().contains("mesh-grpc has no address"));
    rig.edit(MESH, json!({"spec": {"service": null, "stunService": {}}})).await?;
    rig.settle().await?;
    assert_eq!(summary("grpc").await?, json!(["ClusterIP", null, [[80, "TCP"]]]));
    assert_eq!(summary("stun").await?, json!(["LoadBalancer", "Local", [[3478, "UDP"]]]));
    rig.finish()
}

#[tokio::test]
#[ignore = "needs a cluster: run `cargo xtask test`"]
async fn a_new_operator_changes_the_sidecars_image_only_with_the_next_restart() -> Result<()> {
    let mut rig = Rig::settled(&running_server(json!({"metrics": {"enabled": true}}))).await?;
    rig.operator.kill().await?;
    rig.subject.operator.env.push(("DECKHAND_IMAGE", "operator.invalid/a:2"));
    let mut newer = rig.replica().await?;
    newer.start(&[]).await?;
    for (spec, image) in [
        (json!({"keepBackups": 5}), "operator.invalid/a:1"),
        (json!({"debug": true}), "operator.invalid/a:2"),
    ] {
        rig.edit(MESH, json!({"spec": spec})).await?;
        rig.settle().await?;
        assert_eq!(
            rig.get("Deployment/mesh").await?["spec"]["template"]["spec"]["containers"][1]["image"],
            image
        );
    }
    rig.finish()
}
