//! All trackers of the cluster, by name, by application and by what they list. No I/O.

use super::{
    Entry, Group, Key, Kind, Tracker,
    key::{CRD, NAMESPACE},
};
use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

#[derive(Default)]
pub struct Index {
    trackers: BTreeMap<String, Arc<Tracker>>,
    groups: BTreeMap<Group, BTreeSet<String>>,
    /// Each with the entry's place in its tracker.
    listings: BTreeMap<Key, Vec<(Arc<Tracker>, usize)>>,
}

impl Index {
    pub fn get(&self, name: &str) -> Option<&Arc<Tracker>> {
        self.trackers.get(name)
    }

    pub fn all(&self) -> impl Iterator<Item = &Arc<Tracker>> {
        self.trackers.values()
    }

    /// Stores or removes a tracker, and returns the others whose reports may change with it.
    pub fn set(&mut self, name: &str, tracker: Option<Arc<Tracker>>) -> BTreeSet<String> {
        let mut concerned = BTreeSet::new();
        if let Some(old) = self.trackers.remove(name) {
            for key in old.entries().iter().map(|entry| &entry.key).collect::<BTreeSet<_>>() {
                if let Some(listings) = self.listings.get_mut(key) {
                    listings.retain(|(lister, _)| lister.name != name);
                    if listings.is_empty() {
                        self.listings.remove(key);
                    }
                }
            }
            if let Some(group) = &old.group
                && self.groups.get_mut(group).is_some_and(|names| names.remove(name) && names.is_empty())
            {
                self.groups.remove(group);
            }
            concerned.extend(self.neighbours(&old));
        }
        if let Some(new) = tracker {
            concerned.extend(self.neighbours(&new));
            for (place, entry) in new.entries().iter().enumerate() {
                self.listings.entry(entry.key.clone()).or_default().push((new.clone(), place));
            }
            if let Some(group) = &new.group {
                self.groups.entry(group.clone()).or_default().insert(name.to_owned());
            }
            self.trackers.insert(name.to_owned(), new);
        }
        concerned
    }

    pub fn siblings<'a>(&'a self, tracker: &'a Tracker) -> impl Iterator<Item = &'a Arc<Tracker>> {
        let names = tracker.group.iter().filter_map(|group| self.groups.get(group)).flatten();
        names.filter(|name| **name != tracker.name).filter_map(|name| self.trackers.get(name))
    }

    /// A key without a namespace finds its object under whichever namespace it was recorded.
    pub fn listings<'a>(&'a self, key: &'a Key) -> impl Iterator<Item = (&'a Tracker, &'a Entry)> {
        let found = self.listings.range(key..).take_while(move |(listed, _)| {
            *listed == key
                || key.namespace.is_empty() && (&listed.kind, &listed.name) == (&key.kind, &key.name)
        });
        found
            .flat_map(|(_, listings)| listings)
            .map(|(tracker, place)| (&**tracker, &tracker.entries()[*place]))
    }

    /// Its siblings, and whoever lists one of its resources or a Namespace or CRD that would take one along.
    fn neighbours(&self, tracker: &Tracker) -> Vec<String> {
        let mut keys: BTreeSet<_> = tracker.entries().iter().map(|entry| entry.key.clone()).collect();
        let places: BTreeSet<_> =
            tracker.entries().iter().map(|it| (&it.key.kind.cluster, &it.key.namespace)).collect();
        keys.extend(
            places.into_iter().map(|(cluster, name)| Key::new(Kind::of(cluster, NAMESPACE), "", name)),
        );
        let groups: BTreeSet<_> =
            tracker.entries().iter().map(|it| (&it.key.kind.cluster, &*it.key.kind.group)).collect();
        for (cluster, group) in groups.into_iter().filter(|(_, group)| group.contains('.')) {
            let first = Key::new(Kind::of(cluster, CRD), "", "");
            let definitions =
                self.listings.range(&first..).map(|(key, _)| key).take_while(|key| key.kind == first.kind);
            keys.extend(definitions.filter(|key| key.name.ends_with(group)).cloned());
        }
        let listers = keys.iter().flat_map(|key| self.listings(key)).map(|(lister, _)| &lister.name);
        let names: BTreeSet<_> = listers.chain(self.siblings(tracker).map(|it| &it.name)).collect();
        names.into_iter().cloned().collect()
    }
}

impl FromIterator<Tracker> for Index {
    fn from_iter<I: IntoIterator<Item = Tracker>>(trackers: I) -> Self {
        let mut index = Self::default();
        for tracker in trackers {
            index.set(&tracker.name.clone(), Some(tracker.into()));
        }
        index
    }
}
