//! The figures at the top of the page.

use maud::{Markup, html};

use super::Page;
use super::usage::HoursByUse;
use crate::report::print::cost_notes;
use crate::report::totals::Totals;
use crate::words::{UNKNOWN, counted, figure, grouped, percent};

/// How the GPU-hours divide. `None` is unknown.
#[derive(Default)]
struct KnownHours {
    used: Option<f64>,
    idle: Option<f64>,
    /// Held, but with no telling whether it was used or idle.
    undecided: Option<f64>,
    free: Option<f64>,
}

impl KnownHours {
    /// `None` if the logs do not say who held the GPUs.
    fn of(page: &Page) -> Option<Self> {
        let total = &page.users.total;
        let hours = |uncharged| {
            let lines = page.users.lines.iter().filter(move |line| line.uncharged == uncharged);
            lines.filter_map(|line| line.sums.hours()).reduce(|sum, hours| sum + hours)
        };
        let mut split = Self::default();
        if !page.overview.gpus.of_processes {
            split.free = Some(hours(true).unwrap_or(0.0));
        }
        if !lists_processes(page) {
            if page.may_have_had_processes || total.hours().is_none() {
                return None;
            }
            return Some(Self { used: Some(0.0), idle: Some(0.0), ..split });
        }
        let held = hours(false)?;
        let Some(idle) = total.idle.hours() else {
            return Some(Self { undecided: Some(held), ..split });
        };
        split.undecided = total.undecided.hours().filter(|hours| *hours > 0.0);
        let used = (held - idle - split.undecided.unwrap_or(0.0)).max(0.0);
        Some(Self { used: Some(used), idle: Some(idle), ..split })
    }
}

fn lists_processes(page: &Page) -> bool {
    page.users.lines.iter().any(|line| !line.uncharged)
}

pub fn headline(page: &Page) -> Markup {
    let (users, gpus) = (page.users, &page.overview.gpus.total);
    let (all, whole_gpus) = (users.total.hours(), !page.overview.gpus.of_processes);
    let split = KnownHours::of(page);
    let knows_holders = split.is_some();
    let KnownHours { used, idle, undecided, free } = split.unwrap_or_default();
    let of_all = |part: Option<f64>| match percent(part, all) {
        Some(share) => format!("{share} of the time"),
        None if part.is_some() => String::new(),
        None if whole_gpus => "not in these logs".to_owned(),
        None => "left out by the filter".to_owned(),
    };
    let (reserved_hours, unused_hours) = (users.total.reserved.hours(), users.total.unused.hours());
    let (unused_and_vacant, free) = match (unused_hours, free) {
        // Where someone else used a reserved GPU, that use has been counted already.
        (Some(unused), Some(vacant)) => {
            (Some(unused.min(vacant)), Some((vacant - unused).max(0.0)))
        }
        as_they_are => as_they_are,
    };
    html! {
        section #headline {
            dl.figures.many[reserved_hours.is_some() || page.hourly.is_some()] {
                @if whole_gpus && !lists_processes(page) && !knows_holders {
                    (tile("Recorded", "", gpus.hours(), "GPU-h", "holders are not in these logs"))
                    (tile("Utilization", "", gpus.util_pct.value(), "%", "mean"))
                    (tile("Memory", "", gpus.memory_mib.0.map(|mib| mib / 1024.0), "GiB", "peak on one GPU"))
                } @else {
                    @if used.is_some() || undecided.is_none() {
                        (tile("Used", "used", used, "GPU-h", &of_all(used)))
                    }
                    @if undecided.is_some() {
                        @let detail = format!("{}, used or idle", of_all(undecided));
                        (tile("Held", "held", undecided, "GPU-h", &detail))
                    }
                    (tile("Held idle", "held-idle", idle, "GPU-h", &of_all(idle)))
                    @if let Some(reserved) = reserved_hours {
                        @let detail = format!("of {} reserved", figure(reserved));
                        (tile("Reserved, unused", "unused", unused_hours, "GPU-h", &detail))
                    }
                    @let title = if unused_hours.is_some() { "Free" } else { "No process" };
                    (tile(title, "empty", free, "GPU-h", &of_all(free)))
                }
                @if let Some(hourly) = page.hourly { (peak_gpus(hourly)) }
                (energy(page))
                (tile("Throttled", "", gpus.throttled.hours(), "GPU-h", &of_all(gpus.throttled.hours())))
                (errors(page))
            }
            @if all > Some(0.0) && knows_holders {
                .split { (HoursByUse([used, undecided, idle, unused_and_vacant, free].map(|it| it.unwrap_or(0.0))).bar()) }
            }
            @if let Some(cost) = page.prices.cost(&users.total) {
                @let amount = |cost: f64| grouped(&format!("{cost:.2}"));
                @if let Some(owed) = users.owed() {
                    p.total { "Owed at the prices given: " b { (amount(owed)) } @if cost > owed + 0.005 { ", of a total cost of " (amount(cost)) } }
                } @else {
                    p.total { "Cost at the prices given: " b { (amount(cost)) } }
                }
                p.note { (cost_notes(users).join(" ")) }
            }
        }
    }
}

fn peak_gpus(hourly: &Totals) -> Markup {
    html! {
        @if let Some(peak) = hourly.total.gpus_in_use.0 {
            div {
                dt { "Peak in use" }
                dd { b { (grouped(&peak.to_string())) } " GPUs" small { "of " (grouped(&hourly.span.gpus.to_string())) } }
            }
        }
    }
}

fn tile(title: &str, swatch: &str, value: Option<f64>, unit: &str, detail: &str) -> Markup {
    html! {
        div {
            dt { @if !swatch.is_empty() { i class=(swatch) {} } (title) }
            dd {
                @match value {
                    Some(value) => { b { (figure(value)) } " " (unit) }
                    None => b { (UNKNOWN) },
                }
                small { (detail) }
            }
        }
    }
}

fn energy(page: &Page) -> Markup {
    let kwh = page.users.total.used.kwh();
    let (scale, unit) = if kwh < Some(0.1) { (1000.0, "Wh") } else { (1.0, "kWh") };
    let detail = match (kwh, page.overview.gpus.total.power_w.value()) {
        (None, _) => "not in these logs".to_owned(),
        (_, Some(watts)) => format!("mean {watts:.0}\u{a0}W per GPU"),
        _ => String::new(),
    };
    tile("Energy", "", kwh.map(|kwh| kwh * scale), unit, &detail)
}

fn errors(page: &Page) -> Markup {
    let count = |severity| -> u64 {
        let faults = page.overview.faults.iter().filter(|fault| fault.latest.severity == severity);
        faults.map(|fault| fault.count).sum()
    };
    let errors = count("error");
    html! {
        div {
            dt { "Errors" }
            dd {
                @if page.has_events {
                    b.bad[errors > 0] { (grouped(&errors.to_string())) }
                    small { "and " (counted(count("warning"), "warning")) }
                } @else {
                    b { (UNKNOWN) } small { "not in these logs" }
                }
            }
        }
    }
}
