//! The time axis of a chart: round times on a zone's clocks, or the time since a run began.

use std::cell::RefCell;
use std::rc::Rc;

use chrono::{Datelike, NaiveDateTime, NaiveTime, TimeDelta, Timelike};
use plotters::coord::ranged1d::Ranged;
use plotters::coord::types::RangedCoordi64;

use crate::words;
use model::periods::Period;
use model::zone::Zone;

const MINUTE: i64 = 60;
const HOUR: i64 = 60 * MINUTE;
const DAY: i64 = 24 * HOUR;
const MONTH: i64 = 30 * DAY;

/// In seconds.
#[rustfmt::skip]
const TICK_STEPS: [i64; 25] = [
    1, 2, 5, 10, 15, 30,
    MINUTE, 2 * MINUTE, 5 * MINUTE, 10 * MINUTE, 15 * MINUTE, 30 * MINUTE,
    HOUR, 2 * HOUR, 3 * HOUR, 6 * HOUR, 12 * HOUR,
    DAY, 2 * DAY, 7 * DAY, 14 * DAY,
    MONTH, 3 * MONTH, 6 * MONTH, 12 * MONTH,
];

pub struct Axis {
    pub span: Period,
    scale: Scale,
    /// The ticks for the number last asked for. A page asks again for each of its charts.
    ticks: RefCell<(usize, Ticks)>,
}

#[derive(Clone, Copy)]
enum Scale {
    Clock(Zone),
    /// From 0.
    Elapsed,
    /// For a log that has no times. Each reading takes the place of a second.
    Readings,
}

/// Instants, each with its label.
type Ticks = Rc<[(i64, String)]>;

impl Axis {
    pub fn new(span: Period, zone: Zone) -> Self {
        // A single reading still needs room.
        let margin = if span.millis() == 0 { 1000 } else { 0 };
        let span = Period { start: span.start - margin, end: span.end + margin };
        Self { span, scale: Scale::Clock(zone), ticks: Default::default() }
    }

    pub fn elapsed(millis: i64) -> Self {
        let span = Period { start: 0, end: millis.max(1000) };
        Self { span, scale: Scale::Elapsed, ticks: Default::default() }
    }

    pub fn readings(millis: i64) -> Self {
        Self { scale: Scale::Readings, ..Self::elapsed(millis) }
    }

    /// From 0 at the left edge to 100 at the right.
    pub fn percent(&self, at: i64) -> f64 {
        (at - self.span.start) as f64 * 100.0 / self.span.millis() as f64
    }

    /// At most `most` of them.
    pub fn ticks(&self, most: usize) -> Ticks {
        let mut known = self.ticks.borrow_mut();
        if known.0 != most {
            let step = step(self.span, most);
            let ticks = match self.scale {
                Scale::Clock(zone) => clock_ticks(self.span, step, zone),
                Scale::Elapsed => elapsed_ticks(self.span, step),
                Scale::Readings => {
                    let numbers =
                        RangedCoordi64::from(0..self.span.end / 1000).key_points(most.max(2));
                    numbers.into_iter().map(|number| (number * 1000, number.to_string())).collect()
                }
            };
            *known = (most, ticks.into());
        }
        known.1.clone()
    }

    /// What the labels mean.
    pub fn title(&self) -> String {
        match self.scale {
            Scale::Clock(zone) => format!("Time ({zone})"),
            Scale::Elapsed => "Elapsed time".to_owned(),
            Scale::Readings => "Number of the reading".to_owned(),
        }
    }

    /// An instant as briefly as the page's span allows.
    pub fn show(&self, at: i64) -> String {
        let Scale::Clock(zone) = self.scale else { return elapsed(at / 1000) };
        let pattern = match self.span.millis() / 1000 {
            ..HOUR => "%H:%M:%S",
            seconds if seconds < 11 * MONTH => "%-d %b %H:%M",
            _ => "%Y-%m-%d %H:%M",
        };
        words::clock(zone, at, pattern)
    }
}

/// The seconds between ticks.
fn step(span: Period, most: usize) -> i64 {
    let least = span.millis() / 1000 / most.max(1) as i64 + 1;
    let years = || (least as u64).div_ceil(12 * MONTH as u64) as i64 * 12 * MONTH;
    TICK_STEPS.into_iter().find(|&step| step >= least).unwrap_or_else(years)
}

fn elapsed_ticks(span: Period, step: i64) -> Vec<(i64, String)> {
    let seconds = (0..=span.end / 1000).step_by(step as usize);
    seconds.map(|seconds| (seconds * 1000, elapsed(seconds))).collect()
}

/// As `90s` would be typed: `1m30s`.
fn elapsed(seconds: i64) -> String {
    let parts = [
        (seconds / DAY, 'd'),
        (seconds % DAY / HOUR, 'h'),
        (seconds % HOUR / MINUTE, 'm'),
        (seconds % MINUTE, 's'),
    ];
    let parts = parts.into_iter().filter(|(count, _)| *count > 0).take(2);
    let text: String = parts.map(|(count, unit)| format!("{count}{unit}")).collect();
    if text.is_empty() { "0".to_owned() } else { text }
}

/// Round times on the zone's clocks.
fn clock_ticks(span: Period, step: i64, zone: Zone) -> Vec<(i64, String)> {
    let is_round = |clock: &NaiveDateTime| match step {
        ..DAY => true,
        // Day 1 of the era is a Monday.
        DAY..MONTH => i64::from(clock.num_days_from_ce() - 1) % (step / DAY) == 0,
        _ => {
            let month = i64::from(clock.year()) * 12 + i64::from(clock.month0());
            clock.day() == 1 && month % (step / MONTH) == 0
        }
    };
    // An hour either way allows for clocks that change within the span.
    let [from, to] = [span.start, span.end].map(|at| zone.at(words::time(at)).naive_local());
    let stride = TimeDelta::seconds(step.min(DAY));
    let clocks = (0..).map(|count| from.date().and_time(NaiveTime::MIN) + stride * count);
    let clocks = clocks.take_while(|clock| *clock <= to + TimeDelta::hours(1)).filter(is_round);
    let instants = clocks.flat_map(|clock| {
        let instants = zone.instants(clock);
        // Only a fine axis has room for both times of an hour that the clocks repeat.
        let both = [instants.earliest(), if step <= HOUR { instants.latest() } else { None }];
        both.into_iter().flatten().map(move |time| (time.timestamp_millis(), clock))
    });
    let mut ticks: Vec<_> =
        instants.filter(|(at, _)| (span.start..=span.end).contains(at)).collect();
    ticks.sort();
    ticks.dedup();
    ticks.into_iter().map(|(at, clock)| (at, label(clock, step))).collect()
}

fn label(clock: NaiveDateTime, step: i64) -> String {
    let pattern = match step {
        MONTH.. => "%b %Y",
        _ if clock.num_seconds_from_midnight() == 0 => "%-d %b",
        MINUTE.. => "%H:%M",
        _ => "%H:%M:%S",
    };
    clock.format(pattern).to_string()
}

#[cfg(test)]
mod tests {
    use chrono::{DateTime, Utc};

    use super::*;

    fn labels(from: &str, to: &str) -> String {
        let [from, to] = [from, to].map(|t| t.parse::<DateTime<Utc>>().unwrap().timestamp_millis());
        let axis = Axis::new(Period { start: from, end: to }, "Europe/Paris".parse().unwrap());
        axis.ticks(9).iter().map(|(_, label)| &**label).collect::<Vec<_>>().join(", ")
    }

    #[test]
    fn ticks_are_round_times_on_the_zones_clocks() {
        let repeated_hour = labels("2026-10-24T21:30:00Z", "2026-10-25T02:30:00Z");
        assert_eq!(repeated_hour, "25 Oct, 01:00, 02:00, 02:00, 03:00");
        let mondays = labels("2026-03-01T00:00:00Z", "2026-03-29T00:00:00Z");
        assert_eq!(mondays, "2 Mar, 9 Mar, 16 Mar, 23 Mar");
        let quarters = labels("2026-02-01T00:00:00Z", "2027-02-01T00:00:00Z");
        assert_eq!(quarters, "Apr 2026, Jul 2026, Oct 2026, Jan 2027");
    }
}
