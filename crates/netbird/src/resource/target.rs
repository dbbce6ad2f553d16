//! What a NetworkResource exposes.

use crate::reason::Reason;
use crd_types::netbird::NetworkResource;
use ipnet::IpNet;
use k8s_openapi::api::core::v1::Service;
use kube::ResourceExt;
use operator_kit::{
    Pass, Problem, Reason as KitReason,
    decode::{InvalidField, object_name},
};
use std::net::IpAddr;

pub enum Target {
    /// As NetBird reads it back.
    Address(String),
    Service {
        name: String,
        ip: Result<IpAddr, Problem>,
    },
}

impl Target {
    pub async fn of(object: &NetworkResource, pass: &Pass) -> Result<Self, Problem> {
        let Some(service) = &object.spec.service_ref else {
            let address = address(object.spec.address.as_deref().unwrap_or_default());
            return Ok(Self::Address(address.map_err(|why| InvalidField::new("spec.address", why))?));
        };
        let name = object_name("spec.serviceRef.name", &service.name)?.to_owned();
        let ip = match pass.get::<Service>(&name).await? {
            None => Err(Problem::waiting(
                KitReason::MissingReference,
                format!("spec.serviceRef: Service {name} does not exist."),
            )),
            Some(service) => service.spec.and_then(|spec| spec.cluster_ip?.parse().ok()).ok_or_else(|| {
                let message = format!("Service {name} has no cluster IP. Use one that has, or spec.address.");
                Problem::waiting(Reason::NoClusterIP, message)
            }),
        };
        Ok(Self::Service { name, ip })
    }

    pub fn address(&self) -> Result<String, Problem> {
        match self {
            Self::Address(address) => Ok(address.clone()),
            Self::Service { ip, .. } => ip.clone().map(|ip| IpNet::from(ip).to_string()),
        }
    }

    /// It ends in the namespace, which a forged record cannot get around.
    pub fn description(&self, object: &NetworkResource) -> String {
        let name = if let Self::Service { name, .. } = self { name.clone() } else { object.name_any() };
        format!("{name}/{}", object.namespace().unwrap_or_default())
    }
}

/// NetBird answers a malformed address with 500, and takes a mistyped IP for a domain.
fn address(text: &str) -> Result<String, String> {
    let text = text.trim();
    if let Ok(subnet) = text.parse::<IpAddr>().map(IpNet::from).or_else(|_| text.parse::<IpNet>()) {
        let why = format!("the subnet starts at {}; for one host, leave the length out", subnet.trunc());
        return (subnet == subnet.trunc()).then(|| subnet.to_string()).ok_or(why);
    }
    let domain = text.strip_suffix('.').unwrap_or(text).to_lowercase();
    let is_numeric =
        domain.rsplit('.').next().is_some_and(|last| last.bytes().all(|byte| byte.is_ascii_digit()));
    let why =
        "expected an IP address, a CIDR such as 10.20.0.0/16, or a domain in ASCII such as *.example.com";
    (is_domain(&domain) && !is_numeric).then_some(domain).ok_or_else(|| why.to_owned())
}

/// It may start with `*.`.
pub fn is_domain(text: &str) -> bool {
    let is_label = |label: &str| {
        (1..=63).contains(&label.len())
            && label.trim_matches('-') == label
            && label.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte))
    };
    text.len() <= 253 && text.strip_prefix("*.").unwrap_or(text).split('.').all(is_label)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn addresses_are_written_as_netbird_reads_them_back() {
        for (text, read_back) in [
            ("10.20.0.0/16", "10.20.0.0/16"),
            (" 10.20.0.5\n", "10.20.0.5/32"),
            ("FD00:0::1", "fd00::1/128"),
            ("DB.example.com.", "db.example.com"),
            ("*.example.com", "*.example.com"),
        ] {
            assert_eq!(address(text).as_deref(), Ok(read_back));
        }
    }

    #[test]
    fn a_mistyped_address_is_not_taken_for_a_domain() {
        for text in [
            "",
            "10.20.0.256",
            "10.20.0",
            "10.0.0.0/33",
            "10.20.0.5/16",
            "a b",
            "db:5432",
            "https://a",
            "*",
            "a..b",
            "bü.de",
        ] {
            assert!(address(text).is_err(), "{text}");
        }
    }
}
