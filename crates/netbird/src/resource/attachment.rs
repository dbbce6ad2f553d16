//! Whether a router takes a resource.

use crate::reason::Reason;
use crd_types::netbird::{NetworkResource, NetworkRouter};
use kube::ResourceExt;
use operator_kit::{
    Notes, Pass, Problem, Reason as KitReason,
    decode::{given, object_name},
};

pub enum Attachment {
    Open {
        router: Box<NetworkRouter>,
        network: String,
    },
    /// What exists is left in place.
    Pending(Problem),
    /// What exists is removed.
    Refused(Problem),
}

pub async fn find_router(
    object: &NetworkResource,
    pass: &Pass,
) -> Result<(String, Option<NetworkRouter>), Problem> {
    let reference = &object.spec.network_router_ref;
    let name = object_name("spec.networkRouterRef.name", &reference.name)?;
    let namespace = given(Some(&reference.namespace)).unwrap_or(pass.namespace());
    Ok((format!("NetworkRouter {namespace}/{name}"), pass.get_in(namespace, name).await?))
}

pub fn network_of(router: &NetworkRouter) -> Option<&str> {
    given(router.status.as_ref()?.network_id.as_ref())
}

/// `is_inherited` means that the upstream operator attached it, and that it is still there.
pub fn decide(
    object: &NetworkResource,
    title: &str,
    router: Option<NetworkRouter>,
    is_inherited: bool,
    notes: &mut Notes,
) -> Attachment {
    let pending = |why: &str| {
        Attachment::Pending(Problem::waiting(
            KitReason::MissingReference,
            format!("spec.networkRouterRef: {title} {why}."),
        ))
    };
    let Some(router) = router else { return pending("does not exist") };
    let namespace = object.namespace().unwrap_or_default();
    let mut allowed = router.spec.allowed_namespaces.iter().flatten().map(|name| name.trim());
    if router.namespace() != object.namespace() && !allowed.any(|name| name == namespace || name == "*") {
        let advice = format!("Add {namespace} to its spec.allowedNamespaces.");
        // An address could reach further than the Service that was inherited.
        if !is_inherited
            || object.spec.service_ref.is_none()
            || router.spec.keep_inherited_attachments == Some(false)
        {
            let message = format!("{title} takes no resources from this namespace. {advice}");
            return Attachment::Refused(Problem::waiting(Reason::NotAttachable, message));
        }
        notes.remark(format!(
            "It stays attached to {title} only because the upstream operator attached it. {advice}"
        ));
    }
    match network_of(&router).map(str::to_owned) {
        _ if router.metadata.deletion_timestamp.is_some() => pending("is being deleted"),
        Some(network) => Attachment::Open { router: Box::new(router), network },
        None => pending("has no network yet; its status says why"),
    }
}
