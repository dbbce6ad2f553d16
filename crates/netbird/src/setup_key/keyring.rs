//! An object's keys in NetBird, kept in step with its record.

use super::{
    record::{Known, Record, Retiring},
    secret::Content,
    terms::{Place, Terms, later},
};
use crate::{account::Session, api, marks, reason::Reason};
use crd_types::netbird::SetupKeyStatus;
use k8s_openapi::jiff::Timestamp;
use operator_kit::{Pass, Problem, decode::given};
use serde_json::json;

pub struct Keyring<'a> {
    pub session: &'a Session<'a>,
    pub record: Record,
    place: Place,
}

impl<'a> Keyring<'a> {
    pub async fn open(
        session: &'a Session<'a>,
        pass: &Pass,
        uid: &str,
        status: Option<&SetupKeyStatus>,
        terms: &Terms,
        content: Option<&Content>,
    ) -> Result<Self, Problem> {
        let stored = marks::load(pass);
        let has_record = stored.is_some();
        let (record, disowned) = Record::open(stored, uid, content, terms, Timestamp::now());
        if let Some(id) = disowned {
            let message = format!(
                "This object is a copy without its Secret, so the key {id} is left to the original. If that is gone, \
                 delete the key in NetBird."
            );
            pass.warn(Reason::KeyLeftBehind, &message).await;
        }
        let mut this = Self { session, record, place: terms.place.clone() };
        this.adopt(status, terms, content).await?;
        if let Some(status) = status.filter(|status| !has_record && status.setup_key_id.is_some()) {
            this.recover(status, terms).await?;
        }
        Ok(this)
    }

    /// `kubectl replace` drops the record, and keeps the status.
    async fn recover(&mut self, status: &SetupKeyStatus, terms: &Terms) -> Result<(), Problem> {
        self.record.request.clone_from(&status.last_handled_rotate_at);
        if let Some(id) = &status.previous_setup_key_id
            && let Some(key) = self.session.by_id::<api::SetupKey>(id).await?
        {
            let key = Known { id: key.id, prefix: key.prefix, ..Known::default() };
            self.record.previous = Some(Retiring { key, until: later(Timestamp::now(), terms.overlap) });
        }
        Ok(())
    }

    /// Finds the key of an object that has no record: by the status or, if that is lost too, by its Secret.
    async fn adopt(
        &mut self,
        status: Option<&SetupKeyStatus>,
        terms: &Terms,
        content: Option<&Content>,
    ) -> Result<(), Problem> {
        if self.record.current.is_some() || self.record.intent.is_some() {
            return Ok(());
        }
        let key = match (given(status.and_then(|status| status.setup_key_id.as_ref())), content) {
            (Some(id), _) => self.session.by_id::<api::SetupKey>(id).await?,
            (None, Some(content)) => {
                let fits = |key: &api::SetupKey| key.name == terms.name && content.looks_like(&key.prefix);
                Some(self.session.afresh("", fits).await?)
                    .filter(|found| found.len() == 1)
                    .and_then(|mut found| found.pop())
            }
            (None, None) => None,
        };
        if let Some(key) = key {
            self.record.adopt(&key, content, terms, Timestamp::now());
        }
        Ok(())
    }

    pub async fn recall(&self, known: Option<&Known>) -> Result<Option<api::SetupKey>, Problem> {
        let Some(known) = known else { return Ok(None) };
        Ok(self.session.by_id(&known.id).await?.filter(|key| known.is(key)))
    }

    pub async fn current_afresh(&self) -> Result<Option<api::SetupKey>, Problem> {
        let Some(known) = &self.record.current else { return Ok(None) };
        Ok(self.session.all().get(&known.id).await?.filter(|key| known.is(key)))
    }

    /// Deletes what interrupted attempts left. Returns whether `spared` is among that, and still of use.
    pub async fn reap(&self, spared: Option<&Known>) -> Result<bool, Problem> {
        let is_stray = self.record.strays(&self.place);
        let strays = match (&self.record.intent, &self.record.current) {
            (Some(_), _) => self.session.afresh("", is_stray).await?,
            (None, Some(_)) => self.session.recall("", is_stray).await?,
            (None, None) => Vec::new(),
        };
        let (kept, doomed): (Vec<_>, Vec<_>) =
            strays.iter().partition(|key| key.valid && spared.is_some_and(|known| known.is(key)));
        for key in doomed {
            self.session.all::<api::SetupKey>().delete(&key.id).await?;
        }
        Ok(!kept.is_empty())
    }

    /// Deleted rather than revoked, as even a revoked key keeps its groups from being deleted.
    pub async fn delete(&self, known: Option<&Known>) -> Result<(), Problem> {
        if let Some(key) = self.recall(known).await? {
            self.session.all::<api::SetupKey>().delete(&key.id).await?;
        }
        Ok(())
    }

    pub async fn end_overlap(&mut self) -> Result<(), Problem> {
        self.delete(self.record.previous.as_ref().map(|previous| &previous.key)).await?;
        self.record.previous = None;
        Ok(())
    }

    pub async fn set_groups(&self, groups: &[String]) -> Result<(), Problem> {
        let differs = |key: &api::SetupKey| {
            key.valid
                && !(groups.iter().all(|id| key.auto_groups.contains(id))
                    && key.auto_groups.iter().all(|id| groups.contains(id)))
        };
        for known in self.record.known() {
            if let Some(key) = self.recall(Some(known)).await?.filter(differs) {
                // NetBird refuses this for a key that was revoked meanwhile, so it can undo nothing.
                let body = json!({"auto_groups": groups, "revoked": false});
                self.session.all::<api::SetupKey>().save(Some(&key.id), &body).await?;
            }
        }
        Ok(())
    }
}
