//! A range of time, open at either end.

use chrono::{DateTime, Utc};

/// From `since`, inclusive, to `until`, exclusive.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Range {
    pub since: Option<DateTime<Utc>>,
    pub until: Option<DateTime<Utc>>,
}

impl Range {
    pub fn is_all(&self) -> bool {
        self.since.is_none() && self.until.is_none()
    }

    pub fn is_empty(&self) -> bool {
        matches!((self.since, self.until), (Some(since), Some(until)) if since >= until)
    }

    /// Whether it holds any time from `first` to `last`, both included.
    pub fn meets(&self, first: DateTime<Utc>, last: DateTime<Utc>) -> bool {
        self.since.is_none_or(|since| last >= since) && self.until.is_none_or(|until| first < until)
    }

    /// The whole milliseconds that it holds.
    pub fn in_millis(&self) -> std::ops::Range<i64> {
        let next = |time: DateTime<Utc>| (time.timestamp_micros() + 999).div_euclid(1000);
        self.since.map_or(i64::MIN, next)..self.until.map_or(i64::MAX, next)
    }

    /// An unknown time is only in the range of all time.
    pub fn contains(&self, time: Option<DateTime<Utc>>) -> bool {
        self.since.is_none_or(|since| time.is_some_and(|time| time >= since))
            && self.until.is_none_or(|until| time.is_some_and(|time| time < until))
    }
}
