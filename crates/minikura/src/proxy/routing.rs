//! Where a proxy sends players. No I/O.

use crate::{forwarding, names::Names};
use crd_types::minikura::{
    ForwardingMode, GAME_PORT, MinecraftServer, ProxyType, ReverseProxyServer, ReverseProxyServerSpec,
};
use http::uri::Authority;
use kube::ResourceExt;
use operator_kit::{
    Notes,
    decode::{InvalidField, given, object_name},
    names::is_object_name,
};
use std::{
    collections::BTreeMap,
    net::{IpAddr, SocketAddr},
};

const LOBBY: &str = "lobby";

/// Every name in `try_order` and `forced_hosts` is in `servers`, and no forced host's list is empty.
pub struct Routing {
    pub mode: ForwardingMode,
    pub servers: BTreeMap<String, String>,
    pub try_order: Vec<String>,
    pub forced_hosts: BTreeMap<String, Vec<String>>,
    pub unjoinable: usize,
    is_plugins: bool,
}

impl Routing {
    /// `cluster_ips` are for BungeeCord, by the server's name.
    pub fn plan(
        proxy: &ReverseProxyServer,
        selected: &[MinecraftServer],
        proxies: &[ReverseProxyServer],
        cluster_ips: &BTreeMap<String, IpAddr>,
        notes: &mut Notes,
    ) -> Result<Self, InvalidField> {
        let (spec, mode) = (&proxy.spec, forwarding::mode(proxy, selected, proxies));
        let (mut servers, mut unjoinable) = (BTreeMap::new(), Vec::new());
        for server in selected {
            if let Some(why) = forwarding::obstacle(proxy, mode, server, proxies) {
                notes.remark(format!("Players cannot join {}: {why}.", server.name_any()));
                unjoinable.push(server.name_any());
            }
            servers
                .extend(address(spec.type_, server, cluster_ips).map(|address| (server.name_any(), address)));
        }
        let is_plugins = is_routed_by_plugin(spec);
        let (try_order, forced_hosts) = Default::default();
        let mut routing =
            Self { mode, servers, try_order, forced_hosts, unjoinable: unjoinable.len(), is_plugins };
        if is_plugins {
            routing.servers.clear();
            if spec.external_backends.is_some() || spec.try_order.is_some() || spec.forced_hosts.is_some() {
                notes.ignore(
                    "spec.externalBackends, tryOrder or forcedHosts",
                    "Minikura's plugin does the routing",
                );
            }
            return Ok(routing);
        }
        routing.add_external(spec, selected, notes)?;
        let has_external = spec.external_backends.as_ref().is_some_and(|backends| !backends.is_empty());
        if has_external && mode == ForwardingMode::Modern && forwarding::chosen_mode(proxy).is_none() {
            notes.remark("External backends need signed forwarding with this proxy's secret. Set forwarding.mode to Modern once they have it, or give them a proxy of their own with None.");
        }
        routing.try_order =
            routing.known("spec.tryOrder", spec.try_order.as_deref().unwrap_or_default(), notes);
        if routing.try_order.is_empty() {
            routing.try_order =
                routing.servers.keys().filter(|name| !unjoinable.contains(name)).cloned().collect();
            routing.try_order.sort_by_key(|name| name != LOBBY);
        }
        routing.force_hosts(spec, notes)?;
        Ok(routing)
    }

    pub fn summary(&self) -> String {
        match (self.try_order.first(), self.unjoinable) {
            _ if self.is_plugins => "It answers pings, and Minikura's plugin does the routing.".to_owned(),
            (None, 0) => "It answers pings, but has no server to send players to.".to_owned(),
            (None, _) => {
                "It answers pings, but players can join none of its servers; see the Remarks condition."
                    .to_owned()
            }
            (Some(first), 0) => format!("Players join {first} first."),
            (Some(first), _) => {
                format!("Players join {first} first, and cannot join some; see the Remarks condition.")
            }
        }
    }

    fn add_external(
        &mut self,
        spec: &ReverseProxyServerSpec,
        selected: &[MinecraftServer],
        notes: &mut Notes,
    ) -> Result<(), InvalidField> {
        for (index, backend) in spec.external_backends.iter().flatten().enumerate() {
            let field = format!("spec.externalBackends[{index}]");
            let name = object_name(&format!("{field}.name"), &backend.name)?;
            let why =
                "expected a host or IP address and a port, such as 192.0.2.1:25565 or [2001:db8::1]:25565";
            let address = host_and_port(&backend.address)
                .ok_or_else(|| InvalidField::new(format!("{field}.address"), why))?;
            if self.servers.contains_key(name) || selected.iter().any(|server| server.name_any() == name) {
                notes.ignore(field, format!("another backend is named {name}"));
            } else {
                self.servers.insert(name.to_owned(), address);
            }
        }
        Ok(())
    }

    fn force_hosts(&mut self, spec: &ReverseProxyServerSpec, notes: &mut Notes) -> Result<(), InvalidField> {
        for (host, order) in spec.forced_hosts.iter().flatten() {
            let (field, host) =
                (format!("spec.forcedHosts[{host}]"), host.trim().trim_end_matches('.').to_lowercase());
            if !is_object_name(&host) {
                return Err(InvalidField::new(field, "expected a host name, without a port or a wildcard"));
            }
            let order = self.known(&field, order, notes);
            if spec.type_ == ProxyType::BungeeCord && order.len() > 1 {
                notes.ignore(format!("The rest of {field}"), "BungeeCord takes one server for a host");
            }
            self.forced_hosts.extend((!order.is_empty()).then_some((host, order)));
        }
        Ok(())
    }

    /// An unknown name would keep the proxy from starting. The server may yet come, or have just gone.
    fn known(&self, field: &str, names: &[String], notes: &mut Notes) -> Vec<String> {
        let names = names.iter().map(|name| name.trim().to_lowercase());
        let (known, unknown): (Vec<_>, Vec<_>) = names.partition(|name| self.servers.contains_key(name));
        if !unknown.is_empty() {
            notes.remark(format!(
                "{field} names servers that are not among the backends: {}.",
                unknown.join(", ")
            ));
        }
        known
    }
}

fn is_routed_by_plugin(spec: &ReverseProxyServerSpec) -> bool {
    spec.type_ == ProxyType::Velocity
        && given(spec.backend_url.as_ref()).and(given(spec.plugin_url.as_ref())).is_some()
}

fn address(
    type_: ProxyType,
    server: &MinecraftServer,
    cluster_ips: &BTreeMap<String, IpAddr>,
) -> Option<String> {
    let (name, port) = (server.name_any(), server.spec.listen_port.try_into().ok()?);
    Some(match type_ {
        ProxyType::Velocity => {
            format!("{}.{}.svc:{port}", Names::of_server(&name, server.spec.type_).base, server.namespace()?)
        }
        ProxyType::BungeeCord => SocketAddr::new(*cluster_ips.get(&name)?, port).to_string(),
    })
}

/// Both proxies read it as part of a Java URI, which is strict about hosts.
fn host_and_port(text: &str) -> Option<String> {
    let text = text.trim().to_lowercase();
    let authority: Authority = text.parse().ok()?;
    let host = authority.host();
    let port =
        if host == text { GAME_PORT } else { text.strip_prefix(host)?.strip_prefix(':')?.parse().ok()? };
    let is_name =
        is_object_name(host) && host.rsplit('.').next()?.starts_with(|c: char| c.is_ascii_alphabetic());
    let address = format!("{host}:{port}");
    (port != 0 && (is_name || address.parse::<SocketAddr>().is_ok())).then_some(address)
}
