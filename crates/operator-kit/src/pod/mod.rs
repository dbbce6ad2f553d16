//! For kinds that run pods: users' overrides, claims, helpers, rolling on changed inputs, and what is wrong with a pod.

#[cfg(feature = "pod-access")]
mod access;
mod claim;
mod helper;
mod inputs;
mod overrides;
mod rollout;
mod security;

#[cfg(feature = "pod-access")]
pub use access::Tunnel;
pub use claim::{amount, explain_claim};
pub use helper::{IMAGE_VARIABLE, pin_image};
pub use overrides::{decode_override, merge_override};
pub use rollout::{Rollout, explain_pods};
pub use security::{restricted_container, restricted_pod};
