//! The first screen: what an administrator asks on Monday.

use std::io::{self, Write};

use unicode_width::UnicodeWidthStr;

use super::cost_notes::write_costs;
use super::grid::{self, GridColumn};
use super::table::{self, WIDEST_LABEL};
use crate::report::totals::{FaultCount, Line, Overview, Totals};
use model::throttle::Reasons;
use model::zone::Zone;

const WIDEST_MESSAGE: usize = 60;
const WIDEST_COMMAND: usize = 32;
const NARROWEST_TEXT: usize = 16;

#[derive(Clone, Copy)]
pub struct Screen {
    pub lines: usize,
    pub width: usize,
}

impl Screen {
    /// For a file or a pipe.
    pub const USUAL: Self = Self { lines: 40, width: 120 };
}

/// The most lines in each table.
#[derive(Clone, Copy)]
struct Lengths {
    /// Past this many GPUs, hosts are listed instead.
    gpus: usize,
    owners: usize,
    others: usize,
}

/// The first that fits is taken.
const LENGTHS: [Lengths; 7] = [
    Lengths { gpus: 16, owners: 8, others: 5 },
    Lengths { gpus: 16, owners: 6, others: 3 },
    Lengths { gpus: 8, owners: 6, others: 3 },
    Lengths { gpus: 8, owners: 5, others: 2 },
    Lengths { gpus: 4, owners: 5, others: 2 },
    Lengths { gpus: 4, owners: 3, others: 1 },
    Lengths { gpus: 1, owners: 2, others: 1 },
];

pub fn overview(overview: &Overview, screen: Screen, out: &mut impl Write) -> io::Result<()> {
    let (zone, mut text) = (overview.owners.zone, Vec::new());
    for lengths in LENGTHS {
        text.clear();
        totals(overview, lengths, &mut text)?;
        let room = Screen { lines: lengths.others, ..screen };
        idle(&overview.idle_holders, zone, room, &mut text)?;
        throttling(&overview.gpus, room.lines, &mut text)?;
        events(&overview.faults, zone, room, &mut text)?;
        let wrapped = |line: &str| line.width().div_ceil(screen.width).max(1);
        if String::from_utf8_lossy(&text).lines().map(wrapped).sum::<usize>() <= screen.lines {
            break;
        }
    }
    out.write_all(&text)
}

fn totals(overview: &Overview, most: Lengths, out: &mut impl Write) -> io::Result<()> {
    let Overview { gpus, hosts, owners, .. } = overview;
    writeln!(out, "{}", table::span(owners))?;
    if !gpus.lines.is_empty() {
        let by_host = gpus.lines.len() > most.gpus && hosts.lines.len() > 1;
        writeln!(out)?;
        table::lines(if by_host { hosts } else { gpus }, most.gpus, out)?;
    }
    if owners.lines.iter().any(|line| !line.uncharged) {
        writeln!(out)?;
        table::lines(owners, most.owners, out)?;
    }
    write_costs(out, owners)
}

fn heading(title: &str, count: usize, most: usize, out: &mut impl Write) -> io::Result<()> {
    if count <= most {
        return writeln!(out, "\n{title}");
    }
    writeln!(out, "\n{title} ({most} of {count})")
}

/// How wide a last column may be, after these.
fn room_after(columns: &[GridColumn], screen: Screen, widest: usize) -> usize {
    screen.width.saturating_sub(grid::width(columns)).clamp(NARROWEST_TEXT, widest)
}

fn number(value: Option<i64>) -> String {
    value.map(|value| value.to_string()).unwrap_or_default()
}

fn idle(holders: &[Line], zone: Zone, room: Screen, out: &mut impl Write) -> io::Result<()> {
    if holders.is_empty() {
        return Ok(());
    }
    let top = || holders.iter().take(room.lines);
    let last_idle =
        |line: &Line| line.sums.last_seen().map(|time| zone.show(time)).unwrap_or_default();
    writeln!(out, "\nLargest idle holders")?;
    let mut columns = vec![
        GridColumn::text("Host", WIDEST_LABEL, top().map(|line| line.labels.host())),
        GridColumn::text("PID", WIDEST_LABEL, top().map(|line| number(line.labels.pid))),
        GridColumn::text("User", WIDEST_LABEL, top().map(|line| line.labels.user())),
        GridColumn::figures("Idle GPU-hours", 1, top().map(|line| line.sums.idle.hours())),
        GridColumn::figures("MiB", 0, top().map(|line| line.sums.memory_mib.0)),
        GridColumn::text("Last idle", WIDEST_LABEL, top().map(last_idle)),
    ];
    let widest = room_after(&columns, room, WIDEST_COMMAND);
    columns.push(GridColumn::text("Command", widest, top().map(|line| line.labels.command())));
    grid::write(columns, out)
}

/// Running at the power limit under load is routine. The other reasons mean heat or a fault.
fn is_routine(reason: Reasons) -> bool {
    reason == Reasons::SW_POWER_CAP
}

fn hours_not_routine(line: &Line) -> f64 {
    let by_reason = Reasons::TIMED.into_iter().zip(line.sums.throttled_by_reason);
    by_reason
        .filter(|(reason, _)| !is_routine(*reason))
        .filter_map(|(_, seconds)| seconds.hours())
        .fold(0.0, f64::max)
}

fn throttling(gpus: &Totals, most: usize, out: &mut impl Write) -> io::Result<()> {
    let hours = |line: &Line| line.sums.throttled.hours().unwrap_or(0.0);
    let mut throttled: Vec<_> = gpus.lines.iter().filter(|line| hours(line) > 0.0).collect();
    if throttled.is_empty() {
        let known = gpus.total.throttled.hours().is_some();
        return if known { writeln!(out, "\nNo GPU was throttled.") } else { Ok(()) };
    }
    throttled.sort_by(|a, b| {
        hours_not_routine(b).total_cmp(&hours_not_routine(a)).then(hours(b).total_cmp(&hours(a)))
    });
    let top = || throttled.iter().take(most);
    let share = |line: &&Line| {
        line.sums.hours().filter(|all| *all > 0.0).map(|all| hours(line) / all * 100.0)
    };
    heading("Throttling", throttled.len(), most, out)?;
    let mut columns = vec![
        GridColumn::text("Host", WIDEST_LABEL, top().map(|line| line.labels.host())),
        GridColumn::text("GPU", WIDEST_LABEL, top().map(|line| number(line.labels.gpu_index))),
        GridColumn::figures("% of time", 1, top().map(share)),
    ];
    let mut reasons: Vec<_> = Reasons::TIMED.into_iter().enumerate().collect();
    reasons.sort_by_key(|(_, reason)| is_routine(*reason));
    for (position, reason) in reasons {
        let hours = || top().map(|line| line.sums.throttled_by_reason[position].hours());
        if hours().any(|hours| hours > Some(0.0)) {
            columns.push(GridColumn::figures(&format!("{reason} h"), 1, hours()));
        }
    }
    grid::write(columns, out)
}

fn events(faults: &[FaultCount], zone: Zone, room: Screen, out: &mut impl Write) -> io::Result<()> {
    if faults.is_empty() {
        return Ok(());
    }
    let top = || faults.iter().take(room.lines);
    let rows = || top().map(|fault| &fault.latest);
    heading("Errors and warnings", faults.len(), room.lines, out)?;
    let times = rows().map(|row| row.timestamp.map(|time| zone.show(time)).unwrap_or_default());
    let mut columns = vec![
        GridColumn::text("Latest", WIDEST_LABEL, times),
        GridColumn::text("Host", WIDEST_LABEL, rows().map(|row| &row.host)),
        GridColumn::text("GPU", WIDEST_LABEL, rows().map(|row| number(row.gpu_index))),
        GridColumn::figures("Times", 0, top().map(|fault| Some(fault.count as f64))),
        GridColumn::text("Severity", WIDEST_LABEL, rows().map(|row| &row.severity)),
        GridColumn::text(
            "Event",
            WIDEST_LABEL,
            rows().map(|row| format!("{} {}", row.event, number(row.code))),
        ),
    ];
    let widest = room_after(&columns, room, WIDEST_MESSAGE);
    columns.push(GridColumn::text("Message", widest, rows().map(|row| &row.message)));
    grid::write(columns, out)?;
    if faults.len() > room.lines || rows().any(|row| row.message.chars().count() > widest) {
        writeln!(out, "`gpulogd events --severity warning` lists them all, in full.")?;
    }
    Ok(())
}
