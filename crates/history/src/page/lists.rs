//! Users, jobs, idle holders and events.

use chrono::{DateTime, Utc};
use maud::{Markup, html};

use super::Page;
use super::holders::Palette;
use super::table::{figures, prose, rows, table, text};
use crate::frames::NO_KEY;
use crate::plot::drawing::process_label;
use crate::report::prices::Bill;
use crate::report::print::grid::GridColumn;
use crate::report::totals::{By, Line};
use crate::words::counted;
use model::rows::{EventRow, UNKNOWN_USER};

/// Events whose message is about the GPU, although they may name a process.
const ABOUT_THE_GPU: [&str; 2] = ["xid", "ecc_error"];

pub fn users(page: &Page, palette: &Palette) -> Option<Markup> {
    let lines: Vec<_> = page.users.lines.iter().collect();
    let is_named = |line: &Line| !["", UNKNOWN_USER, &NO_KEY].contains(&line.labels.user());
    if !page.users.charged_lines().any(is_named) {
        return None;
    }
    let swatch = |line: &&Line| match line.uncharged {
        true => "empty".to_owned(),
        false => palette.class(line.labels.user()),
    };
    let mut columns = vec![text("User", &lines, |line| line.labels.user().to_owned())];
    columns.extend(shares(page, &lines));
    Some(table(columns, lines.len(), &lines.iter().map(swatch).collect::<Vec<_>>()))
}

pub fn jobs(page: &Page) -> Option<Markup> {
    let lines: Vec<_> =
        page.jobs.charged_lines().filter(|line| line.labels.job() != &**NO_KEY).collect();
    let mut columns = vec![
        text("Job", &lines, |line| line.labels.job().to_owned()),
        text("User", &lines, |line| line.labels.user().to_owned()),
    ];
    columns.extend(shares(page, &lines));
    table_unless_empty(columns, lines.len())
}

/// For other tools' logs, which know nothing else of who used a GPU.
pub fn processes(page: &Page) -> Option<Markup> {
    let owners = &page.overview.owners;
    if owners.by != [By::Process] {
        return None;
    }
    let lines: Vec<_> = owners.charged_lines().collect();
    let mut columns = process_columns(page, &lines);
    columns.extend(shares(page, &lines));
    table_unless_empty(columns, lines.len())
}

pub fn idle_holders(page: &Page) -> Option<Markup> {
    let lines: Vec<_> = page.overview.idle_holders.iter().collect();
    let mut columns = process_columns(page, &lines);
    columns.insert(2, figures("Idle GPU-hours", 1, &lines, |line| line.sums.idle.hours()));
    columns.push(text("Last idle", &lines, |line| time(page, line.sums.last_seen())));
    columns.push(figures("Peak MiB", 0, &lines, |line| line.sums.memory_mib.0));
    table_unless_empty(columns, lines.len())
}

pub fn events(page: &Page) -> Option<Markup> {
    let faults: Vec<_> = page.overview.faults.iter().collect();
    let mut grouped =
        event_columns(page, "Latest", &faults.iter().map(|f| &f.latest).collect::<Vec<_>>());
    grouped.insert(1, figures("Times", 0, &faults, |fault| Some(fault.count as f64)));
    let latest: Vec<_> = page.events.latest.iter().collect();
    if latest.is_empty() {
        return None;
    }
    Some(html! {
        @if faults.is_empty() {
            p.note { "No errors or warnings." }
        } @else {
            (table(grouped, faults.len(), &[]))
        }
        details {
            summary {
                @if page.events.count > latest.len() as u64 { "The latest " (latest.len()) " of " }
                (counted(page.events.count, "event")) ", routine ones included"
            }
            (rows(event_columns(page, "Time", &latest), usize::MAX, &[]))
        }
    })
}

fn table_unless_empty(columns: Vec<GridColumn>, count: usize) -> Option<Markup> {
    if count == 0 { None } else { Some(table(columns, count, &[])) }
}

fn event_columns(page: &Page, time_title: &str, events: &[&EventRow]) -> Vec<GridColumn> {
    // What is said of a process may quote its command line.
    let message = |event: &EventRow| {
        let of_process = event.event.starts_with("process_")
            || event.pid.is_some() && !ABOUT_THE_GPU.contains(&event.event.as_str());
        if of_process && !page.show_commands {
            let pid = event.pid.map(|pid| format!("PID {pid}")).unwrap_or_default();
            let parts = [&pid, &event.user, &event.job].map(String::as_str).into_iter();
            return parts.filter(|part| !part.is_empty()).collect::<Vec<_>>().join(", ");
        }
        event.message.clone()
    };
    vec![
        text("Event", events, |event| format!("{} {}", event.event, number(event.code))),
        text("Severity", events, |event| event.severity.clone()),
        text(time_title, events, |event| time(page, event.timestamp)),
        text("Host", events, |event| event.host.clone()),
        text("GPU", events, |event| number(event.gpu_index)),
        prose("Message", events, message),
    ]
}

fn process_columns(page: &Page, lines: &[&Line]) -> Vec<GridColumn> {
    let label = |Line { labels, .. }: &Line| {
        process_label(labels.process_name(), labels.command(), page.show_commands).to_owned()
    };
    vec![
        prose("Process", lines, label),
        text("User", lines, |line| line.labels.user().to_owned()),
        text("Host", lines, |line| line.labels.host().to_owned()),
        text("PID", lines, |line| number(line.labels.pid)),
    ]
}

pub fn shares(page: &Page, lines: &[&Line]) -> Vec<GridColumn> {
    let idle_share = |Line { sums, .. }: &Line| {
        // A share of the hours of which it is known.
        let decided = sums.hours()? - sums.undecided.hours().unwrap_or(0.0);
        if decided > 0.0 { Some(sums.idle.hours()? / decided * 100.0) } else { None }
    };
    let billed = |line: &Line| match page.prices.bill {
        Bill::Reserved => page.prices.billed_hours(&line.sums),
        Bill::Used => None,
    };
    vec![
        figures("GPU-hours", 1, lines, |line| line.sums.hours()),
        figures("Idle", 1, lines, |line| line.sums.idle.hours()),
        figures("Idle %", 0, lines, idle_share),
        figures("Reserved", 1, lines, |line| line.sums.reserved.hours()),
        figures("Unused", 1, lines, |line| line.sums.unused.hours()),
        figures("kWh", 1, lines, |line| line.sums.used.kwh()),
        figures("Peak MiB", 0, lines, |line| line.sums.memory_mib.0),
        figures("Billed GPU-hours", 1, lines, billed),
        figures("Cost", 2, lines, |line| page.prices.cost(&line.sums)),
    ]
}

fn number(value: Option<i64>) -> String {
    value.map(|value| value.to_string()).unwrap_or_default()
}

fn time(page: &Page, time: Option<DateTime<Utc>>) -> String {
    time.map(|time| page.zone.show(time)).unwrap_or_default()
}
