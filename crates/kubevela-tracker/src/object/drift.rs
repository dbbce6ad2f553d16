//! Compares a manifest with a live object. What the manifest does not mention is never drift.

use super::{Path, path::step_matches};
use k8s_openapi::apimachinery::pkg::api::resource::Quantity;
use operator_kit::pod::amount;
use serde_json::Value;

/// The fields that tell the items of a list apart, where others may add items or reorder them.
const LIST_KEYS: [&[&str]; 5] = [
    &["mountPath"],
    &["containerPort", "protocol"],
    &["port", "protocol"],
    &["name", "kind", "namespace"],
    &["key", "effect"],
];
/// The API server rewrites what lies in these, such as `0.5` to `500m`.
const QUANTITIES: [&str; 12] = [
    "limits",
    "requests",
    "hard",
    "capacity",
    "overhead",
    "sizeLimit",
    "divisor",
    "max",
    "min",
    "default",
    "defaultRequest",
    "target",
];
/// In these an empty string is a value. Elsewhere it asks for the default.
const TEXT_MAPS: [&str; 4] = ["data", "binaryData", "labels", "annotations"];

/// Removing one of these lifts a restriction, although its value looks like a default.
const NOT_ZERO_IF_ABSENT: [&str; 7] = [
    "allowPrivilegeEscalation",
    "automountServiceAccountToken",
    "hostUsers",
    "runAsUser",
    "runAsGroup",
    "fsGroup",
    "ttlSecondsAfterFinished",
];

pub(super) fn differences(wanted: &Value, live: &Value, ignored: &[Path]) -> Vec<Path> {
    let mut walk = Walk { ignored, path: Path::default(), found: Vec::new() };
    walk.compare(wanted, live);
    walk.found
}

struct Walk<'a> {
    ignored: &'a [Path],
    path: Path,
    found: Vec<Path>,
}

impl Walk<'_> {
    fn compare(&mut self, wanted: &Value, live: &Value) {
        if self.ignored.iter().any(|ignored| ignored.covers(&self.path)) {
            return;
        }
        let is_same = match (wanted, live) {
            (Value::Object(fields), Value::Object(_) | Value::Null) => {
                return fields.iter().for_each(|(name, value)| self.within(name.clone(), value, &live[name]));
            }
            (Value::Array(items), Value::Array(theirs))
                if list_key(items).is_some() || items.len() == theirs.len() =>
            {
                let pairs = items.iter().zip(counterparts(items, live)).enumerate();
                return pairs.for_each(|(place, (item, theirs))| match theirs {
                    Some(theirs) => self.within(place.to_string(), item, theirs),
                    None => self.within(place.to_string(), &Value::Bool(true), &Value::Null),
                });
            }
            _ => self.is_same_leaf(wanted, live),
        };
        if !is_same {
            self.found.push(self.path.clone());
        }
    }

    fn within(&mut self, step: String, wanted: &Value, live: &Value) {
        self.path.0.push(step);
        self.compare(wanted, live);
        self.path.0.pop();
    }

    fn is_same_leaf(&self, wanted: &Value, live: &Value) -> bool {
        let is_near =
            |names: &[&str]| self.path.0.iter().rev().take(2).any(|step| names.contains(&step.as_str()));
        let is_field = |names: &[&str]| self.path.0.last().is_some_and(|step| names.contains(&step.as_str()));
        let quantity = |value: &Value| {
            amount(&Quantity(value.as_str().map_or_else(|| value.to_string(), str::to_owned)))
        };
        match (wanted, live) {
            _ if wanted == live => true,
            _ if is_near(&TEXT_MAPS) => false,
            (Value::String(text), _) if text.is_empty() => live.is_null() || !is_field(&["value"]),
            // Built-in kinds leave out what is empty.
            (Value::Array(items), Value::Null) => items.is_empty(),
            (_, Value::Null) => (*wanted == false || *wanted == 0) && !is_field(&NOT_ZERO_IF_ABSENT),
            (Value::Number(wanted), Value::Number(live)) => wanted.as_f64() == live.as_f64(),
            _ => {
                is_near(&QUANTITIES) && quantity(wanted).is_some_and(|wanted| Some(wanted) == quantity(live))
            }
        }
    }
}

fn list_key(items: &[Value]) -> Option<&'static [&'static str]> {
    LIST_KEYS.into_iter().find(|key| {
        let identity = |item: &Value| {
            item.get(key[0]).map(|_| key.iter().map(|field| item[field].to_string()).collect())
        };
        let identities: Option<std::collections::BTreeSet<Vec<String>>> =
            items.iter().map(identity).collect();
        !items.is_empty() && identities.is_some_and(|distinct| distinct.len() == items.len())
    })
}

/// For each item, the live one that it stands for.
fn counterparts<'a>(items: &[Value], live: &'a Value) -> Vec<Option<&'a Value>> {
    let Some(key) = list_key(items) else { return (0..items.len()).map(|place| live.get(place)).collect() };
    let is_same = |item: &Value, theirs: &Value| {
        key.iter().all(|field| match item.get(field).filter(|value| **value != "") {
            Some(value) => *value == theirs[field],
            None => *field != "protocol" || theirs.get(field).is_none_or(|protocol| protocol == "TCP"),
        })
    };
    items.iter().map(|item| live.as_array()?.iter().find(|theirs| is_same(item, theirs))).collect()
}

/// Calls `change` with each field at a path and with its live value. A field that is then `null` is removed.
pub(super) fn edit(wanted: &mut Value, live: &Value, steps: &[String], change: fn(&mut Value, &Value)) {
    let Some((step, rest)) = steps.split_first() else { return change(wanted, live) };
    match wanted {
        Value::Object(fields) => {
            for (name, value) in fields.iter_mut().filter(|(name, _)| step_matches(step, name)) {
                edit(value, &live[name], rest, change);
            }
            fields.retain(|_, value| !value.is_null());
        }
        Value::Array(items) => {
            let theirs = counterparts(items, live);
            for (place, (item, theirs)) in items.iter_mut().zip(theirs).enumerate() {
                if step_matches(step, &place.to_string()) {
                    edit(item, theirs.unwrap_or(&Value::Null), rest, change);
                }
            }
            items.retain(|item| !item.is_null());
        }
        _ => {}
    }
}
