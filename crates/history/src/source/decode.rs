//! Reads one file into blocks, whatever its form.

use std::io::Read;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use anyhow::Result;
use model::block::{Block, BlockBuilder};
use model::rows::{AnyRow, Table, with_row};
use rayon::prelude::*;

use super::columns::ColumnSet;
use super::file::LogFile;
use super::import::{self, Hints, Survey};
use super::log_lines::{Damage, LogLines};
use super::open::{self, Counted, ReadAt};
use super::parquet::{self, ParquetFile, RowGroupReader};
use super::recorded;
use super::warning::Warnings;
use crate::filter::Filter;

/// Of a file that goes through `import`.
const BLOCK_ROWS: usize = 8192;

/// What the reading of all files shares.
pub struct Decoder<'a> {
    pub hints: &'a Hints,
    /// It only spares reading: rows that fail it may be given too.
    pub filter: &'a Filter,
    pub warnings: &'a Warnings,
    /// Counts the bytes on disk.
    pub progress: &'a AtomicU64,
}

/// What was kept of a file's blocks, in their order.
pub struct Decoded<T> {
    pub kept: Vec<T>,
    /// Whether it is Parquet that is damaged, or that lacks some wanted column.
    pub is_damaged: bool,
    pub lacks_columns: bool,
}

impl<T> From<Vec<T>> for Decoded<T> {
    fn from(kept: Vec<T>) -> Self {
        Self { kept, is_damaged: false, lacks_columns: false }
    }
}

impl Decoder<'_> {
    /// Passes each block through `keep`, on any core, and notes what is amiss in the file.
    pub fn read<T: Send>(
        &self,
        file: &LogFile,
        wanted: &ColumnSet,
        keep: &(impl Fn(Block) -> Result<T> + Sync),
    ) -> Result<Decoded<T>> {
        if file.is_parquet() {
            return self.read_parquet(file, wanted, keep);
        }
        if let Some(survey) = &file.survey {
            return Ok(self.import(file, survey, wanted, keep)?.into());
        }
        if let Some(kept) = self.read_recorded(file, wanted, keep)? {
            return Ok(kept.into());
        }
        Ok(self.import(file, &import::survey(file, self.hints)?, wanted, keep)?.into())
    }

    /// `None` if some line is not as the recorder writes them.
    fn read_recorded<T: Send>(
        &self,
        file: &LogFile,
        wanted: &ColumnSet,
        keep: &(impl Fn(Block) -> Result<T> + Sync),
    ) -> Result<Option<Vec<T>>> {
        let Some(opened) = file.open()? else { return Ok(Some(Vec::new())) };
        let read = |text: Box<dyn Read + '_>, is_start: bool| {
            let (mut lines, mut kept) = (LogLines::new(text), Vec::new());
            let mut visit = |block| keep(block).map(|it| kept.push(it));
            let tables = recorded::read(&mut lines, is_start, wanted, &mut visit);
            let tables = tables.map_err(|error| match error.downcast() {
                Ok(error) => open::cannot_read(&file.path, &error),
                Err(error) => error,
            })?;
            anyhow::Ok(tables.map(|tables| (kept, tables, lines.number - 1, lines.damage)))
        };
        let parts: Result<Option<Vec<_>>> = match recorded::sections(&opened, file.size) {
            Some(sections) => (sections.into_par_iter())
                .map(|bytes| {
                    let raw = ReadAt::new(&opened, bytes.start).take(bytes.end - bytes.start);
                    read(Box::new(Counted { raw, progress: self.progress }), bytes.start == 0)
                })
                .collect(),
            None => read(file.text(&opened, self.progress)?, true).map(|it| Some(vec![it?])),
        };
        let Some(parts) = parts? else { return Ok(None) };
        let (mut all, mut tables, mut damage) = (Vec::new(), Vec::new(), Damage::default());
        let mut lines_before = 0;
        for (kept, its_tables, lines, its_damage) in parts {
            all.extend(kept);
            tables.extend(its_tables);
            damage.merge(its_damage.after(lines_before));
            lines_before += lines;
        }
        file.learn_tables(tables);
        self.warnings.damage(&file.path, &damage);
        Ok(Some(all))
    }

    fn import<T>(
        &self,
        file: &LogFile,
        survey: &Survey,
        wanted: &ColumnSet,
        keep: &impl Fn(Block) -> Result<T>,
    ) -> Result<Vec<T>> {
        let (mut builders, mut kept) = (Table::ALL.map(BlockBuilder::new), Vec::new());
        let mut visit = |row: AnyRow<'_>| {
            let (table, builder) = (row.table(), &mut builders[row.table() as usize]);
            if wanted.has_table(table) {
                with_row!(row, row => builder.push_row(row, |at| wanted.uses_column(table, at)));
            }
            if builder.rows() == BLOCK_ROWS {
                kept.push(keep(builder.take()));
            }
        };
        import::read(self, file, survey, *wanted, &mut visit)?;
        kept.extend(builders.iter_mut().filter(|it| it.rows() > 0).map(|it| keep(it.take())));
        file.learn_tables(survey.tables.clone());
        kept.into_iter().collect()
    }

    fn read_parquet<T: Send>(
        &self,
        file: &LogFile,
        wanted: &ColumnSet,
        keep: &(impl Fn(Block) -> Result<T> + Sync),
    ) -> Result<Decoded<T>> {
        let mut all = Decoded::from(Vec::new());
        let Some(parquet) = parquet::open(file, self.warnings)? else { return Ok(all) };
        let read = |group| {
            self.progress.fetch_add(parquet.size_of(group), Relaxed);
            if !wanted.has_table(parquet.table) || !parquet.may_pass(group, self.filter) {
                return Ok(Vec::new().into());
            }
            self.read_row_group(file, &parquet, group, wanted, keep)
        };
        let groups = (0..parquet.row_groups()).into_par_iter().map(read);
        for group in groups.collect::<Result<Vec<Decoded<T>>>>()? {
            all.kept.extend(group.kept);
            all.is_damaged |= group.is_damaged;
            all.lacks_columns |= group.lacks_columns;
        }
        Ok(all)
    }

    fn read_row_group<T>(
        &self,
        file: &LogFile,
        parquet: &ParquetFile,
        group: usize,
        wanted: &ColumnSet,
        keep: &impl Fn(Block) -> Result<T>,
    ) -> Result<Decoded<T>> {
        let mut kept = Vec::new();
        let mut read = || {
            let mut reader = RowGroupReader::new(parquet, group, wanted)?;
            while let Some(block) = reader.next_block()? {
                kept.extend((block.len > 0).then(|| keep(block)));
            }
            anyhow::Ok(reader)
        };
        let which = format!("row group {} of {}", group + 1, parquet.row_groups());
        let (loss, missing) = match read() {
            Err(error) => (Some(format!("some or all of {which} is lost ({error:#})")), Vec::new()),
            Ok(reader) => {
                let loss = reader.impossible.map(|(count, column)| {
                    let rows = if count == 1 { "row" } else { "rows" };
                    format!("skipped {count} damaged {rows} in {which} (an impossible {column})")
                });
                (loss, reader.missing)
            }
        };
        let (is_damaged, lacks_columns) = (loss.is_some(), !missing.is_empty());
        if let Some(loss) = loss {
            self.warnings.loss(&file.path, loss);
        }
        if lacks_columns {
            self.warnings.note(&file.path, format!("missing columns: {}", missing.join(", ")));
        }
        Ok(Decoded { kept: kept.into_iter().collect::<Result<_>>()?, is_damaged, lacks_columns })
    }
}

/// Whether every line of a text is as the recorder writes them. If so, its tables are then known.
pub fn is_as_recorded(file: &LogFile) -> Result<bool> {
    let (hints, filter, warnings, progress) = &Default::default();
    let decoder = Decoder { hints, filter, warnings, progress };
    Ok(decoder.read_recorded(file, &ColumnSet::default(), &|_| Ok(()))?.is_some())
}
