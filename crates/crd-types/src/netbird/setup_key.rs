use super::GroupRef;
use crate::status::CommonStatus;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

const GO_DURATION: &str = r"^\+?(0|(([0-9]+(\.[0-9]*)?|\.[0-9]+)(ns|us|µs|μs|ms|s|m|h))+)$";

/// The key to issue.
#[derive(CustomResource, Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "netbird.io",
    version = "v1alpha1",
    kind = "SetupKey",
    namespaced,
    status = "SetupKeyStatus",
    category = "deckhand",
    doc = "A reusable key with which machines join NetBird, kept in the Secret `setup-key-<name>`.",
    printcolumn(name = "Used", type_ = "integer", json_path = ".status.usedTimes"),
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
#[schemars(extend("x-kubernetes-validations" = [
    {"rule": "has(self.duration) == has(oldSelf.duration)", "message": "duration is immutable"},
    {
        "rule": "!has(self.renewBefore) || has(self.duration) && duration(self.renewBefore) >= duration('2s') \
            && duration(self.renewBefore) + duration(self.renewBefore) <= duration(self.duration)",
        "message": "renewBefore must be at least 2s, and at most half of duration",
    },
]))]
pub struct SetupKeySpec {
    /// The key's name in NetBird, to which a mark is added; this object's name if unset. NetBird cannot rename
    /// a key, so a change shows on the next one.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1))]
    pub name: Option<String>,
    /// Whether its machines are removed after ten minutes offline. Immutable.
    #[schemars(extend("x-kubernetes-validations" = [
        {"rule": "self == oldSelf", "message": "ephemeral is immutable"},
    ]))]
    pub ephemeral: bool,
    /// Whether its machines may bring DNS labels of their own. Immutable.
    #[serde(default)]
    #[schemars(extend("x-kubernetes-validations" = [
        {"rule": "self == oldSelf", "message": "allowExtraDnsLabels is immutable"},
    ]))]
    pub allow_extra_dns_labels: bool,
    /// How long each key is valid, in `h`, `m` or `s`, such as `720h`; at least `10s`. If unset or `0`, for ever. Immutable.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(pattern(GO_DURATION))]
    #[schemars(extend("x-kubernetes-validations" = [
        {"rule": "self == oldSelf", "message": "duration is immutable"},
    ]))]
    pub duration: Option<String>,
    /// The groups that a machine is put in when it joins.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub auto_groups: Option<Vec<GroupRef>>,
    /// How long before its expiry a key is replaced: at most half of `duration`, and a third if unset.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(pattern(GO_DURATION), length(max = 32))]
    pub renew_before: Option<String>,
    /// How long a key stays valid after its successor is in the Secret, unless it expires first; `1h` if unset.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(pattern(GO_DURATION), length(max = 32))]
    pub overlap: Option<String>,
}

/// What the operator last saw.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct SetupKeyStatus {
    #[serde(flatten)]
    pub common: CommonStatus,
    /// NetBird's ID of the key in the Secret.
    #[serde(rename = "setupKeyID")]
    pub setup_key_id: Option<String>,
    /// The ID of the key before it, while the overlap lasts.
    #[serde(rename = "previousSetupKeyID")]
    pub previous_setup_key_id: Option<String>,
    /// The Secret that holds the key under `setup-key`.
    pub secret_name: Option<String>,
    /// When the key expires, if ever.
    pub expires_at: Option<Time>,
    /// When it will be replaced, if ever.
    pub renews_at: Option<Time>,
    /// How many machines have joined with it.
    pub used_times: Option<i64>,
    /// When a machine last joined with it.
    pub last_used_at: Option<Time>,
    /// The last value of the `deckhand.dev/rotate-at` annotation that the operator has handled.
    pub last_handled_rotate_at: Option<String>,
}
