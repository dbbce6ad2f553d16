//! The state of a test, in a form that is equal between runs that ended alike.

use crate::{Rig, subject::generalise, world::id_of};
use anyhow::{Result, ensure};
use serde_json::{Value, json};
use std::collections::{BTreeMap, BTreeSet};

/// The kinds that any operator may make.
const KINDS: [&str; 6] = ["ConfigMap", "Secret", "PersistentVolumeClaim", "Service", "Deployment", "Ingress"];

const GENERATED: &[&str] = &[
    "clusterIP",
    "clusterIPs",
    "creationTimestamp",
    "deckhand.dev/applied",
    "deckhand.dev/reconcile-at",
    "deckhand.dev/record",
    "deployment.kubernetes.io/revision",
    "generation",
    "healthCheckNodePort",
    "lastHandledReconcileAt",
    "lastTransitionTime",
    "managedFields",
    "nodePort",
    "observedGeneration",
    "resourceVersion",
    "uid",
];

#[derive(PartialEq)]
pub(crate) struct Snapshot(String);

impl Snapshot {
    pub async fn take(rig: &Rig) -> Result<Self> {
        let mut objects = objects(rig).await?;
        for (id, object) in &mut objects {
            if *id != rig.id {
                object["status"] = Value::Null;
            }
            strip(object, &[GENERATED, rig.subject.varying].concat());
        }
        objects.insert("outside".to_owned(), rig.outside_state().await?);
        let text = format!("{:#}\n", json!(objects));
        Ok(Self(generalise(rig.subject.operator.generated.as_ref(), &text, &rig.namespace)))
    }

    pub fn must_equal(&self, expected: &Self) -> Result<()> {
        let diff = similar::TextDiff::from_lines(&expected.0, &self.0);
        ensure!(self == expected, "the state differs:\n{}", diff.unified_diff().header("expected", "found"));
        Ok(())
    }
}

/// The subject's object and all that may be related to it, as stored, by `Kind/name`.
pub(crate) async fn objects(rig: &Rig) -> Result<BTreeMap<String, Value>> {
    let mut objects = BTreeMap::new();
    let made_by_user = rig.subject.given.iter().chain([&rig.subject.object]);
    let made = KINDS.iter().chain(rig.subject.operator.makes).copied();
    let kinds = made.chain(made_by_user.filter_map(|object| object["kind"].as_str()));
    for kind in kinds.collect::<BTreeSet<_>>() {
        objects.extend(
            rig.list(kind).await?.into_iter().map(|o| (id_of(&o["kind"], &o["metadata"]["name"]), o)),
        );
    }
    objects.remove("ConfigMap/kube-root-ca.crt");
    Ok(objects)
}

fn strip(value: &mut Value, names: &[&str]) {
    match value {
        Value::Object(fields) => {
            fields.values_mut().for_each(|field| strip(field, names));
            // UIDs salt these, so only their presence can be compared.
            for name in ["deckhand.dev/secret-inputs", "deckhand.dev/pinned-for"] {
                if let Some(digest) = fields.get_mut(name) {
                    *digest = json!("generated");
                }
            }
            let is_empty = |name: &str, field: &Value| name == "annotations" && *field == json!({});
            fields.retain(|name, field| !names.contains(&name.as_str()) && !is_empty(name, field));
        }
        Value::Array(items) => items.iter_mut().for_each(|item| strip(item, names)),
        _ => {}
    }
}
