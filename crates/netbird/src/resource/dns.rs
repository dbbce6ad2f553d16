//! A Service's name in the router's zone.
//!
//! A record has no room for a mark, so each is claimed by its content before it is made.

use super::Record;
use crate::{
    account::Session,
    api::{self, DnsRecord},
    marks,
};
use crd_types::netbird::NetworkResourceStatus;
use operator_kit::{Pass, Problem, decode::given};
use serde::{Deserialize, Serialize};
use serde_json::json;
use std::{collections::BTreeSet, net::IpAddr, time::Duration};

const TTL: i64 = 300;
/// A record that is somebody else's may go at any time.
const BORROWED_POLL: Duration = Duration::from_secs(30);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Claim {
    pub zone: String,
    pub name: String,
    pub ip: IpAddr,
}

impl Claim {
    fn covers(&self, zone: &str, record: &DnsRecord) -> bool {
        self.zone == zone && self.name == record.name && record.content.parse() == Ok(self.ip)
    }
}

/// Users can write a record, so it may claim only the names that their namespace's Services get.
pub async fn within_namespace(
    session: &Session<'_>,
    pass: &Pass,
    claims: Vec<Claim>,
) -> Result<Vec<Claim>, Problem> {
    let mut kept = Vec::new();
    for claim in claims {
        let end = session
            .by_id::<api::Zone>(&claim.zone)
            .await?
            .map(|zone| format!("{}.{}", pass.namespace(), zone.domain));
        if end.is_some_and(|end| claim.name.split_once('.').is_some_and(|(_, rest)| rest == end)) {
            kept.push(claim);
        }
    }
    Ok(kept)
}

/// The records that are an object's.
pub struct Names<'a> {
    pub session: &'a Session<'a>,
    pub record: &'a mut Record,
    pub status: &'a mut NetworkResourceStatus,
}

impl Names<'_> {
    /// Makes `wanted` the only one.
    pub async fn keep_up(&mut self, pass: &mut Pass, wanted: Option<Claim>) -> Result<(), Problem> {
        let mut kept = None;
        if let Some(wanted) = &wanted {
            kept = self.publish(pass, wanted).await?;
        }
        self.delete(|found| Some(&found.id) != kept.as_ref()).await?;
        self.record.dns = wanted.iter().filter(|_| kept.is_some()).cloned().collect();
        self.status.dns_record_id = kept;
        (self.status.dns_zone_id, self.status.dns_name) =
            wanted.map(|wanted| (wanted.zone, wanted.name)).unzip();
        marks::store(pass, self.record).await
    }

    /// Deletes those of ours that pass `filter`.
    pub async fn delete(&self, filter: impl Fn(&DnsRecord) -> bool) -> Result<(), Problem> {
        let zones =
            self.record.dns.iter().map(|claim| &*claim.zone).chain(given(self.status.dns_zone_id.as_ref()));
        for zone in zones.collect::<BTreeSet<_>>() {
            let is_doomed = |found: &DnsRecord| self.is_ours(zone, found) && filter(found);
            let kept = self
                .session
                .recall(zone, |found: &DnsRecord| self.is_ours(zone, found) && !filter(found))
                .await?;
            // A claim is about to be dropped unless a record that stays answers for it.
            let is_accounted_for =
                self.record.dns.iter().all(|claim| kept.iter().any(|found| claim.covers(zone, found)));
            for found in
                self.session.observe(zone, is_doomed, |doomed| doomed.is_empty() && is_accounted_for).await?
            {
                self.session.within::<DnsRecord>(zone).delete(&found.id).await?;
            }
        }
        Ok(())
    }

    /// Returns the record's ID if it is ours. An equal one that somebody else made serves as well, and stays theirs.
    async fn publish(&mut self, pass: &mut Pass, wanted: &Claim) -> Result<Option<String>, Problem> {
        let (zone, is_equal) = (&*wanted.zone, |found: &DnsRecord| wanted.covers(&wanted.zone, found));
        let is_relevant = |found: &DnsRecord| found.name == wanted.name || self.is_ours(zone, found);
        let found = self.session.observe(zone, is_relevant, |found| found.iter().any(is_equal)).await?;
        let (ours, others): (Vec<_>, Vec<_>) = found.into_iter().partition(|found| self.is_ours(zone, found));
        if others.iter().any(|other| !is_equal(other)) {
            pass.notes.remark(format!(
                "NetBird has another record for {}, so machines may get its address instead.",
                wanted.name
            ));
        }
        if others.iter().any(is_equal) {
            pass.again_within(BORROWED_POLL);
            return Ok(None);
        }
        let replaced = ours.iter().find(|found| is_equal(found)).or(ours.first());
        if let Some(found) = replaced.filter(|found| is_equal(found) && found.ttl == TTL) {
            return Ok(Some(found.id.clone()));
        }
        if !self.record.dns.contains(wanted) {
            self.record.dns.push(wanted.clone());
        }
        marks::store(pass, self.record).await?;
        let type_ = if wanted.ip.is_ipv4() { "A" } else { "AAAA" };
        let body = json!({"name": wanted.name, "type": type_, "content": wanted.ip, "ttl": TTL});
        let saved =
            self.session.within::<DnsRecord>(zone).save(replaced.map(|found| &*found.id), &body).await;
        if let Err(api::Error::Refused { code: 409, .. }) = saved {
            // Somebody made it first.
            self.record.dns.retain(|claim| claim != wanted);
            marks::store(pass, self.record).await?;
        }
        Ok(Some(saved?.id))
    }

    fn is_ours(&self, zone: &str, found: &DnsRecord) -> bool {
        Some(&found.id) == self.status.dns_record_id.as_ref()
            || self.record.dns.iter().any(|claim| claim.covers(zone, found))
    }
}
