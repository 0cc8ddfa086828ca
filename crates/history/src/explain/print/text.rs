//! An explanation for a terminal or a mail.

use std::io::{self, Write};

use super::advice::Adviser;
use super::entries::{Entry, UserEntries, by_culprit, entries};
use super::phrases;
use super::review::{headline_columns, headlines, left_out, user_columns};
use super::sparkline::charted;
use super::tables::{event_columns, neighbour_columns, neighbours_title, shown_events, shown_gpus};
use super::verdict::{caveat, extent, failing_gpu, title, verdict};
use crate::explain::{Explanation, GpuUse, HostUse, MOST_GPUS_CHARTED_IN_REVIEW, Scope};
use crate::plot::Curve;
use crate::report::print::grid::{self, GridColumn};
use model::zone::Zone;

const LINE_WIDTH: usize = 100;
/// A review starts with one screen, which leaves a line for the pager's prompt.
const SCREEN_WIDTH: usize = 80;
const SCREEN_HEIGHT: usize = 23;
/// What the table of users keeps of that screen, if it has so many.
const LEAST_USER_LINES: usize = 5;
/// The column of times before each line that needs attention.
const SINCE_WIDTH: usize = "2026-03-01 00:00  ".len();
const WIDEST_CELL: usize = 64;
const MOST_ENTRIES: usize = 12;
const MOST_ENTRIES_OF_A_USER: usize = 3;
const MOST_GPUS: usize = 16;
const MOST_LISTED: usize = 8;

/// No line ends at these spaces, so that a name or a figure can be read and searched for whole.
const KEPT_TOGETHER: [&str; 13] = [
    " days", "job ", "Job ", "PID ", "Xid ", " GPU ", " MHz", " GiB", " minutes", " hours", " °C",
    "See [", "] above",
];
const NO_BREAK: &str = "\u{a0}";

pub fn text(explanation: &Explanation, zone: Zone, out: &mut impl Write) -> io::Result<()> {
    if explanation.is_empty() {
        return Ok(());
    }
    if explanation.scope == Scope::Review {
        Writer::new(&mut *out, SCREEN_WIDTH, zone).review(explanation)?;
        let is_charted = explanation.gpus.len() <= MOST_GPUS_CHARTED_IN_REVIEW;
        return if is_charted { gpus(explanation, out) } else { Ok(()) };
    }
    Writer::new(&mut *out, LINE_WIDTH, zone).findings(explanation)?;
    gpus(explanation, out)?;
    hosts(explanation, out)?;
    neighbours(explanation, zone, out)?;
    events(explanation, zone, out)
}

/// Writes entries as paragraphs.
pub struct Writer<W> {
    pub out: W,
    pub zone: Zone,
    pub advice: Adviser,
    width: usize,
}

impl<W: Write> Writer<W> {
    pub fn new(out: W, width: usize, zone: Zone) -> Self {
        Self { out, zone, advice: Adviser::default(), width }
    }

    fn findings(&mut self, all: &Explanation) -> io::Result<()> {
        writeln!(self.out, "{}: {}. {}", title(all), verdict(all), extent(all, self.zone))?;
        let [open, mut entries] = entries(all);
        let small = entries.extract_if(.., |it| !it.is_worth_listing(all.least_gpu_hours)).count();
        for note in [caveat(all), left_out(all, small)].into_iter().flatten() {
            writeln!(self.out, "{note}")?;
        }
        let more = entries.split_off(entries.len().min(MOST_ENTRIES)).len();
        self.advice.expect(&entries);
        self.open(&open)?;
        for entry in &entries {
            writeln!(self.out)?;
            self.entry(&entry.title_with_severity(), entry, "")?;
        }
        if more > 0 {
            writeln!(self.out, "\nAnd {more} more, which --format html or json lists.")?;
        }
        self.failing(all)
    }

    fn review(&mut self, all: &Explanation) -> io::Result<()> {
        let [open, entries] = entries(all);
        let mut users = by_culprit(entries, all.least_gpu_hours);
        self.first_screen(all, &open, &users)?;
        users.retain(UserEntries::is_listed);
        let shown = |user: &UserEntries| {
            let most = if user.is_the_site { MOST_ENTRIES } else { MOST_ENTRIES_OF_A_USER };
            user.entries.len().min(most)
        };
        for user in &users {
            self.advice.expect(&user.entries[..shown(user)]);
        }
        self.open(&open)?;
        self.failing(all)?;
        for user in &users {
            writeln!(self.out, "\n{}", user.heading())?;
            for entry in &user.entries[..shown(user)] {
                self.entry(&entry.title_with_hours(), entry, "  ")?;
            }
            if let more @ 1.. = user.entries.len() - shown(user) {
                writeln!(self.out, "  And {more} more, which --format html or json lists.")?;
            }
        }
        Ok(())
    }

    fn first_screen(
        &mut self,
        all: &Explanation,
        open: &[Entry],
        users: &[UserEntries],
    ) -> io::Result<()> {
        let (verdict, extent) =
            (format!("{}: {}.", title(all), verdict(all)), extent(all, self.zone));
        let mut head = match verdict.len() + extent.len() < SCREEN_WIDTH {
            true => vec![format!("{verdict} {extent}")],
            false => vec![verdict, extent],
        };
        let small = users.iter().map(|user| user.small).sum();
        for note in [caveat(all), left_out(all, small)].into_iter().flatten() {
            head.extend(textwrap::wrap(&note, SCREEN_WIDTH).into_iter().map(String::from));
        }
        writeln!(self.out, "{}", head.join("\n"))?;

        // Each of the two tables has an empty line and its titles above it.
        let room = SCREEN_HEIGHT - head.len() - 4;
        let lists = headlines(all, open, users);
        let user_count = users.iter().filter(|user| user.gpu_hours > 0.0).count();
        let line_count = lists.iter().map(Vec::len).sum::<usize>();
        let line_count = line_count.min(room - user_count.min(LEAST_USER_LINES));
        if line_count > 0 {
            writeln!(self.out)?;
            let columns =
                headline_columns(lists, line_count, SCREEN_WIDTH - SINCE_WIDTH, self.zone);
            grid::write(columns, &mut self.out)?;
        }
        let columns = user_columns(users, room - line_count, SCREEN_WIDTH);
        if !columns.is_empty() {
            writeln!(self.out)?;
            grid::write(columns, &mut self.out)?;
        }
        Ok(())
    }

    /// These are the first entries of a text.
    fn open(&mut self, open: &[Entry]) -> io::Result<()> {
        if !open.is_empty() {
            writeln!(self.out, "\nHosts that need attention")?;
        }
        self.advice.expect(open);
        open.iter().try_for_each(|entry| self.entry(&entry.title_with_severity(), entry, "  "))
    }

    fn failing(&mut self, all: &Explanation) -> io::Result<()> {
        if !all.failing.is_empty() {
            writeln!(self.out, "\nHardware that keeps failing")?;
        }
        all.failing
            .iter()
            .try_for_each(|it| self.paragraph(&failing_gpu(it, self.zone), "  ", "    "))
    }

    pub fn entry(&mut self, heading: &str, entry: &Entry, indent: &str) -> io::Result<()> {
        let (inner, advice) = (format!("{indent}  "), self.advice.advise(entry));
        let mut text = format!("{heading}: {}", entry.message(self.zone));
        if !advice.given_before.is_empty() {
            let numbers: Vec<_> = advice.given_before.iter().map(|it| format!("[{it}]")).collect();
            text += &format!(" See {} above.", numbers.join(" and "));
        }
        self.paragraph(&text, indent, &inner)?;
        for piece in advice.new {
            self.paragraph(&format!("{}: {}", piece.label, piece.text), &inner, &inner)?;
        }
        Ok(())
    }

    pub fn paragraph(&mut self, text: &str, first: &str, others: &str) -> io::Result<()> {
        let options = textwrap::Options::new(self.width)
            .initial_indent(first)
            .subsequent_indent(others)
            .word_splitter(textwrap::WordSplitter::NoHyphenation)
            .break_words(false);
        let mut text = text.to_owned();
        for glued in KEPT_TOGETHER {
            text = text.replace(glued, &glued.replace(' ', NO_BREAK));
        }
        writeln!(self.out, "{}", textwrap::fill(&text, options).replace(NO_BREAK, " "))
    }
}

fn gpus(explanation: &Explanation, out: &mut impl Write) -> io::Result<()> {
    let mut gpus = shown_gpus(explanation, MOST_GPUS);
    gpus.sort_by_key(|gpu| &gpu.id);
    let Some(first) = gpus.first() else { return Ok(()) };
    let is_one_model =
        gpus.iter().all(|gpu| gpu.id.model == first.id.model) && !first.id.model.is_empty();
    let mut heading = "GPUs".to_owned();
    if gpus.len() < explanation.gpus.len() {
        heading += &format!(" ({} of {})", gpus.len(), explanation.gpus.len());
    }
    if is_one_model {
        heading += &format!(": {}", phrases::name(&first.id.model));
    }
    writeln!(out, "\n{heading}")?;
    let column = |title, cell: &dyn Fn(&GpuUse) -> String| {
        GridColumn::text(title, WIDEST_CELL, gpus.iter().copied().map(cell))
    };
    let span = explanation.span.unwrap_or_default();
    let charted = |gpu: &GpuUse, curve, top, figure| charted(&gpu.chart, curve, span, top, figure);
    // The clocks are drawn to one scale, so that a slow GPU stands out.
    let clocks = gpus.iter().filter_map(|gpu| gpu.chart.point_within(Curve::Clock, span));
    let top_mhz = clocks.map(|point| f64::from(point.peak)).reduce(f64::max);
    let mut columns = vec![
        column("GPU", &|gpu| phrases::gpu(&gpu.id)),
        column("Model", &|gpu| if is_one_model { String::new() } else { gpu.id.model.to_string() }),
        GridColumn::figures("Hours", 1, gpus.iter().map(|gpu| gpu.hours())),
        column("Utilization", &|gpu| {
            let mean = gpu.util_pct.get().map(|pct| format!("{pct:3.0}%"));
            charted(gpu, Curve::Utilization, Some(100.0), mean)
        }),
        column("Memory, peak GiB", &|gpu| {
            let peak = gpu.peak_memory_mib.map(|mib| format!("{:5.1}", mib / 1024.0));
            charted(gpu, Curve::Memory, gpu.memory_total_mib, peak)
        }),
        column("Power, W", &|gpu| {
            let mean = gpu.power_w.get().map(|watts| format!("{watts:4.0}"));
            charted(gpu, Curve::Power, gpu.power_limit_w, mean)
        }),
        column("Clock, MHz", &|gpu| {
            let mean = gpu.sm_clock_mhz.get().map(|mhz| format!("{mhz:4.0}"));
            charted(gpu, Curve::Clock, top_mhz, mean)
        }),
        GridColumn::figures("SM %", 0, gpus.iter().map(|gpu| gpu.sm_active_pct.get())),
        GridColumn::figures("kWh", 2, gpus.iter().map(|gpu| gpu.energy_kwh())),
    ];
    columns.retain(|column| !column.is_unknown());
    grid::write(columns, out)
}

fn hosts(explanation: &Explanation, out: &mut impl Write) -> io::Result<()> {
    let all = &explanation.hosts;
    let shown = &all[all.len().saturating_sub(MOST_GPUS)..];
    if shown.is_empty() {
        return Ok(());
    }
    let mut heading = "CPU and RAM".to_owned();
    if shown.iter().all(|host| !host.usage.is_from_runs) {
        heading += " of the processes on the GPUs";
    }
    if shown.len() < all.len() {
        heading += &format!(" (the last {} of {})", shown.len(), all.len());
    }
    writeln!(out, "\n{heading}")?;
    let column = |title, cell: &dyn Fn(&HostUse) -> String| {
        GridColumn::text(title, WIDEST_CELL, shown.iter().map(cell))
    };
    let span = explanation.span.unwrap_or_default();
    let columns = vec![
        column("Run", &|host| {
            if explanation.runs.len() > 1 { phrases::run(&host.run) } else { String::new() }
        }),
        column("Host", &|host| host.host.to_string()),
        column("CPU, mean", &|HostUse { chart, usage, .. }| {
            charted(chart, Curve::Cpu, span, usage.cpu_limit_pct, phrases::cpu_use(usage))
        }),
        column("RAM, peak", &|HostUse { chart, usage, .. }| {
            charted(chart, Curve::Ram, span, usage.ram_limit_mib, phrases::ram_use(usage))
        }),
    ];
    grid::write(columns, out)
}

fn neighbours(explanation: &Explanation, zone: Zone, out: &mut impl Write) -> io::Result<()> {
    let title = neighbours_title(explanation);
    match explanation.neighbours.len() {
        0 => return Ok(()),
        1..=MOST_LISTED => writeln!(out, "\n{title}")?,
        count => writeln!(out, "\n{title} ({MOST_LISTED} of {count})")?,
    }
    let shown = &explanation.neighbours[..explanation.neighbours.len().min(MOST_LISTED)];
    grid::write(neighbour_columns(shown, zone), out)
}

fn events(explanation: &Explanation, zone: Zone, out: &mut impl Write) -> io::Result<()> {
    let (events, count) = shown_events(explanation, MOST_LISTED);
    match count {
        0 => return Ok(()),
        1..=MOST_LISTED => writeln!(out, "\nErrors and warnings")?,
        _ => writeln!(
            out,
            "\nErrors and warnings (the last {MOST_LISTED} of {count}; `gpulogd events` lists all)"
        )?,
    }
    grid::write(event_columns(&events, WIDEST_CELL, zone), out)
}
