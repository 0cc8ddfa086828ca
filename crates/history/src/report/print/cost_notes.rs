//! What a total cost includes besides work.

use crate::report::prices::{Bill, Prices};
use crate::report::print::grid::GridColumn;
use crate::report::totals::Totals;

/// Whole sentences. None without a price.
pub fn cost_notes(totals: &Totals, prices: &Prices) -> Vec<String> {
    let mut notes = Vec::new();
    if !prices.is_set() || totals.lines.is_empty() {
        return notes;
    }
    let is_reserved = prices.bill == Bill::Reserved;
    let vacant = &totals.uncharged;
    if !totals.of_processes {
        notes.push("The total cost includes unused time, in which no process ran.".to_owned());
    } else if let Some(hours) = hours(prices.billed_hours(vacant)) {
        let cost = prices.cost(vacant).map_or(String::new(), |cost| format!("{cost:.2} for "));
        let state = if is_reserved { "no one reserved" } else { "no process held" };
        notes.push(format!("The total cost includes {cost}{hours} unused GPU-hours that {state}."));
    }
    if !is_reserved {
        return notes;
    }
    if let Some(hours) = hours(totals.total.unused.hours()) {
        notes.push(format!(
            "Holders are billed for {hours} GPU-hours that they reserved and left unused."
        ));
    }
    if let Some(hours) = hours(totals.total.down.hours()) {
        notes.push(format!(
            "Holders are billed for {hours} reserved GPU-hours in which the GPU was down."
        ));
    }
    notes
}

/// As a table would show them. `None` if there are none.
fn hours(hours: Option<f64>) -> Option<String> {
    if hours <= Some(0.0) {
        return None;
    }
    Some(GridColumn::figures("", 1, [hours].into_iter()).cells.get(0).to_owned())
}
