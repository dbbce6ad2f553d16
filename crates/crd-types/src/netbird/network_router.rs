use crate::{schema::FreeForm, status::CommonStatus};
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;

/// The network and its routing pods.
#[derive(CustomResource, Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "netbird.io",
    version = "v1alpha1",
    kind = "NetworkRouter",
    namespaced,
    status = "NetworkRouterStatus",
    category = "deckhand",
    doc = "A NetBird network, with pods that route its traffic into the cluster.",
    printcolumn(name = "Zone", type_ = "string", json_path = ".spec.dnsZoneRef.name"),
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
pub struct NetworkRouterSpec {
    /// An existing DNS zone of NetBird, in which attached Services get their names. If unset, they get none.
    pub dns_zone_ref: Option<DnsZoneRef>,
    /// The NetBird client's image; the chart's `routingClientImage` if unset.
    pub image: Option<String>,
    /// The client's log level, such as `debug`; `info` if unset.
    pub log_level: Option<String>,
    /// Changes to the Deployment.
    pub workload_override: Option<WorkloadOverride>,
    /// The other namespaces whose NetworkResources may attach to this router, or `*` for all. They can expose
    /// whatever its pods reach.
    pub allowed_namespaces: Option<Vec<String>>,
    /// Whether Services that the upstream operator attached stay attached, although their namespace is not
    /// allowed; true if unset.
    pub keep_inherited_attachments: Option<bool>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct DnsZoneRef {
    /// The zone's name, or else its domain.
    pub name: String,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct WorkloadOverride {
    /// How many pods route.
    #[serde(default = "default_router_replicas")]
    #[schemars(range(min = 1))]
    pub replicas: i32,
    /// Labels for the Deployment and its disruption budget.
    pub labels: Option<BTreeMap<String, String>>,
    /// Annotations for the same.
    pub annotations: Option<BTreeMap<String, String>>,
    /// A pod template that is merged over the operator's, whose container is `netbird`.
    pub pod_template: Option<FreeForm>,
}

pub fn default_router_replicas() -> i32 {
    3
}

/// What the operator last saw.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct NetworkRouterStatus {
    #[serde(flatten)]
    pub common: CommonStatus,
    /// NetBird's ID of the network.
    #[serde(rename = "networkID")]
    pub network_id: Option<String>,
    /// NetBird's ID of the router in it.
    #[serde(rename = "routingPeerID")]
    pub routing_peer_id: Option<String>,
}
