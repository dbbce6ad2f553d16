use super::{GroupRef, LocalRef};
use crate::status::CommonStatus;
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// What to expose, and through which router.
#[derive(CustomResource, Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "netbird.io",
    version = "v1alpha1",
    kind = "NetworkResource",
    namespaced,
    status = "NetworkResourceStatus",
    category = "deckhand",
    doc = "A Service, address, subnet or domain that machines reach through a NetworkRouter, once a policy lets them.",
    printcolumn(name = "Address", type_ = "string", json_path = ".status.address"),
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
#[schemars(extend("x-kubernetes-validations" = [{
    "rule": "has(self.serviceRef) != has(self.address)",
    "message": "exactly one of serviceRef and address must be set",
}]))]
pub struct NetworkResourceSpec {
    /// The router. One in another namespace must allow this one. Immutable.
    #[schemars(extend("x-kubernetes-validations" = [
        {"rule": "self == oldSelf", "message": "networkRouterRef is immutable"},
    ]))]
    pub network_router_ref: RouterRef,
    /// A Service with a cluster IP. It gets the name `<service>.<namespace>` in the router's zone.
    pub service_ref: Option<LocalRef>,
    /// Instead of a Service: an IP address, a CIDR, or a domain, which may start with `*.`.
    pub address: Option<String>,
    /// The groups that it belongs to, by which policies name it.
    pub groups: Option<Vec<GroupRef>>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct RouterRef {
    /// The NetworkRouter's name.
    pub name: String,
    /// Its namespace; this object's if empty.
    pub namespace: String,
}

/// What the operator last saw.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct NetworkResourceStatus {
    #[serde(flatten)]
    pub common: CommonStatus,
    /// NetBird's ID of the network.
    #[serde(rename = "networkID")]
    pub network_id: Option<String>,
    /// NetBird's ID of the resource.
    #[serde(rename = "resourceID")]
    pub resource_id: Option<String>,
    /// NetBird's ID of the zone that holds its DNS record.
    #[serde(rename = "dnsZoneID")]
    pub dns_zone_id: Option<String>,
    /// NetBird's ID of that record, if it was made for this object.
    #[serde(rename = "dnsRecordID")]
    pub dns_record_id: Option<String>,
    /// What is exposed.
    pub address: Option<String>,
    /// The name under which machines find it.
    pub dns_name: Option<String>,
    /// Whether the upstream operator attached it.
    pub inherited: Option<bool>,
}
