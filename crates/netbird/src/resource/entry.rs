//! An object's resource in NetBird.

use super::Record;
use crate::{account::Session, api::Resource};
use crd_types::netbird::NetworkResourceStatus;
use operator_kit::{Pass, Problem, decode::given};
use serde_json::json;
use std::collections::BTreeSet;

pub struct Entry<'a> {
    session: &'a Session<'a>,
    /// With the ID of its network.
    found: Option<(String, Resource)>,
}

impl<'a> Entry<'a> {
    /// Looks in the router's network and in those that it was last known to be in.
    pub async fn find(
        session: &'a Session<'a>,
        pass: &Pass,
        record: &Record,
        status: &NetworkResourceStatus,
        routers: Option<&str>,
    ) -> Result<Self, Problem> {
        let was_made = record.network.is_some() || given(status.resource_id.as_ref()).is_some();
        Self::search(session, pass, record, status, routers, |found| !found.is_empty() || !was_made).await
    }

    pub async fn find_afresh(
        session: &'a Session<'a>,
        pass: &Pass,
        record: &Record,
        status: &NetworkResourceStatus,
    ) -> Result<Self, Problem> {
        Self::search(session, pass, record, status, None, |found| !found.is_empty()).await
    }

    async fn search(
        session: &'a Session<'a>,
        pass: &Pass,
        record: &Record,
        status: &NetworkResourceStatus,
        routers: Option<&str>,
        is_settled: impl Fn(&[Resource]) -> bool,
    ) -> Result<Self, Problem> {
        let namespace = format!("/{}", pass.namespace());
        let is_ours = |resource: &Resource| {
            Some(&resource.id) == status.resource_id.as_ref()
                || resource.name == record.name && resource.description.ends_with(&namespace)
        };
        let networks = [routers, record.network.as_deref(), given(status.network_id.as_ref())];
        for network in networks.into_iter().flatten().collect::<BTreeSet<_>>() {
            if let Some(resource) = session.observe(network, is_ours, &is_settled).await?.pop() {
                return Ok(Self { session, found: Some((network.to_owned(), resource)) });
            }
        }
        Ok(Self { session, found: None })
    }

    pub fn exists(&self) -> bool {
        self.found.is_some()
    }

    pub fn is_in(&self, network: Option<&str>) -> bool {
        self.found.as_ref().is_some_and(|(present, _)| Some(&**present) == network)
    }

    pub fn groups(&self) -> &[String] {
        self.found.as_ref().map_or(&[], |(_, resource)| &resource.groups)
    }

    pub fn describe(&self, status: &mut NetworkResourceStatus) {
        let found = self.found.as_ref();
        (status.network_id, status.resource_id) =
            found.map(|(network, resource)| (network.clone(), resource.id.clone())).unzip();
        status.address =
            found.filter(|(_, resource)| resource.enabled).map(|(_, resource)| resource.address.clone());
    }

    pub async fn expose(
        &mut self,
        network: &str,
        name: &str,
        description: &str,
        address: &str,
        groups: &[String],
    ) -> Result<(), Problem> {
        let wanted = Resource {
            id: self.found.as_ref().map(|(_, resource)| resource.id.clone()).unwrap_or_default(),
            name: name.to_owned(),
            description: description.to_owned(),
            address: address.to_owned(),
            enabled: true,
            groups: groups.to_vec(),
        };
        self.save(network.to_owned(), wanted).await
    }

    /// For while the spec cannot be met. It goes on exposing only an address that is still the target's: another
    /// Service may get a freed one. Disabling keeps its ID, which policies may name. Returns whether it is exposed.
    pub async fn hold(&mut self, address: Option<String>, groups: &[String]) -> Result<bool, Problem> {
        let Some((network, resource)) = self.found.clone() else { return Ok(false) };
        let enabled = resource.enabled && address.as_ref() == Some(&resource.address);
        self.save(network, Resource { enabled, groups: groups.to_vec(), ..resource }).await.map(|()| enabled)
    }

    pub async fn leave_unless_in(&mut self, network: &str) -> Result<(), Problem> {
        if !self.is_in(Some(network)) { self.delete().await } else { Ok(()) }
    }

    pub async fn delete(&mut self) -> Result<(), Problem> {
        if let Some((network, resource)) = self.found.take() {
            self.session.within::<Resource>(&network).delete(&resource.id).await?;
        }
        Ok(())
    }

    async fn save(&mut self, network: String, wanted: Resource) -> Result<(), Problem> {
        if self.found.as_ref().is_some_and(|(_, resource)| *resource == wanted) {
            return Ok(());
        }
        let Resource { id, name, description, address, enabled, groups } = wanted;
        let body = json!({"name": name, "description": description, "address": address, "enabled": enabled, "groups": groups});
        let saved =
            self.session.within::<Resource>(&network).save(self.exists().then_some(&*id), &body).await?;
        self.found = Some((network, saved));
        Ok(())
    }
}
