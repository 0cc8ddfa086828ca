//! Counts each GPU's time once where several files hold it, as when an export lies among the logs.
//!
//! The recorder's files come first, then other files in its columns, and then other tools' logs.
//! Within each of those, shorter rows come first. A row meets the better ones of its GPU and process:
//!
//! | The row | What becomes of it |
//! |---|---|
//! | Equals one in every column | It is a copy, unless most of its file's rivals differ: then the clock was set back |
//! | Is from the same file or dataset | It stays |
//! | Is the recorder's, or an export's whose GPU has no name but an index | It stays, since two such files can truly cover one time, unless it is a resampling of theirs |
//! | Names no GPU | It stays |
//! | Any other | It gives way for the time that they cover |

use std::cmp::Reverse;
use std::hash::BuildHasher;

use foldhash::{HashMap, HashSet};
use model::block::View;
use model::column::{Kind, Merge};
use model::periods::{HOUR, MINUTE, Period, Periods, SECOND};
use model::rows::{EventColumn, ProcessColumn, Table};

use super::hosts::{Reading, lock};
use super::piece::{Loaded, Source, Writer};
use crate::source::{ColumnSet, Logs};

/// A spreadsheet drops the milliseconds of a time.
const SLACK: i64 = SECOND;
/// Rows of this length or more are taken to be resampled, beside rows that are half as long.
const RESAMPLED_FROM: i64 = 5 * MINUTE;

/// Adds the columns that say what a row is about.
pub fn with_columns(wanted: ColumnSet) -> ColumnSet {
    wanted.with_positions(part_columns).with_common(|at| [at.duration, at.gpu_index])
}

/// The same, unless each table has only one source and no row can have a rival.
pub fn columns_for(logs: &Logs, wanted: ColumnSet) -> ColumnSet {
    let has_rivals = |table: Table| {
        let files = logs.holding(ColumnSet::of(&[table]));
        let source = |file: &crate::source::LogFile| match (&file.name, file.dataset()) {
            (None, None) => Err(file.path.clone()),
            (_, dataset) => Ok(dataset),
        };
        files.map(source).collect::<HashSet<_>>().len() > 1
    };
    let mut tables = Table::ALL.into_iter().filter(|table| wanted.has_table(*table));
    let has_suspects = !lock(&logs.suspects).is_empty();
    if has_suspects || tables.any(has_rivals) { with_columns(wanted) } else { wanted }
}

/// The columns that tell a row from the others of its GPU.
fn part_columns(table: Table) -> Vec<usize> {
    let (at, columns) = (table.common(), table.columns());
    match table {
        // The PID is all that every layout has.
        Table::Processes => vec![ProcessColumn::pid as usize],
        Table::Events => {
            [EventColumn::event, EventColumn::code, EventColumn::pid].map(|it| it as usize).into()
        }
        _ => (0..columns.len())
            .filter(|&it| columns[it].merge == Merge::Key && it != at.host && it != at.gpu_uuid)
            .collect(),
    }
}

/// Rewrites the pieces of one table so that no time is in two of them. It can be repeated.
pub fn leave_out(pieces: &mut [Loaded<'_>], reading: &Reading<'_>) {
    if !may_have_copies(pieces) {
        return;
    }
    let mut rows = Vec::new();
    for (number, piece) in pieces.iter().enumerate() {
        let Source { writer, is_damaged, lacks_columns, .. } = piece.source;
        for (at, step_s) in steps_of(piece) {
            let row = piece.block.row(at);
            let covered_s =
                row.number_at(row.table().common().duration).map(|it| it.round() as i64);
            let covered_s = Reverse(covered_s);
            rows.push((Rank { writer, is_damaged, step_s, covered_s, lacks_columns }, number, at));
        }
    }
    rows.sort_unstable();
    let mut better = BetterRows::new(pieces, reading);
    let mut fates = vec![Vec::new(); pieces.len()];
    for (_, number, at) in rows {
        fates[number].push((at, better.take(number, at)));
    }
    for (piece, fates) in pieces.iter_mut().zip(fates) {
        piece.place.was_sorted = false;
        let count = |fate: Fate| fates.iter().filter(|(_, its)| *its == fate).count();
        // A lost or an idle GPU's rows are the same the second time round, and its neighbours' are not.
        let was_set_back =
            piece.source.writer == Writer::Recorder && count(Fate::Differs) >= count(Fate::Copy);
        let (mut kept, mut is_changed) = (Vec::new(), false);
        for (at, fate) in fates {
            match fate {
                Fate::Copy if !was_set_back => is_changed = true,
                Fate::Cut(parts) => {
                    is_changed = true;
                    kept.extend(parts.into_iter().map(|(period, share)| (period, at, share)));
                }
                _ => kept.push((piece.period_of(at), at, 1.0)),
            }
        }
        if is_changed {
            rewrite(piece, kept, reading);
        }
    }
}

/// The best row is the least.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Rank {
    writer: Writer,
    is_damaged: bool,
    step_s: i64,
    covered_s: Reverse<Option<i64>>,
    lacks_columns: bool,
}

/// How a row stands to the better ones.
#[derive(Clone, PartialEq)]
enum Fate {
    Alone,
    /// One starts with it and has other values, and both stay.
    Differs,
    Copy,
    /// They leave these parts of it, each with its share of the row's sums.
    Cut(Vec<(Period, f64)>),
}

/// How fine each row is, in seconds. A bin that the logs filled only in part is as coarse as the
/// rows that it touches, so that the whole bin, from a later export, comes before it.
fn steps_of(piece: &Loaded<'_>) -> impl Iterator<Item = (usize, i64)> {
    piece.rest.iter().enumerate().flat_map(|(number, (own, rows))| {
        let mut step = own.millis();
        if piece.source.writer == Writer::Export {
            let others = [number.wrapping_sub(1), number + 1]
                .into_iter()
                .filter_map(|it| piece.rest.get(it));
            let touching = others.filter(|(other, _)| other.widened(SLACK).overlap(*own) > 0);
            step = step.max(touching.map(|(other, _)| other.millis()).min().unwrap_or(HOUR));
        }
        rows.clone().map(move |row| (row, (step + SECOND / 2) / SECOND))
    })
}

fn may_have_copies(pieces: &[Loaded<'_>]) -> bool {
    let has_rows = |piece: &&Loaded| piece.place.span.is_some() && !piece.rest.is_empty();
    let pieces: Vec<_> = pieces.iter().filter(has_rows).collect();
    pieces.iter().enumerate().any(|(number, one)| {
        one.place.was_sorted && one.source.writer != Writer::AnotherTool
            || pieces[..number].iter().any(|other| are_rivals(one, other))
    })
}

fn are_rivals(one: &Loaded<'_>, other: &Loaded<'_>) -> bool {
    let first = |piece: &Loaded| piece.rest[0].0;
    if one.source.number == other.source.number {
        // A file may have been joined to itself.
        let last = |piece: &Loaded| piece.rest[piece.rest.len() - 1].0;
        return one.source.writer != Writer::AnotherTool
            && first(one) < last(other)
            && first(other) < last(one);
    }
    let are_instants = first(one).millis() == 0 || first(other).millis() == 0;
    let slack = if are_instants && one.source.writer != other.source.writer { SLACK } else { 0 };
    let end = |piece: &Loaded| piece.place.span.map_or(0, |span| span.end) + slack;
    first(one) == first(other) || first(one).start < end(other) && first(other).start < end(one)
}

/// Keeps these parts of its rows, each with its share of the row's sums.
fn rewrite(piece: &mut Loaded<'_>, mut kept: Vec<(Period, usize, f64)>, reading: &Reading<'_>) {
    kept.sort_by_key(|(period, at, _)| (*period, *at));
    let mut block = piece.block.pick(&kept.iter().map(|(_, at, _)| *at).collect::<Vec<_>>());
    let (table, mut has_estimates) = (block.table, false);
    for (row, &(period, at, share)) in kept.iter().enumerate() {
        if period == piece.period_of(at) {
            continue;
        }
        has_estimates = true;
        for (cells, column) in block.columns.iter_mut().zip(table.columns()) {
            if let (Some(sum), Merge::Sum) = (cells.numbers.get_mut(row), column.merge) {
                *sum = if column.kind == Kind::Integer {
                    (*sum * share).round()
                } else {
                    *sum * share
                };
            }
        }
        block.columns[table.common().start].numbers[row] = period.start as f64 * 1e3;
        block.columns[table.common().end].numbers[row] = period.end as f64 * 1e3;
    }
    let (file, warnings) = (piece.source.file, &reading.logs.warnings);
    // An archive is meant to overlap the last few days' logs.
    if !file.is_parquet() {
        warnings.copy(&file.path);
    } else if has_estimates {
        let note = "finer rows cover some of its rows in part, and those keep an estimated share";
        warnings.note(&file.path, note.to_owned());
    }
    *piece = Loaded::of(piece.source, piece.place.clone(), block);
}

/// How a row names its GPU.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum GpuKey {
    Uuid(u64),
    Index(Option<i64>),
    /// In a row that has no UUID.
    OnlyIndex(i64),
}

/// A GPU and, if the row says, which of its processes, instances or events.
type Subject = (GpuKey, Option<u64>);

/// The rows that have been taken so far, which are all better than the next.
struct BetterRows<'p, 'a> {
    pieces: &'p [Loaded<'a>],
    reading: &'p Reading<'p>,
    part_columns: Vec<usize>,
    /// By piece: the length of its middle row.
    usual_lengths: Vec<i64>,
    /// The time that each piece covers.
    covered: HashMap<Subject, Vec<(usize, Periods)>>,
    /// Each row's piece and position, by its start.
    starts: HashMap<(Subject, i64), Vec<(usize, usize)>>,
}

impl<'p, 'a> BetterRows<'p, 'a> {
    fn new(pieces: &'p [Loaded<'a>], reading: &'p Reading<'p>) -> Self {
        let usual = |it: &Loaded| it.rest.get(it.rest.len() / 2).map_or(0, |it| it.0.millis());
        let (part_columns, usual_lengths) =
            (part_columns(pieces[0].block.table), pieces.iter().map(usual).collect());
        let (covered, starts) = Default::default();
        Self { pieces, reading, part_columns, usual_lengths, covered, starts }
    }

    fn take(&mut self, number: usize, at: usize) -> Fate {
        let piece = &self.pieces[number];
        if piece.place.span.is_none() {
            return Fate::Alone;
        }
        let (row, period) = (piece.block.row(at), piece.period_of(at));
        let common = row.table().common();
        let (uuid, index) = (row.name_at(common.gpu_uuid), row.integer_at(common.gpu_index));
        let part = self.part_of(row);
        let (own_key, other_key) = match uuid.is_empty() {
            true => (GpuKey::Index(index), index.map(GpuKey::OnlyIndex)),
            false => (GpuKey::Uuid(uuid.id()), index.map(|index| GpuKey::Index(Some(index)))),
        };
        let alike =
            self.starts.get(&((own_key, part), period.start)).map_or(&[][..], Vec::as_slice);
        if alike.iter().any(|&other| self.is_copy((number, at), other)) {
            return Fate::Copy;
        }
        let whole = if alike.is_empty() { Fate::Alone } else { Fate::Differs };

        let is_another_tools = piece.source.writer == Writer::AnotherTool;
        let by_index =
            index.filter(|_| is_another_tools && !uuid.is_empty()).map(GpuKey::OnlyIndex);
        let mut covered = Periods::default();
        for key in [Some(own_key), by_index].into_iter().flatten() {
            for (other, periods) in self.covered.get(&(key, part)).into_iter().flatten() {
                let starts_with_it = alike.iter().any(|(piece, _)| piece == other);
                if self.gives_way(number, *other, row, starts_with_it) {
                    periods.touching(period.widened(SLACK)).iter().for_each(|it| covered.add(*it));
                }
            }
        }
        let left = left_of(piece, row, period, &covered);
        if left.as_ref().is_none_or(|parts| !parts.is_empty()) {
            self.starts.entry(((own_key, part), period.start)).or_default().push((number, at));
            for key in [Some(own_key), other_key].into_iter().flatten() {
                for subject in [(key, part), (key, None)] {
                    let of_pieces = self.covered.entry(subject).or_default();
                    match of_pieces.iter_mut().find(|(other, _)| *other == number) {
                        Some((_, periods)) => periods.add_bridging(period, 0),
                        None => of_pieces.push((number, period.into())),
                    }
                }
            }
        }
        left.map_or(whole, Fate::Cut)
    }

    fn part_of(&self, row: View<'_>) -> Option<u64> {
        let mut part = None;
        for &position in &self.part_columns {
            let (name, number) = (row.name_at(position).id(), row.integer_at(position));
            if name != 0 || number.is_some() {
                part =
                    Some(foldhash::quality::FixedState::default().hash_one((part, name, number)));
            }
        }
        part
    }

    /// Whether a row of one piece gives way to the time that a better piece covers.
    fn gives_way(&self, own: usize, other: usize, row: View<'_>, starts_with_it: bool) -> bool {
        let (mine, theirs) = (&self.pieces[own], &self.pieces[other]);
        let (table, at) = (row.table(), row.table().common());
        let is_unnamed = row.name_at(at.gpu_uuid).is_empty() && mine.place.host.is_empty();
        match (mine.source.writer, theirs.source.writer) {
            _ if mine.source.is_with(&theirs.source) => false,
            (Writer::Recorder, _) => self.is_resampled(own, other, row, starts_with_it),
            (Writer::Export, Writer::Export) if is_unnamed && table.has_intervals() => {
                self.is_resampled(own, other, row, starts_with_it)
            }
            _ => !is_unnamed || row.integer_at(at.gpu_index).is_some() || !table.has_intervals(),
        }
    }

    /// Whether a row is a resampling of a better piece's, and so at least twice as long.
    fn is_resampled(&self, own: usize, other: usize, row: View<'_>, starts_with_it: bool) -> bool {
        let (mine, theirs) = (&self.pieces[own], &self.pieces[other]);
        let (length, shorter) = (self.usual_lengths[own], self.usual_lengths[other]);
        let [my_start, their_start] =
            [mine, theirs].map(|it| it.source.file.name.as_ref().map(|name| name.start));
        let is_derived = mine.source.writer == Writer::Export || my_start == their_start;
        (1..=length / 2).contains(&shorter)
            && (length >= RESAMPLED_FROM || starts_with_it && is_derived)
            && self.are_fully_read([own, other])
            && (mine.source.writer == Writer::Recorder || self.is_made_from(row, &theirs.source))
    }

    /// Whether the source's rows of the same time have each of its names and peaks. Nothing else
    /// tells a resampling from the log of another machine that has no name either.
    fn is_made_from(&self, row: View<'_>, source: &Source<'_>) -> bool {
        let (period, mut finer) = (row.period().unwrap_or_default(), Vec::new());
        for piece in self.pieces.iter().filter(|piece| piece.source.is_with(source)) {
            let first = piece.rest.partition_point(|(its, _)| its.end < period.start);
            let near = piece.rest[first..].iter().take_while(|(its, _)| its.start <= period.end);
            finer.extend(near.flat_map(|(_, rows)| rows.clone()).map(|at| piece.block.row(at)));
        }
        let (columns, at) = (row.table().columns(), row.table().common());
        let is_kept = |position: &usize| {
            columns[*position].merge == Merge::Max
                || [at.gpu_name, at.process_name].contains(position)
        };
        (0..columns.len())
            .filter(is_kept)
            .all(|position| finer.iter().any(|other| are_alike(row, *other, position)))
    }

    fn is_copy(&self, (own, own_at): (usize, usize), (other, other_at): (usize, usize)) -> bool {
        let (mine, theirs) = (&self.pieces[own], &self.pieces[other]);
        let (row, original) = (mine.block.row(own_at), theirs.block.row(other_at));
        let (table, period) = (row.table(), mine.period_of(own_at));
        // One file may well have two such events, or two such samples of a tool's.
        let may_repeat = period.millis() == 0 || row.name_at(table.common().gpu_uuid).is_empty();
        if mine.source.writer == Writer::AnotherTool
            || mine.source.is_with(&theirs.source) && may_repeat
        {
            return false;
        }
        let is_same = |position: usize| {
            !(mine.block.has_column(position) && theirs.block.has_column(position))
                || are_alike(row, original, position)
        };
        let is_surely_worse = self.gives_way(own, other, row, false);
        (0..table.columns().len()).all(is_same)
            && (is_surely_worse || self.are_fully_read([own, other]))
    }

    /// If they are not, they will be when the reading starts again. Whether two rows are the same
    /// must not depend on which columns the question needs.
    fn are_fully_read(&self, pieces: [usize; 2]) -> bool {
        let mut are_all = true;
        for Loaded { source, block, .. } in pieces.map(|number| &self.pieces[number]) {
            if !source.columns.has_all_of(block.table) {
                lock(&self.reading.suspects).insert(source.file.path.clone());
                are_all = false;
            }
        }
        are_all
    }
}

fn are_alike(one: View<'_>, other: View<'_>, position: usize) -> bool {
    // CSV has four decimals, and Parquet all.
    let rounded = |row: View<'_>| row.number_at(position).map(|it| (it * 1e4).round());
    one.name_at(position) == other.name_at(position) && rounded(one) == rounded(other)
}

/// What better rows leave of a row, as in [`Fate::Cut`], unless they leave it whole.
fn left_of(
    piece: &Loaded<'_>,
    row: View<'_>,
    period: Period,
    better: &Periods,
) -> Option<Vec<(Period, f64)>> {
    if period.millis() == 0 {
        return if better.is_empty() { None } else { Some(Vec::new()) };
    }
    // A resampled row reaches across any gap among the rows that it was made from.
    let own = period.part(row.number_at(row.table().common().duration), true).millis();
    let (covered, slack) = (better.millis_within(period), SLACK.min(own / 2));
    if covered <= slack {
        return None;
    }
    // Another tool's sample does not say for how much of its interval a process was there.
    let is_sample = piece.source.writer == Writer::AnotherTool && row.table() == Table::Processes;
    if covered + slack >= own || is_sample || piece.place.is_adrift {
        return Some(Vec::new());
    }
    // Its readings are taken to lie in the longest stretches that are left.
    let mut stretches: Vec<_> = Periods::from(period).without(better).iter().collect();
    stretches.sort_by_key(|stretch| Reverse(stretch.millis()));
    let (mut left, mut parts) = (own - covered, Vec::new());
    for stretch in stretches {
        let millis = left.min(stretch.millis());
        if millis > 0 {
            parts.push((stretch, millis as f64 / own as f64));
        }
        left -= millis;
    }
    Some(parts)
}
