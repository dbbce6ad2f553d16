//! For kinds that run pods: users' overrides, rolling on changed inputs, and what is wrong with a pod.

mod inputs;
mod overrides;
mod rollout;
mod security;

pub use overrides::{decode_override, merge_override};
pub use rollout::Rollout;
pub use security::{restricted_container, restricted_pod};
