//! `headscale.barpilot.io/v1alpha1`

mod pre_auth_key;
mod server;
mod server_status;
mod user;

pub use pre_auth_key::*;
pub use server::*;
pub use server_status::*;
pub use user::*;
