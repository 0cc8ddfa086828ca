//! Gathers rows from each host's frames, and gives them back in time order across hosts.
//!
//! A host's rows come nearly in order, so they are kept as short sorted runs. The merge opens a run
//! only when its first row is due, and so holds about one run of each host.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::iter;

use anyhow::Result;
use model::block::{Block, BlockBuilder, Name, View};
use model::periods::DAY;
use model::rows::{Row, Table};

use super::resample::{Resampler, TimeBins};
use crate::frames::{Entry, Fold, Frame, Roster};
use crate::source::ColumnSet;
use crate::spool::{Kept, Spool};

const RUN_ROWS: usize = 256;

/// Which rows are gathered, and how.
pub struct Gathering<'a> {
    pub tables: &'a [Table],
    pub steps: Option<TimeBins>,
    /// Has the last word on each row, after any resampling.
    pub keeps: &'a (dyn Fn(View<'_>) -> bool + Sync),
    pub spool: Spool,
}

/// A row's end in microseconds, its host, and its GPU's index and UUID.
pub type Order = (Option<i64>, Name, Option<i64>, Name);

fn order_of(row: View<'_>) -> Order {
    let (table, at) = (row.table(), row.table().common());
    let (end, host) = (row.integer_at(at.end), row.name_at(at.host).clone());
    // Events of one instant, and rows without times, have only their file's order.
    if table.has_intervals() && end.is_some() {
        (end, host, row.integer_at(at.gpu_index), row.name_at(at.gpu_uuid).clone())
    } else {
        (end, host, None, Name::default())
    }
}

/// Some rows of one table, one host and one UTC day, in order.
pub struct Run {
    pub table: Table,
    /// Since the epoch. `None` for rows without dates.
    pub day: Option<i64>,
    pub host: Name,
    pub len: usize,
    first: Order,
    rows: Kept,
}

pub struct Runs<'a> {
    gathering: &'a Gathering<'a>,
    resampler: Option<Resampler>,
    /// By table: the day and the host of the run that is being made, and its rows.
    open: [((Option<i64>, Name), BlockBuilder); Table::COUNT],
    /// Each host's are in the order of their making.
    pub all: Vec<Run>,
    /// By table: how many chosen rows were not kept.
    pub left_out: [u64; Table::COUNT],
}

impl<'a> Runs<'a> {
    pub fn new(gathering: &'a Gathering<'a>) -> Self {
        let open = Table::ALL.map(|table| (Default::default(), BlockBuilder::new(table)));
        let resampler = gathering.steps.map(Resampler::new);
        Self { gathering, resampler, open, all: Vec::new(), left_out: Default::default() }
    }

    pub fn of(&self, table: Table) -> impl Iterator<Item = &Run> {
        self.all.iter().filter(move |run| run.table == table)
    }

    pub fn count(&self, table: Table) -> u64 {
        self.of(table).map(|run| run.len as u64).sum()
    }

    #[inline]
    fn push(&mut self, row: View<'_>) -> Result<()> {
        let table = row.table();
        if !self.gathering.tables.contains(&table) || !(self.gathering.keeps)(row) {
            self.left_out[table as usize] += 1;
            return Ok(());
        }
        let (day, host) =
            (row.period().map(|it| it.start.div_euclid(DAY)), row.name_at(table.common().host));
        let ((open_day, open_host), rows) = &self.open[table as usize];
        if (day, host) != (*open_day, open_host) || rows.rows() == RUN_ROWS {
            self.close(table)?;
            self.open[table as usize].0 = (day, host.clone());
        }
        self.open[table as usize].1.push_view(row);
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
            positions.sort_by_cached_key(|at| order_of(block.row(*at)));
            block = block.pick(&positions);
        }
        let (day, host, len, first) = (*day, host.clone(), block.len, order_of(block.row(0)));
        self.all.push(Run {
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
            blocks.iter().flat_map(Block::rows).try_for_each(|row| self.push(row))?;
        }
        Ok(())
    }
}

impl Fold for Runs<'_> {
    fn wanted(&self) -> ColumnSet {
        let Gathering { tables, steps, .. } = self.gathering;
        let wanted = tables.iter().copied().fold(ColumnSet::default(), ColumnSet::with_all);
        // Merged rows of the other tables take their GPU's times.
        let is_resampled = steps.is_some() && tables.iter().any(|table| table.has_intervals());
        if is_resampled { wanted.with_table(Table::Gpus) } else { wanted }
    }

    fn add(&mut self, frame: &Frame<'_>) -> Result<()> {
        for table in Table::ALL {
            let is_wanted = table == Table::Gpus || self.gathering.tables.contains(&table);
            for entry in
                frame.table(table).iter().filter(|entry: &&Entry<'_>| is_wanted && entry.is_chosen)
            {
                match &mut self.resampler {
                    Some(resampler) if table.has_intervals() => resampler.add(*entry)?,
                    _ => self.push(entry.row)?,
                }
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

/// The rows of some runs of `R`'s table, in order. Rows that tie keep the order of their runs.
pub fn merged<'a, R: Row>(runs: impl Iterator<Item = &'a Run>) -> impl Iterator<Item = Result<R>> {
    let mut waiting: Vec<_> = runs.enumerate().collect();
    waiting.sort_by_key(|(number, run)| Reverse((&run.first, *number)));
    // Each open run's next row, the run's number, and its slot in `open`.
    let (mut due, mut open, mut free) =
        (BinaryHeap::new(), Vec::<(Block, usize)>::new(), Vec::new());
    iter::from_fn(move || {
        let is_due = |due: &BinaryHeap<Reverse<(Order, usize, usize)>>, run: &Run| {
            due.peek().is_none_or(|Reverse((next, ..))| run.first <= *next)
        };
        while let Some((number, run)) = waiting.pop_if(|(_, run)| is_due(&due, run)) {
            let block = match run.rows.get() {
                Ok(block) => block,
                Err(error) => return Some(Err(error)),
            };
            let slot = free.pop().unwrap_or(open.len());
            open.splice(slot..open.len().min(slot + 1), [(block, 0)]);
            due.push(Reverse((run.first.clone(), number, slot)));
        }
        let Reverse((_, number, slot)) = due.pop()?;
        let (block, next) = &mut open[slot];
        let row = block.row(*next).to_row();
        *next += 1;
        if *next < block.len {
            due.push(Reverse((order_of(block.row(*next)), number, slot)));
        } else {
            free.push(slot);
        }
        Some(Ok(row))
    })
}
