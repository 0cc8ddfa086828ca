//! The keys that are parts of a date or a time.

use std::ops::Range;

use chrono::{DateTime, Datelike, NaiveDateTime, Timelike, Utc};

use super::totals::By;
use model::zone::Zone;

/// A number for the key's value that sorts as people expect. `None` for any other key.
pub fn ordinal(by: By, clock: NaiveDateTime) -> Option<i32> {
    match by {
        By::Day => Some(clock.num_days_from_ce()),
        By::Month => Some(clock.year() * 12 + clock.month0() as i32),
        By::Week => Some(clock.iso_week().year() * 53 + clock.iso_week().week0() as i32),
        By::Weekday => Some(clock.weekday().num_days_from_monday() as i32),
        By::Hour => Some(clock.hour() as i32),
        _ => None,
    }
}

/// Remembers the last answer, since looking a time up in a zone is slow.
#[derive(Clone)]
pub struct CalendarKey {
    by: Vec<By>,
    zone: Zone,
    /// The seconds for which the next two hold.
    valid: Range<i64>,
    pub clock: Option<NaiveDateTime>,
    pub bytes: Vec<u8>,
}

impl CalendarKey {
    /// `None` if there is no such key among these.
    pub fn new(by: &[By], zone: Zone) -> Option<Self> {
        let mut by = by.to_vec();
        by.retain(|by| ordinal(*by, NaiveDateTime::default()).is_some());
        if by.is_empty() {
            return None;
        }
        Some(Self { by, zone, valid: 0..0, clock: None, bytes: Vec::new() })
    }

    #[inline]
    pub fn select(&mut self, time: Option<DateTime<Utc>>) {
        // Whole hours and changes of the clocks fall on quarter hours in every zone of today.
        const QUARTER_HOUR: i64 = 900;
        if time.is_some_and(|time| self.valid.contains(&time.timestamp())) {
            return;
        }
        self.clock = time.map(|time| self.zone.at(time).naive_local());
        self.valid = 0..0;
        if let (Some(time), Some(clock)) = (time, self.clock) {
            let start = time.timestamp() - clock.and_utc().timestamp().rem_euclid(QUARTER_HOUR);
            self.valid = start..start + QUARTER_HOUR;
        }
        self.bytes.clear();
        for by in &self.by {
            let value = self.clock.and_then(|clock| ordinal(*by, clock));
            self.bytes.extend(value.unwrap_or(i32::MIN).to_be_bytes());
        }
    }
}
