//! Taking over a Deployment that the upstream operator made.

use super::{deployment, refusal::Refusal};
use crd_types::headscale::Server;
use kube::ResourceExt;
use operator_kit::pod::Rollout;

pub const CONSENT: &str = "deckhand.dev/upstream-data";

/// Returns whether the Deployment is upstream's, and may be replaced.
pub fn check_consent(server: &Server, rollout: Option<&Rollout>) -> Result<bool, Refusal> {
    let Some(spec) = rollout.and_then(|rollout| rollout.deployment.spec.as_ref()) else { return Ok(false) };
    if deployment::data_claim(spec.template.spec.as_ref()).is_some() {
        return Ok(false);
    }
    let has_consent = server.annotations().get(CONSENT).is_some_and(|value| value.trim() == "discard");
    if has_consent { Ok(true) } else { Err(Refusal::DataNotOnClaim) }
}
