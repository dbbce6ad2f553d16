//! Whether a new key is due, and what the status says of the present one. No I/O.

use super::terms::{ROTATE_AT, Terms};
use crate::api::{Credential, PreAuthKey};
use crd_types::headscale::PreAuthKeyStatus;
use k8s_openapi::{apimachinery::pkg::apis::meta::v1::Time, jiff::Timestamp};
use operator_kit::{Problem, Progress};

#[derive(Clone, Copy, Debug, strum::IntoStaticStr)]
enum Trouble {
    Expired,
}

#[derive(Debug, PartialEq, Eq)]
pub enum Next {
    Issue,
    /// The Secret has the key.
    Keep,
    /// The key is spent, and the Secret or Headscale no longer has it. That is no reason for a fresh one.
    Rest,
}

/// `sealed` is the Secret's key if that was issued on these terms. Brings `status` up to date.
pub fn decide(
    terms: &Terms,
    sealed: Option<&Credential>,
    listed: &[PreAuthKey],
    status: &mut PreAuthKeyStatus,
    now: Timestamp,
) -> Next {
    let find = |prefix: &str| listed.iter().find(|key| key.key.prefix() == prefix);
    if let Some(key) = sealed.and_then(|sealed| find(&sealed.prefix())) {
        describe(key, terms, status, now);
        let is_due = terms.renewal(key.expiration).is_some_and(|renewal| renewal <= now);
        return if is_due { Next::Issue } else { Next::Keep };
    }
    if terms.renew_before.is_some() || status.terms.as_ref() != Some(&terms.digest) {
        return Next::Issue;
    }
    match status.key.as_deref().and_then(find) {
        Some(key) => describe(key, terms, status, now),
        None => status.expired = Some(status.expires_at.as_ref().is_some_and(|expiry| expiry.0 <= now)),
    }
    if status.expired == Some(true) || is_used_up(terms, status) { Next::Rest } else { Next::Issue }
}

pub fn describe(key: &PreAuthKey, terms: &Terms, status: &mut PreAuthKeyStatus, now: Timestamp) {
    let in_upstreams_form = |time: Timestamp| time.strftime("%F %T +0000 UTC").to_string();
    status.id = Some(key.id.clone());
    status.key = Some(key.key.prefix());
    status.secret_name = Some(terms.secret_name.clone());
    (status.used, status.expired) = (Some(key.used), Some(key.is_expired(now)));
    status.created_at = key.created_at.map(in_upstreams_form);
    status.expiration = key.expiration.map(in_upstreams_form);
    status.expires_at = key.expiration.map(Time);
    status.terms = Some(terms.digest.clone());
}

/// A single-use key that was used has done its job. Any other that has expired is in somebody's way.
pub fn outcome(terms: &Terms, status: &PreAuthKeyStatus) -> Result<Progress, Problem> {
    let expiration = status.expiration.as_deref().unwrap_or("never");
    let for_another = format!("For another, give the annotation {ROTATE_AT} a new value");
    if is_used_up(terms, status) {
        Ok(Progress::Ready(format!(
            "A machine has joined with the key, which admits no other. {for_another}."
        )))
    } else if status.expired == Some(true) {
        let message = format!(
            "The key expired or was revoked at {expiration}. {for_another}, or set spec.renewBefore."
        );
        Err(Problem::stalled(Trouble::Expired, message))
    } else {
        Ok(Progress::Ready(format!("The key is in Secret {}.", terms.secret_name)))
    }
}

fn is_used_up(terms: &Terms, status: &PreAuthKeyStatus) -> bool {
    status.used == Some(true) && !terms.options.reusable
}

#[cfg(test)]
mod tests {
    use super::{super::terms::tests::terms, *};
    use k8s_openapi::jiff::SignedDuration;
    use serde_json::json;

    #[test]
    fn a_spent_key_is_replaced_only_by_renewal_whatever_is_lost() {
        let at = |minutes| Timestamp::UNIX_EPOCH + SignedDuration::from_mins(minutes);
        let (once, renewing) = (terms(json!({})).unwrap(), terms(json!({"renewBefore": "10m"})).unwrap());
        let reusable = terms(json!({"reusable": true})).unwrap();
        // What follows with nothing lost, with the Secret lost, and with the database lost.
        for (terms, used, minute, expected) in [
            (&once, false, 59, [Next::Keep, Next::Issue, Next::Issue]),
            (&once, true, 1, [Next::Keep, Next::Rest, Next::Rest]),
            (&once, false, 60, [Next::Keep, Next::Rest, Next::Rest]),
            (&reusable, true, 1, [Next::Keep, Next::Issue, Next::Issue]),
            (&renewing, false, 49, [Next::Keep, Next::Issue, Next::Issue]),
            (&renewing, true, 50, [Next::Issue, Next::Issue, Next::Issue]),
        ] {
            let key = json!({"id": "1", "key": "k", "reusable": terms.options.reusable, "used": used,
                "expiration": at(60)});
            let (listed, held) = ([serde_json::from_value(key).unwrap()], Credential::new("k"));
            let mut status = PreAuthKeyStatus::default();
            describe(&listed[0], terms, &mut status, at(0));
            let found = [(Some(&held), &listed[..]), (None, &listed), (Some(&held), &[])]
                .map(|(sealed, listed)| decide(terms, sealed, listed, &mut status.clone(), at(minute)));
            assert_eq!(found, expected, "{terms:?} {used} {minute}");
            status.terms = Some("other".into());
            assert_eq!(decide(terms, None, &listed, &mut status, at(minute)), Next::Issue);
        }
    }
}
