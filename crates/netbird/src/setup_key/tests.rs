use super::{
    record::{Cause, Known, MOST_LOSSES, Next, Record},
    secret::Content,
    terms::Terms,
};
use crate::api::{self, Credential};
use crd_types::netbird::{SetupKey, SetupKeySpec};
use k8s_openapi::jiff::{SignedDuration, Timestamp};

const KEY: &str = "0A1B2C3D-0000-4000-8000-00000000000F";

fn at(hours: i64) -> Timestamp {
    Timestamp::UNIX_EPOCH + SignedDuration::from_hours(500_000 + hours)
}

fn terms() -> Terms {
    let spec = SetupKeySpec { duration: Some("30h".to_owned()), ..SetupKeySpec::default() };
    Terms::of(&SetupKey::new("web", spec)).unwrap()
}

/// As far as a pass gets before it promotes the key.
fn write_secret(record: &mut Record, cause: Cause, id: &str, now: Timestamp) -> (api::SetupKey, Content) {
    let mark = record.intend(cause, &terms());
    let key = api::SetupKey {
        id: id.to_owned(),
        name: format!("web{}", terms().place.suffix(&mark)),
        valid: true,
        ..Default::default()
    };
    let label = Known {
        id: id.to_owned(),
        mark: Some(mark),
        seal: Some(id.to_owned()),
        expires: terms().expiry_from(now),
        ..Known::default()
    };
    (key, Content { seal: id.to_owned(), label: Some(label), ..Content::default() })
}

fn reopen(record: &Record, uid: &str, content: Option<&Content>, now: Timestamp) -> Record {
    let stored = serde_json::from_str(&serde_json::to_string(record).unwrap()).unwrap();
    Record::open(Some(stored), uid, content, &terms(), now).0
}

fn settled() -> (Record, api::SetupKey, Content) {
    let mut record = Record::open(None, "uid", None, &terms(), at(0)).0;
    let (key, content) = write_secret(&mut record, Cause::First, "1", at(0));
    (reopen(&record, "uid", Some(&content), at(0)), key, content)
}

#[test]
fn a_key_is_replaced_with_a_third_of_its_life_left_whatever_the_servers_clock_says() {
    let (record, mut key, _) = settled();
    key.expires = Some(at(1));
    assert_eq!(record.decide(&terms(), Some(&key), true, at(19)), Next::Keep);
    assert_eq!(record.decide(&terms(), Some(&key), true, at(20)), Next::Issue(Cause::Due));
}

#[test]
fn only_a_rotation_has_an_overlap_and_it_ends_with_the_old_key() {
    for (cause, now, until) in
        [(Cause::Due, 20, 21), (Cause::Due, 31, 30), (Cause::Requested, 2, 3), (Cause::SecretLost, 2, 2)]
    {
        let (mut record, ..) = settled();
        let (_, content) = write_secret(&mut record, cause, "2", at(now));
        let record = reopen(&record, "uid", Some(&content), at(now));
        assert_eq!(
            (&*record.current.unwrap().id, record.previous.unwrap().until),
            ("2", at(until)),
            "{cause:?}"
        );
    }
}

#[test]
fn a_revoked_key_is_replaced_for_no_cause_but_a_new_request() {
    let (mut record, mut key, _) = settled();
    key.revoked = true;
    assert_eq!(record.decide(&terms(), Some(&key), false, at(99)), Next::StayRevoked);
    record.revoked = true;
    assert_eq!(
        reopen(&record, "restored", None, at(0)).decide(&terms(), None, false, at(99)),
        Next::StayRevoked
    );
    let mut asking = terms();
    asking.request = Some("now".to_owned());
    assert_eq!(record.decide(&asking, None, false, at(1)), Next::Issue(Cause::Requested));
    record.request.clone_from(&asking.request);
    assert_eq!(record.decide(&asking, None, false, at(1)), Next::StayRevoked);
}

#[test]
fn strays_are_the_keys_with_our_marks_and_no_others() {
    let (mut record, current, _) = settled();
    let (attempt, _) = write_secret(&mut record, Cause::Due, "2", at(20));
    let named =
        |name: &str| api::SetupKey { id: "3".to_owned(), name: name.to_owned(), ..Default::default() };
    let keys = [&current, &attempt, &named(&current.name), &named("web"), &named("web [000000000000]")];
    assert_eq!(keys.map(record.strays(&terms().place)), [false, true, true, false, false]);
    let elsewhere = Terms::or_bare(&SetupKey::new("other", SetupKeySpec::default())).place;
    assert!(!keys.into_iter().any(record.strays(&elsewhere)));
}

#[test]
fn a_copy_has_a_claim_only_together_with_the_secret() {
    let (record, _, content) = settled();
    assert_eq!(reopen(&record, "copy", Some(&content), at(0)).current, record.current);
    let (copy, disowned) = Record::open(Some(record), "copy", None, &terms(), at(0));
    assert_eq!((copy.current, disowned.as_deref()), (None, Some("1")));
    let elsewhere = Content { seal: "of another place".to_owned(), ..content.clone() };
    assert_eq!(Record::open(None, "copy", Some(&elsewhere), &terms(), at(0)).0.current, None);
    assert_eq!(Record::open(None, "uid", Some(&content), &terms(), at(0)).0.current, content.label);
}

#[test]
fn healing_pauses_when_every_new_key_is_lost() {
    let (mut record, key, _) = settled();
    for round in 0..MOST_LOSSES {
        assert_eq!(record.decide(&terms(), Some(&key), false, at(1)), Next::Issue(Cause::SecretLost));
        let (_, content) = write_secret(&mut record, Cause::SecretLost, &format!("new{round}"), at(1));
        record = reopen(&record, "uid", Some(&content), at(1));
    }
    assert_eq!(record.decide(&terms(), None, true, at(1)), Next::HoldUntil(at(2)));
    assert_eq!(record.decide(&terms(), None, true, at(2)), Next::Issue(Cause::KeyLost));
}

#[test]
fn an_adopted_key_must_look_whole_and_gets_the_specs_lifetime() {
    let key = api::SetupKey { prefix: "0A1B2".to_owned(), valid: true, ..Default::default() };
    for (text, is_whole) in
        [(format!("{KEY}\n"), true), (KEY[..30].to_owned(), false), (KEY.replace("0A1", "FFF"), false)]
    {
        let (mut record, content) =
            (Record::default(), Content { key: Credential::new(&text), ..Content::default() });
        record.adopt(&key, Some(&content), &terms(), at(0));
        assert_eq!(record.held(Some(&content)).is_some(), is_whole, "{text}");
        assert_eq!(record.renews_at(&terms()), Some(at(20)));
    }
}

#[test]
fn the_stored_form_stays_readable() {
    let stored = r#"{"uid": "u", "intent": {"mark": "b", "cause": "secretLost", "request": null}, "revoked": true,
        "current": {"id": "1", "prefix": "0A1B2", "mark": "a", "seal": "s", "expires": "2030-01-01T00:00:00Z"},
        "previous": {"until": "2029-01-01T00:00:00Z",
            "key": {"id": "0", "prefix": "FFFFF", "mark": null, "seal": null, "expires": null}},
        "request": "r", "losses": ["2029-01-01T00:00:00Z"]}"#;
    let record: Record = serde_json::from_str(stored).unwrap();
    assert_eq!(serde_json::to_value(record).unwrap(), stored.parse::<serde_json::Value>().unwrap());
}
