//! `netbird.io/v1alpha1`, and `AccessPolicy` of `deckhand.dev/v1alpha1`

mod access_policy;
mod group;
mod network_resource;
mod network_router;
mod reference;
mod setup_key;
mod sidecar_profile;

pub use access_policy::*;
pub use group::*;
pub use network_resource::*;
pub use network_router::*;
pub use reference::*;
pub use setup_key::*;
pub use sidecar_profile::*;
