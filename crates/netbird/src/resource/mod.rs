//! The `NetworkResource` kind.

mod attachment;
mod dns;
mod entry;
mod target;

pub use target::is_domain;

use crate::{
    account::{Account, Session},
    groups::Resolver,
    marks,
    reason::or_orphan,
    zone,
};
use attachment::Attachment;
use crd_types::netbird::{Group, NetworkResource, NetworkResourceStatus, NetworkRouter};
use dns::{Claim, Names};
use entry::Entry;
use k8s_openapi::api::core::v1::Service;
use kube::ResourceExt;
use operator_kit::{Pass, Problem, Progress, Reconciler, Watch, decode::given};
use serde::{Deserialize, Serialize};
use std::sync::Arc;
use target::Target;

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
struct Record {
    /// The resource's name, which is unique in NetBird: the UID that the object had when it was made.
    name: String,
    network: Option<String>,
    inherited: bool,
    dns: Vec<Claim>,
}

impl Record {
    async fn of(
        session: &Session<'_>,
        pass: &Pass,
        object: &NetworkResource,
        status: &NetworkResourceStatus,
    ) -> Result<Self, Problem> {
        let blank = || Self { name: object.uid().unwrap_or_default(), ..Self::default() };
        let record = marks::load(pass).unwrap_or_else(blank);
        // Only the upstream operator leaves an ID without a word on this.
        let inherited =
            status.inherited.unwrap_or(record.inherited || given(status.resource_id.as_ref()).is_some());
        Ok(Self { inherited, dns: dns::within_namespace(session, pass, record.dns).await?, ..record })
    }
}

pub struct Resources(pub Arc<Account>);

impl Reconciler for Resources {
    type Object = NetworkResource;
    type Status = NetworkResourceStatus;

    const FINALIZER: Option<&str> = Some("deckhand.dev/netbird-resource");
    const UPSTREAM_FINALIZERS: &[&str] = &["finalizers.netbird.io/networkresource", crate::BARE_FINALIZER];

    fn watches() -> Vec<Watch> {
        vec![Watch::all::<Service>(), Watch::all::<NetworkRouter>(), Watch::all::<Group>()]
    }

    async fn reconcile(
        &self,
        object: &NetworkResource,
        status: &mut NetworkResourceStatus,
        pass: &mut Pass,
    ) -> Result<Progress, Problem> {
        let (target, session) = (Target::of(object, pass).await?, self.0.session(pass));
        let mut record = Record::of(&session, pass, object, status).await?;
        status.inherited = Some(record.inherited);
        let (title, router) = attachment::find_router(object, pass).await?;
        let routers = router.as_ref().and_then(attachment::network_of);
        let mut entry = Entry::find(&session, pass, &record, status, routers).await?;
        let is_inherited = record.inherited && entry.is_in(routers);
        let attachment = attachment::decide(object, &title, router, is_inherited, &mut pass.notes);

        let resolver =
            Resolver { session: &session, allowance: self.0.limits.of_namespace(pass.namespace()) };
        let references = object.spec.groups.as_deref().unwrap_or_default();
        let groups = resolver.choose(pass, "spec.groups", references, entry.groups(), |_| None).await?;
        let ready = match &attachment {
            Attachment::Open { router, network } => {
                groups.problem.map_or_else(|| target.address(), Err).map(|address| (router, network, address))
            }
            Attachment::Pending(problem) | Attachment::Refused(problem) => Err(problem.clone()),
        };
        let (router, network, address) = match ready {
            Ok(ready) => ready,
            Err(problem) => {
                let is_exposed = match attachment {
                    Attachment::Refused(_) => entry.delete().await.map(|()| false)?,
                    _ => entry.hold(target.address().ok(), &groups.ids).await?,
                };
                entry.describe(status);
                if !is_exposed
                    && (record.network.is_some() || !record.dns.is_empty() || status.dns_zone_id.is_some())
                {
                    record.network.take_if(|_| !entry.exists());
                    Names { session: &session, record: &mut record, status }.keep_up(pass, None).await?;
                }
                return Err(problem);
            }
        };
        entry.leave_unless_in(network).await?;
        record.network = Some(network.clone());
        record.inherited &= entry.exists();
        marks::store(pass, &record).await?;
        entry.expose(network, &record.name, &target.description(object), &address, &groups.ids).await?;
        status.inherited = Some(record.inherited);
        entry.describe(status);

        let mut names = Names { session: &session, record: &mut record, status };
        let claim = match &target {
            Target::Service { name, ip: Ok(ip) } => match zone::of_router(&session, router).await {
                Ok(zone) => zone.map(|zone| Claim {
                    name: format!("{name}.{}.{}", pass.namespace(), zone.domain),
                    zone: zone.id,
                    ip: *ip,
                }),
                Err(problem) => {
                    names.delete(|found| found.content.parse() != Ok(*ip)).await?;
                    return Err(problem);
                }
            },
            _ => None,
        };
        names.keep_up(pass, claim).await?;
        let name = status.dns_name.as_ref().map(|name| format!(" as {name}"));
        Ok(Progress::Ready(format!("It is attached to {title}{}.", name.unwrap_or_default())))
    }

    async fn clean_up(&self, object: &NetworkResource, pass: &mut Pass) -> Result<(), Problem> {
        let (session, mut status) = (self.0.session(pass), object.status.clone().unwrap_or_default());
        let delete_all = async {
            let mut record = Record::of(&session, pass, object, &status).await?;
            Entry::find_afresh(&session, pass, &record, &status).await?.delete().await?;
            Names { session: &session, record: &mut record, status: &mut status }.delete(|_| true).await
        };
        delete_all.await.map_err(or_orphan)
    }
}
