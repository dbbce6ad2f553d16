//! Which of a user's keys are this object's.
//!
//! Headscale's keys take no label. But their expiry is ours to choose, to the microsecond, so it is noted
//! before a key is asked for, and names that key even if the answer never arrives.

use super::terms::Terms;
use crate::api::{Credential, PreAuthKey};
use k8s_openapi::jiff::Timestamp;
use serde::{Deserialize, Serialize};

/// Requests that made no key yet are remembered this far back, as one may still be on its way.
const UNANSWERED: usize = 2;

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Record {
    pub server: String,
    pub user_id: String,
    /// The oldest first.
    pub keys: Vec<Requested>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Requested {
    pub expires: Timestamp,
    pub terms: String,
}

impl Record {
    /// Adds a request, and forgets those whose keys need no revoking.
    pub fn request(&mut self, terms: &Terms, listed: &[PreAuthKey], now: Timestamp) -> Timestamp {
        let recent = self.keys.split_off(self.keys.len().saturating_sub(UNANSWERED));
        self.keys.retain(|entry| {
            listed.iter().any(|key| key.expiration == Some(entry.expires) && !key.is_spent(now))
        });
        self.keys.extend(recent);
        // PostgreSQL keeps no finer time, and a person's round one must not be hit.
        let micros = now.as_microsecond().saturating_add(terms.duration.as_micros() as i64) | 1;
        let expires = Timestamp::from_microsecond(micros).unwrap_or(Timestamp::MAX);
        self.keys.push(Requested { expires, terms: terms.digest.clone() });
        expires
    }

    /// Takes in the key of our own Secret, as `kubectl replace` drops the record. Returns whether it was
    /// missing.
    pub fn recover(&mut self, held: &Credential, terms: &str, listed: &[PreAuthKey], now: Timestamp) -> bool {
        let is_missing = |key: &&PreAuthKey| {
            key.key.prefix() == held.prefix() && !key.is_spent(now) && self.position(key).is_none()
        };
        let expires = listed.iter().find(is_missing).and_then(|key| key.expiration);
        self.keys.extend(expires.map(|expires| Requested { expires, terms: terms.to_owned() }));
        expires.is_some()
    }

    pub fn has_lapsed(&self, now: Timestamp) -> bool {
        self.keys.iter().all(|entry| entry.expires <= now)
    }

    /// Our keys that still admit a machine.
    pub fn usable<'a>(&self, listed: &'a [PreAuthKey], now: Timestamp) -> Vec<&'a PreAuthKey> {
        listed.iter().filter(|key| self.position(key).is_some() && !key.is_spent(now)).collect()
    }

    /// Those to revoke while the Secret holds `held`. One that a renewal has replaced runs out by itself,
    /// as somebody may just have read it.
    pub fn strays<'a>(
        &self,
        listed: &'a [PreAuthKey],
        held: Option<&Credential>,
        terms: &Terms,
        now: Timestamp,
    ) -> Vec<&'a PreAuthKey> {
        let is_held = |key: &&PreAuthKey| held.is_some_and(|held| held.prefix() == key.key.prefix());
        let held_position = listed.iter().find(is_held).and_then(|key| self.position(key));
        let was_renewed = |key: &PreAuthKey| {
            self.position(key)
                .is_some_and(|at| Some(at) < held_position && self.keys[at].terms == terms.digest)
                && terms.renewal(key.expiration).is_some_and(|renewal| renewal <= now)
        };
        self.usable(listed, now).into_iter().filter(|key| !is_held(key) && !was_renewed(key)).collect()
    }

    fn position(&self, key: &PreAuthKey) -> Option<usize> {
        self.keys.iter().position(|entry| Some(entry.expires) == key.expiration)
    }
}

#[cfg(test)]
mod tests {
    use super::{super::terms::tests::terms, *};
    use k8s_openapi::jiff::SignedDuration;
    use serde_json::json;

    fn key(name: &str, expires: Timestamp) -> PreAuthKey {
        serde_json::from_value(
            json!({"id": name, "key": name, "reusable": false, "used": false, "expiration": expires}),
        )
        .unwrap()
    }

    #[test]
    fn strays_are_ours_and_neither_held_nor_just_renewed() {
        let terms = terms(json!({"renewBefore": "10m"})).unwrap();
        let at = |minutes| Timestamp::UNIX_EPOCH + SignedDuration::from_mins(minutes);
        let stored =
            json!({"server": "s", "userId": "1", "keys": [{"expires": at(600), "terms": "earlier"}]});
        let mut record: Record = serde_json::from_value(stored).unwrap();
        let mut listed = vec![key("persons", at(60)), key("outdated", at(600))];
        for (name, minute) in [("first", 0), ("renewed", 50), ("unstored", 51)] {
            listed.push(key(name, record.request(&terms, &listed, at(minute))));
        }
        let strays = |held: Option<&str>, minute| {
            let found = record.strays(&listed, held.map(Credential::new).as_ref(), &terms, at(minute));
            found.iter().map(|key| key.id.clone()).collect::<Vec<_>>()
        };
        assert_eq!(strays(Some("renewed"), 52), ["outdated", "unstored"]);
        assert_eq!(strays(Some("renewed"), 105), ["outdated", "unstored"]);
        assert_eq!(strays(Some("persons"), 52), ["outdated", "first", "renewed", "unstored"]);
        assert_eq!(strays(None, 61), ["outdated", "renewed", "unstored"]);
    }

    #[test]
    fn requests_that_keep_failing_do_not_grow_the_record() {
        let mut record = Record { server: "s".into(), user_id: "1".into(), keys: Vec::new() };
        for _ in 0..50 {
            record.request(&terms(json!({})).unwrap(), &[], Timestamp::now());
        }
        assert_eq!(record.keys.len(), UNANSWERED + 1);
    }
}
