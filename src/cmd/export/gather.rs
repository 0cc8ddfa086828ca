//! Reads the logs into a sorter, by way of resampling if that is asked for.

use std::path::Path;

use anyhow::{Error, Result, ensure};

use super::order::Ordered;
use super::plan::ExportPlan;
use history::export::resample::{self, GpuTimes, TimeBins, gpu_identity};
use history::fold::{ColumnSet, Fold};
use history::sort::{Key, RowSorter};
use model::column::{Cell, Field};
use model::rows::{AnyRow, GpuRow, Row, Table, with_row, with_row_type};

pub fn wanted(plan: &ExportPlan) -> ColumnSet {
    let written = plan.tables.iter().copied().fold(ColumnSet::default(), ColumnSet::with_all);
    if plan.steps.is_some() && plan.tables.iter().any(|table| table.has_intervals()) {
        // Merged rows of the other tables take their GPU's times.
        return written.with::<GpuRow>(&["host", "gpu_index", "gpu_uuid"]);
    }
    written
}

/// Where rows wait until all have been read.
pub struct Gathered<'a> {
    ordered: Ordered<'a>,
    /// Rows to resample: by bin and GPU, then by table, subject and time.
    binned: Option<(TimeBins, RowSorter)>,
    wanted: ColumnSet,
}

impl<'a> Gathered<'a> {
    pub fn new(plan: &'a ExportPlan, scratch: &Path) -> Self {
        let binned = plan.steps.map(|steps| (steps, RowSorter::new(scratch)));
        Self { ordered: Ordered::new(plan, scratch), binned, wanted: wanted(plan) }
    }

    pub fn feeder(&self) -> Feeder<'_> {
        Feeder { gathered: self, key: Key::default(), failure: None }
    }

    fn push(&self, key: &mut Key, row: AnyRow<'_>) -> Result<()> {
        let (steps, binned) = match &self.binned {
            Some(binned) if row.table().has_intervals() => binned,
            _ => return self.ordered.push(key, row),
        };
        let place = row.place();
        let bin = place.start.or(place.end).map(|start| steps.start_of(start));
        ensure!(bin.is_some(), "cannot resample a log that has no times: leave out --resample");
        key.push([bin.cell()]).push(gpu_identity(place)).end_group();
        key.push([Cell::Integer(row.table() as i64)]);
        with_row!(row, row => key.push(resample::identity(row)));
        binned.push(key.push([place.end.cell(), place.start.cell()]), row)
    }

    pub fn resampled(self) -> Result<Ordered<'a>> {
        let Self { ordered, binned, .. } = self;
        let Some((_, binned)) = binned else { return Ok(ordered) };
        let (mut rows, key) = (binned.finish()?, &mut Key::default());
        while let Some(group) = rows.next_group() {
            let mut times = GpuTimes::default();
            let gpus = rows.take::<GpuRow>(&group);
            let gpus = gpus.inspect(|gpu| gpu.iter().for_each(|gpu| times.include(gpu)));
            for gpu in resample::merge(gpus) {
                ordered.push(key, AnyRow::Gpu(&gpu?))?;
            }
            const { assert!(Table::Gpus as usize == 0, "gpus must be sorted first") };
            for table in &Table::ALL[1..] {
                with_row_type!(table, R => {
                    for row in resample::merge(rows.take::<R>(&group)) {
                        ordered.push(key, times.align(row?).as_any())?;
                    }
                });
            }
        }
        Ok(ordered)
    }
}

/// One core's way into the shared sorters.
pub struct Feeder<'a> {
    gathered: &'a Gathered<'a>,
    key: Key,
    failure: Option<Error>,
}

impl Feeder<'_> {
    pub fn finish(self) -> Result<()> {
        self.failure.map_or(Ok(()), Err)
    }
}

impl Fold for Feeder<'_> {
    fn wanted(&self) -> ColumnSet {
        self.gathered.wanted
    }

    fn add(&mut self, row: AnyRow<'_>) {
        if self.failure.is_none() {
            self.failure = self.gathered.push(&mut self.key, row).err();
        }
    }

    fn merge(&mut self, other: Self) {
        self.failure = self.failure.take().or(other.failure);
    }
}
