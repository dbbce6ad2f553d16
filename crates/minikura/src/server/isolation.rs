//! The NetworkPolicy of a backend that does not authenticate players itself.

use crate::{forwarding::Traits, names::Names};
use crd_types::minikura::{GAME_PORT, ReverseProxyServer};
use k8s_openapi::api::{
    core::v1::{Pod, PodTemplateSpec},
    networking::v1::NetworkPolicy,
};
use kube::ResourceExt;
use operator_kit::{Child, Problem};
use serde_json::json;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Guard {
    Open,
    Isolated,
    /// A policy that it has stays, as it still believes any name.
    Kept,
    /// So does its Service, as the pod that is on its way out must not be exposed.
    Frozen,
}

impl Guard {
    pub fn choose(traits: &Traits, has_proxy: bool, is_forwarded: bool, pods: &[Pod]) -> Self {
        let is_offline = traits.is_offline || pods.iter().any(runs_offline);
        match traits.is_exposed {
            true if is_offline && !traits.is_offline => Self::Frozen,
            false if has_proxy && (is_offline || is_forwarded) => Self::Isolated,
            false if is_offline => Self::Kept,
            _ => Self::Open,
        }
    }
}

fn runs_offline(pod: &Pod) -> bool {
    let mut variables =
        pod.spec.iter().flat_map(|pod| &pod.containers).flat_map(|it| it.env.iter().flatten());
    variables.any(|it| {
        it.name == "ONLINE_MODE"
            && !it.value.as_ref().is_some_and(|text| text.trim().eq_ignore_ascii_case("true"))
    })
}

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
