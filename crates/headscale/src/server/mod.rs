//! The `Server` kind.

mod admin_key;
mod census;
mod claim;
mod config_files;
mod consent;
mod deployment;
mod http_route;
mod ingress;
mod mounted;
mod names;
mod plan;
mod policy;
mod references;
mod refusal;
mod release;
mod services;
mod serving;
mod sidecar;
mod tailnet;
#[cfg(test)]
mod tests;
mod upgrade;
mod workload;

pub use names::labels;
pub use serving::Serving;

use crd_types::headscale::{Server, ServerStatus};
use k8s_openapi::api::{
    apps::v1::Deployment,
    core::v1::{ConfigMap, PersistentVolumeClaim, Pod, Secret, Service},
    networking::v1::Ingress,
};
use names::Names;
use operator_kit::{Cause, Pass, Problem, Progress, Reason, Reconciler, Watch, pod::Rollout};
use plan::Planner;

pub struct Servers {
    /// Backups and the metrics sidecar run from it.
    pub own_image: Option<String>,
}

impl Reconciler for Servers {
    type Object = Server;
    type Status = ServerStatus;

    const UPSTREAM_FINALIZERS: &[&str] = crate::UPSTREAM_FINALIZERS;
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
            Watch::ours::<http_route::HTTPRoute>().optional(),
        ]
    }

    async fn reconcile(
        &self,
        server: &Server,
        status: &mut ServerStatus,
        pass: &mut Pass,
    ) -> Result<Progress, Problem> {
        let names = Names::of(server)?;
        let rollout = Rollout::observe(pass, &names.server).await?;
        let mut found = claim::observe(pass, server, &names, status, rollout.as_ref()).await?;
        consent::warn_of_open_port(rollout.as_ref(), &mut pass.notes);
        let policy = policy::Wish::read(pass, &server.spec, &found, rollout.as_ref()).await;
        // This comes first, so that the admin key does not lapse while the rest of the spec is refused.
        let tended = tailnet::tend(pass, server, &names, status, rollout.as_ref(), policy.text()).await;

        let is_down = upgrade::has_stopped_the_server(rollout.as_ref());
        let run = async {
            let (referenced, own_image) =
                (references::read(pass, &server.spec).await?, self.own_image.as_deref());
            let planner = Planner { server, names: &names, referenced, policy: policy.usage()?, own_image };
            let course =
                upgrade::steer(pass, &planner, &mut found, rollout.as_ref(), policy.text(), status).await?;
            let plan = course.plan(&planner, &found.data, &mut pass.notes)?;
            consent::check(server, status, rollout.as_ref(), &plan, &found.data)?;
            Ok((course, workload::apply(pass, plan, found, rollout, status).await?))
        };
        let (course, applied) = run.await.map_err(|problem: Problem| {
            problem.with_advice(if is_down {
                "Meanwhile the server is down, in the middle of an upgrade."
            } else {
                ""
            })
        })?;

        let tended = tended.and_then(|is_serving| policy.outcome(status).map(|()| is_serving));
        if let Some(upgrading) = course.progress(pass, &applied, &tended, status).await? {
            return Ok(upgrading);
        }
        match (applied.progress, tended) {
            // The pod may be waiting for its policy.
            (Ok(Progress::Underway(_)), Err(problem)) => Err(problem),
            (Ok(Progress::Ready(_)), Ok(false)) => {
                Ok(Progress::Underway(Cause::new(Reason::RollingOut, "Waiting for the server to answer.")))
            }
            (Ok(Progress::Ready(message)), tended) => {
                course.obstacle.map_or(Ok(()), Err)?;
                tended.and(applied.route).map(|()| Progress::Ready(message))
            }
            (progress, _) => progress,
        }
    }
}
