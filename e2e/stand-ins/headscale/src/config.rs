//! The configuration, and each release's reasons to refuse one.

use anyhow::{Context, Result, bail, ensure};
use serde_json::Value;
use std::{env, fs};

pub struct Config {
    file: Value,
    pub release: String,
    pub minor: u32,
}

/// Keys whose mere presence is fatal, and from which minor release.
const REMOVED: [(&str, u32); 7] = [
    ("acl_policy_path", 23),
    ("dns_config", 23),
    ("dns.use_username_in_magic_dns", 24),
    ("oidc.strip_email_domain", 26),
    ("oidc.map_legacy_users", 26),
    ("randomize_client_port", 29),
    ("oidc.expiry", 29),
];

impl Config {
    pub fn load() -> Result<Self> {
        let release = env::var("STAND_IN_RELEASE").context("STAND_IN_RELEASE is not set")?;
        let minor = release.split('.').nth(1).unwrap_or_default().parse()?;
        let file = fs::read("/etc/headscale/config.json").context("reading the config file")?;
        Ok(Self { file: serde_json::from_slice(&file)?, release, minor })
    }

    /// A variable wins over the file.
    fn get(&self, key: &str) -> Option<Value> {
        let variable = env::var(format!("HEADSCALE_{}", key.replace('.', "_").to_uppercase()));
        let in_file = || self.file.pointer(&format!("/{}", key.replace('.', "/"))).cloned();
        variable.ok().filter(|value| !value.is_empty()).map(Value::from).or_else(in_file)
    }

    pub fn text(&self, key: &str) -> Option<String> {
        self.get(key)?.as_str().filter(|text| !text.is_empty()).map(str::to_owned)
    }

    pub fn flag(&self, key: &str, default: bool) -> bool {
        self.get(key).map_or(default, |value| value == true || value == "true")
    }

    pub fn list(&self, key: &str) -> Vec<String> {
        self.get(key).and_then(|value| serde_json::from_value(value).ok()).unwrap_or_default()
    }

    pub fn socket(&self) -> String {
        self.text("unix_socket").unwrap_or_else(|| "/var/run/headscale/headscale.sock".to_owned())
    }

    pub fn check(&self) -> Result<()> {
        for (key, since) in REMOVED {
            ensure!(self.minor < since || self.get(key).is_none(), "the key {key} has been removed");
        }
        let url = self.text("server_url").unwrap_or_default();
        let rest = url.strip_prefix("https://").or(url.strip_prefix("http://"));
        let host = rest.context("server_url must start with https:// or http://")?.split(['/', ':']).next();
        ensure!(self.text("noise.private_key_path").is_some(), "noise.private_key_path is required");
        let prefixes: Vec<_> =
            ["prefixes.v4", "prefixes.v6"].iter().filter_map(|key| self.text(key)).collect();
        ensure!(!prefixes.is_empty(), "no IPv4 or IPv6 prefix is configured");
        for prefix in prefixes {
            prefix.parse::<ipnet::IpNet>().context("parsing a prefix")?;
        }
        let timeout = if self.minor < 29 {
            "ephemeral_node_inactivity_timeout"
        } else {
            "node.ephemeral.inactivity_timeout"
        };
        ensure!(
            self.text(timeout).is_none_or(|text| seconds(&text) > 65.0),
            "{timeout} must be more than 65s"
        );
        self.check_dns(&url, host.unwrap_or_default())?;
        self.check_relays()?;
        for [one, other] in [
            ["oidc.client_secret", "oidc.client_secret_path"],
            ["dns.extra_records", "dns.extra_records_path"],
        ] {
            ensure!(
                self.get(one).is_none() || self.get(other).is_none(),
                "{one} and {other} exclude each other"
            );
        }
        for path in ["policy.path", "oidc.client_secret_path"].iter().filter_map(|key| self.text(key)) {
            fs::read(&path).with_context(|| format!("reading {path}"))?;
        }
        let needs_issuer =
            self.text("oidc.issuer").is_some() && self.flag("oidc.only_start_if_oidc_is_available", true);
        ensure!(!needs_issuer, "the OIDC issuer cannot be reached");
        ensure!(
            self.text("tls_cert_path").or(self.text("tls_letsencrypt_hostname")).is_none(),
            "the stand-in has no TLS"
        );
        match self.text("database.type").as_deref() {
            Some("sqlite" | "sqlite3") => Ok(()),
            Some("postgres") => bail!("the stand-in has no PostgreSQL"),
            _ => bail!("invalid database type"),
        }
    }

    fn check_dns(&self, url: &str, host: &str) -> Result<()> {
        let overrides = self.minor >= 26 && self.flag("dns.override_local_dns", true);
        ensure!(
            !overrides || !self.list("dns.nameservers.global").is_empty(),
            "dns.nameservers.global must be set"
        );
        let Some(domain) = self.text("dns.base_domain") else {
            ensure!(!self.flag("dns.magic_dns", true), "dns.base_domain must be set for MagicDNS");
            return Ok(());
        };
        let clashes = match self.minor {
            23 => url.contains(&domain) && !self.flag("dns.use_username_in_magic_dns", false),
            minor => host.ends_with(&format!(".{domain}")) || minor >= 26 && host == domain,
        };
        ensure!(!clashes, "server_url cannot be part of dns.base_domain");
        Ok(())
    }

    /// As on a machine that cannot reach any URL.
    fn check_relays(&self) -> Result<()> {
        let (paths, embedded) = (self.list("derp.paths"), self.flag("derp.server.enabled", false));
        let readable = paths.iter().filter(|path| fs::read(path).is_ok()).count();
        let all_load = readable == paths.len() && self.list("derp.urls").is_empty();
        ensure!(all_load || self.minor < 27, "getting DERPMap: a URL or path could not be read");
        ensure!(embedded || readable > 0, "initial DERPMap is empty");
        if embedded {
            ensure!(
                self.text("derp.server.stun_listen_addr").is_some(),
                "derp.server.stun_listen_addr must be set"
            );
            let key = self.text("derp.server.private_key_path");
            ensure!(
                key.is_some() && key != self.text("noise.private_key_path"),
                "the relay needs a key of its own"
            );
        }
        Ok(())
    }
}

/// Like the real one, it takes what it cannot read for zero.
fn seconds(duration: &str) -> f64 {
    let part = |part: &str| {
        let (number, unit) = part.split_at_checked(part.len() - 1)?;
        let factor = [("h", 3600.0), ("m", 60.0), ("s", 1.0)].into_iter().find(|(name, _)| *name == unit)?.1;
        Some(number.parse::<f64>().ok()? * factor)
    };
    duration.split_inclusive(char::is_alphabetic).map(part).sum::<Option<f64>>().unwrap_or(0.0)
}
