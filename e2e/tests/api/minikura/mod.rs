mod forwarding;
mod programs;
mod proxies;
mod servers;
mod upstream;

use anyhow::{Context, Result};
use e2e::{Operator, Outside, PATIENCE, PodState, Programs, Rig, Subject, eventually};
use futures::future::{self, BoxFuture};
use regex::Regex;
use serde_json::{Value, json};
use std::sync::Arc;

const SERVER: &str = "MinecraftServer/lobby";
const PROXY: &str = "ReverseProxyServer/edge";
/// Cluster IPs, pods' names, the forwarding secret, and the claim's UID.
const GENERATED: &str = r#"10\.96\.\d+\.\d+|pods/[\w-]+|"(secret|claimUID)": ".*""#;

/// Pods do what the tag of their game's image says.
struct Games;

impl Outside for Games {
    fn programs(self: Arc<Self>) -> Option<Arc<dyn Programs>> {
        Some(self)
    }

    fn state(&self) -> BoxFuture<'_, Result<Value>> {
        Box::pin(future::ok(Value::Null))
    }
}

impl Programs for Games {
    fn probe(&self, pod: &Value) -> PodState {
        match pod["spec"]["containers"][0]["image"].as_str().unwrap_or_default() {
            "game:slow" => PodState::Running { ready: false },
            "game:crashing" => PodState::Crashed("Error: no such version".to_owned()),
            _ => PodState::Running { ready: true },
        }
    }
}

fn object(kind: &str, name: &str, mut required: Value, spec: Value) -> Value {
    spec.as_object().into_iter().flatten().for_each(|(field, value)| required[field] = value.clone());
    json!({"kind": kind, "metadata": {"name": name}, "spec": required})
}

fn server(name: &str, spec: Value) -> Value {
    object("MinecraftServer", name, json!({"type": "STATEFUL", "jarType": "PAPER"}), spec)
}

fn proxy(name: &str, spec: Value) -> Value {
    let required = json!({"type": "VELOCITY", "externalAddress": "play.example.com", "externalPort": 25565, "serviceType": "ClusterIP"});
    object("ReverseProxyServer", name, required, spec)
}

fn api_key() -> Value {
    json!({"kind": "Secret", "metadata": {"name": "key"}, "stringData": {"api-key": "planted-key"}})
}

fn subject(given: Vec<Value>, object: Value) -> Subject {
    let operator = Operator {
        env: vec![("DECKHAND_IMAGE", "operator.invalid/a:1")],
        outside: Some(|| Arc::new(Games)),
        makes: &["StatefulSet", "NetworkPolicy"],
        generated: Regex::new(GENERATED).ok(),
        ..Operator::with_chart("minikura-operator")
    };
    Subject {
        operator,
        given,
        edited_spec: object["spec"].clone(),
        invalid_spec: Value::Null,
        object,
        settled: "Ready",
        credentials: &["planted"],
        varying: &[],
        left_by_upstream: None,
        patience: PATIENCE,
    }
}

/// With these objects, each of them Ready.
async fn running(objects: &[Value]) -> Result<Rig> {
    Rig::running(&subject(objects.to_vec(), server("unused", json!({})))).await
}

/// Waits until the text of a part of an object has, or lacks, `wanted`.
async fn shows(rig: &Rig, id: &str, pointer: &str, wanted: &str, is_there: bool) -> Result<()> {
    eventually(async || {
        let part = rig.get(id).await?.pointer(pointer).map(Value::to_string).unwrap_or_default();
        (part.contains(wanted) == is_there).then_some(()).with_context(|| format!("{id} has {part}"))
    })
    .await
}

async fn pod_uids(rig: &Rig) -> Result<Vec<Value>> {
    Ok(rig.list("Pod").await?.iter().map(|pod| pod["metadata"]["uid"].clone()).collect())
}
