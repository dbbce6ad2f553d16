//! The state of one resource.

use super::Failures;
use crate::{
    names::{APP_NAME, APP_NAMESPACE},
    object::{Claim, Comparison, Facts, Health, Presence},
    plan::{Action, Step},
    survey::{Expectation, Resource},
    tracker::{Run, Tracker, key::JOB},
};
use crd_types::kubevela::{ResourceReport, ResourceState};
use operator_kit::clip;

pub fn assess(tracker: &Tracker, resource: &Resource, step: &Step, failures: &Failures) -> ResourceReport {
    let (entry, claim) = (&resource.entry, resource.claim(tracker));
    let drift = match &resource.presence {
        Presence::Present(_, Some(comparison)) if claim == Claim::Owner => Some(&**comparison),
        _ => None,
    };
    // A Job's labels change with each release, and it is not run again for that.
    let drift = drift.filter(|it| !it.paths.is_empty() && (it.differs_in_spec || resource.job.is_none()));
    let (state, message) = match (&resource.presence, &resource.expectation) {
        _ if let Some(failure) = failures.get(&resource.key) => (ResourceState::Failed, failure.clone()),
        (Presence::Unknown(doubt), _) => (ResourceState::Unknown, doubt.message.clone()),
        (_, Expectation::Flawed(flaw)) => (ResourceState::Failed, flaw.clone()),
        _ if entry.is_tombstone => match step.action {
            Action::Gone => (ResourceState::Healthy, "it is gone, as recorded".to_owned()),
            Action::Delete if step.protection.is_some() => {
                (ResourceState::Progressing, "it is recorded as deleted, which needs approval".to_owned())
            }
            Action::Delete => {
                (ResourceState::Progressing, "it is recorded as deleted, and is still there".to_owned())
            }
            _ => (ResourceState::Healthy, format!("it is recorded as deleted, and kept: {}", step.why)),
        },
        (Presence::Present(facts, _), expectation)
            if claim == Claim::None && *expectation != Expectation::ReadOnly =>
        {
            (ResourceState::NotOurs, strangers(tracker, facts))
        }
        (Presence::Present(facts, _), _) => present(resource, facts, drift),
        (Presence::NotServed, _) => (ResourceState::Missing, "the cluster has no such kind".to_owned()),
        (Presence::Absent, _) => absent(resource),
    };
    let [component, trait_, env, creator] =
        [&entry.component, &entry.trait_, &entry.env, &entry.creator].map(|text| clip(text, 63));
    let drifted_paths = drift.map(|it| it.paths.clone()).unwrap_or_default();
    ResourceReport {
        id: resource.key.id(),
        state,
        message: clip(&message, 400),
        drifted_paths,
        component,
        trait_,
        env,
        creator,
    }
}

fn strangers(tracker: &Tracker, facts: &Facts) -> String {
    match (&facts.owner, &tracker.group) {
        (Some(owner), _) => format!("its labels name {owner}"),
        (None, Some(group)) => {
            format!("it lacks the labels {APP_NAME}={} and {APP_NAMESPACE}={}", group.name, group.namespace)
        }
        (None, None) => "this tracker did not make it, and the entry does not have its uid".to_owned(),
    }
}

fn present(resource: &Resource, facts: &Facts, drift: Option<&Comparison>) -> (ResourceState, String) {
    match (&facts.health, drift) {
        (Health::Healthy, Some(_)) if resource.job.is_some() => {
            (ResourceState::Drifted, "it has run with another spec; delete it to run this one".to_owned())
        }
        (Health::Failed(why), _) => (ResourceState::Failed, why.clone()),
        (_, Some(drift)) => (ResourceState::Drifted, format!("it differs at {}", drift.paths.join(", "))),
        (Health::Progressing(why), _) => (ResourceState::Progressing, why.clone()),
        (Health::Healthy, _) => (ResourceState::Healthy, String::new()),
    }
}

fn absent(resource: &Resource) -> (ResourceState, String) {
    let is_run_once = resource.key.kind.is(JOB)
        && (resource.expectation == Expectation::AppliedOnce || !resource.entry.has_manifest);
    let (state, message) =
        match resource.job.as_ref().and_then(|job| job.past).or(is_run_once.then_some(Run::Ran)) {
            Some(Run::Ran) => (ResourceState::Healthy, "it has run, and has been removed"),
            Some(Run::Failed) => {
                (ResourceState::Failed, "it has failed, and has been removed; change it to run it again")
            }
            None if !resource.entry.has_manifest => {
                (ResourceState::Missing, "it does not exist, and its entry has no manifest")
            }
            None => (ResourceState::Missing, "it does not exist"),
        };
    (state, message.to_owned())
}
