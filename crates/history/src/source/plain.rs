//! Numbers and times as the recorder writes them. Any other spelling gives `None`.

use std::ops::Range;

use chrono::{DateTime, NaiveDate, Utc};

pub const TIME_BYTES: usize = 24;
/// Before the point. Far above any reading, and few enough that sums stay exact.
const LARGEST_DIGITS: usize = 12;
const POWERS_OF_TEN: [f64; 16] =
    [1e0, 1e1, 1e2, 1e3, 1e4, 1e5, 1e6, 1e7, 1e8, 1e9, 1e10, 1e11, 1e12, 1e13, 1e14, 1e15];

/// The cell at `place` in `line`. NaN if it is empty.
#[inline(always)]
pub fn decimal(line: &[u8], place: Range<usize>) -> Option<f64> {
    if let Some(ending) = line[..place.end].last_chunk()
        && let Some(number) = short_decimal(ending, place.len())
    {
        return Some(number);
    }
    if place.is_empty() { Some(f64::NAN) } else { number(&line[place]) }
}

/// NaN if it is empty.
#[inline(always)]
pub fn integer(cell: &[u8]) -> Option<f64> {
    match cell {
        [] => Some(f64::NAN),
        [digit @ b'0'..=b'9'] => Some(f64::from(digit - b'0')),
        _ if cell.contains(&b'.') => None,
        _ => number(cell),
    }
}

/// The last `length` of these bytes, if they are a point among at most eight digits. It works on
/// all the digits at once, in one word whose lowest byte is the first digit.
#[inline(always)]
fn short_decimal(ending: &[u8; 9], length: usize) -> Option<f64> {
    const EACH_BYTE: u64 = u64::MAX / 255;
    let last_eight = u64::from_le_bytes(*ending.last_chunk()?);
    let first_eight = u64::from_le_bytes(*ending.first_chunk()?);
    // Digits have bit 4 set, and a point does not.
    let decimals = (!last_eight & (EACH_BYTE * 0x10)).leading_zeros() as usize / 8;
    if length > 9 || length < decimals + 2 || ending[8 - decimals] != b'.' {
        return None;
    }
    // The digits before the point move up by a byte, and close over it.
    let before_the_point = u64::MAX >> (8 * decimals);
    let text = first_eight & before_the_point | last_eight & !before_the_point;
    let in_the_cell = u64::MAX << (8 * (9 - length));
    let digits = (text ^ (EACH_BYTE * u64::from(b'0'))) & in_the_cell;
    let is_over_nine = (digits | digits.wrapping_add(EACH_BYTE * 6)) & (EACH_BYTE * 0xf0) != 0;
    if is_over_nine {
        return None;
    }
    // Each step joins neighbours: digits into pairs, those into fours, and those into the whole.
    let pairs = (digits * 10 + (digits >> 8)) & 0x00ff_00ff_00ff_00ff;
    let fours = (pairs * 100 + (pairs >> 16)) & 0x0000_ffff_0000_ffff;
    let whole = (fours as u32) * 10_000 + (fours >> 32) as u32;
    Some(f64::from(whole) / POWERS_OF_TEN[decimals])
}

fn number(cell: &[u8]) -> Option<f64> {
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
    // Without branches, so that all the bytes are judged at once.
    let fits = |(&byte, &model): (&u8, &u8)| byte ^ model <= if model == b'0' { 9 } else { 0 };
    if !cell.iter().zip(PATTERN).fold(true, |all, pair| all & fits(pair)) {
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
    second_time(line).or_else(|| time(line.get(..TIME_BYTES)?))
}

pub fn second_time(line: &[u8]) -> Option<DateTime<Utc>> {
    time(line.get(TIME_BYTES + 1..2 * TIME_BYTES + 1)?)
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

        #[test]
        fn the_quick_way_agrees(before in "[0-9.,x]{9}", cell in "[0-9]{0,5}[.:/é -]?[0-9]{1,5}\\.?") {
            let line = format!("{before},{cell}");
            prop_assert_eq!(decimal(line.as_bytes(), 10..line.len()), number(cell.as_bytes()));
        }
    }
}
