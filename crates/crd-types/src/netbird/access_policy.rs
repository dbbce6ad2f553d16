use super::GroupRef;
use crate::status::CommonStatus;
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// Who may reach what.
#[derive(CustomResource, Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "deckhand.dev",
    version = "v1alpha1",
    kind = "AccessPolicy",
    namespaced,
    status = "AccessPolicyStatus",
    category = "deckhand",
    doc = "Lets NetBird groups reach others. The chart's `accessPolicies.enabled` turns this kind on.",
    printcolumn(name = "Protocol", type_ = "string", json_path = ".spec.protocol"),
    printcolumn(name = "Ports", type_ = "string", json_path = ".spec.ports"),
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
pub struct AccessPolicySpec {
    /// The policy's name in NetBird; `<namespace>/<name>` of this object if unset.
    pub name: Option<String>,
    /// The groups that may connect.
    #[schemars(length(min = 1))]
    pub sources: Vec<GroupRef>,
    /// The groups whose machines and resources they may connect to.
    #[schemars(length(min = 1))]
    pub destinations: Vec<GroupRef>,
    /// What may pass.
    pub protocol: Protocol,
    /// For TCP and UDP: ports such as `443`, and ranges such as `8000-8100`. All if unset.
    #[schemars(length(min = 1))]
    pub ports: Option<Vec<IntOrString>>,
    /// `Bidirectional` lets the destinations connect to the sources too.
    #[serde(default)]
    pub direction: Direction,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "UPPERCASE")]
pub enum Protocol {
    Tcp,
    Udp,
    Icmp,
    #[serde(rename = "All")]
    All,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Direction {
    #[default]
    OneWay,
    Bidirectional,
}

/// What the operator last saw.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct AccessPolicyStatus {
    #[serde(flatten)]
    pub common: CommonStatus,
    /// NetBird's ID of the policy.
    #[serde(rename = "policyID")]
    pub policy_id: Option<String>,
}
