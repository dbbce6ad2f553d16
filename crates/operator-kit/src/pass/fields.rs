//! Reads and rewrites `managedFields`.
//!
//! Whoever changes or removes a field takes it from its manager. So a child is as we applied it for as
//! long as we manage every field that we sent, and metadata alone shows that. Comparing values instead
//! would mistake defaults, rewritten quantities and admission webhooks' changes for drift.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{FieldsV1, ManagedFieldsEntry};
use kube::api::ObjectMeta;
use serde_json::{Map, Value, json};

/// What these add to a child outside its metadata is removed. `kubectl rollout restart` is not among
/// them, as undoing it would restart the pods again.
const HAND_EDITS: [&str; 5] =
    ["kubectl-edit", "kubectl-patch", "kubectl-set", "kubectl-replace", "kubectl-client-side-apply"];

pub fn all_managed(live: &ObjectMeta, manager: &str, applied: &Value) -> bool {
    let ours = live.managed_fields.iter().flatten().find(|entry| is_apply_of(entry, manager));
    let Some(FieldsV1(set)) = ours.and_then(|entry| entry.fields_v1.as_ref()) else { return false };
    let mut applied = applied.clone();
    // These identify the object, and have no manager.
    for (parent, names) in [("", ["apiVersion", "kind"]), ("/metadata", ["name", "namespace"])] {
        if let Some(Value::Object(fields)) = applied.pointer_mut(parent) {
            fields.retain(|name, _| !names.contains(&name.as_str()));
        }
    }
    covers(set, &applied)
}

/// Whether the field at a path is ours by name, as far as the first list. A free-form map that has lost all of our
/// fields looks to [`all_managed`] like one that is managed as a whole.
pub fn is_managed(live: &ObjectMeta, manager: &str, mut applied: &Value, path: &[String]) -> bool {
    let ours = live.managed_fields.iter().flatten().find(|entry| is_apply_of(entry, manager));
    let mut set = ours.and_then(|entry| entry.fields_v1.as_ref()).map(|set| &set.0);
    for name in path {
        let Some(inner) = applied.get(name) else { break };
        (applied, set) = (inner, set.and_then(|set| set.get(format!("f:{name}"))));
    }
    set.is_some()
}

fn covers(set: &Value, value: &Value) -> bool {
    let Some(members) = set.as_object() else { return false };
    // Without members it is a scalar, or a map or list that is managed as a whole.
    if members.is_empty() {
        return true;
    }
    match value {
        Value::Object(fields) => fields.iter().all(|(name, value)| match members.get(&format!("f:{name}")) {
            Some(member) => covers(member, value),
            None => is_hollow(value),
        }),
        Value::Array(items) => {
            members.keys().filter(|member| *member != ".").count() >= items.len()
                && items
                    .iter()
                    .all(|item| members.iter().any(|(key, set)| selects(key, item) && covers(set, item)))
        }
        _ => true,
    }
}

/// An empty keyed list leaves no trace in the set, and neither does a map of nothing else.
fn is_hollow(value: &Value) -> bool {
    match value {
        Value::Array(items) => items.is_empty(),
        Value::Object(fields) => !fields.is_empty() && fields.values().all(is_hollow),
        _ => false,
    }
}

/// A key holds defaults too, such as a port's protocol, which the item may leave out.
fn selects(member: &str, item: &Value) -> bool {
    match member.split_once(':').map(|(kind, key)| (kind, serde_json::from_str(key))) {
        Some(("k", Ok(Value::Object(key)))) => {
            key.iter().all(|(name, v)| item.get(name).is_none_or(|own| own == v))
        }
        Some(("v", Ok(value))) => value == *item,
        _ => false,
    }
}

/// The entries with upstream's fields and hand edits given to `manager`, so that its next apply removes
/// those that it does not want. `None` if there are none.
pub fn take_over(live: &ObjectMeta, manager: &str, upstream: &[&str]) -> Option<Vec<ManagedFieldsEntry>> {
    hand_over(live, manager, upstream, &HAND_EDITS)
}

/// Like [`take_over`], but what people have added stays theirs.
pub fn inherit(live: &ObjectMeta, manager: &str, upstream: &[&str]) -> Option<Vec<ManagedFieldsEntry>> {
    hand_over(live, manager, upstream, &[])
}

fn hand_over(
    live: &ObjectMeta,
    manager: &str,
    upstream: &[&str],
    hands: &[&str],
) -> Option<Vec<ManagedFieldsEntry>> {
    let mut entries = live.managed_fields.clone()?;
    // Upstream's name may be as common as "manager", so it counts only until our first apply.
    let is_first = !entries.iter().any(|entry| is_apply_of(entry, manager));
    let (mut taken, mut template) = (json!({}), None);
    for entry in entries.iter_mut().filter(|entry| entry.subresource.is_none()) {
        let name = entry.manager.as_deref().unwrap_or_default();
        let (is_upstream, is_hand) = (is_first && upstream.contains(&name), hands.contains(&name));
        let Some(FieldsV1(Value::Object(set))) = &mut entry.fields_v1 else { continue };
        let (moved, left): (Map<_, _>, _) = std::mem::take(set)
            .into_iter()
            .partition(|(field, _)| is_upstream || is_hand && field != "f:metadata");
        *set = left;
        if !moved.is_empty() {
            union(&mut taken, moved.into());
            template = Some(entry.clone());
        }
    }
    let template = template?;
    if let Some(index) = entries.iter().position(|entry| is_apply_of(entry, manager)) {
        union(&mut taken, entries.remove(index).fields_v1.map_or(Value::Null, |set| set.0));
    }
    entries.retain(|entry| entry.fields_v1.as_ref().is_some_and(|set| set.0 != json!({})));
    entries.push(ManagedFieldsEntry {
        manager: Some(manager.to_owned()),
        operation: Some("Apply".to_owned()),
        fields_v1: Some(FieldsV1(taken)),
        ..template
    });
    Some(entries)
}

fn is_apply_of(entry: &ManagedFieldsEntry, manager: &str) -> bool {
    entry.manager.as_deref() == Some(manager)
        && entry.operation.as_deref() == Some("Apply")
        && entry.subresource.is_none()
}

fn union(set: &mut Value, other: Value) {
    if let (Value::Object(set), Value::Object(other)) = (set, other) {
        for (member, subset) in other {
            union(set.entry(member).or_insert_with(|| json!({})), subset);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn meta(entries: &[(&str, &str, Value)]) -> ObjectMeta {
        let entry = |(manager, operation, set): &(&str, &str, Value)| {
            json!({"manager": manager,
            "operation": operation, "fieldsV1": set})
        };
        serde_json::from_value(json!({"managedFields": entries.iter().map(entry).collect::<Vec<_>>()}))
            .unwrap()
    }

    #[test]
    fn a_field_that_we_no_longer_manage_has_drifted() {
        let applied = json!({"kind": "Service", "spec": {"ports": [{"port": 80, "name": "web"}], "ips": []}});
        let managed = |port: Value| {
            let set = json!({"f:spec": {"f:ports": {r#"k:{"port":80,"protocol":"TCP"}"#: port}}});
            all_managed(&meta(&[("us", "Apply", set)]), "us", &applied)
        };
        assert!(managed(json!({".": {}, "f:port": {}, "f:name": {}})));
        assert!(!managed(json!({".": {}, "f:port": {}})));
        assert!(!all_managed(&meta(&[("them", "Apply", json!({"f:spec": {}}))]), "us", &applied));
    }

    #[test]
    fn hand_edits_are_taken_over_except_for_metadata() {
        let edit = json!({"f:metadata": {"f:labels": {}}, "f:data": {"f:b": {}}});
        let live = meta(&[("us", "Apply", json!({"f:data": {"f:a": {}}})), ("kubectl-edit", "Update", edit)]);
        let expected = meta(&[
            ("kubectl-edit", "Update", json!({"f:metadata": {"f:labels": {}}})),
            ("us", "Apply", json!({"f:data": {"f:a": {}, "f:b": {}}})),
        ]);
        assert_eq!(take_over(&live, "us", &[]), expected.managed_fields);
        assert_eq!(take_over(&expected, "us", &[]), None);
    }

    #[test]
    fn upstreams_manager_counts_only_before_our_first_apply() {
        let (theirs, ours) = (("manager", "Update", json!({"f:a": {}})), ("us", "Apply", json!({"f:a": {}})));
        let adopted = take_over(&meta(std::slice::from_ref(&theirs)), "us", &["manager"]);
        assert_eq!(adopted, meta(std::slice::from_ref(&ours)).managed_fields);
        assert_eq!(take_over(&meta(&[theirs, ours]), "us", &["manager"]), None);
    }
}
