//! No sequence of changes to trackers, objects and Applications leads to a deletion that should not be.
//!
//! The model keeps its own account of who owns, shares, keeps and lists what, and judges each deletion by that.

use super::{Action, Mandate, Plan};
use crate::{
    application::Application,
    fixtures::{self, entry, labels, merged, present},
    names,
    object::{Doubt, DoubtSort, Presence},
    survey::{Owner, Survey},
    tracker::{Index, Key, Tracker, payload::Undecodable},
};
use fastrand::Rng;
use operator_kit::Wishes;
use serde_json::json;
use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

const APPLICATIONS: [&str; 2] = ["a", "b"];
const OBJECTS: [&str; 4] = ["w", "x", "y", "z"];

#[derive(Clone, Debug, Default)]
struct Object {
    uid: u64,
    owner: Option<&'static str>,
    sharers: Vec<&'static str>,
    is_kept: bool,
    is_controlled: bool,
    is_unreadable: bool,
    /// The applications of which a tracker with `skipGC` for it has been collected.
    skipped_by: BTreeSet<&'static str>,
    /// The UIDs of trackers that were on their way out when a later one, which listed it, was told to keep it.
    spared_by: BTreeSet<String>,
}

struct Model {
    random: Rng,
    trackers: BTreeMap<String, Tracker>,
    objects: BTreeMap<String, Object>,
    living: BTreeSet<&'static str>,
    /// For each tracker, the objects that a person saw marked for deletion; with no UID if it was unreadable.
    approved: BTreeMap<String, BTreeSet<(String, Option<u64>)>>,
    counts: BTreeMap<String, usize>,
}

fn application_of(tracker: &Tracker) -> &'static str {
    APPLICATIONS.into_iter().find(|name| tracker.name.starts_with(name)).unwrap()
}

impl Model {
    fn one_in(&mut self, odds: u8) -> bool {
        self.random.u8(..odds) == 0
    }

    fn add_tracker(&mut self) {
        let listed: Vec<_> = OBJECTS.into_iter().filter(|_| self.random.bool()).collect();
        let flagged =
            |name| merged(entry("A", name), json!({"skipGC": self.one_in(8), "deleted": self.one_in(10)}));
        let entries: Vec<_> = listed.into_iter().map(flagged).collect();
        let mut tracker =
            fixtures::tracker(APPLICATIONS[self.random.usize(..2)], self.random.i64(0..4), &entries);
        tracker.uid = self.random.u64(..).to_string();
        if self.one_in(3) {
            (tracker.orders.is_managed, tracker.finalizers) =
                (false, vec![names::KUBEVELA_FINALIZER.to_owned()]);
        }
        if self.one_in(40) {
            tracker.decoded = Err(Undecodable::Damaged);
        }
        self.trackers.entry(tracker.name.clone()).or_insert(tracker);
    }

    fn replace_object(&mut self) {
        let object = Object {
            uid: self.random.u64(..),
            owner: APPLICATIONS.get(self.random.usize(..5) / 2).copied(),
            sharers: APPLICATIONS.into_iter().filter(|_| self.one_in(6)).collect(),
            is_kept: self.one_in(10),
            is_controlled: self.one_in(10),
            is_unreadable: self.one_in(10),
            ..Object::default()
        };
        self.objects.insert(OBJECTS[self.random.usize(..4)].to_owned(), object);
    }

    fn look(&self, key: &Key) -> Presence {
        match self.objects.get(&key.name) {
            None => Presence::Absent,
            Some(object) if object.is_unreadable => Presence::Unknown(Doubt::new(DoubtSort::Down, "")),
            Some(object) => {
                let sharers =
                    object.sharers.iter().map(|name| format!("ns/{name}")).collect::<Vec<_>>().join(",");
                let annotations = json!({names::SHARED_BY: sharers, "deckhand.dev/deletion-policy": object.is_kept.then_some("orphan")});
                let owners = json!([{"kind": "B", "name": "b", "controller": object.is_controlled}]);
                let metadata = json!({"uid": object.uid.to_string(), "labels": object.owner.map(labels),
                    "annotations": annotations, "ownerReferences": owners});
                present(key, &json!({"metadata": metadata}))
            }
        }
    }

    fn plan(&self, name: &str) -> (Survey, Plan, bool) {
        let index = Index::from_iter(self.trackers.values().cloned());
        let is_alive = self.living.contains(application_of(&self.trackers[name]));
        let owner = if is_alive { Owner::Lives(Application::default().into()) } else { Owner::Vanished };
        let survey = fixtures::survey(&index, name, owner, |key| self.look(key));
        let (plan, is_blocked) = (Plan::new(&survey, &index), survey.standing.undecodable(&index).is_some());
        (survey, plan, is_blocked)
    }

    fn approve(&mut self, name: &str) {
        let (survey, plan, _) = self.plan(name);
        let shown = survey.resources.iter().zip(&plan.steps).filter_map(|(it, step)| match step.action {
            Action::Delete => Some((it.key.name.clone(), Some(self.objects[&it.key.name].uid))),
            Action::Hold => Some((it.key.name.clone(), None)),
            _ => None,
        });
        self.approved.insert(name.to_owned(), shown.collect());
        self.trackers.get_mut(name).unwrap().orders.collect = Some(plan.hash);
    }

    /// A pass, which may die after any write.
    fn pass(&mut self, name: &str) {
        let (survey, plan, is_blocked) = self.plan(name);
        let (tracker, application) = (self.trackers[name].clone(), application_of(&self.trackers[name]));
        let wishes = Wishes {
            is_suspended: tracker.orders.is_suspended,
            keeps_everything: tracker.orders.keeps_everything,
        };
        if Mandate::of(&survey.standing, &plan, wishes) == Mandate::Release {
            return self.release(&survey);
        }
        let (Mandate::Collect(approval), false) = (Mandate::of(&survey.standing, &plan, wishes), is_blocked)
        else {
            return;
        };
        self.trackers
            .get_mut(name)
            .unwrap()
            .record
            .plans
            .extend(tracker.orders.collect.clone().zip(approval));
        for (resource, step) in
            survey.resources.iter().zip(&plan.steps).filter(|(_, step)| step.action.is_write())
        {
            *self.counts.entry(format!("{:?}", step.action)).or_default() += 1;
            let object = self.objects.get_mut(&resource.key.name).unwrap();
            match step.action {
                Action::Unshare => {
                    object.sharers.retain(|sharer| *sharer != application);
                    object.owner = object
                        .owner
                        .filter(|owner| *owner != application)
                        .or(object.sharers.first().copied());
                }
                Action::Disown => (object.owner, object.sharers) = (None, Vec::new()),
                Action::Protect => object.is_kept = true,
                _ => self.delete(&tracker, &resource.key.name),
            }
            if self.one_in(4) {
                return;
            }
        }
        if plan.steps.iter().all(|step| matches!(step.action, Action::Gone | Action::Keep)) {
            self.trackers.remove(name);
            for entry in tracker.entries().iter().filter(|entry| entry.skip_gc) {
                let owned = self
                    .objects
                    .get_mut(&entry.key.name)
                    .filter(|it| it.owner == Some(application) && it.sharers.is_empty());
                owned.into_iter().for_each(|object| object.skipped_by.extend([application]));
            }
        }
    }

    fn release(&mut self, survey: &Survey) {
        let (tracker, index) = (&survey.standing.tracker, Index::from_iter(self.trackers.values().cloned()));
        for sibling in survey.standing.would_unleash(&index) {
            self.trackers.get_mut(&sibling.name).unwrap().orders.keeps_everything = true;
        }
        let is_earlier = |it: &&Arc<Tracker>| {
            it.orders.is_terminating && it.orders.is_managed && it.rank() < tracker.rank()
        };
        for entry in tracker.entries().iter().filter(|entry| !entry.is_tombstone) {
            if let Some(object) = self.objects.get_mut(&entry.key.name) {
                object.spared_by.extend(index.siblings(tracker).filter(is_earlier).map(|it| it.uid.clone()));
                object.skipped_by.clear();
            }
        }
        self.trackers.remove(&tracker.name);
    }

    fn delete(&mut self, tracker: &Tracker, name: &str) {
        let (object, application) = (self.objects.remove(name).unwrap(), application_of(tracker));
        assert!(!self.living.contains(application) && !tracker.orders.is_suspended, "it was not ours to act");
        assert_eq!(object.owner, Some(application), "it was unowned");
        assert!(
            !object.spared_by.contains(&tracker.uid) && !tracker.orders.keeps_everything,
            "its release was kept"
        );
        assert!(object.sharers.iter().all(|sharer| *sharer == application), "it was shared");
        assert!(
            !object.is_kept && !object.is_controlled && !object.skipped_by.contains(application),
            "it was kept"
        );
        for other in self.trackers.values() {
            for entry in other.entries().iter().filter(|entry| entry.key.name == name) {
                assert!(!entry.skip_gc, "it had skipGC");
                let survives =
                    other.name != tracker.name && (!other.orders.is_terminating || other.orders.is_suspended);
                assert!(entry.is_tombstone || !survives, "{} still lists it", other.name);
            }
        }
        let was_shown = |shown: &BTreeSet<_>| {
            [Some(object.uid), None].iter().any(|uid| shown.contains(&(name.to_owned(), *uid)))
        };
        let was_deleted_as_managed = tracker.orders.is_managed && tracker.orders.is_terminating;
        assert!(
            was_deleted_as_managed || self.approved.get(&tracker.name).is_some_and(was_shown),
            "nobody asked for it"
        );
    }

    fn step(&mut self) {
        let chosen = self.random.choice(self.trackers.keys()).cloned();
        match (self.random.u8(..24), chosen) {
            (0..=1, _) | (_, None) => self.add_tracker(),
            (2..=6, _) => self.replace_object(),
            (7, _) => self.living = APPLICATIONS.into_iter().filter(|_| self.random.u8(..5) == 0).collect(),
            (8, _) => self.objects.values_mut().for_each(|object| object.is_unreadable = false),
            (9, Some(name)) => {
                self.trackers.get_mut(&name).unwrap().orders.is_suspended = self.random.u8(..3) == 0
            }
            (10..=12, Some(name)) => self.trackers.get_mut(&name).unwrap().orders.is_terminating = true,
            (13..=14, Some(name)) => self.approve(&name),
            (15, Some(name)) => {
                self.trackers.get_mut(&name).unwrap().orders.keeps_everything |= self.random.u8(..3) == 0
            }
            (_, Some(name)) => self.pass(&name),
        }
    }
}

#[test]
fn nothing_unowned_shared_kept_or_still_listed_is_ever_deleted() {
    let mut counts = BTreeMap::new();
    for seed in 0..1000 {
        // It shows only on a failure, where the last line is the seed to look at.
        println!("seed {seed}");
        let (trackers, objects, living, approved) = Default::default();
        let mut model = Model { random: Rng::with_seed(seed), trackers, objects, living, approved, counts };
        (0..120).for_each(|_| model.step());
        counts = model.counts;
    }
    assert!(
        counts.len() == 4 && counts.values().all(|count| *count >= 100),
        "too little happened: {counts:?}"
    );
}
