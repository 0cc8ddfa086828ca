//! A filter flag's values, each of which remembers whether it has matched a row.

use std::fmt::Display;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

/// Set by any thread, and shared by its clones.
#[derive(Clone, Debug, Default)]
pub struct Seen(Arc<AtomicBool>);

impl Seen {
    #[inline]
    pub fn set(&self) {
        // Writing every time would pass the memory from core to core.
        if !self.get() {
            self.0.store(true, Relaxed);
        }
    }

    #[inline]
    pub fn get(&self) -> bool {
        self.0.load(Relaxed)
    }
}

/// None stand for everything.
#[derive(Clone, Debug)]
pub struct Values<T>(Vec<(T, Seen)>);

impl<T> Default for Values<T> {
    fn default() -> Self {
        Self(Vec::new())
    }
}

impl<T> FromIterator<T> for Values<T> {
    fn from_iter<I: IntoIterator<Item = T>>(values: I) -> Self {
        Self(values.into_iter().map(|value| (value, Seen::default())).collect())
    }
}

impl<T: Display> Values<T> {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn iter(&self) -> impl Iterator<Item = &T> {
        self.0.iter().map(|(value, _)| value)
    }

    /// Whether any value `matches`. Each one that does is remembered.
    #[inline]
    pub fn accept(&self, matches: impl Fn(&T) -> bool) -> bool {
        let mut is_accepted = self.is_empty();
        for (value, seen) in &self.0 {
            if matches(value) {
                seen.set();
                is_accepted = true;
            }
        }
        is_accepted
    }

    pub fn as_flag(&self, name: &'static str) -> FlagValues {
        let unmatched = self.0.iter().filter(|(_, seen)| !seen.get());
        FlagValues {
            name,
            given: self.iter().map(T::to_string).collect(),
            unmatched: unmatched.map(|(value, _)| value.to_string()).collect(),
        }
    }
}

/// A flag's values as text, for messages.
pub struct FlagValues {
    /// Without its dashes.
    pub name: &'static str,
    pub given: Vec<String>,
    pub unmatched: Vec<String>,
}
