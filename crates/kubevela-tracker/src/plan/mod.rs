//! What deleting a tracker does to each of its resources. No I/O.

mod mandate;
#[cfg(test)]
mod property;
#[cfg(test)]
mod tests;

pub use mandate::Mandate;

use crate::{
    object::{Claim, Facts, Presence},
    survey::{Resource, Standing, Survey},
    tracker::{
        Approval, Index, Key, Tracker,
        key::{CRD, NAMESPACE},
    },
};
use operator_kit::{
    clip,
    names::{DELETION_POLICY, digest},
};
use serde::Serialize;

/// They take data or other objects with them. Deleted last, in this order.
const PROTECTED: [(&str, &str); 4] =
    [("", "PersistentVolumeClaim"), ("", "PersistentVolume"), CRD, NAMESPACE];

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub enum Action {
    Gone,
    Keep,
    Delete,
    /// Keep it, and leave it to its other sharers.
    Unshare,
    /// Keep it, and remove the proof of ownership.
    Disown,
    /// Keep it, and annotate it so that the trackers that still list it do too.
    Protect,
    /// It cannot be read, so the tracker stays.
    Hold,
}

impl Action {
    pub fn is_write(self) -> bool {
        !matches!(self, Self::Gone | Self::Keep | Self::Hold)
    }
}

pub struct Step {
    pub action: Action,
    pub why: String,
    /// For a deletion that needs its own approval, its place in the order of those.
    pub protection: Option<usize>,
    digest: String,
    /// Stands for whatever turns out to be right once the object can be read.
    digest_if_held: String,
}

pub struct Plan {
    /// One for each resource of the survey.
    pub steps: Vec<Step>,
    pub hash: String,
}

impl Plan {
    pub fn new(survey: &Survey, index: &Index) -> Self {
        let (standing, tracker) = (&survey.standing, &survey.standing.tracker);
        let mut decisions: Vec<_> =
            survey.resources.iter().map(|resource| decide(standing, resource, index)).collect();
        let stays = survey.resources.iter().zip(&decisions).filter(|(it, (action, _))| {
            !matches!(action, Action::Gone | Action::Delete) && (*action != Action::Hold || it.entry.skip_gc)
        });
        let kept: Vec<_> = stays.map(|(resource, _)| &resource.key).collect();
        // A running release deletes its tombstones, and nothing else.
        let is_running = standing.is_managed() && !tracker.orders.is_terminating;
        let running =
            survey.resources.iter().filter(|it| is_running && !it.entry.is_tombstone).map(|it| &it.key);
        for (resource, decision) in survey.resources.iter().zip(&mut decisions) {
            let mut staying =
                kept.iter().copied().chain(running.clone().filter(|_| resource.entry.is_tombstone));
            if decision.0 == Action::Delete
                && standing.application().is_none()
                && is_container(&resource.key)
                && let Some(facts) = resource.presence.facts()
                && let Some(inner) = staying.find(|inner| takes_along(&resource.key, facts, inner))
            {
                *decision = (Action::Keep, format!("{inner} is kept, and would go with it"));
            }
        }
        let step = |(resource, (action, why)): (&Resource, (Action, String))| {
            let facts = resource.presence.facts();
            let digest_of =
                |uid: Option<&String>, action| digest(&(&tracker.uid, &resource.entry.key, uid, action));
            let place = PROTECTED.iter().position(|kind| resource.key.kind.is(*kind));
            let protection = place.or(facts.filter(|it| it.takes_claims).map(|_| 0));
            Step {
                action,
                why: clip(&why, 400),
                protection: protection
                    .filter(|_| action == Action::Delete && standing.application().is_none()),
                digest: digest_of(facts.map(|it| &it.uid), action),
                digest_if_held: digest_of(None, Action::Hold),
            }
        };
        let mut plan =
            Self { steps: survey.resources.iter().zip(decisions).map(step).collect(), hash: String::new() };
        plan.hash = digest(&(
            &tracker.uid,
            tracker.orders.generation.filter(|_| tracker.decoded.is_err()),
            plan.digests(),
        ));
        plan
    }

    fn digests(&self) -> std::collections::BTreeSet<String> {
        let counted = self.steps.iter().filter(|step| step.action.is_write() || step.action == Action::Hold);
        counted.map(|step| step.digest.clone()).collect()
    }

    /// What a hash in an annotation approves. A plan shrinks as it is carried out, so the tracker records the original.
    pub fn approval(&self, tracker: &Tracker, hash: Option<&String>) -> Option<Approval> {
        let recorded =
            tracker.record.plans.get(hash?).filter(|approval| approval.uid == tracker.uid).cloned();
        recorded.or_else(|| {
            (hash == Some(&self.hash)).then(|| Approval { uid: tracker.uid.clone(), steps: self.digests() })
        })
    }
}

impl Step {
    pub fn is_within(&self, approval: &Approval) -> bool {
        !self.action.is_write()
            || [&self.digest, &self.digest_if_held].iter().any(|it| approval.steps.contains(*it))
    }
}

/// The first rule that applies. While the Application lives they are KubeVela's, which lack our guards.
pub fn decide(standing: &Standing, resource: &Resource, index: &Index) -> (Action, String) {
    let (tracker, application) = (&*standing.tracker, standing.application());
    let keep = |why: String| (Action::Keep, why);
    let others = || index.listings(&resource.key).filter(|(other, _)| other.name != tracker.name);
    let heir = others().find(|(other, entry)| {
        other.is_sibling_of(tracker) && !entry.is_tombstone && outlasts(other, standing)
    });
    let passes_on_skip = application.is_none() && resource.entry.skip_gc;
    let facts = match (&resource.presence, heir) {
        (Presence::Absent, _) => return (Action::Gone, "it does not exist".to_owned()),
        (Presence::NotServed, _) => return (Action::Gone, "the cluster has no such kind".to_owned()),
        _ if application.is_none() && tracker.orders.keeps_everything => {
            return keep(format!("the tracker has {DELETION_POLICY}"));
        }
        (presence, Some((heir, entry)))
            if !passes_on_skip
                || entry.skip_gc
                || presence.facts().is_some_and(|it| it.kept_by.is_some()) =>
        {
            return keep(format!("the tracker {} lists it too", heir.name));
        }
        (Presence::Unknown(doubt), _) => {
            let then = if resource.entry.skip_gc {
                "kept for skipGC"
            } else {
                "deleted if it proves to be ours alone"
            };
            return (Action::Hold, format!("to be {then}, but {}", doubt.message));
        }
        (Presence::Present(facts, _), _) => facts,
    };
    let claim = resource.claim(tracker);
    if claim == Claim::None {
        return keep("nothing on it says that it is this application's".to_owned());
    }
    if let Some((heir, _)) = heir {
        return (
            Action::Protect,
            format!("it has skipGC, which is noted on it for the tracker {}", heir.name),
        );
    }
    if let Some(sharer) = facts.other_sharers(tracker).next() {
        let action = if tracker.group.is_some() { Action::Unshare } else { Action::Keep };
        return (action, format!("{sharer} shares it"));
    }
    let is_skipped =
        resource.entry.skip_gc || application.is_none() && others().any(|(_, entry)| entry.skip_gc);
    match application {
        _ if is_skipped && (claim == Claim::Sharer || tracker.group.is_none()) => {
            keep("it has skipGC".to_owned())
        }
        _ if is_skipped => (Action::Disown, "it has skipGC, and loses its application's labels".to_owned()),
        Some(application) if application.orphans(&facts.selectable) => (
            Action::Disown,
            "the Application orphans it; KubeVela before 1.10.2 deletes it despite a propagation rule"
                .to_owned(),
        ),
        Some(_) => (Action::Delete, "no other tracker of the Application lists it".to_owned()),
        None => guard(standing, resource, facts, claim, index).map_or_else(
            || (Action::Delete, "it is ours alone, and no other tracker lists it".to_owned()),
            keep,
        ),
    }
}

/// Why we keep what KubeVela would delete.
fn guard(
    standing: &Standing,
    resource: &Resource,
    facts: &Facts,
    claim: Claim,
    index: &Index,
) -> Option<String> {
    let (tracker, key) = (&*standing.tracker, &resource.key);
    let is_other = |other: &Tracker| other.name != tracker.name;
    let mut listings = index.listings(key).filter(|(other, entry)| is_other(other) && !entry.is_tombstone);
    if let Some((other, _)) =
        listings.find(|(other, _)| !other.is_sibling_of(tracker) && !is_on_its_way(other))
    {
        return Some(format!("the tracker {} lists it too", other.name));
    }
    if claim == Claim::Sharer {
        return Some("its labels do not name this application".to_owned());
    }
    if let Some(annotation) = facts.kept_by {
        return Some(format!("its annotation {annotation} says so"));
    }
    if let Some(controller) = &facts.controller {
        return Some(format!("the {controller} controls it"));
    }
    let needs_it = |other: &Tracker| {
        let application =
            other.group.as_ref().filter(|_| other.application_uid.is_some() && !other.is_sibling_of(tracker));
        let mut listed = other.entries().iter().filter(|entry| !entry.is_tombstone);
        application.is_some_and(|it| takes_along(key, facts, &it.application()))
            || listed.any(|entry| takes_along(key, facts, &entry.key))
    };
    let user = is_container(key).then(|| index.all().find(|other| is_other(other) && needs_it(other)))??;
    Some(format!("what the tracker {} lists would go with it", user.name))
}

fn is_container(key: &Key) -> bool {
    key.kind.is(NAMESPACE) || key.kind.is(CRD)
}

/// Whether deleting a Namespace or a CRD deletes `inner` too.
fn takes_along(outer: &Key, facts: &Facts, inner: &Key) -> bool {
    let defines = |kind: &String| {
        *kind == inner.kind.name
            && outer.name.split_once('.').is_some_and(|(_, group)| group == inner.kind.group)
    };
    outer.kind.cluster == inner.kind.cluster
        && (outer.kind.is(NAMESPACE)
            && outer.name == inner.namespace
            && !inner.kind.is_known_as_cluster_scoped()
            || facts.defines.as_ref().is_some_and(defines))
}

/// Whether somebody has asked for its resources to go. Its being deleted does not show that.
fn is_on_its_way(tracker: &Tracker) -> bool {
    tracker.orders.is_terminating && tracker.is_held_for_collection() && !tracker.orders.is_suspended
}

/// Whether a sibling is left with an object that both list. Of those that are going, the last is.
fn outlasts(sibling: &Tracker, standing: &Standing) -> bool {
    !sibling.orders.is_terminating
        || sibling.rank() > standing.tracker.rank()
        || sibling.orders.is_suspended
        || standing.is_managed() && !is_on_its_way(sibling)
}
