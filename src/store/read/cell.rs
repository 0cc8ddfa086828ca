//! Reads one cell.

use super::split::unquote;
use crate::model::column::{Cell, Column, Kind};
use crate::model::text::strip_formula_guard;

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum DateOrder {
    /// Day first
    Dmy,
    /// Month first
    Mdy,
}

pub fn assign<R>(row: &mut R, column: &Column<R>, raw: &[u8]) -> Option<()> {
    let text = unquote(raw);
    let cell = match column.kind {
        _ if text.is_empty() => Cell::Unknown,
        Kind::Time => Cell::Time(text.parse().ok()?),
        Kind::Integer => Cell::Integer(text.parse().ok()?),
        Kind::Decimal => Cell::Decimal(fast_float2::parse(&*text).ok()?),
        Kind::Text | Kind::FreeText => Cell::Text(strip_formula_guard(&text)),
    };
    (column.set)(row, cell);
    Some(())
}
