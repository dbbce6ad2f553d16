//! The `Server` kind.

mod claim;
mod config_files;
mod consent;
mod deployment;
mod ingress;
mod mounted;
mod names;
mod plan;
mod refusal;
mod release;
mod services;
#[cfg(test)]
mod tests;

use crd_types::headscale::{Server, ServerStatus};
use k8s_openapi::api::{
    apps::v1::Deployment,
    core::v1::{ConfigMap, PersistentVolumeClaim, Pod, Secret, Service},
    networking::v1::Ingress,
};
use names::Names;
use operator_kit::{Pass, Problem, Progress, Reconciler, Watch, metrics::Gauge, pod::Rollout};

static INFO: Gauge =
    Gauge { name: "deckhand_headscale_server_info", help: "1, with the release that a Server runs." };

pub struct Servers;

impl Reconciler for Servers {
    type Object = Server;
    type Status = ServerStatus;

    const UPSTREAM_FINALIZERS: &[&str] = &["headscale.barpilot.io/finalizer"];
    const UPSTREAM_MANAGERS: &[&str] = &["manager"];

    fn watches() -> Vec<Watch> {
        vec![
            Watch::all::<ConfigMap>(),
            Watch::all::<Secret>(),
            Watch::all::<PersistentVolumeClaim>(),
            Watch::ours::<Deployment>(),
            Watch::ours::<Pod>(),
            Watch::ours::<Service>(),
            Watch::ours::<Ingress>(),
        ]
    }

    async fn reconcile(
        &self,
        server: &Server,
        status: &mut ServerStatus,
        pass: &mut Pass,
    ) -> Result<Progress, Problem> {
        let names = Names::of(server)?;
        let mut rollout = Rollout::observe(pass, &names.server).await?;
        let found = claim::observe(pass, server, &names, status, rollout.as_ref()).await?;

        let mut plan = plan::plan(server, &names, &found.data, &mut pass.notes)?;
        consent::check(server, status, rollout.as_ref(), &plan, &found.data)?;
        let files = plan.config_files()?;
        pass.stamp(&mut plan.pod, &files).await?;
        mounted::wait_for(pass, &plan.needed_keys).await?;

        let claim = claim::ensure(pass, &plan, found).await?;
        status.claim_name = Some(names.claim.clone());
        if pass.apply([files, plan.workload()?].concat()).await? {
            rollout = Rollout::observe(pass, &names.server).await?;
        }
        if plan.ingress.is_none() {
            pass.remove::<Ingress>(&names.server).await?;
        }

        let rollout = rollout.unwrap_or_default();
        if rollout.is_complete() {
            status.data_location = Some(plan.data_location());
        }
        status.deployment_name = Some(names.server.clone());
        status.version = Some(plan.version.to_string());
        status.url = Some(plan.config.url.clone());
        status.grpc_address = plan.grpc_address();
        pass.gauge(&INFO, &[("version", &plan.version.to_string())], 1.0);
        let ready = format!("Headscale {} is running, with the URL {}.", plan.version, plan.config.url);
        claim::explain_wait(&claim, rollout.progress(ready))
    }
}

/// Upstream's operator stores an empty string for a field that was left out.
fn given(field: Option<&String>) -> Option<&str> {
    field.map(|text| text.trim()).filter(|text| !text.is_empty())
}
