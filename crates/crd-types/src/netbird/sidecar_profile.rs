use super::LocalRef;
use crate::{
    schema::{FreeForm, LabelSelector},
    status::CommonStatus,
};
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// Which pods get a client, and how.
#[derive(CustomResource, Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "netbird.io",
    version = "v1alpha1",
    kind = "SidecarProfile",
    namespaced,
    status = "SidecarProfileStatus",
    category = "deckhand",
    doc = "Adds a NetBird client to pods of its namespace as they are created.",
    printcolumn(name = "Key", type_ = "string", json_path = ".spec.setupKeyRef.name"),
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
#[serde(rename_all = "camelCase")]
pub struct SidecarProfileSpec {
    /// The SetupKey with which the pods join.
    pub setup_key_ref: LocalRef,
    /// The pods; all of the namespace if unset or empty. Of several profiles that match, the first by name counts.
    pub pod_selector: Option<LabelSelector>,
    /// `Sidecar` starts the client before the init containers. `Container` starts it after them.
    #[serde(default)]
    pub injection_mode: InjectionMode,
    /// Further names for the pods in NetBird's DNS. The SetupKey needs `allowExtraDnsLabels`.
    #[serde(rename = "extraDNSLabels")]
    pub extra_dns_labels: Option<Vec<String>>,
    /// Fields of a container, such as `image`, `env`, `resources`, `securityContext` or a probe, that are merged
    /// over the client's.
    pub container_override: Option<FreeForm>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum InjectionMode {
    #[default]
    Sidecar,
    Container,
}

/// What the operator last saw.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct SidecarProfileStatus {
    #[serde(flatten)]
    pub common: CommonStatus,
}
