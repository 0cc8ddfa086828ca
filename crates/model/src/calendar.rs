//! Times that recur, in UTC: when rows close and when files rotate.

use std::fmt;
use std::str::FromStr;
use std::time::Duration;

use chrono::{DateTime, SubsecRound, Utc};
use croner::parser::{CronParser, Seconds};

use super::units::show_duration;

pub const DAY: Duration = Duration::from_secs(86_400);

#[derive(Clone, Debug, PartialEq)]
pub enum Calendar {
    /// Multiples since the epoch, so that hosts line up.
    Every(Duration),
    Cron(Cron),
}

impl Calendar {
    /// The first time strictly after `at`.
    pub fn next_after(&self, at: DateTime<Utc>) -> DateTime<Utc> {
        match self {
            Self::Every(period) => next_multiple(at, *period),
            Self::Cron(cron) => cron.next_after(at).unwrap_or(DateTime::<Utc>::MAX_UTC),
        }
    }
}

impl fmt::Display for Calendar {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Every(period) => write!(f, "every {}", show_duration(*period)),
            Self::Cron(cron) => write!(f, "at '{}' (UTC)", cron.text),
        }
    }
}

pub fn next_multiple(at: DateTime<Utc>, period: Duration) -> DateTime<Utc> {
    let period = (period.as_millis() as i64).max(1);
    let next = (at.timestamp_millis().div_euclid(period) + 1) * period;
    DateTime::from_timestamp_millis(next).unwrap_or(DateTime::<Utc>::MAX_UTC)
}

/// A cron expression, read as crontab reads it.
#[derive(Clone, Debug, PartialEq)]
pub struct Cron {
    text: String,
    /// Crontab fires on the day of the month or on the weekday, where the scheduler wants both.
    /// So an expression that names both becomes two.
    parts: Vec<(String, croner::Cron)>,
}

impl Cron {
    /// The same times, as tokio-cron-scheduler takes them.
    pub fn scheduler_expressions(&self) -> impl Iterator<Item = &str> {
        self.parts.iter().map(|(expression, _)| expression.as_str())
    }

    fn next_after(&self, at: DateTime<Utc>) -> Option<DateTime<Utc>> {
        let at = at.trunc_subsecs(0);
        self.parts.iter().filter_map(|(_, cron)| cron.find_next_occurrence(&at, false).ok()).min()
    }
}

impl FromStr for Cron {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let invalid = |why: &str| {
            format!(
                "{why}; expected a cron expression of five or six fields, such as '*/5 * * * *'"
            )
        };
        let spelled_out = match text.trim() {
            "@hourly" => "0 * * * *",
            "@daily" | "@midnight" => "0 0 * * *",
            "@weekly" => "0 0 * * 0",
            "@monthly" => "0 0 1 * *",
            "@yearly" | "@annually" => "0 0 1 1 *",
            text => text,
        };
        let mut fields: Vec<_> = spelled_out.split_whitespace().collect();
        if fields.len() == 5 {
            fields.insert(0, "0");
        }
        let fields: [&str; 6] = fields.try_into().map_err(|_| invalid("wrong number of fields"))?;
        let overshoots = |(field, span): (&&str, u32)| {
            field
                .split(',')
                .filter_map(|part| part.split_once('/')?.1.parse().ok())
                .any(|step: u32| step > span)
        };
        if fields.iter().zip([60, 60, 24, 31, 12, 7]).any(overshoots) {
            return Err(invalid("a step is longer than its field's range"));
        }
        let without = |position: usize| {
            let mut fields = fields;
            fields[position] = "*";
            fields.join(" ")
        };
        let names_both_days =
            !fields[3].starts_with(['*', '?']) && !fields[5].starts_with(['*', '?']);
        let expressions =
            if names_both_days { vec![without(3), without(5)] } else { vec![fields.join(" ")] };
        let parser = CronParser::builder().seconds(Seconds::Required).dom_and_dow(true).build();
        let mut parts = Vec::new();
        for expression in expressions {
            let cron = parser.parse(&expression).map_err(|error| invalid(&error.to_string()))?;
            if cron.find_next_occurrence(&DateTime::UNIX_EPOCH, false).is_ok() {
                parts.push((expression, cron));
            }
        }
        match parts.is_empty() {
            true => Err(invalid("that date never comes")),
            false => Ok(Self { text: text.trim().to_owned(), parts }),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn firings(expression: &str, count: usize) -> Vec<String> {
        let calendar = Calendar::Cron(expression.parse().unwrap());
        let start = "2026-03-01T00:00:00.250Z".parse().ok();
        let times = std::iter::successors(start, |&at| Some(calendar.next_after(at)));
        times.skip(1).take(count).map(|at| at.format("%d %T%.f").to_string()).collect()
    }

    #[test]
    fn five_fields_start_with_the_minute_and_six_with_the_second() {
        assert_eq!(firings("*/15 * * * *", 2), ["01 00:15:00", "01 00:30:00"]);
        assert_eq!(firings("*/15 * * * * *", 2), ["01 00:00:15", "01 00:00:30"]);
    }

    #[test]
    fn a_day_of_the_month_or_a_weekday_suffices() {
        assert_eq!(firings("0 6 4 * 1", 3), ["02 06:00:00", "04 06:00:00", "09 06:00:00"]);
        assert_eq!(firings("0 6 */2 * 1", 2), ["09 06:00:00", "23 06:00:00"]);
        assert_eq!(firings("0 6 * * 7", 1), firings("0 6 * * 0", 1));
    }

    #[test]
    fn impossible_expressions_are_refused() {
        for expression in ["0 0 30 2 *", "*/90 * * * *", "61 * * * *", "* * *", "", "*/0 * * * *"] {
            assert!(expression.parse::<Cron>().is_err(), "{expression}");
        }
    }
}
