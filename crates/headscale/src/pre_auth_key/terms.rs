//! What a PreAuthKey asks for.

use crate::{api::KeyOptions, spec::duration};
use crd_types::headscale::PreAuthKey;
use k8s_openapi::jiff::{SignedDuration, Timestamp};
use kube::ResourceExt;
use operator_kit::{
    decode::{InvalidField, given, object_name},
    names::digest,
};

pub const ROTATE_AT: &str = "deckhand.dev/rotate-at";
const SECOND: SignedDuration = SignedDuration::from_secs(1);
/// Keys are never removed from Headscale's database, so renewals must not come in a flood.
const LEAST_BETWEEN_RENEWALS: SignedDuration = SignedDuration::from_secs(10);

#[derive(Clone, Debug)]
pub struct Terms {
    pub user: String,
    pub options: KeyOptions,
    pub duration: SignedDuration,
    pub renew_before: Option<SignedDuration>,
    pub secret_name: String,
    /// Changes with all that calls for a new key. A change of how it is made would replace every key.
    pub digest: String,
}

impl Terms {
    pub fn of(object: &PreAuthKey) -> Result<Self, InvalidField> {
        let (spec, name) = (&object.spec, object.name_any());
        let user = object_name("spec.namespace", &spec.namespace)?.to_owned();
        let secret_name =
            object_name("spec.secretName", given(spec.secret_name.as_ref()).unwrap_or(&name))?.to_owned();
        let renew_before = duration("spec.renewBefore", spec.renew_before.as_ref(), SECOND)?;
        let duration = duration("spec.duration", spec.duration.as_ref(), SECOND)?
            .unwrap_or(SignedDuration::from_hours(1));
        if renew_before.is_some_and(|before| duration - before < LEAST_BETWEEN_RENEWALS) {
            let why =
                format!("must be at least {LEAST_BETWEEN_RENEWALS:#} less than the duration, {duration:#}");
            return Err(InvalidField::new("spec.renewBefore", why));
        }
        let mut tags: Vec<_> = spec.tags.iter().flatten().map(|tag| tag.trim().to_owned()).collect();
        if let Some(index) = tags.iter().position(|tag| !is_tag(tag)) {
            let why = "expected tag: and a name, in lower case and without spaces";
            return Err(InvalidField::new(format!("spec.tags[{index}]"), why));
        }
        tags.sort();
        tags.dedup();
        let options = KeyOptions { reusable: spec.reusable, ephemeral: spec.ephemeral, tags };
        let digest =
            digest(&(&user, &options, duration.as_secs(), &secret_name, object.annotations().get(ROTATE_AT)));
        Ok(Self { user, options, duration, renew_before, secret_name, digest })
    }

    /// When a key that runs out at `expiration` is to be replaced.
    pub fn renewal(&self, expiration: Option<Timestamp>) -> Option<Timestamp> {
        expiration?.checked_sub(self.renew_before?).ok()
    }
}

fn is_tag(tag: &str) -> bool {
    let name = tag.strip_prefix("tag:").unwrap_or_default();
    !name.is_empty() && !name.contains(|c: char| c.is_whitespace() || c.is_uppercase())
}

#[cfg(test)]
pub mod tests {
    use super::*;
    use serde_json::{Value, json};

    pub fn terms(mut spec: Value) -> Result<Terms, InvalidField> {
        spec["namespace"] = json!("alice");
        Terms::of(&serde_json::from_value(json!({"metadata": {"name": "k"}, "spec": spec})).unwrap())
    }

    #[test]
    fn the_same_wish_in_other_words_keeps_the_key() {
        let digest = |spec| terms(spec).unwrap().digest;
        for same in [
            json!({}),
            json!({"duration": "", "tags": []}),
            json!({"duration": " 60m\n", "renewBefore": "5m"}),
        ] {
            assert_eq!(digest(same), "697b1c3a626591c2");
        }
        assert_eq!(digest(json!({"duration": "2d"})), digest(json!({"duration": "48h"})));
        assert_eq!(
            digest(json!({"tags": ["tag:b", "tag:a ", "tag:b"]})),
            digest(json!({"tags": ["tag:a", "tag:b"]}))
        );
    }

    #[test]
    fn what_cannot_work_names_its_field() {
        for (spec, field) in [
            (json!({"duration": "0s"}), "spec.duration"),
            (json!({"duration": "-1h"}), "spec.duration"),
            (json!({"duration": "3600"}), "spec.duration"),
            (json!({"duration": "9999y"}), "spec.duration"),
            (json!({"renewBefore": "1h"}), "spec.renewBefore"),
            (json!({"tags": ["tag:a", "server"]}), "spec.tags[1]"),
            (json!({"tags": ["tag:Server"]}), "spec.tags[0]"),
            (json!({"secretName": "../a"}), "spec.secretName"),
        ] {
            assert_eq!(terms(spec).unwrap_err().field, field);
        }
    }
}
