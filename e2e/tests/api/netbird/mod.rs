mod account;
mod client;
mod contract;
mod groups;
mod keys;
mod limits;
mod policies;
mod profiles;
mod resources;
mod rotation;
mod routers;
mod schemas;
mod upstream;

use account::{TOKEN, items, netbird, text};
use anyhow::Result;
use e2e::{Operator, PATIENCE, Rig, Subject};
use futures::future::{LocalBoxFuture, try_join_all};
use regex::Regex;
use serde_json::{Value, json};

/// NetBird's IDs, our marks and digests, cluster IPs, loopback ports, and the webhook's certificate.
const GENERATED: &str = r#"(?x) \b[0-9a-v]{20}\b(-[0-9a-f]{8})? | \[[0-9a-f]{12,16}\] | 10\.96\.\d+\.\d+ | 127\.[\d.]+:\d+
    | "(caBundle|until-\d+\.pem|deckhand.dev/netbird-key|deckhand.dev/inputs|setup-key|expiresAt|renewsAt)":\ ".*""#;

fn object(kind: &str, name: &str, spec: Value) -> Value {
    json!({"kind": kind, "metadata": {"name": name}, "spec": spec})
}

fn group(name: &str) -> Value {
    object("Group", name, json!({"name": name}))
}

fn local(name: &str) -> Value {
    json!([{"localRef": {"name": name}}])
}

fn prepare(rig: &mut Rig) -> LocalBoxFuture<'_, Result<()>> {
    Box::pin(async {
        netbird(rig).make_zone("Production", "prod.internal").await?;
        rig.allow_privileged_pods().await
    })
}

fn subject(given: Vec<Value>, object: Value) -> Subject {
    let operator = Operator {
        env: vec![("NB_API_KEY", TOKEN), ("DECKHAND_ACCESS_POLICIES", "true")],
        outside: Some(account::start),
        outside_url_variable: Some("DECKHAND_NETBIRD_MANAGEMENT_URL"),
        makes: &["Group", "SetupKey", "PodDisruptionBudget", "MutatingWebhookConfiguration"],
        generated: Regex::new(GENERATED).ok(),
        prepare: Some(prepare),
        ..Operator::with_chart("netbird-operator")
    };
    Subject {
        operator,
        given,
        edited_spec: object["spec"].clone(),
        invalid_spec: Value::Null,
        object,
        settled: "Ready",
        credentials: &[TOKEN],
        varying: &[],
        left_by_upstream: None,
        patience: PATIENCE,
    }
}

/// For a test that creates its own objects.
async fn empty() -> Result<Rig> {
    Rig::running(&subject(Vec::new(), group("unused"))).await
}

/// Creates an object, and returns its status once that has this reason.
async fn reach(rig: &Rig, object: &Value, reason: &str) -> Result<Value> {
    rig.create(object).await?;
    let id = format!("{}/{}", text(&object["kind"]), text(&object["metadata"]["name"]));
    Ok(rig.wait_for(&id, reason).await?["status"].take())
}

async fn delete_together(rig: &Rig, ids: &[&str]) -> Result<()> {
    try_join_all(ids.iter().map(|id| rig.delete(id))).await?;
    try_join_all(ids.iter().map(|id| rig.wait_gone(id))).await.map(drop)
}

async fn status(rig: &Rig, id: &str, field: &str) -> Result<String> {
    Ok(text(&rig.get(id).await?["status"][field]).to_owned())
}

/// Forces a pass, and returns the message once the object has this reason.
async fn recheck(rig: &Rig, id: &str, reason: &str) -> Result<String> {
    rig.reconcile(id).await?;
    rig.message_for(id, reason).await
}

/// The calls to NetBird since the last look.
fn calls(rig: &Rig) -> Vec<String> {
    let titles = rig.operator.proxy.take_log().into_iter().map(|request| request.title());
    titles.filter(|title| title.contains(" /api/") && !title.contains(" /api/v1/")).collect()
}

fn writes(rig: &Rig) -> Vec<String> {
    calls(rig).into_iter().filter(|title| !title.starts_with("GET")).collect()
}

fn names(list: &Value) -> Vec<&str> {
    items(list).iter().map(|item| text(&item["name"])).collect()
}
