use crate::status::CommonStatus;
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// Empty: a report is steered by its tracker's labels and annotations.
#[derive(CustomResource, Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "deckhand.dev",
    version = "v1alpha1",
    kind = "TrackerReport",
    shortname = "rtr",
    status = "TrackerReportStatus",
    category = "deckhand",
    doc = "What the ResourceTracker of the same name holds, and what deleting it would do. The operator writes it.",
    printcolumn(name = "Application", type_ = "string", json_path = ".status.application"),
    printcolumn(name = "Role", type_ = "string", json_path = ".status.role"),
    printcolumn(name = "Resources", type_ = "integer", json_path = ".status.counts.total"),
    printcolumn(
        name = "Ready",
        type_ = "string",
        json_path = ".status.conditions[?(@.type==\"Ready\")].status"
    ),
    printcolumn(name = "Plan", type_ = "string", json_path = ".status.plan.hash", priority = 1),
    printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp"),
    printcolumn(
        name = "Status",
        type_ = "string",
        json_path = ".status.conditions[?(@.type==\"Ready\")].message"
    )
)]
pub struct TrackerReportSpec {}

/// What the operator last saw. It never holds a value from a manifest.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct TrackerReportStatus {
    #[serde(flatten)]
    pub common: CommonStatus,
    /// The tracker's `metadata.generation` that this describes.
    pub tracker_generation: Option<i64>,
    /// The namespace and name in the tracker's labels.
    pub application: Option<String>,
    /// Its place among the trackers of that application.
    pub role: Option<Role>,
    /// Whether it is a release without KubeVela: labelled `deckhand.dev/managed`, and with no Application.
    pub managed: Option<bool>,
    /// The tracker's size as stored.
    pub size_bytes: Option<i64>,
    /// How many resources are in each state.
    pub counts: Option<Counts>,
    /// At most 100 resources, the unwell ones first. The command `inspect` shows all.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub resources: Vec<ResourceReport>,
    /// What holds up the tracker's deletion, or would; at most 20.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub blockers: Vec<String>,
    /// Risks that do not make it unready.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub warnings: Vec<Warning>,
    /// What deleting the tracker would do.
    pub plan: Option<Plan>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Role {
    Current,
    History,
    Root,
    Orphaned,
    LeftByEarlierApplication,
    Unowned,
    Unknown,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Counts {
    /// All of them.
    pub total: i32,
    /// Ready by kstatus rules, and as their manifests say.
    pub healthy: i32,
    /// On their way there, or out.
    pub progressing: i32,
    /// Failed by kstatus rules, or not applied.
    pub failed: i32,
    /// Not in the cluster.
    pub missing: i32,
    /// Different from their manifests.
    pub drifted: i32,
    /// There, without proof that they are this application's.
    pub not_ours: i32,
    /// Not readable.
    pub unknown: i32,
}

/// In the order in which they matter.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
pub enum ResourceState {
    Failed,
    NotOurs,
    Missing,
    Drifted,
    Progressing,
    Unknown,
    Healthy,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct ResourceId {
    /// The cluster, unless it is the tracker's.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub cluster: String,
    /// The API group, unless it is the core one.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub group: String,
    /// The kind.
    pub kind: String,
    /// The namespace, if the kind has them.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub namespace: String,
    /// The name.
    pub name: String,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ResourceReport {
    #[serde(flatten)]
    pub id: ResourceId,
    /// How it is.
    pub state: ResourceState,
    /// Why.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub message: String,
    /// The first five fields that differ from the manifest.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub drifted_paths: Vec<String>,
    /// The component that it belongs to.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub component: String,
    /// The trait that made it.
    #[serde(rename = "trait", default, skip_serializing_if = "String::is_empty")]
    pub trait_: String,
    /// The environment that it belongs to.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub env: String,
    /// What applied it.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub creator: String,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Warning {
    /// The risk in one word.
    pub reason: WarningReason,
    /// What is at stake, and what to do.
    pub message: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum WarningReason {
    NoCurrentTracker,
    NearSizeLimit,
    ConflictingEntries,
    EmptyRelease,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Plan {
    /// Approves this plan when put in an annotation. It changes with anything that the plan would write.
    pub hash: String,
    /// Whose rules it follows: KubeVela's while the Application lives.
    pub collector: Collector,
    /// How many resources it deletes.
    pub delete: i32,
    /// How many it keeps.
    pub keep: i32,
    /// How many cannot be read, and so hold it up.
    pub unknown: i32,
    /// At most 100 steps, deletions first. The command `plan` shows all.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub steps: Vec<PlanStep>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Collector {
    KubeVela,
    Deckhand,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct PlanStep {
    #[serde(flatten)]
    pub id: ResourceId,
    /// What happens to it.
    pub action: PlanAction,
    /// Why.
    pub why: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
pub enum PlanAction {
    Delete,
    Unknown,
    Keep,
}
