//! One resource: what its manifest asks for, and what the live object shows. No I/O.

mod drift;
mod health;
mod manifest;
mod path;
#[cfg(test)]
mod tests;

pub use health::Health;
pub use manifest::{Comparison, Manifest};
pub use path::Path;

use crate::{
    application::{Application, Selectable},
    names,
    tracker::{
        Entry, Group, Key, Tracker,
        key::{APPLICATION, CRD},
        strings, time,
    },
};
use k8s_openapi::jiff::Timestamp;
use operator_kit::names::DELETION_POLICY;
use serde_json::Value;
use std::sync::Arc;

/// Annotations by which people tell us, Helm, Flux, Argo CD, kapp or cli-utils to keep an object.
const KEEP: [(&str, &str); 7] = [
    (DELETION_POLICY, ""),
    ("helm.sh/resource-policy", "keep"),
    ("kustomize.toolkit.fluxcd.io/prune", "disabled"),
    ("argocd.argoproj.io/sync-options", "prune=false"),
    ("argocd.argoproj.io/sync-options", "delete=false"),
    ("kapp.k14s.io/delete-strategy", "orphan"),
    ("cli-utils.sigs.k8s.io/on-remove", "keep"),
];

/// All that is remembered of a live object.
#[derive(Debug)]
pub struct Facts {
    pub uid: String,
    pub version: String,
    pub created: Option<Timestamp>,
    pub owner: Option<Group>,
    pub sharers: Vec<Group>,
    mark: Option<String>,
    /// The annotation that says so.
    pub kept_by: Option<&'static str>,
    /// The kind and name in its controlling owner reference.
    pub controller: Option<String>,
    /// Its finalizers, if it is being deleted.
    pub terminating: Option<Vec<String>>,
    pub health: Health,
    pub selectable: Selectable,
    /// Whether deleting it deletes volume claims.
    pub takes_claims: bool,
    /// Of a CRD, the kind that it defines.
    pub defines: Option<String>,
    pub application: Option<Arc<Application>>,
}

impl Facts {
    pub fn read(key: &Key, object: &Value) -> Self {
        let (metadata, spec) = (&object["metadata"], &object["spec"]);
        let text = |value: &Value| value.as_str().map(str::to_owned);
        let annotation = |name: &str| metadata["annotations"][name].as_str().unwrap_or_default().trim();
        // A misspelt policy must not be taken for "delete".
        let keeps = |(name, word): &(&str, &str)| match annotation(name).to_lowercase() {
            value if *name == DELETION_POLICY => !["", "delete"].contains(&&*value),
            value => value.contains(word),
        };
        let mut owners = metadata["ownerReferences"].as_array().into_iter().flatten();
        let sharers = annotation(names::SHARED_BY).split(',').map(str::trim).filter(|name| !name.is_empty());
        Self {
            uid: text(&metadata["uid"]).unwrap_or_default(),
            version: text(&metadata["resourceVersion"]).unwrap_or_default(),
            created: time(&metadata["creationTimestamp"]),
            owner: Group::labelled(&metadata["labels"]),
            sharers: sharers.map(Group::parse).collect(),
            mark: text(&metadata["annotations"][names::MARK]),
            kept_by: KEEP.into_iter().find(keeps).map(|(name, _)| name),
            controller: owners
                .find(|owner| owner["controller"] == true)
                .and_then(|owner| Some(format!("{} {}", owner["kind"].as_str()?, owner["name"].as_str()?))),
            terminating: metadata["deletionTimestamp"].is_string().then(|| strings(&metadata["finalizers"])),
            health: Health::of(&key.kind, object),
            selectable: Selectable::new(&metadata["labels"], &key.kind.name, &key.name),
            takes_claims: spec["persistentVolumeClaimRetentionPolicy"]["whenDeleted"] == "Delete",
            defines: text(&spec["names"]["kind"]).filter(|_| key.kind.is(CRD)),
            application: key.kind.is(APPLICATION).then(|| Application::read(object).into()),
        }
    }

    pub fn claim(&self, tracker: &Tracker, entry: &Entry, key: &Key) -> Claim {
        let is_named = entry.uid.as_ref() == Some(&self.uid) || self.mark == Some(tracker.mark(key));
        match &self.owner {
            Some(_) if self.owner == tracker.group => Claim::Owner,
            None if is_named && tracker.group.is_none() => Claim::Owner,
            _ if tracker.group.as_ref().is_some_and(|group| self.sharers.contains(group)) => Claim::Sharer,
            _ => Claim::None,
        }
    }

    pub fn other_sharers<'a>(&'a self, tracker: &'a Tracker) -> impl Iterator<Item = &'a Group> {
        self.sharers.iter().filter(|sharer| Some(*sharer) != tracker.group.as_ref())
    }
}

/// What a live object proves about a tracker. An entry alone proves nothing, as it is written before the object.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Claim {
    Owner,
    Sharer,
    None,
}

#[derive(Clone, Debug)]
pub enum Presence {
    Present(Arc<Facts>, Option<Arc<Comparison>>),
    Absent,
    /// The cluster has no such kind, and so no such object.
    NotServed,
    Unknown(Doubt),
}

impl Presence {
    pub fn facts(&self) -> Option<&Facts> {
        match self {
            Self::Present(facts, _) => Some(facts),
            _ => None,
        }
    }

    pub fn is_gone(&self) -> bool {
        matches!(self, Self::Absent | Self::NotServed)
    }
}

/// Why it is not known whether an object exists.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Doubt {
    pub sort: DoubtSort,
    pub message: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DoubtSort {
    /// We may not look, or were not told how to.
    NotAllowed,
    InvalidEntry,
    /// Its cluster or its API does not answer. A wake-up follows when it does.
    Down,
    /// One request failed.
    Failing,
}

impl Doubt {
    pub fn new(sort: DoubtSort, message: impl Into<String>) -> Self {
        Self { sort, message: message.into() }
    }
}
