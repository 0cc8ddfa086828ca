//! Numbers, times and other people's text, for people. The template engine does the escaping.

use chrono::{DateTime, Utc};
use model::text::escape_controls;
use model::zone::Zone;

pub const UNKNOWN: &str = "–";

/// At most `most` characters, none of which can change the direction of the text around it.
pub fn shortened(text: &str, most: usize) -> String {
    let text = escape_controls(text);
    match text.chars().nth(most) {
        Some(_) => text.chars().take(most - 1).chain(['…']).collect(),
        None => text.into_owned(),
    }
}

pub fn counted(count: u64, noun: &str) -> String {
    format!("{} {noun}{}", grouped(&count.to_string()), if count == 1 { "" } else { "s" })
}

/// To three digits, or whole.
pub fn figure(value: f64) -> String {
    let decimals = (2.0 - value.abs().log10().floor()).clamp(0.0, 6.0) as usize;
    if value == 0.0 { "0".to_owned() } else { grouped(&format!("{value:.decimals$}")) }
}

/// Puts commas between the thousands of a number.
pub fn grouped(number: &str) -> String {
    let mut grouped = number.to_owned();
    let whole = number.find('.').unwrap_or(number.len());
    let first = number.find(|c: char| c.is_ascii_digit()).unwrap_or(whole);
    (first + 1..whole).rev().skip(2).step_by(3).for_each(|at| grouped.insert(at, ','));
    grouped
}

/// A part of a whole, never rounded to none or all of it.
pub fn percent(part: Option<f64>, whole: Option<f64>) -> Option<String> {
    Some(match part? / whole.filter(|whole| *whole > 0.0)? * 100.0 {
        share if share > 0.0 && share < 0.5 => "<1\u{a0}%".to_owned(),
        share if (99.5..99.9999).contains(&share) => ">99\u{a0}%".to_owned(),
        share => format!("{share:.0}\u{a0}%"),
    })
}

pub fn time(millis: i64) -> DateTime<Utc> {
    DateTime::from_timestamp_millis(millis).unwrap_or_default()
}

/// What the zone's clocks showed at an instant, in a `pattern` of `strftime`'s.
pub fn clock(zone: Zone, millis: i64, pattern: &str) -> String {
    zone.at(time(millis)).format(pattern).to_string()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn figures_keep_three_digits_and_group_thousands() {
        let shown = [0.0, 0.01234, 5.678, 999.0, 1234.5678, -123_456.0, 1_234_567.0].map(figure);
        assert_eq!(shown, ["0", "0.0123", "5.68", "999", "1,235", "-123,456", "1,234,567"]);
    }
}
