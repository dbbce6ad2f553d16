use super::*;
use crate::{
    fixtures::{merged, tracker},
    tracker::Kind,
};
use serde_json::{json, value::to_raw_value};

fn object(kind: &str, fields: Value) -> Value {
    merged(json!({"apiVersion": "v1", "kind": kind, "metadata": {"name": "a"}}), fields)
}

fn manifest(kind: &str, raw: &Value, ignored: Option<&str>) -> Result<Manifest, String> {
    let mut tracker = tracker("shop", 1, &[]);
    tracker.orders.ignore_paths = ignored.map(str::to_owned);
    Manifest::new(&to_raw_value(raw).unwrap(), &tracker, &Key::new(Kind::of("", ("", kind)), "ns", "a"))
}

fn drift(kind: &str, wanted: Value, live: Value, ignored: Option<&str>) -> Vec<String> {
    let mut live = object(kind, live);
    live["metadata"]["namespace"] = json!("ns");
    manifest(kind, &object(kind, wanted), ignored).unwrap().compare(&live, false).paths
}

#[test]
fn defaults_rewritten_amounts_and_injected_items_are_no_drift() {
    let wanted = json!({"status": {"a": 1}, "spec": {"hostNetwork": false, "priority": 0, "nodeName": "", "volumes": [], "affinity": null,
        "containers": [{"name": "web", "ports": [{"containerPort": 53}, {"containerPort": 53, "protocol": "UDP"}],
            "resources": {"limits": {"cpu": 1, "memory": "1024Mi"}, "requests": {"cpu": "0.5"}}}]}});
    let live = json!({"spec": {"nodeName": "n", "containers": [{"name": "mesh"}, {"name": "web", "imagePullPolicy": "Always",
        "ports": [{"containerPort": 53, "protocol": "UDP"}, {"containerPort": 53, "protocol": "TCP"}],
        "resources": {"limits": {"cpu": "1", "memory": "1Gi"}, "requests": {"cpu": "500m"}}}]}});
    assert_eq!(drift("Pod", wanted, live, None), [""; 0]);
    assert_eq!(
        drift("Secret", json!({"stringData": {"a": "b"}}), json!({"data": {"a": "Yg=="}}), None),
        [""; 0]
    );
}

#[test]
fn drift_is_named_by_paths_that_can_be_ignored() {
    let wanted = json!({"data": {"app.conf": "", "size": "1000m"},
        "spec": {"paused": false, "args": ["a"], "env": [{"name": "A", "value": "1"}, {"name": "B"}]}});
    let live = json!({"data": {"app.conf": "x", "size": "1"},
        "spec": {"paused": true, "args": ["a", "b"], "env": [{"name": "A", "value": "2"}]}});
    let rest = ["spec.args", "spec.env[0].value", "spec.env[1]", "spec.paused"];
    let mut found = drift("A", wanted.clone(), live.clone(), Some("data"));
    found.sort();
    assert_eq!(found, rest);
    assert_eq!(
        drift("A", wanted.clone(), live.clone(), Some(&rest.join(",\r\n"))),
        ["data[app.conf]", "data.size"]
    );
    assert_eq!(drift("A", wanted, live, Some("data['app.conf'], spec.*, data.size\n")), [""; 0]);
}

#[test]
fn ignored_and_autoscaled_fields_are_applied_with_their_live_values() {
    let wanted = object(
        "A",
        json!({"spec": {"replicas": 1, "list": [{"name": "a", "image": "1", "size": 1}, {"name": "new", "image": "1"}]}}),
    );
    let live = json!({"metadata": {"uid": "u", "resourceVersion": "7"},
        "spec": {"replicas": 4, "list": [{"name": "mesh", "image": "m"}, {"name": "a", "image": "2", "size": 2}]}});
    let manifest = manifest("A", &wanted, Some("spec.list[*].image")).unwrap();
    let applied = manifest.to_apply(Some(&live), true, None);
    assert_eq!(
        applied["spec"],
        json!({"replicas": 4, "list": [{"name": "a", "image": "2", "size": 1}, {"name": "new", "image": "1"}]})
    );
    assert_eq!(
        (&applied["metadata"]["uid"], &applied["metadata"]["resourceVersion"]),
        (&json!("u"), &json!("7"))
    );
    assert_eq!(manifest.to_apply(None, false, None)["spec"], wanted["spec"]);
}

#[test]
fn a_manifest_must_be_of_its_entry_and_in_shape() {
    for fields in [
        json!({"kind": "B"}),
        json!({"apiVersion": "other/v1"}),
        json!({"metadata": {"name": "b"}}),
        json!({"metadata": {"name": "a", "namespace": "kube-system"}}),
        json!({"metadata": {"name": "a", "labels": "text"}}),
        json!({"metadata": 1}),
    ] {
        assert!(manifest("A", &object("A", fields.clone()), None).is_err(), "{fields}");
    }
    assert!(manifest("A", &json!([]), None).is_err());
    for ignored in ["spec[0", "/spec/replicas"] {
        assert!(manifest("A", &object("A", json!({})), Some(ignored)).is_err());
    }
}

#[test]
fn health_follows_kstatus() {
    let condition =
        |type_, status| json!({"conditions": [{"type": type_, "status": status, "message": "private"}]});
    let pods = |all, updated| json!({"replicas": all, "updatedReplicas": updated, "readyReplicas": 2, "availableReplicas": 2});
    for (kind, status, expected) in [
        (("apps", "Deployment"), pods(2, 2), "Healthy"),
        (("apps", "Deployment"), pods(2, 1), "Progressing"),
        (("apps", "Deployment"), pods(3, 2), "Progressing"),
        (("apps", "Deployment"), merged(pods(2, 2), json!({"observedGeneration": 1})), "Progressing"),
        (("apps", "Deployment"), condition("Progressing", "False"), "Failed"),
        (("apps", "StatefulSet"), pods(2, 1), "Progressing"),
        (("apps", "StatefulSet"), pods(2, 2), "Healthy"),
        (("apps", "DaemonSet"), json!({"observedGeneration": null}), "Progressing"),
        (("batch", "Job"), json!({}), "Progressing"),
        (("batch", "Job"), condition("Complete", "True"), "Healthy"),
        (("batch", "Job"), condition("Failed", "True"), "Failed"),
        (("", "PersistentVolumeClaim"), json!({"phase": "Pending"}), "Progressing"),
        (("", "Pod"), condition("Ready", "True"), "Healthy"),
        (("a.b", "C"), json!({}), "Healthy"),
        (("a.b", "C"), condition("Ready", "False"), "Progressing"),
        (("a.b", "C"), condition("Stalled", "True"), "Failed"),
    ] {
        let status = merged(json!({"observedGeneration": 2}), status);
        let object = json!({"metadata": {"generation": 2}, "spec": {"replicas": 2}, "status": status});
        let health = format!("{:?}", Health::of(&Kind::of("", kind), &object));
        assert!(health.starts_with(expected) && !health.contains("private"), "{kind:?} {status}: {health}");
    }
}

#[test]
fn a_lifted_restriction_and_a_filled_in_variable_are_drift() {
    let wanted = json!({"allowPrivilegeEscalation": false, "env": [{"name": "A", "value": ""}, {"name": "B", "value": ""}]});
    let live = json!({"env": [{"name": "A", "value": "x"}, {"name": "B"}]});
    assert_eq!(drift("A", wanted, live, None), ["allowPrivilegeEscalation", "env[0].value"]);
}

#[test]
fn a_manifest_that_no_api_server_would_take_is_not_parsed() {
    for data in [json!("x".repeat(4 << 20)), json!(vec![0; 300_000])] {
        assert!(
            manifest("A", &object("A", json!({"data": data})), None)
                .is_err_and(|why| why.contains("too large"))
        );
    }
}
