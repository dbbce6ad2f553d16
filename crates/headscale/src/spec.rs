//! Reading the fields that several kinds have.

use crate::config;
use k8s_openapi::jiff::SignedDuration;
use operator_kit::decode::{InvalidField, given};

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
