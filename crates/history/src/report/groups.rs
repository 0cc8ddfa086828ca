//! Sums for each key.

use std::collections::HashMap;
use std::collections::hash_map::Entry;

use chrono::{DateTime, Utc};
use foldhash::fast::RandomState;

use super::keys::Keys;
use super::labels::{Label, Labels};
use super::sums::Sums;
use super::totals::Line;
use model::rows::AnyRow;

#[derive(Default)]
pub struct Group<S> {
    pub labels: Labels,
    pub sums: S,
    /// [`Keys::shared_len`] of its key.
    pub shared_len: usize,
    /// The end of the row that gave the labels, if one has.
    labelled_at: Option<Option<DateTime<Utc>>>,
}

impl<S: Sums> Group<S> {
    pub fn into_line(self) -> Line {
        Line { figures: self.sums.figures(), labels: self.labels, uncharged: false }
    }
}

pub struct Groups<S> {
    pub keys: Keys,
    pub map: HashMap<Box<[u8]>, Box<Group<S>>, RandomState>,
    labels_vary: bool,
}

impl<S: Sums> Groups<S> {
    pub fn new(keys: Keys) -> Self {
        Self { labels_vary: keys.labels_vary(), keys, map: HashMap::default() }
    }

    /// Lets `add` count the row into its group. A group has the labels of its latest row.
    #[inline]
    pub fn add(&mut self, row: AnyRow<'_>, add: impl FnOnce(&mut S)) {
        self.keys.select(row);
        let at = row.place().end;
        if let Some(group) = self.map.get_mut(self.keys.key()) {
            if self.labels_vary && Some(at) > group.labelled_at {
                self.keys.label(&mut group.labels, row);
                group.labelled_at = Some(at);
            }
            return add(&mut group.sums);
        }
        let shared_len = self.keys.shared_len();
        let mut group = Box::new(Group { shared_len, labelled_at: Some(at), ..Group::default() });
        self.keys.label(&mut group.labels, row);
        add(&mut group.sums);
        self.map.insert(self.keys.key().into(), group);
    }

    pub fn merge(&mut self, other: Self) {
        for (key, mut theirs) in other.map {
            match self.map.entry(key) {
                Entry::Vacant(place) => drop(place.insert(theirs)),
                Entry::Occupied(ours) => {
                    let ours = ours.into_mut();
                    ours.sums.merge(&theirs.sums);
                    if theirs.labelled_at > ours.labelled_at {
                        std::mem::swap(&mut ours.labels, &mut theirs.labels);
                        ours.labelled_at = theirs.labelled_at;
                    }
                    // Not every tool's log gives these.
                    ours.labels.gpu_index = ours.labels.gpu_index.or(theirs.labels.gpu_index);
                    if ours.labels.gpu_name().is_empty() {
                        ours.labels.set(Label::GpuName, theirs.labels.gpu_name());
                    }
                }
            }
        }
    }

    pub fn total(&self) -> S {
        let mut total = S::default();
        self.map.values().for_each(|group| total.merge(&group.sums));
        total
    }
}
