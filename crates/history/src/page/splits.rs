//! The hours by model and by account, as bars above a table.

use maud::{Markup, html};

use super::Page;
use super::lists::shares;
use super::table::{figures, table, text};
use super::usage::HoursByUse;
use crate::frames::NO_KEY;
use crate::report::totals::Line;
use crate::words::{figure, shortened};

const MOST_BARS: usize = 10;

pub fn models(page: &Page) -> Option<Markup> {
    let models = page.models;
    let lines: Vec<_> = models.lines.iter().collect();
    if lines.is_empty() || lines.len() == 1 && page.hourly.is_none() {
        return None;
    }
    let mut columns = vec![text("Model", &lines, |line| line.labels.model().to_owned())];
    if models.of_processes {
        columns.extend(shares(page, &lines));
        return Some(table(columns, lines.len(), &[]));
    }
    let count = |line: &Line| {
        let gpus = page.overview.gpus.lines.iter();
        let count = gpus.filter(|gpu| gpu.labels.gpu_name() == line.labels.model()).count();
        if count > 0 { Some(count as f64) } else { None }
    };
    columns.extend([
        figures("GPUs", 0, &lines, count),
        figures("Peak in use", 0, &lines, |line| line.sums.gpus_in_use.0),
        figures("Held GPU-hours", 1, &lines, |line| line.sums.held.hours()),
        figures("Idle", 1, &lines, |line| line.sums.idle.hours()),
        figures("Reserved, unused", 1, &lines, |line| line.sums.unused.hours()),
        figures("Util %", 0, &lines, |line| line.sums.util_pct.value()),
        figures("kWh", 1, &lines, |line| line.sums.used.kwh()),
        figures("Cost", 2, &lines, |line| page.prices.cost(&line.sums)),
    ]);
    let hours = lines.iter().map(|it| (it.labels.model(), HoursByUse::of_gpus(&it.sums)));
    Some(html! {
        @if models.total.held.hours().is_some() { (bars(hours.collect())) }
        (table(columns, lines.len(), &[]))
        @if page.prices.is_set() { p.note { "A model's cost includes its unused time." } }
    })
}

pub fn accounts(page: &Page) -> Option<Markup> {
    let lines: Vec<_> = page.accounts?.lines.iter().collect();
    let charged = || lines.iter().filter(|line| !line.uncharged);
    if charged().all(|line| line.labels.account() == &**NO_KEY) {
        return None;
    }
    let mut columns = vec![text("Account", &lines, |line| line.labels.account().to_owned())];
    columns.extend(shares(page, &lines));
    let hours = charged().map(|it| (it.labels.account(), HoursByUse::of_processes(&it.sums)));
    Some(html! {
        (bars(hours.collect()))
        (table(columns, lines.len(), &[]))
        @if charged().any(|line| line.labels.account() == &**NO_KEY) {
            p.note { (&**NO_KEY) " is work for which neither the scheduler nor --account-map names an account." }
        }
    })
}

/// The longest first.
fn bars(mut rows: Vec<(&str, HoursByUse)>) -> Markup {
    rows.retain(|(_, hours)| hours.total() > 0.0);
    rows.sort_by(|a, b| b.1.total().total_cmp(&a.1.total()));
    rows.truncate(MOST_BARS);
    let mut all = HoursByUse::default();
    rows.iter().for_each(|(_, hours)| all.add(*hours));
    html! {
        (all.legend(html! {}))
        .bars {
            @for (name, hours) in &rows {
                span { (shortened(name, 48)) }
                div { .split style=(format!("width:{:.1}%", hours.total() / rows[0].1.total() * 100.0)) { (hours.bar()) } }
                small { (figure(hours.total())) "\u{a0}GPU-h" }
            }
        }
    }
}
