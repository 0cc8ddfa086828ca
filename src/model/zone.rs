//! The time zone that sets days, bare dates and displayed times.

use std::fmt;
use std::str::FromStr;

use chrono::{
    DateTime, FixedOffset, Local, MappedLocalTime, NaiveDate, NaiveDateTime, NaiveTime, TimeDelta,
    TimeZone, Utc,
};
use chrono_tz::{TZ_VARIANTS, Tz};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Zone {
    /// `TZ`, else the system's.
    #[default]
    Local,
    Named(Tz),
    Fixed(FixedOffset),
}

impl Zone {
    pub const UTC: Self = Self::Named(Tz::UTC);

    /// The same instant on this zone's clocks.
    pub fn at(self, time: DateTime<Utc>) -> DateTime<FixedOffset> {
        match self {
            Self::Local => time.with_timezone(&Local).fixed_offset(),
            Self::Named(zone) => time.with_timezone(&zone).fixed_offset(),
            Self::Fixed(offset) => time.with_timezone(&offset),
        }
    }

    /// The instants at which the clocks show `clock`: none or two where they change.
    pub fn instants(self, clock: NaiveDateTime) -> MappedLocalTime<DateTime<Utc>> {
        let found = match self {
            Self::Local => Local.from_local_datetime(&clock).map(|time| time.to_utc()),
            Self::Named(zone) => zone.from_local_datetime(&clock).map(|time| time.to_utc()),
            Self::Fixed(offset) => offset.from_local_datetime(&clock).map(|time| time.to_utc()),
        };
        match found {
            // `Local` does not give the earlier one first.
            MappedLocalTime::Ambiguous(a, b) => MappedLocalTime::Ambiguous(a.min(b), a.max(b)),
            other => other,
        }
    }

    /// The first instant at which the clocks show `clock`, or would have if they had not jumped.
    pub fn first_instant(self, clock: NaiveDateTime) -> DateTime<Utc> {
        self.instants(clock).earliest().unwrap_or_else(|| {
            let before = self.at(clock.and_utc() - TimeDelta::days(1));
            (clock - *before.offset()).and_utc()
        })
    }

    pub fn start_of(self, day: NaiveDate) -> DateTime<Utc> {
        self.first_instant(day.and_time(NaiveTime::MIN))
    }

    /// A time for people, to the second.
    pub fn show(self, time: DateTime<Utc>) -> String {
        self.at(time).format("%Y-%m-%d %H:%M:%S").to_string()
    }
}

impl FromStr for Zone {
    type Err = String;

    fn from_str(name: &str) -> Result<Self, String> {
        let named = || TZ_VARIANTS.into_iter().find(|zone| zone.name().eq_ignore_ascii_case(name));
        let local = name.eq_ignore_ascii_case("local").then_some(Self::Local);
        local
            .or_else(|| named().map(Self::Named))
            .or_else(|| name.parse().ok().map(Self::Fixed))
            .ok_or_else(|| "expected local, UTC, a name such as Europe/Paris, or +05:30".to_owned())
    }
}

impl fmt::Display for Zone {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Local => {
                let name = std::env::var("TZ").or_else(|_| iana_time_zone::get_timezone());
                let zone = name.ok().and_then(|name| name.parse::<Tz>().ok());
                f.write_str(zone.map_or("local time", |zone| zone.name()))
            }
            Self::Named(zone) => f.write_str(zone.name()),
            Self::Fixed(offset) => write!(f, "UTC{offset}"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_day_whose_midnight_is_skipped_starts_at_the_jump() {
        let zone: Zone = "america/santiago".parse().unwrap();
        let start = zone.start_of("2025-09-07".parse().unwrap());
        assert_eq!(zone.at(start).to_rfc3339(), "2025-09-07T01:00:00-03:00");
    }
}
