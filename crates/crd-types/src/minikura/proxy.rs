use super::{GameStatus, Hosting, Jvm, ServiceType, default_port};
use crate::schema::{KeyRef, LabelSelector};
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;

/// The proxy to run, and where it sends players.
#[derive(CustomResource, Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "minikura.kirameki.cafe",
    version = "v1alpha1",
    kind = "ReverseProxyServer",
    shortname = "rps",
    namespaced,
    status = "ReverseProxyServerStatus",
    category = "deckhand",
    doc = "A Velocity or BungeeCord proxy, through which players join the MinecraftServers of its namespace.",
    printcolumn(name = "Type", type_ = "string", json_path = ".spec.type"),
    printcolumn(name = "Address", type_ = "string", json_path = ".spec.externalAddress"),
    printcolumn(name = "Version", type_ = "string", json_path = ".status.version"),
    printcolumn(name = "Phase", type_ = "string", json_path = ".status.phase"),
    printcolumn(name = "Ready", type_ = "integer", json_path = ".status.readyReplicas"),
    printcolumn(name = "Players", type_ = "integer", json_path = ".status.playersOnline"),
    printcolumn(name = "Endpoint", type_ = "string", json_path = ".status.endpoint", priority = 1),
    printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp"),
    printcolumn(
        name = "Status",
        type_ = "string",
        json_path = ".status.conditions[?(@.type==\"Ready\")].message"
    )
)]
#[serde(rename_all = "camelCase")]
pub struct ReverseProxyServerSpec {
    /// The proxy software.
    #[serde(rename = "type")]
    pub type_: ProxyType,
    /// The name that players use, for Minikura's plugin. Point it at `status.endpoint` yourself.
    pub external_address: String,
    /// The Service's port.
    #[schemars(range(min = 1, max = 65535))]
    pub external_port: i32,
    /// The port that the proxy binds.
    #[serde(default = "default_port")]
    #[schemars(range(min = 1, max = 65535))]
    pub listen_port: i32,
    /// How players reach it.
    #[serde(default = "load_balancer")]
    pub service_type: ServiceType,
    /// The MinecraftServers to route to, by their labels; all of the namespace if unset.
    pub backend_selector: Option<LabelSelector>,
    /// Minikura's API, such as `http://minikura-backend:3000/api`. With `pluginURL`, its plugin does the routing.
    #[serde(rename = "backendURL")]
    pub backend_url: Option<String>,
    /// URLs of plugins for Velocity, separated by commas.
    #[serde(rename = "pluginURL")]
    pub plugin_url: Option<String>,
    /// Servers that no MinecraftServer runs.
    pub external_backends: Option<Vec<ExternalBackend>>,
    /// The servers that a joining player is sent to, first to last. If unset, `lobby` and then all by name.
    pub try_order: Option<Vec<String>>,
    /// The same for players who come by a certain host name. BungeeCord takes only the first server.
    pub forced_hosts: Option<BTreeMap<String, Vec<String>>>,
    /// The text in the server list. It takes `§` codes, and also MiniMessage in Velocity or `&` codes in BungeeCord.
    pub motd: Option<String>,
    /// Expects a PROXY protocol header on each connection. Clients that send none cannot join.
    pub proxy_protocol: Option<bool>,
    /// How backends learn who a player is.
    pub forwarding: Option<Forwarding>,
    /// Settings of Java.
    pub jvm: Option<Jvm<80>>,
    #[serde(flatten)]
    pub hosting: Hosting,
}

fn load_balancer() -> ServiceType {
    ServiceType::LoadBalancer
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "UPPERCASE")]
pub enum ProxyType {
    Velocity,
    BungeeCord,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct ExternalBackend {
    /// Its name in the proxy: lower-case letters, digits, dashes and dots.
    pub name: String,
    /// Its host or IP address, with `:port` unless that is 25565.
    pub address: String,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Forwarding {
    /// `Modern` is signed, and only Velocity has it. `Legacy` is not, and you set the backends up for it. If unset,
    /// Velocity uses `Modern` unless only backends that lack it can be joined, and BungeeCord uses `None`.
    pub mode: Option<ForwardingMode>,
    /// Your own secret for `Modern`. If unset, the operator makes the Secret `minikura-forwarding`.
    pub secret_ref: Option<KeyRef>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum ForwardingMode {
    Modern,
    Legacy,
    None,
}

/// What the operator last saw.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct ReverseProxyServerStatus {
    #[serde(flatten)]
    pub game: GameStatus,
    /// The MinecraftServers that are selected.
    pub backends: Option<Vec<String>>,
    /// The forwarding that is in use: `Modern`, `Legacy` or `None`.
    pub forwarding: Option<String>,
}
