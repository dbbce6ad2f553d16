//! Turns `spec.config` into the configuration of one Headscale release.

mod checks;
mod keys;
mod settings;
#[cfg(test)]
mod tests;
mod values;
mod variables;

pub use keys::{ACME_PORT, DATA_DIR, SERVER_PORT, SOCKET_DIR};
pub use values::lifetime;
pub use variables::Variables;

use crate::version::Version;
use operator_kit::{Notes, decode::InvalidField};
use serde_json::{Value, json};
use settings::Settings;
use std::{collections::BTreeMap, net::SocketAddr};
use values::Type;

/// A server with its certificate in a file shows that whatever name is asked for.
pub const ANY_TLS_NAME: &str = "localhost";

/// What the rest of the spec has to say about the configuration.
#[derive(Clone, Copy, Debug)]
pub struct Context<'a> {
    pub version: &'a Version,
    pub host: Option<&'a str>,
    /// For a server that has neither a host nor a `server_url`.
    pub fallback_url: &'a str,
    pub debug: bool,
    pub grpc: bool,
    pub variables: Variables<'a>,
    pub referenced: &'a [Referenced],
    pub policy: PolicyUse,
}

/// A credential that comes from a Secret.
#[derive(Clone, Debug)]
pub struct Referenced {
    pub key: &'static str,
    pub field: &'static str,
    pub value: String,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum PolicyUse {
    #[default]
    Never,
    /// `spec.policy` is set.
    Now,
    /// It was, and the last one stays in force unless the configuration names another source.
    Earlier,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Tls {
    None,
    Files,
    /// Headscale gets its own certificate, and may need port 80 to answer the challenge.
    Acme {
        http_challenge: bool,
    },
}

/// A file that the configuration names, and that some volume has to provide.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct NamedFile {
    pub field: String,
    pub path: String,
    pub must_persist: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Config {
    /// The content of `config.json`. It holds no credential.
    pub file: Value,
    /// By the environment variable that carries each.
    pub credentials: BTreeMap<&'static str, String>,
    pub named_files: Vec<NamedFile>,
    pub url: String,
    pub tls: Tls,
    /// The name to ask for in the handshake, if there is one.
    pub tls_name: Option<String>,
    pub uses_postgres: bool,
    pub noise_key_path: String,
    /// Whether the server must not serve before its database holds a policy.
    pub needs_policy: bool,
    pub metrics_address: Option<SocketAddr>,
    /// Ports that are open to more than the pod itself.
    pub metrics_port: Option<u16>,
    pub grpc_port: Option<u16>,
    pub stun_port: Option<u16>,
}

pub fn render(config: &Value, context: Context, notes: &mut Notes) -> Result<Config, InvalidField> {
    let mut settings = Settings::read(config, context.version, notes)?;
    remark_on_expiry(&settings, context.version, notes);
    for Referenced { key, field, value } in context.referenced {
        settings.set_from(field, key, value)?;
    }
    choose_policy_source(&mut settings, context.policy)?;
    apply_spec(&mut settings, context, notes)?;
    apply_defaults(&mut settings, context.version);
    checks::check(&settings, context.version, context.variables)?;

    let open_port = |name| settings.address(name).filter(|a| !a.ip().is_loopback()).map(|a| a.port());
    let mut rendered = Config {
        file: json!({}),
        credentials: BTreeMap::new(),
        named_files: Vec::new(),
        url: settings.text("server_url").unwrap_or_default().to_owned(),
        tls: tls(&settings),
        tls_name: (tls(&settings) != Tls::None)
            .then(|| settings.text("tls_letsencrypt_hostname").unwrap_or(ANY_TLS_NAME).to_owned()),
        uses_postgres: settings.text("database.type") == Some("postgres"),
        noise_key_path: settings.text("noise.private_key_path").unwrap_or_default().to_owned(),
        needs_policy: context.policy != PolicyUse::Never && settings.text("policy.mode") == Some("database"),
        metrics_address: settings.address("metrics_listen_addr"),
        metrics_port: open_port("metrics_listen_addr"),
        grpc_port: open_port("grpc_listen_addr").filter(|_| context.grpc),
        stun_port: open_port("derp.server.stun_listen_addr")
            .filter(|_| settings.flag("derp.server.enabled") == Some(true)),
    };
    for (name, value) in settings.iter() {
        match keys::find(name).map(|key| &key.type_) {
            Some(Type::Credential { variable }) => {
                rendered.credentials.insert(variable, value.as_str().unwrap_or_default().to_owned());
                continue;
            }
            Some(type_ @ (Type::File | Type::KeyFile | Type::List(Type::File))) => {
                let paths = value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice);
                rendered.named_files.extend(paths.iter().filter_map(Value::as_str).map(|path| NamedFile {
                    field: settings.field(name),
                    path: path.to_owned(),
                    must_persist: *type_ == Type::KeyFile,
                }));
            }
            _ => {}
        }
        // Some releases refuse even an empty list beside `dns.extra_records_path`.
        if name != "dns.extra_records" || settings.has(name) {
            let path = keys::name_in(context.version.minor(), name).split('.');
            *path.fold(&mut rendered.file, |section, part| &mut section[part]) = value.clone();
        }
    }
    Ok(rendered)
}

fn tls(settings: &Settings) -> Tls {
    if settings.has("tls_letsencrypt_hostname") {
        Tls::Acme { http_challenge: settings.text("tls_letsencrypt_challenge_type") != Some("TLS-ALPN-01") }
    } else if settings.has("tls_cert_path") {
        Tls::Files
    } else {
        Tls::None
    }
}

/// The key was not only renamed in 0.29.
fn remark_on_expiry(settings: &Settings, version: &Version, notes: &mut Notes) {
    let is_old_name = settings.field("node.expiry").ends_with("oidc.expiry");
    match (settings.has("node.expiry"), is_old_name, version.minor() >= 29) {
        (true, true, true) => {
            notes.remark("From 0.29 the expiry covers all untagged nodes, not only those of OIDC users.")
        }
        (true, false, false) => notes.remark("Before 0.29 the expiry covers only the nodes of OIDC users."),
        _ => {}
    }
}

/// Only a policy in the database can change without a restart.
fn choose_policy_source(settings: &mut Settings, policy: PolicyUse) -> Result<(), InvalidField> {
    let rival = match settings.text("policy.mode") {
        _ if settings.has("policy.path") => Some("policy.path"),
        Some("file") => Some("policy.mode"),
        _ => None,
    };
    match (policy, rival) {
        (PolicyUse::Now, Some(name)) => {
            return Err(InvalidField::new(settings.field(name), "cannot be set together with spec.policy"));
        }
        (PolicyUse::Now | PolicyUse::Earlier, None) => settings.set("policy.mode", "database"),
        _ => {}
    }
    Ok(())
}

fn apply_spec(settings: &mut Settings, context: Context, notes: &mut Notes) -> Result<(), InvalidField> {
    if let Some(host) = context.host {
        if settings.text("server_url").and_then(values::url_host).is_some_and(|other| other != host) {
            settings.ignore("server_url", "it names another host than spec.host", notes);
        }
        settings.set_default("server_url", format!("https://{host}"));
    }
    let tls = tls(settings);
    let fallback_url = context.fallback_url;
    let secure =
        if tls == Tls::None { fallback_url.to_owned() } else { fallback_url.replace("http://", "https://") };
    settings.set_default("server_url", secure);
    if settings.text("server_url").and_then(values::url_host).is_some_and(|host| values::is_loopback(&host)) {
        notes.remark("spec.config.server_url is a loopback address, which no client can reach.");
    }
    if context.debug {
        settings.set("log.level", "debug");
    }
    if settings.text("database.type") != Some("postgres") && !context.variables.may_set("database.type") {
        settings.ignore("database.postgres.", "database.type is not postgres", notes);
    }
    // With "true", Headscale falls back to plain text if the database offers no TLS.
    if settings.text("database.postgres.ssl") == Some("true") {
        settings.set("database.postgres.ssl", "require");
    }
    if !settings.has("oidc.issuer") && !context.variables.may_set("oidc.issuer") {
        settings.ignore("oidc.", "oidc.issuer is not set", notes);
    }
    if context.grpc {
        let refuse = |name, why| Err(InvalidField::new(settings.field(name), why));
        if settings.address("grpc_listen_addr").is_some_and(|address| address.ip().is_loopback()) {
            return refuse(
                "grpc_listen_addr",
                "the Service of spec.grpcServiceName cannot reach a loopback address",
            );
        }
        if tls == Tls::None {
            if settings.flag("grpc_allow_insecure") == Some(false) {
                return refuse(
                    "grpc_allow_insecure",
                    "spec.grpcServiceName needs it, unless tls_cert_path is set",
                );
            }
            settings.set("grpc_allow_insecure", true);
            notes.remark(
                "The gRPC Service has no TLS, which Headscale's command line insists on: reach it through a \
                 proxy that terminates TLS, or set tls_cert_path and tls_key_path in spec.config.",
            );
        }
        settings.set_default("grpc_listen_addr", "0.0.0.0:50443");
    }
    Ok(())
}

/// Upstream's defaults, and what today's releases need beyond them. Changing one restarts every server.
fn apply_defaults(settings: &mut Settings, version: &Version) {
    for (name, value) in keys::fixed() {
        settings.set(name, value);
    }
    for (name, value) in [
        ("database.type", json!("sqlite")),
        ("derp.auto_update_enabled", json!(true)),
        ("derp.server.enabled", json!(false)),
        ("derp.server.private_key_path", json!(format!("{DATA_DIR}/derp_server_private.key"))),
        ("derp.server.region_code", json!("headscale")),
        ("derp.server.region_id", json!(999)),
        ("derp.server.region_name", json!("Headscale Embedded DERP")),
        ("derp.server.stun_listen_addr", json!("0.0.0.0:3478")),
        ("derp.update_frequency", json!("1h")),
        ("derp.urls", json!(["https://controlplane.tailscale.com/derpmap/default"])),
        ("disable_check_updates", json!(true)),
        ("dns.magic_dns", json!(true)),
        ("dns.nameservers.global", json!(["1.1.1.1"])),
        ("grpc_listen_addr", json!("127.0.0.1:50443")),
        ("log.level", json!("info")),
        // This port also serves /debug, which shows nodes and settings to any private address.
        ("metrics_listen_addr", json!("127.0.0.1:8081")),
        ("node.ephemeral.inactivity_timeout", json!("24h")),
        ("noise.private_key_path", json!(format!("{DATA_DIR}/noise_private.key"))),
    ] {
        settings.set_default(name, value);
    }
    if !settings.has("prefixes.v4") && !settings.has("prefixes.v6") {
        settings.set("prefixes.v4", "100.64.0.0/10");
        settings.set("prefixes.v6", "fd7a:115c:a1e0::/48");
    }
    if settings.flag("dns.magic_dns") == Some(true) {
        settings.set_default("dns.base_domain", "tailnet.internal");
    }
    if version.minor() >= 26 && !settings.has("dns.nameservers.global") {
        settings.set_default("dns.override_local_dns", false);
    }
}
