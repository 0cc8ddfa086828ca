//! What `runs` and `hosts` would have on this machine.

use super::checks::HostStatsCheck;
use crate::analysis::interval::Interval;
use model::column::Cell;
use model::poll::Poll;
use model::rows::{HostRow, Row};
use model::text;

pub fn check(polls: &[Poll], exit_status: bool) -> HostStatsCheck {
    let (mut check, mut interval) =
        (HostStatsCheck { exit_status, ..Default::default() }, Interval::default());
    polls.iter().for_each(|poll| drop(interval.add_host(poll, None)));
    let rows = polls.last().map(|last| interval.close(last, "doctor")).unwrap_or_default();
    for run in rows.runs.iter().filter(|run| run.running == Some(1)) {
        *check.runs.entry(text::known(&run.ram_source).unwrap_or("unknown".into())).or_default() +=
            1;
    }
    for (row, column) in
        rows.hosts.iter().flat_map(|row| HostRow::COLUMNS.iter().map(move |it| (row, it)))
    {
        match (column.get)(row) {
            Cell::Unknown => {
                drop(check.empty_columns.insert(column.name, why_empty(column.name).into()))
            }
            _ => check.filled_columns.push(column.name),
        }
    }
    check
}

fn why_empty(column: &str) -> &'static str {
    match column.split('_').next() {
        _ if column.ends_with("_wait_s") => "no /proc/pressure: boot with psi=1",
        Some("disk") => "/sys shows no disk",
        Some("net") => "/sys shows no network card, as in a container",
        Some("infiniband") => "no port is up and readable",
        _ => "/proc does not give it",
    }
}
