//! KubeVela's `ResourceTracker`, and our report on one.

mod report;
mod tracker;

pub use report::*;
pub use tracker::*;
