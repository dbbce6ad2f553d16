//! What servers and proxies have in common: a JVM in a pod, behind a Service, that answers pings.

#[cfg(test)]
pub mod fixtures;
mod jvm;
mod pod;
mod report;
mod service;
mod variables;
mod workload;

pub use jvm::Java;
pub use pod::{GamePod, Probing, mount};
pub use report::{Sighting, conclude};
pub use service::{Exposure, game_port};
pub use variables::Variables;
pub use workload::{Workload, deployment, described};
