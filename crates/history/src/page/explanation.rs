//! An explanation as a page to attach to a ticket.

use maud::{Markup, html};

use super::axis::Axis;
use super::chart;
use super::document::document;
use super::holders::{fault_legend, marks};
use super::table::rows;
use crate::explain::print::entries::{Entry, by_user, entries};
use crate::explain::print::phrases;
use crate::explain::print::tables::{
    event_columns, neighbour_columns, neighbours_title, shown_events, shown_gpus,
};
use crate::explain::print::verdict::{extent, failing_gpu, title, verdict};
use crate::explain::{Explanation, Facts, GpuUse, MOST_GPUS_CHARTED_IN_REVIEW, Scope};
use crate::plot::drawing::{FaultMark, GpuTimeline};
use crate::words::{counted, figure, shortened};
use model::event::Severity;
use model::periods::Period;
use model::zone::Zone;

/// These keep the page small enough to mail.
const MOST_ENTRIES: usize = 2000;
const MOST_GPUS: usize = 64;
const MOST_LISTED: usize = 200;
const MOST_POINTS: usize = 300;
const WIDEST_MESSAGE: usize = 1024;

pub fn explanation_page(all: &Explanation, warnings: &[String], zone: Zone) -> String {
    let title = title(all);
    let is_review = all.scope == Scope::Review;
    let (events, event_count) = shown_events(all, MOST_LISTED);
    let neighbours = &all.neighbours[..all.neighbours.len().min(MOST_LISTED)];
    let body = html! {
        header {
            @if all.gpus.iter().any(|gpu| gpu.id.model.starts_with("Simulated")) {
                span.badge { "Demo data: simulated GPUs and jobs" }
            }
            h1 { (title) }
            p { (phrases::capitalized(&verdict(all))) " · " (extent(all, zone)) }
        }
        main {
            (findings(all, zone))
            @if !all.failing.is_empty() {
                section.warnings #hardware {
                    h2 { "Hardware that keeps failing" }
                    ul { @for failing in &all.failing { li { (failing_gpu(failing, zone)) } } }
                }
            }
            @if !warnings.is_empty() {
                section.warnings {
                    h2 { "About these logs" }
                    ul { @for warning in warnings { li { (shortened(warning, 400)) } } }
                }
            }
            @if !is_review && !neighbours.is_empty() {
                section #neighbours {
                    h2 { (neighbours_title(all)) }
                    (rows(neighbour_columns(neighbours, zone), MOST_LISTED, &[]))
                    (left_out(all.neighbours.len(), MOST_LISTED))
                }
            }
            @if !is_review && !events.is_empty() {
                section #events {
                    h2 { "Errors and warnings" }
                    (rows(event_columns(&events, WIDEST_MESSAGE, zone), MOST_LISTED, &[]))
                    (left_out(event_count, MOST_LISTED))
                }
            }
            @if !is_review || all.gpus.len() <= MOST_GPUS_CHARTED_IN_REVIEW { (gpus(all, zone)) }
        }
        footer { "Made by gpulogd " (env!("CARGO_PKG_VERSION")) ". Its manual gives the rule behind each finding." }
    };
    document(&title, body)
}

fn left_out(count: usize, most: usize) -> Markup {
    html! { @if count > most { p.note { "And " (count - most) " more, which --format json lists." } } }
}

fn findings(all: &Explanation, zone: Zone) -> Markup {
    let list = |entries: &[Entry], most: usize| {
        html! {
            @for entry in entries.iter().take(most) {
                div class={ "finding " (entry.severity().name()) } {
                    h3 { (entry.title_with_hours()) " " small { (entry.severity().name()) } }
                    p { (entry.message(zone)) }
                    p { b { "What to do: " } (entry.advice()) }
                }
            }
            (left_out(entries.len(), most))
        }
    };
    if all.findings.is_empty() {
        return html! {};
    }
    if all.scope != Scope::Review {
        let entries = entries(&all.findings);
        return html! { section #findings { h2 { "Findings" } (list(&entries, MOST_ENTRIES)) } };
    }
    let users = by_user(&all.findings);
    let most = (MOST_ENTRIES / users.len()).max(1);
    html! { @for user in &users { section { h2 { (user.heading()) } (list(&user.entries, most)) } } }
}

fn gpus(all: &Explanation, zone: Zone) -> Markup {
    let gpus = shown_gpus(all, MOST_GPUS);
    let charted = all.span.map(|span| (span, Axis::new(span, zone)));
    html! {
        @if !gpus.is_empty() {
            section #gpus {
                h2 { "Each GPU" }
                p.note { "The charts are of the whole GPU, whoever else was on it." }
                ul.legend {
                    li { i.limit {} "total or limit" }
                    li { i.throttled {} "slowed by heat or the hardware" }
                    li { i.partly {} "slowed under half the time" }
                    li { i.down {} "not answering" }
                    (fault_legend())
                }
                @for gpu in &gpus {
                    .gpu {
                        h3 { (phrases::gpu(&gpu.id)) " " small { (facts(gpu)) } }
                        @if let Some((span, axis)) = &charted { (charts(all, gpu, *span, axis)) }
                    }
                }
                @if all.gpus.len() > gpus.len() {
                    p.note { "There is no room for " (counted((all.gpus.len() - gpus.len()) as u64, "more GPU")) "." }
                }
            }
        }
    }
}

fn facts(gpu: &GpuUse) -> String {
    let facts = [
        Some(phrases::name(&gpu.id.model)).filter(|name| !name.is_empty()),
        gpu.seconds.map(phrases::length),
        gpu.util_pct.get().map(|pct| format!("{pct:.0}% mean utilization")),
        gpu.sm_active_pct.get().map(|pct| format!("{pct:.0}% of SMs busy")),
        gpu.peak_memory_mib.map(|mib| format!("peak {}", phrases::memory(mib))),
        gpu.energy_kwh().map(|kwh| format!("{} kWh", figure(kwh))),
    ];
    facts.into_iter().flatten().collect::<Vec<_>>().join(" · ")
}

fn charts(all: &Explanation, gpu: &GpuUse, span: Period, axis: &Axis) -> Markup {
    let timeline =
        GpuTimeline { faults: fault_marks(all, gpu, span), ..gpu.chart.view(span, MOST_POINTS) };
    html! {
        .charts {
            @if !timeline.faults.is_empty() { .marks { (marks(&timeline.faults, axis, true)) } }
            (chart::charts(&timeline, axis))
        }
    }
}

/// One for each finding of a fault, at its gravest alarm.
fn fault_marks(all: &Explanation, gpu: &GpuUse, span: Period) -> Vec<FaultMark> {
    let mut marks = Vec::new();
    for finding in all.findings.iter().filter(|finding| *finding.gpu == gpu.id) {
        if let Facts::Fault { alarms, .. } = &finding.facts {
            marks.push(FaultMark {
                at: alarms[0].at.clamp(span.start, span.end),
                is_error: finding.severity() == Severity::Error,
                label: phrases::alarm(alarms[0].cause),
                count: alarms.len() as u64,
            });
        }
    }
    marks.sort_by_key(|mark| mark.at);
    marks
}
