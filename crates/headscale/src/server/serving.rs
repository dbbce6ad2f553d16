//! The pod whose API may be used.

use super::{claim::VERSION, deployment, policy::GUARDED, upgrade::TASK};
use crate::version::Version;
use k8s_openapi::api::core::v1::Pod;
use kube::ResourceExt;

#[derive(Clone, Debug)]
pub struct Serving {
    pub name: String,
    pub version: Version,
    /// It stays unready until its database holds a policy.
    pub is_guarded: bool,
    pub is_ready: bool,
}

impl Serving {
    /// Never upstream's pod, nor one of an upgrade, as a rollback would undo what was written there.
    pub fn among(pods: &[Pod]) -> Option<Self> {
        pods.iter().find_map(|pod| {
            let (notes, container) = (pod.annotations(), deployment::server_status(pod)?);
            container.state.as_ref()?.running.as_ref()?;
            let found = Self {
                name: pod.name_any(),
                version: Version::parse(notes.get(VERSION)?)?,
                is_guarded: notes.contains_key(GUARDED),
                is_ready: container.ready,
            };
            let is_ordinary = pod.metadata.deletion_timestamp.is_none() && !notes.contains_key(TASK);
            (is_ordinary && (found.is_ready || found.is_guarded)).then_some(found)
        })
    }
}
