//! The network in NetBird, and the router in it.

use crate::{
    account::Session,
    api::{Network, Router},
    marks,
};
use crd_types::netbird::{NetworkRouter, NetworkRouterStatus};
use kube::ResourceExt;
use operator_kit::{Pass, Problem};
use serde_json::json;

/// NetBird's lowest priority.
const METRIC: i64 = 9999;

/// Returns the network's ID.
pub async fn keep_up(
    session: &Session<'_>,
    pass: &mut Pass,
    object: &NetworkRouter,
    status: &NetworkRouterStatus,
) -> Result<String, Problem> {
    let (name, description) = (object.name_any(), marks::claim_description(pass, object).await?);
    let is_marked = |network: &Network| network.description == description;
    let is_as_wanted = |network: &Network| network.name == name && is_marked(network);
    let body = json!({"name": name, "description": description});
    Ok(match marks::only_one(session, "", status.network_id.as_deref(), is_marked, is_as_wanted).await? {
        Some(network) if is_as_wanted(&network) => network.id,
        found => session.all::<Network>().save(found.as_ref().map(|network| &*network.id), &body).await?.id,
    })
}

/// Returns the router's ID. Routers that people add to the network are left alone.
pub async fn keep_up_router(
    session: &Session<'_>,
    network: &str,
    status: &NetworkRouterStatus,
    group: &str,
) -> Result<String, Problem> {
    let is_marked = |router: &Router| router.peer_groups == [group];
    let is_as_wanted =
        |router: &Router| is_marked(router) && router.enabled && router.masquerade && router.metric == METRIC;
    let body = json!({"peer_groups": [group], "enabled": true, "masquerade": true, "metric": METRIC});
    Ok(
        match marks::only_one(session, network, status.routing_peer_id.as_deref(), is_marked, is_as_wanted)
            .await?
        {
            Some(router) if is_as_wanted(&router) => router.id,
            found => {
                session
                    .within::<Router>(network)
                    .save(found.as_ref().map(|router| &*router.id), &body)
                    .await?
                    .id
            }
        },
    )
}
