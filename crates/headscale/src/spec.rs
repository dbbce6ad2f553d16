//! Reading the fields that several kinds have.

use crate::config;
use k8s_openapi::jiff::SignedDuration;
use operator_kit::{decode::InvalidField, names::is_object_name};

/// Upstream's operator stores an empty string for a field that was left out.
pub fn given(field: Option<&String>) -> Option<&str> {
    field.map(|text| text.trim()).filter(|text| !text.is_empty())
}

pub fn object_name<'a>(field: &str, name: &'a str) -> Result<&'a str, InvalidField> {
    let why = "expected the name of an object in this namespace: lower-case letters, digits, dashes and dots";
    Some(name.trim()).filter(|name| is_object_name(name)).ok_or_else(|| InvalidField::new(field, why))
}

pub fn duration(
    field: &str,
    text: Option<&String>,
    least: SignedDuration,
) -> Result<Option<SignedDuration>, InvalidField> {
    let Some(text) = given(text) else { return Ok(None) };
    let duration = config::lifetime(text).and_then(|duration| SignedDuration::try_from(duration).ok());
    let why = format!("expected a duration such as 12h or 90d, of at least {least:#}");
    duration.filter(|duration| *duration >= least).map(Some).ok_or_else(|| InvalidField::new(field, why))
}
