//! The pods of an upgrade. Each is a form of the server's own, so the Deployment runs one after the other.

use super::step::{Outcome, Step};
use crate::{
    helper,
    server::{deployment, refusal::Refusal},
};
use crd_types::headscale::UpgradePhase as Phase;
use k8s_openapi::api::core::v1::{Container, ContainerStatus, Pod, PodReadinessGate, PodTemplateSpec, Probe};
use kube::ResourceExt;
use operator_kit::{Problem, Reason, pod::Rollout};

/// Marks such a pod. It is also a readiness gate that nothing opens, so that no client writes what a
/// rollback would take back.
pub const TASK: &str = "deckhand.dev/headscale-upgrade";
const WORKER: &str = "database";

pub fn reshape(
    template: &mut PodTemplateSpec,
    step: &Step,
    image: Option<&str>,
    keep: u16,
) -> Result<(), Refusal> {
    deployment::annotate(template, TASK, step.task());
    let server = deployment::server_container(template).cloned().unwrap_or_default();
    let pod = template.spec.get_or_insert_default();
    pod.readiness_gates.get_or_insert_default().push(PodReadinessGate { condition_type: TASK.to_owned() });
    let (backup, keep) = (step.backup(), format!("--keep={keep}"));
    let task = match step.phase {
        Phase::BackingUp => ["backup", &backup, &keep],
        Phase::RollingBack => ["restore", &backup, "--once"],
        Phase::Migrating | Phase::Failed => {
            pod.containers.iter_mut().for_each(start_without_policy);
            return Ok(());
        }
    };
    let image = image.ok_or(Refusal::OwnImageUnknown)?;
    let data = server.volume_mounts.iter().flatten().filter(|mount| mount.name == deployment::DATA_VOLUME);
    let container = |name: &str, arguments: &[&str]| Container {
        name: name.to_owned(),
        image: Some(image.to_owned()),
        args: Some([&[helper::COMMAND], arguments].concat().into_iter().map(str::to_owned).collect()),
        volume_mounts: Some(data.clone().cloned().collect()),
        // It must be the user who owns the files, and pass the same quota.
        security_context: server.security_context.clone(),
        resources: server.resources.clone(),
        termination_message_policy: server.termination_message_policy.clone(),
        ..Container::default()
    };
    pod.init_containers = Some(vec![container(WORKER, &task)]);
    pod.containers = vec![container("done", &["wait"])];
    pod.volumes.get_or_insert_default().retain(|volume| volume.name == deployment::DATA_VOLUME);
    Ok(())
}

/// The first policy may be one that only the new release takes, and the gate keeps clients away already.
fn start_without_policy(container: &mut Container) {
    if container.name == deployment::CONTAINER
        && let (Some(startup), Some(ready)) = (&mut container.startup_probe, &container.readiness_probe)
        && startup.exec.is_some()
    {
        *startup = Probe {
            period_seconds: startup.period_seconds,
            failure_threshold: startup.failure_threshold,
            ..ready.clone()
        };
    }
}

pub fn outcome(step: &Step, rollout: Option<&Rollout>) -> Outcome {
    let task = step.task();
    let Some(mut rollout) =
        rollout.filter(|_| deployment::live_annotation(rollout, TASK) == Some(&task)).cloned()
    else {
        return Outcome::Pending;
    };
    rollout.pods.retain(|pod| pod.annotations().get(TASK) == Some(&task));
    let has_succeeded = |pod: &Pod| match step.phase {
        Phase::Migrating => deployment::server_status(pod).is_some_and(|server| server.ready),
        _ => pod
            .status
            .iter()
            .flat_map(|status| status.init_container_statuses.iter().flatten())
            .any(has_done_the_work),
    };
    if rollout.pods.iter().any(has_succeeded) {
        return Outcome::Succeeded;
    }
    // A pod is unschedulable for a moment while the one before it goes, so only the clock judges that.
    let fatal = [Reason::Crashing, Reason::ImagePullFailed, Reason::OutOfMemory, Reason::PodBlocked];
    match rollout.progress(String::new()) {
        Err(Problem::Waiting(cause)) if fatal.into_iter().any(|reason| cause.is(reason)) => {
            Outcome::Failed(cause.message)
        }
        _ => Outcome::Pending,
    }
}

fn has_done_the_work(container: &ContainerStatus) -> bool {
    let end = container.state.as_ref().and_then(|state| state.terminated.as_ref());
    container.name == WORKER && end.is_some_and(|end| end.exit_code == 0)
}
