//! The Ingress: the user's own, completed with what the server needs.

use super::names::Names;
use crd_types::headscale::{IssuerKind, ServerSpec};
use k8s_openapi::api::networking::v1::*;
use kube::ResourceExt;
use operator_kit::{
    Notes,
    decode::{self, InvalidField, given},
};
use serde_json::json;

/// All that clients and browsers use in 0.23 to 0.29. An Ingress cannot deny a path, so listing the
/// others is the only portable way to keep `/api` private.
pub const CLIENT_PATHS: [&str; 13] = [
    "/apple",
    "/auth",
    "/bootstrap-dns",
    "/derp",
    "/health",
    "/key",
    "/machine",
    "/oidc",
    "/register",
    "/ts2021",
    "/verify",
    "/version",
    "/windows",
];

pub fn plan(
    spec: &ServerSpec,
    host: Option<&str>,
    names: &Names,
    notes: &mut Notes,
) -> Result<Option<Ingress>, InvalidField> {
    let (issuer, expose_api) = (given(spec.issuer.as_ref()), spec.expose_admin_api == Some(true));
    if issuer.is_none() && spec.issuer_kind.is_some() {
        notes.ignore("spec.issuerKind", "spec.issuer is not set");
    }
    let has_route = spec.http_route.is_some();
    if spec.ingress.is_none() && (host.is_none() || has_route) {
        if issuer.is_some() {
            notes.ignore("spec.issuer", "there is no Ingress");
        }
        if expose_api && !has_route {
            notes.ignore("spec.exposeAdminAPI", "there is neither an Ingress nor an HTTPRoute");
        }
        return Ok(None);
    }
    let mut ingress = users_part(spec, names, notes)?;
    let routes = ingress.spec.get_or_insert_default();
    let router = Router { service: &names.service, expose_api };
    if !expose_api {
        router.keep_api_private(routes, notes)?;
    }
    router.add_missing(routes, host);
    if routes
        .rules
        .iter()
        .flatten()
        .any(|rule| router.serves(rule) && rule.host.as_ref().is_none_or(String::is_empty))
    {
        notes.remark("A rule of the Ingress has no host, so it claims the server's paths under every name.");
    }
    if let Some(host) = host.filter(|host| !has_tls(routes, host)) {
        // The spelling is upstream's, and existing certificates are stored under it.
        let secret_name = Some(format!("{}-certificats", names.server));
        routes
            .tls
            .get_or_insert_default()
            .push(IngressTLS { hosts: Some(vec![host.to_owned()]), secret_name });
    }
    if let Some(issuer) = issuer {
        set_issuer(&mut ingress, issuer, spec.issuer_kind.unwrap_or_default(), notes)?;
    }
    Ok(Some(ingress))
}

/// The URL of the first host that leads to the server.
pub fn url(ingress: &Ingress, names: &Names) -> Option<String> {
    let (routes, router) = (ingress.spec.as_ref()?, Router { service: &names.service, expose_api: false });
    let mut hosts =
        routes.rules.iter().flatten().filter(|rule| router.serves(rule)).filter_map(|r| r.host.as_ref());
    let host = hosts.find(|host| !host.is_empty() && !host.starts_with('*'))?;
    Some(format!("{}://{host}", if has_tls(routes, host) { "https" } else { "http" }))
}

fn users_part(spec: &ServerSpec, names: &Names, notes: &mut Notes) -> Result<Ingress, InvalidField> {
    // A misplaced `tls` or `annotations` may be what was to protect the server, so nothing is skipped.
    let users: Ingress = spec
        .ingress
        .as_ref()
        .map_or_else(|| Ok(Ingress::default()), |i| decode::strict("spec.ingress", &i.0))?;
    let ours = json!({"name": names.server, "namespace": names.namespace});
    for (field, value) in json!(users.metadata).as_object().into_iter().flatten() {
        if !["labels", "annotations"].contains(&field.as_str()) && ours[field] != *value {
            notes.ignore(format!("spec.ingress.metadata.{field}"), "only labels and annotations are used");
        }
    }
    let mut metadata = names.metadata(&names.server);
    metadata.labels.get_or_insert_default().extend(users.metadata.labels.into_iter().flatten());
    metadata.annotations = users.metadata.annotations;
    Ok(Ingress { metadata, spec: users.spec, status: None })
}

fn has_tls(routes: &IngressSpec, host: &str) -> bool {
    let wildcard = host.split_once('.').map(|(_, parent)| format!("*.{parent}"));
    let mut hosts = routes.tls.iter().flatten().flat_map(|tls| tls.hosts.iter().flatten());
    hosts.any(|covered| covered == host || Some(covered) == wildcard.as_ref())
}

fn set_issuer(
    ingress: &mut Ingress,
    issuer: &str,
    kind: IssuerKind,
    notes: &mut Notes,
) -> Result<(), InvalidField> {
    const NAMESPACED: &str = "cert-manager.io/issuer";
    const CLUSTER_WIDE: &str = "cert-manager.io/cluster-issuer";
    if ingress.spec.as_ref().and_then(|routes| routes.tls.as_ref()).is_none_or(Vec::is_empty) {
        notes.ignore("spec.issuer", "there is neither spec.host nor a TLS entry in spec.ingress");
        return Ok(());
    }
    let annotations = ingress.annotations_mut();
    // Upstream ignores `issuer`, so its users have often named the same one in an annotation.
    match [NAMESPACED, CLUSTER_WIDE].into_iter().find_map(|key| Some((key, annotations.get(key)?))) {
        Some((_, named)) if named == issuer => {}
        Some((key, _)) => {
            return Err(InvalidField::new(
                "spec.issuer",
                format!("differs from {key} in spec.ingress; keep one"),
            ));
        }
        None => {
            let key = if kind == IssuerKind::Issuer { NAMESPACED } else { CLUSTER_WIDE };
            annotations.insert(key.to_owned(), issuer.to_owned());
        }
    }
    Ok(())
}

struct Router<'a> {
    service: &'a str,
    expose_api: bool,
}

impl Router<'_> {
    fn is_ours(&self, backend: &IngressBackend) -> bool {
        backend.service.as_ref().is_some_and(|service| service.name == self.service)
    }

    fn serves(&self, rule: &IngressRule) -> bool {
        rule.http.iter().flat_map(|http| &http.paths).any(|path| self.is_ours(&path.backend))
    }

    /// Routes the server's paths, except those that the user has routed.
    fn fill(&self, rule: &mut IngressRule) {
        let paths = &mut rule.http.get_or_insert_default().paths;
        let root_is_free = !paths.iter().any(|path| path.path.as_deref() == Some("/"));
        let wanted = match (self.expose_api, root_is_free) {
            (true, true) => vec!["/"],
            (true, false) => [&["/api"], &CLIENT_PATHS[..]].concat(),
            (false, _) => CLIENT_PATHS.to_vec(),
        };
        for prefix in wanted {
            if !paths.iter().any(|path| path.path.as_deref() == Some(prefix)) {
                let port = Some(ServiceBackendPort { name: Some("server".to_owned()), number: None });
                let service = Some(IngressServiceBackend { name: self.service.to_owned(), port });
                let backend = IngressBackend { service, resource: None };
                paths.push(HTTPIngressPath {
                    path: Some(prefix.to_owned()),
                    path_type: "Prefix".to_owned(),
                    backend,
                });
            }
        }
    }

    /// Completes rules without paths and the rule for `host`, and sees that some rule leads to the server.
    fn add_missing(&self, routes: &mut IngressSpec, host: Option<&str>) {
        let is_default = routes.default_backend.as_ref().is_some_and(|backend| self.is_ours(backend));
        let rules = routes.rules.get_or_insert_default();
        for rule in
            rules.iter_mut().filter(|rule| rule.http.as_ref().is_none_or(|http| http.paths.is_empty()))
        {
            self.fill(rule);
        }
        let is_served = is_default || rules.iter().any(|rule| self.serves(rule));
        match (host, rules.iter_mut().find(|rule| host.is_none() || rule.host.as_deref() == host)) {
            (None, _) if is_served => {}
            (_, Some(rule)) => self.fill(rule),
            (_, None) => self.fill(rules.push_mut(IngressRule { host: host.map(str::to_owned), http: None })),
        }
    }

    /// Narrows a catch-all of the user's to the client paths. A path under `/api` asks for it, and stays.
    fn keep_api_private(&self, routes: &mut IngressSpec, notes: &mut Notes) -> Result<(), InvalidField> {
        let rules = routes.rules.get_or_insert_default();
        let mut narrowed = routes.default_backend.take_if(|backend| self.is_ours(backend)).is_some();
        if narrowed {
            rules.push(IngressRule::default());
        }
        for (index, rule) in rules.iter_mut().enumerate() {
            let Some(http) = &mut rule.http else { continue };
            let is_catch_all = |path: &HTTPIngressPath| {
                path.path_type != "Exact"
                    && matches!(path.path.as_deref(), None | Some("" | "/" | "/*" | "/.*" | "/(.*)"))
            };
            let count = http.paths.len();
            http.paths.retain(|path| !(self.is_ours(&path.backend) && is_catch_all(path)));
            let mut ours =
                http.paths.iter().filter(|path| self.is_ours(&path.backend) && path.path_type != "Exact");
            if ours.any(|path| may_match_api(path.path.as_deref().unwrap_or_default())) {
                let why =
                    "a path to the server may match /api; write plain prefixes, or set spec.exposeAdminAPI";
                return Err(InvalidField::new(format!("spec.ingress.spec.rules[{index}]"), why));
            }
            if http.paths.len() < count {
                narrowed = true;
                self.fill(rule);
            }
        }
        if narrowed {
            notes.remark(
                "A catch-all in spec.ingress is narrowed to the clients' paths; \
                 spec.exposeAdminAPI publishes /api too.",
            );
        }
        Ok(())
    }
}

/// Some controllers read a path as a pattern, or match a prefix letter by letter.
fn may_match_api(path: &str) -> bool {
    let is_plain = path.chars().all(|c| c.is_ascii_alphanumeric() || "/-_.".contains(c));
    !path.starts_with("/api") && (!is_plain || "/api".starts_with(path))
}
