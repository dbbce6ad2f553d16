//! Moves a server from the release of its data to that of its spec.
//!
//! Each change of phase is recorded on the claim before a pod follows it. So an upgrade goes on where it
//! was after a restart of the operator, and after the Server is deleted and made again.

mod goal;
mod pods;
mod step;

pub use goal::BACKED_UP;
pub use pods::TASK;

use super::{
    claim::{Data, Found, VERSION},
    deployment,
    plan::{Plan, Planner},
    policy,
    refusal::Refusal,
    release::Release,
    workload::Applied,
};
use crate::version::Version;
use crd_types::headscale::{ServerStatus, UpgradePhase as Phase};
use goal::{Goal, Way};
use k8s_openapi::{api::core::v1::PersistentVolumeClaim, jiff::Timestamp};
use kube::ResourceExt;
use operator_kit::{Cause, Notes, Pass, Problem, Progress, Reason, names::digest, pod::Rollout};
use serde_json::json;
use std::time::Duration;
use step::{Outcome, Step};

/// On the claim: the step that is under way, or that has failed.
const STEP: &str = "deckhand.dev/headscale-upgrade";
/// Each attempt stops the server, so merely forcing a pass does not make one.
pub const RETRY_AT: &str = "deckhand.dev/retry-upgrade-at";
const DEFAULT_BACKUPS: u16 = 3;
/// For a phase's time limit.
const POLL: Duration = Duration::from_secs(60);

#[derive(Clone, Copy, Debug, strum::IntoStaticStr)]
enum Stage {
    BackingUp,
    Migrating,
    RollingBack,
    RollbackStuck,
}

/// What the server does in this pass.
pub struct Course {
    release: Release,
    motion: Motion,
    /// Why the server stays at a release that the spec does not ask for.
    pub obstacle: Option<Problem>,
}

enum Motion {
    None,
    /// A step to this release follows once the spec has proved itself on the present one.
    Due {
        next: Release,
        attempt: String,
    },
    Underway(Step, Outcome),
}

pub async fn steer(
    pass: &mut Pass,
    planner: &Planner<'_>,
    found: &mut Found,
    rollout: Option<&Rollout>,
    policy: Option<&str>,
    status: &mut ServerStatus,
) -> Result<Course, Problem> {
    let goal = Goal::of(planner, &found.data, &mut pass.notes);
    let (Data::Used(ran), Some(claim)) = (&mut found.data, &mut found.claim) else {
        status.upgrade = None;
        return Ok(Course::at(goal?.release));
    };
    let attempt = digest(&(&planner.server.spec, policy, planner.server.annotations().get(RETRY_AT)));
    let stored = recorded(claim)?;
    // Whoever restores a backup by hand sets the claim's release, and the step no longer applies.
    let mut step = stored.clone().filter(|step| step.from.version == *ran);
    let mut present = match &step {
        Some(step) => step.from.clone(),
        None => deployment::live_release(rollout)
            .filter(|live| live.version == *ran)
            .unwrap_or_else(|| Release::like(&planner.server.spec, ran)),
    };

    if let Some(before) = step.take() {
        let is_wanted =
            goal.as_ref().is_ok_and(|goal| goal.next_after(ran, planner).as_ref() == Some(&before.to));
        let outcome = match pods::outcome(&before, rollout) {
            Outcome::Failed(why) => {
                if let Some(pod) = deployment::live_template(rollout) {
                    pass.conceal_inputs(pod).await?;
                }
                Outcome::Failed(pass.redact(&why))
            }
            other => other,
        };
        step = before.clone().advance(outcome, is_wanted, Timestamp::now());
        if before.phase == Phase::Migrating {
            status.last_backup = Some(before.backup());
        }
        if step.is_none() {
            (*ran, present) = (before.to.version.clone(), before.to.clone());
            // Clients never see a release in between.
            if let Ok(Way::Step(next)) = goal.as_ref().map(|goal| goal.way_from(ran, planner)) {
                step = Some(before.next(next, Timestamp::now()));
            }
        }
    }
    let way = goal.map(|goal| goal.way_from(ran, planner));
    step.take_if(|step| step.phase == Phase::Failed && matches!(way, Ok(Way::Straight(_))));
    if step != stored {
        *claim = record(pass, claim, ran, step.as_ref()).await?;
    }
    status.upgrade = step.as_ref().map(Step::status);

    let held = |obstacle: Problem| Course { obstacle: Some(obstacle), ..Course::at(present.clone()) };
    Ok(match (step, way) {
        (Some(step), _) if step.phase != Phase::Failed => {
            let (release, outcome) = (step.release().clone(), pods::outcome(&step, rollout));
            Course { motion: Motion::Underway(step, outcome), ..Course::at(release) }
        }
        // A refusal must not leave the server stopped.
        (_, Err(problem)) if has_stopped_the_server(rollout) => held(problem),
        (_, Err(problem)) => return Err(problem),
        (Some(step), _) if step.attempt.as_ref() == Some(&attempt) => {
            let why = step.why_it_failed().to_owned();
            held(Refusal::UpgradeFailed { from: step.from.version, to: step.to.version, why }.into())
        }
        (_, Ok(Way::Straight(release))) => Course::at(release),
        (_, Ok(Way::Barred(refusal))) => held(refusal.into()),
        (_, Ok(Way::Step(next))) => Course { motion: Motion::Due { next, attempt }, ..Course::at(present) },
    })
}

pub fn has_stopped_the_server(rollout: Option<&Rollout>) -> bool {
    deployment::live_annotation(rollout, TASK).is_some()
}

impl Course {
    fn at(release: Release) -> Self {
        Self { release, motion: Motion::None, obstacle: None }
    }

    pub fn plan<'a>(
        &self,
        planner: &Planner<'a>,
        data: &Data,
        notes: &mut Notes,
    ) -> Result<Plan<'a>, Problem> {
        let mut plan = planner.plan(&self.release, data, notes)?;
        if let Motion::Underway(step, _) = &self.motion {
            let keep = planner.server.spec.keep_backups.unwrap_or(DEFAULT_BACKUPS);
            pods::reshape(&mut plan.pod, step, planner.own_image, keep)?;
        }
        Ok(plan)
    }

    /// Begins a step that is due, and tells of one that is under way.
    pub async fn progress(
        &self,
        pass: &mut Pass,
        applied: &Applied,
        tended: &Result<bool, Problem>,
        status: &mut ServerStatus,
    ) -> Result<Option<Progress>, Problem> {
        match &self.motion {
            Motion::Underway(step, outcome) => {
                pass.again_within(POLL);
                describe(step, outcome).map(Some)
            }
            Motion::Due { next, attempt } if may_begin(&applied.progress, tended) => {
                let step = Step::first(self.release.clone(), next.clone(), attempt.clone(), Timestamp::now());
                record(pass, &applied.claim, &self.release.version, Some(&step)).await?;
                status.upgrade = Some(step.status());
                describe(&step, &Outcome::Pending).map(Some)
            }
            _ => Ok(None),
        }
    }
}

/// The policy goes in first, as the new release may refuse the old one. But a server that cannot start, or
/// that refuses the policy, may be upgraded for that very reason.
fn may_begin(progress: &Result<Progress, Problem>, tended: &Result<bool, Problem>) -> bool {
    match progress {
        Ok(Progress::Ready(_)) => matches!(tended, Ok(true) | Err(Problem::Stalled(_))),
        Ok(Progress::Underway(_)) => {
            matches!(tended, Err(Problem::Stalled(cause)) if cause.is(policy::Trouble::PolicyRefused))
        }
        Err(Problem::Waiting(cause)) => cause.is(Reason::Crashing) || cause.is(Reason::ImagePullFailed),
        _ => false,
    }
}

fn describe(step: &Step, outcome: &Outcome) -> Result<Progress, Problem> {
    let (from, to, backup) = (&step.from.version, &step.to.version, step.backup());
    let (stage, message) = match (step.phase, outcome) {
        (Phase::BackingUp, _) => (
            Stage::BackingUp,
            format!("Stopping {from} and taking the backup {backup}, for the step to {to}."),
        ),
        (Phase::Migrating, _) => {
            (Stage::Migrating, format!("Trying {to} on the database of {from}, with no clients."))
        }
        (_, Outcome::Failed(why)) => {
            let message = format!("The server is down, as the backup {backup} cannot be restored yet. {why}");
            return Err(Problem::waiting(Stage::RollbackStuck, message));
        }
        _ => (
            Stage::RollingBack,
            format!("Going back to {from} and the backup {backup}. {}", step.why_it_failed()),
        ),
    };
    Ok(Progress::Underway(Cause::new(stage, message)))
}

fn recorded(claim: &PersistentVolumeClaim) -> Result<Option<Step>, Refusal> {
    let parsed = claim.annotations().get(STEP).map(|text| serde_json::from_str(text));
    parsed.transpose().map_err(|_| Refusal::UpgradeUnreadable { claim: claim.name_any(), annotation: STEP })
}

async fn record(
    pass: &Pass,
    claim: &PersistentVolumeClaim,
    ran: &Version,
    step: Option<&Step>,
) -> Result<PersistentVolumeClaim, Problem> {
    let step = step.map(serde_json::to_string).transpose()?;
    pass.amend(claim, json!({"metadata": {"annotations": {VERSION: ran, STEP: step}}})).await
}
