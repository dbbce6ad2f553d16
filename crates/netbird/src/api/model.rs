//! The parts of NetBird's replies that are needed. Any list in them may be `null`.

use k8s_openapi::jiff::Timestamp;
use serde::{Deserialize, Deserializer, de::DeserializeOwned};
use serde_json::Value;

/// How much of a setup key NetBird goes on showing.
pub const PREFIX_LENGTH: usize = 5;
/// Stands in a path for the ID of the network or zone.
pub(super) const PARENT: &str = "{}";
/// The group that NetBird keeps every machine in.
pub const EVERYONE: &str = "All";

pub trait Entity: DeserializeOwned + Clone + Send + Sync + 'static {
    const KIND: &str;
    const PATH: &[&str];

    fn id(&self) -> &str;
}

macro_rules! entities {
    ($($type:ty: $kind:literal at $path:expr;)+) => {$(
        impl Entity for $type {
            const KIND: &str = $kind;
            const PATH: &[&str] = &$path;

            fn id(&self) -> &str {
                &self.id
            }
        }
    )+};
}

entities! {
    SetupKey: "setup key" at ["setup-keys"];
    Group: "group" at ["groups"];
    Network: "network" at ["networks"];
    Router: "router" at ["networks", PARENT, "routers"];
    Resource: "resource" at ["networks", PARENT, "resources"];
    Zone: "DNS zone" at ["dns", "zones"];
    DnsRecord: "DNS record" at ["dns", "zones", PARENT, "records"];
    Policy: "policy" at ["policies"];
}

#[derive(Clone, Debug, Default, Deserialize)]
pub struct SetupKey {
    pub id: String,
    pub name: String,
    #[serde(rename = "key", deserialize_with = "prefix")]
    pub prefix: String,
    #[serde(deserialize_with = "unless_never")]
    pub expires: Option<Timestamp>,
    pub valid: bool,
    /// Unlike `state`, it stays set after the expiry.
    pub revoked: bool,
    pub used_times: i64,
    #[serde(deserialize_with = "unless_never")]
    pub last_used: Option<Timestamp>,
    #[serde(deserialize_with = "nullable")]
    pub auto_groups: Vec<String>,
}

#[derive(Clone, Debug, Default, Deserialize)]
pub struct Group {
    pub id: String,
    pub name: String,
    issued: Option<String>,
    peers_count: u64,
    #[serde(default)]
    resources_count: u64,
}

impl Group {
    /// Whether NetBird or an identity provider decides its name.
    pub fn is_provided(&self) -> bool {
        self.name == EVERYONE || matches!(self.issued.as_deref(), Some("jwt" | "integration"))
    }

    pub fn is_empty(&self) -> bool {
        self.peers_count == 0 && self.resources_count == 0
    }
}

/// Both must be there, if only as `null`: what is missing here would be wiped.
#[derive(Deserialize)]
pub(super) struct Members {
    #[serde(deserialize_with = "nullable")]
    pub peers: Vec<Member>,
    #[serde(deserialize_with = "nullable")]
    pub resources: Vec<Value>,
}

#[derive(Deserialize)]
pub(super) struct Member {
    pub id: String,
}

#[derive(Clone, Debug, Deserialize)]
pub struct Network {
    pub id: String,
    pub name: String,
    #[serde(default, deserialize_with = "nullable")]
    pub description: String,
}

#[derive(Clone, Debug, Deserialize)]
pub struct Router {
    pub id: String,
    #[serde(default, deserialize_with = "nullable")]
    pub peer_groups: Vec<String>,
    pub metric: i64,
    pub masquerade: bool,
    pub enabled: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
pub struct Resource {
    pub id: String,
    pub name: String,
    #[serde(default, deserialize_with = "nullable")]
    pub description: String,
    pub address: String,
    pub enabled: bool,
    #[serde(default, deserialize_with = "sorted_ids")]
    pub groups: Vec<String>,
}

#[derive(Clone, Debug, Deserialize)]
pub struct Zone {
    pub id: String,
    pub name: String,
    pub domain: String,
    pub enabled: bool,
}

#[derive(Clone, Debug, Deserialize)]
pub struct DnsRecord {
    pub id: String,
    pub name: String,
    pub content: String,
    pub ttl: i64,
}

#[derive(Clone, Debug, Deserialize)]
pub struct Policy {
    pub id: String,
    pub name: String,
    #[serde(default, deserialize_with = "nullable")]
    pub description: String,
    pub enabled: bool,
    #[serde(default, deserialize_with = "nullable")]
    pub source_posture_checks: Vec<String>,
    #[serde(deserialize_with = "nullable")]
    pub rules: Vec<Rule>,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize, serde::Serialize)]
pub struct Rule {
    pub enabled: bool,
    pub action: String,
    pub bidirectional: bool,
    pub protocol: String,
    #[serde(default, deserialize_with = "nullable")]
    pub ports: Vec<String>,
    #[serde(default, deserialize_with = "nullable")]
    pub port_ranges: Vec<PortRange>,
    #[serde(default, deserialize_with = "sorted_ids")]
    pub sources: Vec<String>,
    #[serde(default, deserialize_with = "sorted_ids")]
    pub destinations: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize, serde::Serialize)]
pub struct PortRange {
    pub start: u16,
    pub end: u16,
}

fn nullable<'de, D: Deserializer<'de>, T: Deserialize<'de> + Default>(from: D) -> Result<T, D::Error> {
    Option::deserialize(from).map(Option::unwrap_or_default)
}

fn sorted_ids<'de, D: Deserializer<'de>>(from: D) -> Result<Vec<String>, D::Error> {
    let mut ids: Vec<_> = nullable::<D, Vec<Member>>(from)?.into_iter().map(|member| member.id).collect();
    ids.sort();
    Ok(ids)
}

fn prefix<'de, D: Deserializer<'de>>(from: D) -> Result<String, D::Error> {
    Ok(String::deserialize(from)?.chars().take(PREFIX_LENGTH).collect())
}

/// "Never" is written as a time in the year 1.
fn unless_never<'de, D: Deserializer<'de>>(from: D) -> Result<Option<Timestamp>, D::Error> {
    Ok(Option::<Timestamp>::deserialize(from)?.filter(|time| *time > Timestamp::UNIX_EPOCH))
}
