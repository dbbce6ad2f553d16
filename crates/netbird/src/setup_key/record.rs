//! Which keys are an object's, and what is to become of them. No I/O.
//!
//! A key goes through three places: the `intent` is recorded before it is made, it is `current` once it is in
//! the Secret, and `previous` during the overlap. Any other key with one of our marks is a stray.

use super::{
    secret::Content,
    terms::{Place, Terms, later},
};
use crate::{api, marks::new_mark};
use k8s_openapi::jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

/// More losses than this in an hour mean that something destroys each new key.
pub const MOST_LOSSES: usize = 5;
const LOSS_MEMORY: SignedDuration = SignedDuration::from_hours(1);

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Record {
    /// The object that wrote it. A copy has a claim only if it has the Secret too.
    uid: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub intent: Option<Intent>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub current: Option<Known>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub previous: Option<Retiring>,
    /// It outlasts the deletion of the key.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub revoked: bool,
    /// The last request for a new key that was met.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub request: Option<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    losses: Vec<Timestamp>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Intent {
    /// Goes into the key's name. It is random, so not even a clone of this cluster has it.
    pub mark: String,
    cause: Cause,
    request: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Known {
    pub id: String,
    /// With it, a forged record would need more than a guessed ID.
    pub prefix: String,
    /// None for an adopted key.
    pub mark: Option<String>,
    /// None for an adopted key whose Secret was not whole.
    pub seal: Option<String>,
    /// By our clock, so that a server whose clock is behind cannot make each new key look due.
    pub expires: Option<Timestamp>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Retiring {
    pub key: Known,
    pub until: Timestamp,
}

/// Why a key is made.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Cause {
    First,
    Due,
    Requested,
    SecretLost,
    KeyLost,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Next {
    Keep,
    Issue(Cause),
    StayRevoked,
    /// Too many keys were lost; the next may be made then.
    HoldUntil(Timestamp),
}

impl Cause {
    fn is_loss(self) -> bool {
        matches!(self, Self::SecretLost | Self::KeyLost)
    }
}

impl Known {
    pub fn is(&self, key: &api::SetupKey) -> bool {
        self.id == key.id && self.prefix == key.prefix
    }

    pub fn is_in(&self, content: &Content) -> bool {
        self.seal.as_ref() == Some(&content.seal)
    }
}

impl Record {
    /// Also returns the ID of a key that the stored record tells of, but that this object has no claim to.
    pub fn open(
        stored: Option<Self>,
        uid: &str,
        content: Option<&Content>,
        terms: &Terms,
        now: Timestamp,
    ) -> (Self, Option<String>) {
        let blank = Self { uid: uid.to_owned(), request: terms.request.clone(), ..Self::default() };
        let mut record = stored.unwrap_or_else(|| blank.clone());
        let sealed = content.and_then(|content| content.label.clone().filter(|label| label.is_in(content)));
        let is_intended = |known: &Known| {
            record.intent.as_ref().is_some_and(|intent| known.mark.as_ref() == Some(&intent.mark))
        };
        if let Some(delivered) = sealed.clone().filter(is_intended) {
            record.delivered(delivered, terms, now);
        }
        let mut disowned = None;
        if record.uid != uid && record.held(content).is_none() {
            disowned = record.current.map(|known| known.id);
            record = Self { revoked: record.revoked, request: record.request, ..blank };
        }
        uid.clone_into(&mut record.uid);
        record.current = record.current.take().or(sealed);
        (record, disowned)
    }

    /// The content, if it is the current key.
    pub fn held<'a>(&self, content: Option<&'a Content>) -> Option<&'a Content> {
        content.filter(|content| self.current.as_ref().is_some_and(|known| known.is_in(content)))
    }

    /// Takes a key that the upstream operator made. Should it lack the spec's expiry, it is replaced as if it had it.
    pub fn adopt(&mut self, key: &api::SetupKey, content: Option<&Content>, terms: &Terms, now: Timestamp) {
        self.current = Some(Known {
            id: key.id.clone(),
            prefix: key.prefix.clone(),
            mark: None,
            seal: content
                .filter(|content| content.looks_like(&key.prefix))
                .map(|content| content.seal.clone()),
            expires: key.expires.into_iter().chain(terms.expiry_from(now)).min(),
        });
    }

    pub fn known(&self) -> impl Iterator<Item = &Known> {
        self.current.iter().chain(self.previous.iter().map(|previous| &previous.key))
    }

    pub fn strays(&self, place: &Place) -> impl Fn(&api::SetupKey) -> bool {
        let marks = self.known().filter_map(|known| known.mark.as_ref());
        let suffixes: Vec<_> = marks
            .chain(self.intent.iter().map(|intent| &intent.mark))
            .map(|mark| place.suffix(mark))
            .collect();
        move |key| {
            suffixes.iter().any(|suffix| key.name.ends_with(suffix))
                && !self.known().any(|known| known.id == key.id)
        }
    }

    pub fn renews_at(&self, terms: &Terms) -> Option<Timestamp> {
        Some(later(self.current.as_ref()?.expires?, -terms.renew_before))
    }

    /// `key` is the current one as NetBird has it, and `is_held` whether it is in the Secret.
    pub fn decide(&self, terms: &Terms, key: Option<&api::SetupKey>, is_held: bool, now: Timestamp) -> Next {
        if terms.request.is_some() && terms.request != self.request {
            return Next::Issue(Cause::Requested);
        }
        if self.revoked || key.is_some_and(|key| key.revoked) {
            return Next::StayRevoked;
        }
        let cause = match key {
            _ if self.current.is_none() => Cause::First,
            Some(_) if !is_held => Cause::SecretLost,
            _ if self.renews_at(terms).is_some_and(|time| time <= now) => Cause::Due,
            Some(key) if key.valid => return Next::Keep,
            _ => Cause::KeyLost,
        };
        let recent: Vec<_> = self.recent_losses(now).collect();
        match recent.first() {
            Some(first) if cause.is_loss() && recent.len() >= MOST_LOSSES => {
                Next::HoldUntil(later(*first, LOSS_MEMORY))
            }
            _ => Next::Issue(cause),
        }
    }

    /// Returns the mark. Every attempt at one key has the same, so that a late one is still found.
    pub fn intend(&mut self, cause: Cause, terms: &Terms) -> String {
        let mark = self.intent.take().map_or_else(new_mark, |intent| intent.mark);
        self.intent = Some(Intent { mark: mark.clone(), cause, request: terms.request.clone() });
        mark
    }

    /// The intended key is in the Secret. There must be no previous one left.
    pub fn delivered(&mut self, known: Known, terms: &Terms, now: Timestamp) {
        let Some(Intent { cause, request, .. }) = self.intent.take() else { return };
        let overlaps = !cause.is_loss() && !self.revoked;
        let until = if overlaps { later(now, terms.overlap) } else { now };
        let retire =
            |key: Known| Retiring { until: key.expires.map_or(until, |expires| expires.min(until)), key };
        self.previous = self.current.replace(known).map(retire);
        self.losses = self.recent_losses(now).chain(cause.is_loss().then_some(now)).collect();
        (self.revoked, self.request) = (false, request.or(self.request.take()));
    }

    fn recent_losses(&self, now: Timestamp) -> impl Iterator<Item = Timestamp> {
        self.losses.iter().copied().filter(move |time| later(*time, LOSS_MEMORY) > now)
    }
}
