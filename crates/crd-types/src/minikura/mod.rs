//! `minikura.kirameki.cafe/v1alpha1`

mod hosting;
mod proxy;
mod server;

pub use hosting::*;
pub use proxy::*;
pub use server::*;
