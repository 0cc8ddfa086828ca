//! Gathers rows from each host's frames, which come nearly in order, as short sorted chunks.

use std::cmp::Ordering;
use std::collections::HashSet;
use std::path::Path;

use anyhow::Result;
use model::block::{BlockBuilder, NO_NAME, Name, View};
use model::periods::DAY;
use model::rows::Table;

use super::resample::{Resampler, TimeBins};
use crate::frames::{Fold, Frame, Roster};
use crate::source::{ColumnSet, LogFile, Logs};
use crate::spool::{Kept, Spool};

/// Long chunks are quicker, but a merge holds one of each host.
const SHORTEST_CHUNK: usize = 256;
pub const LONGEST_CHUNK: usize = 2048;
const ROWS_IN_A_MERGE: usize = 1 << 16;

/// Which rows are gathered, and how.
pub struct Gathering<'a> {
    pub tables: &'a [Table],
    pub steps: Option<TimeBins>,
    /// Has the last word on each row, after any resampling.
    pub keeps: &'a (dyn Fn(View<'_>) -> bool + Sync),
    /// Read only so that the reading can judge them.
    pub checked: ColumnSet,
    pub chunk_rows: usize,
    pub spool: Spool,
}

impl<'a> Gathering<'a> {
    /// Of every row of these tables, to be merged across hosts. They wait in `scratch`.
    pub fn new(tables: &'a [Table], logs: &Logs, scratch: &Path) -> Self {
        let hosts: Option<HashSet<_>> =
            logs.files_to_read().iter().map(LogFile::only_host).collect();
        let share = hosts.map_or(0, |hosts| ROWS_IN_A_MERGE / hosts.len().max(1));
        Self {
            tables,
            steps: None,
            keeps: &|_| true,
            checked: ColumnSet::default(),
            chunk_rows: share.clamp(SHORTEST_CHUNK, LONGEST_CHUNK),
            spool: Spool::packed_in(scratch),
        }
    }

    /// The whole of its tables.
    pub fn columns(&self) -> ColumnSet {
        self.tables.iter().copied().fold(ColumnSet::default(), ColumnSet::with_all)
    }
}

/// A row's end in microseconds, its host, and its GPU's index and UUID.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Order(Option<i64>, Name, Option<i64>, Name);

impl Order {
    pub fn of(row: View<'_>) -> Self {
        let (end, host, index, uuid) = order_of(row);
        Self(end, host.clone(), index, uuid.clone())
    }

    pub fn compared_with(&self, row: View<'_>) -> Ordering {
        (self.0, &self.1, self.2, &self.3).cmp(&order_of(row))
    }
}

fn order_of(row: View<'_>) -> (Option<i64>, &Name, Option<i64>, &Name) {
    let (table, at) = (row.table(), row.table().common());
    let (end, host) = (row.integer_at(at.end), row.name_at(at.host));
    // Events of one instant, and rows without times, have only their file's order.
    if table.has_intervals() && end.is_some() {
        (end, host, row.integer_at(at.gpu_index), row.name_at(at.gpu_uuid))
    } else {
        (end, host, None, &NO_NAME)
    }
}

/// Some rows of one table, one host and one UTC day, in order.
pub struct Chunk {
    pub table: Table,
    /// Since the epoch. `None` for rows without dates.
    pub day: Option<i64>,
    pub host: Name,
    pub len: usize,
    pub(super) first: Order,
    pub(super) rows: Kept,
}

pub struct Chunks<'a> {
    gathering: &'a Gathering<'a>,
    resampler: Option<Resampler>,
    /// By table: the day and the host of the chunk that is being made, and its rows.
    open: [((Option<i64>, Name), BlockBuilder); Table::COUNT],
    /// Each host's are in the order of their making.
    pub all: Vec<Chunk>,
    /// By table: how many chosen rows were not kept.
    pub left_out: [u64; Table::COUNT],
}

impl<'a> Chunks<'a> {
    pub fn new(gathering: &'a Gathering<'a>) -> Self {
        let open = Table::ALL.map(|table| (Default::default(), BlockBuilder::new(table)));
        let resampler = gathering.steps.map(Resampler::new);
        Self { gathering, resampler, open, all: Vec::new(), left_out: Default::default() }
    }

    pub fn of(&self, table: Table) -> impl Iterator<Item = &Chunk> {
        self.all.iter().filter(move |chunk| chunk.table == table)
    }

    pub fn count(&self, table: Table) -> u64 {
        self.of(table).map(|chunk| chunk.len as u64).sum()
    }

    fn push<'v>(&mut self, table: Table, rows: impl Iterator<Item = View<'v>>) -> Result<()> {
        let Gathering { tables, keeps, chunk_rows, .. } = self.gathering;
        let mut rows: Vec<_> = rows.collect();
        let chosen = rows.len();
        rows.retain(|row| tables.contains(&table) && keeps(*row));
        self.left_out[table as usize] += (chosen - rows.len()) as u64;
        let place = |row: &View<'v>| {
            (row.period().map(|it| it.start.div_euclid(DAY)), row.name_at(table.common().host))
        };
        for rows in rows.chunk_by(|a, b| place(a) == place(b)).flat_map(|it| it.chunks(*chunk_rows))
        {
            let ((day, host), (open, block)) = (place(&rows[0]), &self.open[table as usize]);
            if (day, host) != (open.0, &open.1) || block.rows() + rows.len() > *chunk_rows {
                self.close(table)?;
                self.open[table as usize].0 = (day, host.clone());
            }
            self.open[table as usize].1.push_views(rows);
        }
        Ok(())
    }

    fn close(&mut self, table: Table) -> Result<()> {
        let ((day, host), rows) = &mut self.open[table as usize];
        if rows.rows() == 0 {
            return Ok(());
        }
        let mut block = rows.take();
        if !block.rows().map(order_of).is_sorted() {
            let mut positions: Vec<_> = (0..block.len).collect();
            positions.sort_by_key(|at| order_of(block.row(*at)));
            block = block.pick(&positions);
        }
        let (day, host, len, first) = (*day, host.clone(), block.len, Order::of(block.row(0)));
        self.all.push(Chunk {
            table,
            day,
            host,
            len,
            first,
            rows: self.gathering.spool.keep(block)?,
        });
        Ok(())
    }

    /// Takes the resampled rows that are complete by `now`, or else all.
    fn push_resampled(&mut self, now: Option<i64>) -> Result<()> {
        while let Some(blocks) = self.resampler.as_mut().and_then(|it| it.take_bin(now)) {
            blocks.iter().try_for_each(|block| self.push(block.table, block.rows()))?;
        }
        Ok(())
    }
}

impl Fold for Chunks<'_> {
    fn wanted(&self) -> ColumnSet {
        let Gathering { tables, steps, checked, .. } = self.gathering;
        let wanted = self.gathering.columns().and(*checked);
        // Merged rows of the other tables take their GPU's times.
        let is_resampled = steps.is_some() && tables.iter().any(|table| table.has_intervals());
        if is_resampled { wanted.with_table(Table::Gpus) } else { wanted }
    }

    fn add(&mut self, frame: &Frame<'_>) -> Result<()> {
        for table in Table::ALL {
            let is_wanted = table == Table::Gpus || self.gathering.tables.contains(&table);
            let mut chosen = frame.table(table).iter().filter(|entry| entry.is_chosen);
            match &mut self.resampler {
                _ if !is_wanted => {}
                Some(resampler) if table.has_intervals() => {
                    chosen.try_for_each(|entry| resampler.add(*entry))?
                }
                _ => self.push(table, chosen.map(|entry| entry.row))?,
            }
        }
        self.push_resampled(frame.span.map(|span| span.start))
    }

    fn end(&mut self, _: &Roster) -> Result<()> {
        self.push_resampled(None)?;
        Table::ALL.into_iter().try_for_each(|table| self.close(table))
    }

    fn merge(&mut self, other: Self) -> Result<()> {
        self.all.extend(other.all);
        self.left_out.iter_mut().zip(other.left_out).for_each(|(own, more)| *own += more);
        Ok(())
    }
}
