//! Risks that do not make a tracker unready.

use super::Findings;
use crate::{
    survey::Resource,
    tracker::{Tracker, Type},
};
use crd_types::kubevela::{Role, Warning, WarningReason};

/// Four fifths of the 1.5 MiB that etcd takes by default.
const LARGE: usize = (3 << 19) / 5 * 4;

impl Findings<'_> {
    pub(super) fn warnings(&self) -> Vec<Warning> {
        let all = [
            (WarningReason::NoCurrentTracker, self.no_current()),
            (WarningReason::NearSizeLimit, self.near_limit()),
            (WarningReason::ConflictingEntries, self.conflict()),
            (WarningReason::EmptyRelease, self.empty()),
        ];
        all.into_iter().filter_map(|(reason, message)| Some(Warning { reason, message: message? })).collect()
    }

    fn no_current(&self) -> Option<String> {
        let (standing, tracker) = (&self.survey.standing, &self.survey.standing.tracker);
        let application =
            standing.application().filter(|it| !it.is_terminating && standing.role == Role::History)?;
        let is_current =
            |other: &Tracker| other.is_live_release() && application.owns(other) && application.is_at(other);
        if self.index.siblings(tracker).any(|other| is_current(other)) {
            return None;
        }
        let at_risk = self.survey.resources.iter().filter(|it| !it.presence.is_gone() && !it.entry.skip_gc);
        Some(format!(
            "No tracker is current for the Application's generation {}, so KubeVela may collect this one with all that it lists: {}. \
             Change the Application's publishVersion to make a new one.",
            application.generation,
            names(at_risk)
        ))
    }

    fn near_limit(&self) -> Option<String> {
        let tracker = &self.survey.standing.tracker;
        let advice = if tracker.payload_size == 0 { "Compress it" } else { "Split the application" };
        // Rounded, as each write to its metadata changes the size a little.
        (tracker.stored_size >= LARGE).then(|| {
            format!(
                "It takes {:.1} of the 1.5 MiB that etcd allows. {advice}.",
                tracker.stored_size as f64 / f64::from(1 << 20)
            )
        })
    }

    fn conflict(&self) -> Option<String> {
        let (standing, tracker) = (&self.survey.standing, &*self.survey.standing.tracker);
        let counterpart = match standing.role {
            Role::Root => Type::Versioned,
            Role::Current => Type::Root,
            _ => return None,
        };
        let is_contested = |resource: &&Resource| {
            let mut listings = self.index.listings(&resource.key).filter(|(_, entry)| entry.has_manifest);
            resource.entry.has_manifest
                && listings.any(|(other, _)| {
                    other.is_sibling_of(tracker) && other.type_ == counterpart && !other.orders.is_terminating
                })
        };
        let mut contested = self.survey.resources.iter().filter(is_contested).peekable();
        contested.peek()?;
        let winner = if standing.is_managed() {
            "The release's is applied"
        } else {
            "KubeVela keeps going back to the root's"
        };
        Some(format!(
            "The root tracker and a release both have a manifest for {}. {winner}.",
            names(contested)
        ))
    }

    fn empty(&self) -> Option<String> {
        let (standing, tracker) = (&self.survey.standing, &self.survey.standing.tracker);
        let is_empty = tracker.decoded.is_ok() && tracker.entries().iter().all(|entry| entry.is_tombstone);
        (is_empty && standing.is_managed() && standing.role == Role::Current).then(|| {
            "It lists nothing, so it replaces no earlier release. To remove those, delete their trackers."
                .to_owned()
        })
    }
}

fn names<'a>(resources: impl Iterator<Item = &'a Resource>) -> String {
    super::some_of(&resources.map(|resource| resource.key.to_string()).collect::<Vec<_>>())
}
