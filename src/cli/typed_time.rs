//! What `--since`, `--until` and `--at` say.

use std::str::FromStr;

use chrono::{
    DateTime, Datelike, Days, NaiveDate, NaiveDateTime, NaiveTime, TimeDelta, Utc, Weekday,
};

use model::range::Range;
use model::units::parse_duration;
use model::zone::Zone;

/// A time as typed, which takes a zone and the present to become an instant.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TypedTime {
    Ago(TimeDelta),
    /// A time on the day this many days before today.
    DaysBack(u64, NaiveTime),
    /// The latest such moment.
    OnWeekday(Weekday, NaiveTime),
    OnTheClock(NaiveDateTime),
    /// With no date.
    TimeOfDay(NaiveTime),
    Exact(DateTime<Utc>),
}

impl TypedTime {
    pub fn resolve(self, now: DateTime<Utc>, zone: Zone) -> DateTime<Utc> {
        match self {
            Self::Ago(delta) => now - delta,
            Self::DaysBack(days, time) => {
                zone.first_instant((zone.at(now).date_naive() - Days::new(days)).and_time(time))
            }
            Self::OnWeekday(weekday, time) => {
                let days = zone.at(now).weekday().days_since(weekday).into();
                let this_week = Self::DaysBack(days, time).resolve(now, zone);
                if this_week <= now {
                    this_week
                } else {
                    Self::DaysBack(7, time).resolve(now, zone)
                }
            }
            Self::OnTheClock(clock) => zone.first_instant(clock),
            Self::TimeOfDay(time) => latest_at(time, now, zone),
            Self::Exact(time) => time,
        }
    }

    /// Whether it means another instant on another day.
    pub fn is_relative(self) -> bool {
        !matches!(self, Self::OnTheClock(_) | Self::Exact(_))
    }

    pub fn depends_on_the_zone(self) -> bool {
        !matches!(self, Self::Ago(_) | Self::Exact(_))
    }
}

/// A time of day takes its date from the other end, so that 23:00 to 01:00 is two hours.
pub fn range(
    since: Option<TypedTime>,
    until: Option<TypedTime>,
    now: DateTime<Utc>,
    zone: Zone,
) -> Range {
    let resolve = |time: TypedTime| time.resolve(now, zone);
    let mut range = Range { since: since.map(resolve), until: until.map(resolve) };
    match (since, until) {
        (Some(TypedTime::Ago(_)), _) | (_, Some(TypedTime::Ago(_))) => {}
        (Some(since), Some(TypedTime::TimeOfDay(time))) => {
            range.until = Some(next_at(time, resolve(since), zone));
        }
        (Some(TypedTime::TimeOfDay(time)), Some(until)) => {
            range.since = Some(latest_at(time, resolve(until), zone));
        }
        // On a Tuesday, Monday to Friday is this week.
        (Some(TypedTime::OnWeekday(..)), Some(until @ TypedTime::OnWeekday(..)))
            if range.is_empty() =>
        {
            range.until = Some(until.resolve(now + Days::new(7), zone));
        }
        _ => {}
    }
    range
}

/// The last instant up to `limit` at which the clocks showed `time`.
fn latest_at(time: NaiveTime, limit: DateTime<Utc>, zone: Zone) -> DateTime<Utc> {
    let day = zone.at(limit).date_naive();
    let on = |day: NaiveDate| zone.first_instant(day.and_time(time));
    if on(day) <= limit { on(day) } else { on(day - Days::new(1)) }
}

/// The first instant after `start` at which the clocks show `time`.
fn next_at(time: NaiveTime, start: DateTime<Utc>, zone: Zone) -> DateTime<Utc> {
    let day = zone.at(start).date_naive();
    let on = |day: NaiveDate| zone.first_instant(day.and_time(time));
    if on(day) > start { on(day) } else { on(day + Days::new(1)) }
}

impl FromStr for TypedTime {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let text = text.trim();
        if text.eq_ignore_ascii_case("now") {
            return Ok(Self::Ago(TimeDelta::zero()));
        }
        if let Some(time) = on_a_named_day(&text.to_ascii_lowercase()) {
            return Ok(time);
        }
        if let Ok(time) = DateTime::parse_from_rfc3339(text) {
            return Ok(Self::Exact(time.to_utc()));
        }
        if let Some(clock) = clock(text) {
            return Ok(Self::OnTheClock(clock));
        }
        if let Ok(time) = text.parse() {
            return Ok(Self::TimeOfDay(time));
        }
        if let Ok(duration) = parse_duration(text.strip_suffix("ago").unwrap_or(text))
            && let Ok(delta) = TimeDelta::from_std(duration)
        {
            return Ok(Self::Ago(delta));
        }
        Err("expected 7d, 12h, today, yesterday, tuesday, 03:00, \"tuesday 15:00\", 2026-03, \
             2026-03-01, \"2026-03-01 09:30\" or 2026-03-01T09:30:00Z"
            .to_owned())
    }
}

fn on_a_named_day(text: &str) -> Option<TypedTime> {
    let (day, time) = text.split_once(' ').unwrap_or((text, "00:00"));
    let time = time.trim().parse().ok()?;
    match day {
        "today" => Some(TypedTime::DaysBack(0, time)),
        "yesterday" => Some(TypedTime::DaysBack(1, time)),
        _ => Some(TypedTime::OnWeekday(day.parse().ok()?, time)),
    }
}

fn clock(text: &str) -> Option<NaiveDateTime> {
    let (date, time) = text.split_once(['T', ' ']).unwrap_or((text, "00:00"));
    let date = match date.len() {
        7 => NaiveDate::parse_from_str(&format!("{date}-01"), "%Y-%m-%d"),
        8 if !date.contains('-') => NaiveDate::parse_from_str(date, "%Y%m%d"),
        _ => NaiveDate::parse_from_str(&date.replace('/', "-"), "%Y-%m-%d"),
    };
    let date = date.ok().filter(|date| (1900..=9999).contains(&date.year()))?;
    Some(date.and_time(time.parse::<NaiveTime>().ok()?))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn words_and_bare_dates_follow_the_zone() {
        let now = "2026-03-29T23:30:00Z".parse().unwrap();
        let paris = "Europe/Paris".parse().unwrap();
        for (text, expected) in [
            ("7d", "2026-03-22T23:30:00+00:00"),
            ("today", "2026-03-29T22:00:00+00:00"),
            ("yesterday", "2026-03-28T23:00:00+00:00"),
            ("yesterday 15:00", "2026-03-29T13:00:00+00:00"),
            ("monday", "2026-03-29T22:00:00+00:00"),
            ("Mon 15:00", "2026-03-23T14:00:00+00:00"),
            ("tuesday 15:00", "2026-03-24T14:00:00+00:00"),
            ("2026-03", "2026-02-28T23:00:00+00:00"),
            ("20260301", "2026-02-28T23:00:00+00:00"),
            ("2026-03-01 09:30", "2026-03-01T08:30:00+00:00"),
            ("2026-03-01T09:30:00-05:00", "2026-03-01T14:30:00+00:00"),
        ] {
            let moment: TypedTime = text.parse().unwrap();
            assert_eq!(moment.resolve(now, paris).to_rfc3339(), expected, "{text}");
        }
        for bad in ["", "soon", "2026-13-01", "01/02/03", "-1d"] {
            assert!(bad.parse::<TypedTime>().is_err(), "{bad}");
        }
    }

    #[test]
    fn a_time_of_day_is_the_latest_unless_the_other_end_gives_its_date() {
        let now = "2026-03-10T03:15:00Z".parse().unwrap();
        for (since, until, expected) in [
            ("03:00", "03:30", ["10 03:00", "10 03:30"]),
            ("04:00", "now", ["09 04:00", "10 03:15"]),
            ("23:00", "01:00", ["09 23:00", "10 01:00"]),
            ("2026-03-04", "03:30", ["04 00:00", "04 03:30"]),
            ("03:00", "2026-03-04 03:30", ["04 03:00", "04 03:30"]),
            ("monday", "friday", ["09 00:00", "13 00:00"]),
            ("friday", "monday 12:00", ["06 00:00", "09 12:00"]),
            ("7d", "03:00", ["03 03:15", "10 03:00"]),
        ] {
            let range = range(since.parse().ok(), until.parse().ok(), now, Zone::UTC);
            let shown = [range.since, range.until].map(|t| t.unwrap().format("%d %R").to_string());
            assert_eq!(shown, expected, "{since} to {until}");
        }
    }
}
