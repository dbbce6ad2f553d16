//! A tracker without its manifests, and the index of all of them.

mod index;
pub mod key;
mod mirror;
pub mod payload;
#[cfg(test)]
mod tests;

pub use index::Index;
pub use key::{Group, Key, Kind};
pub use mirror::{Mirror, TRACKERS};

use crate::names;
use k8s_openapi::jiff::Timestamp;
use operator_kit::names::{DELETION_POLICY, RECORD, SUSPEND};
use payload::{Payload, Undecodable};
use serde::{Deserialize, Serialize, de::IgnoredAny};
use serde_json::{Value, value::RawValue};
use std::collections::BTreeMap;

/// No part of a valid entry's identity is longer.
const FIELD_LIMIT: usize = 1024;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Type {
    Versioned,
    Root,
    ComponentRevision,
    /// From before KubeVela 1.2, where deleting a tracker cascades, or of a type that we do not know.
    Other,
}

#[derive(Clone, Debug)]
pub struct Tracker {
    pub name: String,
    pub uid: String,
    pub version: u64,
    pub type_: Type,
    pub application_generation: i64,
    pub group: Option<Group>,
    pub application_uid: Option<String>,
    pub publish_version: Option<String>,
    pub orders: Orders,
    pub deleted: Option<Timestamp>,
    pub finalizers: Vec<String>,
    pub record: Record,
    pub stored_size: usize,
    pub payload_size: u64,
    pub decoded: Result<Vec<Entry>, Undecodable>,
}

/// All by which a user tells us what to do with a tracker.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Orders {
    pub generation: Option<i64>,
    pub is_managed: bool,
    pub is_terminating: bool,
    /// These two also if the annotation is misspelt.
    pub is_suspended: bool,
    pub keeps_everything: bool,
    pub release: Option<String>,
    pub collect: Option<String>,
    pub collect_protected: Option<String>,
    pub ignore_paths: Option<String>,
}

/// What must outlast a restart. Losing it asks for a new approval, or runs a vanished Job again.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Record {
    /// For each approved plan's hash, the digests of its steps.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub plans: BTreeMap<String, Approval>,
    /// By a digest of the Job's name and spec.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub jobs: BTreeMap<String, Run>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Approval {
    /// A tracker that is restored from a backup has another.
    pub uid: String,
    pub steps: std::collections::BTreeSet<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Run {
    Ran,
    Failed,
}

#[derive(Clone, Debug, Default)]
pub struct Entry {
    /// As recorded: a cluster-scoped object may have a namespace.
    pub key: Key,
    pub version: String,
    pub uid: Option<String>,
    pub skip_gc: bool,
    pub is_tombstone: bool,
    pub has_manifest: bool,
    pub component: String,
    pub trait_: String,
    pub env: String,
    pub creator: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Stored {
    api_version: Option<String>,
    kind: Option<String>,
    namespace: Option<String>,
    name: Option<String>,
    cluster: Option<String>,
    component: Option<String>,
    #[serde(rename = "trait")]
    trait_: Option<String>,
    env: Option<String>,
    creator: Option<String>,
    uid: Option<String>,
    #[serde(rename = "skipGC")]
    skip_gc: Option<bool>,
    deleted: Option<bool>,
    raw: Option<IgnoredAny>,
}

impl Stored {
    fn entry(self, type_: Type) -> Result<Entry, Undecodable> {
        let Self {
            api_version, kind, namespace, name, cluster, component, trait_, env, creator, uid, ..
        } = self;
        let texts = [api_version, kind, namespace, name, cluster, component, trait_, env, creator, uid];
        if texts.iter().flatten().any(|text| text.len() > FIELD_LIMIT) {
            return Err(Undecodable::NotEntries);
        }
        let [api_version, kind, namespace, name, cluster, component, trait_, env, creator, uid] =
            texts.map(Option::unwrap_or_default);
        let ((group, version), kind) = match type_ == Type::ComponentRevision && kind.is_empty() {
            true => (("apps", "v1"), "ControllerRevision"),
            false => (key::split_api_version(&api_version), &*kind),
        };
        Ok(Entry {
            key: Key { kind: Kind::of(&cluster, (group, kind)), name, namespace },
            version: version.to_owned(),
            uid: Some(uid).filter(|uid| !uid.is_empty()),
            skip_gc: self.skip_gc == Some(true),
            is_tombstone: self.deleted == Some(true),
            has_manifest: self.raw.is_some(),
            component,
            trait_,
            env,
            creator,
        })
    }
}

/// The manifest of each entry, in the entries' order.
pub fn manifests(spec: &Value) -> Vec<Option<Box<RawValue>>> {
    #[derive(Deserialize)]
    struct Stored {
        raw: Option<Box<RawValue>>,
    }
    let entries = Payload::open(spec).and_then(|payload| payload.entries::<Stored>());
    entries.into_iter().flatten().map(|entry| entry.raw).collect()
}

/// Kubernetes' resource versions grow with each write to a kind.
pub fn version_of(metadata: &Value) -> u64 {
    metadata["resourceVersion"].as_str().and_then(|text| text.parse().ok()).unwrap_or_default()
}

pub fn stored_size(metadata: &Value, spec: &Value) -> usize {
    metadata.to_string().len() + spec.to_string().len()
}

pub fn time(text: &Value) -> Option<Timestamp> {
    text.as_str()?.parse().ok()
}

pub fn strings(list: &Value) -> Vec<String> {
    list.as_array().into_iter().flatten().filter_map(Value::as_str).map(str::to_owned).collect()
}

impl Tracker {
    pub fn read(metadata: &Value, spec: &Value) -> Self {
        let text =
            |value: &Value| value.as_str().map(str::trim).filter(|text| !text.is_empty()).map(str::to_owned);
        let annotation = |name: &str| text(&metadata["annotations"][name]);
        let type_ = match spec["type"].as_str() {
            Some("versioned") => Type::Versioned,
            Some("root") => Type::Root,
            Some("component-revision") => Type::ComponentRevision,
            _ => Type::Other,
        };
        let payload = Payload::open(spec);
        Self {
            name: text(&metadata["name"]).unwrap_or_default(),
            uid: text(&metadata["uid"]).unwrap_or_default(),
            version: version_of(metadata),
            type_,
            application_generation: spec["applicationGeneration"].as_i64().unwrap_or_default(),
            group: Group::labelled(&metadata["labels"]),
            application_uid: text(&metadata["labels"][names::APP_UID]),
            publish_version: annotation(names::PUBLISH_VERSION),
            orders: Orders {
                generation: metadata["generation"].as_i64(),
                is_managed: metadata["labels"][names::MANAGED] == "true" && type_ != Type::Other,
                is_terminating: metadata["deletionTimestamp"].is_string(),
                is_suspended: annotation(SUSPEND).is_some_and(|text| !text.eq_ignore_ascii_case("false")),
                keeps_everything: annotation(DELETION_POLICY)
                    .is_some_and(|text| !text.eq_ignore_ascii_case("delete")),
                release: annotation(names::RELEASE),
                collect: annotation(names::COLLECT),
                collect_protected: annotation(names::COLLECT_PROTECTED),
                ignore_paths: annotation(names::IGNORE_PATHS),
            },
            deleted: time(&metadata["deletionTimestamp"]),
            finalizers: strings(&metadata["finalizers"]),
            record: annotation(RECORD).and_then(|text| serde_json::from_str(&text).ok()).unwrap_or_default(),
            stored_size: stored_size(metadata, spec),
            payload_size: payload.as_ref().map_or(0, |payload| payload.size),
            decoded: payload.and_then(|payload| {
                payload.entries::<Stored>()?.into_iter().map(|it| it.entry(type_)).collect()
            }),
        }
    }

    /// Empty if it does not decode, so whoever deletes must look at `decoded` too.
    pub fn entries(&self) -> &[Entry] {
        self.decoded.as_deref().unwrap_or_default()
    }

    pub fn has_finalizer(&self, name: &str) -> bool {
        self.finalizers.iter().any(|finalizer| finalizer == name)
    }

    /// Whether its deletion has collecting its resources for a consequence.
    pub fn is_held_for_collection(&self) -> bool {
        self.orders.is_managed && self.has_finalizer(names::FINALIZER)
    }

    /// KubeVela's order of responsibility: releases from the oldest, then the root.
    pub fn rank(&self) -> (bool, i64, &str) {
        (self.type_ == Type::Root, self.application_generation, &self.name)
    }

    pub fn is_sibling_of(&self, other: &Self) -> bool {
        self.group.is_some() && self.group == other.group && self.name != other.name
    }

    pub fn is_live_release(&self) -> bool {
        self.type_ == Type::Versioned && !self.orders.is_terminating
    }

    /// The value of our mark on one of its resources.
    pub fn mark(&self, key: &Key) -> String {
        format!("{}:{}/{}/{}", self.name, key.kind.name, key.namespace, key.name)
    }
}
