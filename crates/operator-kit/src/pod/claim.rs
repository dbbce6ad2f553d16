//! Keeping a claim in step with a spec.

use crate::{Cause, Pass, Problem, Progress, Reason};
use k8s_openapi::{api::core::v1::PersistentVolumeClaim, apimachinery::pkg::api::resource::Quantity};
use kube::ResourceExt;
use kube_quantity::ParsedQuantity;
use serde_json::json;

impl Pass {
    /// Grows the claim. What it cannot follow is reported under the field's name, and holds up nothing else.
    pub async fn follow_storage(
        &mut self,
        claim: &PersistentVolumeClaim,
        (size_field, size): (&str, Option<&Quantity>),
        (class_field, class): (&str, Option<&str>),
    ) -> Result<(), Problem> {
        let spec = claim.spec.clone().unwrap_or_default();
        if class.is_some() && class != spec.storage_class_name.as_deref() {
            let why = "a claim's class cannot change; if it holds nothing yet, delete it and this object and start again";
            self.notes.ignore(class_field, why);
        }
        let requested = spec.resources.and_then(|resources| resources.requests?.remove("storage"));
        let Some((wanted, requested)) = size.zip(requested) else { return Ok(()) };
        if amount(wanted) < amount(&requested) {
            self.notes.ignore(size_field, format!("the claim has {} and cannot shrink", requested.0));
        } else if amount(wanted) > amount(&requested) && is_bound(claim) {
            match self.amend(claim, json!({"spec": {"resources": {"requests": {"storage": wanted}}}})).await {
                Err(Problem::Stalled(cause) | Problem::Failed(cause))
                    if cause.is(Reason::Rejected) || cause.is(Reason::Forbidden) =>
                {
                    self.notes.ignore(size_field, cause.message);
                }
                result => drop(result?),
            }
        }
        Ok(())
    }
}

/// A pod that waits for its volume to be provisioned shows no trouble of its own.
pub fn explain_claim(
    claim: &PersistentVolumeClaim,
    progress: Result<Progress, Problem>,
) -> Result<Progress, Problem> {
    let class = claim.spec.as_ref().and_then(|spec| spec.storage_class_name.as_deref()).unwrap_or("none");
    let message = format!(
        "Waiting for a volume for the claim {} (storage class: {class}); if this lasts, see its Events.",
        claim.name_any()
    );
    match progress {
        Ok(Progress::Underway(cause)) if cause.is(Reason::RollingOut) && !is_bound(claim) => {
            Ok(Progress::Underway(Cause::new(Reason::ClaimUnbound, message)))
        }
        Err(Problem::Waiting(cause)) if cause.is(Reason::ClaimUnbound) && !is_bound(claim) => {
            Err(Problem::waiting(Reason::ClaimUnbound, message))
        }
        other => other,
    }
}

fn is_bound(claim: &PersistentVolumeClaim) -> bool {
    claim.status.as_ref().and_then(|status| status.phase.as_deref()) == Some("Bound")
}

/// In bytes or cores.
pub fn amount(size: &Quantity) -> Option<f64> {
    ParsedQuantity::try_from(size).ok()?.to_bytes_f64()
}
