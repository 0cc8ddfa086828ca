//! Numbers and times as the recorder writes them. Any other spelling gives `None`.

use chrono::{DateTime, NaiveDate, Utc};

pub const TIME_BYTES: usize = 24;
/// Before the point. Far above any reading, and few enough that sums stay exact.
const LARGEST_DIGITS: usize = 12;

#[inline]
pub fn number(cell: &[u8]) -> Option<f64> {
    const POWERS_OF_TEN: [f64; 16] =
        [1e0, 1e1, 1e2, 1e3, 1e4, 1e5, 1e6, 1e7, 1e8, 1e9, 1e10, 1e11, 1e12, 1e13, 1e14, 1e15];
    if cell.len() >= POWERS_OF_TEN.len() || !cell.first()?.is_ascii_digit() {
        return None;
    }
    let (mut digits, mut point) = (0_i64, None);
    for (position, &byte) in cell.iter().enumerate() {
        match byte {
            b'0'..=b'9' => digits = digits * 10 + i64::from(byte - b'0'),
            b'.' if point.is_none() => point = Some(position),
            _ => return None,
        }
    }
    // Judged by length, since waiting for the quotient would stall the reader.
    if point.unwrap_or(cell.len()) > LARGEST_DIGITS {
        return None;
    }
    // Both are exact as floats, so their quotient is correctly rounded.
    Some(digits as f64 / POWERS_OF_TEN[point.map_or(0, |point| cell.len() - point - 1)])
}

#[inline]
pub fn time(cell: &[u8]) -> Option<DateTime<Utc>> {
    const PATTERN: &[u8; 24] = b"0000-00-00T00:00:00.000Z";
    let cell: &[u8; 24] = cell.try_into().ok()?;
    let fits = |(&byte, &model): (&u8, &u8)| {
        if model == b'0' { byte.is_ascii_digit() } else { byte == model }
    };
    if !cell.iter().zip(PATTERN).all(fits) {
        return None;
    }
    let number = |from: usize, to: usize| {
        cell[from..to].iter().fold(0, |n, digit| n * 10 + u32::from(digit - b'0'))
    };
    let year = number(0, 4);
    if !(1969..3000).contains(&year) {
        return None;
    }
    let day = NaiveDate::from_ymd_opt(year as i32, number(5, 7), number(8, 10))?;
    Some(
        day.and_hms_milli_opt(number(11, 13), number(14, 16), number(17, 19), number(20, 23))?
            .and_utc(),
    )
}

/// A row's second time, or an event's only one.
pub fn start_of_row(line: &[u8]) -> Option<DateTime<Utc>> {
    line.split(|byte| *byte == b',').take(2).filter_map(time).last()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn only_the_recorders_spelling_is_a_time() {
        assert_eq!(time(b"2026-03-29T14:05:09.250Z"), "2026-03-29T14:05:09.25Z".parse().ok());
        assert_eq!(time(b"2026-03-29 14:05:09.250Z"), None);
    }

    proptest! {
        #[test]
        fn a_number_is_the_one_that_rust_reads(cell in "[0-9]{1,8}(\\.[0-9]{0,6})?") {
            prop_assert_eq!(number(cell.as_bytes()), cell.parse().ok());
        }
    }
}
