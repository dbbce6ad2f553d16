//! The Service of a server or a proxy, and the address that it gives.

use super::described;
use crate::names::{Names, word};
use crd_types::minikura::{ExtraPort, Hosting, Protocol, ServiceType, TrafficPolicy};
use k8s_openapi::api::core::v1::{Pod, Service, ServicePort, ServiceSpec};
use kube::ResourceExt;
use operator_kit::{
    Child, Notes, Problem,
    decode::{InvalidField, given},
};
use serde_json::json;

const GAME: &str = "minecraft";

pub struct Exposure<'a> {
    pub hosting: &'a Hosting,
    pub type_: ServiceType,
    pub port: i32,
    pub target_port: i32,
    pub usual_policy: Option<TrafficPolicy>,
}

/// Each with its name. None may be the game's `port`.
pub(super) fn extra_ports(hosting: &Hosting, port: i32) -> Result<Vec<(String, &ExtraPort)>, InvalidField> {
    let mut named: Vec<(String, &ExtraPort)> = Vec::new();
    for (index, extra) in hosting.extra_ports.iter().flatten().enumerate() {
        let made_up = || format!("{}-{}", word(extra.protocol).to_lowercase(), extra.port);
        let name = given(extra.name.as_ref()).map_or_else(made_up, str::to_owned);
        let taken = named.iter().map(|(name, other)| (&**name, other.port, other.protocol));
        let clashes =
            |(other, number, protocol)| other == name || (number, protocol) == (extra.port, extra.protocol);
        if taken.chain([(GAME, port, Protocol::Tcp)]).any(clashes) {
            return Err(InvalidField::new(format!("spec.extraPorts[{index}]"), "its name or port is taken"));
        }
        named.push((name, extra));
    }
    Ok(named)
}

impl Exposure<'_> {
    pub fn service(&self, name: &str, names: &Names, notes: &mut Notes) -> Result<Child, Problem> {
        let options = self.hosting.service.clone().unwrap_or_default();
        let mut on_nodes = |field: String, port: Option<i32>| {
            if port.is_some() && self.type_ != ServiceType::NodePort {
                notes.ignore(field, "the serviceType is not NodePort");
                return None;
            }
            port
        };
        let node_port = on_nodes("spec.nodePort".to_owned(), self.hosting.node_port);
        let mut ports = vec![
            json!({"name": GAME, "protocol": "TCP", "port": self.port, "targetPort": self.target_port, "nodePort": node_port}),
        ];
        for (index, (name, extra)) in extra_ports(self.hosting, self.port)?.into_iter().enumerate() {
            let node_port = on_nodes(format!("spec.extraPorts[{index}].nodePort"), extra.node_port);
            ports.push(json!({"name": name, "protocol": extra.protocol, "port": extra.port, "targetPort": extra.port, "nodePort": node_port}));
        }
        let mut policy = options.external_traffic_policy.or(self.usual_policy);
        if self.type_ == ServiceType::ClusterIP && policy.take().is_some() {
            notes.ignore("spec.service.externalTrafficPolicy", "the serviceType is ClusterIP");
        }
        let mut metadata = described(names, name, self.hosting);
        for (key, value) in options.annotations.into_iter().flatten() {
            metadata.annotations.get_or_insert_default().insert(key, value);
        }
        let spec = json!({"type": self.type_, "selector": names.selector(), "ports": ports, "externalTrafficPolicy": policy});
        Child::new(&Service { metadata, spec: serde_json::from_value(spec)?, status: None })
    }
}

pub fn game_port(service: &ServiceSpec) -> Option<&ServicePort> {
    service.ports.iter().flatten().find(|port| port.name.as_deref() == Some(GAME))
}

/// `None` while there is no address. A node port is given with the pod's node, which serves it under any policy.
pub(super) fn endpoint(service: &Service, pod: Option<&Pod>, cluster_domain: &str) -> Option<String> {
    let spec = service.spec.as_ref()?;
    let game = game_port(spec)?;
    let (host, port) = match spec.type_.as_deref()? {
        "NodePort" => (pod?.status.as_ref()?.host_ip.clone()?, game.node_port?),
        "LoadBalancer" => {
            let ingress = service.status.as_ref()?.load_balancer.as_ref()?.ingress.as_ref()?.first()?;
            (given(ingress.hostname.as_ref()).or(given(ingress.ip.as_ref()))?.to_owned(), game.port)
        }
        _ => (format!("{}.{}.svc.{cluster_domain}", service.name_any(), service.namespace()?), game.port),
    };
    Some(if host.contains(':') { format!("[{host}]:{port}") } else { format!("{host}:{port}") })
}
