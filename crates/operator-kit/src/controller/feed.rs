//! One watch's events, with the pauses and time limits that keep it alive and polite.

use crate::outcome::describe;
use backon::{BackoffBuilder, ExponentialBackoff, ExponentialBuilder};
use futures::{StreamExt, stream::BoxStream};
use kube::{
    Api,
    api::PartialObjectMeta,
    runtime::watcher::{self, Error, Event, watcher},
};
use std::time::Duration;
use tokio::time::{Instant, sleep, timeout};

/// Small pages keep the peak low in a cluster with many large Secrets.
const PAGE_SIZE: u32 = 50;
const PAGE_LIMIT: Duration = Duration::from_secs(60);
/// kube's own backoff starts over with each new attempt to list, and so never grows.
const BACKOFF: ExponentialBuilder = ExponentialBuilder::new()
    .with_min_delay(Duration::from_millis(400))
    .with_max_delay(Duration::from_secs(15))
    .with_jitter()
    .without_max_times();
const BACKOFF_FORGOTTEN_AFTER: Duration = Duration::from_secs(120);

pub(super) enum Trouble {
    /// A new list follows. Until it is done, what the watch has shown may be out of date.
    Broken { code: Option<u16>, why: String },
    /// The watch resumes where it was.
    Interrupted(String),
}

pub(super) type Item = Result<Event<PartialObjectMeta>, Trouble>;

struct Feed {
    api: Api<PartialObjectMeta>,
    config: watcher::Config,
    events: Option<BoxStream<'static, watcher::Result<Event<PartialObjectMeta>>>>,
    is_listing: bool,
    backoff: ExponentialBackoff,
    last_failure: Instant,
    pause: Option<Duration>,
}

pub(super) fn feed(api: Api<PartialObjectMeta>, selector: &str) -> BoxStream<'static, Item> {
    let config = watcher::Config::default().labels(selector).page_size(PAGE_SIZE);
    let (backoff, last_failure) = (BACKOFF.build(), Instant::now());
    let feed = Feed { api, config, events: None, is_listing: true, backoff, last_failure, pause: None };
    futures::stream::unfold(feed, |mut feed| async move { Some((feed.next().await?, feed)) }).boxed()
}

impl Feed {
    async fn next(&mut self) -> Option<Item> {
        if let Some(pause) = self.pause.take() {
            sleep(pause).await;
        }
        let events =
            self.events.get_or_insert_with(|| watcher(self.api.clone(), self.config.clone()).boxed());
        let event =
            if self.is_listing { timeout(PAGE_LIMIT, events.next()).await } else { Ok(events.next().await) };
        let trouble = match event.map(Option::transpose) {
            Ok(Ok(event)) => {
                self.is_listing = matches!(event, Some(Event::Init | Event::InitApply(_)));
                return event.map(Ok);
            }
            Ok(Err(error)) => sort(&error),
            Err(_) => Trouble::Broken { code: None, why: "the API server did not answer".to_owned() },
        };
        if matches!(trouble, Trouble::Broken { .. }) {
            self.events = None;
        }
        if self.last_failure.elapsed() > BACKOFF_FORGOTTEN_AFTER {
            self.backoff = BACKOFF.build();
        }
        (self.last_failure, self.pause) = (Instant::now(), self.backoff.next());
        Some(Err(trouble))
    }
}

fn sort(error: &Error) -> Trouble {
    let broken = |status: &kube::core::Status| Trouble::Broken {
        code: Some(status.code),
        why: status.message.clone(),
    };
    match error {
        Error::InitialListFailed(kube::Error::Api(status)) => broken(status),
        Error::InitialListFailed(error) => Trouble::Broken { code: None, why: describe(error) },
        Error::WatchError(status)
        | Error::WatchStartFailed(kube::Error::Api(status))
        | Error::WatchFailed(kube::Error::Api(status))
            if status.code == 403 || status.code == 404 =>
        {
            broken(status)
        }
        Error::WatchStartFailed(error) | Error::WatchFailed(error) => Trouble::Interrupted(describe(error)),
        other => Trouble::Interrupted(other.to_string()),
    }
}
