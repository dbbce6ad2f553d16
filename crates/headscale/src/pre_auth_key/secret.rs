//! The Secret that delivers a key. From 0.28 it has the only copy.

use super::terms::Terms;
use crate::api::Credential;
use k8s_openapi::{ByteString, api::core::v1::Secret};
use kube::{ResourceExt, api::ObjectMeta};
use operator_kit::{Child, Problem, names::digest};

pub const AUTH_KEY: &str = "authkey";
/// A digest of the key and its terms. It is written with the key, so the two never disagree.
const SEAL: &str = "deckhand.dev/headscale-key-seal";

pub fn plan(terms: &Terms, key: &Credential) -> Result<Child, Problem> {
    let metadata = ObjectMeta {
        name: Some(terms.secret_name.clone()),
        annotations: Some([(SEAL.to_owned(), seal(&terms.digest, key))].into()),
        ..ObjectMeta::default()
    };
    let data = [(AUTH_KEY.to_owned(), ByteString(key.reveal().into()))];
    Child::new(&Secret { metadata, data: Some(data.into()), ..Secret::default() })
}

/// Whether the Secret's key is whole, and was issued on the terms of this digest.
pub fn is_sealed(secret: &Secret, terms: &str, key: &Credential) -> bool {
    secret.annotations().get(SEAL) == Some(&seal(terms, key))
}

fn seal(terms: &str, key: &Credential) -> String {
    digest(&(key.reveal(), terms))
}
