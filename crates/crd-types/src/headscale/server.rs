use super::ServerStatus;
use crate::schema::{FreeForm, KeyRef};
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
    /// release that it has, and a new one gets the newest that the operator knows. A change goes one minor
    /// release at a time, with a backup before each step.
    pub version: Option<String>,
    /// The DNS name at which clients reach the server. It gives the URL `https://<host>` and, unless
    /// only `httpRoute` is set, an Ingress.
    #[schemars(extend("format" = "hostname"))]
    pub host: Option<String>,
    /// Logs at debug level, whatever `config` says.
    #[serde(default)]
    pub debug: bool,
    /// Headscale's configuration. Keys of 0.15 and of today both work, and are translated for the running
    /// release. Credentials in it reach the pod by a Secret.
    pub config: Option<FreeForm>,
    /// Takes the credentials of `config` from Secrets. A changed value restarts the server once.
    pub secret_refs: Option<SecretRefs>,
    /// The tailnet's access policy, in HuJSON. A change needs no restart. Once it has been set, the server
    /// never serves without a policy, and removing the field keeps the last one.
    pub policy: Option<Policy>,
    /// The API key that the operator keeps for itself and for a web UI.
    pub admin_key: Option<AdminKey>,
    /// How many backups from before upgrades stay on the claim; 3 if unset. An upgrade in several steps
    /// keeps all of its own until the next one.
    #[schemars(range(min = 1))]
    pub keep_backups: Option<u16>,
    /// An Ingress whose labels, annotations, class, rules and TLS are kept. The server's own paths and a
    /// TLS entry for `host` are added where it lacks them.
    pub ingress: Option<FreeForm>,
    /// Makes a Gateway API HTTPRoute for the server.
    pub http_route: Option<ServerRoute>,
    /// Publishes the admin API, `/api`, through the Ingress and the HTTPRoute. It always takes an API key.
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
    /// The Service through which clients reach the server, named `<name>-grpc`. Its type is `ClusterIP` if
    /// unset.
    pub service: Option<ServerService>,
    /// Makes the Service `<name>-stun` with only the built-in relay's UDP port, for a server that is behind
    /// an Ingress or a Gateway. Its type is `LoadBalancer` if unset.
    pub stun_service: Option<ServerService>,
    /// Headscale's own Prometheus metrics.
    pub metrics: Option<ServerMetrics>,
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
    /// The Service's type.
    #[serde(rename = "type")]
    pub type_: Option<ServiceType>,
    /// Annotations for the Service, such as a load balancer's settings.
    pub annotations: Option<BTreeMap<String, String>>,
    /// `Local` keeps clients' addresses, which STUN needs. It is the default for a load balancer that
    /// carries STUN.
    pub external_traffic_policy: Option<TrafficPolicy>,
    /// Which of the cluster's load balancers serves it. Kubernetes does not let this change.
    pub load_balancer_class: Option<String>,
    /// The IP prefixes from which the load balancer takes traffic; all if unset.
    pub load_balancer_source_ranges: Option<Vec<String>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum TrafficPolicy {
    Cluster,
    Local,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum ServiceType {
    #[default]
    ClusterIP,
    NodePort,
    LoadBalancer,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct SecretRefs {
    /// Gives `oidc.client_secret`. A line break at its end is dropped.
    pub oidc_client_secret: Option<KeyRef>,
    /// Gives `database.postgres.pass`. A line break at its end is dropped.
    pub postgres_password: Option<KeyRef>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Policy {
    /// The policy's text. Set this or `configMapKeyRef`.
    pub inline: Option<String>,
    /// A ConfigMap that holds the policy's text.
    pub config_map_key_ref: Option<KeyRef>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct AdminKey {
    /// The Secret that holds it under `api-key`; `<name>-admin-key` if unset.
    pub secret_name: Option<String>,
    /// How long each key is valid, from `1h`; `90d` if unset. It is replaced when a third of that is left.
    pub lifetime: Option<String>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ServerRoute {
    /// The Gateways to attach to.
    #[schemars(length(min = 1))]
    pub parent_refs: Vec<ParentRef>,
    /// The names to answer for; the server's `host` if unset.
    pub hostnames: Option<Vec<String>>,
    /// Labels for the HTTPRoute.
    pub labels: Option<BTreeMap<String, String>>,
    /// Annotations for the HTTPRoute.
    pub annotations: Option<BTreeMap<String, String>>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ParentRef {
    /// The Gateway's name.
    pub name: String,
    /// Its namespace; the Server's if unset.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub namespace: Option<String>,
    /// One of its listeners, by name.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub section_name: Option<String>,
    /// One of its listeners, by port.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub port: Option<u16>,
    /// For a parent that is not a Gateway, its API group.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub group: Option<String>,
    /// For a parent that is not a Gateway, its kind.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub kind: Option<String>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct ServerMetrics {
    /// Serves them at the ClusterIP Service `<name>-metrics`, through a sidecar that passes on nothing else.
    #[serde(default)]
    pub enabled: bool,
}
