//! What was amiss in a file that could still be read.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};

use crate::source::log_lines::Damage;
use model::text::list_some;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Warning {
    pub path: PathBuf,
    /// It may quote the file, so escape it for a terminal.
    pub message: String,
    /// Whether rows were lost to damage, which is what `--strict` refuses.
    pub rows_lost: bool,
}

impl fmt::Display for Warning {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.path.display(), self.message)
    }
}

#[derive(Default)]
struct Remarks {
    /// By the offset of each part that is read by itself.
    damage: BTreeMap<u64, Damage>,
    losses: BTreeSet<String>,
    notes: Vec<String>,
}

/// Gathers remarks from every thread into one warning a file.
#[derive(Default)]
pub struct Warnings(Mutex<BTreeMap<PathBuf, Remarks>>);

impl Warnings {
    pub fn note(&self, path: &Path, note: String) {
        self.change(path, |remarks| {
            if !remarks.notes.contains(&note) {
                remarks.notes.push(note);
            }
        });
    }

    pub fn damage(&self, path: &Path, offset: u64, damage: Damage) {
        if damage.message().is_some() {
            self.change(path, |remarks| drop(remarks.damage.insert(offset, damage)));
        }
    }

    /// Rows were lost, in a file that has no lines to count.
    pub fn loss(&self, path: &Path, message: String) {
        self.change(path, |remarks| remarks.losses.extend([message]));
    }

    pub fn all(&self) -> Vec<Warning> {
        const MOST_LOSSES: usize = 3;
        let files = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let mut warnings = Vec::new();
        for (path, remarks) in files.iter() {
            let mut damage = Damage::default();
            remarks.damage.values().for_each(|part| damage.merge(part.clone()));
            let mut parts = Vec::from_iter(damage.message());
            if !remarks.losses.is_empty() {
                parts.push(list_some(remarks.losses.iter().cloned(), MOST_LOSSES));
            }
            let rows_lost = !parts.is_empty();
            parts.extend(remarks.notes.iter().cloned());
            warnings.push(Warning { path: path.clone(), message: parts.join("; "), rows_lost });
        }
        warnings
    }

    fn change(&self, path: &Path, change: impl FnOnce(&mut Remarks)) {
        let mut files = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        change(files.entry(path.to_owned()).or_default());
    }
}
