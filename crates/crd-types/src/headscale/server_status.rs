use crate::status::CommonStatus;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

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
    /// Present if the server has its own TLS: the name that the operator asks for in the handshake.
    pub tls_server_name: Option<String>,
    /// The API key that the operator holds.
    pub admin_key: Option<AdminKeyStatus>,
    /// Present while Headscale refuses the policy in the spec.
    pub refused_policy: Option<RefusedPolicy>,
    /// The step of an upgrade that is under way, or that has failed.
    pub upgrade: Option<UpgradeStatus>,
    /// The newest backup, a folder under `backups` on the claim.
    pub last_backup: Option<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct AdminKeyStatus {
    /// The Secret that holds it under `api-key`.
    pub secret_name: String,
    /// How `headscale apikeys list` shows it.
    pub prefix: String,
    /// When it stops working, unless it is replaced before.
    pub expires_at: Time,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct RefusedPolicy {
    /// Headscale's own words.
    pub message: String,
    /// A digest of what was tried. It is tried again when that changes.
    pub attempt: String,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct UpgradeStatus {
    /// The release that the data is at.
    pub from: String,
    /// The release that this step leads to.
    pub to: String,
    /// How far the step is.
    pub phase: UpgradePhase,
    /// The step's backup, a folder under `backups` on the claim.
    pub backup: String,
    /// Why the step is being undone, or was.
    pub failure: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum UpgradePhase {
    BackingUp,
    Migrating,
    RollingBack,
    Failed,
}
