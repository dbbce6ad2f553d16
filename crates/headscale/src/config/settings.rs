//! Reads `spec.config` into checked settings under today's names.

use super::{
    keys::{self, Key},
    values::{self, Type},
};
use crate::version::Version;
use ipnet::IpNet;
use operator_kit::{Notes, decode::InvalidField};
use serde_json::{Value, json};
use std::{collections::BTreeMap, net::SocketAddr, time::Duration};

#[derive(Debug, Default)]
pub struct Settings {
    values: BTreeMap<&'static str, Value>,
    /// The fields in which the user gave them, for messages.
    written_as: BTreeMap<&'static str, String>,
}

impl Settings {
    pub fn read(config: &Value, version: &Version, notes: &mut Notes) -> Result<Self, InvalidField> {
        if !config.is_object() && !is_unset(config) {
            return Err(InvalidField::new(
                "spec.config",
                "expected a map of Headscale's keys, not text or a list",
            ));
        }
        let (mut settings, mut entries, mut translated) = (Self::default(), Vec::new(), Vec::new());
        flatten("", config, &mut entries);
        for (written, value) in entries {
            for (name, value) in resolve(&written, value)? {
                let Some(key) = keys::find(name) else {
                    pass_over(&written, name, &value, notes)?;
                    continue;
                };
                let value = key.type_.read(&value).map_err(|why| InvalidField::new(field(&written), why))?;
                let is_zero = value.as_str().and_then(values::duration).is_some_and(|d| d.is_zero());
                if key.type_ == Type::Interval && is_zero
                    || !exists_in(version, key, &written, &value, notes)?
                {
                    continue;
                }
                let rendered = keys::name_in(version.minor(), key.name);
                if rendered != written {
                    translated.push(format!("{written} as {rendered}"));
                }
                settings.insert(key.name, &written, value)?;
            }
        }
        if !translated.is_empty() {
            notes.remark(format!(
                "For Headscale {version}, spec.config is translated: {}.",
                translated.join(", ")
            ));
        }
        Ok(settings)
    }

    fn insert(&mut self, name: &'static str, written: &str, value: Value) -> Result<(), InvalidField> {
        if self.values.get(name).is_some_and(|earlier| *earlier != value) {
            let why = format!("gives {name} a second value, after {}; keep one", self.field(name));
            return Err(InvalidField::new(field(written), why));
        }
        self.values.insert(name, value);
        self.written_as.insert(name, field(written));
        Ok(())
    }

    /// Takes a value from another field of the spec.
    pub fn set_from(&mut self, source: &str, name: &'static str, value: &str) -> Result<(), InvalidField> {
        if self.has(name) {
            return Err(InvalidField::new(
                source,
                format!("cannot be set together with {}", self.field(name)),
            ));
        }
        self.set(name, value);
        self.written_as.insert(name, source.to_owned());
        Ok(())
    }

    pub fn iter(&self) -> impl Iterator<Item = (&'static str, &Value)> {
        self.values.iter().map(|(name, value)| (*name, value))
    }

    pub fn set(&mut self, name: &'static str, value: impl Into<Value>) {
        self.values.insert(name, value.into());
    }

    pub fn set_default(&mut self, name: &'static str, value: impl Into<Value>) {
        self.values.entry(name).or_insert_with(|| value.into());
    }

    /// Removes a section that has no effect, and says so if the user wrote any of it.
    pub fn ignore(&mut self, section: &str, why: &str, notes: &mut Notes) {
        for (name, _) in self.values.extract_if(.., |name, _| name.starts_with(section)) {
            if let Some(written) = self.written_as.get(name) {
                notes.ignore(written, why);
            }
        }
    }

    /// Whether it has a value other than an empty list.
    pub fn has(&self, name: &str) -> bool {
        self.values.get(name).is_some_and(|value| *value != json!([]))
    }

    pub fn get(&self, name: &str) -> Option<&Value> {
        self.values.get(name)
    }

    pub fn flag(&self, name: &str) -> Option<bool> {
        self.values.get(name)?.as_bool()
    }

    pub fn text(&self, name: &str) -> Option<&str> {
        self.values.get(name)?.as_str()
    }

    pub fn duration(&self, name: &str) -> Option<Duration> {
        values::duration(self.text(name)?)
    }

    pub fn address(&self, name: &str) -> Option<SocketAddr> {
        values::listen_address(self.text(name)?)
    }

    /// The setting's place in the spec, under the name that the user gave it.
    pub fn field(&self, name: &str) -> String {
        self.written_as.get(name).cloned().unwrap_or_else(|| field(name))
    }
}

fn field(written: &str) -> String {
    format!("spec.config.{written}")
}

/// Upstream's operator stores empty strings and maps for what the user left out.
fn is_unset(value: &Value) -> bool {
    value.is_null() || value.as_str().is_some_and(|text| text.trim().is_empty()) || *value == json!({})
}

/// Like Headscale, this ignores case and takes `a.b: 1` for `a: {b: 1}`.
fn flatten<'a>(path: &str, value: &'a Value, entries: &mut Vec<(String, &'a Value)>) {
    match value {
        _ if is_unset(value) => {}
        Value::Object(fields) if keys::find(keys::todays_name(path)).is_none() => {
            for (name, value) in fields {
                flatten(format!("{path}.{}", name.to_lowercase()).trim_start_matches('.'), value, entries);
            }
        }
        _ => entries.push((path.to_owned(), value)),
    }
}

/// Today's keys for an entry. Only `ip_prefixes` has become several.
fn resolve<'a>(written: &'a str, value: &Value) -> Result<Vec<(&'a str, Value)>, InvalidField> {
    if written != "ip_prefixes" {
        return Ok(vec![(keys::todays_name(written), value.clone())]);
    }
    let prefixes =
        Type::List(&Type::Prefix).read(value).map_err(|why| InvalidField::new(field(written), why))?;
    let name = |prefix: &Value| match prefix.as_str().map(str::parse) {
        Some(Ok(IpNet::V4(_))) => "prefixes.v4",
        _ => "prefixes.v6",
    };
    Ok(prefixes.as_array().into_iter().flatten().map(|prefix| (name(prefix), prefix.clone())).collect())
}

fn exists_in(
    version: &Version,
    key: &Key,
    written: &str,
    value: &Value,
    notes: &mut Notes,
) -> Result<bool, InvalidField> {
    if key.minors.contains(&version.minor()) {
        return Ok(true);
    }
    let why = if version.minor() < *key.minors.start() {
        format!("it needs Headscale 0.{}", key.minors.start())
    } else {
        format!("Headscale 0.{} removed it", key.minors.end() + 1)
    };
    if key.protective.is_some() && key.protective == value.as_bool() {
        return Err(InvalidField::new(
            field(written),
            format!("{why}, and is not safe to ignore; upgrade or remove it"),
        ));
    }
    notes.ignore(field(written), why);
    Ok(false)
}

/// Deals with a key that is not passed on. An unknown one never is, as it may hold a credential.
fn pass_over(written: &str, name: &str, value: &Value, notes: &mut Notes) -> Result<(), InvalidField> {
    let fixed = keys::fixed().into_iter().find(|(fixed, _)| *fixed == name);
    let why = match (name, fixed) {
        (_, Some((_, ours))) if *value == ours => return Ok(()),
        (_, Some((_, ours))) => format!("the operator sets it to {ours}"),
        ("cli.timeout", _) if value == "0s" => return Ok(()),
        _ if name.starts_with("cli.") => "it is a setting of the command line, not of the server".to_owned(),
        ("private_key_path", _) => "Headscale 0.23 removed it".to_owned(),
        // Upstream's operator takes Go's numbers for it, of which 0, 1 and 3 require no certificate.
        ("tls_client_auth_mode", _)
            if [json!("disabled"), json!("relaxed"), json!(0), json!(1), json!(3)].contains(value) =>
        {
            "Headscale no longer checks client certificates".to_owned()
        }
        _ if keys::may_protect(name) => {
            let why = "Headscale has no such key, and it is not safe to ignore; correct or remove it";
            return Err(InvalidField::new(field(written), why));
        }
        _ => "Headscale has no such key".to_owned(),
    };
    notes.ignore(field(written), why);
    Ok(())
}
