//! What an Application says about its trackers and resources. None of it shows in a tracker.

use crate::{
    names,
    object::Path,
    tracker::{Tracker, strings},
};
use serde_json::Value;

const ORPHAN_FINALIZER: &str = "app.oam.dev/orphan-resource";

#[derive(Debug, Default)]
pub struct Application {
    pub uid: String,
    pub generation: i64,
    pub is_paused: bool,
    pub is_terminating: bool,
    publish_version: Option<String>,
    orphans_everything: bool,
    /// Each rule with whether it orphans.
    propagation: Vec<(Selector, bool)>,
    /// `None` unless it is enabled. Each rule with the paths that KubeVela leaves alone between releases.
    apply_once: Option<Vec<(Selector, Option<Vec<Path>>)>>,
    read_only: Vec<Selector>,
}

/// What policies select by, in the order of [`SELECTOR_FIELDS`].
#[derive(Clone, Debug, Default)]
pub struct Selectable([Box<str>; 6]);

const SELECTOR_FIELDS: [&str; 6] =
    ["componentNames", "componentTypes", "oamTypes", "traitTypes", "resourceTypes", "resourceNames"];

impl Selectable {
    pub fn new(labels: &Value, kind: &str, name: &str) -> Self {
        let [component, workload, oam, trait_] =
            [names::COMPONENT, "workload.oam.dev/type", "app.oam.dev/resourceType", names::TRAIT]
                .map(|label| labels[label].as_str().unwrap_or_default());
        Self([component, workload, oam, trait_, kind, name].map(Box::from))
    }
}

#[derive(Debug)]
struct Selector([Vec<String>; 6]);

impl Selector {
    fn of(rule: &Value) -> Self {
        Self(SELECTOR_FIELDS.map(|field| strings(&rule["selector"][field])))
    }

    fn matches(&self, resource: &Selectable) -> bool {
        let mut given = self.0.iter().zip(&resource.0).filter(|(wanted, _)| !wanted.is_empty()).peekable();
        given.peek().is_some() && given.all(|(wanted, value)| wanted.iter().any(|one| **one == **value))
    }
}

impl Application {
    pub fn read(object: &Value) -> Self {
        let metadata = &object["metadata"];
        let policies = |type_: &'static str| {
            let all = object["spec"]["policies"].as_array().into_iter().flatten();
            all.filter(move |policy| policy["type"] == type_).map(|policy| &policy["properties"])
        };
        let rules =
            |type_| policies(type_).flat_map(|policy| policy["rules"].as_array().into_iter().flatten());
        let kept_paths = |rule: &Value| {
            let strategy = rule.get("strategy").filter(|strategy| strategy["affect"] != "onUpdate")?;
            Some(strings(&strategy["path"]).iter().filter_map(|path| Path::parse(path)).collect())
        };
        let is_addon = metadata["labels"].get("addons.oam.dev/name").is_some()
            && policies("apply-once").next().is_none();
        Self {
            uid: metadata["uid"].as_str().unwrap_or_default().to_owned(),
            generation: metadata["generation"].as_i64().unwrap_or_default(),
            is_paused: metadata["labels"]["controller.core.oam.dev/pause"] == "true",
            is_terminating: metadata["deletionTimestamp"].is_string(),
            publish_version: (metadata["annotations"][names::PUBLISH_VERSION].as_str().map(str::trim))
                .filter(|version| !version.is_empty())
                .map(str::to_owned),
            orphans_everything: strings(&metadata["finalizers"]).iter().any(|name| name == ORPHAN_FINALIZER),
            propagation: rules("garbage-collect")
                .filter_map(|rule| Some((Selector::of(rule), rule["propagation"].as_str()? == "orphan")))
                .collect(),
            apply_once: (is_addon || policies("apply-once").any(|policy| policy["enable"] == true))
                .then(|| rules("apply-once").map(|rule| (Selector::of(rule), kept_paths(rule))).collect()),
            read_only: rules("read-only").map(Selector::of).collect(),
        }
    }

    /// Whether the tracker is its own, and not that of an earlier Application of its name.
    pub fn owns(&self, tracker: &Tracker) -> bool {
        tracker.application_uid.as_ref().is_none_or(|uid| *uid == self.uid)
    }

    pub fn is_at(&self, tracker: &Tracker) -> bool {
        match &self.publish_version {
            Some(version) => tracker.publish_version.as_ref() == Some(version),
            None => tracker.application_generation == self.generation,
        }
    }

    pub fn orphans(&self, resource: &Selectable) -> bool {
        let rule = self.propagation.iter().find(|(selector, _)| selector.matches(resource));
        self.orphans_everything || rule.is_some_and(|(_, orphans)| *orphans)
    }

    pub fn only_reads(&self, resource: &Selectable) -> bool {
        self.read_only.iter().any(|selector| selector.matches(resource))
    }

    /// The paths whose live values win, if the resource is applied once.
    pub fn applies_once(&self, resource: &Selectable) -> Option<Vec<Path>> {
        match self.apply_once.as_deref()? {
            [] => Some(vec![Path::everything()]),
            rules => rules.iter().find(|(selector, _)| selector.matches(resource))?.1.clone(),
        }
    }
}
