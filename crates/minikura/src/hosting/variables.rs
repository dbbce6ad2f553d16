//! A container's variables: the operator's, and then the user's.

use crd_types::minikura::Hosting;
use k8s_openapi::api::core::v1::{EnvVar, EnvVarSource, SecretKeySelector};
use operator_kit::{
    Notes,
    decode::{self, InvalidField, given, object_name},
};

const API_KEY: &str = "MINIKURA_API_KEY";

#[derive(Default)]
pub struct Variables {
    all: Vec<EnvVar>,
    /// Those that users may not set, each with why.
    reserved: Vec<(&'static str, &'static str)>,
}

impl Variables {
    /// The value that `spec.env` gives, which is empty if it comes from elsewhere.
    pub fn users<'a>(hosting: &'a Hosting, name: &str) -> Option<&'a str> {
        let variable = hosting.env.iter().flatten().rfind(|variable| variable.name.trim() == name)?;
        Some(variable.value.as_deref().unwrap_or_default().trim())
    }

    pub fn set(&mut self, name: &str, text: impl ToString) {
        // Kubernetes would expand `$(NAME)`.
        self.put(EnvVar {
            name: name.to_owned(),
            value: Some(text.to_string().replace('$', "$$")),
            value_from: None,
        });
    }

    pub fn set_given(&mut self, name: &str, text: Option<impl ToString>) {
        text.into_iter().for_each(|text| self.set(name, text));
    }

    pub fn reserve(&mut self, name: &'static str, why: &'static str) {
        self.reserved.push((name, why));
    }

    pub fn fix(&mut self, name: &'static str, text: impl ToString, why: &'static str) {
        self.set(name, text);
        self.reserve(name, why);
    }

    pub fn finish(mut self, hosting: &Hosting, notes: &mut Notes) -> Result<Vec<EnvVar>, InvalidField> {
        self.reserve(API_KEY, "it comes from spec.apiKeySecretRef");
        if let Some(secret) = given(hosting.api_key_secret_ref.as_ref()) {
            let name = object_name("spec.apiKeySecretRef", secret)?.to_owned();
            let from = SecretKeySelector { name, key: "api-key".to_owned(), optional: None };
            let value_from = Some(EnvVarSource { secret_key_ref: Some(from), ..EnvVarSource::default() });
            self.put(EnvVar { name: API_KEY.to_owned(), value: None, value_from });
        }
        for (index, variable) in hosting.env.iter().flatten().enumerate() {
            let name = variable.name.trim();
            if let Some((_, why)) = self.reserved.iter().find(|(reserved, _)| *reserved == name) {
                notes.ignore(format!("spec.env[name={name}]"), why);
                continue;
            }
            let field = format!("spec.env[{index}].valueFrom");
            let value_from =
                variable.value_from.as_ref().map(|from| decode::strict(&field, &from.0)).transpose()?;
            let value = variable.value.clone().filter(|value| !value.is_empty());
            self.put(EnvVar { name: name.to_owned(), value, value_from });
        }
        Ok(self.all)
    }

    fn put(&mut self, variable: EnvVar) {
        match self.all.iter_mut().find(|earlier| earlier.name == variable.name) {
            Some(earlier) => *earlier = variable,
            None => self.all.push(variable),
        }
    }
}
