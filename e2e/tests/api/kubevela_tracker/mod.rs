//! No vela-core runs here. The tests make Applications, trackers and resources as it would.

mod observing;
mod orphans;
mod releases;
mod second_cluster;
mod shared;

use anyhow::{Context, Result, ensure};
use e2e::{HERE, Operator, PATIENCE, Rig, Rights, Subject, World, eventually};
use futures::FutureExt;
use serde_json::{Value, json};

const KUBEVELAS_FINALIZER: &str = "resourcetracker.core.oam.dev/finalizer";
const V1: &str = "ResourceTracker/the-namespace-v1";
const V2: &str = "ResourceTracker/the-namespace-v2";
const ROOT: &str = "ResourceTracker/the-namespace-v0";

fn merged(mut base: Value, more: Value) -> Value {
    match more {
        Value::Object(fields) => {
            fields.into_iter().for_each(|(name, value)| base[&name] = merged(base[&name].take(), value))
        }
        other => base = other,
    }
    base
}

fn labels(application: &str) -> Value {
    json!({"app.oam.dev/name": application, "app.oam.dev/namespace": HERE})
}

fn object(api_version: &str, kind: &str, name: &str, fields: Value) -> Value {
    merged(
        json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": name, "labels": labels("shop")}}),
        fields,
    )
}

fn config(name: &str, value: &str) -> Value {
    object("v1", "ConfigMap", name, json!({"data": {"a": value}}))
}

fn pod_template() -> Value {
    let container =
        json!({"name": "web", "image": "web:1", "resources": {"limits": {"cpu": 1, "memory": "1024Mi"}}});
    json!({"metadata": {"labels": {"app": "web"}}, "spec": {"containers": [container]}})
}

/// Nothing runs pods here, so it is healthy only with no replicas.
fn deployment(replicas: u8) -> Value {
    let spec = json!({"replicas": replicas, "selector": {"matchLabels": {"app": "web"}}, "template": pod_template()});
    object("apps/v1", "Deployment", "web", json!({"spec": spec}))
}

fn job(name: &str, spec: Value) -> Value {
    let template = merged(pod_template(), json!({"spec": {"restartPolicy": "Never"}}));
    let outside = json!({"template": template, "managedBy": "test.deckhand.dev/nobody"});
    object("batch/v1", "Job", name, json!({"spec": merged(outside, spec)}))
}

fn claim() -> Value {
    let spec = json!({"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}});
    object("v1", "PersistentVolumeClaim", "data", json!({"spec": spec}))
}

fn definition(group: &str, kind: &str, version: &str) -> Value {
    let plural = format!("{}s", kind.to_lowercase());
    let schema = json!({"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}});
    let spec = json!({"group": group, "scope": "Namespaced", "names": {"kind": kind, "plural": plural},
        "versions": [{"name": version, "served": true, "storage": true, "schema": schema}]});
    object(
        "apiextensions.k8s.io/v1",
        "CustomResourceDefinition",
        &format!("{plural}.{group}"),
        json!({"spec": spec}),
    )
}

fn entry(manifest: &Value) -> Value {
    json!({"apiVersion": manifest["apiVersion"], "kind": manifest["kind"], "name": manifest["metadata"]["name"],
        "namespace": HERE, "raw": manifest})
}

fn entry_with(manifest: &Value, more: Value) -> Value {
    merged(entry(manifest), more)
}

/// Generation 0 makes a root tracker.
fn tracker(generation: u8, entries: &[Value], metadata: Value) -> Value {
    let type_ = if generation == 0 { "root" } else { "versioned" };
    let base = json!({"name": format!("{HERE}-v{generation}"), "labels": merged(labels("shop"), json!({"test": HERE}))});
    json!({"kind": "ResourceTracker", "metadata": merged(base, metadata),
        "spec": {"type": type_, "applicationGeneration": generation, "managedResources": entries}})
}

fn kubevelas(generation: u8, entries: &[Value]) -> Value {
    tracker(generation, entries, json!({"finalizers": [KUBEVELAS_FINALIZER]}))
}

fn managed(generation: u8, entries: &[Value]) -> Value {
    tracker(generation, entries, json!({"labels": {"deckhand.dev/managed": "true"}}))
}

fn application(policies: Value) -> Value {
    json!({"kind": "Application", "metadata": {"name": "shop"}, "spec": {"components": [], "policies": policies}})
}

fn subject(values: Value, object: Value) -> Subject {
    let mode = if values["mode"] == "manage" { "manage" } else { "observe" };
    let operator = Operator {
        rights: Rights::ClusterWide(values),
        env: vec![("DECKHAND_MODE", mode), ("DECKHAND_ORPHAN_GRACE", "0s")],
        makes: &["ResourceTracker", "TrackerReport"],
        prepare: Some(|rig| {
            async {
                rig.apply_as(
                    "test",
                    &merged(
                        definition("core.oam.dev", "Application", "v1beta1"),
                        json!({"metadata": {"labels": null}}),
                    ),
                )
                .await?;
                eventually(async || rig.list("Application").await).await.map(drop)
            }
            .boxed_local()
        }),
        ..Operator::with_chart("kubevela-tracker-operator")
    };
    Subject {
        operator,
        given: Vec::new(),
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

/// With rights in the test's namespace alone, but for Namespaces and CRDs.
fn manage_mode() -> Value {
    let kinds = ["configmaps", "secrets", "services", "persistentvolumeclaims", "deployments", "jobs"];
    json!({"mode": "manage", "grants": [
        {"apiGroups": ["", "apps", "batch"], "resources": kinds, "namespaces": [HERE]},
        {"apiGroups": ["*"], "resources": ["namespaces", "customresourcedefinitions", "gadgets"]},
    ]})
}

async fn start(values: Value) -> Result<Rig> {
    Rig::running(&subject(values, kubevelas(1, &[]))).await
}

async fn create_all(world: &World, objects: &[Value]) -> Result<()> {
    for object in objects {
        world.create(object).await?;
    }
    Ok(())
}

async fn report(world: &World, tracker: &str) -> Result<Value> {
    Ok(world.get(&tracker.replace("ResourceTracker", "TrackerReport")).await?["status"].take())
}

/// Waits until `field` of each row at `pointer` in the report is as expected, by the row's name.
async fn rows(
    world: &World,
    tracker: &str,
    (pointer, field): (&str, &str),
    expected: Value,
) -> Result<Value> {
    eventually(async || {
        let report = report(world, tracker).await?;
        let rows = report.pointer(pointer).and_then(Value::as_array).into_iter().flatten();
        let name = |row: &Value| {
            ["name", "cluster"]
                .map(|part| row[part].as_str().unwrap_or_default())
                .join(" ")
                .trim()
                .replace(&world.namespace, HERE)
        };
        let found: Value = rows.map(|row| (name(row), row[field].clone())).collect();
        ensure!(found == expected, "{report:#}");
        Ok(report)
    })
    .await
}

async fn states(world: &World, tracker: &str, expected: Value) -> Result<Value> {
    rows(world, tracker, ("/resources", "state"), expected).await
}

/// Returns the plan's hash.
async fn plan(world: &World, tracker: &str, expected: Value) -> Result<String> {
    let report = rows(world, tracker, ("/plan/steps", "action"), expected).await?;
    report["plan"]["hash"].as_str().map(str::to_owned).context("there is no hash")
}

async fn approve(world: &World, tracker: &str, what: &str, hash: &str) -> Result<()> {
    world.annotate(tracker, &format!("deckhand.dev/{what}"), Some(hash)).await.map(drop)
}

async fn becomes(world: &World, id: &str, pointer: &str, expected: Value) -> Result<()> {
    eventually(async || {
        let found = world.get(id).await?.pointer(pointer).cloned().unwrap_or_default();
        ensure!(found == expected, "{id} has {found} at {pointer}");
        Ok(())
    })
    .await
}

async fn config_maps(world: &World) -> Result<Vec<String>> {
    let all = world.list("ConfigMap").await?;
    let names = all.iter().filter_map(|it| it["metadata"]["name"].as_str());
    Ok(names.filter(|name| *name != "kube-root-ca.crt").map(str::to_owned).collect())
}

/// Those to anything but reports and Events.
fn writes(rig: &Rig) -> Vec<String> {
    let mut writes = rig.operator.proxy.take_writes();
    writes.retain(|write| !write.contains("/trackerreports/") && !write.ends_with("/events"));
    writes
}
