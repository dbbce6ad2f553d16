//! The parts of Headscale's objects that the operator needs.

use k8s_openapi::jiff::Timestamp;
use serde::{Deserialize, Serialize, de::IgnoredAny};

/// An API key or a pre-auth key. It can be neither logged nor serialised by accident.
#[derive(Clone, Default, Deserialize)]
pub struct Credential(String);

impl Credential {
    pub fn new(text: &str) -> Self {
        Self(text.trim().to_owned())
    }

    pub fn reveal(&self) -> &str {
        &self.0
    }

    /// As much of a pre-auth key as tells it from the others, and admits nobody.
    pub fn prefix(&self) -> String {
        let length = if self.0.starts_with("hskey-auth-") { "hskey-auth-".len() + 12 } else { 10 };
        self.0.chars().take(length).collect()
    }
}

#[derive(Clone, Debug, Deserialize)]
pub struct ApiKey {
    /// From 0.28 it ends in asterisks.
    pub prefix: String,
    pub expiration: Option<Timestamp>,
}

impl ApiKey {
    pub fn start(&self) -> &str {
        self.prefix.trim_end_matches('*')
    }

    pub fn is(&self, key: &Credential) -> bool {
        !self.start().is_empty() && key.0.starts_with(self.start())
    }
}

#[derive(Clone, Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct User {
    pub id: String,
    pub name: String,
    pub created_at: Timestamp,
    #[serde(default)]
    provider: String,
}

impl User {
    /// One who logs in by OIDC may have the same name, and is somebody else.
    pub fn is_local(&self, name: &str) -> bool {
        self.name == name && self.provider != "oidc"
    }
}

#[derive(Clone, Debug, Deserialize)]
#[serde(untagged)]
pub enum Owner {
    User {
        id: String,
    },
    /// Through 0.25 a key names its user by text.
    Named(IgnoredAny),
}

#[derive(Clone, Debug, Deserialize)]
pub struct Node {
    pub user: Option<Owner>,
    pub online: bool,
    pub expiry: Option<Timestamp>,
}

#[derive(Clone, Debug, Default, Serialize)]
pub struct KeyOptions {
    pub reusable: bool,
    pub ephemeral: bool,
    pub tags: Vec<String>,
}

#[derive(Clone, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct PreAuthKey {
    pub id: String,
    /// From 0.28 a list shows only its prefix.
    pub key: Credential,
    pub user: Option<Owner>,
    pub reusable: bool,
    pub used: bool,
    /// Revoking a key sets this to the time of that.
    pub expiration: Option<Timestamp>,
    pub created_at: Option<Timestamp>,
}

impl PreAuthKey {
    pub fn is_expired(&self, now: Timestamp) -> bool {
        self.expiration.is_some_and(|expiration| expiration <= now)
    }

    /// Whether it will never admit a machine again.
    pub fn is_spent(&self, now: Timestamp) -> bool {
        self.is_expired(now) || self.used && !self.reusable
    }
}
