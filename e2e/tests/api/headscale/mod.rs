mod server;
mod storage;
mod upstream;

use e2e::{Operator, PATIENCE, Subject};
use serde_json::json;

e2e::shared_checks!(subject());

/// No volume is ever provisioned here, so that is as far as a Server gets.
const SETTLED: &str = "ClaimUnbound";

fn subject() -> Subject {
    let oidc =
        json!({"issuer": "https://id.example.com", "client_id": "mesh", "client_secret": "planted-secret"});
    let pod = json!({"spec": {
        "containers": [{"name": "headscale", "envFrom": [{"secretRef": {"name": "extra"}}],
            // The API server rewrites these quantities and drops the empty list.
            "resources": {"limits": {"cpu": 1, "memory": "1024Mi"}, "requests": {"cpu": 0.5}}, "args": []}],
        "hostNetwork": false, "initContainers": [], "nodeSelector": {},
    }});
    Subject {
        operator: Operator::with_chart("headscale-operator"),
        given: vec![
            json!({"kind": "Secret", "metadata": {"name": "extra"}, "stringData": {"A": "planted-variable"}}),
        ],
        object: json!({"kind": "Server", "metadata": {"name": "mesh"}, "spec": {
            "host": "hs.example.com", "issuer": "acme", "config": {"oidc": oidc, "log_level": "warn"},
                "podTemplate": pod,
        }}),
        edited_spec: json!({
            "debug": true, "grpcServiceName": "mesh-admin",
                "service": {"type": "NodePort", "annotations": {"a": "b"}},
            "config": {"server_url": "https://hs.example.com", "derp": {"server": {"enabled": true}}},
        }),
        invalid_spec: json!({"config": {"oidc": oidc, "db_pass": ["planted-password"]}}),
        settled: SETTLED,
        credentials: &["planted"],
        varying: &[],
        left_by_upstream: Some((upstream::objects("0.29.2", true), "manager")),
        patience: PATIENCE,
    }
}
