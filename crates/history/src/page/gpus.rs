//! The sections that show each GPU over time.

use std::cmp::Reverse;
use std::collections::HashMap;
use std::time::Duration;

use maud::{Markup, html};

use super::axis::Axis;
use super::chart::charts;
use super::heat::heat_map;
use super::holders::{Palette, fault_legend, lane, marks};
use super::{MOST_GPUS_UNFOLDED, Page};
use crate::plot::drawing::{GpuTimeline, Host, Timeline};
use crate::report::totals::Sums;
use crate::words::{counted, figure, percent, shortened};
use model::units::show_duration;

pub struct Gpus<'a> {
    page: &'a Page<'a>,
    timeline: &'a Timeline,
    palette: &'a Palette,
    axis: Axis,
    /// By position among the hosts.
    has_charts: Vec<bool>,
    /// By host, and then UUID or index for a GPU.
    figures: HashMap<(&'a str, String), &'a Sums>,
}

fn identity(uuid: &str, index: Option<i64>) -> String {
    if uuid.is_empty() { format!("{index:?}") } else { uuid.to_owned() }
}

impl<'a> Gpus<'a> {
    pub fn new(page: &'a Page, timeline: &'a Timeline, palette: &'a Palette) -> Self {
        let mut by_need: Vec<_> = (0..timeline.hosts.len()).collect();
        by_need.sort_by_key(|&host| Reverse(timeline.hosts[host].faults.len()));
        let mut has_charts = vec![false; by_need.len()];
        by_need.into_iter().take(page.hosts_charted).for_each(|host| has_charts[host] = true);
        let hosts = page.overview.hosts.lines.iter().map(|line| (line, String::new()));
        let gpus = page.overview.gpus.lines.iter();
        let gpus = gpus.map(|line| (line, identity(line.labels.gpu_uuid(), line.labels.gpu_index)));
        let figures = hosts.chain(gpus).map(|(line, gpu)| ((line.labels.host(), gpu), &*line.sums));
        let axis = Axis::new(timeline.span, page.zone);
        Self { page, timeline, palette, axis, has_charts, figures: figures.collect() }
    }

    fn is_fleet(&self) -> bool {
        self.all().count() > MOST_GPUS_UNFOLDED
    }

    fn all(&self) -> impl Iterator<Item = (usize, &Host, usize, &GpuTimeline)> {
        let hosts = self.timeline.hosts.iter().enumerate();
        hosts.flat_map(|(h, host)| {
            host.gpus.iter().enumerate().map(move |(g, gpu)| (h, host, g, gpu))
        })
    }

    pub fn heat_map(&self) -> Option<Markup> {
        if !self.is_fleet() {
            return None;
        }
        Some(html! {
            p.note { "Mean utilization of each host's GPUs. A host's name leads to its charts." }
            (heat_map(&self.timeline.hosts, &self.axis, |host| self.has_charts[host]))
        })
    }

    /// A fleet has too many to see together, so there they are only above each GPU's charts.
    pub fn holders(&self) -> Option<Markup> {
        let has_faults = self.all().any(|(.., gpu)| !gpu.faults.is_empty());
        if self.is_fleet() || !self.has_holders() {
            return None;
        }
        Some(html! {
            (self.palette.legend(html! { @if has_faults { (fault_legend()) } }))
            .rows {
                @for (h, host, g, gpu) in self.all() {
                    a href={ "#gpu" (h) "-" (g) } { (self.name(host, gpu)) }
                    .strip {
                        (lane(gpu, &self.axis, self.palette))
                        (marks(&gpu.faults, &self.axis, false))
                    }
                }
                span {} (self.axis.labels())
            }
            (self.holders_note())
        })
    }

    pub fn charts(&self) -> Markup {
        let step = show_duration(Duration::from_millis(self.timeline.step.unsigned_abs()));
        let left_out = self.has_charts.iter().filter(|has| !**has).count();
        let hosts = self.timeline.hosts.iter().enumerate().filter(|(h, _)| self.has_charts[*h]);
        html! {
            p.note {
                "A point stands for up to " (step) ". Memory and temperature are its highest; the "
                "others are its mean, in a band from lowest to highest."
                @if !self.page.has_every_chart { " There is no room for clocks and activity: use --host to see them." }
                @if left_out > 0 {
                    " There is no room for " (counted(left_out as u64, "host"))
                    " with fewer faults: use --host to see them."
                }
            }
            ul.legend {
                li { i.limit {} "total or limit" }
                li { i.throttled {} "throttled" }
                li { i.partly {} "throttled under half the time" }
                li { i.down {} "not answering" }
                (fault_legend())
            }
            @if self.is_fleet() && self.has_holders() { (self.holders_note()) (self.palette.legend(html! {})) }
            @for (h, host) in hosts {
                @let cards = html! { @for (g, gpu) in host.gpus.iter().enumerate() { (self.card(h, host, g, gpu)) } };
                @if self.is_fleet() {
                    details {
                        summary {
                            b { (shortened(&host.name, 64)) }
                            small { (counted(host.gpus.len() as u64, "GPU")) (self.facts(host, String::new())) }
                        }
                        // A link to what is inside opens it.
                        div id={ "host" (h) } { (cards) }
                    }
                } @else { (cards) }
            }
        }
    }

    fn holders_note(&self) -> Markup {
        let is_thinned = self.all().any(|(.., gpu)| gpu.holdings.iter().any(|bar| bar.with_others));
        html! {
            p.note {
                "Point at a bar for its process and job."
                @if is_thinned { " Where there are too many to draw, it is of the main holder." }
            }
        }
    }

    fn has_holders(&self) -> bool {
        self.all().any(|(.., gpu)| !gpu.holdings.is_empty())
    }

    fn card(&self, h: usize, host: &Host, g: usize, gpu: &GpuTimeline) -> Markup {
        let facts = self.facts(host, identity(&gpu.id.uuid, gpu.id.index));
        let uuid = if gpu.id.uuid.is_empty() { None } else { Some(shortened(&gpu.id.uuid, 64)) };
        html! {
            .gpu id={ "gpu" (h) "-" (g) } {
                h3 title=[uuid] {
                    (self.name(host, gpu)) " "
                    small { (format!("{}{facts}", shortened(&gpu.id.model, 64)).trim_start_matches(SEPARATOR)) }
                }
                .charts {
                    @if !gpu.faults.is_empty() { .marks { (marks(&gpu.faults, &self.axis, true)) } }
                    @if !gpu.holdings.is_empty() { (lane(gpu, &self.axis, self.palette)) }
                    (charts(gpu, &self.axis))
                }
            }
        }
    }

    fn name(&self, host: &Host, gpu: &GpuTimeline) -> String {
        let is_namesake = |other: &&GpuTimeline| other.id.index == gpu.id.index;
        let uuid = shortened(&gpu.id.uuid, 13);
        let name = match (gpu.id.index, host.gpus.iter().filter(is_namesake).count()) {
            (Some(index), 1) => format!("GPU {index}"),
            (Some(index), _) => format!("GPU {index} {uuid}"),
            (None, _) if uuid.is_empty() => "GPU".to_owned(),
            (None, _) => uuid,
        };
        match self.timeline.hosts.len() {
            1 => name,
            _ => format!("{} {name}", shortened(&host.name, 64)),
        }
    }

    /// Each after a separator.
    fn facts(&self, host: &Host, gpu: String) -> String {
        let Some(sums) = self.figures.get(&(&*host.name, gpu)) else { return String::new() };
        let throttled = sums.throttled.hours().filter(|hours| *hours > 0.0);
        let facts = [
            sums.util_pct.value().map(|mean| format!("{mean:.0}\u{a0}% mean utilization")),
            sums.used.kwh().map(|kwh| format!("{}\u{a0}kWh", figure(kwh))),
            percent(throttled, sums.hours()).map(|share| format!("throttled {share} of the time")),
        ];
        facts.into_iter().flatten().flat_map(|fact| [SEPARATOR.to_owned(), fact]).collect()
    }
}

const SEPARATOR: &str = " · ";
