//! Labels and annotations that users and the kit share, and checks of Kubernetes names.

use serde::Serialize;
use sha2::{Digest, Sha256};

pub const SUSPEND: &str = "deckhand.dev/suspend";
pub const RECONCILE_AT: &str = "deckhand.dev/reconcile-at";
pub const DELETION_POLICY: &str = "deckhand.dev/deletion-policy";

/// A label that the watches select by: `<plural>.<group>` of the object that something was made for.
pub const OWNER_KIND: &str = "deckhand.dev/owner-kind";
/// That object's name. It is an annotation, as a name may be too long for a label.
pub const OWNER: &str = "deckhand.dev/owner";
/// On a reconciled object: what was made for it outside the cluster.
pub const RECORD: &str = "deckhand.dev/record";
/// A digest of what was last applied to a child.
pub const APPLIED: &str = "deckhand.dev/applied";
/// A digest of the ConfigMaps that a pod reads.
pub const INPUTS: &str = "deckhand.dev/inputs";
/// A digest of the Secrets that a pod reads. Their UIDs salt it, so that whoever may see the pod but not
/// the Secrets cannot test guesses of a password against it.
pub const SECRET_INPUTS: &str = "deckhand.dev/secret-inputs";

/// Whether a Service may have this name.
pub fn is_service_name(name: &str) -> bool {
    name.len() <= 63 && name.starts_with(|c: char| c.is_ascii_lowercase()) && is_dns_label(name)
}

/// Whether this is a lower-case DNS name, as the names of most kinds must be.
pub fn is_object_name(name: &str) -> bool {
    name.len() <= 253 && name.split('.').all(is_dns_label)
}

/// Whether this can be the value of a label.
pub fn is_label_value(value: &str) -> bool {
    let is_punctuation = |c: char| "-_.".contains(c);
    value.len() <= 63
        && value.trim_matches(is_punctuation) == value
        && value.chars().all(|c| c.is_ascii_alphanumeric() || is_punctuation(c))
}

fn is_dns_label(label: &str) -> bool {
    !label.is_empty()
        && label.trim_matches('-') == label
        && label.chars().all(|c| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '-')
}

/// Sixteen hex digits that change with `value`. Pods roll by them, so they must not change between releases.
pub fn digest(value: &impl Serialize) -> String {
    let mut canonical = serde_json::to_value(value).unwrap_or_default();
    canonical.sort_all_objects();
    hex::encode(&Sha256::digest(canonical.to_string())[..8])
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::json;

    #[test]
    fn service_names() {
        assert!(is_service_name("a-1") && is_service_name(&"a".repeat(63)));
        for name in ["", "1a", "a.b", "a-", "A", &"a".repeat(64)] {
            assert!(!is_service_name(name), "{name}");
        }
    }

    #[test]
    fn an_object_name_cannot_leave_its_place_in_a_url() {
        assert!(is_object_name("1.a-b"));
        for name in ["", "..", "../../other/secrets/a", "a?watch=1", "a%2f", "a b"] {
            assert!(!is_object_name(name), "{name}");
        }
    }

    #[test]
    fn digest_is_that_of_the_sorted_json() {
        assert_eq!(digest(&json!({"b": 2, "a": 1})), "43258cff783fe703");
    }
}
