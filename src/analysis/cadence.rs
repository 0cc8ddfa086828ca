//! When to close a row. Time is passed in.

use std::time::Duration;

use chrono::{DateTime, TimeDelta, Utc};

use model::activity::SHORTEST_SPAN;
use model::calendar::{Calendar, DAY, next_multiple};
use model::moment::Moment;

/// A machine that is failing gets an early row at most this often.
const EARLY_ROW_PAUSE: Duration = Duration::from_secs(10);

pub struct Cadence {
    rows: Calendar,
    /// The previous row's time, and the next one's.
    open: Option<(DateTime<Utc>, DateTime<Utc>)>,
    is_urgent: bool,
    was_last_row_urgent: bool,
    early_row_at: Option<Duration>,
}

impl Cadence {
    pub fn new(rows: Calendar) -> Self {
        Self { rows, open: None, is_urgent: false, was_last_row_urgent: false, early_row_at: None }
    }

    pub fn configure(&mut self, rows: Calendar) {
        self.rows = rows;
        self.open = self.open.map(|(previous, _)| (previous, self.row_after(previous)));
    }

    fn row_after(&self, at: DateTime<Utc>) -> DateTime<Utc> {
        match self.rows {
            Calendar::Every(_) => self.rows.next_after(at),
            // So that no row belongs to two days.
            Calendar::Cron(_) => self.rows.next_after(at).min(next_multiple(at, DAY)),
        }
    }

    pub fn row_opened(&self) -> Option<DateTime<Utc>> {
        self.open.map(|(previous, _)| previous)
    }

    pub fn row_due(&self) -> Option<DateTime<Utc>> {
        self.open.map(|(_, due)| due)
    }

    /// Asks for a row ahead of time, since the machine may be about to die.
    pub fn hurry(&mut self) {
        self.is_urgent = true;
    }

    /// Ends the open row now. The next one ends when it would have.
    pub fn make_due(&mut self, now: Moment) {
        self.open = self.open.map(|(previous, due)| (previous, due.min(now.wall)));
    }

    pub fn is_urgent(&self) -> bool {
        self.is_urgent
    }

    pub fn is_row_due(&self, now: Moment) -> bool {
        let Some((previous, due)) = self.open else { return true };
        let has_stepped_back = now.wall < previous - TimeDelta::seconds(1);
        let may_hurry = self.early_row_at.is_none_or(|at| now.steady >= at + EARLY_ROW_PAUSE);
        now.wall >= due || has_stepped_back || self.is_urgent && may_hurry
    }

    pub fn is_row_near(&self, now: Moment) -> bool {
        self.row_due().is_some_and(|due| due < now.wall + SHORTEST_SPAN)
    }

    /// Whether a row at this time follows another in the same second, and no fault is fresh.
    pub fn is_row_quick(&self, now: Moment) -> bool {
        !self.is_urgent
            && !self.was_last_row_urgent
            && self.row_opened().is_some_and(|at| at.timestamp() == now.wall.timestamp())
    }

    /// Ticks that were missed before `at` are skipped.
    pub fn on_row(&mut self, at: Moment) {
        self.was_last_row_urgent = std::mem::take(&mut self.is_urgent);
        if self.was_last_row_urgent && self.row_due().is_some_and(|due| at.wall < due) {
            self.early_row_at = Some(at.steady);
        }
        self.open = Some((at.wall, self.row_after(at.wall)));
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::analysis::ticks::Ticks;

    const SECOND: Duration = Duration::from_secs(1);

    fn at(time: &str) -> Moment {
        Moment { wall: format!("2026-03-28T{time}Z").parse().unwrap(), steady: SECOND * 1000 }
    }

    /// The times of the rows in the next so many ticks.
    fn run(cadence: &mut Cadence, now: &mut Moment, ticks: u32) -> Vec<String> {
        run_polling_every(SECOND, cadence, now, ticks)
    }

    fn run_polling_every(
        poll: Duration,
        cadence: &mut Cadence,
        now: &mut Moment,
        ticks: u32,
    ) -> Vec<String> {
        let mut rows = Vec::new();
        for _ in 0..ticks {
            if cadence.is_row_due(*now) {
                cadence.on_row(*now);
                rows.push(now.wall.format("%T").to_string());
            }
            *now = *now
                + Duration::from_millis(
                    (Ticks::for_rows(&cadence.rows, poll).next_after(*now) - now.steady).as_millis()
                        as u64,
                );
        }
        rows
    }

    fn each_minute() -> Cadence {
        Cadence::new(Calendar::Every(SECOND * 60))
    }

    #[test]
    fn the_first_row_is_at_once_and_the_rest_on_multiples() {
        let rows = run_polling_every(SECOND * 7, &mut each_minute(), &mut at("10:00:17.3"), 20);
        assert_eq!(rows, ["10:00:17", "10:01:00", "10:02:00"]);
    }

    #[test]
    fn a_clock_step_gives_one_row_and_no_burst() {
        for (hours, expected) in [(3, ["13:00:30", "13:01:00"]), (-3, ["07:00:30", "07:01:00"])] {
            let (mut cadence, mut now) = (each_minute(), at("10:00:00"));
            run(&mut cadence, &mut now, 30);
            now.wall += TimeDelta::hours(hours);
            assert_eq!(run(&mut cadence, &mut now, 60), expected);
        }
    }

    #[test]
    fn a_schedule_also_closes_a_row_at_midnight() {
        let mut cadence = Cadence::new(Calendar::Cron("1 0 * * *".parse().unwrap()));
        assert_eq!(
            run(&mut cadence, &mut at("23:59:30"), 120),
            ["23:59:30", "00:00:00", "00:01:00"]
        );
    }

    #[test]
    fn early_rows_are_ten_seconds_apart() {
        let (mut cadence, mut now) = (each_minute(), at("10:00:00"));
        let rows = (0..25).flat_map(|_| {
            let rows = run(&mut cadence, &mut now, 1);
            cadence.hurry();
            rows
        });
        assert_eq!(rows.collect::<Vec<_>>(), ["10:00:00", "10:00:01", "10:00:11", "10:00:21"]);
    }
}
