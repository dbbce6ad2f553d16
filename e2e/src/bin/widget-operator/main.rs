//! An operator for testing the kit and the harness. A Widget has ConfigMaps, a Secret that it refers to,
//! and an entry in an outside registry. `WIDGET_FLAW` plants a bug for the harness to find.

mod registry;

use crd_types::status::CommonStatus;
use k8s_openapi::api::core::v1::{ConfigMap, Secret};
use kube::{CustomResource, ResourceExt, api::ObjectMeta};
use operator_kit::{
    Child, Operator, Pass, Problem, Progress, Reason, Reconciler, Watch, decode::InvalidField,
};
use registry::Registry;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use std::time::Duration;

#[derive(CustomResource, Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[kube(group = "test.deckhand.dev", version = "v1", kind = "Widget", namespaced)]
#[kube(status = "WidgetStatus", category = "deckhand")]
struct WidgetSpec {
    /// "panic", "hang" and "quote" make a pass do that, and an empty one is invalid.
    text: String,
    secret: String,
    /// The names of further ConfigMaps. Its schema admits more than this type does.
    #[serde(default)]
    #[schemars(with = "crd_types::schema::FreeForm")]
    copies: Vec<String>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
struct WidgetStatus {
    #[serde(flatten)]
    common: CommonStatus,
    entry: Option<u32>,
}

#[derive(Clone, Copy, PartialEq, Eq, strum::EnumString)]
enum Flaw {
    /// Finds its entry only by the number in its status.
    TrustsStatus,
    NeverUpdates,
    AlwaysWrites,
    NeverRepairs,
    StaysStalled,
    LogsCredential,
    LogsSecret,
    CleanUpNeedsSecret,
    IgnoresUpstream,
    HidesConflicts,
}

struct Widgets<const KNOWS_UPSTREAM: bool>(Option<Flaw>);

impl<const KNOWS_UPSTREAM: bool> Reconciler for Widgets<KNOWS_UPSTREAM> {
    type Object = Widget;
    type Status = WidgetStatus;

    const FINALIZER: Option<&str> = Some("test.deckhand.dev/registry");
    const UPSTREAM_FINALIZERS: &[&str] = &["upstream.example/finalizer"];
    const UPSTREAM_MANAGERS: &[&str] = if KNOWS_UPSTREAM { &["upstream"] } else { &[] };
    const DEADLINE: Duration = Duration::from_secs(10);

    fn watches() -> Vec<Watch> {
        vec![Watch::ours::<ConfigMap>(), Watch::all::<Secret>()]
    }

    async fn reconcile(
        &self,
        widget: &Widget,
        status: &mut WidgetStatus,
        pass: &mut Pass,
    ) -> Result<Progress, Problem> {
        let has = |flaw| self.0 == Some(flaw);
        let (name, text) = (widget.name_any(), &widget.spec.text);
        if text.is_empty() || has(Flaw::StaysStalled) && status.common.condition("Stalled").is_some() {
            return Err(InvalidField::new("spec.text", "cannot be empty").into());
        }
        let token = token(widget, pass).await?;
        match text.as_str() {
            "panic" => panic!("asked to, with {token}"),
            "hang" => std::future::pending().await,
            "quote" => {
                return Err(Problem::failed(Reason::ApiError, format!("The registry refused {token}.")));
            }
            _ if has(Flaw::LogsCredential) => tracing::debug!(token, "calling the registry"),
            _ if has(Flaw::LogsSecret) => {
                tracing::debug!("{}", serde_json::json!(pass.get::<Secret>(&widget.spec.secret).await?))
            }
            _ => {}
        }

        let registry = Registry::new()?;
        let is_ours = |entry: &registry::Entry| {
            entry.name == name && (!has(Flaw::TrustsStatus) || Some(entry.id) == status.entry)
        };
        status.entry = Some(match registry.list().await?.into_iter().find(is_ours) {
            None => registry.create(&name, text).await?,
            Some(entry) if has(Flaw::NeverUpdates) || entry.text == *text && !has(Flaw::AlwaysWrites) => {
                entry.id
            }
            Some(entry) => registry.update(entry.id, text).await?,
        });

        let config_map = |name: &String| {
            let metadata = ObjectMeta { name: Some(name.clone()), ..ObjectMeta::default() };
            Child::new(&ConfigMap {
                metadata,
                data: Some([("text".to_owned(), text.clone())].into()),
                ..ConfigMap::default()
            })
        };
        let children =
            [&name].into_iter().chain(&widget.spec.copies).map(config_map).collect::<Result<_, _>>()?;
        if !(has(Flaw::NeverRepairs) && status.common.observed_generation == widget.metadata.generation) {
            pass.apply(children)
                .await
                .or_else(|problem| if has(Flaw::HidesConflicts) { Ok(false) } else { Err(problem) })?;
        }
        Ok(Progress::Ready("Registered.".to_owned()))
    }

    async fn clean_up(&self, widget: &Widget, pass: &mut Pass) -> Result<(), Problem> {
        if self.0 == Some(Flaw::CleanUpNeedsSecret) {
            token(widget, pass).await?;
        }
        let registry = Registry::new()?;
        for entry in registry.list().await?.iter().filter(|entry| entry.name == widget.name_any()) {
            registry.delete(entry.id).await?;
        }
        Ok(())
    }
}

async fn token(widget: &Widget, pass: &mut Pass) -> Result<String, Problem> {
    let token =
        pass.get::<Secret>(&widget.spec.secret).await?.and_then(|secret| secret.data?.remove("token"));
    let token = token.ok_or_else(|| Problem::waiting(Reason::MissingReference, "There is no token."))?;
    let token = String::from_utf8_lossy(&token.0).trim().to_owned();
    pass.conceal(&token);
    Ok(token)
}

fn main() -> anyhow::Result<std::process::ExitCode> {
    let flaw = std::env::var("WIDGET_FLAW").ok().map(|name| name.parse()).transpose()?;
    let operator = Operator::new("widget-operator");
    Ok(match flaw {
        Some(Flaw::IgnoresUpstream) => operator.kind(Widgets::<false>(flaw)).run(),
        _ => operator.kind(Widgets::<true>(flaw)).run(),
    })
}
