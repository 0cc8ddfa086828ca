//! What a total cost includes besides work, and what it leaves out.

use std::io::{self, Write};

use crate::report::prices::Bill;
use crate::report::print::grid::GridColumn;
use crate::report::totals::Totals;
use model::block::Name;
use model::text::{escape_controls, list_some};

const MOST_HOSTS_NAMED: usize = 5;

/// What follows a table in a terminal.
pub fn write_costs(out: &mut impl Write, totals: &Totals) -> io::Result<()> {
    if let Some(owed) = totals.owed().filter(|_| !totals.lines.is_empty()) {
        writeln!(out, "Owed: {owed:.2}")?;
    }
    cost_notes(totals).iter().try_for_each(|note| writeln!(out, "{note}"))
}

/// Whole sentences. None without a price.
pub fn cost_notes(totals: &Totals) -> Vec<String> {
    let (prices, mut notes) = (&totals.prices, Vec::new());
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
    notes.extend(on_the_logs(totals));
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

/// Why hosts have fewer hours than the range.
fn on_the_logs(Totals { span, zone, .. }: &Totals) -> impl Iterator<Item = String> {
    let of_host = |(host, amount): (&Name, f64)| {
        Some(format!("{} of {}", hours(Some(amount))?, escape_controls(host)))
    };
    let missing = span.missing().into_iter().map(|(host, lacked, _)| (host, lacked));
    let newcomers = span.newcomers.iter();
    let begun =
        newcomers.map(|(host, at)| format!("{} on {}", zone.show(*at), escape_controls(host)));
    let lists: [(_, Vec<_>); 3] = [
        ("GPU-hours without logs are billed to no one:", missing.filter_map(of_host).collect()),
        (
            "GPU-hours in which a GPU gave no readings:",
            span.unread().into_iter().filter_map(of_host).collect(),
        ),
        ("The logs begin only at", begun.collect()),
    ];
    let told = lists.into_iter().filter(|(_, hosts)| !hosts.is_empty());
    told.map(|(words, hosts)| {
        format!("{words} {}.", list_some(hosts.into_iter(), MOST_HOSTS_NAMED))
    })
}

/// As a table would show them. `None` if there are none.
fn hours(hours: Option<f64>) -> Option<String> {
    if hours <= Some(0.0) {
        return None;
    }
    Some(GridColumn::figures("", 1, [hours].into_iter()).cells.get(0).to_owned())
}
