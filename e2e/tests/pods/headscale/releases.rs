//! Every supported release boots from old keys and from today's, and moves only in safe steps.

use super::{MESH, identity, policy, populate, ready_pod, running, server};
use anyhow::Result;
use e2e::World;
use serde_json::{Value, json};

const RELEASES: [&str; 7] = ["0.23.0", "0.24.3", "0.25.1", "0.26.1", "0.27.1", "0.28.0", "0.29.2"];

/// Each has keys that are fatal to some release if passed on as they are.
fn old_keys() -> Value {
    json!({
        "ip_prefixes": ["100.64.0.0/16", "fd7a:115c:a1e0::/64"], "log_level": "warn",
            "logtail": {"enable": false},
        "dns_config": {"magic_dns": true, "nameservers": ["9.9.9.9"], "domains": ["corp.example"],
            "restricted_nameservers": {"corp.example": ["10.0.0.1"]}},
        "dns": {"use_username_in_magic_dns": false},
        "db_type": "sqlite3", "ephemeral_node_inactivity_timeout": "30m", "randomize_client_port": false,
        "oidc": {"issuer": "http://127.0.0.1:1", "only_start_if_oidc_is_available": false, "client_id": "mesh",
            "client_secret": "planted-secret", "expiry": "180d", "strip_email_domain": true,
                "map_legacy_users": false},
    })
}

fn todays_keys() -> Value {
    json!({
        "prefixes": {"v4": "100.64.0.0/10", "allocation": "random"}, "log": {"format": "json"},
        "dns": {"base_domain": "ts.example.net", "nameservers": {"global": []},
            "extra_records": [{"name": "a.ts.example.net", "type": "A", "value": "100.64.0.9"}]},
        "node": {"expiry": 0, "ephemeral": {"inactivity_timeout": "5m"}}, "trusted_proxies": ["10.0.0.0/8"],
        "policy": {"mode": "database"}, "metrics_listen_addr": ":9090",
    })
}

#[tokio::test]
#[ignore = "needs a cluster: run `cargo xtask test`"]
async fn every_release_boots_from_todays_keys_and_takes_a_policy_a_user_and_a_key() -> Result<()> {
    let world = World::new().await?;
    let name = |release: &str| format!("v{}", release.replace('.', "-"));
    for release in RELEASES {
        let (name, policy) = (name(release), policy("*", "*:22"));
        let spec =
            json!({"version": release, "host": "hs.example.com", "config": todays_keys(), "policy": policy});
        world.create(&server(&name, spec)).await?;
        for (kind, spec) in
            [("User", json!({"server": name})), ("PreAuthKey", json!({"namespace": name, "tags": ["tag:a"]}))]
        {
            world.create(&json!({"kind": kind, "metadata": {"name": name}, "spec": spec})).await?;
        }
    }
    for name in RELEASES.map(name) {
        let [server, user, key] = ["Server", "User", "PreAuthKey"].map(|kind| format!("{kind}/{name}"));
        world.wait_for(&server, "Ready").await?;
        assert!(world.fetch(&format!("{name}-grpc:server"), "/health").await?.contains("pass"));
        assert_eq!(world.wait_for(&key, "Ready").await?["status"]["id"], "1");
        world.delete(&key).await?;
        world.wait_gone(&key).await?;
        world.delete(&user).await?;
        if name == "v0-28-0" {
            world.wait_for(&user, "DeletionUnsafe").await?;
        } else {
            world.wait_gone(&user).await?;
        }
    }
    world.finish().await
}

#[tokio::test]
#[ignore = "needs a cluster: run `cargo xtask test`"]
async fn one_config_of_old_keys_climbs_from_the_oldest_release_to_the_newest() -> Result<()> {
    let world = running(json!({"version": RELEASES[0], "config": old_keys()})).await?;
    let before = populate(&world).await?;
    world.edit(MESH, json!({"spec": {"version": RELEASES[6]}})).await?;
    let climbed = e2e::within(3 * e2e::PATIENCE, async || world.wait_for(MESH, "Ready").await).await?;
    assert_eq!(climbed["status"]["version"], RELEASES[6]);
    assert_eq!(identity(&world).await?, before);
    world.finish().await
}

#[tokio::test]
#[ignore = "needs a cluster: run `cargo xtask test`"]
async fn a_refused_version_leaves_the_pod_untouched() -> Result<()> {
    let world = running(json!({"version": "0.27.1"})).await?;
    let pod = ready_pod(&world).await?;
    for (version, reason) in
        [("0.26.1", "DowngradeRefused"), ("0.15.0", "VersionTooOld"), ("0.27.1", "Ready")]
    {
        world.edit(MESH, json!({"spec": {"version": version}})).await?;
        world.wait_for(MESH, reason).await?;
    }
    assert_eq!(ready_pod(&world).await?, pod);
    world.finish().await
}
