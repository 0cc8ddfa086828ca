//! What was amiss in logs that could still be read.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard, PoisonError};

use model::text::list_some;

use super::log_lines::Damage;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Warning {
    /// Escape it for a terminal. Unless it is about a gap, it names a file and may quote it.
    pub message: String,
    pub kind: WarningKind,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum WarningKind {
    Note,
    /// Rows of a file were lost or left out. `--strict` refuses this and the next.
    Loss,
    /// A host lacks rows that its other tables show it to have had.
    Gap,
}

impl fmt::Display for Warning {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

const COPY: &str = "left out for the times at which the recorder's files or a finer export have the \
    same rows, so that each GPU's time counts once (a resampled row that they cover in part keeps an \
    estimated share)";

#[derive(Default)]
struct Remarks {
    damage: Option<String>,
    losses: BTreeSet<String>,
    notes: Vec<String>,
}

#[derive(Default)]
struct All {
    files: BTreeMap<PathBuf, Remarks>,
    /// The files that had rows which a better source has too.
    copies: BTreeSet<PathBuf>,
    gaps: BTreeSet<String>,
}

/// Gathers remarks from every thread into one warning a file.
#[derive(Default)]
pub struct Warnings(Mutex<All>);

impl Warnings {
    pub fn note(&self, path: &Path, note: String) {
        self.change(path, |remarks| {
            if !remarks.notes.contains(&note) {
                remarks.notes.push(note);
            }
        });
    }

    pub fn damage(&self, path: &Path, damage: &Damage) {
        if let Some(message) = damage.message() {
            self.change(path, |remarks| remarks.damage = Some(message));
        }
    }

    /// Rows were lost, and there are no lines to count.
    pub fn loss(&self, path: &Path, message: String) {
        self.change(path, |remarks| remarks.losses.extend([message]));
    }

    pub fn copy(&self, path: &Path) {
        self.lock().copies.insert(path.to_owned());
    }

    pub fn gaps(&self, messages: Vec<String>) {
        self.lock().gaps.extend(messages);
    }

    /// Takes what a reading of some of the same files has found.
    pub fn take_from(&self, other: &Self) {
        let (mut all, other) = (self.lock(), std::mem::take(&mut *other.lock()));
        for (path, remarks) in other.files {
            all.files.entry(path).or_insert(remarks);
        }
        all.copies.extend(other.copies);
        all.gaps.extend(other.gaps);
    }

    pub fn all(&self) -> Vec<Warning> {
        const MOST_LOSSES: usize = 3;
        const MOST_COPIES: usize = 20;
        let (all, mut warnings) = (self.lock(), Vec::new());
        for (path, remarks) in &all.files {
            let mut parts = Vec::from_iter(remarks.damage.clone());
            if !remarks.losses.is_empty() {
                parts.push(list_some(remarks.losses.iter().cloned(), MOST_LOSSES));
            }
            let kind = if parts.is_empty() { WarningKind::Note } else { WarningKind::Loss };
            parts.extend(remarks.notes.iter().cloned());
            parts.extend(all.copies.get(path).map(|_| COPY.to_owned()));
            let message = format!("{}: {}", path.display(), parts.join("; "));
            warnings.push(Warning { message, kind });
        }
        let unremarked: Vec<_> =
            all.copies.iter().filter(|it| !all.files.contains_key(*it)).collect();
        let mut copies = unremarked.iter().map(|path| path.display().to_string());
        if let Some(first) = copies.next() {
            let mut message = format!("{first}: {COPY}");
            if copies.len() > 0 {
                message += &format!("; likewise {}", list_some(copies, MOST_COPIES));
            }
            warnings.push(Warning { message, kind: WarningKind::Note });
        }
        let gap = |message: &String| Warning { message: message.clone(), kind: WarningKind::Gap };
        warnings.extend(all.gaps.iter().map(gap));
        warnings
    }

    fn change(&self, path: &Path, change: impl FnOnce(&mut Remarks)) {
        change(self.lock().files.entry(path.to_owned()).or_default());
    }

    fn lock(&self) -> MutexGuard<'_, All> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
