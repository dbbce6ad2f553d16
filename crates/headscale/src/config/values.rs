//! The types of Headscale's settings.
//!
//! Headscale takes a value that it cannot parse for zero or false, so each is checked here.

use ipnet::IpNet;
use operator_kit::names::is_object_name;
use serde_json::{Value, json};
use std::net::{IpAddr, SocketAddr};

#[derive(Debug, PartialEq, Eq)]
pub enum Type {
    Bool,
    Integer,
    /// A whole number that is not negative.
    Count,
    Text,
    /// Text that Headscale pastes into other syntax unquoted.
    Word,
    OneOf(&'static [&'static str]),
    /// Reaches the pod in this environment variable, from a Secret.
    Credential {
        variable: &'static str,
    },
    Duration,
    /// A duration for which zero means unset, as upstream's operator stores `0s` in every spec.
    Interval,
    /// A duration that may be in days, weeks or years. Zero means never.
    Expiry,
    Address,
    Listen,
    Prefix,
    Domain,
    Url,
    File,
    /// A file that Headscale generates if it is missing, and that must not be lost.
    KeyFile,
    Record,
    List(&'static Type),
    Map(&'static Type),
}

impl Type {
    /// The value as Headscale wants it. The error says what was expected and never quotes the value.
    pub fn read(&self, value: &Value) -> Result<Value, String> {
        let read = match (self, value) {
            (Self::List(item), Value::Array(items)) => {
                return items
                    .iter()
                    .map(|value| item.read(value).map_err(|e| format!("{e} in each item")))
                    .collect();
            }
            (Self::List(item), single) => return Ok(json!([item.read(single)?])),
            (Self::Map(item), Value::Object(entries)) => {
                return entries.iter().map(|(name, value)| Ok((name.clone(), item.read(value)?))).collect();
            }
            (Self::Record, Value::Object(fields)) => {
                let is_known = |name: &str| ["name", "type", "value"].contains(&&*name.to_lowercase());
                fields.iter().all(|(name, value)| is_known(name) && value.is_string()).then(|| value.clone())
            }
            // Spaces may be part of it, but a line break comes from how it was pasted.
            (Self::Credential { .. }, Value::String(text)) => {
                Some(json!(text.trim_end_matches(['\r', '\n'])))
            }
            (_, Value::String(text)) => self.read_scalar(text.trim()),
            (_, Value::Number(_) | Value::Bool(_)) => self.read_scalar(&value.to_string()),
            _ => None,
        };
        read.ok_or_else(|| format!("expected {}", self.description()))
    }

    fn read_scalar(&self, text: &str) -> Option<Value> {
        let if_so = |valid: bool| valid.then(|| json!(text));
        match self {
            Self::Bool => text.to_lowercase().parse::<bool>().ok().map(Value::from),
            Self::Integer => text.parse::<i32>().ok().map(Value::from),
            Self::Count => text.parse::<u32>().ok().map(Value::from),
            Self::Text | Self::Credential { .. } => if_so(true),
            Self::Word => {
                if_so(!text.is_empty() && !text.contains(|c: char| c.is_whitespace() || "'\\".contains(c)))
            }
            Self::OneOf(choices) => {
                choices.iter().find(|choice| choice.eq_ignore_ascii_case(text)).map(|c| json!(c))
            }
            Self::Duration | Self::Interval => if_so(duration(text).is_some()),
            Self::Expiry => if_so(is_expiry(text)),
            Self::Address => if_so(text.parse::<IpAddr>().is_ok()),
            // The server does not run as root.
            Self::Listen => {
                listen_address(text).filter(|address| address.port() >= 1024).map(|a| json!(a.to_string()))
            }
            Self::Prefix => {
                text.parse::<IpNet>().ok().filter(|net| net.prefix_len() > 0).map(|n| json!(n.to_string()))
            }
            Self::Domain => Some(text.trim_end_matches('.').to_lowercase())
                .filter(|name| is_object_name(name))
                .map(Value::from),
            Self::Url => if_so(url_host(text).is_some()),
            Self::File | Self::KeyFile => {
                if_so(text.starts_with('/') && !text.split('/').any(|part| part == ".."))
            }
            Self::Record | Self::List(_) | Self::Map(_) => None,
        }
    }

    fn description(&self) -> String {
        match self {
            Self::Bool => "true or false",
            Self::Integer => "a whole number",
            Self::Count => "a whole number that is not negative",
            Self::Text | Self::Credential { .. } => "text",
            Self::Word => "text without spaces, quotes or backslashes",
            Self::OneOf(choices) => return format!("one of {}", choices.join(", ")),
            Self::Duration | Self::Interval => "a duration such as 30m or 24h",
            Self::Expiry => "a duration such as 180d, or 0 for never",
            Self::Address => "an IP address",
            Self::Listen => "an address with a port from 1024, such as 0.0.0.0:9090",
            Self::Prefix => "an IP prefix such as 100.64.0.0/10",
            Self::Domain => "a DNS name",
            Self::Url => "a URL that starts with https:// or http:// and holds no password",
            Self::File | Self::KeyFile => "an absolute path",
            Self::Record => "a record with name, type and value",
            Self::List(_) => "a list",
            Self::Map(_) => "a map",
        }
        .to_owned()
    }
}

pub fn duration(text: &str) -> Option<std::time::Duration> {
    text.parse::<kube::core::Duration>().ok().filter(|duration| !duration.is_negative()).map(Into::into)
}

pub fn listen_address(text: &str) -> Option<SocketAddr> {
    let explicit = match text.rsplit_once(':')? {
        ("", port) => format!("0.0.0.0:{port}"),
        ("localhost", port) => format!("127.0.0.1:{port}"),
        _ => text.to_owned(),
    };
    explicit.parse().ok()
}

/// `None` also for a URL with a user's name in it, as the password beside it would land in a ConfigMap.
pub fn url_host(text: &str) -> Option<String> {
    let url: http::Uri = text.parse().ok()?;
    let is_plain = !url.authority()?.as_str().contains('@');
    let is_web = text.starts_with("https://") || text.starts_with("http://");
    url.host().filter(|host| is_plain && is_web && !host.is_empty()).map(str::to_lowercase)
}

/// Prometheus's notation: whole numbers with units, the largest first.
fn is_expiry(text: &str) -> bool {
    let mut units = ["y", "w", "d", "h", "m", "s", "ms"].into_iter();
    let mut given = text.split(|c: char| c.is_ascii_digit()).filter(|unit| !unit.is_empty());
    let is_digit = |c: char| c.is_ascii_digit();
    text == "0"
        || text.starts_with(is_digit)
            && !text.ends_with(is_digit)
            && given.all(|unit| units.any(|known| known == unit))
}
