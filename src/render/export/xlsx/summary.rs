//! The workbook's first sheet.

use anyhow::Result;
use rust_xlsxwriter::{Format, FormatAlign, Worksheet};

use super::Sheet;
use super::sheet::{heading, put};
use crate::model::column::Cell;
use crate::model::zone::Zone;

pub fn fill(sheet: &mut Worksheet, sheets: &[Sheet], zone: Zone) -> Result<()> {
    sheet.write_string(0, 0, format!("Times are in {zone}."))?;
    for (column, name) in (0..).zip(["sheet", "rows", "note"]) {
        sheet.write_string_with_format(2, column, name, &heading())?;
    }
    let count = Format::new().set_num_format("#,##0").set_align(FormatAlign::Right);
    for (row, Sheet { name, rows, continues }) in (3..).zip(sheets) {
        put(sheet, (row, 0), Cell::Text(name), None, zone)?;
        put(sheet, (row, 1), Cell::Integer((*rows).into()), Some(&count), zone)?;
        if let Some(full) = continues {
            sheet.write_string(row, 2, format!("continues \"{full}\", which is full"))?;
        }
    }
    Ok(())
}
