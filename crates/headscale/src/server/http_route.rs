//! The Gateway API's HTTPRoute.

use super::{ingress::CLIENT_PATHS, names::Names, services};
use crate::config::Config;
use crd_types::headscale::ServerSpec;
use kube::{CustomResource, ResourceExt};
use operator_kit::{Child, Notes, Pass, Problem};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

/// Before Gateway API 1.2, a rule takes no more.
const MATCHES_PER_RULE: usize = 8;

#[derive(Clone, Copy, Debug, strum::IntoStaticStr)]
enum Trouble {
    RouteRefused,
}

#[derive(CustomResource, Clone, Debug, Serialize, Deserialize)]
#[kube(group = "gateway.networking.k8s.io", version = "v1", kind = "HTTPRoute", namespaced)]
#[kube(schema = "disabled", status = "Value")]
pub struct RouteSpec(Value);

pub fn plan(
    spec: &ServerSpec,
    host: Option<&str>,
    names: &Names,
    config: &Config,
    notes: &mut Notes,
) -> Option<HTTPRoute> {
    let wanted = spec.http_route.as_ref()?;
    let paths = if spec.expose_admin_api == Some(true) { &["/"] } else { &CLIENT_PATHS[..] };
    let backend = json!({"name": names.service, "port": services::web_port(config)});
    let rule = |paths: &[&str]| {
        let matches = paths.iter().map(|path| json!({"path": {"type": "PathPrefix", "value": path}}));
        json!({"matches": matches.collect::<Value>(), "backendRefs": [backend]})
    };
    let rules: Value = paths.chunks(MATCHES_PER_RULE).map(rule).collect();
    let mut route = json!({"parentRefs": wanted.parent_refs, "rules": rules});
    match (hostnames(spec), host) {
        ([], None) => {
            notes.remark("The HTTPRoute has no host name, so it claims the server's paths under every name.")
        }
        ([], Some(host)) => route["hostnames"] = json!([host]),
        (hostnames, _) => route["hostnames"] = json!(hostnames),
    }
    let mut metadata = names.metadata(&names.server);
    metadata.labels.get_or_insert_default().extend(wanted.labels.clone().unwrap_or_default());
    metadata.annotations.clone_from(&wanted.annotations);
    Some(HTTPRoute { metadata, spec: RouteSpec(route), status: None })
}

pub fn url(spec: &ServerSpec) -> Option<String> {
    hostnames(spec).iter().find(|name| !name.starts_with('*')).map(|name| format!("https://{name}"))
}

fn hostnames(spec: &ServerSpec) -> &[String] {
    spec.http_route.as_ref().and_then(|route| route.hostnames.as_deref()).unwrap_or_default()
}

pub async fn apply(pass: &mut Pass, route: Option<&HTTPRoute>) -> Result<(), Problem> {
    let Some(route) = route else { return Ok(()) };
    pass.put(&Child::new(route)?).await?;
    let live = json!(pass.get::<HTTPRoute>(&route.name_any()).await?);
    let parents = live["status"]["parents"].as_array().map(Vec::as_slice).unwrap_or_default();
    if parents.is_empty() {
        pass.notes.remark(
            "No Gateway has taken up the HTTPRoute yet. If this lasts, check spec.httpRoute.parentRefs.",
        );
    }
    for parent in parents {
        let is_refusal = |condition: &&Value| {
            condition["status"] == "False"
                && (condition["type"] == "Accepted" || condition["type"] == "ResolvedRefs")
                && condition["observedGeneration"]
                    .as_i64()
                    .is_none_or(|seen| live["metadata"]["generation"] == seen)
        };
        if let Some(refusal) = parent["conditions"].as_array().into_iter().flatten().find(is_refusal) {
            let [name, reason, why] = [&parent["parentRef"]["name"], &refusal["reason"], &refusal["message"]]
                .map(|text| text.as_str().unwrap_or_default());
            let message = format!("The Gateway {name} refuses the HTTPRoute ({reason}): {why}");
            return Err(Problem::waiting(Trouble::RouteRefused, message));
        }
    }
    Ok(())
}
