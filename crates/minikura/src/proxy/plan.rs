//! From a proxy's spec to its objects. No I/O.

use super::{config, routing::Routing};
use crate::{
    Settings,
    forwarding::{SecretRef, chosen_mode},
    helper,
    hosting::{Exposure, GamePod, Java, Probing, Variables, mount},
    names::{Names, word},
};
use crd_types::minikura::{
    ForwardingMode, ProxyType, ReverseProxyServer, ReverseProxyServerSpec, ServiceType, TrafficPolicy,
};
use k8s_openapi::api::core::v1::{ConfigMap, PodTemplateSpec};
use operator_kit::{
    Child, Notes, Problem, Reason,
    decode::{InvalidField, given},
};
use serde_json::json;

const IMAGE: &str = "itzg/mc-proxy:2026.7.0-java25";

pub struct Plan {
    pub config_map: Child,
    pub service: Child,
    pub template: PodTemplateSpec,
}

impl Plan {
    pub fn new(
        proxy: &ReverseProxyServer,
        names: &Names,
        service: &str,
        routing: &Routing,
        secret: Option<&SecretRef>,
        settings: &Settings,
        notes: &mut Notes,
    ) -> Result<Self, Problem> {
        let (spec, type_) = (&proxy.spec, word(proxy.spec.type_));
        if spec.type_ == ProxyType::BungeeCord && chosen_mode(proxy) == Some(ForwardingMode::Modern) {
            return Err(InvalidField::new("spec.forwarding.mode", "only Velocity has Modern").into());
        }
        if secret.is_none() && !SecretRef::of(proxy).is_operators() {
            notes.ignore("spec.forwarding.secretRef", "only Modern forwarding has a secret");
        }
        let pod = GamePod {
            hosting: &spec.hosting,
            names,
            container: "proxy",
            stock_image: IMAGE.to_owned(),
            task: vec!["proxy", &type_],
            port: spec.listen_port,
            probing: probing(spec),
            env: variables(spec, secret.is_some(), notes)?.finish(&spec.hosting, notes)?,
            secret,
            mounts: vec![mount("server", helper::PROXY_HOME)],
            volumes: vec![json!({"name": "server", "emptyDir": {}})],
            grace_seconds: 30,
        };
        let file = config::render(spec, routing).map_err(|error| {
            Problem::failed(Reason::InternalError, format!("Could not write the configuration: {error}"))
        })?;
        let data = [
            ("proxy-type", type_.clone()),
            ("external-address", spec.external_address.trim().to_owned()),
            (config::file_name(spec.type_), file),
        ];
        let config_map = ConfigMap {
            metadata: names.metadata(&names.config_map()),
            data: Some(data.map(|(key, value)| (key.to_owned(), value)).into()),
            ..ConfigMap::default()
        };
        let exposure = Exposure {
            hosting: &spec.hosting,
            type_: spec.service_type,
            port: spec.external_port,
            target_port: spec.listen_port,
            // Behind source NAT, all players would share one limit on logins.
            usual_policy: (spec.service_type == ServiceType::LoadBalancer).then_some(TrafficPolicy::Local),
        };
        Ok(Self {
            config_map: Child::new(&config_map)?,
            service: exposure.service(service, names, notes)?,
            template: pod.template(settings, notes)?,
        })
    }
}

pub fn probing(spec: &ReverseProxyServerSpec) -> Probing {
    if spec.proxy_protocol == Some(true) { Probing::PingWithProxyHeader } else { Probing::Ping }
}

fn variables(
    spec: &ReverseProxyServerSpec,
    has_secret: bool,
    notes: &mut Notes,
) -> Result<Variables, InvalidField> {
    let mut variables = Variables::default();
    variables.set("TYPE", word(spec.type_));
    variables.set("NETWORKADDRESS_CACHE_TTL", 30);
    variables.set("MINIKURA_EXTERNAL_ADDRESS", spec.external_address.trim());
    if let Some(url) = given(spec.backend_url.as_ref()).map(|url| url.trim_end_matches('/')) {
        let rest =
            url.strip_prefix("http").filter(|rest| rest.starts_with("://") || rest.starts_with("s://"));
        let rest = rest.ok_or_else(|| {
            InvalidField::new("spec.backendURL", "expected a URL that starts with http:// or https://")
        })?;
        variables.fix("MINIKURA_API_URL", url, "spec.backendURL sets it");
        variables.fix("MINIKURA_WEBSOCKET_URL", format!("ws{rest}/servers/ws"), "spec.backendURL sets it");
    }
    match (given(spec.plugin_url.as_ref()), spec.type_) {
        (Some(urls), ProxyType::Velocity) => {
            let urls: Vec<_> = urls.split([',', '\n']).map(str::trim).filter(|url| !url.is_empty()).collect();
            variables.fix("PLUGINS", urls.join(","), "spec.pluginURL sets it");
        }
        (Some(_), ProxyType::BungeeCord) => {
            notes.ignore(
                "spec.pluginURL",
                "Minikura's plugin is for Velocity; for others, set the variable PLUGINS",
            );
        }
        (None, _) => {}
    }
    let java = Java::plan(spec.jvm.as_ref(), &spec.hosting, notes);
    java.set(&mut variables);
    variables.set_given("JVM_XX_OPTS", java.spelt_out());
    let why = "the operator writes the configuration; change it with PATCH_DEFINITIONS";
    variables.set("SKIP_DOWNLOAD_DEFAULTS", true);
    // A restarted container starts from the present list, and a MOTD stays text.
    variables.fix("SYNC_SKIP_NEWER_IN_DESTINATION", false, why);
    variables.fix("REPLACE_ENV_DURING_SYNC", false, why);
    if has_secret {
        variables.reserve(helper::VELOCITY_SECRET, "backends need it too; use spec.forwarding.secretRef");
    }
    Ok(variables)
}
