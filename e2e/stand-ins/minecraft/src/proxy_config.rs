//! Reads a proxy's file with the real one's defaults, and refuses what it refuses.

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};
use std::{collections::BTreeMap, fs, net::ToSocketAddrs};

#[derive(Clone)]
pub struct Config {
    pub bind: String,
    pub motd: String,
    pub needs_proxy_header: bool,
    pub servers: BTreeMap<String, String>,
    pub try_order: Vec<String>,
    pub forced_hosts: BTreeMap<String, Vec<String>>,
    pub secret: Option<String>,
}

fn or<T: serde::de::DeserializeOwned>(value: &Value, default: Value) -> Result<T> {
    Ok(serde_json::from_value(if value.is_null() { default } else { value.clone() })?)
}

pub fn velocity() -> Result<Config> {
    let file: Value = toml::from_str(&fs::read_to_string("/server/velocity.toml")?)?;
    let mut servers: BTreeMap<String, Value> = or(&file["servers"], json!({}))?;
    let order = servers.remove("try").unwrap_or_default();
    let is_modern =
        file["player-info-forwarding-mode"].as_str().is_some_and(|mode| mode.eq_ignore_ascii_case("modern"));
    let config = Config {
        bind: or(&file["bind"], json!("0.0.0.0:25565"))?,
        motd: or(&file["motd"], json!("A Velocity Server"))?,
        needs_proxy_header: file["advanced"]["haproxy-protocol"] == true,
        servers: serde_json::from_value(json!(servers)).context("a server entry is not a string")?,
        try_order: or(&order, json!(["lobby"]))?,
        forced_hosts: or(&file["forced-hosts"], json!({"factions.example.com": ["factions"]}))?,
        // The image fills the file for it with a random one.
        secret: is_modern.then(|| crate::image::variable("VELOCITY_FORWARDING_SECRET", "random")),
    };
    let is_code =
        |after: &str| after.starts_with(|c: char| c.is_ascii_hexdigit() || "klmnorKLMNOR".contains(c));
    ensure!(!config.motd.split('§').skip(1).any(is_code), "Legacy formatting codes have been detected");
    ensure!(
        config.forced_hosts.values().all(|names| !names.is_empty()),
        "a forced host does not contain any servers"
    );
    for name in config.try_order.iter().chain(config.forced_hosts.values().flatten()) {
        ensure!(config.servers.contains_key(name), "server {name} is not registered in your configuration");
    }
    Ok(config)
}

/// It also writes the file back, in its own style.
pub fn bungee_cord() -> Result<Config> {
    let mut file: Value = serde_saphyr::from_str(&fs::read_to_string("/server/config.yml")?)?;
    ensure!(file["groups"].is_object(), "the player md_5 would be an administrator");
    file["stats"] = json!("generated");
    fs::write("/server/config.yml", serde_saphyr::to_string(&file)?)?;
    let listener = &file["listeners"][0];
    let resolved = |(name, server): (String, Value)| {
        let address = server["address"].as_str().and_then(|address| address.to_socket_addrs().ok()?.next());
        (name, address.map(|address| address.to_string()).unwrap_or_default())
    };
    let forced: BTreeMap<String, String> = or(&listener["forced_hosts"], json!({"pvp.md-5.net": "pvp"}))?;
    let mut config = Config {
        bind: or(&listener["host"], json!("0.0.0.0:25577"))?,
        motd: or(&listener["motd"], json!("Another Bungee server"))?,
        needs_proxy_header: listener["proxy_protocol"] == true,
        servers: or::<BTreeMap<_, _>>(&file["servers"], json!({"lobby": {}}))?
            .into_iter()
            .map(resolved)
            .collect(),
        try_order: or(&listener["priorities"], json!([]))?,
        forced_hosts: forced.into_iter().map(|(host, name)| (host, vec![name])).collect(),
        secret: None,
    };
    ensure!(!config.servers.is_empty(), "No servers defined");
    if config.try_order.is_empty() {
        config.try_order.push("lobby".to_owned());
    }
    ensure!(
        config.try_order.iter().all(|name| config.servers.contains_key(name)),
        "a priority is not defined"
    );
    Ok(config)
}
