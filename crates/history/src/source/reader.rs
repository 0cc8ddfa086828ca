//! Reads one file: here if it is as the recorder wrote it, and through `import` if not.

use std::sync::atomic::AtomicU64;

use anyhow::Result;

use super::file::{Form, LogFile, Part};
use super::open::cannot_read;
use super::outranked::RowSubject;
use super::parquet_rows::ParquetReading;
use super::recorded::{self, RecordedPart};
use super::sections::Section;
use super::warning::Warnings;
use crate::batch::{Batch, time_of_micros};
use crate::filter::Filter;
use crate::fold::{ColumnSet, Fold};
use crate::source::import::{self, Hints, ImportFile, Survey};
use crate::source::log_lines::Damage;
use model::rows::{AnyRow, Row, Table, with_row_type};

/// Finds out what a file holds whose name does not tell.
pub fn survey(file: &LogFile, hints: &Hints) -> Result<Survey> {
    let (mut survey, unwatched) = (Survey::default(), AtomicU64::new(0));
    let mut widen = |batch: &Batch| {
        each_row(batch, &mut |row| survey.include_row(row));
    };
    let (part, _) = read_recorded(file, &ColumnSet::times(), &unwatched, &mut widen)?;
    if part.is_whole {
        return Ok(Survey { tables: part.tables, ..survey });
    }
    survey_import(file, hints)
}

/// Visits every row. Damage is left for the reading that uses the rows to report.
pub fn read_quietly(
    file: &LogFile,
    hints: &Hints,
    columns: &ColumnSet,
    visit: &mut dyn FnMut(AnyRow<'_>),
) -> Result<()> {
    let reader = FileReader { hints, warnings: &Warnings::default(), progress: &AtomicU64::new(0) };
    reader.read(file, columns, &Filter::default(), visit)
}

/// What the reading of all files shares.
pub struct FileReader<'a> {
    pub hints: &'a Hints,
    pub warnings: &'a Warnings,
    /// Counts the bytes on disk.
    pub progress: &'a AtomicU64,
}

impl FileReader<'_> {
    /// [`Self::read`] into a fold, many rows at a time where the file and the fold allow it.
    pub fn fold(&self, file: &LogFile, filter: &Filter, fold: &mut dyn Fold) -> Result<()> {
        let wanted = fold.wanted();
        if file.outranked.is_some() || !filter.judges_alike_rows_alike() {
            return self.read(file, &wanted, filter, &mut |row| fold.add(row));
        }
        let columns = wanted.with_those(|_, name| filter.needs(name));
        let takes_all = filter.takes_all();
        let passes = |row: AnyRow<'_>| takes_all || filter.accepts(row);
        self.read_all(file, columns, filter, &mut |found| {
            if let Found::Batch(batch) = found
                && let Some(fold) = fold.as_batch_fold()
                && is_all_in_range(batch, filter)
            {
                return batch.each_alike(|rows| {
                    if with_row_type!(batch.table, R => passes(rows.first::<R>().as_any())) {
                        fold.add_alike(rows);
                    }
                });
            }
            found.each_row(&mut |row| {
                if passes(row) {
                    fold.add(row);
                }
            });
        })
    }

    /// Visits the wanted rows that pass the filter, then gives the file's warning.
    pub fn read(
        &self,
        file: &LogFile,
        wanted: &ColumnSet,
        filter: &Filter,
        visit: &mut dyn FnMut(AnyRow<'_>),
    ) -> Result<()> {
        let takes_all = filter.takes_all();
        let mut filtered = |row: AnyRow<'_>| {
            if takes_all || filter.accepts(row) {
                visit(row);
            }
        };
        let columns = wanted.with_those(|_, name| filter.needs(name));
        let Some(outranked) = &file.outranked else {
            return self
                .read_all(file, columns, filter, &mut |found| found.each_row(&mut filtered));
        };
        let mut has_estimates = false;
        let mut rest = |row: AnyRow<'_>| has_estimates |= outranked.visit_rest(row, &mut filtered);
        self.read_all(file, columns.with_those(RowSubject::needs), filter, &mut |found| {
            found.each_row(&mut rest)
        })?;
        if has_estimates && file.form != Form::Text {
            let note =
                "finer rows cover some of its rows in part, and those keep an estimated share";
            self.warnings.note(&file.path, note.to_owned());
        }
        Ok(())
    }

    /// `filter` only spares reading: rows that fail it may be offered too.
    fn read_all(
        &self,
        file: &LogFile,
        columns: ColumnSet,
        filter: &Filter,
        offer: &mut dyn FnMut(Found<'_>),
    ) -> Result<()> {
        // Files get joined, so one may have tables that are not wanted.
        let mut offer = |found: Found<'_>| {
            if columns.has_table(found.table()) {
                offer(found);
            }
        };
        if file.form != Form::Text {
            let reading = ParquetReading { columns: &columns, filter, warnings: self.warnings };
            return reading.read(file, self.progress, &mut |it| offer(Found::Batch(it)));
        }
        if let Some(recipe) = file.survey.as_ref().and_then(|survey| survey.recipe.as_ref()) {
            return self.import(file, recipe, columns, &mut |row| offer(Found::Row(row)));
        }
        let (part, damage) =
            read_recorded(file, &columns, self.progress, &mut |it| offer(Found::Batch(it)))?;
        if let Part::Lines(_, Section { presumed: Some(presumed), .. }) = &file.part
            && !presumed.test(&part, &damage)
        {
            // All will be read again.
            return Ok(());
        }
        if part.is_whole {
            self.warnings.damage(&file.path, file.offset(), damage);
            return Ok(());
        }
        let Some(recipe) = survey_import(file, self.hints)?.recipe else { return Ok(()) };
        let mut already_visited = part.rows;
        self.import(file, &recipe, columns, &mut |row| match already_visited {
            0 => offer(Found::Row(row)),
            _ => already_visited -= 1,
        })
    }

    fn import(
        &self,
        file: &LogFile,
        recipe: &import::Recipe,
        columns: ColumnSet,
        visit: &mut dyn FnMut(AnyRow<'_>),
    ) -> Result<()> {
        let open = || file.lines(self.progress);
        let (damage, notes) =
            import::read(&input(file, &open), self.hints, recipe, columns, visit)?;
        self.warnings.damage(&file.path, file.offset(), damage);
        notes.into_iter().for_each(|note| self.warnings.note(&file.path, note));
        Ok(())
    }
}

/// `import` gives single rows, and the other readers give batches.
#[derive(Clone, Copy)]
enum Found<'a> {
    Row(AnyRow<'a>),
    Batch(&'a Batch),
}

impl Found<'_> {
    fn table(self) -> Table {
        match self {
            Self::Row(row) => row.table(),
            Self::Batch(batch) => batch.table,
        }
    }

    fn each_row(self, visit: &mut dyn FnMut(AnyRow<'_>)) {
        match self {
            Self::Row(row) => visit(row),
            Self::Batch(batch) => each_row(batch, visit),
        }
    }
}

fn each_row(batch: &Batch, visit: &mut dyn FnMut(AnyRow<'_>)) {
    with_row_type!(batch.table, R => batch.each_row(|row: &R| visit(row.as_any())));
}

fn is_all_in_range(batch: &Batch, filter: &Filter) -> bool {
    let mut runs = batch.numbers(batch.table.start_column()).chunk_by(f64::eq);
    filter.range.is_all() || runs.all(|run| filter.range.contains(time_of_micros(run[0])))
}

fn read_recorded(
    file: &LogFile,
    columns: &ColumnSet,
    progress: &AtomicU64,
    visit: &mut dyn FnMut(&Batch),
) -> Result<(RecordedPart, Damage)> {
    let mut lines = file.lines(progress)?;
    let part = recorded::read(&mut lines, columns, visit);
    Ok((part.map_err(|error| cannot_read(&file.path, &error))?, lines.damage))
}

fn survey_import(file: &LogFile, hints: &Hints) -> Result<Survey> {
    let unwatched = AtomicU64::new(0);
    let open = || file.lines(&unwatched);
    import::survey(&input(file, &open), hints)
}

fn input<'a>(file: &'a LogFile, open: &'a import::OpenLines<'a>) -> ImportFile<'a> {
    let LogFile { path, name, named, host, .. } = file;
    ImportFile { path, name: name.as_ref(), named: *named, host, open }
}
