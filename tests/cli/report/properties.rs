//! Seeded properties of the reader, called as a library so that there can be many cases.

use history::frames::{Fold, Frame};
use history::source::{ColumnSet, Logs, Options};
use model::column::{Cell, Kind};
use model::rows::{ProcessRow, Row};
use model::text;
use proptest::prelude::*;
use proptest::sample::Index;
use proptest::test_runner::RngSeed;

use super::scratch::*;

#[derive(Default)]
struct Kept(Vec<ProcessRow>);

impl Fold for Kept {
    fn wanted(&self) -> ColumnSet {
        ColumnSet::EVERYTHING
    }

    fn add(&mut self, frame: &Frame<'_>) -> anyhow::Result<()> {
        self.0.extend(frame.rows::<ProcessRow>().map(|row| row.to_row()));
        Ok(())
    }

    fn merge(&mut self, other: Self) -> anyhow::Result<()> {
        self.0.extend(other.0);
        Ok(())
    }
}

/// The process rows of a file, and whether it gave a warning.
fn read(name: &str, content: impl AsRef<[u8]>) -> anyhow::Result<(Vec<ProcessRow>, bool)> {
    let scratch = Scratch::with(name, content);
    let logs = Logs::find(&[scratch.path().join(name)], Options::default())?;
    Ok((in_order(logs.fold(Kept::default)?.0), !logs.warnings().is_empty()))
}

/// The reader has an order of its own.
fn in_order(mut rows: Vec<ProcessRow>) -> Vec<ProcessRow> {
    rows.sort_by_cached_key(|row| format!("{row:?}"));
    rows
}

fn any_row() -> impl Strategy<Value = ProcessRow> {
    let cell = (
        prop::option::weighted(0.8, 0..1_000_000_000_i64),
        "[=\"',;a-c\n\u{1b}é😀]{1,9}( [a,\"]{1,70})?",
    );
    prop::collection::vec(cell, ProcessRow::COLUMNS.len()).prop_map(|cells| {
        let mut row = ProcessRow::default();
        for (column, (number, words)) in ProcessRow::COLUMNS.iter().zip(cells) {
            let words = text::clean(&words);
            let cell = match (column.kind, number) {
                (Kind::Time, _) => Cell::Time(
                    hour(0).unwrap() + chrono::TimeDelta::milliseconds(number.unwrap_or(0)),
                ),
                (_, None) => Cell::Unknown,
                (Kind::Integer, Some(number)) => Cell::Integer(number),
                (Kind::Decimal, Some(number)) => Cell::Decimal(number as f64 / 1e4),
                (Kind::Text | Kind::FreeText, _) => Cell::Text(&words),
            };
            (column.set)(&mut row, cell);
        }
        row
    })
}

/// Every cell in quotes, so that none takes the quick way.
fn quoted(text: &str) -> Vec<u8> {
    let mut reader = ::csv::ReaderBuilder::new().has_headers(false).from_reader(text.as_bytes());
    let mut writer =
        ::csv::WriterBuilder::new().quote_style(::csv::QuoteStyle::Always).from_writer(Vec::new());
    reader.records().for_each(|row| writer.write_record(&row.unwrap()).unwrap());
    writer.into_inner().unwrap()
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 100,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn the_quick_and_the_tolerant_way_give_the_rows_that_were_written(rows in prop::collection::vec(any_row(), 1..6)) {
        let (text, rows) = (csv(&rows), in_order(rows));
        prop_assert_eq!(read(PROCESSES, &text).unwrap(), (rows.clone(), false));
        prop_assert_eq!(read("resaved.csv", quoted(&text)).unwrap(), (rows, false));
    }

    #[test]
    fn a_torn_row_costs_no_other(rows in prop::collection::vec(any_row(), 3), torn in 0..3_usize, cut: Index, nuls in 0..3_usize) {
        let mut lines: Vec<Vec<u8>> = csv(&rows).split_inclusive('\n').map(Vec::from).collect();
        let line = &mut lines[torn + 1];
        line.truncate(cut.index(line.len()));
        line.extend(if nuls == 0 { vec![b'\n'] } else { vec![0; nuls] });
        let (read, _) = read(PROCESSES, lines.concat()).unwrap();
        let others = rows.iter().enumerate().filter(|(number, _)| *number != torn);
        prop_assert!(read.len() <= 3 && others.into_iter().all(|(_, row)| read.contains(row)));
    }

    #[test]
    fn a_few_changed_bytes_cost_only_a_few_rows(changes in prop::collection::vec(any::<(Index, u8)>(), 1..4)) {
        for name in ["nvml-py.csv", "pmon.log", "compute-apps.csv"] {
            let mut text = fixture(name).into_bytes();
            let whole = read(name, &text).unwrap().0.len();
            let start = text.iter().position(|byte| *byte == b'\n').unwrap() + 1;
            for (place, byte) in &changes {
                let at = start + place.index(text.len() - start);
                text[at] = *byte;
            }
            let shown = String::from_utf8_lossy(&text);
            let outcome = read(name, &text);
            prop_assert!(outcome.is_ok(), "{:?} for\n{}", outcome.err(), shown);
            let (rows, has_warned) = outcome.unwrap();
            // A changed line break joins two rows, and both are then damaged.
            let most_lost = if has_warned { 2 * changes.len() } else { changes.len() };
            prop_assert!(rows.len() + most_lost >= whole, "{} of {} rows of\n{}", rows.len(), whole, shown);
        }
    }
}
