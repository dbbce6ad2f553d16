//! The proxies' configuration files: writing a whole one, and carrying its changes into a running proxy's. No I/O.
//!
//! A pod keeps the helper that it started with, so a later operator must go on writing what `Reload` reads.

use super::routing::Routing;
use crd_types::minikura::{ForwardingMode, ProxyType, ReverseProxyServerSpec};
use operator_kit::decode::given;
use serde_json::{Value, json};

/// BungeeCord does not start without a server. No object can have this name.
const PLACEHOLDER: &str = "none_";
/// Nothing listens on the first ports of this address.
const NOWHERE: &str = "127.0.0.2";
const SHOWN_CAPACITY: u32 = 500;
const COLOURS: &str = "black dark_blue dark_green dark_aqua dark_red dark_purple gold gray dark_gray blue green aqua \
    red light_purple yellow white";
const STYLES: &str = "obfuscated bold strikethrough underlined italic reset";

pub fn file_name(type_: ProxyType) -> &'static str {
    match type_ {
        ProxyType::Velocity => "velocity.toml",
        ProxyType::BungeeCord => "config.yml",
    }
}

pub fn render(spec: &ReverseProxyServerSpec, routing: &Routing) -> anyhow::Result<String> {
    let motd = given(spec.motd.as_ref()).unwrap_or("A Minecraft network");
    // BungeeCord's parser refuses these.
    let motd: String = motd.chars().filter(|c| *c == '\n' || !c.is_control()).collect();
    let (bind, has_header) = (format!("0.0.0.0:{}", spec.listen_port), spec.proxy_protocol == Some(true));
    let config = match spec.type_ {
        ProxyType::Velocity => velocity(routing, &bind, &motd, has_header),
        ProxyType::BungeeCord => bungee_cord(routing, &bind, &motd, has_header),
    };
    encode(spec.type_, config)
}

/// `try` and `forced-hosts` are written even when empty, or Velocity falls back to examples and does not start.
fn velocity(routing: &Routing, bind: &str, motd: &str, has_header: bool) -> Value {
    // The try order is in the same table as the servers.
    let alias = |name: &String| if name == "try" { "try_".to_owned() } else { name.clone() };
    let list = |names: &Vec<String>| names.iter().map(alias).collect::<Value>();
    let mut servers: Value =
        routing.servers.iter().map(|(name, address)| (alias(name), &**address)).collect();
    servers["try"] = list(&routing.try_order);
    json!({
        "config-version": "2.7",
        "bind": bind,
    "motd": as_mini_message(motd),
        "show-max-players": SHOWN_CAPACITY,
        "online-mode": true,
        "player-info-forwarding-mode": crate::names::word(routing.mode).to_lowercase(),
        "servers": servers,
        "forced-hosts": routing.forced_hosts.iter().map(|(host, order)| (host, list(order))).collect::<Value>(),
        "advanced": {"haproxy-protocol": has_header},
    })
}

/// Velocity refuses a file whose MOTD has the game's `§` codes. As in the game, a colour ends any style.
fn as_mini_message(motd: &str) -> String {
    let colours = "0123456789abcdef".chars().zip(COLOURS.split(' ').map(|name| format!("<reset><{name}>")));
    let styles = "klmnor".chars().zip(STYLES.split(' ').map(|name| format!("<{name}>")));
    colours.chain(styles).fold(motd.to_owned(), |text, (code, tags)| {
        text.replace(&format!("§{code}"), &tags).replace(&format!("§{}", code.to_ascii_uppercase()), &tags)
    })
}

/// Without `groups` the player md_5 is an administrator, and an empty `priorities` means `lobby`.
fn bungee_cord(routing: &Routing, bind: &str, motd: &str, has_header: bool) -> Value {
    let mut servers: Value = routing
        .servers
        .iter()
        .map(|(name, address)| (name, json!({"address": address, "restricted": false})))
        .collect();
    let mut priorities = json!(routing.try_order);
    if routing.try_order.is_empty() {
        (servers[PLACEHOLDER], priorities) = (dead_end(1), json!([PLACEHOLDER]));
    }
    let forced: Value =
        routing.forced_hosts.iter().map(|(host, order)| (host, json!(order.first()))).collect();
    json!({
        "online_mode": true,
        "ip_forward": routing.mode == ForwardingMode::Legacy,
        "groups": {},
        // The probes would fill the log.
        "log_pings": false,
        "servers": servers,
        "listeners": [{"host": bind, "motd": motd, "max_players": SHOWN_CAPACITY, "proxy_protocol": has_header,
            "priorities": priorities, "forced_hosts": forced}],
    })
}

fn dead_end(number: u16) -> Value {
    json!({"address": format!("{NOWHERE}:{number}"), "restricted": true})
}

fn encode(type_: ProxyType, mut config: Value) -> anyhow::Result<String> {
    config.sort_all_objects();
    Ok(match type_ {
        ProxyType::Velocity => toml::to_string(&config)?,
        // JSON is YAML in which no server's name, such as `1` or `no`, can turn into a number or a boolean.
        ProxyType::BungeeCord => format!("{config:#}\n"),
    })
}

pub fn decode(type_: ProxyType, text: &str) -> anyhow::Result<Value> {
    let config: serde_json::Map<_, _> = match type_ {
        ProxyType::Velocity => toml::from_str(text)?,
        ProxyType::BungeeCord => serde_saphyr::from_str(text)?,
    };
    Ok(config.into())
}

/// What a running proxy is to be given.
pub struct Reload {
    pub file: String,
    pub commands: &'static str,
}

impl Reload {
    /// Takes over only what changes without a new pod, as the proxy and users' patches have changed the rest.
    /// Removed servers stay registered: BungeeCord refuses a file without them, and Velocity may move their players.
    pub fn plan(type_: ProxyType, running: &str, wanted: &str) -> anyhow::Result<Self> {
        let (mut running, wanted) = (decode(type_, running)?, decode(type_, wanted)?);
        let mut servers = running["servers"].as_object().cloned().unwrap_or_default();
        let (places, commands): (&[(&str, &str)], _) = match type_ {
            ProxyType::Velocity => (
                &[("", "motd"), ("", "forced-hosts"), ("", "player-info-forwarding-mode")],
                "velocity reload\n",
            ),
            ProxyType::BungeeCord => (
                &[
                    ("", "ip_forward"),
                    ("/listeners/0", "motd"),
                    ("/listeners/0", "priorities"),
                    ("/listeners/0", "forced_hosts"),
                ],
                // It skips a server whose address another still has, so one that took over an address needs a second go.
                if retire(&mut servers, &wanted["servers"]) { "greload\ngreload\n" } else { "greload\n" },
            ),
        };
        servers.extend(wanted["servers"].as_object().cloned().unwrap_or_default());
        running["servers"] = servers.into();
        for (parent, key) in places {
            let value = wanted.pointer(&format!("{parent}/{key}")).cloned();
            if let Some((Value::Object(fields), value)) = running.pointer_mut(parent).zip(value) {
                fields.insert((*key).to_owned(), value);
            }
        }
        Ok(Self { file: encode(type_, running)?, commands })
    }
}

/// Another Service may get a removed server's IP, so its name leads nowhere from now on. Returns whether there was one.
fn retire(servers: &mut serde_json::Map<String, Value>, wanted: &Value) -> bool {
    let dead_port = |server: &Value| {
        server["address"].as_str()?.strip_prefix(NOWHERE)?.strip_prefix(':')?.parse::<u16>().ok()
    };
    let last = servers.values().filter_map(dead_port).max().unwrap_or(1);
    let removed =
        servers.iter_mut().filter(|(name, server)| wanted.get(name).is_none() && dead_port(server).is_none());
    removed.zip(last.saturating_add(1)..=u16::MAX).map(|((_, server), port)| *server = dead_end(port)).count()
        > 0
}
