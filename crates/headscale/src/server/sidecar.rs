//! The container that serves Headscale's metrics to the cluster.

use super::{deployment, refusal::Refusal};
use crate::{config::Config, helper};
use k8s_openapi::{
    api::core::v1::{Container, ContainerPort, PodTemplateSpec, ResourceRequirements},
    apimachinery::pkg::api::resource::Quantity,
};
use operator_kit::{
    Problem,
    decode::InvalidField,
    pod::{Rollout, pin_image, restricted_container},
};

const CONTAINER: &str = "deckhand-metrics";
pub const PORT_NAME: &str = "scrape";

pub fn plan(image: Option<&str>, config: &Config) -> Result<Container, Problem> {
    let source = config.metrics_address.filter(|address| {
        address.port() != helper::METRICS_PORT && config.grpc_port != Some(helper::METRICS_PORT)
    });
    let why = format!("it needs port {}, which spec.config uses", helper::METRICS_PORT);
    let source = source.ok_or_else(|| InvalidField::new("spec.metrics.enabled", why))?;
    let amounts = |amounts: &[(&str, &str)]| {
        Some(
            amounts
                .iter()
                .map(|(name, amount)| ((*name).to_owned(), Quantity((*amount).to_owned())))
                .collect(),
        )
    };
    Ok(Container {
        name: CONTAINER.to_owned(),
        image: Some(image.ok_or(Refusal::OwnImageUnknown)?.to_owned()),
        args: Some(vec![helper::COMMAND.to_owned(), "metrics".to_owned(), source.to_string()]),
        ports: Some(vec![ContainerPort {
            name: Some(PORT_NAME.to_owned()),
            container_port: helper::METRICS_PORT.into(),
            protocol: Some("TCP".to_owned()),
            ..ContainerPort::default()
        }]),
        resources: Some(ResourceRequirements {
            requests: amounts(&[("cpu", "1m"), ("memory", "8Mi")]),
            limits: amounts(&[("memory", "64Mi")]),
            claims: None,
        }),
        security_context: Some(restricted_container()),
        termination_message_policy: Some("FallbackToLogsOnError".to_owned()),
        ..Container::default()
    })
}

pub fn pin(pod: &mut PodTemplateSpec, rollout: Option<&Rollout>) {
    let pods = rollout.map_or(&[][..], |rollout| &rollout.pods);
    pin_image(pod, CONTAINER, deployment::live_template(rollout), pods);
}
