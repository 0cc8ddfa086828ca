//! Reads one file's rows in order.

use std::marker::PhantomData;

use anyhow::{Context, Result};

use super::lines::Lines;
use super::split::Cuts;
use super::{LogFile, Logs, own, source};
use crate::model::column::Row;
use crate::model::file_name::Table;
use crate::model::filter::Filter;
use crate::model::fold::{AnyRow, Wanted};
use crate::model::rows::{EventRow, GpuRow, MigRow, ProcessRow};

/// The latest row of each table. Reusing them spares an allocation for each cell of text.
#[derive(Default)]
pub struct Latest {
    pub gpu: GpuRow,
    pub process: ProcessRow,
    pub mig: MigRow,
    pub event: EventRow,
}

impl Latest {
    pub fn of(&self, table: Table) -> AnyRow<'_> {
        match table {
            Table::Gpus => AnyRow::Gpu(&self.gpu),
            Table::Processes => AnyRow::Process(&self.process),
            Table::Mig => AnyRow::Mig(&self.mig),
            Table::Events => AnyRow::Event(&self.event),
        }
    }
}

/// A row of any of the four tables.
pub trait ReadRow: Row {
    fn from_any(row: AnyRow<'_>) -> Option<&Self>;
}

macro_rules! read_row {
    ($($row:ty: $variant:ident),+) => {$(
        impl ReadRow for $row {
            fn from_any(row: AnyRow<'_>) -> Option<&Self> {
                if let AnyRow::$variant(row) = row { Some(row) } else { None }
            }
        }
    )+};
}

read_row!(GpuRow: Gpu, ProcessRow: Process, MigRow: Mig, EventRow: Event);

/// It holds one descriptor and about 150 KiB.
pub struct Rows<'a, R>(FileReader<'a>, PhantomData<R>);

impl<'a, R: ReadRow> Rows<'a, R> {
    pub(super) fn new(reader: FileReader<'a>) -> Self {
        Self(reader, PhantomData)
    }

    /// The next row that passes the filter. The file's warning is given once it has ended.
    pub fn next_row(&mut self) -> Result<Option<&R>> {
        Ok(self.0.advance()?.and_then(|table| R::from_any(self.0.latest.of(table))))
    }
}

pub struct FileReader<'a> {
    logs: &'a Logs,
    file: LogFile,
    lines: Lines<'a>,
    cuts: Cuts,
    wanted: Wanted,
    filter: &'a Filter,
    latest: Latest,
}

impl<'a> FileReader<'a> {
    pub fn open(
        logs: &'a Logs,
        file: &LogFile,
        wanted: Wanted,
        filter: &'a Filter,
    ) -> Result<Self> {
        let raw = source::open(&file.path)?.context("the file is gone")?;
        let mut lines = Lines::new(source::text(raw, &logs.bytes_read));
        lines.advance()?;
        let (cuts, latest) = Default::default();
        Ok(Self { logs, file: file.clone(), lines, cuts, wanted, filter, latest })
    }

    pub fn for_each(mut self, mut visit: impl FnMut(AnyRow<'_>)) -> Result<()> {
        while let Some(table) = self.advance()? {
            visit(self.latest.of(table));
        }
        Ok(())
    }

    fn advance(&mut self) -> Result<Option<Table>> {
        let table = self.file.tables[0];
        while self.wanted.has_table(table) && self.lines.advance()? {
            let Self { lines, cuts, wanted, filter, latest, .. } = self;
            let line = lines.line();
            let whole = cuts.find(line, b',')
                && !lines.unterminated
                && match table {
                    Table::Gpus => own::read(&mut latest.gpu, line, cuts, *wanted, filter),
                    Table::Processes => own::read(&mut latest.process, line, cuts, *wanted, filter),
                    Table::Mig => own::read(&mut latest.mig, line, cuts, *wanted, filter),
                    Table::Events => own::read(&mut latest.event, line, cuts, *wanted, filter),
                };
            if !whole {
                lines.damage.add(lines.number, "not a whole row");
            } else if filter.accepts(latest.of(table)) {
                return Ok(Some(table));
            }
        }
        self.logs.warnings.damage(&self.file.path, &self.lines.damage);
        Ok(None)
    }
}
