//! Cuts one host's pieces into frames.

use std::cmp::Reverse;
use std::ops::Range;

use anyhow::Result;
use model::block::{Cells, Name};
use model::periods::Period;
use model::rows::{ABSENT, GpuColumn, GpuRow, ProcessColumn, ReservationRow, Table};

use super::gaps::Gaps;
use super::hosts::{MoreColumns, Reading, lock};
use super::piece::{Loaded, Piece, Writer};
use super::stay::ChosenStays;
use super::{Accounts, Entry, Fold, Frame, Roster, WHOLE_HOST, copies};
use crate::filter::Filter;
use crate::source::ColumnSet;

/// Their rows share out the same time, so a long one keeps all that it overlaps in one frame.
const CHARGED_TABLES: [Table; 3] = [Table::Gpus, Table::Processes, Table::Reservations];

/// Far enough for memory to answer in time.
const ROWS_AHEAD: usize = 48;

/// With no more columns than this, the processor's own prefetching keeps up.
const FOLLOWED_COLUMNS: usize = 7;

pub struct Cutter<'a, 'r> {
    reading: &'r Reading<'a>,
    host: Name,
    /// By table.
    loaded: [Vec<Loaded<'a>>; Table::COUNT],
    roster: Roster,
    accounts: Accounts,
    /// Only where the filter chooses some rows by where its processes were.
    stays: Option<ChosenStays>,
    gaps: Gaps,
    /// By GPU: its model when the filter was last asked about it, and the answer.
    models: Vec<(Name, bool)>,
}

/// Twice the middle, which is whole.
#[inline]
fn middle(period: Period) -> i64 {
    period.start + period.end
}

impl<'a, 'r> Cutter<'a, 'r> {
    /// Adds what it takes to place and choose the `wanted` rows.
    pub fn with_columns(mut wanted: ColumnSet, filter: &Filter) -> ColumnSet {
        if follows_processes(wanted, filter) {
            wanted = ChosenStays::with_columns(wanted);
        }
        wanted = filter.processes.with_columns(wanted);
        if wanted.has_table(Table::Gpus) || !filter.models.is_empty() {
            wanted = wanted.with(&[GpuColumn::gpu_name]);
        }
        // A process's UUID is enough to find a GPU that has rows of its own. For any other GPU, the
        // reading starts again with the index.
        let has_uuids = wanted.has_table(Table::Gpus) && filter.gpus.is_empty();
        wanted.with_spare(&[ProcessColumn::gpu_index]).with_positions(|table| {
            let (at, is_spared) = (table.common(), has_uuids && table == Table::Processes);
            [at.host, at.gpu_uuid, if is_spared { ABSENT } else { at.gpu_index }]
        })
    }

    pub fn new(reading: &'r Reading<'a>, host: Name) -> Self {
        let filter = reading.logs.filter();
        Self {
            reading,
            loaded: Default::default(),
            roster: Roster::new(host.clone()),
            accounts: Accounts::new(&filter.account_map),
            stays: follows_processes(reading.columns, filter).then(ChosenStays::default),
            gaps: Gaps::default(),
            models: Vec::new(),
            host,
        }
    }

    /// Gives `fold` every frame that ends before `limit`, and takes from `pieces` those that start
    /// before it. Without a limit it takes them all.
    pub fn advance(
        &mut self,
        pieces: &mut Vec<Piece<'a>>,
        limit: Option<i64>,
        fold: &mut dyn Fold,
    ) -> Result<()> {
        let start = |piece: &Piece<'_>| piece.place.span.map_or(i64::MAX, |span| span.start);
        // The earliest is last, and pieces that start together keep their files' order.
        pieces.reverse();
        pieces.sort_by_key(|piece| Reverse(start(piece)));
        let end = limit.unwrap_or(i64::MAX);
        while let Some(first) = pieces.last().and_then(|piece| piece.place.span)
            && first.start < end
        {
            // Those that start about together are loaded together.
            let together = (first.start + first.millis() / 2 + 1).min(end);
            while let Some(piece) = pieces.pop_if(|piece| start(piece) < together) {
                self.load(piece)?;
            }
            self.cut(pieces.last().map_or(end, start).min(end), true, fold)?;
        }
        self.cut(end, true, fold)?;
        pieces.reverse();
        if limit.is_none() {
            pieces.drain(..).try_for_each(|undated| self.load(undated))?;
            self.cut(end, false, fold)?;
        }
        Ok(())
    }

    pub fn finish(self, fold: &mut dyn Fold) -> Result<()> {
        lock(&self.reading.gaps).extend(self.gaps.warnings(&self.host, self.reading.logs));
        fold.end(&self.roster)
    }

    fn load(&mut self, piece: Piece<'a>) -> Result<()> {
        let loaded = piece.load()?;
        let pods = loaded.block.columns.get(loaded.block.table.common().pod);
        if pods.is_some_and(|pods| pods.names.iter().any(|pod| !pod.is_empty()))
            && let Some(more) = Accounts::with_namespaces(self.reading.columns)
        {
            return Err(MoreColumns(more).into());
        }
        if loaded.block.table == Table::Gpus {
            self.roster.preview(&loaded.block, loaded.source.writer == Writer::AnotherTool);
            self.gaps.note_gpus(&loaded);
        }
        let of_table = &mut self.loaded[loaded.block.table as usize];
        let place = of_table.partition_point(|other| other.source.number <= loaded.source.number);
        of_table.insert(place, loaded);
        Ok(())
    }

    /// Gives `fold` every frame of the loaded rows that ends before `limit`.
    fn cut(&mut self, limit: i64, is_dated: bool, fold: &mut dyn Fold) -> Result<()> {
        let Self { reading, host, loaded, roster, accounts, stays, gaps, models } = self;
        loaded.iter_mut().for_each(|pieces| copies::leave_out(pieces, reading));
        let filter = reading.logs.filter();
        let (range, picks_processes) = (filter.range.in_millis(), filter.picks_processes());
        let mut cursors: Vec<Cursor> = loaded.iter().flatten().map(Cursor::of).collect();
        let mut tables: [Vec<Entry>; Table::COUNT] = Default::default();
        let mut has_rows = [false; Table::COUNT];
        while let Some(span) = next_span(&cursors).filter(|span| span.end < limit) {
            tables.iter_mut().for_each(Vec::clear);
            for cursor in &mut cursors {
                let Loaded { block, place, .. } = cursor.piece;
                while let Some((period, rows)) = cursor.next_within(span) {
                    if is_dated && !range.contains(&period.start) {
                        if block.table == Table::Gpus
                            && period.start < range.start
                            && period.end > range.start
                        {
                            let rows = rows.map(|at| block.row(at).typed::<GpuRow>());
                            let asked_for = rows.filter(|it| {
                                filter.accepts_gpu(it.gpu_index(), it.gpu_uuid())
                                    && filter.accepts_model(it.gpu_name())
                            });
                            asked_for.for_each(|row| fold.pass_over(row, period));
                        }
                    } else if block.table.has_intervals()
                        && filter.at.is_some_and(|at| !(period.start..period.end).contains(&at))
                    {
                        continue;
                    } else if place.is_adrift {
                        cursor.has_adrift_rows = true;
                    } else {
                        has_rows[block.table as usize] = true;
                        let entries = &mut tables[block.table as usize];
                        roster.place(cursor.piece, (period, rows), &mut cursor.gpus, entries);
                    }
                }
            }
            if roster.lacks_an_index {
                return Err(MoreColumns(reading.columns.with(&[ProcessColumn::gpu_index])).into());
            }
            for reservation in &tables[Table::Reservations as usize] {
                accounts.note(reservation.typed::<ReservationRow>());
            }
            tables[Table::Runs as usize].iter().for_each(|run| accounts.runs.note(run.typed()));
            let span = is_dated.then_some(span);
            if tables.iter().any(|entries| !entries.is_empty()) {
                gaps.add(
                    &Frame { host, span, roster, accounts, tables: &tables },
                    &reading.columns,
                );
            }
            if !filter.gpus.is_empty() {
                tables.iter_mut().for_each(|rows| rows.retain(|it| has_gpu(filter, it, roster)));
            }
            if !filter.models.is_empty() {
                keep_models(&mut tables, models, roster, filter);
            }
            if picks_processes {
                let owned = Table::ALL.iter().zip(&mut tables).filter(|(it, _)| it.has_owners());
                for entry in owned.flat_map(|(_, entries)| entries) {
                    entry.is_chosen = filter.processes.accepts(entry.row, accounts);
                }
            }
            if let Some(stays) = stays {
                stays.choose(&mut tables, is_dated, filter);
            }
            if tables.iter().any(|entries| !entries.is_empty()) {
                fold.add(&Frame { host, span, roster, accounts, tables: &tables })?;
            }
        }
        for table in Table::ALL.into_iter().filter(|table| has_rows[*table as usize]) {
            filter.tables_in_range[table as usize].set();
            filter.hosts.accept(|pattern| pattern.matches(host));
        }
        for cursor in cursors.iter().filter(|cursor| cursor.has_adrift_rows) {
            reading.logs.warnings.loss(&cursor.piece.source.file.path, ADRIFT.to_owned());
        }
        let nexts: Vec<_> = cursors.iter().map(|cursor| cursor.next).collect();
        loaded
            .iter_mut()
            .flatten()
            .zip(nexts)
            .for_each(|(piece, next)| drop(piece.rest.drain(..next)));
        loaded.iter_mut().for_each(|pieces| pieces.retain(|piece| !piece.rest.is_empty()));
        Ok(())
    }
}

const ADRIFT: &str = "left out rows that name no host and no time zone, since recorded GPUs have \
    the same UUIDs at other times within a day, and they may be those rows again: if it was written \
    in another zone, pass --timezone; to count them, read it by itself";

/// Whether some wanted rows are chosen by where the filter's processes were.
fn follows_processes(wanted: ColumnSet, filter: &Filter) -> bool {
    filter.picks_processes() && (filter.only_held || wanted.has_table(Table::Events))
}

fn has_gpu(filter: &Filter, entry: &Entry<'_>, roster: &Roster) -> bool {
    if entry.gpu == WHOLE_HOST {
        return true;
    }
    let (gpu, at) = (&roster[entry.gpu], entry.table().common());
    filter.accepts_gpu(entry.integer_at(at.gpu_index).or(gpu.index), &gpu.uuid)
}

/// Keeps the rows of the filter's models, and those of a whole host that has one.
fn keep_models(
    tables: &mut [Vec<Entry<'_>>],
    known: &mut Vec<(Name, bool)>,
    roster: &Roster,
    filter: &Filter,
) {
    known.resize(roster.gpus().len(), Default::default());
    for (gpu, known) in roster.gpus().iter().zip(known.iter_mut()) {
        if gpu.model != known.0 {
            *known = (gpu.model.clone(), filter.accepts_model(&gpu.model));
        }
    }
    let has_any = known.iter().any(|(_, is_accepted)| *is_accepted);
    for rows in tables {
        rows.retain(|row| if row.gpu == WHOLE_HOST { has_any } else { known[row.gpu].1 });
    }
}

struct Cursor<'l, 'a> {
    piece: &'l Loaded<'a>,
    table: Table,
    next: usize,
    /// See [`Roster::place`].
    gpus: Vec<Option<usize>>,
    /// The columns whose next rows are fetched into the cache ahead of the fold.
    columns: Vec<&'l Cells>,
    has_adrift_rows: bool,
}

impl<'l, 'a> Cursor<'l, 'a> {
    fn of(piece: &'l Loaded<'a>) -> Self {
        let (block, at) = (&piece.block, piece.block.table.common());
        let gpus = vec![None; block.columns.get(at.gpu_uuid).map_or(0, |uuids| uuids.names.len())];
        let is_read =
            |it: &usize| block.has_column(*it) && ![at.start, at.end, at.host].contains(it);
        let mut columns =
            Vec::from_iter((0..block.columns.len()).filter(is_read).map(|it| &block.columns[it]));
        if columns.len() <= FOLLOWED_COLUMNS {
            columns.clear();
        }
        Self { piece, table: piece.block.table, next: 0, gpus, columns, has_adrift_rows: false }
    }

    #[inline]
    fn rest(&self) -> &'l [(Period, Range<usize>)] {
        &self.piece.rest[self.next..]
    }

    /// A row belongs to the frame that holds its middle, so it does not matter that a spreadsheet
    /// has dropped its milliseconds. A longer row that is not charged, such as a second's activity
    /// among faster rows, comes with the first frame that it covers.
    #[inline]
    fn next_within(&mut self, span: Period) -> Option<(Period, Range<usize>)> {
        let next @ (period, _) = self.rest().first()?;
        let longest =
            if CHARGED_TABLES.contains(&self.table) { i64::MAX } else { span.millis().max(1) };
        if 2 * period.start + period.millis().min(longest) > 2 * span.end {
            return None;
        }
        self.next += 1;
        for column in &self.columns {
            let ahead = next.1.start + ROWS_AHEAD..next.1.end + ROWS_AHEAD;
            prefetch(&column.numbers, &ahead);
            prefetch(&column.codes, &ahead);
        }
        Some(next.clone())
    }
}

/// Has these rows brought into the processor's cache. A fold that reads across many columns would
/// otherwise wait for memory at each one in turn.
#[inline]
fn prefetch<T>(cells: &[T], rows: &Range<usize>) {
    const CACHE_LINE: usize = 64;
    let (mut at, end) = (rows.start, rows.end.min(cells.len()));
    while at < end {
        branches::prefetch_read_data::<_, 0>(&raw const cells[at]);
        at += CACHE_LINE / size_of::<T>();
    }
}

/// The interval of the next row of `gpus`. Before that, or where there is none, it is that of the
/// next row of another table, and at last the instant of the next event.
fn next_span(cursors: &[Cursor<'_, '_>]) -> Option<Period> {
    let (mut gpu, mut other, mut event) = (None, None, None);
    for cursor in cursors {
        let Some(&(period, _)) = cursor.rest().first() else { continue };
        let first: &mut Option<Period> = match cursor.table {
            Table::Gpus => &mut gpu,
            table if table.has_intervals() => &mut other,
            _ => &mut event,
        };
        *first = Some(first.map_or(period, |first| first.min(period)));
    }
    let mut span = match (gpu, other) {
        (Some(gpu), Some(other)) if middle(other) < 2 * gpu.start => {
            return Some(Period { end: other.end.min(gpu.start), ..other });
        }
        (None, None) => return event,
        _ => gpu.or(other)?,
    };
    let first_middle = middle(span);
    for cursor in cursors.iter().filter(|cursor| CHARGED_TABLES.contains(&cursor.table)) {
        for (period, _) in
            cursor.rest().iter().take_while(|(period, _)| 2 * period.start < first_middle)
        {
            span.end = span.end.max(period.end);
        }
    }
    Some(span)
}
