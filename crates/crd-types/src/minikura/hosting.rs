//! What servers and proxies have in common.

use crate::{schema::FreeForm, status::CommonStatus};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;

pub const GAME_PORT: u16 = 25565;

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Hosting {
    /// Becomes the annotation `kubernetes.io/description` of the workload and the Service.
    pub description: Option<String>,
    /// A Secret whose key `api-key` becomes the variable `MINIKURA_API_KEY`.
    pub api_key_secret_ref: Option<String>,
    /// The port on the nodes, for the `serviceType` NodePort.
    #[schemars(range(min = 30000, max = 32767))]
    pub node_port: Option<i32>,
    /// Memory and CPU; 2048 MiB and no CPU values if unset.
    pub resources: Option<Resources>,
    /// Variables for the image. They replace the operator's of the same name.
    pub env: Option<Vec<Variable>>,
    /// An image that works like the stock one; a pinned release of that if unset.
    pub image: Option<String>,
    /// A pod template that is merged over the operator's.
    pub pod_template: Option<FreeForm>,
    /// Changes to the Service.
    pub service: Option<ServiceOptions>,
    /// Further ports of the container and the Service, such as for voice chat or Bedrock.
    pub extra_ports: Option<Vec<ExtraPort>>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Resources {
    /// The most memory, in MiB. The heap is a part of it.
    #[serde(rename = "memoryLimitMB", default = "default_memory_limit")]
    #[schemars(range(min = 256))]
    pub memory_limit: i32,
    /// The memory to reserve, in MiB; the limit if unset or larger.
    #[serde(rename = "memoryRequestMB")]
    #[schemars(range(min = 256))]
    pub memory_request: Option<i32>,
    /// The CPU to reserve, in quotes; none if empty.
    #[serde(default = "default_cpu_request")]
    pub cpu_request: String,
    /// The most CPU, in quotes; no limit if empty.
    #[serde(default = "default_cpu_limit")]
    pub cpu_limit: String,
}

pub fn default_memory_limit() -> i32 {
    2048
}

fn default_cpu_request() -> String {
    "500m".to_owned()
}

fn default_cpu_limit() -> String {
    "2".to_owned()
}

pub(super) fn default_port() -> i32 {
    GAME_PORT.into()
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct JvmFlags {
    /// Further arguments for Java, separated by spaces.
    pub opts: Option<String>,
    /// Tunes the garbage collector with Aikar's flags.
    pub use_aikar_flags: Option<bool>,
    /// Tunes it and the compiler with MeowIce's flags, which win over Aikar's.
    pub use_meow_ice_flags: Option<bool>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Jvm<const DEFAULT_PERCENT: i32> {
    /// The heap's share of the memory limit. It is cut to leave room for the rest of the JVM.
    #[serde(default = "same::<DEFAULT_PERCENT>")]
    #[schemars(range(min = 1, max = 100))]
    pub heap_percent: i32,
    #[serde(flatten)]
    pub flags: JvmFlags,
}

pub(super) fn same<const NUMBER: i32>() -> i32 {
    NUMBER
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = [
    {"rule": "!(has(self.value) && has(self.valueFrom))", "message": "set only one of value and valueFrom"},
]))]
pub struct Variable {
    /// Its name.
    pub name: String,
    /// Its value.
    pub value: Option<String>,
    /// Where its value comes from, as in a container.
    #[schemars(extend("type" = "object"))]
    pub value_from: Option<FreeForm>,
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
pub struct ServiceOptions {
    /// Its annotations, such as a load balancer's.
    pub annotations: Option<BTreeMap<String, String>>,
    /// `Local` keeps players' addresses. It is the default for a proxy's LoadBalancer.
    pub external_traffic_policy: Option<TrafficPolicy>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum TrafficPolicy {
    Cluster,
    Local,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ExtraPort {
    /// Its name, of up to 15 characters; made from the protocol and the number if unset.
    pub name: Option<String>,
    /// The port, in the container and on the Service.
    #[schemars(range(min = 1, max = 65535))]
    pub port: i32,
    /// Its protocol.
    #[serde(default)]
    pub protocol: Protocol,
    /// The port on the nodes, for the `serviceType` NodePort.
    #[schemars(range(min = 30000, max = 32767))]
    pub node_port: Option<i32>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "UPPERCASE")]
pub enum Protocol {
    #[default]
    Tcp,
    Udp,
}

/// What the operator last saw.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct GameStatus {
    #[serde(flatten)]
    pub common: CommonStatus,
    /// `Running`, `Pending`, `Stopped` or `Failed`. The Ready condition tells more.
    pub phase: Option<String>,
    /// What is wrong, if the phase is `Failed`.
    pub message: Option<String>,
    /// How many pods there are.
    pub replicas: Option<i32>,
    /// How many of them answer a ping.
    pub ready_replicas: Option<i32>,
    /// The address and port to connect to.
    pub endpoint: Option<String>,
    /// The version that the game reports.
    pub version: Option<String>,
    /// How many players are on it. It changes at most once a minute.
    pub players_online: Option<i64>,
    /// When that number last changed.
    pub players_counted_at: Option<Time>,
}
