//! An entry's `raw`, checked and put into the form in which it is compared and applied.

use super::{Path, drift};
use crate::{
    NAME,
    application::Selectable,
    names,
    tracker::{Key, Kind, Tracker, Type, key::split_api_version},
};
use base64::prelude::*;
use kube::api::ObjectMeta;
use operator_kit::{
    clip, fields,
    names::{APPLIED, digest},
};
use serde::Deserialize;
use serde_json::{Value, json, value::RawValue};

const SIZE_LIMIT: usize = 3 << 20;
/// A parsed value takes up to a hundred times the room of its text.
const VALUE_LIMIT: usize = 200_000;
const SHOWN_PATHS: usize = 5;
const PATH_LIMIT: usize = 160;
/// Starts the digest on what a root tracker applied.
const BY_ROOT: &str = "root-";
const KEPT_METADATA: [&str; 6] =
    ["name", "namespace", "labels", "annotations", "finalizers", "ownerReferences"];
/// They differ with each apply, or are the live object's own business.
const BOOKKEEPING: [&str; 7] = [
    "oam.dev/render-hash",
    "app.oam.dev/last-applied-configuration",
    "app.oam.dev/last-applied-time",
    "kubectl.kubernetes.io/last-applied-configuration",
    "deployment.kubernetes.io/revision",
    names::SHARED_BY,
    APPLIED,
];

pub struct Manifest {
    body: Value,
    pub ignored: Vec<Path>,
    pub wants_sharing: bool,
    /// Set once it is ours to apply.
    applied: Option<String>,
}

#[derive(Debug, Default)]
pub struct Comparison {
    /// Of all that went into it.
    pub digest: String,
    pub paths: Vec<String>,
    pub differs_in_spec: bool,
    /// If so, it depends on more than the object, and is made anew in each pass.
    pub is_autoscaled: bool,
    /// Whether we applied this manifest, and nobody has changed a field of it since.
    pub is_intact: bool,
    /// Whether we applied this manifest at some time.
    pub was_applied: bool,
    /// Whether this is a root tracker's manifest, and a release has applied its own since.
    pub is_overtaken: bool,
}

impl Manifest {
    /// The error completes "Its manifest …".
    pub fn new(raw: &RawValue, tracker: &Tracker, key: &Key) -> Result<Self, String> {
        if raw.get().len() > SIZE_LIMIT || raw.get().matches([',', '{']).count() > VALUE_LIMIT {
            return Err("is too large for an API server".to_owned());
        }
        let mut body: Value = serde_json::from_str(raw.get()).map_err(|_| "is nested too deeply")?;
        let text = |pointer: &str| body.pointer(pointer).and_then(Value::as_str).unwrap_or_default();
        let kind = Kind::of(&key.kind.cluster, (split_api_version(text("/apiVersion")).0, text("/kind")));
        let is_elsewhere =
            !key.namespace.is_empty() && !["", &key.namespace].contains(&text("/metadata/namespace"));
        if kind != key.kind || text("/metadata/name") != key.name || is_elsewhere {
            return Err("is of another object than the entry names".to_owned());
        }
        drop_nulls(&mut body);
        let maps = ["/metadata/labels", "/metadata/annotations"].map(|pointer| body.pointer(pointer));
        if maps.into_iter().flatten().any(|map| !map.is_object()) {
            return Err("has labels or annotations that are not a map".to_owned());
        }
        let own = body["metadata"]["annotations"][names::IGNORE_PATHS].as_str();
        let lists = own.into_iter().chain(tracker.orders.ignore_paths.as_deref()).map(Path::parse_list);
        let ignored = lists.collect::<Option<Vec<_>>>().ok_or_else(|| {
            format!(
                "or the tracker has an annotation {} that is not a list of paths such as spec.replicas",
                names::IGNORE_PATHS
            )
        })?;
        let wants_sharing = body["metadata"]["annotations"].get(names::SHARED_BY).is_some();
        normalise(&mut body, key);
        Ok(Self { body, ignored: ignored.concat(), wants_sharing, applied: None })
    }

    /// Adds the proof of ownership, and the digest by which a later pass knows it.
    pub fn claim(&mut self, tracker: &Tracker, key: &Key) {
        let metadata = &mut self.body["metadata"];
        match &tracker.group {
            Some(group) => {
                metadata["labels"][names::APP_NAME] = json!(group.name);
                metadata["labels"][names::APP_NAMESPACE] = json!(group.namespace);
            }
            None => metadata["annotations"][names::MARK] = json!(tracker.mark(key)),
        }
        let by = if tracker.type_ == Type::Root { BY_ROOT } else { "" };
        self.applied = Some(format!("{by}{}", digest(&(&self.body, self.wants_sharing, &self.ignored))));
    }

    pub fn body(&self) -> &Value {
        &self.body
    }

    pub fn version(&self) -> &str {
        split_api_version(self.body["apiVersion"].as_str().unwrap_or_default()).1
    }

    pub fn is_ours_to_apply(&self) -> bool {
        self.applied.is_some()
    }

    pub fn selectable(&self, key: &Key) -> Selectable {
        Selectable::new(&self.body["metadata"]["labels"], &key.kind.name, &key.name)
    }

    pub fn digest(&self) -> String {
        digest(&(self.applied.clone().unwrap_or_else(|| digest(&self.body)), &self.ignored))
    }

    /// Whether it matters if something scales the object.
    pub fn differs_in_replicas(&self, live: &Value) -> bool {
        self.body.pointer("/spec/replicas").is_some_and(|replicas| *replicas != live["spec"]["replicas"])
    }

    fn ignored(&self, is_autoscaled: bool) -> Vec<Path> {
        self.ignored.iter().cloned().chain(Path::parse("spec.replicas").filter(|_| is_autoscaled)).collect()
    }

    pub fn compare(&self, live: &Value, is_autoscaled: bool) -> Comparison {
        let ignored = self.ignored(is_autoscaled);
        let found = live["metadata"]["annotations"][APPLIED].as_str();
        let was_applied = found.is_some() && found == self.applied.as_deref();
        let is_comparable = live["apiVersion"] == self.body["apiVersion"];
        let mut paths =
            if is_comparable { drift::differences(&self.body, live, &ignored) } else { Vec::new() };
        let is_intact = ignored.contains(&Path::everything())
            || was_applied && self.is_as_we_left_it(live, &ignored, &paths);
        paths.retain(|_| !is_intact);
        Comparison {
            digest: self.digest(),
            differs_in_spec: paths.iter().any(|path| path.0[0] == "spec"),
            paths: paths.iter().take(SHOWN_PATHS).map(|path| clip(&path.to_string(), PATH_LIMIT)).collect(),
            is_autoscaled,
            is_intact,
            was_applied,
            is_overtaken: self.applied.as_ref().is_some_and(|ours| ours.starts_with(BY_ROOT))
                && found.is_some_and(|found| !found.starts_with(BY_ROOT)),
        }
    }

    /// A value that differs while we still manage it was changed by an admission webhook as we applied it. That is no
    /// drift, and no reason to fight. Replicas are the exception, as we apply an autoscaler's for as long as there is one.
    fn is_as_we_left_it(&self, live: &Value, ignored: &[Path], differences: &[Path]) -> bool {
        let mut enforced = self.body.clone();
        for path in ignored {
            drift::edit(&mut enforced, &Value::Null, &path.0, |field, _| *field = Value::Null);
        }
        ObjectMeta::deserialize(&live["metadata"]).is_ok_and(|meta| {
            fields::all_managed(&meta, NAME, &enforced)
                && differences.iter().all(|path| {
                    path.0 != ["spec", "replicas"] && fields::is_managed(&meta, NAME, &enforced, &path.0)
                })
        })
    }

    /// What to send. It lands only on `live` as it was read, or only where there is nothing yet.
    pub fn to_apply(&self, live: Option<&Value>, is_autoscaled: bool, sharers: Option<String>) -> Value {
        let mut body = self.body.clone();
        for (live, path) in live
            .into_iter()
            .flat_map(|live| self.ignored(is_autoscaled).into_iter().map(move |path| (live, path)))
        {
            // Leaving an ignored field out would reset it.
            drift::edit(&mut body, live, &path.0, |field, live| {
                if !live.is_null() {
                    field.clone_from(live);
                }
            });
        }
        if !body["metadata"].is_object() {
            body["metadata"] = json!({});
        }
        let metadata = &mut body["metadata"];
        metadata["annotations"][APPLIED] = json!(self.applied);
        if let Some(sharers) = sharers {
            metadata["annotations"][names::SHARED_BY] = json!(sharers);
        }
        match live {
            Some(live) => ["uid", "resourceVersion"]
                .iter()
                .for_each(|field| metadata[field] = live["metadata"][field].clone()),
            // No object has this version, and a creation does not check it.
            None => metadata["resourceVersion"] = json!("1"),
        }
        body
    }
}

fn drop_nulls(value: &mut Value) {
    match value {
        Value::Object(fields) => {
            fields.retain(|_, value| !value.is_null());
            fields.values_mut().for_each(drop_nulls);
        }
        Value::Array(items) => items.iter_mut().for_each(drop_nulls),
        _ => {}
    }
}

fn normalise(body: &mut Value, key: &Key) {
    let Value::Object(fields) = body else { return };
    fields.remove("status");
    // The controller-manager fills these in.
    if fields.contains_key("aggregationRule") {
        fields.remove("rules");
    }
    if key.kind.is(("", "Secret"))
        && let Some(Value::Object(texts)) = fields.remove("stringData")
        && let Value::Object(data) = fields.entry("data").or_insert_with(|| json!({}))
    {
        let encode =
            |value: Value| value.as_str().map(|text| json!(BASE64_STANDARD.encode(text))).unwrap_or(value);
        data.extend(texts.into_iter().map(|(name, value)| (name, encode(value))));
    }
    let Some(Value::Object(metadata)) = fields.get_mut("metadata") else { return };
    metadata.insert("namespace".to_owned(), json!(key.namespace));
    for map in metadata.values_mut().filter_map(Value::as_object_mut) {
        map.retain(|name, _| !BOOKKEEPING.contains(&name.as_str()));
    }
    metadata
        .retain(|name, value| KEPT_METADATA.contains(&name.as_str()) && *value != "" && *value != json!({}));
}
