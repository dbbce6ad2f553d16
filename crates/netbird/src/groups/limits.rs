//! Which groups the objects of a namespace may use.

use crate::{reason::Reason, router};
use crd_types::netbird::NetworkRouter;
use operator_kit::{Pass, Problem};
use std::{collections::BTreeMap, str::FromStr};

const ANY: &str = "*";

/// Names of groups by namespace. A name may end in `*`, and the namespace `*` adds to all.
#[derive(Clone, Debug, Default)]
pub struct Limits(BTreeMap<String, Vec<String>>);

impl FromStr for Limits {
    type Err = serde_json::Error;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        serde_json::from_str(text).map(Self)
    }
}

/// The limits as they apply to one object.
pub struct Allowance {
    namespace: String,
    patterns: Vec<String>,
}

impl Limits {
    pub fn of_namespace(&self, namespace: &str) -> Allowance {
        let listed = [namespace, ANY].into_iter().filter_map(|key| self.0.get(key)).flatten();
        let patterns = if self.0.is_empty() {
            vec![ANY.to_owned()]
        } else {
            listed.map(|name| name.trim().to_owned()).collect()
        };
        Allowance { namespace: namespace.to_owned(), patterns }
    }

    /// A router's Group and SetupKey may also use the group of that router's network. Its ID comes from the
    /// status, which users do not write.
    pub async fn of_object(&self, pass: &Pass, name: &str) -> Result<Allowance, Problem> {
        let mut allowance = self.of_namespace(pass.namespace());
        if let Some(name) = name.strip_prefix(router::PREFIX).filter(|_| !self.0.is_empty()) {
            let network = pass.get::<NetworkRouter>(name).await?.and_then(|router| router.status?.network_id);
            allowance.patterns.extend(network.map(|id| format!("{}{id}-{ANY}", router::PREFIX)));
        }
        Ok(allowance)
    }
}

impl Allowance {
    pub fn is_limited(&self) -> bool {
        !self.patterns.iter().any(|pattern| pattern == ANY)
    }

    pub fn admits(&self, group: &str) -> bool {
        let matches = |pattern: &String| {
            pattern.strip_suffix(ANY).map_or(pattern == group, |start| group.starts_with(start))
        };
        self.patterns.iter().any(matches)
    }

    pub fn check(&self, field: &str, group: &str) -> Result<(), Problem> {
        let message = format!(
            "{field}: the namespace {} may not use the group {group:?}. The chart's allowedGroups lists those that it may.",
            self.namespace
        );
        self.admits(group).then_some(()).ok_or_else(|| Problem::stalled(Reason::GroupNotAllowed, message))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn once_there_are_limits_a_namespace_has_only_what_is_listed() {
        let limits: Limits = r#"{"shop": ["shop-*", "web"], "*": ["public"]}"#.parse().unwrap();
        let admitted = |namespace| {
            ["shop-db", "web", "web2", "public", "All"]
                .map(|group| limits.of_namespace(namespace).admits(group))
        };
        assert_eq!(admitted("shop"), [true, true, false, true, false]);
        assert_eq!(admitted("other"), [false, false, false, true, false]);
        assert!(Limits::default().of_namespace("other").admits("All"));
        assert!(!r#"{"shop": []}"#.parse::<Limits>().unwrap().of_namespace("shop").admits("web"));
    }
}
