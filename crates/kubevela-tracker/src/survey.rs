//! All that is known about one tracker and what it lists: the input of the plan and of the report.

use crate::{
    application::Application,
    cluster::{Freshness, Reader},
    object::{Claim, Doubt, DoubtSort, Facts, Manifest, Presence},
    tracker::{
        Entry, Index, Key, Kind, Run, Tracker, Type,
        key::{APPLICATION, CRD, JOB, NAMESPACE},
    },
};
use crd_types::kubevela::Role;
use futures::StreamExt;
use operator_kit::names::digest;
use parking_lot::Mutex;
use serde_json::{Value, value::RawValue};
use std::{collections::BTreeMap, sync::Arc};

const READS_AT_ONCE: usize = 8;
/// Such manifests are parsed one at a time.
const LARGE_MANIFEST: usize = 256 << 10;

#[derive(Clone, Copy)]
pub enum Source<'a> {
    Cluster(&'a Reader, Freshness),
    /// The objects of a file. What is not among them is unknown.
    Saved(&'a BTreeMap<Key, Value>),
}

#[derive(Clone, Debug)]
pub enum Owner {
    Lives(Arc<Application>),
    /// A later Application has the name, and so the same labels on its resources.
    Replaced,
    Vanished,
    /// The tracker's labels name no Application.
    Nobody,
    Unknown(Doubt),
}

/// Everything of a survey but the resources.
#[derive(Clone)]
pub struct Standing {
    pub tracker: Arc<Tracker>,
    pub owner: Owner,
    pub role: Role,
    /// Why nothing may be written at present, apart from the owner.
    pub veto: Option<String>,
}

pub struct Survey {
    pub standing: Standing,
    /// Each object once.
    pub resources: Vec<Resource>,
}

pub struct Resource {
    pub entry: Entry,
    /// The entry's place in the tracker.
    pub place: usize,
    pub key: Key,
    pub presence: Presence,
    pub expectation: Expectation,
    pub job: Option<Job>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Expectation {
    /// It should be as its manifest says.
    Manifest,
    /// Live values win, in part or whole.
    AppliedOnce,
    /// It is somebody else's, by design.
    ReadOnly,
    /// Another tracker has the say, or there is no manifest.
    None,
    Flawed(String),
}

/// A Job of a managed tracker.
pub struct Job {
    pub digest: String,
    pub removes_itself: bool,
    pub past: Option<Run>,
}

impl Source<'_> {
    async fn scoped(self, key: &Key) -> Key {
        match self {
            Self::Cluster(reader, _) => reader.scoped(key).await,
            Self::Saved(_) if key.kind.is_known_as_cluster_scoped() => key.without_namespace(),
            Self::Saved(_) => key.clone(),
        }
    }

    pub async fn look(self, key: &Key, version: &str, manifest: Option<&Manifest>) -> Presence {
        match self {
            Self::Cluster(reader, freshness) => {
                let presence = reader.look(key, version, manifest, freshness).await;
                // The Role that let us read it goes with its namespace.
                let namespace = Key::new(Kind::of(&key.kind.cluster, NAMESPACE), "", &key.namespace);
                let is_hidden =
                    matches!(&presence, Presence::Unknown(doubt) if doubt.sort == DoubtSort::NotAllowed);
                let is_gone = is_hidden
                    && !key.kind.is(APPLICATION)
                    && matches!(reader.look(&namespace, "v1", None, freshness).await, Presence::Absent);
                if is_gone { Presence::Absent } else { presence }
            }
            Self::Saved(objects) => match objects.get(key) {
                Some(object) => Presence::Present(
                    Facts::read(key, object).into(),
                    manifest.map(|it| it.compare(object, false).into()),
                ),
                None => Presence::Unknown(Doubt::new(DoubtSort::NotAllowed, "it is not in the file")),
            },
        }
    }
}

impl Owner {
    async fn find(tracker: &Tracker, source: Source<'_>) -> Self {
        let Some(group) = &tracker.group else { return Self::Nobody };
        match source.look(&group.application(), "v1beta1", None).await {
            Presence::Present(facts, _) => facts
                .application
                .clone()
                .filter(|application| application.owns(tracker))
                .map_or(Self::Replaced, Self::Lives),
            Presence::Absent | Presence::NotServed => Self::Vanished,
            // No Application can have that name, or the file is `pack`'s.
            Presence::Unknown(Doubt { sort: DoubtSort::InvalidEntry, .. }) => Self::Vanished,
            Presence::Unknown(_) if matches!(source, Source::Saved(_)) && tracker.orders.is_managed => {
                Self::Vanished
            }
            Presence::Unknown(doubt) => Self::Unknown(doubt),
        }
    }
}

impl Standing {
    pub async fn find(tracker: Arc<Tracker>, source: Source<'_>, index: &Mutex<Index>) -> Self {
        let owner = Owner::find(&tracker, source).await;
        let definition = Key::new(Kind::of("", CRD), "", "resourcetrackers.core.oam.dev");
        let veto = match source {
            Source::Cluster(..) if !matches!(owner, Owner::Lives(_)) => match source.look(&definition, "v1", None).await {
                Presence::Present(facts, _) if tracker.deleted.is_some() && tracker.deleted <= facts.created => Some(
                        "It was deleted with an earlier CRD, so nothing is collected. To keep its resources, remove its finalizers.".to_owned()),
                    Presence::Present(facts, _) if facts.terminating.is_none() => None,
                Presence::Unknown(doubt) => Some(format!("It is not known whether the ResourceTracker CRD is being deleted: {}.", doubt.message)),
                _ => Some("The ResourceTracker CRD is being deleted, so nothing is collected. To let it go and keep the resources, remove the tracker's finalizers.".to_owned()),
            },
            _ => None,
        };
        Self::new(tracker, owner, veto, &index.lock())
    }

    pub fn new(tracker: Arc<Tracker>, owner: Owner, veto: Option<String>, index: &Index) -> Self {
        let is_later = |other: &Arc<Tracker>| {
            other.is_live_release() && other.application_generation > tracker.application_generation
        };
        let role = match (&owner, tracker.type_) {
            (Owner::Unknown(_), _) => Role::Unknown,
            (Owner::Replaced, _) => Role::LeftByEarlierApplication,
            (Owner::Vanished, _) if !tracker.orders.is_managed => Role::Orphaned,
            (Owner::Nobody, _) if !tracker.orders.is_managed => Role::Unowned,
            (_, Type::Root | Type::ComponentRevision) => Role::Root,
            (Owner::Lives(application), Type::Versioned) if application.is_at(&tracker) => Role::Current,
            (Owner::Lives(_), _) => Role::History,
            _ if index.siblings(&tracker).any(is_later) => Role::History,
            _ => Role::Current,
        };
        Self { tracker, owner, role, veto }
    }

    pub fn application(&self) -> Option<&Application> {
        match &self.owner {
            Owner::Lives(application) => Some(application),
            _ => None,
        }
    }

    pub fn is_managed(&self) -> bool {
        self.tracker.orders.is_managed && matches!(self.owner, Owner::Vanished | Owner::Nobody)
    }

    /// Unlike in KubeVela, a release has the say over the root, whose content may be years old.
    fn has_say(&self, key: &Key, index: &Index) -> bool {
        let tracker = &*self.tracker;
        let is_ahead = |other: &Tracker| {
            other.is_sibling_of(tracker)
                && other.is_live_release()
                && (tracker.type_ != Type::Versioned
                    || other.application_generation > tracker.application_generation)
        };
        !tracker.orders.is_terminating
            && (self.role == Role::Current
                || self.role != Role::History && !index.listings(key).any(|(other, _)| is_ahead(other)))
    }

    /// What the object is to be compared with, and how strictly.
    pub fn manifest(&self, raw: &RawValue, key: &Key) -> (Option<Manifest>, Expectation) {
        let mut manifest = match Manifest::new(raw, &self.tracker, key) {
            Ok(manifest) => manifest,
            Err(flaw) => return (None, Expectation::Flawed(format!("its manifest {flaw}"))),
        };
        if self.is_managed() {
            manifest.claim(&self.tracker, key);
        }
        let selectable = manifest.selectable(key);
        match self.application().map(|it| (it.only_reads(&selectable), it.applies_once(&selectable))) {
            Some((true, _)) => (None, Expectation::ReadOnly),
            Some((_, Some(paths))) => {
                manifest.ignored.extend(paths);
                (Some(manifest), Expectation::AppliedOnce)
            }
            _ => (Some(manifest), Expectation::Manifest),
        }
    }

    fn job(&self, key: &Key, manifest: &Manifest, index: &Index) -> Job {
        let (tracker, spec) = (&self.tracker, &manifest.body()["spec"]);
        let digest = digest(&(key, spec));
        let recorded = [tracker]
            .into_iter()
            .chain(index.siblings(tracker))
            .find_map(|it| it.record.jobs.get(&digest).copied());
        // KubeVela will have run what it recorded.
        let past = recorded.or(tracker.application_uid.as_ref().map(|_| Run::Ran));
        Job { digest, removes_itself: spec.get("ttlSecondsAfterFinished").is_some(), past }
    }
}

impl Survey {
    pub async fn take(
        standing: Standing,
        manifests: &[Option<Box<RawValue>>],
        source: Source<'_>,
        index: &Mutex<Index>,
    ) -> Self {
        let entries = standing.tracker.entries();
        let scoped = futures::stream::iter(0..entries.len()).map(|place| source.scoped(&entries[place].key));
        let keys: Vec<_> = scoped.buffered(READS_AT_ONCE).collect().await;
        let looks = futures::stream::iter(distinct(entries, keys)).map(|(place, key, entry)| {
            let raw = manifests.get(place).and_then(Option::as_deref);
            let raw = raw.filter(|_| !entry.is_tombstone && standing.has_say(&key, &index.lock()));
            let (manifest, expectation) =
                raw.map_or((None, Expectation::None), |raw| standing.manifest(raw, &key));
            let job = manifest.as_ref().filter(|it| it.is_ours_to_apply() && key.kind.is(JOB));
            let job = job.map(|manifest| standing.job(&key, manifest, &index.lock()));
            async move {
                let version = manifest.as_ref().map_or(&*entry.version, Manifest::version);
                let presence = source.look(&key, version, manifest.as_ref()).await;
                Resource { entry, place, key, presence, expectation, job }
            }
        });
        let has_large = manifests.iter().flatten().any(|raw| raw.get().len() > LARGE_MANIFEST);
        let resources = looks.buffered(if has_large { 1 } else { READS_AT_ONCE }).collect().await;
        Self { standing, resources }
    }
}

/// Of several entries for one object the last counts, but any can keep it.
pub fn distinct(entries: &[Entry], keys: Vec<Key>) -> Vec<(usize, Key, Entry)> {
    let mut last = BTreeMap::<Key, (usize, Entry)>::new();
    for (place, (key, entry)) in keys.into_iter().zip(entries).enumerate() {
        let skip_gc = entry.skip_gc || last.get(&key).is_some_and(|(_, earlier)| earlier.skip_gc);
        last.insert(key, (place, Entry { skip_gc, ..entry.clone() }));
    }
    let mut all: Vec<_> = last.into_iter().map(|(key, (place, entry))| (place, key, entry)).collect();
    all.sort_by_key(|(place, ..)| *place);
    all
}

impl Resource {
    pub fn claim(&self, tracker: &Tracker) -> Claim {
        self.presence.facts().map_or(Claim::None, |facts| facts.claim(tracker, &self.entry, &self.key))
    }

    pub fn doubt(&self) -> Option<&Doubt> {
        match &self.presence {
            Presence::Unknown(doubt) => Some(doubt),
            _ => None,
        }
    }
}
