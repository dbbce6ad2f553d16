//! Changes that could cut a tailnet off from its data, and so wait for an annotation.

use super::{
    claim::{Data, VERSION},
    deployment,
    plan::Plan,
    refusal::Refusal,
};
use crd_types::headscale::{Server, ServerStatus};
use kube::ResourceExt;
use operator_kit::pod::Rollout;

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
    if let Some(pod) = rollout.and_then(|rollout| rollout.deployment.spec.as_ref()).map(|spec| &spec.template)
    {
        let annotations = pod.metadata.as_ref().and_then(|meta| meta.annotations.as_ref());
        let is_ours = annotations.is_some_and(|annotations| annotations.contains_key(VERSION));
        // Upstream's pod has an emptyDir, unless its user gave it a claim by hand.
        let is_safe = deployment::data_claim(pod.spec.as_ref())
            .is_some_and(|claim| is_ours || claim == plan.names.claim);
        match said(UPSTREAM_DATA) {
            _ if is_safe => {}
            Some("discard") => {}
            Some("rescued") if *data != Data::None => {}
            _ => return Err(Refusal::DataNotOnClaim),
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
