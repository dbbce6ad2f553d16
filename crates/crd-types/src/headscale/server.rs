use crate::{schema::FreeForm, status::CommonStatus};
use k8s_openapi::apimachinery::pkg::api::resource::Quantity;
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;

/// The server to run.
#[derive(CustomResource, Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "headscale.barpilot.io",
    version = "v1alpha1",
    kind = "Server",
    namespaced,
    status = "ServerStatus",
    category = "deckhand",
    doc = "A Headscale control server, with its database and keys on a claim that outlives it.",
    printcolumn(name = "Version", type_ = "string", json_path = ".status.version"),
    printcolumn(
        name = "Ready",
        type_ = "string",
        json_path = ".status.conditions[?(@.type==\"Ready\")].status"
    ),
    printcolumn(
        name = "Ignored Fields",
        type_ = "string",
        json_path = ".status.conditions[?(@.type==\"IgnoredFields\")].status"
    ),
    printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp"),
    printcolumn(
        name = "Status",
        type_ = "string",
        json_path = ".status.conditions[?(@.type==\"Ready\")].message"
    )
)]
#[serde(rename_all = "camelCase")]
pub struct ServerSpec {
    /// The Headscale release, from 0.23 to 0.29, such as `0.29.2`. If unset, the server stays on the
    /// release that it has, and a new one gets the newest that the operator knows.
    pub version: Option<String>,
    /// The DNS name at which clients reach the server. It gives the URL `https://<host>` and an Ingress.
    #[schemars(extend("format" = "hostname"))]
    pub host: Option<String>,
    /// Logs at debug level, whatever `config` says.
    #[serde(default)]
    pub debug: bool,
    /// Headscale's configuration. Keys of 0.15 and of today both work, and are translated for the running
    /// release. Credentials in it reach the pod by a Secret.
    pub config: Option<FreeForm>,
    /// An Ingress whose labels, annotations, class, rules and TLS are kept. The server's own paths and a
    /// TLS entry for `host` are added where it lacks them.
    pub ingress: Option<FreeForm>,
    /// Publishes the admin API, `/api`, through the Ingress. It always takes an API key.
    #[serde(rename = "exposeAdminAPI")]
    pub expose_admin_api: Option<bool>,
    /// The cert-manager issuer of the Ingress's certificates.
    pub issuer: Option<String>,
    /// The kind of `issuer`; `Issuer` if unset.
    pub issuer_kind: Option<IssuerKind>,
    /// Makes a ClusterIP Service of this name for Headscale's gRPC API, which takes an API key.
    pub grpc_service_name: Option<String>,
    /// The image; `headscale/headscale` if unset. Without a tag or digest, the version is its tag.
    pub image: Option<String>,
    /// The claim that holds the database and keys. The operator never deletes it.
    pub storage: Option<ServerStorage>,
    /// The Service through which clients reach the server, named `<name>-grpc`.
    pub service: Option<ServerService>,
    /// A pod template, with `metadata` and `spec`, merged over the operator's as a strategic merge patch
    /// is. The server's container is named `headscale`.
    pub pod_template: Option<FreeForm>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum IssuerKind {
    #[default]
    Issuer,
    ClusterIssuer,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ServerStorage {
    /// The size to request; `1Gi` if unset. It can grow if the storage class allows that.
    pub size: Option<Quantity>,
    /// The storage class of a new claim; the cluster's default if unset, and none if empty.
    pub storage_class_name: Option<String>,
    /// A claim of yours to use instead of `<name>-data`.
    pub existing_claim: Option<String>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ServerService {
    /// The Service's type; `ClusterIP` if unset.
    #[serde(rename = "type")]
    pub type_: Option<ServiceType>,
    /// Annotations for the Service, such as a load balancer's settings.
    pub annotations: Option<BTreeMap<String, String>>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum ServiceType {
    #[default]
    ClusterIP,
    NodePort,
    LoadBalancer,
}

/// What the operator last saw.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ServerStatus {
    #[serde(flatten)]
    pub common: CommonStatus,
    /// The Headscale release that the Deployment is set to run.
    pub version: Option<String>,
    /// The URL that the server gives to clients.
    pub url: Option<String>,
    /// The Deployment that runs the server.
    pub deployment_name: Option<String>,
    /// The claim that holds the database and keys.
    pub claim_name: Option<String>,
    /// The claim, the type of database and the noise key's file with which the server was last Ready.
    /// Changing any of them needs the annotation `deckhand.dev/data-location`.
    pub data_location: Option<String>,
    /// The host and port of the Service that `grpcServiceName` asks for.
    pub grpc_address: Option<String>,
}
