//! The Secret that delivers a key, and has the only copy of it.

use super::record::Known;
use crate::api::Credential;
use k8s_openapi::{ByteString, api::core::v1::Secret};
use kube::{ResourceExt, api::ObjectMeta};
use operator_kit::{
    Child, Problem,
    decode::InvalidField,
    names::{digest, is_object_name},
};

pub const ENTRY: &str = "setup-key";
/// Says which key the Secret holds. It is written with the key, so the two never disagree.
const LABEL: &str = "deckhand.dev/netbird-key";

pub fn secret_name(setup_key: &str) -> Result<String, InvalidField> {
    let why = "it may have 243 characters, as the Secret's name is made from it";
    Some(format!("setup-key-{setup_key}"))
        .filter(|name| is_object_name(name))
        .ok_or_else(|| InvalidField::new("metadata.name", why))
}

/// What is in the Secret.
#[derive(Clone, Debug, Default)]
pub struct Content {
    pub key: Credential,
    /// What the seal of this key in this place would be.
    pub seal: String,
    pub label: Option<Known>,
}

impl Content {
    pub fn of(secret: &Secret) -> Option<Self> {
        let key = Credential::new(&String::from_utf8_lossy(&secret.data.as_ref()?.get(ENTRY)?.0));
        let label = secret.annotations().get(LABEL).and_then(|label| serde_json::from_str(label).ok());
        Some(Self { seal: seal(&secret.namespace()?, &secret.name_any(), &key), key, label })
    }

    /// Of a key that has no seal, nothing more can be checked.
    pub fn looks_like(&self, prefix: &str) -> bool {
        let groups = self.key.reveal().split('-');
        let is_hex = |group: &str| group.bytes().all(|byte| matches!(byte, b'0'..=b'9' | b'A'..=b'F'));
        groups.clone().map(str::len).eq([8, 4, 4, 4, 12])
            && groups.clone().all(is_hex)
            && self.key.prefix() == prefix
    }
}

/// Shows that a key is whole, and that its Secret is not a copy under another name or in another namespace.
pub fn seal(namespace: &str, secret_name: &str, key: &Credential) -> String {
    digest(&(namespace, secret_name, key.reveal()))
}

pub fn plan(name: &str, known: &Known, key: &Credential) -> Result<Child, Problem> {
    let metadata = ObjectMeta {
        name: Some(name.to_owned()),
        annotations: Some([(LABEL.to_owned(), serde_json::to_string(known)?)].into()),
        ..ObjectMeta::default()
    };
    let data = [(ENTRY.to_owned(), ByteString(key.reveal().into()))];
    Child::new(&Secret { metadata, data: Some(data.into()), ..Secret::default() })
}
