//! The environment that the user gives the server's container. Headscale prefers it to the file.

use k8s_openapi::api::core::v1::Container;

#[derive(Clone, Copy, Debug, Default)]
pub struct Variables<'a>(pub Option<&'a Container>);

impl Variables<'_> {
    /// Whether a variable may give this key a value. With `envFrom`, any may.
    pub fn may_set(self, key: &str) -> bool {
        let name = format!("HEADSCALE_{}", key.replace('.', "_").to_uppercase());
        self.0.is_some_and(|container| {
            container.env.iter().flatten().any(|variable| variable.name == name)
                || container.env_from.as_ref().is_some_and(|sources| !sources.is_empty())
        })
    }
}
