//! An explanation as a page to attach to a ticket.

use std::collections::{BTreeMap, BTreeSet};

use maud::{Markup, html};

use super::axis::Axis;
use super::chart;
use super::document::document;
use super::holders::{fault_legend, marks};
use super::table::{rows, table};
use crate::explain::print::advice::Adviser;
use crate::explain::print::entries::{Entry, UserEntries, by_culprit, entries};
use crate::explain::print::phrases;
use crate::explain::print::review::{self, headline_columns, headlines, user_columns};
use crate::explain::print::tables::{
    event_columns, neighbour_columns, neighbours_title, shown_events, shown_gpus,
};
use crate::explain::print::verdict::{caveat, extent, failing_gpu, title, verdict};
use crate::explain::{
    Explanation, Facts, FindingKind, GpuUse, HostUse, MOST_GPUS_CHARTED_IN_REVIEW, Scope,
};
use crate::frames::Gpu;
use crate::plot::drawing::{FaultMark, GpuTimeline};
use crate::words::{counted, figure, shortened};
use model::event::Severity;
use model::periods::Period;
use model::zone::Zone;

/// These keep the page small enough to mail.
const MOST_ENTRIES: usize = 2000;
const MOST_GPUS: usize = 64;
const MOST_OVERLAID: usize = 32;
const MOST_HOSTS: usize = 8;
const MOST_MARKED: usize = 6;
const MOST_LISTED: usize = 200;
const MOST_UNFOLDED: usize = 30;
const MOST_HEADLINES: usize = 16;
/// In characters.
const WIDEST_TABLE: usize = 130;
const MOST_POINTS: usize = 300;
const WIDEST_MESSAGE: usize = 1024;
/// A GPU whose mean utilization is this far from the median has charts of its own.
const OTHER_LOAD_PCT: f64 = 20.0;

pub fn explanation_page(all: &Explanation, warnings: &[String], zone: Zone) -> String {
    let title = title(all);
    let is_review = all.scope == Scope::Review;
    let (events, event_count) = shown_events(all, MOST_LISTED);
    let neighbours = first(&all.neighbours, MOST_LISTED);
    let body = html! {
        header {
            @if all.gpus.iter().any(|gpu| gpu.id.model.starts_with("Simulated")) {
                span.badge { "Demo data: simulated GPUs and jobs" }
            }
            h1 { (title) }
            p { (phrases::capitalized(&verdict(all))) " · " (extent(all, zone)) }
            @if let Some(caveat) = caveat(all) { p.note { (caveat) } }
        }
        main {
            (findings(all, zone))
            @if all.scope == Scope::Processes { (together(all, zone)) }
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
    let [open, mut entries] = entries(all);
    let mut adviser = Adviser::default();
    adviser.expect(first(&open, MOST_ENTRIES));
    if all.scope != Scope::Review {
        let small = entries.extract_if(.., |it| !it.is_worth_listing(all.least_gpu_hours)).count();
        adviser.expect(first(&entries, MOST_ENTRIES));
        return html! {
            @if let Some(note) = review::left_out(all, small) { p.note { (note) } }
            (machines(all, &open, &mut adviser, zone))
            @if !entries.is_empty() {
                section #findings { h2 { "Findings" } (list(&entries, MOST_ENTRIES, &mut adviser, zone)) }
            }
        };
    }
    let mut users = by_culprit(entries, all.least_gpu_hours);
    let summary = summary(all, &open, &users, zone);
    users.retain(UserEntries::is_listed);
    let most = (MOST_ENTRIES / users.len().max(1)).max(1);
    let is_short = users.iter().map(|user| user.entries.len()).sum::<usize>() <= MOST_UNFOLDED;
    users.iter().for_each(|user| adviser.expect(first(&user.entries, most)));
    html! {
        (summary)
        (machines(all, &open, &mut adviser, zone))
        @if !users.is_empty() {
            section #findings {
                h2 { "Findings" }
                @for user in &users {
                    details open[is_short] {
                        summary { b { (user.heading()) } small { (counted(user.entries.len() as u64, "finding")) } }
                        (list(&user.entries, most, &mut adviser, zone))
                    }
                }
            }
        }
    }
}

fn first<T>(items: &[T], most: usize) -> &[T] {
    &items[..items.len().min(most)]
}

/// A review's first screen.
fn summary(all: &Explanation, open: &[Entry], users: &[UserEntries], zone: Zone) -> Markup {
    let lists = headlines(all, open, users);
    let columns = user_columns(users, MOST_LISTED, WIDEST_TABLE);
    let user_count = columns.first().map_or(0, |column| column.cells.iter().len());
    html! {
        @if let Some(note) = review::left_out(all, users.iter().map(|user| user.small).sum()) { p.note { (note) } }
        @if lists.iter().any(|list| !list.is_empty()) {
            section #attention {
                h2 { "The machines and the hangs" }
                (rows(headline_columns(lists, MOST_HEADLINES, WIDEST_MESSAGE, zone), MOST_LISTED, &[]))
            }
        }
        @if user_count > 0 { section #users { h2 { "GPU-hours at stake" } (table(columns, user_count, &[])) } }
    }
}

fn machines(all: &Explanation, open: &[Entry], adviser: &mut Adviser, zone: Zone) -> Markup {
    html! {
        @if !open.is_empty() {
            section #hosts { h2 { "Hosts that need attention" } (list(open, MOST_ENTRIES, adviser, zone)) }
        }
        @if !all.failing.is_empty() {
            section.warnings #hardware {
                h2 { "Hardware that keeps failing" }
                ul { @for failing in &all.failing { li { (failing_gpu(failing, zone)) } } }
            }
        }
    }
}

fn list(entries: &[Entry], most: usize, adviser: &mut Adviser, zone: Zone) -> Markup {
    html! {
        @for entry in first(entries, most) {
            @let advice = adviser.advise(entry);
            div class={ "finding " (entry.severity().name()) } {
                h3 { (entry.title_with_hours()) " " small { (entry.severity().name()) } }
                p {
                    (entry.message(zone))
                    @for number in advice.given_before {
                        " " a href={ "#advice-" (number) } { "What to do [" (number) "]" }
                    }
                }
                @for piece in advice.new {
                    p id=[piece.number.map(|number| format!("advice-{number}"))] { b { (piece.label) ": " } (piece.text) }
                }
            }
        }
        (left_out(entries.len(), most))
    }
}

/// The subject's GPUs laid over each other, with its CPU and RAM, and the time of each finding.
fn together(all: &Explanation, zone: Zone) -> Markup {
    let Some(span) = all.span else { return html! {} };
    let (axis, mut gpus) = (Axis::new(span, zone), shown_gpus(all, MOST_OVERLAID));
    gpus.sort_by_key(|gpu| &gpu.id);
    let of_gpus: Vec<_> =
        gpus.iter().map(|gpu| (phrases::gpu(&gpu.id), timeline(all, gpu, span))).collect();
    let hosts = &all.hosts[all.hosts.len().saturating_sub(MOST_HOSTS)..];
    let name = |host: &HostUse| match all.runs.len() {
        1 => phrases::host(&host.host),
        _ => format!("{} on {}", phrases::run(&host.run), phrases::host(&host.host)),
    };
    let of_hosts: Vec<_> =
        hosts.iter().map(|host| (name(host), host.chart.view(span, MOST_POINTS))).collect();
    let spans = marked_spans(all, span);
    html! {
        section #together {
            h2 { (if all.gpus.len() == 1 { "Its GPU" } else { "Its GPUs together" }) }
            (legend())
            (chart::overlaid(&of_gpus, &spans, &axis))
            @for gpu in &gpus { p.note { b { (phrases::gpu(&gpu.id)) } " " (facts(gpu)) } }
            @if all.gpus.len() > gpus.len() { p.note { "These are " (gpus.len()) " of " (all.gpus.len()) " GPUs." } }
        }
        @if !hosts.is_empty() {
            section #usage {
                h2 { "Its CPU and RAM" }
                @for host in hosts {
                    @let figures = [phrases::cpu_use(&host.usage).map(|it| it + " on average"), phrases::ram_use(&host.usage).map(|it| it + " at the peak")];
                    p { b { (name(host)) } " " (figures.into_iter().flatten().collect::<Vec<_>>().join(" · ")) }
                }
                @if hosts.iter().any(|host| !host.usage.is_from_runs) {
                    p.note { "These logs have only the processes that were on the GPUs. The RAM is that of the largest." }
                }
                (chart::overlaid(&of_hosts, &spans, &axis))
            }
        }
    }
}

/// The time of each warning and error. One that is an instant has a mark's width.
fn marked_spans(all: &Explanation, span: Period) -> Vec<(Period, String)> {
    let [_, entries] = entries(all);
    let mut spans = Vec::new();
    for entry in entries.iter().filter(|entry| entry.severity() > Severity::Info) {
        // A fault has a mark of its own.
        let lasting = entry.findings().iter().filter(|it| !matches!(it.facts, Facts::Fault { .. }));
        let first_kind = lasting.clone().map(|finding| finding.kind()).min();
        let times = lasting.filter(|it| Some(it.kind()) == first_kind).filter_map(|it| it.when);
        if let Some(when) = times.reduce(Period::joined) {
            let [start, end] = [when.start, when.end].map(|at| at.clamp(span.start, span.end));
            spans.push((Period { start, end }, entry.title()));
        }
    }
    spans.truncate(MOST_MARKED);
    spans
}

fn legend() -> Markup {
    html! {
        p.note { "The charts are of the whole GPU, whoever else was on it." }
        ul.legend {
            li { i.limit {} "total or limit" }
            li { i.throttled {} "slowed by heat or the hardware" }
            li { i.partly {} "slowed under half the time" }
            li { i.down {} "not answering" }
            (fault_legend())
        }
    }
}

/// The subject's GPUs that have a finding which most of the others lack, or a load of their own.
fn differing(all: &Explanation) -> Vec<&GpuUse> {
    let mut by_kind: BTreeMap<FindingKind, BTreeSet<&Gpu>> = BTreeMap::new();
    let mut odd = BTreeSet::new();
    for finding in all.findings.iter().filter(|finding| finding.severity() > Severity::Info) {
        by_kind.entry(finding.kind()).or_default().insert(&finding.gpu);
        if let Facts::Hang { awaited: Some(rank), .. } = &finding.facts {
            odd.insert(&*rank.gpu);
        }
    }
    odd.extend(by_kind.into_values().filter(|gpus| 2 * gpus.len() <= all.gpus.len()).flatten());
    let mut loads: Vec<_> = all.gpus.iter().filter_map(|gpu| gpu.util_pct.get()).collect();
    loads.sort_by(f64::total_cmp);
    let is_apart = |pct: f64| (pct - loads[loads.len() / 2]).abs() > OTHER_LOAD_PCT;
    let differs = |gpu: &&GpuUse| odd.contains(&gpu.id) || gpu.util_pct.get().is_some_and(is_apart);
    all.gpus.iter().filter(|_| all.gpus.len() > 1).filter(differs).collect()
}

fn gpus(all: &Explanation, zone: Zone) -> Markup {
    let is_subject = all.scope == Scope::Processes;
    let mut gpus = if is_subject { differing(all) } else { shown_gpus(all, usize::MAX) };
    let left_out = gpus.split_off(gpus.len().min(MOST_GPUS)).len();
    let charted = all.span.map(|span| (span, Axis::new(span, zone)));
    html! {
        @if !gpus.is_empty() {
            section #gpus {
                @if is_subject { h2 { "The GPUs that differ" } } @else { h2 { "Each GPU" } (legend()) }
                @for gpu in &gpus {
                    .gpu {
                        h3 { (phrases::gpu(&gpu.id)) " " small { (facts(gpu)) } }
                        @if let Some((span, axis)) = &charted { (charts(all, gpu, *span, axis)) }
                    }
                }
                @if left_out > 0 {
                    p.note { "There is no room for " (counted(left_out as u64, "more GPU")) "." }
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
    let timeline = timeline(all, gpu, span);
    html! {
        .charts {
            @if !timeline.faults.is_empty() { .marks { (marks(&timeline.faults, axis, true)) } }
            (chart::charts(&timeline, axis))
        }
    }
}

/// With a mark for each finding of a fault, at its gravest alarm.
fn timeline(all: &Explanation, gpu: &GpuUse, span: Period) -> GpuTimeline {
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
    GpuTimeline { faults: marks, ..gpu.chart.view(span, MOST_POINTS) }
}
