//! Trackers and objects for tests.

use crate::{
    names,
    object::{Facts, Presence},
    survey::{Expectation, Owner, Resource, Standing, Survey, distinct},
    tracker::{Index, Key, Tracker},
};
use serde_json::{Value, json};

pub fn merged(mut base: Value, more: Value) -> Value {
    more.as_object().unwrap().iter().for_each(|(field, value)| base[field] = value.clone());
    base
}

pub fn labels(application: &str) -> Value {
    json!({names::APP_NAME: application, names::APP_NAMESPACE: "ns"})
}

pub fn entry(kind: &str, name: &str) -> Value {
    json!({"apiVersion": "v1", "kind": kind, "namespace": "ns", "name": name})
}

/// A managed release that has our finalizer.
pub fn tracker(application: &str, generation: i64, entries: &[Value]) -> Tracker {
    let name = format!("{application}-{generation}");
    let labels = merged(labels(application), json!({names::MANAGED: "true"}));
    let metadata = json!({"name": name, "uid": name, "labels": labels, "finalizers": [names::FINALIZER]});
    let type_ = if generation == 0 { "root" } else { "versioned" };
    Tracker::read(
        &metadata,
        &json!({"type": type_, "applicationGeneration": generation, "managedResources": entries}),
    )
}

pub fn present(key: &Key, object: &Value) -> Presence {
    Presence::Present(Facts::read(key, object).into(), None)
}

pub fn survey(index: &Index, name: &str, owner: Owner, look: impl Fn(&Key) -> Presence) -> Survey {
    let standing = Standing::new(index.get(name).unwrap().clone(), owner, None, index);
    let entries = standing.tracker.entries();
    let scoped =
        |key: &Key| if key.kind.is_known_as_cluster_scoped() { key.without_namespace() } else { key.clone() };
    let resources = distinct(entries, entries.iter().map(|entry| scoped(&entry.key)).collect()).into_iter();
    let resource = |(place, key, entry)| Resource {
        presence: look(&key),
        entry,
        place,
        key,
        expectation: Expectation::None,
        job: None,
    };
    Survey { resources: resources.map(resource).collect(), standing }
}
