//! Credentials that the spec takes from Secrets.
//!
//! They are copied to the server's own Secret, as a variable would keep a value's last line break.

use crate::config::Referenced;
use crd_types::headscale::ServerSpec;
use k8s_openapi::api::core::v1::Secret;
use operator_kit::{
    Pass, Problem, Reason,
    decode::{InvalidField, object_name},
};

pub async fn read(pass: &mut Pass, spec: &ServerSpec) -> Result<Vec<Referenced>, Problem> {
    let (refs, mut all) = (spec.secret_refs.clone().unwrap_or_default(), Vec::new());
    for (source, field, key) in [
        (refs.oidc_client_secret, "spec.secretRefs.oidcClientSecret", "oidc.client_secret"),
        (refs.postgres_password, "spec.secretRefs.postgresPassword", "database.postgres.pass"),
    ] {
        let Some(source) = source else { continue };
        let (name, entry) = (object_name(&format!("{field}.name"), &source.name)?, source.key.trim());
        let found = pass.get::<Secret>(name).await?.and_then(|secret| secret.data?.remove(entry));
        let message = format!("{field}: Secret {name} does not exist, or has no key {entry}.");
        let bytes = found.ok_or_else(|| Problem::waiting(Reason::MissingReference, message))?.0;
        let text = str::from_utf8(&bytes).unwrap_or_default().trim_end_matches(['\r', '\n']);
        if text.is_empty() || text.contains('\0') {
            return Err(InvalidField::new(
                field,
                format!("the key {entry} in Secret {name} is empty, or is not text"),
            )
            .into());
        }
        pass.conceal(text);
        all.push(Referenced { key, field, value: text.to_owned() });
    }
    Ok(all)
}
