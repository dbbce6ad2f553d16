//! The Service for clients, and those for gRPC, STUN and metrics.

use super::{names::Names, sidecar};
use crate::{
    config::{Config, Tls},
    helper,
};
use crd_types::headscale::{ServerService, ServerSpec, ServiceType, TrafficPolicy};
use k8s_openapi::{
    api::core::v1::{Service, ServicePort, ServiceSpec},
    apimachinery::pkg::util::intstr::IntOrString,
};
use kube::ResourceExt;
use operator_kit::{Notes, Pass, Problem, decode::InvalidField, names::is_service_name};

pub fn web_port(config: &Config) -> u16 {
    if config.tls == Tls::None { 80 } else { 443 }
}

pub fn plan(
    spec: &ServerSpec,
    names: &Names,
    config: &Config,
    notes: &mut Notes,
) -> Result<Vec<Service>, InvalidField> {
    let (wanted, internal) = (spec.service.clone().unwrap_or_default(), ServerService::default());
    let mut ports =
        vec![port("server", web_port(config), "TCP", (config.tls != Tls::None).then_some("https"))];
    if config.tls == (Tls::Acme { http_challenge: true }) {
        ports.push(port("acme", 80, "TCP", None));
    }
    let mut others = Vec::new();
    match (config.stun_port.map(|number| port("stun", number, "UDP", None)), &spec.stun_service) {
        (Some(stun), Some(own)) => {
            let own = ServerService { type_: own.type_.or(Some(ServiceType::LoadBalancer)), ..own.clone() };
            others.push(service(names, &format!("{}-stun", names.server), &own, vec![stun]));
        }
        (None, Some(_)) => notes.ignore("spec.stunService", "config.derp.server.enabled is not set"),
        (stun, None) => ports.extend(stun),
    }
    if spec.metrics.as_ref().is_some_and(|metrics| metrics.enabled) {
        let name = format!("{}-metrics", names.server);
        if !is_service_name(&name) {
            return Err(InvalidField::new(
                "spec.metrics.enabled",
                format!("{name} is too long a name for a Service"),
            ));
        }
        let target_port = Some(IntOrString::String(sidecar::PORT_NAME.to_owned()));
        let metrics = ServicePort { target_port, ..port("metrics", helper::METRICS_PORT, "TCP", None) };
        others.push(service(names, &name, &internal, vec![metrics]));
    }
    if let Some((name, number)) = names.grpc_service.as_ref().zip(config.grpc_port) {
        let grpc = port("grpc", number, "TCP", (config.tls == Tls::None).then_some("kubernetes.io/h2c"));
        if *name == names.service && wanted.type_.unwrap_or_default() == ServiceType::ClusterIP {
            ports.push(grpc);
        } else if *name == names.service || others.iter().any(|other| other.name_any() == *name) {
            let why = "this is the name of a Service that publishes something else; choose another";
            return Err(InvalidField::new("spec.grpcServiceName", why));
        } else {
            others.push(service(names, name, &internal, vec![grpc]));
        }
    }
    Ok([service(names, &names.service, &wanted, ports)].into_iter().chain(others).collect())
}

/// The API server refuses a field that does not suit the type, and says so.
fn service(names: &Names, name: &str, wanted: &ServerService, ports: Vec<ServicePort>) -> Service {
    let type_ = wanted.type_.unwrap_or_default();
    // STUN tells a client the address that its packet came from, which must not be a node's.
    let balances_stun =
        type_ == ServiceType::LoadBalancer && ports.iter().any(|port| port.name.as_deref() == Some("stun"));
    let policy = wanted.external_traffic_policy.or(balances_stun.then_some(TrafficPolicy::Local));
    let spec = ServiceSpec {
        type_: Some(format!("{type_:?}")),
        selector: Some(names.labels()),
        ports: Some(ports),
        external_traffic_policy: policy.map(|policy| format!("{policy:?}")),
        load_balancer_class: wanted.load_balancer_class.clone(),
        load_balancer_source_ranges: wanted.load_balancer_source_ranges.clone(),
        ..ServiceSpec::default()
    };
    let mut metadata = names.metadata(name);
    metadata.annotations.clone_from(&wanted.annotations);
    Service { metadata, spec: Some(spec), status: None }
}

fn port(name: &str, number: u16, protocol: &str, app_protocol: Option<&str>) -> ServicePort {
    ServicePort {
        name: Some(name.to_owned()),
        port: number.into(),
        protocol: Some(protocol.to_owned()),
        app_protocol: app_protocol.map(str::to_owned),
        target_port: Some(IntOrString::String(name.to_owned())),
        node_port: None,
    }
}

pub async fn remark_on_addresses(pass: &mut Pass, services: &[Service]) -> Result<(), Problem> {
    let is_balanced = |service: &&Service| {
        service.spec.as_ref().is_some_and(|spec| spec.type_.as_deref() == Some("LoadBalancer"))
    };
    for name in services.iter().filter(is_balanced).map(Service::name_any) {
        let addresses =
            pass.get::<Service>(&name).await?.and_then(|live| live.status?.load_balancer?.ingress);
        if addresses.is_none_or(|addresses| addresses.is_empty()) {
            pass.notes.remark(format!(
                "The load balancer {name} has no address yet; if this lasts, see its Events."
            ));
        }
    }
    Ok(())
}
