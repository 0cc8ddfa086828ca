//! A table, with figures rounded as `report` rounds them.

use maud::{Markup, html};

use crate::report::print::grid::{self, GridColumn};
use crate::words::{UNKNOWN, grouped};

/// The rest are a click away.
const FIRST_ROWS: usize = 10;
const MOST_ROWS: usize = 200;

/// In characters. A longer cell wraps.
const WIDEST_LABEL: usize = 32;
const WIDEST_PROSE: usize = 400;

fn listed<'a, T>(items: &[&'a T]) -> impl Iterator<Item = &'a T> {
    items.iter().copied().take(MOST_ROWS)
}

pub fn text<T>(title: &str, items: &[&T], cell: impl Fn(&T) -> String) -> GridColumn {
    GridColumn::text(title, 2 * WIDEST_LABEL, listed(items).map(cell))
}

pub fn prose<T>(title: &str, items: &[&T], cell: impl Fn(&T) -> String) -> GridColumn {
    GridColumn::text(title, WIDEST_PROSE, listed(items).map(cell))
}

pub fn figures<T>(
    title: &str,
    decimals: usize,
    items: &[&T],
    value: impl Fn(&T) -> Option<f64>,
) -> GridColumn {
    GridColumn::figures(title, decimals, listed(items).map(value))
}

/// `count` is how many rows there would be if none were left out.
pub fn table(columns: Vec<GridColumn>, count: usize, swatches: &[String]) -> Markup {
    // Hiding a row or two would save nothing.
    let first = if count > FIRST_ROWS + 2 { FIRST_ROWS } else { count };
    html! {
        .table {
            (rows(columns, first, swatches))
            @if count > first {
                details {
                    summary {
                        @if count > MOST_ROWS { "Show the first " (MOST_ROWS) " of " } @else { "Show all " }
                        (grouped(&count.to_string()))
                    }
                }
            }
        }
    }
}

/// Leaves out columns in which nothing is known. `swatches` are classes for the first cells.
pub fn rows(mut columns: Vec<GridColumn>, first: usize, swatches: &[String]) -> Markup {
    columns.retain(|column| !column.is_unknown());
    let count = columns.first().map_or(0, |column| column.cells.iter().len());
    html! {
        .scroll tabindex="0" {
            table {
                thead { tr { @for column in &columns { th.number[column.right_aligned].cost[is_cost(column)] { (column.title) } } } }
                tbody {
                    @for row in 0..count {
                        tr.more[row >= first] {
                            @for (position, column) in columns.iter().enumerate() {
                                (cell(column, row, if position == 0 { swatches.get(row) } else { None }))
                            }
                        }
                    }
                }
            }
        }
    }
}

/// It stays in view while a narrow table scrolls.
fn is_cost(column: &GridColumn) -> bool {
    column.title == "Cost"
}

fn cell(column: &GridColumn, row: usize, swatch: Option<&String>) -> Markup {
    let text = column.cells.get(row);
    let class = match text {
        _ if is_cost(column) => Some("number cost"),
        _ if column.right_aligned => Some("number"),
        "error" if column.title == "Severity" => Some("bad"),
        _ if text.len() > WIDEST_LABEL => Some("text"),
        _ => None,
    };
    html! {
        td class=[class] {
            @if let Some(swatch) = swatch { i class=(swatch) {} }
            @match text {
                grid::UNKNOWN => (UNKNOWN),
                _ if column.right_aligned => (grouped(text)),
                _ => (text),
            }
        }
    }
}
