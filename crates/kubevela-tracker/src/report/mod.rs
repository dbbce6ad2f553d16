//! From a survey and its plan to what users read. No I/O.

mod blockers;
mod resource;
mod verdict;
mod warnings;

pub use resource::assess;

use crate::{
    plan::{Action, Mandate, Plan},
    survey::Survey,
    tracker::{Index, Key},
};
use crd_types::kubevela::{
    self as api, Collector, Counts, PlanAction, PlanStep, ResourceState, TrackerReportStatus,
};
use operator_kit::{Problem, Progress};
use std::collections::BTreeMap;

const SHOWN_RESOURCES: usize = 100;
const SHOWN_BLOCKERS: usize = 20;

/// Why writes of this pass failed.
pub type Failures = BTreeMap<Key, String>;

pub struct Findings<'a> {
    pub survey: &'a Survey,
    pub plan: &'a Plan,
    pub index: &'a Index,
    pub failures: &'a Failures,
    pub mandate: &'a Mandate,
    /// Whether the operator may write at all.
    pub may_act: bool,
}

impl Findings<'_> {
    /// All of it, without conditions, and how the tracker is as a whole.
    pub fn report(&self) -> (TrackerReportStatus, Result<Progress, Problem>) {
        let (standing, tracker) = (&self.survey.standing, &self.survey.standing.tracker);
        let mut resources: Vec<_> =
            self.steps().map(|(resource, step)| assess(tracker, resource, step, self.failures)).collect();
        resources.sort_by_key(|resource| resource.state);
        let count = |state| number(resources.iter().filter(|resource| resource.state == state).count());
        let counts = Counts {
            total: number(resources.len()),
            healthy: count(ResourceState::Healthy),
            progressing: count(ResourceState::Progressing),
            failed: count(ResourceState::Failed),
            missing: count(ResourceState::Missing),
            drifted: count(ResourceState::Drifted),
            not_ours: count(ResourceState::NotOurs),
            unknown: count(ResourceState::Unknown),
        };
        let blockers = self.blockers();
        let verdict = self.verdict(&resources, &blockers);
        let status = TrackerReportStatus {
            common: Default::default(),
            tracker_generation: tracker.orders.generation,
            application: tracker.group.as_ref().map(ToString::to_string),
            role: Some(standing.role),
            managed: Some(standing.is_managed()),
            size_bytes: tracker.stored_size.try_into().ok(),
            counts: Some(counts),
            resources,
            blockers: blockers.into_iter().map(|blocker| blocker.message).collect(),
            warnings: self.warnings(),
            plan: Some(self.shown_plan()),
        };
        (status, verdict)
    }

    fn steps(&self) -> impl Iterator<Item = (&crate::survey::Resource, &crate::plan::Step)> {
        self.survey.resources.iter().zip(&self.plan.steps)
    }

    fn shown_plan(&self) -> api::Plan {
        let shown = self.steps().filter_map(|(resource, step)| {
            let action = match step.action {
                Action::Gone => return None,
                Action::Delete => PlanAction::Delete,
                Action::Hold => PlanAction::Unknown,
                Action::Keep | Action::Unshare | Action::Disown | Action::Protect => PlanAction::Keep,
            };
            let approval = if step.protection.is_some() { "; it needs its own approval" } else { "" };
            Some(PlanStep { id: resource.key.id(), action, why: format!("{}{approval}", step.why) })
        });
        let mut steps: Vec<_> = shown.collect();
        steps.sort_by_key(|step| step.action);
        let [delete, keep, unknown] = [PlanAction::Delete, PlanAction::Keep, PlanAction::Unknown]
            .map(|action| number(steps.iter().filter(|step| step.action == action).count()));
        let collector = if self.survey.standing.application().is_some() {
            Collector::KubeVela
        } else {
            Collector::Deckhand
        };
        api::Plan { hash: self.plan.hash.clone(), collector, delete, keep, unknown, steps }
    }
}

/// Every text in it is clipped, so this keeps it far below etcd's limit.
pub fn shorten(status: &mut TrackerReportStatus) {
    status.resources.truncate(SHOWN_RESOURCES);
    status.blockers.truncate(SHOWN_BLOCKERS);
    status.plan.iter_mut().for_each(|plan| plan.steps.truncate(SHOWN_RESOURCES));
}

fn number(count: usize) -> i32 {
    count.try_into().unwrap_or(i32::MAX)
}

/// The first few of a list.
pub fn some_of(items: &[String]) -> String {
    const SHOWN: usize = 8;
    match items.split_at_checked(SHOWN) {
        Some((shown, rest)) if !rest.is_empty() => format!("{} and {} more", shown.join(", "), rest.len()),
        _ => items.join(", "),
    }
}
