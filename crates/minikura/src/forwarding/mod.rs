//! Which proxy can send players to which server, and how the server learns who they are. No I/O.
//!
//! Both kinds decide from the same specs, so neither waits for the other's status.

mod secret;
#[cfg(test)]
mod tests;

pub use secret::SecretRef;

use crate::{
    hosting::Variables,
    version::{FIRST_WITH_MODERN_FORWARDING, Release, is_paper},
};
use crd_types::minikura::{
    ForwardingMode, JarType, MinecraftServer, ProxyType, ReverseProxyServer, ServiceType,
};
use kube::{ResourceExt, core::SelectorExt};
use operator_kit::decode;

pub const SELECTOR: &str = "spec.backendSelector";

/// What a server will be, once its variables have had their say.
pub struct Traits {
    /// `None` for software that only variables can ask for.
    pub jar: Option<JarType>,
    /// Empty if it comes from a ConfigMap or Secret.
    pub version: String,
    /// Also if that cannot be known.
    pub is_offline: bool,
    pub is_exposed: bool,
}

impl Traits {
    pub fn of(server: &MinecraftServer) -> Self {
        let (spec, users) = (&server.spec, |name| Variables::users(&server.spec.hosting, name));
        let jar = match users("TYPE") {
            _ if users("MODPACK_PLATFORM").or(users("MOD_PLATFORM")).is_some() => None,
            Some(text) => serde_json::from_value(text.to_uppercase().into()).ok(),
            None => Some(spec.jar_type),
        };
        let is_online = spec.properties.as_ref().is_none_or(|properties| properties.online_mode);
        Self {
            jar,
            version: users("VERSION").unwrap_or(spec.minecraft_version.trim()).to_owned(),
            is_offline: !users("ONLINE_MODE").map_or(is_online, |text| text.eq_ignore_ascii_case("true")),
            is_exposed: spec.service_type != ServiceType::ClusterIP,
        }
    }

    fn has_modern_forwarding(&self) -> bool {
        self.jar.is_some_and(is_paper)
            && Release::parse(&self.version).is_none_or(|release| release >= FIRST_WITH_MODERN_FORWARDING)
    }
}

/// While the selector is invalid, the proxy runs on with its backends, and so they must stay as they are.
pub fn selects(proxy: &ReverseProxyServer, server: &MinecraftServer) -> bool {
    match decode::selector(SELECTOR, proxy.spec.backend_selector.as_ref()) {
        Ok(selector) => selector.matches(server.labels()),
        Err(_) => proxy
            .status
            .iter()
            .flat_map(|status| &status.backends)
            .any(|names| names.contains(&server.name_any())),
    }
}

pub fn chosen_mode(proxy: &ReverseProxyServer) -> Option<ForwardingMode> {
    proxy.spec.forwarding.as_ref()?.mode
}

/// The secret of a proxy that uses modern forwarding, or would as soon as a backend has it.
pub fn secret_of_proxy(proxy: &ReverseProxyServer) -> Option<SecretRef> {
    let may_sign = chosen_mode(proxy).is_none_or(|mode| mode == ForwardingMode::Modern);
    (proxy.spec.type_ == ProxyType::Velocity && may_sign).then(|| SecretRef::of(proxy))
}

/// The secret with which the operator sets this server up, if it does. The oldest proxy decides.
pub fn secret_of_server(server: &MinecraftServer, proxies: &[ReverseProxyServer]) -> Option<SecretRef> {
    let traits = Traits::of(server);
    if traits.is_exposed || !traits.has_modern_forwarding() {
        return None;
    }
    let signing = proxies.iter().filter(|proxy| selects(proxy, server));
    let signing = signing
        .filter_map(|proxy| Some((proxy.creation_timestamp(), proxy.name_any(), secret_of_proxy(proxy)?)));
    signing.min().map(|(.., secret)| secret)
}

/// A proxy has one mode for all of its `servers`. So that a new or changed server locks nobody out, it keeps
/// the one that it has while a server needs that. Otherwise the oldest decides.
pub fn mode(
    proxy: &ReverseProxyServer,
    servers: &[MinecraftServer],
    proxies: &[ReverseProxyServer],
) -> ForwardingMode {
    let needs = servers.iter().filter_map(|server| {
        let is_unsigned = secret_of_server(server, proxies).is_none();
        (!is_unsigned || Traits::of(server).is_offline).then(|| (server.creation_timestamp(), is_unsigned))
    });
    let present = proxy.status.as_ref().and_then(|status| status.forwarding.as_deref());
    let is_change = |is_unsigned: bool| present != Some(if is_unsigned { "None" } else { "Modern" });
    let is_unsigned = needs.min_by_key(|need| (is_change(need.1), need.clone())).is_some_and(|need| need.1);
    let is_wanted = |secret: SecretRef| !secret.is_operators() || !is_unsigned;
    let unchosen = || match secret_of_proxy(proxy).is_some_and(is_wanted) {
        true => ForwardingMode::Modern,
        false => ForwardingMode::None,
    };
    chosen_mode(proxy).unwrap_or_else(unchosen)
}

/// Why players cannot join the server through this proxy, and what to do.
pub fn obstacle(
    proxy: &ReverseProxyServer,
    mode: ForwardingMode,
    server: &MinecraftServer,
    proxies: &[ReverseProxyServer],
) -> Option<&'static str> {
    let (traits, is_modern) = (Traits::of(server), mode == ForwardingMode::Modern);
    let was_asked_for = chosen_mode(proxy).is_some() || !SecretRef::of(proxy).is_operators();
    let takes_mods = matches!(traits.jar, None | Some(JarType::Fabric | JarType::Forge));
    Some(match secret_of_server(server, proxies) {
        Some(_) if !is_modern && secret_of_proxy(proxy).is_some() => {
            "it takes only signed forwarding, which another backend of this proxy lacks; give it a proxy of its own, \
             or set forwarding.mode to Modern"
        }
        Some(_) if !is_modern => "it takes only signed forwarding, as a Velocity proxy selects it too",
        Some(secret) if secret != SecretRef::of(proxy) => {
            "an older proxy gave it another forwarding secret; give both the same forwarding.secretRef"
        }
        Some(_) => return None,
        None if traits.is_exposed && (!traits.is_offline || is_modern) => {
            "it is exposed outside the cluster, so the operator leaves its authentication alone; set its serviceType to ClusterIP"
        }
        None if is_modern && !traits.is_offline => {
            "it has no signed forwarding; use Paper 1.13 or later, or give it a proxy of its own and set its \
             properties.onlineMode to false"
        }
        None if !traits.is_offline => {
            "it authenticates players itself; set its properties.onlineMode to false"
        }
        None if !is_modern || takes_mods && was_asked_for => return None,
        None if takes_mods => {
            "it needs a mod for signed forwarding; install one, and set forwarding.mode to Modern"
        }
        None => "it has no signed forwarding, which this proxy uses; give it a proxy of its own",
    })
}
