//! `headscale.barpilot.io/v1alpha1`

mod server;

pub use server::*;
