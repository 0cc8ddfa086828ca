//! Gives a column its table's type, where a program has changed that.
//!
//! pandas stores whole numbers with nulls as decimals, and an empty column as any type at all. A
//! log that was loaded from CSV may have kept its times as text.

use anyhow::{Result, bail};
use chrono::{DateTime, NaiveDateTime, Utc};

use super::chunk::{Decoder, Stored};
use model::block::{Cells, Name};
use model::column::Kind;

/// Where text is not a number. No column may hold it, so the row counts as damaged.
const UNREADABLE: f64 = f64::INFINITY;

pub fn to_kind(mut decode: Decoder, stored: Stored, kind: Kind) -> Result<Decoder> {
    let convert: fn(&Cells) -> Cells = match (stored, kind) {
        (Stored::Times, Kind::Time)
        | (Stored::Numbers, Kind::Integer | Kind::Decimal)
        | (Stored::Texts, Kind::Text | Kind::FreeText) => return Ok(decode),
        (Stored::Times, _) => bail!("it holds times: cast it back to what it was"),
        (Stored::Texts, Kind::Time) => |stored| parse(stored, time),
        (Stored::Texts, _) => |stored| parse(stored, |text| text.parse().ok()),
        (Stored::Numbers, Kind::Time) => keep_only_nulls,
        (Stored::Numbers, _) => spell,
    };
    Ok(Box::new(move |rows| Ok(convert(&decode(rows)?))))
}

/// The same text in every row.
pub fn constant(text: &str) -> Decoder {
    let names = vec![Name::new(text)];
    Box::new(move |rows| {
        Ok(Cells { codes: vec![0; rows], names: names.clone(), ..Cells::default() })
    })
}

fn time(text: &str) -> Option<f64> {
    let without_a_zone =
        |_| text.replace(' ', "T").parse().map(|time: NaiveDateTime| time.and_utc());
    let time = text.parse::<DateTime<Utc>>().or_else(without_a_zone).ok()?;
    Some(time.timestamp_micros() as f64)
}

fn parse(stored: &Cells, number: fn(&str) -> Option<f64>) -> Cells {
    let mut cells = Cells::default();
    for run in stored.codes.chunk_by(u32::eq) {
        let number = match &*stored.names[run[0] as usize] {
            "" => f64::NAN,
            text => number(text).unwrap_or(UNREADABLE),
        };
        cells.numbers.extend(run.iter().map(|_| number));
    }
    cells
}

/// A bare number does not say in what unit it counts time.
fn keep_only_nulls(stored: &Cells) -> Cells {
    let null_or_unreadable = |number: &f64| if number.is_nan() { f64::NAN } else { UNREADABLE };
    Cells { numbers: stored.numbers.iter().map(null_or_unreadable).collect(), ..Cells::default() }
}

fn spell(stored: &Cells) -> Cells {
    let mut cells = Cells::default();
    for run in stored.numbers.chunk_by(|a, b| a.to_bits() == b.to_bits()) {
        cells.codes.extend(run.iter().map(|_| cells.names.len() as u32));
        cells.names.push(if run[0].is_nan() { Name::default() } else { run[0].to_string().into() });
    }
    cells
}
