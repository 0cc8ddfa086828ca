//! Reads a line of gpulogd's own tables.

use super::cell;
use super::split::Cuts;
use crate::model::column::Row;
use crate::model::filter::Filter;
use crate::model::fold::Wanted;

pub fn read<R: Row>(
    row: &mut R,
    line: &[u8],
    cuts: &Cuts,
    wanted: Wanted,
    filter: &Filter,
) -> bool {
    let mut columns = R::COLUMNS.iter().enumerate();
    cuts.len() == R::COLUMNS.len()
        && columns.all(|(at, column)| {
            let needed = wanted.has_column(R::TABLE, at) || filter.needs(column.name);
            !needed || cell::assign(row, column, cuts.raw(line, at)).is_some()
        })
}
