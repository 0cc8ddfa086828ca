//! The report as one page that needs nothing else: no script, no font, no request.

mod axis;
mod canvas;
mod chart;
mod document;
mod explanation;
mod fleet;
mod gpus;
mod headline;
mod heat;
mod holders;
mod lists;
mod plan;
mod splits;
mod table;
mod usage;

use maud::{Markup, html};

use self::document::document;
pub use self::explanation::explanation_page;
use self::gpus::Gpus;
use self::holders::Palette;
use crate::filter::Filter;
use crate::plot::drawing::{Events, Timeline};
use crate::report::prices::Prices;
use crate::report::print::shortfall;
use crate::report::totals::{Overview, Totals};
use crate::words::{counted, figure, percent, shortened};
use model::units::show_duration;
use model::zone::Zone;

/// Past this many GPUs the page leads with a heat map, and folds each host's charts away.
pub const MOST_GPUS_UNFOLDED: usize = 16;

pub struct Page<'a> {
    pub overview: &'a Overview,
    pub users: &'a Totals,
    pub jobs: &'a Totals,
    pub models: &'a Totals,
    /// `None` if nothing names accounts.
    pub accounts: Option<&'a Totals>,
    /// By day and hour. Only for a whole fleet.
    pub hourly: Option<&'a Totals>,
    /// By model, day and hour, and by run and model. `None` under a filter on processes.
    pub models_hourly: Option<&'a Totals>,
    pub runs: Option<&'a Totals>,
    /// `None` for logs without times.
    pub timeline: Option<Timeline>,
    /// How many hosts get charts.
    pub hosts_charted: usize,
    /// False once clocks and activity have been left out for lack of room.
    pub has_every_chart: bool,
    pub events: &'a Events,
    /// Whether the logs have that table, so that no errors means none rather than unknown.
    pub has_events: bool,
    pub may_have_had_processes: bool,
    pub warnings: &'a [String],
    pub filter: &'a Filter,
    pub prices: &'a Prices,
    pub zone: Zone,
    pub show_commands: bool,
}

pub fn render(page: &Page) -> String {
    let users = page.users.charged_lines().map(|line| line.labels.user());
    let palette = Palette::new(users, page.filter.picks_processes());
    let timeline = page.timeline.as_ref().filter(|timeline| !timeline.hosts.is_empty());
    let gpus = timeline.map(|timeline| Gpus::new(page, timeline, &palette));
    let sections = [
        ("use", "Use over time", page.hourly.and_then(fleet::use_over_time)),
        ("accounts", "Accounts", splits::accounts(page)),
        ("models", "Models", splits::models(page)),
        ("plan", "Should we buy more?", plan::plan(page)),
        ("week", "Busy hours", page.hourly.and_then(fleet::week)),
        ("hosts", "Hosts over time", gpus.as_ref().and_then(Gpus::heat_map)),
        ("holders", "Who held each GPU", gpus.as_ref().and_then(Gpus::holders)),
        ("users", "Users", lists::users(page, &palette)),
        ("processes", "Processes", lists::processes(page)),
        ("idle", "Idle holders", lists::idle_holders(page)),
        ("jobs", "Jobs", lists::jobs(page)),
        ("events", "Events", lists::events(page)),
        ("gpus", "Each GPU", gpus.as_ref().map(Gpus::charts)),
    ];
    let sections: Vec<_> =
        sections.into_iter().filter_map(|(id, title, body)| Some((id, title, body?))).collect();
    let title = title(page);
    let body = html! {
        header {
            @if is_demo(page) { span.badge { "Demo data: simulated GPUs and jobs" } }
            h1 { (title) }
            (scope(page))
            nav { @for (id, title, _) in &sections { a href={ "#" (id) } { (title) } } }
        }
        main {
            (headline::headline(page))
            @if !page.warnings.is_empty() {
                section.warnings {
                    h2 { "About these logs" }
                    ul { @for warning in page.warnings { li { (shortened(warning, 400)) } } }
                }
            }
            @for (id, title, body) in sections { section id=(id) { h2 { (title) } (body) } }
        }
        footer {
            "Made by gpulogd " (env!("CARGO_PKG_VERSION")) ". A process holds a GPU while it "
            "has it open, and holds it idle while it does no work there. Processes that share "
            "a GPU share its hours and energy. Gaps in the logs count as nothing."
        }
    };
    document(&title, body)
}

fn title(page: &Page) -> String {
    match &page.overview.hosts.lines[..] {
        [only] if !only.labels.host().is_empty() => {
            format!("GPU report for {}", shortened(only.labels.host(), 64))
        }
        [] | [_] => "GPU report".to_owned(),
        hosts => format!("GPU report for {}", counted(hosts.len() as u64, "host")),
    }
}

fn is_demo(page: &Page) -> bool {
    let mut gpus = page.overview.gpus.lines.iter().map(|line| &line.labels);
    gpus.any(|gpu| gpu.gpu_name().starts_with("Simulated"))
}

/// When, how many GPUs, and whose processes.
fn scope(page: &Page) -> Markup {
    let (span, zone) = (&page.users.span, page.zone);
    let mut parts = Vec::new();
    if let (Some(from), Some(to)) = (span.from, span.to) {
        parts.push(format!("{} to {} ({zone})", zone.show(from), zone.show(to)));
        parts.push(show_duration(span.rounded_length().unwrap_or_default()));
    } else if !page.users.lines.is_empty() {
        parts.push("No dates, so no charts".to_owned());
    }
    let gpus = page.overview.gpus.lines.len().max(span.all_gpus());
    if gpus > 0 {
        parts.push(counted(gpus as u64, "GPU"));
    }
    if let Some(hours) = page.users.total.hours() {
        parts.push(format!("{} GPU-hours", figure(hours)));
    }
    if let Some(share) = percent(span.share(), Some(1.0)) {
        parts.push(format!("{share} covered{}", shortfall(span)));
    }
    for flag in page.filter.processes.flags() {
        parts.push(format!("only {} {}", flag.name, shortened(&flag.given.join(", "), 200)));
    }
    html! { p { (parts.join(" · ")) } }
}
