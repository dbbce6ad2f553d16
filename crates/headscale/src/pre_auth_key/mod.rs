//! The `PreAuthKey` kind.

mod record;
mod secret;
mod standing;
mod terms;

use crate::{
    access::{Session, credential, or_orphan},
    api::{self, Credential},
};
use crd_types::headscale::{PreAuthKey, PreAuthKeyStatus, Server, User};
use k8s_openapi::{api::core::v1::Secret, jiff::Timestamp};
use operator_kit::{Pass, Problem, Progress, Reason, Reconciler, Watch, decode::object_name, metrics::Gauge};
use record::Record;
use standing::Next;
use std::time::Duration;
use terms::Terms;

static EXPIRY: Gauge = Gauge {
    name: "deckhand_headscale_pre_auth_key_expiry_timestamp_seconds",
    help: "When a pre-auth key expires. A single-use key has none once it is used.",
};
/// How often a single-use key is looked at. Each look lists all of its user's keys, so many are polled slower.
const USE_POLL: Duration = Duration::from_secs(30);
const USE_POLL_PER_KEY: Duration = Duration::from_secs(1);

pub struct PreAuthKeys;

impl Reconciler for PreAuthKeys {
    type Object = PreAuthKey;
    type Status = PreAuthKeyStatus;

    const FINALIZER: Option<&str> = Some("deckhand.dev/headscale-key");
    const UPSTREAM_FINALIZERS: &[&str] = crate::UPSTREAM_FINALIZERS;

    fn watches() -> Vec<Watch> {
        vec![Watch::all::<User>(), Watch::all::<Server>(), Watch::ours::<Secret>()]
    }

    async fn reconcile(
        &self,
        object: &PreAuthKey,
        status: &mut PreAuthKeyStatus,
        pass: &mut Pass,
    ) -> Result<Progress, Problem> {
        // Upstream's operator left the whole key there.
        status.key = status.key.as_deref().map(|key| Credential::new(key).prefix());
        let terms = Terms::of(object)?;
        let mut keyring = Keyring::open(pass, &terms.user).await?;
        let found = pass.child::<Secret>(&terms.secret_name).await?;
        let held = found.as_ref().and_then(|found| credential(pass, found, secret::AUTH_KEY));
        let is_sealed = |terms: &&String| {
            found.as_ref().zip(held.as_ref()).is_some_and(|(found, key)| secret::is_sealed(found, terms, key))
        };
        let sealed_for = [&terms.digest].into_iter().chain(&status.terms).find(is_sealed).cloned();
        if let Some((key, sealed_for)) = held.as_ref().zip(sealed_for.as_ref())
            && keyring.record.recover(key, sealed_for, &keyring.listed, Timestamp::now())
        {
            pass.set_record(&keyring.record).await?;
        }
        let sealed = held.clone().filter(|_| sealed_for.as_ref() == Some(&terms.digest));

        let next = standing::decide(&terms, sealed.as_ref(), &keyring.listed, status, Timestamp::now());
        // The key that was delivered last stays valid until its successor is in the Secret.
        let delivered = sealed.clone().or(status.key.as_deref().map(Credential::new)).or(held);
        keyring.revoke_strays(delivered.as_ref(), &terms).await?;
        if next == Next::Issue {
            pass.rehearse(&secret::plan(&terms, &Credential::default())?).await?;
            let issued = keyring.issue(pass, &terms).await?;
            pass.apply(vec![secret::plan(&terms, &issued.key)?]).await?;
            standing::describe(&issued, &terms, status, Timestamp::now());
            keyring.revoke_strays(Some(&issued.key), &terms).await?;
        } else if let Some(key) = sealed {
            pass.apply(vec![secret::plan(&terms, &key)?]).await?;
        }
        watch_over(pass, &terms, status, keyring.listed.len());
        standing::outcome(&terms, status)
    }

    async fn clean_up(&self, _: &PreAuthKey, pass: &mut Pass) -> Result<(), Problem> {
        revoke_recorded(pass).await.map_err(or_orphan)
    }
}

/// A user's keys on a server, and the record of which are this object's.
struct Keyring {
    session: Session,
    user: api::User,
    listed: Vec<api::PreAuthKey>,
    record: Record,
}

impl Keyring {
    /// If the object last had another user or Server, its keys there are revoked.
    async fn open(pass: &mut Pass, name: &str) -> Result<Self, Problem> {
        let waiting =
            |why: &str| Problem::waiting(Reason::MissingReference, format!("spec.namespace: {why}."));
        let object = pass.get::<User>(name).await?;
        let object = object
            .ok_or_else(|| waiting(&format!("there is no Namespace {name} of headscale.barpilot.io")))?;
        let server = object_name(&format!("spec.server of Namespace {name}"), &object.spec.server)?;
        let mut session = Session::with_server(pass, server).await?;
        let user = session.users().await?.into_iter().find(|user| user.is_local(name));
        let user = user.ok_or_else(|| {
            waiting(&format!("the user {name} is not on {server} yet; its status says why"))
        })?;
        let record = match pass
            .record::<Record>()
            .filter(|record| record.server == server && record.user_id == user.id)
        {
            Some(record) => record,
            None => {
                revoke_recorded(pass).await?;
                Record { server: server.to_owned(), user_id: user.id.clone(), keys: Vec::new() }
            }
        };
        Self::list(pass, session, user, record).await
    }

    async fn list(
        pass: &mut Pass,
        mut session: Session,
        user: api::User,
        record: Record,
    ) -> Result<Self, Problem> {
        let listed = session.pre_auth_keys(&user).await?;
        // Before 0.28 a key is revoked by its value, which an error might repeat.
        record.usable(&listed, Timestamp::now()).iter().for_each(|key| pass.conceal(key.key.reveal()));
        Ok(Self { session, user, listed, record })
    }

    async fn issue(&mut self, pass: &mut Pass, terms: &Terms) -> Result<api::PreAuthKey, Problem> {
        let expiration = self.record.request(terms, &self.listed, Timestamp::now());
        pass.set_record(&self.record).await?;
        // Should the key not reach its Secret, another pass must come to revoke it.
        pass.again_within(USE_POLL);
        let key = self.session.create_pre_auth_key(&self.user, &terms.options, expiration).await?;
        pass.conceal(key.key.reveal());
        tracing::info!("issued the key {}", key.key.prefix());
        self.listed.push(key.clone());
        Ok(key)
    }

    async fn revoke_strays(&mut self, held: Option<&Credential>, terms: &Terms) -> Result<(), Problem> {
        let strays = self.record.strays(&self.listed, held, terms, Timestamp::now());
        self.revoke(strays.into_iter().cloned().collect()).await
    }

    async fn revoke(&mut self, keys: Vec<api::PreAuthKey>) -> Result<(), Problem> {
        for key in keys {
            self.session.expire_pre_auth_key(&self.user, &key).await?;
            tracing::info!("revoked the key {}", key.key.prefix());
            self.listed.retain(|listed| listed.id != key.id);
        }
        Ok(())
    }
}

/// It goes by the record alone, as the Namespace and the Secret may be gone.
async fn revoke_recorded(pass: &mut Pass) -> Result<(), Problem> {
    let Some(record) = pass.record::<Record>().filter(|record| !record.has_lapsed(Timestamp::now())) else {
        return Ok(());
    };
    let Some(mut session) = Session::unless_gone(pass, &record.server).await? else { return Ok(()) };
    let Some(user) = session.users().await?.into_iter().find(|user| user.id == record.user_id) else {
        return Ok(());
    };
    let mut keyring = Keyring::list(pass, session, user, record).await?;
    let usable = keyring.record.usable(&keyring.listed, Timestamp::now());
    keyring.revoke(usable.into_iter().cloned().collect()).await
}

/// Publishes the expiry, and asks for a pass whenever the status may next change.
fn watch_over(pass: &mut Pass, terms: &Terms, status: &PreAuthKeyStatus, keys_listed: usize) {
    let expiration = status.expires_at.as_ref().map(|time| time.0);
    let is_used = status.used == Some(true);
    if let Some(expiration) = expiration.filter(|_| terms.options.reusable || !is_used) {
        pass.gauge(&EXPIRY, &[], expiration.as_second() as f64);
    }
    if !terms.options.reusable && !is_used && status.expired != Some(true) {
        pass.again_within(USE_POLL.max(USE_POLL_PER_KEY.saturating_mul(keys_listed as u32)));
    }
    let next_event = terms.renewal(expiration).or(expiration.filter(|_| status.expired != Some(true)));
    if let Some(time) = next_event {
        pass.again_within(Timestamp::now().duration_until(time).try_into().unwrap_or_default());
    }
}
