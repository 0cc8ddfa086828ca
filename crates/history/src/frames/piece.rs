//! A file's rows as pieces: each of one host and one table, and in time order.

use std::ops::Range;

use anyhow::Result;
use foldhash::HashMap;
use model::block::{Block, Name};
use model::periods::{DAY, MINUTE, Period};
use model::rows::Table;

use crate::source::{ColumnSet, Decoded, LogFile, Logs};
use crate::spool::{Kept, Spool};

/// The best is first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Writer {
    Recorder,
    /// Any other file in gpulogd's columns.
    Export,
    AnotherTool,
}

/// What is known of the file that a piece is from.
#[derive(Clone, Copy)]
pub struct Source<'a> {
    pub file: &'a LogFile,
    /// Its position among the files, which settles ties.
    pub number: usize,
    pub writer: Writer,
    pub columns: ColumnSet,
    pub is_damaged: bool,
    pub lacks_columns: bool,
}

impl Source<'_> {
    /// Whether they are one file or parts of one dataset, and so were written to go together.
    pub fn is_with(&self, other: &Self) -> bool {
        let dataset = self.file.dataset();
        self.number == other.number || dataset.is_some() && dataset == other.file.dataset()
    }
}

pub struct Piece<'a> {
    pub source: Source<'a>,
    pub place: Place,
    rows: Kept,
    /// Known already, unless the rows were rearranged or wait on disk.
    intervals: Option<Intervals>,
}

/// The rows of each interval, in order. One for all rows without dates.
type Intervals = Vec<(Period, Range<usize>)>;

fn intervals_of(block: &Block) -> Intervals {
    block.intervals().map(|(period, rows)| (period.unwrap_or_default(), rows)).collect()
}

impl<'a> Piece<'a> {
    pub fn load(self) -> Result<Loaded<'a>> {
        let block = self.rows.take()?;
        let rest = self.intervals.unwrap_or_else(|| intervals_of(&block));
        Ok(Loaded { source: self.source, place: self.place, block, rest })
    }
}

#[derive(Clone, Debug)]
pub struct Place {
    pub table: Table,
    pub host: Name,
    /// The one GPU of rows whose host is not the recorder's name for it. Empty otherwise.
    pub uuid: Name,
    /// `None` for rows without dates.
    pub span: Option<Period>,
    /// Whether its rows were out of order in the file.
    pub was_sorted: bool,
    /// Whether its host was taken from its GPU's UUID, and its times are in a zone that it does not name.
    pub is_adrift: bool,
}

/// Reads a file. `number` is its position among the files.
pub fn of_file<'a>(
    logs: &Logs,
    (number, file): (usize, &'a LogFile),
    columns: ColumnSet,
    spool: &Spool,
) -> Result<Vec<Piece<'a>>> {
    let keep = |block| {
        let kept = |(place, block, intervals): (_, _, Option<_>)| {
            let rows = spool.keep(block)?;
            Ok((place, intervals.filter(|_| matches!(rows, Kept::Held(_))), rows))
        };
        split(block, file).into_iter().map(kept).collect::<Result<Vec<_>>>()
    };
    let Decoded { kept, is_damaged, lacks_columns } = logs.decoder().read(file, &columns, &keep)?;
    let pieces: Vec<_> = kept.into_iter().flatten().collect();
    let writer = if file.is_another_tools() {
        Writer::AnotherTool
    } else if fits_its_name(file, pieces.iter().map(|(place, ..)| place)) {
        Writer::Recorder
    } else {
        Writer::Export
    };
    let source = Source { file, number, writer, columns, is_damaged, lacks_columns };
    Ok(pieces
        .into_iter()
        .map(|(place, intervals, rows)| Piece { source, place, rows, intervals })
        .collect())
}

/// The recorder names a file after its host and the start of its first row. Events add no hours, so
/// their times are not held to that.
fn fits_its_name<'a>(file: &LogFile, mut places: impl Iterator<Item = &'a Place> + Clone) -> bool {
    let Some(name) = &file.name else { return false };
    let start = places.clone().filter_map(|place| Some(place.span?.start)).min();
    let is_on_time = |start: i64| (start - name.start.timestamp_millis()).abs() <= MINUTE;
    places.all(|place| *place.host == *name.host)
        && (!name.table.has_intervals() || start.is_some_and(is_on_time))
}

/// The recorder's blocks stay as they are. Rows that are out of order are also cut into days, so that
/// one day at a time can be merged.
fn split(block: Block, file: &LogFile) -> Vec<(Place, Block, Option<Intervals>)> {
    let (table, at) = (block.table, block.table.common());
    let (hosts, usual_host) = (&block.columns[at.host].names, Name::new(&file.host));
    let (mut span, mut above, mut is_in_order, mut is_dated) = (None, None, true, true);
    let mut intervals = Vec::new();
    for (period, rows) in block.intervals() {
        intervals.push((period.unwrap_or_default(), rows));
        (is_in_order, is_dated) = (is_in_order && above <= period, is_dated && period.is_some());
        (span, above) = (Period::around(span, period), period);
    }
    let place = |host: &Name, uuid: &Name, span, was_sorted| {
        let (host, uuid) = (host.or(&usual_host).clone(), uuid.clone());
        Place { table, host, uuid, span, was_sorted, is_adrift: false }
    };
    let (first, no_uuid) = (block.row(0).name_at(at.host), Name::default());
    let is_foreign = |host: &Name| file.is_another_tools() || host.or(&usual_host).is_empty();
    let is_one_host =
        hosts.len() == 1 || block.columns[at.host].codes.windows(2).all(|it| it[0] == it[1]);
    if is_in_order && is_dated && is_one_host && !is_foreign(first) {
        return vec![(place(first, &no_uuid, span, false), block, Some(intervals))];
    }

    let (mut groups, mut positions, mut above) = (Vec::new(), HashMap::default(), None);
    for (period, rows) in block.intervals() {
        let day = period.map(|period| period.start.div_euclid(DAY));
        for number in rows {
            let (row, host) = (block.row(number), block.row(number).name_at(at.host));
            let uuid = if is_foreign(host) && period.is_some() {
                row.name_at(at.gpu_uuid)
            } else {
                &no_uuid
            };
            let key = (host.id(), uuid.id(), day);
            let position = match above {
                Some((same, position)) if same == key => position,
                _ => *positions.entry(key).or_insert_with(|| {
                    groups.push((place(host, uuid, period, false), Vec::new(), period));
                    groups.len() - 1
                }),
            };
            let (place, rows, latest) = &mut groups[position];
            place.span = Period::around(place.span, period);
            place.was_sorted |= period < *latest;
            (*latest, above) = (period, Some((key, position)));
            rows.push(number);
        }
    }
    let piece = |(place, mut rows, _): (Place, Vec<usize>, _)| {
        if place.was_sorted {
            rows.sort_by_cached_key(|number| block.row(*number).period());
        }
        (place, block.pick(&rows), None)
    };
    groups.into_iter().map(piece).collect()
}

/// A piece in memory, with how far it has been cut into frames.
pub struct Loaded<'a> {
    pub source: Source<'a>,
    pub place: Place,
    pub block: Block,
    /// Those that no frame has taken.
    pub rest: Intervals,
}

impl<'a> Loaded<'a> {
    pub fn of(source: Source<'a>, place: Place, block: Block) -> Self {
        Self { source, place, rest: intervals_of(&block), block }
    }

    pub fn period_of(&self, row: usize) -> Period {
        self.block.row(row).period().unwrap_or_default()
    }
}
