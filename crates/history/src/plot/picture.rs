//! What `gpulogd plot` shows, ready for a terminal or a file.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use model::periods::Period;
use model::units::show_duration;
use model::zone::Zone;

use super::axis::Axis;
use super::chart::{Chart, Ink, LINE_COLOURS, Marks};
use super::drawing::{GpuTimeline, Shade};
use super::lines::{Lines, Part, Subject};
use super::{Curve, Track};
use crate::frames::Gpu;
use crate::runs::Run;
use crate::words::{clock, counted, shortened, time};

/// More could not be told apart by their colours.
pub const MOST_LINES: usize = LINE_COLOURS.len();
/// More GPUs than this, each with jobs of its own, would be a tangle in one chart.
const MOST_SEPARATE_LINES: usize = 3;
/// Up to this many lines, a caption has the peak of each.
const MOST_PEAKS_NAMED: usize = 3;

pub struct Picture {
    pub title: String,
    /// When, and on what.
    pub subtitle: String,
    pub axis: Axis,
    pub lines: Vec<Line>,
    pub marks: Marks,
    /// Those that have readings.
    pub curves: Vec<Curve>,
    /// What a reader must know about the lines.
    pub notes: Vec<&'static str>,
    /// Whether each named line is drawn by itself, rather than over the others.
    pub has_rows: bool,
}

pub struct Line {
    /// Empty for the CPU and RAM of a host whose GPUs have a line each.
    pub name: String,
    pub colour: usize,
    pub timeline: GpuTimeline,
}

/// What one line stands for.
#[derive(Clone, Copy, PartialEq)]
enum Grouping {
    Gpu,
    Host,
    Run,
}

impl Lines<'_> {
    /// With at most `points` in a line. `None` if there are no rows.
    pub fn picture(mut self, curves: &[Curve], points: usize, zone: Zone) -> Option<Picture> {
        self.parts.sort_by(|a, b| (a.run, a.is_host, &a.gpu).cmp(&(b.run, b.is_host, &b.gpu)));
        let has_rows = |part: &&Part| part.readings.has_readings() || part.processes.has_readings();
        let drawn: Vec<_> = self.parts.iter().filter(has_rows).collect();
        let spans = drawn.iter().flat_map(|part| [part.readings.span, part.processes.span]);
        let span = spans.fold(None, Period::around)?;
        let gpus: BTreeSet<_> = drawn.iter().filter(|it| !it.is_host).map(|it| &it.gpu).collect();
        let hosts: BTreeSet<_> = drawn.iter().map(|part| &*part.gpu.host).collect();
        let runs = self.subject.map_or(&[][..], |subject| &subject.runs);
        let grouping = match hosts.len() {
            _ if runs.len() > 1 => Grouping::Run,
            _ if gpus.len() <= MOST_LINES => Grouping::Gpu,
            1 if gpus.len() <= 2 * MOST_LINES => Grouping::Gpu,
            2..=MOST_LINES => Grouping::Host,
            _ => Grouping::Run,
        };
        let axis = match runs.iter().map(|(_, span)| span.millis()).max() {
            Some(longest) => Axis::elapsed(longest.max(span.end)),
            None if self.has_dates => Axis::new(span, zone),
            None if self.counts_rows => Axis::readings(span.end),
            None => Axis::elapsed(span.end),
        };

        let names = self.subject.map(|subject| run_names(subject, zone)).unwrap_or_default();
        let name = |part: &Part| match grouping {
            Grouping::Gpu if part.is_host => String::new(),
            Grouping::Gpu => gpu_name(&part.gpu, &gpus),
            Grouping::Host => shortened(&part.gpu.host, 32),
            Grouping::Run => names.get(part.run).cloned().unwrap_or("all GPUs".to_owned()),
        };
        let mut lines = self.lines(&drawn, grouping, name, |track| track.view(axis.span, points));
        let named = lines.iter().filter(|line| !line.name.is_empty()).count();
        for line in lines.iter_mut().filter(|line| named > 1 && !line.name.is_empty()) {
            line.timeline.faults.iter_mut().for_each(|it| it.label += &format!(" ({})", line.name));
        }
        let mut marks = Marks::of(lines.iter().map(|line| &line.timeline));
        // A fault may be all that is known of a GPU or a host.
        let bare = self.parts.iter().filter(|part| !has_rows(part));
        marks.faults.extend(bare.flat_map(|part| part.readings.view(axis.span, points).faults));
        marks.faults.retain(|fault| (axis.span.start..=axis.span.end).contains(&fault.at));
        marks.faults.sort_by_key(|fault| fault.at);
        for (run, at, phase) in &self.phases {
            let whose = if runs.len() > 1 { format!("{}: ", names[*run]) } else { String::new() };
            marks
                .phases
                .push(((*at).clamp(axis.span.start, axis.span.end), whose + &shortened(phase, 24)));
        }
        marks.phases.sort();
        marks.phases.dedup();

        let mut notes = Vec::new();
        if grouping != Grouping::Gpu && lines.len() < drawn.iter().filter(|it| !it.is_host).count()
        {
            notes.push("A line is the mean of its GPUs. Memory and temperature are the highest.");
        }
        if drawn.iter().any(|part| part.is_shared && part.processes.has(Curve::Memory)) {
            notes.push(
                "A GPU was shared: memory is the run's own, and the rest is the whole GPU's.",
            );
        } else if drawn.iter().any(|part| part.is_shared) {
            notes.push("A GPU was shared, and these are the whole GPU's readings.");
        }
        if runs.iter().any(|(_, span)| span.millis() < self.longest_row) {
            notes.push("A run lasted less than one row of the logs, so its lines are rough means.");
        }
        if self.counts_rows {
            notes.push("The log has no times, so the axis counts its readings.");
        } else if !self.has_dates {
            notes.push("The log has no dates, so its readings are laid end to end.");
        }
        let has =
            |curve: &&Curve| lines.iter().any(|it| !it.timeline.series(**curve).lines.is_empty());
        let when = match runs {
            [(_, span)] => Some(*span),
            [] if self.has_dates => Some(span),
            _ => None,
        };
        let subtitle = [when.map(|span| period(span, zone)), equipment(&gpus, &hosts)];
        Some(Picture {
            title: title(runs, &names, &hosts),
            subtitle: subtitle.into_iter().flatten().collect::<Vec<_>>().join(" · "),
            curves: curves.iter().filter(has).copied().collect(),
            notes,
            has_rows: runs.is_empty() && named > MOST_SEPARATE_LINES,
            axis,
            lines,
            marks,
        })
    }

    fn lines(
        &self,
        parts: &[&Part],
        grouping: Grouping,
        name: impl Fn(&Part) -> String,
        view: impl Fn(&Track) -> GpuTimeline,
    ) -> Vec<Line> {
        let mut groups = BTreeMap::<_, (&Part, Track, Track)>::new();
        for (position, part) in parts.iter().enumerate() {
            let key = match grouping {
                Grouping::Gpu => position,
                Grouping::Host => {
                    parts.iter().position(|it| it.gpu.host == part.gpu.host).unwrap_or(0)
                }
                Grouping::Run => part.run,
            };
            let (_, readings, processes) =
                groups.entry(key).or_insert((part, Track::default(), Track::default()));
            readings.merge(&part.readings);
            processes.merge(&part.processes);
        }
        let line = |(position, (part, readings, processes)): (usize, (&Part, Track, Track))| {
            let (mut timeline, own) = (view(&readings), view(&processes));
            for curve in [Curve::Memory, Curve::Utilization] {
                let is_better =
                    curve == Curve::Memory && self.subject.is_some() || !readings.has(curve);
                if is_better && processes.has(curve) {
                    timeline.series[curve as usize].lines = own.series(curve).lines.clone();
                }
            }
            let first_of_host = parts.iter().position(|it| it.gpu.host == part.gpu.host);
            let colour = match grouping {
                Grouping::Gpu if part.is_host => first_of_host.unwrap_or(0),
                _ => position,
            };
            Line { name: name(part), colour: colour % MOST_LINES, timeline }
        };
        groups.into_values().enumerate().map(line).collect()
    }
}

impl Picture {
    /// The lines that have readings of it.
    pub fn lines_of(&self, curve: Curve) -> impl Iterator<Item = &Line> {
        self.lines.iter().filter(move |line| !line.timeline.series(curve).lines.is_empty())
    }

    /// Whether this curve has a row for each line.
    pub fn is_in_rows(&self, curve: Curve) -> bool {
        self.has_rows && self.lines_of(curve).all(|line| !line.name.is_empty())
    }

    pub fn chart(&self, curve: Curve) -> Chart<'_> {
        let lines = self.lines_of(curve).map(|line| (line.colour, line.timeline.series(curve)));
        Chart { curve, lines: lines.collect() }
    }

    /// The lines that need telling apart.
    pub fn named_lines(&self) -> Vec<&Line> {
        let named: Vec<_> = self.lines.iter().filter(|line| !line.name.is_empty()).collect();
        if named.len() > 1 { named } else { Vec::new() }
    }

    /// A chart's peak and limit, with the peak of each line if that takes at most `room` characters.
    pub fn caption(&self, curve: Curve, room: usize) -> String {
        let peak = |line: &Line| {
            let peak = line.timeline.series(curve).peak()?;
            (!line.name.is_empty()).then(|| format!("{} {}", line.name, curve.amount(peak)))
        };
        let (chart, peaks) =
            (self.chart(curve), Vec::from_iter(self.lines.iter().filter_map(peak)));
        let limit = chart.limit_in_words().map(|limit| format!("; {limit}")).unwrap_or_default();
        let each = format!("peaks: {}{limit}", peaks.join(", "));
        let fits = (2..=MOST_PEAKS_NAMED).contains(&peaks.len()) && each.chars().count() <= room;
        if fits { each } else { chart.caption() }
    }

    /// The shades that it has, with their meanings.
    pub fn shades(&self) -> impl Iterator<Item = (Shade, &'static str)> {
        let all = [
            (Shade::Throttled, "throttled"),
            (Shade::PartlyThrottled, "throttled under half the time"),
            (Shade::Down, "not answering"),
        ];
        all.into_iter().filter(|(shade, _)| self.marks.shades.iter().any(|(_, it)| it == shade))
    }
}

/// Each run's name or else its short ID, with its start where two are alike.
fn run_names(subject: &Subject<'_>, zone: Zone) -> Vec<String> {
    let name = |run: &Run| match run.label.launcher_pid() {
        Some(pid) if run.label.name.is_empty() => pid.to_string(),
        _ => shortened(run.label.name.or(&run.label.id), 32),
    };
    let names: Vec<_> = subject.runs.iter().map(|(run, _)| name(run)).collect();
    let unique = |(name, (_, span)): (&String, &(_, Period))| {
        let is_unique = names.iter().filter(|other| *other == name).count() == 1;
        if is_unique {
            name.clone()
        } else {
            format!("{name} ({})", clock(zone, span.start, "%-d %b %T"))
        }
    };
    names.iter().zip(&subject.runs).map(unique).collect()
}

fn gpu_name(gpu: &Gpu, all: &BTreeSet<&Gpu>) -> String {
    let namesakes = all.iter().filter(|it| (&it.host, it.index) == (&gpu.host, gpu.index)).count();
    let name = match (gpu.index, namesakes) {
        (Some(index), 1) => format!("GPU {index}"),
        _ if !gpu.uuid.is_empty() => shortened(&gpu.uuid, 13),
        _ => shortened(&gpu.model, 32),
    };
    match all.iter().all(|other| other.host == gpu.host) {
        true => name,
        false => format!("{} {name}", shortened(&gpu.host, 32)),
    }
}

fn title(runs: &[(&Run, Period)], names: &[String], hosts: &BTreeSet<&str>) -> String {
    match (runs, Vec::from_iter(hosts).as_slice()) {
        ([], [host]) if !host.is_empty() => format!("GPUs of {}", shortened(host, 64)),
        ([], _) => "GPUs".to_owned(),
        ([(run, _)], _) if run.label.name.is_empty() && !run.label.process_name.is_empty() => {
            format!("Run {}: {}", names[0], shortened(run.label.short_command(), 60))
        }
        ([_], _) => format!("Run {}", names[0]),
        (_, _) if runs.len() <= MOST_PEAKS_NAMED => format!("Runs {}", names.join(", ")),
        _ => counted(runs.len() as u64, "run"),
    }
}

fn period(span: Period, zone: Zone) -> String {
    let millis =
        if span.millis() < 1000 { span.millis() } else { (span.millis() + 500) / 1000 * 1000 };
    let length = show_duration(Duration::from_millis(millis.unsigned_abs()));
    format!("{length} from {} ({zone})", zone.show(time(span.start)))
}

fn equipment(gpus: &BTreeSet<&Gpu>, hosts: &BTreeSet<&str>) -> Option<String> {
    let model = &gpus.first()?.model;
    let mut words = match gpus.len() {
        count if model.is_empty() || gpus.iter().any(|gpu| gpu.model != *model) => {
            counted(count as u64, "GPU")
        }
        1 => shortened(model, 64),
        count => format!("{count} × {}", shortened(model, 64)),
    };
    if hosts.len() > 1 {
        words += &format!(" on {}", counted(hosts.len() as u64, "host"));
    }
    Some(words)
}

/// The name of a fault or a phase.
pub(super) struct Label {
    pub start: i32,
    /// 1 if there was no room for it on 0.
    pub row: usize,
    pub text: String,
    pub ink: Ink,
}

/// Faults are placed first, and a label that would touch another on both rows is left out.
pub(super) fn labels(
    marks: &Marks,
    position: impl Fn(i64) -> i32,
    width_of: impl Fn(&str) -> i32,
    right_edge: i32,
) -> Vec<Label> {
    let faults = marks.faults.iter().map(|it| (it.at, shortened(&it.label, 28), Ink::Fault));
    let phases = marks.phases.iter().map(|(at, name)| (*at, shortened(name, 28), Ink::Text));
    let mut placed: Vec<Label> = Vec::new();
    for (at, text, ink) in faults.chain(phases) {
        let start = position(at).min(right_edge - width_of(&text));
        let touches = |other: &Label| {
            other.start < start + width_of(&text) + width_of(" ")
                && start < other.start + width_of(&other.text) + width_of(" ")
        };
        let is_clear = |row: &usize| !placed.iter().any(|it| it.row == *row && touches(it));
        if let Some(row) = (0..2).find(is_clear) {
            placed.push(Label { start, row, text, ink });
        }
    }
    placed
}
