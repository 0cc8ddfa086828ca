//! Dates and times, as programs, `date` and spreadsheets write them.

use chrono::{DateTime, Datelike, FixedOffset, NaiveDate, NaiveDateTime, NaiveTime, Timelike, Utc};

use super::date::{Words, YEARS};
use super::spelling::{Choice, DateOrder};

/// As much of a time as a cell gives.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Stamp {
    Exact(DateTime<Utc>),
    Zoneless(NaiveDateTime),
    Day(NaiveDate),
    TimeOfDay(NaiveTime),
    /// Too small to be counted from 1970.
    Number(f64),
}

pub fn read(cell: &str, order: &mut Choice<DateOrder>) -> Option<Stamp> {
    if cell.len() > 80 {
        return None;
    }
    // Most of gpulogd's own times survive a spreadsheet, and this is far quicker.
    if let Ok(time) = DateTime::parse_from_rfc3339(cell)
        && YEARS.contains(&(time.year() as u32))
    {
        return Some(Stamp::Exact(time.to_utc()));
    }
    let Some((before, time, after)) = split_at_time(cell) else {
        return without_colons(cell, order);
    };
    let (after, offset) =
        match after.find(['+', '-']).filter(|&at| after[at + 1..].starts_with(is_digit)) {
            Some(at) => {
                let length = after[at + 1..]
                    .find(|c| !is_digit(c) && c != ':')
                    .map_or(after.len() - at, |n| n + 1);
                (
                    format!("{} {}", &after[..at], &after[at + length..]),
                    Some(offset(&after[at..at + length])?),
                )
            }
            None => (after.to_owned(), None),
        };
    let words = Words::of(&format!("{before} {after}"))?;
    let time = words.half_of_day.map_or(Some(time), |afternoon| in_half_of_day(time, afternoon))?;
    // `ts` and syslog leave the year out.
    if words.has_no_year() {
        return Some(Stamp::TimeOfDay(time));
    }
    let clock = words.date(cell, order)?.and_time(time);
    Some(match offset.or(words.zone) {
        Some(offset) => Stamp::Exact((clock - offset).and_utc()),
        None => Stamp::Zoneless(clock),
    })
}

pub fn is_time(text: &str) -> bool {
    read(text, &mut Choice::new(None)).is_some()
}

pub fn day_of(cell: &str, order: DateOrder) -> Option<NaiveDate> {
    match read(cell, &mut Choice::new(Some(order)))? {
        Stamp::Exact(time) => Some(time.date_naive()),
        Stamp::Zoneless(clock) => Some(clock.date()),
        Stamp::Day(day) => Some(day),
        Stamp::TimeOfDay(_) | Stamp::Number(_) => None,
    }
}

/// A spreadsheet's count of days, if it falls in this century.
pub fn from_serial(days: f64) -> Option<NaiveDateTime> {
    const DAYS_TO_1970: f64 = 25_569.0;
    let millis = ((days - DAYS_TO_1970) * 86_400_000.0).round() as i64;
    if !(36_526.0..73_051.0).contains(&days) {
        return None;
    }
    DateTime::from_timestamp_millis(millis).map(|time| time.naive_utc())
}

fn is_digit(c: char) -> bool {
    c.is_ascii_digit()
}

/// Finds `H:MM[:SS[.fraction]]`.
fn split_at_time(cell: &str) -> Option<(&str, NaiveTime, &str)> {
    let colon =
        cell.match_indices(':').map(|(at, _)| at).find(|&at| cell[..at].ends_with(is_digit))?;
    let start = cell[..colon].trim_end_matches(is_digit).len();
    let is_part = |c| is_digit(c) || ":.,".contains(c);
    let end = cell[start..].find(|c| !is_part(c)).map_or(cell.len(), |length| start + length);
    let text = cell[start..end].trim_end_matches(|c| !is_digit(c));
    let mut parts = text.split([':', '.', ',']);
    let number = |part: &str, least: usize| {
        if (least..=2).contains(&part.len()) { part.parse::<u32>().ok() } else { None }
    };
    let (hour, minute) = (number(parts.next()?, 1)?, number(parts.next()?, 2)?);
    let second = match parts.next() {
        // A spreadsheet may keep only `MM:SS.f`.
        Some(_) if text.matches(':').count() < 2 => return None,
        Some(part) => number(part, 2)?,
        None => 0,
    };
    let nanos = parts.next().map_or(Some(0), |digits| format!("{digits:0<9.9}").parse().ok())?;
    let time = NaiveTime::from_hms_nano_opt(hour, minute, second, nanos)?;
    if parts.next().is_some() { None } else { Some((&cell[..start], time, &cell[end..])) }
}

fn in_half_of_day(time: NaiveTime, afternoon: bool) -> Option<NaiveTime> {
    time.with_hour(time.hour() % 12 + if afternoon || time.hour() > 12 { 12 } else { 0 })
}

/// `+05:30`, `+0530` or `+05`.
fn offset(text: &str) -> Option<FixedOffset> {
    let digits = text[1..].replace(':', "");
    let (hours, minutes) =
        digits.split_at(if digits.len() > 2 { digits.len() - 2 } else { digits.len() });
    let minutes = if minutes.is_empty() { 0 } else { minutes.parse::<u8>().ok()? };
    let seconds = i32::from(hours.parse::<u8>().ok()?) * 3600 + i32::from(minutes) * 60;
    FixedOffset::east_opt(if text.starts_with('-') { -seconds } else { seconds })
}

fn without_colons(cell: &str, order: &mut Choice<DateOrder>) -> Option<Stamp> {
    let digits: String = cell.chars().filter(|&c| is_digit(c)).collect();
    let joined = cell.chars().all(|c| is_digit(c) || "-_ TZ".contains(c));
    if joined && digits.len() == 14 && digits.starts_with("20") && cell.get(..4) == digits.get(..4)
    {
        let clock = NaiveDateTime::parse_from_str(&digits, "%Y%m%d%H%M%S").ok()?;
        return Some(if cell.ends_with('Z') {
            Stamp::Exact(clock.and_utc())
        } else {
            Stamp::Zoneless(clock)
        });
    }
    match cell.replacen(',', ".", 1).parse::<f64>() {
        Ok(number) if cell.starts_with(is_digit) => since_1970(number, digits.len()),
        _ => Words::of(cell)?.date(cell, order).map(Stamp::Day),
    }
}

/// Seconds, or any of their thousandths: only one of them gives a time in our era.
fn since_1970(number: f64, digits: usize) -> Option<Stamp> {
    const ERA: std::ops::Range<f64> = 1e9..4e9;
    if number < ERA.start {
        return Some(Stamp::Number(number));
    }
    // A spreadsheet's 1.7E+09 has lost the time.
    if digits < 10 {
        return None;
    }
    let seconds =
        [1.0, 1e3, 1e6, 1e9].map(|per| number / per).into_iter().find(|s| ERA.contains(s));
    let micros = (seconds? * 1e6).round();
    DateTime::from_timestamp_micros(micros as i64).map(Stamp::Exact)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn stamp(cell: &str) -> Option<Stamp> {
        read(cell, &mut Choice::new(None))
    }

    #[test]
    fn one_time_in_many_spellings() {
        let clock: NaiveDateTime = "2026-03-29T14:05:09".parse().unwrap();
        for cell in [
            "2026/03/29 14:05:09.000",
            "2026-03-29_14-05-09",
            "20260329 14:05:09",
            "29.03.2026 14:05:09,0",
            "3/29/26 2:05:09 PM",
            "29-Mar-26 14:05:09",
            "March 29, 2026 at 2:05:09 pm",
            "=== Sun Mar 29 14:05:09 CST 2026 ===",
            "2026年 03月 29日 星期日 14:05:09 CST",
            "So 29. Mär 14:05:09 2026",
            "dim. 29 mars 2026 14:05:09",
            "2026年  3月 29日 日曜日 14:05:09",
            "2026. 03. 29. (일) 14:05:09",
        ] {
            assert_eq!(stamp(cell), Some(Stamp::Zoneless(clock)), "{cell}");
        }
        for cell in [
            "2026-03-29T14:05:09.000Z",
            "2026-03-29 19:35:09+05:30",
            "Sun, 29 Mar 2026 10:05:09 -0400",
            "Sun Mar 29 17:05:09 +03 2026",
            "Sun 29 Mar 2026 04:05:09 PM CEST",
            "1774793109",
            "1774793109000",
        ] {
            assert_eq!(stamp(cell), Some(Stamp::Exact(clock.and_utc())), "{cell}");
        }
    }

    #[test]
    fn what_has_lost_its_meaning_is_no_time() {
        for cell in [
            "17:32.6",
            "1.77E+09",
            "26-03-01 10:00",
            "2026-02-30 10:00",
            "2026-03-29 14:0",
            "step 10:30",
            "2026-03-29 14:05:09, 0, 11409",
        ] {
            assert_eq!(stamp(cell), None, "{cell}");
        }
    }
}
