//! Which keys Headscale's configuration has, in which releases, and under which earlier names.

use super::values::Type::{self, *};
use std::ops::RangeInclusive;

#[derive(Debug)]
pub struct Key {
    pub name: &'static str,
    pub type_: Type,
    pub minors: RangeInclusive<u64>,
    /// The value that restricts access, which must not be dropped for a release that lacks the key.
    pub protective: Option<bool>,
}

const fn key(name: &'static str, type_: Type) -> Key {
    Key { name, type_, minors: 0..=u64::MAX, protective: None }
}

impl Key {
    const fn since(self, minor: u64) -> Self {
        Self { minors: minor..=*self.minors.end(), ..self }
    }

    const fn through(self, minor: u64) -> Self {
        Self { minors: *self.minors.start()..=minor, ..self }
    }

    const fn protects_when(self, value: bool) -> Self {
        Self { protective: Some(value), ..self }
    }
}

const LOG_LEVELS: &[&str] = &["trace", "debug", "info", "warn", "error", "fatal", "panic", "disabled"];
const SSL_MODES: &[&str] =
    &["true", "false", "disable", "allow", "prefer", "require", "verify-ca", "verify-full"];

/// By today's names.
pub static KEYS: &[Key] = &[
    key("acme_email", Text),
    key("acme_url", Url),
    key("auto_update.enabled", Bool).since(29),
    key("database.debug", Bool),
    key("database.gorm.parameterized_queries", Bool),
    key("database.gorm.prepare_stmt", Bool),
    key("database.gorm.skip_err_record_not_found", Bool),
    key("database.gorm.slow_threshold", Count),
    key("database.postgres.conn_max_idle_time_secs", Count),
    key("database.postgres.host", Word),
    key("database.postgres.max_idle_conns", Count),
    key("database.postgres.max_open_conns", Count),
    key("database.postgres.name", Word),
    // Headscale would paste its own variable into a connection string unquoted; its driver reads this one.
    key("database.postgres.pass", Credential { variable: "PGPASSWORD" }),
    key("database.postgres.port", Count),
    key("database.postgres.ssl", OneOf(SSL_MODES)),
    key("database.postgres.user", Word),
    key("database.sqlite.wal_autocheckpoint", Integer).since(24),
    key("database.sqlite.write_ahead_log", Bool),
    key("database.type", OneOf(&["sqlite", "sqlite3", "postgres"])),
    key("derp.auto_update_enabled", Bool),
    key("derp.paths", List(&File)),
    key("derp.server.automatically_add_embedded_derp_region", Bool),
    key("derp.server.enabled", Bool),
    key("derp.server.ipv4", Address),
    key("derp.server.ipv6", Address),
    key("derp.server.private_key_path", KeyFile),
    key("derp.server.region_code", Text),
    key("derp.server.region_id", Count),
    key("derp.server.region_name", Text),
    key("derp.server.stun_listen_addr", Listen),
    key("derp.server.verify_clients", Bool).since(27).protects_when(true),
    key("derp.update_frequency", Interval),
    key("derp.urls", List(&Url)),
    key("disable_check_updates", Bool),
    key("dns.base_domain", Domain),
    key("dns.extra_records", List(&Record)),
    key("dns.extra_records_path", File).since(24),
    key("dns.magic_dns", Bool),
    key("dns.nameservers.global", List(&Nameserver)),
    key("dns.nameservers.split", Map(&List(&Nameserver))),
    key("dns.override_local_dns", Bool).since(26),
    key("dns.search_domains", List(&Word)),
    key("dns.use_username_in_magic_dns", Bool).through(23),
    key("grpc_allow_insecure", Bool),
    key("grpc_listen_addr", Listen),
    key("log.format", OneOf(&["text", "json"])),
    key("log.level", OneOf(LOG_LEVELS)),
    key("logtail.enabled", Bool),
    key("metrics_listen_addr", Listen),
    key("node.ephemeral.inactivity_timeout", Interval),
    key("node.expiry", Expiry),
    key("node.routes.ha.probe_interval", Duration).since(29),
    key("node.routes.ha.probe_timeout", Duration).since(29),
    key("noise.private_key_path", KeyFile),
    key("oidc.allowed_domains", List(&Text)),
    key("oidc.allowed_groups", List(&Text)),
    key("oidc.allowed_users", List(&Text)),
    key("oidc.client_id", Text),
    key("oidc.client_secret", Credential { variable: "HEADSCALE_OIDC_CLIENT_SECRET" }),
    key("oidc.client_secret_path", File),
    key("oidc.email_verified_required", Bool).since(28).protects_when(true),
    key("oidc.extra_params", Map(&Text)),
    key("oidc.issuer", Url),
    key("oidc.map_legacy_users", Bool).since(24).through(25),
    key("oidc.only_start_if_oidc_is_available", Bool),
    key("oidc.pkce.enabled", Bool).since(24).protects_when(true),
    key("oidc.pkce.method", OneOf(&["S256", "plain"])).since(24),
    key("oidc.scope", List(&Text)),
    key("oidc.strip_email_domain", Bool).through(25),
    key("oidc.use_expiry_from_token", Bool),
    key("policy.mode", OneOf(&["file", "database"])),
    key("policy.path", File),
    key("prefixes.allocation", OneOf(&["sequential", "random"])),
    key("prefixes.v4", Prefix),
    key("prefixes.v6", Prefix),
    key("randomize_client_port", Bool).through(28),
    key("server_url", Url),
    key("taildrop.enabled", Bool).since(28).protects_when(false),
    key("tls_cert_path", File),
    key("tls_key_path", File),
    key("tls_letsencrypt_challenge_type", OneOf(&["HTTP-01", "TLS-ALPN-01"])),
    key("tls_letsencrypt_hostname", Domain),
    key("trusted_proxies", List(&Prefix)).since(29),
    key("tuning.batch_change_delay", Interval),
    key("tuning.batcher_workers", Count).since(27),
    key("tuning.node_mapsession_buffered_chan_size", Count),
    key("tuning.node_store_batch_size", Count).since(28),
    key("tuning.node_store_batch_timeout", Interval).since(28),
    key("tuning.notifier_send_timeout", Interval),
    key("tuning.register_cache_cleanup", Interval).since(27).through(28),
    key("tuning.register_cache_expiration", Interval).since(27),
    key("tuning.register_cache_max_entries", Count).since(29),
];

/// The old name, today's name, and the first release that takes today's.
pub static RENAMES: &[(&str, &str, u64)] = &[
    ("acl_policy_path", "policy.path", 23),
    ("db_host", "database.postgres.host", 23),
    ("db_name", "database.postgres.name", 23),
    ("db_pass", "database.postgres.pass", 23),
    ("db_path", "database.sqlite.path", 23),
    ("db_port", "database.postgres.port", 23),
    ("db_ssl", "database.postgres.ssl", 23),
    ("db_type", "database.type", 23),
    ("db_user", "database.postgres.user", 23),
    ("dns_config.base_domain", "dns.base_domain", 23),
    ("dns_config.domains", "dns.search_domains", 23),
    ("dns_config.extra_records", "dns.extra_records", 23),
    ("dns_config.magic_dns", "dns.magic_dns", 23),
    ("dns_config.nameservers", "dns.nameservers.global", 23),
    ("dns_config.override_local_dns", "dns.override_local_dns", 23),
    ("dns_config.restricted_nameservers", "dns.nameservers.split", 23),
    ("dns_config.use_username_in_magic_dns", "dns.use_username_in_magic_dns", 23),
    ("ephemeral_node_inactivity_timeout", "node.ephemeral.inactivity_timeout", 29),
    ("log_level", "log.level", 17),
    ("logtail.enable", "logtail.enabled", 0),
    ("oidc.expiry", "node.expiry", 29),
];

pub const DATA_DIR: &str = "/var/lib/headscale";
pub const SOCKET_DIR: &str = "/run/headscale/socket";
pub const SERVER_PORT: u16 = 8080;
pub const ACME_PORT: u16 = 8089;

/// The pod is built around these, so they cannot be changed.
pub fn fixed() -> [(&'static str, String); 6] {
    [
        ("database.sqlite.path", format!("{DATA_DIR}/db.sqlite")),
        ("listen_addr", format!("0.0.0.0:{SERVER_PORT}")),
        ("tls_letsencrypt_cache_dir", format!("{DATA_DIR}/cache")),
        ("tls_letsencrypt_listen", format!(":{ACME_PORT}")),
        ("unix_socket", format!("{SOCKET_DIR}/headscale.sock")),
        ("unix_socket_permission", "0770".to_owned()),
    ]
}

pub fn find(name: &str) -> Option<&'static Key> {
    KEYS.iter().find(|key| key.name == name)
}

pub fn todays_name(name: &str) -> &str {
    RENAMES.iter().find(|(old, ..)| *old == name).map_or(name, |(_, new, _)| new)
}

pub fn name_in(minor: u64, name: &'static str) -> &'static str {
    RENAMES.iter().find(|(_, new, since)| *new == name && minor < *since).map_or(name, |(old, ..)| old)
}

/// Whether a key that we do not know, perhaps a misspelt one, could be meant to protect access or data.
pub fn may_protect(name: &str) -> bool {
    let section = name.split(['.', '_']).next().unwrap_or_default();
    let is_near = |known: &&str| {
        section.starts_with(known) || strsim::osa_distance(section, known) <= usize::from(known.len() > 3)
    };
    name.contains("allowed_")
        || ["oidc", "tls", "acl", "policy", "database", "db", "noise"].iter().any(is_near)
}
