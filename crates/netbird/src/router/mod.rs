//! The `NetworkRouter` kind.

mod enrolment;
mod network;
mod workload;

use crate::{account::Account, api, marks, peer, reason::or_orphan, zone};
use crd_types::netbird::{Group, NetworkRouter, NetworkRouterStatus, SetupKey};
use k8s_openapi::api::{
    apps::v1::Deployment,
    core::v1::{ConfigMap, Pod, Secret},
    policy::v1::PodDisruptionBudget,
};
use operator_kit::{Cause, Pass, Problem, Progress, Reason, Reconciler, Watch, decode::given, pod::Rollout};
use std::{sync::Arc, time::Duration};
use workload::Workload;

/// Starts the names of a router's children, and of its group and key in NetBird.
pub const PREFIX: &str = "networkrouter-";

pub struct Routers {
    pub account: Arc<Account>,
    pub peers: peer::Settings,
}

impl Reconciler for Routers {
    type Object = NetworkRouter;
    type Status = NetworkRouterStatus;

    const FINALIZER: Option<&str> = Some("deckhand.dev/netbird-network");
    const UPSTREAM_FINALIZERS: &[&str] = &["finalizers.netbird.io/networkrouter", crate::BARE_FINALIZER];

    fn watches() -> Vec<Watch> {
        vec![
            Watch::ours::<Group>(),
            Watch::ours::<SetupKey>(),
            Watch::ours::<Deployment>(),
            Watch::ours::<PodDisruptionBudget>(),
            Watch::ours::<Pod>(),
            Watch::all::<Secret>(),
            Watch::all::<ConfigMap>(),
        ]
    }

    async fn reconcile(
        &self,
        object: &NetworkRouter,
        status: &mut NetworkRouterStatus,
        pass: &mut Pass,
    ) -> Result<Progress, Problem> {
        let mut workload = Workload::plan(object, &self.peers, &mut pass.notes)?;
        let session = self.account.session(pass);
        let network = network::keep_up(&session, pass, object, status).await?;
        if status.network_id.replace(network.clone()).as_ref() != Some(&network) {
            // Where groups are limited, the children go by the status.
            pass.again_within(Duration::ZERO);
            return Ok(Progress::Underway(Cause::new(Reason::RollingOut, "The network is in NetBird.")));
        }
        let enrolment = enrolment::keep_up(pass, object, &workload.name, &network).await?;
        status.routing_peer_id =
            Some(network::keep_up_router(&session, &network, status, &enrolment.group_id).await?);

        // Pods that have joined go on routing, so they are kept up even with a revoked key.
        let stamped = pass.stamp(&mut workload.template, &[]).await;
        stamped.map_err(|problem| enrolment.key_trouble.clone().unwrap_or(problem))?;
        pass.apply([enrolment.children, workload.children()?].concat()).await?;
        let rollout = Rollout::observe(pass, &workload.name).await?.unwrap_or_default();
        enrolment.key_trouble.map_or(Ok(()), Err)?;
        if let Some(zone) = zone::of_router(&session, object).await?.filter(|zone| !zone.enabled) {
            pass.notes.remark(format!(
                "The DNS zone {} is disabled in NetBird, so its names do not resolve.",
                zone.domain
            ));
        }
        rollout.progress(format!("{} of {0} pods route the network.", workload.replicas))
    }

    /// NetBird deletes the network's routers and resources with it.
    async fn clean_up(&self, object: &NetworkRouter, pass: &mut Pass) -> Result<(), Problem> {
        let id = given(object.status.as_ref().and_then(|status| status.network_id.as_ref()));
        let delete_all = async {
            marks::delete_all(&self.account, pass, object, id, |network: &api::Network| &network.description)
                .await?;
            let Some(network) = id else { return Ok(()) };
            enrolment::delete_stranded_group(&self.account.session(pass), pass, object, network).await
        };
        delete_all.await.map_err(or_orphan)
    }
}
