//! The pods that a profile is for.

use crd_types::netbird::{NetworkRouter, SidecarProfile};
use kube::{
    CustomResourceExt, ResourceExt,
    core::{Expression, Selector},
};
use operator_kit::{
    decode::{self, InvalidField},
    names::OWNER_KIND,
};

const FIELD: &str = "spec.podSelector";
/// All namespaces' selectors share one object, which none may fill.
const LONGEST: usize = 1024;

/// Leaves out routers, which have a client, and the operator's own pods, which must start without the operator.
pub fn selector(profile: &SidecarProfile, own_namespace: &str) -> Result<Selector, InvalidField> {
    let mut selector = decode::selector(FIELD, profile.spec.pod_selector.as_ref())?;
    if selector.to_string().len() > LONGEST {
        return Err(InvalidField::new(FIELD, format!("it may have {LONGEST} characters")));
    }
    selector.extend(Expression::NotEqual(OWNER_KIND.to_owned(), NetworkRouter::crd_name().to_owned()));
    if profile.namespace().as_deref() == Some(own_namespace) {
        selector.extend(Expression::NotEqual("app.kubernetes.io/name".to_owned(), crate::NAME.to_owned()));
    }
    Ok(selector)
}
