//! The Secret with which a proxy signs what it forwards.

use crd_types::minikura::ReverseProxyServer;
use k8s_openapi::{ByteString, api::core::v1::Secret};
use kube::api::ObjectMeta;
use operator_kit::{Pass, Problem, Reason};

/// One for the namespace, so that proxies can share backends. No one object owns it, so it outlives them.
const NAME: &str = "minikura-forwarding";
const KEY: &str = "secret";

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct SecretRef {
    pub name: String,
    pub key: String,
}

impl SecretRef {
    pub fn of(proxy: &ReverseProxyServer) -> Self {
        let users = proxy.spec.forwarding.as_ref().and_then(|forwarding| forwarding.secret_ref.as_ref());
        let (name, key) = users.map_or((NAME, KEY), |users| (users.name.trim(), users.key.trim()));
        Self { name: name.to_owned(), key: key.to_owned() }
    }

    pub fn is_operators(&self) -> bool {
        self.name == NAME && self.key == KEY
    }

    /// Makes the operator's if there is none, and waits for a user's.
    pub async fn ensure(&self, pass: &Pass) -> Result<(), Problem> {
        let Self { name, key } = self;
        let secret = match pass.get::<Secret>(name).await? {
            None if self.is_operators() => Some(pass.keep(generate()?).await?),
            found => found,
        };
        let value = secret
            .and_then(|secret| secret.data?.remove(key))
            .and_then(|value| String::from_utf8(value.0).ok());
        let message = format!("Forwarding needs a text under the key {key} in Secret {name}.");
        value
            .filter(|text| !text.trim().is_empty())
            .map(drop)
            .ok_or_else(|| Problem::waiting(Reason::MissingReference, message))
    }
}

fn generate() -> Result<Secret, Problem> {
    let mut bytes = [0; 32];
    getrandom::fill(&mut bytes).map_err(|error| {
        Problem::failed(Reason::InternalError, format!("Could not make a secret: {error}."))
    })?;
    Ok(Secret {
        metadata: ObjectMeta { name: Some(NAME.to_owned()), ..ObjectMeta::default() },
        data: Some([(KEY.to_owned(), ByteString(hex::encode(bytes).into()))].into()),
        ..Secret::default()
    })
}
