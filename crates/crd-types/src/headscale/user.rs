use crate::status::CommonStatus;
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// Where the user belongs.
#[derive(CustomResource, Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "headscale.barpilot.io",
    version = "v1alpha1",
    kind = "Namespace",
    root = "User",
    namespaced,
    status = "UserStatus",
    shortname = "hsuser",
    shortname = "hsusers",
    category = "deckhand",
    doc = "A Headscale user of this object's name. Headscale once called its users namespaces.",
    printcolumn(name = "Server", type_ = "string", json_path = ".spec.server"),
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
pub struct UserSpec {
    /// The name of a Server in the same Kubernetes namespace.
    pub server: String,
}

/// What the operator last saw.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct UserStatus {
    #[serde(flatten)]
    pub common: CommonStatus,
    /// Whether the user exists.
    pub created: Option<bool>,
    /// Headscale's number for the user.
    pub id: Option<String>,
    /// Whether somebody else made the user, who then outlives this object.
    pub adopted: Option<bool>,
}
