//! Changes that could cut a tailnet off from its data, and so wait for an annotation.

use super::{
    claim::{Data, VERSION},
    deployment,
    plan::Plan,
    refusal::Refusal,
};
use crate::version::SUPPORTED_MINORS;
use crd_types::headscale::{Server, ServerStatus};
use kube::ResourceExt;
use operator_kit::{Notes, pod::Rollout};

pub const UPSTREAM_DATA: &str = "deckhand.dev/upstream-data";
pub const DATA_LOCATION: &str = "deckhand.dev/data-location";

pub fn check(
    server: &Server,
    status: &ServerStatus,
    rollout: Option<&Rollout>,
    plan: &Plan,
    data: &Data,
) -> Result<(), Refusal> {
    let said = |annotation| server.annotations().get(annotation).map(|value| value.trim());
    if let Some(pod) = deployment::live_template(rollout) {
        let is_ours = deployment::live_annotation(rollout, VERSION).is_some();
        // Upstream's pod has an emptyDir, unless its user gave it a claim by hand.
        let is_safe = deployment::data_claim(pod.spec.as_ref())
            .is_some_and(|claim| is_ours || claim == plan.names.claim);
        match said(UPSTREAM_DATA) {
            _ if is_safe => {}
            Some("discard") => {}
            Some("rescued") if *data != Data::None => {}
            _ => return Err(Refusal::DataNotOnClaim),
        }
        // A later release would migrate it wrongly, and lose the nodes.
        let is_upstreams = !is_ours && *data == Data::Unknown && said(UPSTREAM_DATA) != Some("discard");
        if is_upstreams && plan.version.minor() != *SUPPORTED_MINORS.start() {
            return Err(Refusal::RescueSkipsReleases);
        }
    }
    let to = plan.data_location();
    match status.data_location.clone() {
        Some(from) if from != to && said(DATA_LOCATION) != Some(&to) => {
            Err(Refusal::DataWouldMove { from, to })
        }
        _ => Ok(()),
    }
}

/// Said apart from the refusal, as another one, such as that of upstream's old release, may come first.
pub fn warn_of_open_port(rollout: Option<&Rollout>, notes: &mut Notes) {
    if rollout.is_some() && deployment::live_annotation(rollout, VERSION).is_none() {
        notes.remark(format!(
            "The upstream operator's pod still runs, and its port 8082 gives anyone in the cluster the admin \
             API. It is replaced once you say {UPSTREAM_DATA}=rescued, with version 0.23.0, or discard; see \
             \"Moving from upstream\" in the manual."
        ));
    }
}
