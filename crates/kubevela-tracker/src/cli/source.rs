//! Makes the operator's reports on the spot, from a cluster or from files.

use super::documents;
use crate::{
    cluster::{Clusters, Freshness, Link, Reach, Waker},
    plan::{Mandate, Plan},
    report::{Failures, Findings},
    survey::{Source, Standing, Survey},
    tracker::{self, Index, Key, Mirror, TRACKERS, Tracker},
};
use anyhow::{Context, Result, ensure};
use crd_types::kubevela::TrackerReportStatus;
use kube::{Client, Config, config::KubeConfigOptions};
use operator_kit::{Progress, Wishes};
use parking_lot::Mutex;
use serde::Serialize;
use serde_json::Value;
use std::{collections::BTreeMap, path::PathBuf, sync::Arc};

const TRACKER: (&str, &str) = ("core.oam.dev", "ResourceTracker");

#[derive(clap::Args)]
pub struct Origin {
    /// Read saved YAML or JSON instead of a cluster, or - for the standard input; may be repeated
    #[arg(short, long, value_name = "FILE")]
    filename: Vec<PathBuf>,
    /// The kubeconfig's context [default: the current one]
    #[arg(long, conflicts_with = "filename")]
    context: Option<String>,
}

#[derive(Serialize)]
pub struct Found {
    pub name: String,
    /// What the report's Ready condition would say.
    pub message: String,
    #[serde(skip)]
    pub decodes: bool,
    #[serde(flatten)]
    pub status: TrackerReportStatus,
}

impl Origin {
    pub async fn reports(&self, reach: &Reach, is_wanted: impl Fn(&Tracker) -> bool) -> Result<Vec<Found>> {
        match self.filename.is_empty() {
            true => self.in_cluster(reach, is_wanted).await,
            false => self.in_files(is_wanted).await,
        }
    }

    async fn in_cluster(&self, reach: &Reach, is_wanted: impl Fn(&Tracker) -> bool) -> Result<Vec<Found>> {
        let config = match self.context.clone() {
            None => Config::infer().await.context("found no cluster: set KUBECONFIG, or use --filename")?,
            context => {
                Config::from_kubeconfig(&KubeConfigOptions { context, ..KubeConfigOptions::default() })
                    .await?
            }
        };
        let hub = Link::hub(Client::try_from(config)?);
        let mirror = Mirror::new(hub.clone(), Waker::default());
        mirror.refresh().await.context("could not list the ResourceTrackers")?;
        let (reader, mut found) =
            (Clusters::new(hub.clone(), reach.clone(), Waker::default()).reader(""), Vec::new());
        for name in chosen(&mirror.index, is_wanted) {
            let object = match hub.get(&format!("{TRACKERS}/{name}")).await {
                Err(failure) if failure.is_absence_of(&name) => continue,
                object => object.with_context(|| format!("could not read the tracker {name}"))?,
            };
            found.push(describe(&object, Source::Cluster(&reader, Freshness::Watched), &mirror.index).await);
        }
        Ok(found)
    }

    async fn in_files(&self, is_wanted: impl Fn(&Tracker) -> bool) -> Result<Vec<Found>> {
        let mut objects = BTreeMap::<Key, Value>::new();
        for path in &self.filename {
            objects.extend(
                documents::read(path)?.into_iter().map(|object| (documents::key_of(&object), object)),
            );
        }
        let trackers: BTreeMap<_, _> =
            objects.iter().filter(|(key, _)| key.kind.is(TRACKER)).map(|(key, it)| (&key.name, it)).collect();
        ensure!(!trackers.is_empty(), "there is no ResourceTracker in the input");
        let index =
            Mutex::new(trackers.values().map(|it| Tracker::read(&it["metadata"], &it["spec"])).collect());
        let mut found = Vec::new();
        for object in chosen(&index, is_wanted).iter().filter_map(|name| trackers.get(name)) {
            found.push(describe(object, Source::Saved(&objects), &index).await);
        }
        Ok(found)
    }
}

/// By application, then in the order of their releases.
fn chosen(index: &Mutex<Index>, is_wanted: impl Fn(&Tracker) -> bool) -> Vec<String> {
    let index = index.lock();
    let mut trackers: Vec<_> = index.all().filter(|it| is_wanted(it)).collect();
    trackers.sort_by_key(|it| (&it.group, it.rank()));
    trackers.iter().map(|it| it.name.clone()).collect()
}

async fn describe(object: &Value, source: Source<'_>, index: &Mutex<Index>) -> Found {
    let tracker = Arc::new(Tracker::read(&object["metadata"], &object["spec"]));
    let standing = Standing::find(tracker.clone(), source, index).await;
    let survey = &Survey::take(standing, &tracker::manifests(&object["spec"]), source, index).await;
    let index = &index.lock();
    let plan = &Plan::new(survey, index);
    let wishes = Wishes { is_suspended: tracker.orders.is_suspended, keeps_everything: false };
    let mandate = &Mandate::of(&survey.standing, plan, wishes);
    let (status, verdict) =
        Findings { survey, plan, index, failures: &Failures::new(), mandate, may_act: true }.report();
    let message = match verdict {
        Ok(Progress::Ready(message) | Progress::Stopped(message)) => message,
        Ok(Progress::Underway(cause)) => cause.message,
        Err(problem) => problem.to_string(),
    };
    Found { name: tracker.name.clone(), message, decodes: tracker.decoded.is_ok(), status }
}
