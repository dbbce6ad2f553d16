//! The client of the outside registry.

use http::Method;
use operator_kit::{Problem, Reason, metrics};
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::{Value, json};
use std::time::Instant;

#[derive(Deserialize)]
pub struct Entry {
    pub id: u32,
    pub name: String,
    pub text: String,
}

pub struct Registry(kube::Client);

impl Registry {
    pub fn new() -> Result<Self, Problem> {
        e2e::plain_client(&std::env::var("WIDGET_REGISTRY").map_err(failed)?).map(Self).map_err(failed)
    }

    pub async fn list(&self) -> Result<Vec<Entry>, Problem> {
        self.call("list", Method::GET, "/entries", Value::Null).await
    }

    pub async fn create(&self, name: &str, text: &str) -> Result<u32, Problem> {
        self.call("create", Method::POST, "/entries", json!({"name": name, "text": text})).await
    }

    pub async fn update(&self, id: u32, text: &str) -> Result<u32, Problem> {
        self.call("update", Method::PUT, &format!("/entries/{id}"), json!(text)).await
    }

    pub async fn delete(&self, id: u32) -> Result<u32, Problem> {
        self.call("delete", Method::DELETE, &format!("/entries/{id}"), Value::Null).await
    }

    async fn call<T: DeserializeOwned>(
        &self,
        operation: &'static str,
        method: Method,
        path: &str,
        body: Value,
    ) -> Result<T, Problem> {
        let request = http::Request::builder()
            .method(method)
            .uri(path)
            .body(body.to_string().into())
            .map_err(failed)?;
        let started = Instant::now();
        let reply = self.0.request(request).await;
        let status = match &reply {
            Ok(_) => Some(200),
            Err(kube::Error::Api(status)) => Some(status.code),
            Err(_) => None,
        };
        metrics::outside_call("registry", operation, status, started.elapsed());
        reply.map_err(failed)
    }
}

fn failed(error: impl std::fmt::Display) -> Problem {
    Problem::failed(Reason::ApiError, format!("Could not use the registry: {error}"))
}
