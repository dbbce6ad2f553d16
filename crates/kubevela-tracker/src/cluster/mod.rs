//! Reading and watching objects of any kind, in the hub and in other clusters.
//!
//! ```text
//! a tracker's Reader ─holds─▶ a Slot for each object ─holds─▶ the Feed of its kind: discovery and one watch
//! ```
//!
//! So a watch runs for as long as some tracker needs it, and nothing is remembered of other objects.

mod access;
mod feed;
mod link;
mod reader;
mod route;

pub use access::Reach;
pub use link::{Change, Detail, Failure, Link};
pub use reader::{Clusters, Freshness, Reader};
pub use route::Route;

use backon::{BackoffBuilder, ExponentialBackoff, ExponentialBuilder};
use futures::{StreamExt, stream::BoxStream};
use std::time::Duration;
use tokio::sync::mpsc;

/// Asks for another pass over a tracker. The default one asks nobody.
#[derive(Clone, Default)]
pub struct Waker(Option<mpsc::UnboundedSender<String>>);

impl Waker {
    pub fn new() -> (Self, BoxStream<'static, String>) {
        let (sender, mut names) = mpsc::unbounded_channel();
        (Self(Some(sender)), futures::stream::poll_fn(move |context| names.poll_recv(context)).boxed())
    }

    pub fn wake(&self, tracker: String) {
        if let Some(sender) = &self.0 {
            let _ = sender.send(tracker);
        }
    }

    fn is_heard(&self) -> bool {
        self.0.is_some()
    }
}

pub fn backoff() -> ExponentialBackoff {
    let delays = ExponentialBuilder::new().with_min_delay(Duration::from_millis(250));
    delays.with_max_delay(Duration::from_secs(15)).with_jitter().without_max_times().build()
}
