//! The Service for clients, and the one for the gRPC API.

use super::names::Names;
use crate::config::{Config, Tls};
use crd_types::headscale::{ServerSpec, ServiceType};
use k8s_openapi::{
    api::core::v1::{Service, ServicePort, ServiceSpec},
    apimachinery::pkg::util::intstr::IntOrString,
};
use operator_kit::decode::InvalidField;

pub fn plan(spec: &ServerSpec, names: &Names, config: &Config) -> Result<Vec<Service>, InvalidField> {
    let wanted = spec.service.clone().unwrap_or_default();
    let type_ = wanted.type_.unwrap_or_default();
    let mut ports = vec![match config.tls {
        Tls::None => port("server", 80, "TCP", None),
        _ => port("server", 443, "TCP", Some("https")),
    }];
    if config.tls == (Tls::Acme { http_challenge: true }) {
        ports.push(port("acme", 80, "TCP", None));
    }
    ports.extend(config.stun_port.map(|number| port("stun", number, "UDP", None)));

    let mut grpc_service = None;
    if let Some((name, number)) = names.grpc_service.as_ref().zip(config.grpc_port) {
        let grpc = port("grpc", number, "TCP", (config.tls == Tls::None).then_some("kubernetes.io/h2c"));
        if *name != names.service {
            grpc_service = Some(service(names, name, ServiceType::ClusterIP, vec![grpc]));
        } else if type_ == ServiceType::ClusterIP {
            ports.push(grpc);
        } else {
            let why = "this is the name of the Service that spec.service.type publishes; choose another";
            return Err(InvalidField::new("spec.grpcServiceName", why));
        }
    }
    let mut main = service(names, &names.service, type_, ports);
    main.metadata.annotations = wanted.annotations;
    Ok([main].into_iter().chain(grpc_service).collect())
}

fn service(names: &Names, name: &str, type_: ServiceType, ports: Vec<ServicePort>) -> Service {
    let type_ = match type_ {
        ServiceType::ClusterIP => "ClusterIP",
        ServiceType::NodePort => "NodePort",
        ServiceType::LoadBalancer => "LoadBalancer",
    };
    let spec = ServiceSpec {
        type_: Some(type_.to_owned()),
        selector: Some(names.labels()),
        ports: Some(ports),
        ..ServiceSpec::default()
    };
    Service { metadata: names.metadata(name), spec: Some(spec), status: None }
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
