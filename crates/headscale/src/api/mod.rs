//! Headscale's REST API, with the differences between 0.23 and 0.29 evened out. It knows nothing of Kubernetes.

mod connection;
mod model;
mod tls;

pub use connection::{Connection, Error};
pub use model::*;

use crate::version::Version;
use http::Method;
use k8s_openapi::jiff::Timestamp;
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use serde::{
    Deserialize,
    de::{DeserializeOwned, IgnoredAny},
};
use serde_json::{Value, json};
use std::time::Instant;

pub const NO_POLICY: &str = "acl policy not found";

type Result<T> = std::result::Result<T, Error>;

pub struct Client {
    pub version: Version,
    connection: Connection,
    key: Credential,
}

/// Replies are objects with one of these fields. One that has none is an error, never an empty list.
#[derive(Deserialize)]
struct Reply<T> {
    #[serde(alias = "apiKey", alias = "apiKeys", alias = "nodes", alias = "policy")]
    #[serde(alias = "preAuthKey", alias = "preAuthKeys", alias = "user", alias = "users")]
    content: T,
}

impl Client {
    pub fn new(connection: Connection, version: Version) -> Self {
        Self { version, connection, key: Credential::default() }
    }

    pub fn use_key(&mut self, key: Credential) {
        self.key = key;
    }

    pub async fn api_keys(&mut self) -> Result<Vec<ApiKey>> {
        self.get("list_api_keys", "apikey").await
    }

    pub async fn create_api_key(&mut self, expiration: Timestamp) -> Result<Credential> {
        self.post("create_api_key", "apikey", json!({"expiration": expiration})).await
    }

    pub async fn delete_api_key(&mut self, key: &ApiKey) -> Result<()> {
        self.command("delete_api_key", Method::DELETE, &format!("apikey/{}", escape(key.start())), None).await
    }

    pub async fn users(&mut self) -> Result<Vec<User>> {
        self.get("list_users", "user").await
    }

    pub async fn create_user(&mut self, name: &str) -> Result<User> {
        self.post("create_user", "user", json!({"name": name})).await
    }

    pub async fn delete_user(&mut self, user: &User) -> Result<()> {
        let handle = if self.version.minor() < 24 { &user.name } else { &user.id };
        self.command("delete_user", Method::DELETE, &format!("user/{}", escape(handle)), None).await
    }

    pub async fn nodes(&mut self) -> Result<Vec<Node>> {
        self.get("list_nodes", "node").await
    }

    pub async fn pre_auth_keys(&mut self, user: &User) -> Result<Vec<PreAuthKey>> {
        let path = format!("preauthkey?user={}", escape(self.key_owner(user)));
        let mut keys: Vec<PreAuthKey> = self.get("list_pre_auth_keys", &path).await?;
        // From 0.28 the list has everybody's.
        if self.version.minor() >= 28 {
            keys.retain(|key| matches!(&key.user, Some(Owner::User { id }) if *id == user.id));
        }
        Ok(keys)
    }

    pub async fn create_pre_auth_key(
        &mut self,
        user: &User,
        options: &KeyOptions,
        expiration: Timestamp,
    ) -> Result<PreAuthKey> {
        let KeyOptions { reusable, ephemeral, tags } = options;
        let request = json!({"user": self.key_owner(user), "reusable": reusable, "ephemeral": ephemeral,
            "aclTags": tags, "expiration": expiration});
        self.post("create_pre_auth_key", "preauthkey", request).await
    }

    pub async fn expire_pre_auth_key(&mut self, user: &User, key: &PreAuthKey) -> Result<()> {
        let request = match self.version.minor() {
            28.. => json!({"id": key.id}),
            _ => json!({"user": self.key_owner(user), "key": key.key.reveal()}),
        };
        self.command("expire_pre_auth_key", Method::POST, "preauthkey/expire", Some(request)).await
    }

    pub async fn policy(&mut self) -> Result<Option<String>> {
        match self.get("get_policy", "policy").await {
            Err(error) if error.says(&[NO_POLICY]) => Ok(None),
            other => other.map(Some),
        }
    }

    pub async fn set_policy(&mut self, policy: &str) -> Result<()> {
        self.command("set_policy", Method::PUT, "policy", Some(json!({"policy": policy}))).await
    }

    fn key_owner<'a>(&self, user: &'a User) -> &'a str {
        if self.version.minor() < 26 { &user.name } else { &user.id }
    }

    async fn get<T: DeserializeOwned>(&mut self, operation: &'static str, path: &str) -> Result<T> {
        Ok(self.call::<Reply<T>>(operation, Method::GET, path, None).await?.content)
    }

    async fn post<T: DeserializeOwned>(
        &mut self,
        operation: &'static str,
        path: &str,
        body: Value,
    ) -> Result<T> {
        Ok(self.call::<Reply<T>>(operation, Method::POST, path, Some(body)).await?.content)
    }

    async fn command(
        &mut self,
        operation: &'static str,
        method: Method,
        path: &str,
        body: Option<Value>,
    ) -> Result<()> {
        self.call::<IgnoredAny>(operation, method, path, body).await.map(drop)
    }

    async fn call<T: DeserializeOwned>(
        &mut self,
        operation: &'static str,
        method: Method,
        path: &str,
        body: Option<Value>,
    ) -> Result<T> {
        let request = http::Request::builder()
            .method(method)
            .uri(format!("/api/v1/{path}"))
            .header(http::header::AUTHORIZATION, format!("Bearer {}", self.key.reveal()))
            .body(body.map(|body| body.to_string()).unwrap_or_default())
            // Only the key can be unfit for a request.
            .map_err(|_| Error::Unauthorized)?;
        let started = Instant::now();
        let reply = self.connection.send(request).await;
        let status = reply.as_ref().ok().map(|reply| reply.status().as_u16());
        operator_kit::metrics::outside_call("headscale", operation, status, started.elapsed());
        decode(operation, &reply?)
    }
}

fn escape(text: &str) -> String {
    utf8_percent_encode(text, NON_ALPHANUMERIC).to_string()
}

fn decode<T: DeserializeOwned>(
    operation: &'static str,
    reply: &http::Response<impl AsRef<[u8]>>,
) -> Result<T> {
    #[derive(Deserialize)]
    struct Failure {
        message: String,
    }
    let (status, body) = (reply.status().as_u16(), reply.body().as_ref());
    // serde's own message may quote a key.
    let garbled = |_| Error::Garbled { operation, status };
    match status {
        200 => serde_json::from_slice(body).map_err(garbled),
        401 => Err(Error::Unauthorized),
        // Through 0.26, for a key that it does not know.
        500 if body.trim_ascii() == b"Unauthorized" => Err(Error::Unauthorized),
        _ => {
            let message = serde_json::from_slice::<Failure>(body).map_err(garbled)?.message;
            Err(Error::Refused { operation, message: message.chars().take(2000).collect() })
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn users(status: u16, body: &str) -> Result<usize> {
        let reply = http::Response::builder().status(status).body(body).unwrap();
        decode::<Reply<Vec<User>>>("list_users", &reply).map(|reply| reply.content.len())
    }

    #[test]
    fn only_a_list_that_is_there_is_empty() {
        assert_eq!(users(200, r#"{"users": []}"#), Ok(0));
        for (status, body) in [(200, "{}"), (200, r#"{"users": "hskey-secret"}"#), (502, "<html>"), (500, "")]
        {
            assert_eq!(users(status, body), Err(Error::Garbled { operation: "list_users", status }));
        }
    }

    #[test]
    fn an_unknown_key_is_told_from_other_failures() {
        assert_eq!(users(401, "Unauthorized"), Err(Error::Unauthorized));
        assert_eq!(users(500, "Unauthorized"), Err(Error::Unauthorized));
        assert!(users(500, r#"{"code": 2, "message": "database is locked"}"#).unwrap_err().says(&["locked"]));
    }
}
