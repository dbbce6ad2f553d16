//! The NetworkPolicy of a backend that does not authenticate players itself.

use crate::names::Names;
use crd_types::minikura::{GAME_PORT, ReverseProxyServer};
use k8s_openapi::api::{core::v1::PodTemplateSpec, networking::v1::NetworkPolicy};
use kube::ResourceExt;
use operator_kit::{Child, Problem};
use serde_json::json;

/// Only its proxies, and the operator for its pings, reach the game. The other ports that the pod declares stay open.
pub fn plan(
    names: &Names,
    pod: &PodTemplateSpec,
    proxies: &[ReverseProxyServer],
    operators_namespace: &str,
) -> Result<Child, Problem> {
    let of_proxy = |proxy: &ReverseProxyServer| json!({"podSelector": {"matchLabels": Names::of_proxy(&proxy.name_any(), proxy.spec.type_).selector()}});
    let operator = json!({
        "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": operators_namespace}},
        "podSelector": {"matchLabels": {"app.kubernetes.io/name": crate::NAME}},
    });
    let from: Vec<_> = proxies.iter().map(of_proxy).chain([operator]).collect();
    let game = json!({"port": GAME_PORT, "protocol": "TCP"});
    let containers =
        pod.spec.iter().flat_map(|pod| pod.containers.iter().chain(pod.init_containers.iter().flatten()));
    let ports = containers.flat_map(|container| container.ports.iter().flatten());
    let ports = ports.map(
        |port| json!({"port": port.container_port, "protocol": port.protocol.as_deref().unwrap_or("TCP")}),
    );
    let others: Vec<_> = ports.filter(|port| *port != game).collect();
    let mut ingress = vec![json!({"from": from, "ports": [game]})];
    // A rule without ports would open all.
    ingress.extend((!others.is_empty()).then(|| json!({"ports": others})));
    let spec = json!({"podSelector": {"matchLabels": names.selector()}, "policyTypes": ["Ingress"], "ingress": ingress});
    Child::new(&NetworkPolicy { metadata: names.metadata(&names.base), spec: serde_json::from_value(spec)? })
}
