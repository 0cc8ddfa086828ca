//! A workbook: a summary sheet, then a sheet for each table.

mod bill;
mod sheet;
mod summary;

use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{Result, anyhow};
use rust_xlsxwriter::XlsxError;

pub use self::bill::BillContents;
use crate::panics;
use crate::report::totals::Totals;
use model::rows::Row;
use model::zone::Zone;

/// A sheet's rows, the heading included.
pub const SHEET_ROWS: usize = 1_048_576;

pub struct Workbook {
    book: rust_xlsxwriter::Workbook,
    scratch: PathBuf,
    zone: Zone,
    sheets: Vec<Sheet>,
}

struct Sheet {
    name: String,
    rows: u32,
    /// The sheet that was full.
    continues: Option<String>,
}

impl Workbook {
    /// Rows wait in `scratch`, in files that have no names.
    pub fn new(scratch: &Path, zone: Zone) -> Result<Self> {
        let mut book = rust_xlsxwriter::Workbook::new();
        book.set_tempdir(scratch)?.add_worksheet().set_name("summary")?;
        Ok(Self { book, scratch: scratch.to_owned(), zone, sheets: Vec::new() })
    }

    /// Takes as many sheets as the rows need.
    pub fn add_table<R: Row>(&mut self, rows: impl Iterator<Item = Result<R>>) -> Result<()> {
        self.add_sheets_of(SHEET_ROWS - 1, rows)
    }

    fn add_sheets_of<R: Row>(
        &mut self,
        most: usize,
        rows: impl Iterator<Item = Result<R>>,
    ) -> Result<()> {
        let mut rows = rows.peekable();
        let (mut name, mut continues) = (R::TABLE.name().to_owned(), None);
        for next in 2.. {
            let sheet = self.book.add_worksheet_with_constant_memory()?.set_name(&name)?;
            let fill = || sheet::fill(sheet, rows.by_ref().take(most), self.zone);
            let count = surviving_a_full_disk(&self.scratch, fill)?;
            self.sheets.push(Sheet { name: name.clone(), rows: count, continues });
            if rows.peek().is_none() {
                break;
            }
            (continues, name) = (Some(name), format!("{} ({next})", R::TABLE.name()));
        }
        Ok(())
    }

    /// A sentence for each sheet that was full.
    pub fn overflows(&self) -> impl Iterator<Item = String> {
        self.sheets.iter().filter_map(|Sheet { name, continues, .. }| {
            let full = continues.as_ref()?;
            Some(format!("a sheet holds 1,048,576 rows, so \"{full}\" continues on \"{name}\""))
        })
    }

    /// The summary sheet shows each of `totals` that has lines.
    pub fn finish(mut self, totals: &[Totals], out: &mut (dyn Write + Send)) -> Result<()> {
        summary::fill(self.book.worksheet_from_index(0)?, totals, &self.sheets, self.zone)?;
        self.save(out)
    }

    fn save(mut self, out: &mut (dyn Write + Send)) -> Result<()> {
        let save = || match self.book.save_to_writer(out) {
            Err(XlsxError::IoError(error)) => Err(error.into()),
            saved => Ok(saved?),
        };
        surviving_a_full_disk(&self.scratch, save)
    }
}

/// rust_xlsxwriter panics when it cannot write its temporary files.
fn surviving_a_full_disk<T>(scratch: &Path, work: impl FnOnce() -> Result<T>) -> Result<T> {
    panics::caught(work).map_err(|cause| {
        let scratch = scratch.display();
        anyhow!(
            "cannot keep the sheets in {scratch} (set TMPDIR to a directory with room): {cause}"
        )
    })?
}

#[cfg(test)]
mod tests {
    use super::*;
    use model::rows::MigRow;

    #[test]
    fn a_table_continues_only_when_a_row_is_left_over() {
        let scratch = tempfile::tempdir().unwrap();
        for (rows, expected) in [(0, &[0][..]), (3, &[3]), (4, &[3, 1]), (7, &[3, 3, 1])] {
            let mut workbook = Workbook::new(scratch.path(), Zone::UTC).unwrap();
            workbook.add_sheets_of(3, (0..rows).map(|_| Ok(MigRow::default()))).unwrap();
            assert_eq!(workbook.sheets.iter().map(|s| s.rows).collect::<Vec<_>>(), expected);
            assert_eq!(workbook.overflows().count(), expected.len() - 1);
        }
    }
}
