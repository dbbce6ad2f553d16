//! Containers that run the operator's own image in a user's pod.

use super::explain_pods;
use crate::{Problem, Reason, names::digest};
use k8s_openapi::api::core::v1::{Pod, PodTemplateSpec};

/// Tells the operator which image it runs from.
pub const IMAGE_VARIABLE: &str = "DECKHAND_IMAGE";
/// A digest of all of the pod but that container's image.
const REST_OF_POD: &str = "deckhand.dev/pinned-for";

/// A new operator must not restart the pod, so the container keeps its `live` image until the pod changes for
/// another reason, or cannot be pulled.
pub fn pin_image(pod: &mut PodTemplateSpec, container: &str, live: Option<&PodTemplateSpec>, pods: &[Pod]) {
    let Some(wanted) = image(pod, container).and_then(Option::take) else { return };
    let rest = digest(pod);
    let cannot_pull =
        matches!(explain_pods(pods, None), Err(Problem::Waiting(cause)) if cause.is(Reason::ImagePullFailed));
    let is_unchanged = |live: &&PodTemplateSpec| {
        live.metadata.as_ref().and_then(|meta| meta.annotations.as_ref()?.get(REST_OF_POD)) == Some(&rest)
    };
    let pinned = live.filter(is_unchanged).filter(|_| !cannot_pull).cloned();
    if let Some(own) = image(pod, container) {
        *own = pinned.and_then(|mut live| image(&mut live, container)?.take()).or(Some(wanted));
    }
    pod.metadata
        .get_or_insert_default()
        .annotations
        .get_or_insert_default()
        .insert(REST_OF_POD.to_owned(), rest);
}

fn image<'a>(pod: &'a mut PodTemplateSpec, name: &str) -> Option<&'a mut Option<String>> {
    let spec = pod.spec.as_mut()?;
    let mut containers = spec.containers.iter_mut().chain(spec.init_containers.iter_mut().flatten());
    containers.find(|container| container.name == name).map(|container| &mut container.image)
}
