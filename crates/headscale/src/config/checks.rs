//! Combinations of settings with which Headscale would not start.

use super::{Variables, keys, settings::Settings, values};
use crate::version::Version;
use ipnet::IpNet;
use operator_kit::decode::InvalidField;
use std::time::Duration;

pub fn check(settings: &Settings, version: &Version, variables: Variables) -> Result<(), InvalidField> {
    let require = |holds: bool, name: &str, why: &str| {
        if holds { Ok(()) } else { Err(InvalidField::new(settings.field(name), why)) }
    };
    let on = |name| settings.flag(name) == Some(true);
    let has = |name| settings.has(name);

    for (one, other) in [
        ("oidc.client_secret", "oidc.client_secret_path"),
        ("dns.extra_records", "dns.extra_records_path"),
        ("tls_letsencrypt_hostname", "tls_cert_path"),
    ] {
        require(!has(one) || !has(other), one, &format!("cannot be set together with {other}"))?;
    }
    for (one, other) in [("tls_cert_path", "tls_key_path"), ("tls_key_path", "tls_cert_path")] {
        require(!has(one) || has(other), one, &format!("needs {other}"))?;
    }
    let will_have = |name| has(name) || variables.may_set(name);
    require(!has("oidc.issuer") || will_have("oidc.client_id"), "oidc.issuer", "needs oidc.client_id")?;
    if settings.text("database.type") == Some("postgres") {
        for name in ["database.postgres.host", "database.postgres.name", "database.postgres.user"] {
            require(will_have(name), name, "is needed for PostgreSQL")?;
        }
    }
    require(
        !has("policy.path") || settings.text("policy.mode") != Some("database"),
        "policy.path",
        "is never read while policy.mode is database, which would allow all traffic; keep one of the two",
    )?;
    for name in ["noise.private_key_path", "derp.server.private_key_path"] {
        require(settings.get(name) != settings.get("database.sqlite.path"), name, "is the database's file")?;
    }
    require(
        has("derp.paths") || on("derp.server.enabled") || has("derp.urls"),
        "derp.urls",
        "Headscale needs a relay: list one here or in derp.paths, or set derp.server.enabled",
    )?;
    let own_region = "derp.server.automatically_add_embedded_derp_region";
    let is_unlisted = on("derp.server.enabled") && settings.flag(own_region) == Some(false);
    require(!is_unlisted || has("derp.paths"), own_region, "if false, derp.paths must describe the relay")?;
    require(
        settings.get("derp.server.private_key_path") != settings.get("noise.private_key_path"),
        "derp.server.private_key_path",
        "must differ from noise.private_key_path",
    )?;
    require(
        !on("dns.override_local_dns") || has("dns.nameservers.global"),
        "dns.nameservers.global",
        "cannot be empty while dns.override_local_dns is true",
    )?;
    for (name, is_v4) in [("prefixes.v4", true), ("prefixes.v6", false)] {
        let prefix = settings.text(name).and_then(|prefix| prefix.parse::<IpNet>().ok());
        require(
            prefix.is_none_or(|prefix| prefix.addr().is_ipv4() == is_v4),
            name,
            "is of the other IP family",
        )?;
    }
    let timeout = "node.ephemeral.inactivity_timeout";
    require(settings.duration(timeout) > Some(Duration::from_secs(65)), timeout, "must be more than 65s")?;
    let batch = "tuning.node_store_batch_size";
    require(settings.get(batch).is_none_or(|size| size != 0), batch, "must be more than 0")?;

    let (interval_key, timeout_key) = ("node.routes.ha.probe_interval", "node.routes.ha.probe_timeout");
    let seconds = |name, default| settings.duration(name).map_or(default, |duration| duration.as_secs_f64());
    let (interval, timeout) = (seconds(interval_key, 10.0), seconds(timeout_key, 5.0));
    if interval > 0.0 {
        require(interval >= 2.0, interval_key, "must be 0 or at least 2s")?;
        let why = "must be at least 1s and less than probe_interval; it is 5s if unset";
        require((1.0..interval).contains(&timeout), timeout_key, why)?;
    }

    let mut ports = vec![keys::SERVER_PORT, keys::ACME_PORT];
    for name in ["grpc_listen_addr", "metrics_listen_addr"] {
        let Some(port) = settings.address(name).map(|address| address.port()) else { continue };
        require(!ports.contains(&port), name, &format!("the server uses port {port} for something else"))?;
        ports.push(port);
    }

    if let Some((url, domain)) = settings.text("server_url").zip(settings.text("dns.base_domain")) {
        let host = values::url_host(url).unwrap_or_default();
        let clashes = match version.minor() {
            23 => url.contains(domain) && !on("dns.use_username_in_magic_dns"),
            _ => host == domain || host.ends_with(&format!(".{domain}")),
        };
        let why = format!("must not be part of the server's own name, {host}; use a domain beside it");
        require(!clashes, "dns.base_domain", &why)?;
    }
    Ok(())
}
