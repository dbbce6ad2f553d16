//! What holds up a tracker's deletion, or would.

use super::Findings;
use crate::{
    names::{COLLECT, COLLECT_PROTECTED, FINALIZER, KUBEVELA_FINALIZER, RELEASE},
    object::DoubtSort,
    plan::{Action, Mandate, Step},
    reason::Reason,
    survey::{Owner, Resource},
    tracker::Type,
};
use operator_kit::clip;

pub(super) struct Blocker {
    pub reason: Reason,
    pub message: String,
}

impl Findings<'_> {
    pub(super) fn blockers(&self) -> Vec<Blocker> {
        let (standing, tracker) = (&self.survey.standing, &self.survey.standing.tracker);
        let mut all = Vec::new();
        let mut add = |reason, message: String| all.push(Blocker { reason, message: clip(&message, 800) });
        if let Some(veto) = &standing.veto {
            add(Reason::DeletionBlocked, veto.clone());
        }
        if let Some(name) = standing.undecodable(self.index) {
            add(
                Reason::Undecodable,
                format!("The tracker {name} does not decode, so nothing of this application is collected."),
            );
        }
        if let Some(message) = self.nobody_acts() {
            add(Reason::DeletionBlocked, message);
        }
        let is_others = |name: &&String| ![FINALIZER, KUBEVELA_FINALIZER].contains(&name.as_str());
        for name in tracker.finalizers.iter().filter(is_others) {
            add(Reason::DeletionBlocked, format!("The finalizer {name} is another controller's to remove."));
        }
        let mut held: Vec<_> =
            self.steps().filter_map(|(resource, step)| self.holds(resource, step)).collect();
        held.sort_by_key(|(reason, _)| (*reason == Reason::NeedsApproval, *reason == Reason::Deleting));
        held.into_iter().for_each(|(reason, message)| add(reason, message));
        all
    }

    fn nobody_acts(&self) -> Option<String> {
        let (standing, tracker) = (&self.survey.standing, &self.survey.standing.tracker);
        let (has_ours, has_theirs) =
            (tracker.has_finalizer(FINALIZER), tracker.has_finalizer(KUBEVELA_FINALIZER));
        Some(match &standing.owner {
            Owner::Lives(_) | Owner::Replaced if has_ours => {
                format!("An Application has its name now, so the finalizer {FINALIZER} is yours to remove.")
            }
            Owner::Lives(application) if application.is_paused => {
                "The Application is paused, so KubeVela collects nothing.".to_owned()
            }
            Owner::Lives(_) | Owner::Unknown(_) => return None,
            _ if !has_ours && !has_theirs => return None,
            _ if tracker.orders.is_suspended => "It is suspended.".to_owned(),
            _ if has_ours && !self.may_act => format!("Only manage mode removes the finalizer {FINALIZER}."),
            _ if *self.mandate != Mandate::Watch || standing.veto.is_some() => return None,
            _ => format!(
                "No Application is left to remove the finalizer {KUBEVELA_FINALIZER}. {}",
                self.choices()
            ),
        })
    }

    /// What a person can do about a tracker that nobody looks after.
    pub(super) fn choices(&self) -> String {
        let (hash, standing) = (&self.plan.hash, &self.survey.standing);
        let mode = if self.may_act { "Annotate" } else { "In manage mode, annotate" };
        match standing.owner {
            _ if standing.tracker.type_ == Type::Other => {
                "Its type is not known, so it is yours to remove; that may delete its resources.".to_owned()
            }
            Owner::Nobody if !standing.is_managed() => "It is yours to remove.".to_owned(),
            Owner::Replaced => {
                format!("{mode} it with {RELEASE}={hash} to remove it and keep its resources.")
            }
            _ => format!(
                "{mode} it with {RELEASE}={hash} to keep its resources, or with {COLLECT}={hash} to carry out its plan."
            ),
        }
    }

    fn holds(&self, resource: &Resource, step: &Step) -> Option<(Reason, String)> {
        let (key, standing) = (&resource.key, &self.survey.standing);
        let (tracker, is_kubevelas) = (&standing.tracker, standing.application().is_some());
        let finalizers = resource.presence.facts().and_then(|facts| facts.terminating.as_ref());
        let approval = || self.plan.approval(tracker, tracker.orders.collect_protected.as_ref());
        Some(match (step.action, resource.doubt()) {
            (Action::Gone | Action::Keep, _) => return None,
            _ if let Some(failure) = self.failures.get(key) => {
                (Reason::WriteFailed, format!("{key}: {failure}."))
            }
            // KubeVela has rights and ways of its own.
            (_, Some(doubt)) if is_kubevelas && doubt.sort == DoubtSort::NotAllowed => return None,
            (_, Some(doubt)) => (unreadable(resource), format!("{key} cannot be read: {}.", doubt.message)),
            (Action::Delete, _) if let Some(finalizers) = finalizers => match &finalizers[..] {
                [] => (Reason::Deleting, format!("{key} is still going.")),
                _ => {
                    (Reason::Deleting, format!("{key} waits for its finalizers: {}.", finalizers.join(", ")))
                }
            },
            _ if step.protection.is_some() && !approval().is_some_and(|it| step.is_within(&it)) => {
                let hash = &self.plan.hash;
                let choices = format!(
                    "Annotate the tracker with {COLLECT_PROTECTED}={hash} to allow it, or with {RELEASE}={hash} to keep what is left."
                );
                (Reason::NeedsApproval, format!("Deleting {key} needs approval. {choices}"))
            }
            _ => return None,
        })
    }
}

pub(super) fn unreadable(resource: &Resource) -> Reason {
    let is_down =
        resource.doubt().is_some_and(|doubt| matches!(doubt.sort, DoubtSort::Down | DoubtSort::Failing));
    if is_down && !resource.key.kind.cluster.is_empty() {
        Reason::ClusterUnreachable
    } else {
        Reason::ResourceUnknown
    }
}
