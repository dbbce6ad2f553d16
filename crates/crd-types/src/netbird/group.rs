use crate::status::CommonStatus;
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// The group to make or adopt.
#[derive(CustomResource, Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "netbird.io",
    version = "v1alpha1",
    kind = "Group",
    namespaced,
    status = "GroupStatus",
    category = "deckhand",
    doc = "A group of machines and resources in NetBird. Its members are not managed here.",
    printcolumn(name = "Group", type_ = "string", json_path = ".spec.name"),
    printcolumn(name = "Adopted", type_ = "boolean", json_path = ".status.adopted"),
    printcolumn(
        name = "Ready",
        type_ = "string",
        json_path = ".status.conditions[?(@.type==\"Ready\")].status"
    ),
    printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp"),
    printcolumn(
        name = "Status",
        type_ = "string",
        json_path = ".status.conditions[?(@.type==\"Ready\")].message"
    )
)]
pub struct GroupSpec {
    /// The group's name in NetBird. A group that has it already is adopted. A change renames the group.
    #[schemars(length(min = 1))]
    pub name: String,
}

/// What the operator last saw.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct GroupStatus {
    #[serde(flatten)]
    pub common: CommonStatus,
    /// NetBird's ID of the group.
    #[serde(rename = "groupID")]
    pub group_id: Option<String>,
    /// Whether the group was there before this object, and so outlives it.
    pub adopted: Option<bool>,
}
