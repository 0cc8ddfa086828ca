//! Numbers, with either decimal mark, thousands separators and units.

use super::Unreadable;
use super::spelling::{Choice, DecimalMark};
use super::unit::Quantity;

/// Far above any reading, and low enough that sums stay exact.
const LARGEST: f64 = 1e12;

/// What drivers, scripts and spreadsheets write for a missing value.
pub fn is_unknown(cell: &str) -> bool {
    const WORDS: [&str; 14] = [
        "",
        "-",
        "--",
        "–",
        "n/a",
        "na",
        "nan",
        "<na>",
        "null",
        "none",
        "err!",
        "not supported",
        "unknown error",
        "gpu is lost",
    ];
    if cell.starts_with(|c: char| c.is_ascii_digit()) {
        return false;
    }
    let is_remark = |inner: &str| inner.starts_with(char::is_alphabetic);
    WORDS.iter().any(|word| cell.eq_ignore_ascii_case(word))
        || cell.strip_prefix('[').and_then(|rest| rest.strip_suffix(']')).is_some_and(is_remark)
        || cell.strip_prefix('#').is_some_and(is_remark)
}

/// The value in gpulogd's unit for `quantity`. `scale` converts a cell that has no unit of its own.
pub fn read(
    cell: &str,
    quantity: Quantity,
    scale: f64,
    mark: &mut Choice<DecimalMark>,
) -> Result<Option<f64>, Unreadable> {
    if is_unknown(cell) {
        return Ok(None);
    }
    let whole = quantity == Quantity::Count;
    let has_points = !whole && mark.is_shown(DecimalMark::Point);
    let parse_clear = |number: &str| {
        if has_points || !number.contains('.') { number.parse::<f64>().ok() } else { None }
    };
    let value = if let Some(value) = parse_clear(cell) {
        value * scale
    } else {
        let (number, unit) = split_unit(cell);
        let scale = if unit.is_empty() { scale } else { quantity.scale(unit).ok_or(Unreadable)? };
        let value = match parse_clear(number) {
            Some(value) => value,
            None => with_a_point(number, whole, mark)?.parse().map_err(|_| Unreadable)?,
        };
        value * scale
    };
    if value.abs() <= LARGEST { Ok(Some(value)) } else { Err(Unreadable) }
}

/// Whether a cell is a number, perhaps with a unit.
pub fn is_numeric(cell: &str) -> bool {
    let (number, unit) = split_unit(cell);
    let number = number.strip_prefix('-').unwrap_or(number);
    number.starts_with(|c: char| c.is_ascii_digit())
        && !number.contains('-')
        && (unit.is_empty() || super::unit::parse(unit).is_some())
}

fn is_spacer(c: char) -> bool {
    matches!(c, ' ' | '\u{a0}' | '\u{202f}' | '\u{2009}' | '\'' | '’')
}

fn split_unit(cell: &str) -> (&str, &str) {
    let is_numeral = |c: char| c.is_ascii_digit() || ".,+-eE".contains(c) || is_spacer(c);
    let (number, unit) = cell.split_at(cell.find(|c| !is_numeral(c)).unwrap_or(cell.len()));
    (number.trim_matches(is_spacer), unit.trim())
}

/// The number without thousands separators, and with a point for its decimal mark.
fn with_a_point(
    number: &str,
    whole: bool,
    mark: &mut Choice<DecimalMark>,
) -> Result<String, Unreadable> {
    let decimal_at =
        number.rfind(['.', ',']).filter(|&at| is_decimal_mark(number, at, whole, mark));
    let (integer, fraction) = number.split_at(decimal_at.unwrap_or(number.len()));
    let mut groups = integer.split(|c| c == '.' || c == ',' || is_spacer(c));
    let mut plain = groups.next().unwrap_or_default().to_owned();
    let leading = plain.trim_start_matches(['+', '-']).len();
    for group in groups {
        if group.len() != 3 || !(1..=3).contains(&leading) {
            return Err(Unreadable);
        }
        plain.push_str(group);
    }
    Ok(plain + &fraction.replacen(',', ".", 1))
}

/// Whether the last point or comma, which is at `at`, starts the decimals.
fn is_decimal_mark(number: &str, at: usize, whole: bool, mark: &mut Choice<DecimalMark>) -> bool {
    let (before, after) = (number[..at].trim_start_matches(['+', '-']), &number[at + 1..]);
    let (this, other) = match number.as_bytes()[at] {
        b'.' => (DecimalMark::Point, DecimalMark::Comma),
        _ => (DecimalMark::Comma, DecimalMark::Point),
    };
    let digits = |text: &str| text.bytes().all(|byte| byte.is_ascii_digit());
    let is_group = after.len() == 3 && digits(after);
    let could_lead = (1..=3).contains(&before.len()) && digits(before) && !before.starts_with('0');
    let repeated = before.contains(&number[at..=at]);
    if is_group && (repeated || could_lead && whole && after != "000") {
        mark.witness(other);
        false
    } else if is_group && could_lead {
        mark.decide(number).unwrap_or(DecimalMark::Point) == this
    } else {
        // A stray mark in a damaged cell is no evidence.
        if !repeated && after.starts_with(|c: char| c.is_ascii_digit()) {
            mark.witness(this);
        }
        true
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn memory(cell: &str, mark: &mut Choice<DecimalMark>) -> Result<Option<f64>, Unreadable> {
        read(cell, Quantity::Memory, 1.0, mark)
    }

    #[test]
    fn unambiguous_spellings_need_no_help() {
        for cell in [
            "1234.5",
            "1234,5",
            "1,234.5",
            "1.234,5",
            "1\u{a0}234,5",
            "1'234.5",
            "1.2345E+03",
            "1234.5 MiB",
            "1234.5MB",
        ] {
            assert_eq!(memory(cell, &mut Choice::new(None)), Ok(Some(1234.5)), "{cell}");
        }
        for cell in ["[N/A]", "[GPU requires reset]", "-", "#DIV/0!", "NaN"] {
            assert_eq!(memory(cell, &mut Choice::new(None)), Ok(None), "{cell}");
        }
        for cell in
            ["12 W", "1.2.3", "12 34", "inf", "1e99", "about 5", "0x10", "2026-03-01", "[5]"]
        {
            assert_eq!(memory(cell, &mut Choice::new(None)), Err(Unreadable), "{cell}");
        }
    }

    #[test]
    fn other_cells_settle_three_digits_after_a_mark() {
        let mut mark = Choice::new(None);
        memory("1.234", &mut mark).unwrap();
        assert_eq!(mark.clone().settle(), Err("1.234".to_owned()));
        memory("0,5", &mut mark).unwrap();
        assert_eq!(mark.settle(), Ok(true));
        assert_eq!(memory("1.234", &mut mark), Ok(Some(1234.0)));
        assert_eq!(memory("1,234", &mut mark), Ok(Some(1.234)));
    }
}
