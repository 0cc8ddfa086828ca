//! Turns the times that a log gives into instants.

use chrono::{DateTime, MappedLocalTime, NaiveDateTime, NaiveTime, TimeDelta, Utc};

use super::sample::Time;
use crate::model::zone::Zone;
use crate::store::read::cell::time::Stamp;

pub struct Clock {
    pub zone: Zone,
    previous: Option<DateTime<Utc>>,
}

impl Clock {
    pub fn new(zone: Zone) -> Self {
        Self { zone, previous: None }
    }

    /// A bare number counts as seconds since some start.
    pub fn time(&mut self, stamp: Stamp, zone: Zone) -> Option<Time> {
        let (instant, dated) = match stamp {
            Stamp::Exact(instant) => (instant, true),
            Stamp::Zoneless(clock) => (self.in_zone(clock, zone), true),
            Stamp::TimeOfDay(time) => (self.on_the_nearest_day(time), false),
            Stamp::Number(seconds) => {
                (DateTime::from_timestamp_micros((seconds * 1e6).round() as i64)?, false)
            }
            Stamp::Day(_) => return None,
        };
        self.previous = Some(instant);
        Some(Time { instant, dated, inherited: false })
    }

    /// In the hour that autumn repeats, the reading nearer to the line before.
    fn in_zone(&self, clock: NaiveDateTime, zone: Zone) -> DateTime<Utc> {
        match (zone.instants(clock), self.previous) {
            (MappedLocalTime::Single(instant), _) => instant,
            (MappedLocalTime::Ambiguous(first, second), Some(previous))
                if (second - previous).abs() <= (first - previous).abs() =>
            {
                second
            }
            _ => zone.first_instant(clock),
        }
    }

    fn on_the_nearest_day(&self, time: NaiveTime) -> DateTime<Utc> {
        let Some(previous) = self.previous else {
            return DateTime::UNIX_EPOCH.date_naive().and_time(time).and_utc();
        };
        let instant = previous.date_naive().and_time(time).and_utc();
        let past_midnight = previous - instant > TimeDelta::hours(12);
        instant + TimeDelta::days(past_midnight.into())
    }
}
