//! Objects for tests, with what is required filled in.

use crate::Settings;
use crd_types::minikura::{MinecraftServer, ReverseProxyServer};
use serde_json::{Value, json};

fn object<T: serde::de::DeserializeOwned>(name: &str, mut required: Value, spec: Value) -> T {
    spec.as_object().unwrap().iter().for_each(|(field, value)| required[field] = value.clone());
    serde_json::from_value(json!({"metadata": {"name": name, "namespace": "games"}, "spec": required}))
        .unwrap()
}

pub fn server(name: &str, spec: Value) -> MinecraftServer {
    object(name, json!({"type": "STATEFUL"}), spec)
}

pub fn proxy(name: &str, spec: Value) -> ReverseProxyServer {
    object(
        name,
        json!({"type": "VELOCITY", "externalAddress": "play.example.com", "externalPort": 25565}),
        spec,
    )
}

pub fn settings() -> Settings {
    Settings { cluster_domain: "cluster.local".to_owned(), own_image: Some("operator:1".to_owned()) }
}
