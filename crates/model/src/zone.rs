//! The time zone that sets days, bare dates and displayed times.

use std::fmt;
use std::str::FromStr;

use chrono::{
    DateTime, Datelike, FixedOffset, Local, MappedLocalTime, NaiveDate, NaiveDateTime, NaiveTime,
    TimeDelta, TimeZone, Timelike, Utc,
};
use jiff::tz::{AmbiguousOffset, Offset, TimeZoneDatabase};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Zone {
    /// `TZ`, else the system's.
    #[default]
    Local,
    /// From jiff: chrono-tz's tables would add 3 MiB to every recorder's memory.
    Named(&'static jiff::tz::TimeZone),
    Fixed(FixedOffset),
}

impl Zone {
    pub const UTC: Self = Self::Fixed(FixedOffset::east_opt(0).unwrap());

    /// The same instant on this zone's clocks.
    pub fn at(self, time: DateTime<Utc>) -> DateTime<FixedOffset> {
        match self {
            Self::Local => time.with_timezone(&Local).fixed_offset(),
            Self::Named(zone) => {
                let instant = jiff::Timestamp::from_second(time.timestamp()).unwrap_or_default();
                let offset = FixedOffset::east_opt(zone.to_offset(instant).seconds());
                offset.map_or(time.fixed_offset(), |offset| time.with_timezone(&offset))
            }
            Self::Fixed(offset) => time.with_timezone(&offset),
        }
    }

    /// The instants at which the clocks show `clock`: none or two where they change.
    pub fn instants(self, clock: NaiveDateTime) -> MappedLocalTime<DateTime<Utc>> {
        let found = match self {
            Self::Local => Local.from_local_datetime(&clock).map(|time| time.to_utc()),
            Self::Named(zone) => instants_in(zone, clock).unwrap_or(MappedLocalTime::None),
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

/// None for a year that the database cannot hold.
fn instants_in(
    zone: &jiff::tz::TimeZone,
    clock: NaiveDateTime,
) -> Option<MappedLocalTime<DateTime<Utc>>> {
    let [month, day, hour, minute, second] =
        [clock.month(), clock.day(), clock.hour(), clock.minute(), clock.second()].map(|n| n as i8);
    let year = clock.year().try_into().ok()?;
    let civil = jiff::civil::DateTime::new(year, month, day, hour, minute, second, 0).ok()?;
    let at = |offset: Offset| clock.and_utc() - TimeDelta::seconds(offset.seconds().into());
    Some(match zone.to_ambiguous_timestamp(civil).offset() {
        AmbiguousOffset::Unambiguous { offset } => MappedLocalTime::Single(at(offset)),
        AmbiguousOffset::Fold { before, after } => {
            MappedLocalTime::Ambiguous(at(before), at(after))
        }
        AmbiguousOffset::Gap { .. } => MappedLocalTime::None,
    })
}

/// The database is built in, since a container may have none.
fn named(name: &str) -> Option<jiff::tz::TimeZone> {
    TimeZoneDatabase::bundled().get(name).ok().filter(|zone| !zone.is_unknown())
}

impl FromStr for Zone {
    type Err = String;

    fn from_str(name: &str) -> Result<Self, String> {
        let local = name.eq_ignore_ascii_case("local").then_some(Self::Local);
        local
            .or_else(|| named(name).map(|zone| Self::Named(Box::leak(zone.into()))))
            .or_else(|| name.parse().ok().map(Self::Fixed))
            .ok_or_else(|| "expected local, UTC, a name such as Europe/Paris, or +05:30".to_owned())
    }
}

impl fmt::Display for Zone {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Local => {
                let name = std::env::var("TZ").or_else(|_| iana_time_zone::get_timezone());
                let zone = name.ok().and_then(|name| named(&name));
                f.write_str(zone.as_ref().and_then(|zone| zone.iana_name()).unwrap_or("local time"))
            }
            Self::Named(zone) => f.write_str(zone.iana_name().unwrap_or("UTC")),
            Self::Fixed(offset) if offset.local_minus_utc() == 0 => f.write_str("UTC"),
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
