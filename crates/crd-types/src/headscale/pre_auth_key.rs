use crate::status::CommonStatus;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// The key to issue. Changing any field but `renewBefore` replaces the key and revokes the old one.
#[derive(CustomResource, Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "headscale.barpilot.io",
    version = "v1alpha1",
    kind = "PreAuthKey",
    namespaced,
    status = "PreAuthKeyStatus",
    category = "deckhand",
    doc = "A key with which machines join the tailnet without logging in, kept in a Secret of its own.",
    printcolumn(name = "User", type_ = "string", json_path = ".spec.namespace"),
    printcolumn(name = "Used", type_ = "boolean", json_path = ".status.used"),
    printcolumn(name = "Expires", type_ = "string", json_path = ".status.expiresAt"),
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
pub struct PreAuthKeySpec {
    /// The user whose key it is: the name of a Namespace object of this API group, beside this one.
    pub namespace: String,
    /// Whether more than one machine can join with it.
    #[serde(default)]
    pub reusable: bool,
    /// Whether its machines are removed once they have been offline for a while.
    #[serde(default)]
    pub ephemeral: bool,
    /// How long it is valid, such as `30m` or `90d`; one hour if empty.
    pub duration: Option<String>,
    /// Tags for its machines, such as `tag:server`.
    pub tags: Option<Vec<String>>,
    /// The Secret that holds it under `authkey`; named like this object if unset.
    pub secret_name: Option<String>,
    /// Puts a new key into the Secret this long before the old one expires. If unset, a key that is used up
    /// or expired is not replaced.
    pub renew_before: Option<String>,
}

/// What the operator last saw.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct PreAuthKeyStatus {
    #[serde(flatten)]
    pub common: CommonStatus,
    /// Headscale's number for the key.
    pub id: Option<String>,
    /// The start of the key, by which to find it in `headscale preauthkeys list`. It admits nobody.
    pub key: Option<String>,
    /// The Secret that holds the key under `authkey`.
    pub secret_name: Option<String>,
    /// Whether a machine has joined with it. Headscale may not mark a reusable key so.
    pub used: Option<bool>,
    /// Whether it has run out, or was revoked.
    pub expired: Option<bool>,
    /// When it was issued, written like `2022-06-01 12:00:00 +0000 UTC`.
    pub created_at: Option<String>,
    /// When it runs out, written like `createdAt`.
    pub expiration: Option<String>,
    /// The same in RFC 3339.
    pub expires_at: Option<Time>,
    /// A digest of the spec for which it was issued.
    pub terms: Option<String>,
}
