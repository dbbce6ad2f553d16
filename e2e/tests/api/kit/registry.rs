//! The Widgets' outside service. Like many real ones, it lets two entries have the same name.

use axum::{
    Router,
    extract::{Path, State},
    routing::{get, put},
};
use e2e::Outside;
use futures::future::{self, BoxFuture};
use parking_lot::Mutex;
use serde_json::{Value, json};
use std::sync::Arc;

/// An entry's id is its index, and a deleted one is `null`.
#[derive(Default)]
struct Registry(Mutex<Vec<Value>>);

type Shared = State<Arc<Registry>>;

pub fn start() -> Arc<dyn Outside> {
    Arc::new(Registry::default())
}

impl Registry {
    fn entries(&self) -> Vec<Value> {
        self.0.lock().iter().filter(|entry| !entry.is_null()).cloned().collect()
    }
}

impl Outside for Registry {
    fn router(self: Arc<Self>) -> Router {
        let parse = |body: String| serde_json::from_str::<Value>(&body).unwrap_or_default();
        let list = async |State(registry): Shared| json!(registry.entries()).to_string();
        let create = async move |State(registry): Shared, body| {
            let (mut entries, mut entry) = (registry.0.lock(), parse(body));
            entry["id"] = json!(entries.len());
            entries.push_mut(entry)["id"].to_string()
        };
        let update = async move |State(registry): Shared, Path(id): Path<usize>, body| {
            registry.0.lock()[id]["text"] = parse(body);
            id.to_string()
        };
        let delete = async |State(registry): Shared, Path(id): Path<usize>| {
            registry.0.lock()[id] = Value::Null;
            id.to_string()
        };
        Router::new()
            .route("/entries", get(list).post(create))
            .route("/entries/{id}", put(update).delete(delete))
            .with_state(self)
    }

    fn state(&self) -> BoxFuture<'_, anyhow::Result<Value>> {
        let describe = |entry: &Value| format!("{} says {}", entry["name"], entry["text"]).replace('"', "");
        Box::pin(future::ok(self.entries().iter().map(describe).collect()))
    }
}
