//! Upstream's names and labels.

use crd_types::minikura::{Persistence, ProxyType};
use kube::api::ObjectMeta;
use serde::Serialize;
use sha2::{Digest, Sha256};
use std::collections::BTreeMap;

const DOMAIN: &str = "minikura.kirameki.cafe";
const LONGEST: usize = 63;
/// Its pods get a label of its name and eleven more characters.
const LONGEST_STATEFUL_SET: usize = 52;

pub struct Names {
    /// Of the Service and the Deployment.
    pub base: String,
    pub labels: BTreeMap<String, String>,
}

impl Names {
    pub fn of_server(name: &str, type_: Persistence) -> Self {
        Self::new(&format!("minecraft-{name}"), &word(type_), "server-id", name)
    }

    pub fn of_proxy(name: &str, type_: ProxyType) -> Self {
        Self::new(&format!("{}-{name}", word(type_).to_lowercase()), &word(type_), "proxy-id", name)
    }

    fn new(base: &str, type_: &str, id_label: &str, id: &str) -> Self {
        // No Service can have a dot, so upstream ran no such object.
        let base =
            if base.contains('.') { hashed(base, LONGEST).replace('.', "-") } else { limited(base, LONGEST) };
        let labels = [
            ("app".to_owned(), base.clone()),
            (format!("{DOMAIN}/server-type"), type_.to_lowercase()),
            (format!("{DOMAIN}/{id_label}"), limited(id, LONGEST)),
            (format!("{DOMAIN}/managed-by"), crate::NAME.to_owned()),
        ];
        Self { base, labels: labels.into() }
    }

    pub fn config_map(&self) -> String {
        limited(&format!("{}-config", self.base), LONGEST)
    }

    pub fn stateful_set(&self) -> String {
        limited(&self.base, LONGEST_STATEFUL_SET)
    }

    pub fn claim(&self) -> String {
        format!("data-{}-0", self.stateful_set())
    }

    pub fn selector(&self) -> BTreeMap<String, String> {
        [("app".to_owned(), self.base.clone())].into()
    }

    pub fn metadata(&self, name: &str) -> ObjectMeta {
        ObjectMeta { name: Some(name.to_owned()), labels: Some(self.labels.clone()), ..ObjectMeta::default() }
    }
}

/// An enum's value as manifests spell it.
pub fn word(value: impl Serialize) -> String {
    serde_json::json!(value).as_str().unwrap_or_default().to_owned()
}

fn limited(name: &str, limit: usize) -> String {
    if name.len() <= limit { name.to_owned() } else { hashed(name, limit) }
}

fn hashed(name: &str, limit: usize) -> String {
    let start: String = name.chars().take(limit - 9).collect();
    format!("{}-{}", start.trim_end_matches('-'), hex::encode(&Sha256::digest(name)[..4]))
}

#[cfg(test)]
mod tests {
    use super::*;
    use operator_kit::names::{is_label_value, is_service_name};

    #[test]
    fn a_long_name_is_cut_as_upstream_cuts_it() {
        let names = Names::of_server(&"a".repeat(60), Persistence::Stateless);
        assert_eq!(names.base, format!("minecraft-{}-d5609321", "a".repeat(44)));
    }

    #[test]
    fn any_name_gives_valid_and_distinct_ones() {
        let all = ["a.b", "a-b", "1", &"a.".repeat(126), &"a".repeat(253), &"a".repeat(252), &"a".repeat(50)];
        let all = all.map(|name| Names::of_server(name.trim_end_matches('.'), Persistence::Stateful));
        for names in &all {
            assert!([&names.base, &names.config_map()].into_iter().all(|name| is_service_name(name)));
            assert!(
                names.stateful_set().len() <= 52 && names.labels.values().all(|value| is_label_value(value))
            );
            assert_eq!(all.iter().filter(|other| other.claim() == names.claim()).count(), 1);
        }
    }
}
