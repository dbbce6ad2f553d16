//! For kinds that run pods: users' overrides, rolling on changed inputs, and what is wrong with a pod.

#[cfg(feature = "pod-access")]
mod access;
mod inputs;
mod overrides;
mod rollout;
mod security;

#[cfg(feature = "pod-access")]
pub use access::Tunnel;
pub use overrides::{decode_override, merge_override};
pub use rollout::Rollout;
pub use security::{restricted_container, restricted_pod};
