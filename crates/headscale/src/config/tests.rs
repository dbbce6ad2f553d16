use super::*;
use crate::version::SUPPORTED_MINORS;

fn rendered(minor: u64, config: &Value) -> Result<(Config, Notes), InvalidField> {
    let (version, mut notes) = (Version::newest_of(minor), Notes::default());
    let context = Context {
        version: &version,
        host: Some("hs.example.com"),
        fallback_url: "",
        debug: false,
        grpc: false,
        variables: Variables::default(),
        referenced: &[],
        policy: PolicyUse::Never,
    };
    render(config, context, &mut notes).map(|config| (config, notes))
}

fn file(minor: u64, config: Value) -> Value {
    rendered(minor, &config).unwrap().0.file
}

#[test]
fn old_keys_give_the_same_file_as_todays() {
    let old = json!({
        "ip_prefixes": ["fd7a:115c:a1e0::/64", "100.64.0.0/16"], "log_level": "warn",
            "logtail": {"enable": true},
        "dns_config": {"base_domain": "ts.example.net", "nameservers": ["9.9.9.9"], "domains": ["corp"],
            "restricted_nameservers": {"a.example": ["10.0.0.1"]}},
        "ephemeral_node_inactivity_timeout": "30m", "acl_policy_path": "/acl/p.json",
        "db_type": "postgres", "db_host": "pg", "db_port": 5432, "db_name": "n", "db_user": "u", "db_ssl": true,
        "oidc": {"issuer": "https://id.example.com", "client_id": "c", "expiry": "30d"},
    });
    let new = json!({
        "prefixes": {"v4": "100.64.0.0/16", "v6": "fd7a:115c:a1e0::/64"}, "log": {"level": "warn"},
        "logtail": {"enabled": true}, "policy": {"path": "/acl/p.json"},
        "dns": {"base_domain": "ts.example.net", "search_domains": ["corp"],
            "nameservers": {"global": ["9.9.9.9"], "split": {"a.example": ["10.0.0.1"]}}},
        "node": {"ephemeral": {"inactivity_timeout": "30m"}, "expiry": "30d"},
        "database": {"type": "postgres",
            "postgres": {"host": "pg", "port": 5432, "name": "n", "user": "u", "ssl": "require"}},
        "oidc": {"issuer": "https://id.example.com", "client_id": "c"},
    });
    for minor in SUPPORTED_MINORS {
        assert_eq!(file(minor, old.clone()), file(minor, new.clone()), "0.{minor}");
    }
    let (before, after) = (file(28, new), file(29, old.clone()));
    assert_eq!((&before["oidc"]["expiry"], &before["node"]), (&json!("30d"), &Value::Null));
    assert_eq!(before["ephemeral_node_inactivity_timeout"], "30m");
    assert_eq!((&after["oidc"]["expiry"], &after["node"]["expiry"]), (&Value::Null, &json!("30d")));
    assert_eq!(after["dns"]["nameservers"]["split"], json!({"a.example": ["10.0.0.1"]}));
    assert!(rendered(29, &old).unwrap().1.remarks[0].contains("log_level as log.level"));
}

#[test]
fn a_removed_key_is_reported_and_not_rendered() {
    let config = json!({"randomize_client_port": false});
    assert_eq!(file(28, config.clone())["randomize_client_port"], false);
    let (config, notes) = rendered(29, &config).unwrap();
    assert_eq!(config.file.get("randomize_client_port"), None);
    assert_eq!(
        notes.ignored,
        ["spec.config.randomize_client_port has no effect: Headscale 0.29 removed it."]
    );
}

#[test]
fn what_upstream_stores_for_an_empty_config_is_unset() {
    let stored = json!({
        "cli": {"timeout": "0s"}, "derp": {"server": {}, "update_frequency": "0s"}, "dns_config": {},
        "ephemeral_node_inactivity_timeout": "0s", "logtail": {}, "oidc": {},
    });
    assert_eq!(rendered(29, &stored), rendered(29, &Value::Null));
}

#[test]
fn untidy_input_gives_the_same_file() {
    let untidy = json!({"Log.Level": "WARN\r\n", "dns": {"magic_dns": "false", "search_domains": "corp"},
        "derp": {"server": {"region_id": "900"}}, "ip_prefixes": [], "tls_cert_path": ""});
    let clean = json!({"log": {"level": "warn"}, "dns": {"magic_dns": false, "search_domains": ["corp"]},
        "derp": {"server": {"region_id": 900}}});
    assert_eq!(file(29, untidy), file(29, clean));
}

#[test]
fn false_and_empty_lists_are_not_replaced_by_defaults() {
    let file = file(
        29,
        json!({"derp": {"urls": [], "server": {"enabled": true}}, "prefixes": {"v4": "100.64.0.0/10"},
        "dns_config": {"magic_dns": false, "nameservers": []}}),
    );
    assert_eq!(file["derp"]["urls"], json!([]));
    assert_eq!(file["prefixes"], json!({"v4": "100.64.0.0/10"}));
    assert_eq!(
        file["dns"],
        json!({"magic_dns": false, "nameservers": {"global": []}, "override_local_dns": false})
    );
}

#[test]
fn credentials_stay_out_of_the_file_and_the_notes() {
    let config = json!({"db_type": "postgres", "db_host": "h", "db_name": "n", "db_user": "u",
        "db_pass": "planted 1'\n", "cli": {"api_key": "planted2"}, "token": "planted3",
        "oidc": {"issuer": "https://id.example.com", "client_id": "c", "client_secret": "planted4"}});
    let (config, notes) = rendered(29, &config).unwrap();
    assert!(!format!("{} {notes:?}", config.file).contains("planted"));
    let expected = [("HEADSCALE_OIDC_CLIENT_SECRET", "planted4".into()), ("PGPASSWORD", "planted 1'".into())];
    assert_eq!(config.credentials, expected.into());
}

#[test]
fn what_cannot_boot_or_is_unsafe_to_ignore_names_its_field() {
    let oidc = |mut extra: Value| {
        (extra["issuer"], extra["client_id"]) = (json!("https://id.example.com"), json!("c"));
        json!({"oidc": extra})
    };
    for (minor, config, field) in [
        (29, json!({"derp": {"urls": []}}), "derp.urls"),
        (29, json!({"derp": {"urls": ["https://user:planted@example.com"]}}), "derp.urls"),
        (29, json!({"dns_config": {"base_domain": "example.com"}}), "dns_config.base_domain"),
        (29, json!({"dns": {"base_domain": "hs.example.com"}}), "dns.base_domain"),
        (23, json!({"dns": {"base_domain": "s.example.com"}}), "dns.base_domain"),
        (
            29,
            json!({"dns": {"override_local_dns": true, "nameservers": {"global": []}}}),
            "dns.nameservers.global",
        ),
        (29, json!({"ephemeral_node_inactivity_timeout": "65s"}), "ephemeral_node_inactivity_timeout"),
        (29, json!({"derp": {"update_frequency": 24}}), "derp.update_frequency"),
        (29, json!({"node": {"expiry": "1.5d"}}), "node.expiry"),
        (29, json!({"node": {"routes": {"ha": {"probe_interval": "3s"}}}}), "node.routes.ha.probe_timeout"),
        (29, json!({"ip_prefixes": ["100.64.0.0/16", "100.65.0.0/16"]}), "ip_prefixes"),
        (29, json!({"prefixes": {"v4": "fd7a::/48"}}), "prefixes.v4"),
        (29, json!({"log_level": "info", "log": {"level": "warn"}}), "log_level"),
        (29, json!({"metrics_listen_addr": ":8080"}), "metrics_listen_addr"),
        (29, json!({"trusted_proxies": ["0.0.0.0/0"]}), "trusted_proxies"),
        (29, json!({"tls_cert_path": "/tls/tls.crt"}), "tls_cert_path"),
        (29, json!({"tls_client_auth_mode": "enforced"}), "tls_client_auth_mode"),
        (29, json!({"db_type": "postgres", "db_name": "a sslmode=disable"}), "db_name"),
        (29, oidc(json!({"client_secret": "planted", "client_secret_path": "/s"})), "oidc.client_secret"),
        (29, oidc(json!({"allowed_domain": ["example.com"]})), "oidc.allowed_domain"),
        (29, json!({"database": {"type": "postgres"}}), "database.postgres.host"),
        (29, json!({"policy": {"mode": "database", "path": "/p"}}), "policy.path"),
        (29, json!({"polcy": {"path": "/p"}}), "polcy.path"),
        (29, json!({"odic": {"issuer": "https://id.example.com"}}), "odic.issuer"),
        (29, json!({"allowed_users": ["a"]}), "allowed_users"),
        (
            29,
            json!({"derp": {"server": {"stun_listen_addr": "192.0.2.1:3478"}}}),
            "derp.server.stun_listen_addr",
        ),
        (29, json!({"dns": {"nameservers": {"global": ["1.1.1.1,8.8.8.8"]}}}), "dns.nameservers.global"),
        (29, json!({"node": {"expiry": "999999y"}}), "node.expiry"),
        (29, json!({"ephemeral_node_inactivity_timeout": "9999999h"}), "ephemeral_node_inactivity_timeout"),
        (29, json!({"ephemeral_node_inactivity_timeout": "1h0"}), "ephemeral_node_inactivity_timeout"),
        (23, oidc(json!({"pkce": {"enabled": true}})), "oidc.pkce.enabled"),
    ] {
        let error = rendered(minor, &config).unwrap_err();
        assert_eq!(error.field, format!("spec.config.{field}"));
        assert!(!error.why.contains("planted"));
    }
}

#[test]
fn any_config_is_refused_or_renders_only_keys_of_its_release() {
    let names: Vec<_> =
        keys::KEYS.iter().map(|key| key.name).chain(keys::RENAMES.iter().map(|r| r.0)).collect();
    let values = json!([true, false, 0, 7, -1, "", "90m", "x", "/a", ":9000", "10.0.0.0/8", "https://a.example",
        [], ["x"], [[]], {"a": "b"}, {"a": {}}, null, "é", "99999999999999999999999h"]);
    let mut accepted = 0;
    for seed in 0..3000 {
        let mut random = fastrand::Rng::with_seed(seed);
        let mut entry =
            |_| (*random.choice(&names).unwrap(), random.choice(values.as_array().unwrap()).unwrap().clone());
        let config: Value = (0..2).map(&mut entry).collect();
        let minor = random.u64(SUPPORTED_MINORS);
        let Ok((rendered, _)) = rendered(minor, &config) else { continue };
        accepted += 1;
        let has = |name: &str| rendered.file.pointer(&format!("/{}", name.replace('.', "/"))).is_some();
        for key in keys::KEYS {
            assert!(key.minors.contains(&minor) || !has(key.name), "seed {seed}: {}", key.name);
        }
        for (old, new, since) in keys::RENAMES {
            assert!(!has(if minor < *since { new } else { old }), "seed {seed}: {old}");
        }
    }
    assert!(accepted > 200, "only {accepted} configs were valid");
}
