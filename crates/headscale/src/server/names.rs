//! The names and labels of a Server's objects. Those that upstream's operator has too are the same.

use super::refusal::Refusal;
use crd_types::headscale::Server;
use kube::{ResourceExt, api::ObjectMeta};
use operator_kit::{
    Problem,
    decode::{InvalidField, given, object_name},
    names::is_service_name,
};
use std::collections::BTreeMap;

#[derive(Clone, Debug)]
pub struct Names {
    /// Also that of the Deployment, the ConfigMap and the Ingress.
    pub server: String,
    pub namespace: String,
    pub service: String,
    pub grpc_service: Option<String>,
    pub secret: String,
    pub admin_secret: String,
    pub claim: String,
    pub claim_is_users: bool,
}

impl Names {
    pub fn of(server: &Server) -> Result<Self, Problem> {
        let name = server.name_any();
        let service = format!("{name}-grpc");
        if !is_service_name(&service) {
            return Err(Refusal::InvalidName { service }.into());
        }
        let grpc_service = given(server.spec.grpc_service_name.as_ref());
        if grpc_service.is_some_and(|name| !is_service_name(name)) {
            let why = "expected up to 63 lower-case letters, digits and dashes, starting with a letter";
            return Err(InvalidField::new("spec.grpcServiceName", why).into());
        }
        let existing =
            server.spec.storage.as_ref().and_then(|storage| given(storage.existing_claim.as_ref()));
        let existing = existing.map(|name| object_name("spec.storage.existingClaim", name)).transpose()?;
        let (secret, field) = (format!("{name}-config"), "spec.adminKey.secretName");
        let admin_secret =
            match server.spec.admin_key.as_ref().and_then(|key| given(key.secret_name.as_ref())) {
                Some(taken) if taken == secret => {
                    return Err(InvalidField::new(field, "the operator uses this name").into());
                }
                Some(chosen) => object_name(field, chosen)?.to_owned(),
                None => format!("{name}-admin-key"),
            };
        Ok(Self {
            namespace: server.namespace().unwrap_or_default(),
            service,
            grpc_service: grpc_service.map(str::to_owned),
            secret,
            admin_secret,
            claim: existing.map_or_else(|| format!("{name}-data"), str::to_owned),
            claim_is_users: existing.is_some(),
            server: name,
        })
    }

    pub fn labels(&self) -> BTreeMap<String, String> {
        labels(&self.server)
    }

    pub fn metadata(&self, name: &str) -> ObjectMeta {
        ObjectMeta { name: Some(name.to_owned()), labels: Some(self.labels()), ..ObjectMeta::default() }
    }

    pub fn host_of(&self, service: &str) -> String {
        format!("{service}.{}.svc", self.namespace)
    }
}

/// Also the Deployment's selector, which cannot be changed.
pub fn labels(server: &str) -> BTreeMap<String, String> {
    [
        ("name", "headscale"),
        ("instance", server),
        ("managed-by", "headscale-operator"),
        ("component", "server"),
    ]
    .map(|(label, value)| (format!("app.kubernetes.io/{label}"), value.to_owned()))
    .into()
}
