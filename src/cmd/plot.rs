//! `gpulogd plot`.

use std::io::Write;
use std::path::Path;
use std::process::ExitCode;

use anyhow::{Context, Result, bail};
use chrono::DateTime;

use super::logs::{self, choose, remarks};
use super::{live, warn};
use crate::cli::plot::PlotArgs;
use crate::render::top::terminal;
use history::filter::Filter;
use history::output::{Output, cannot_write, format_named_by};
use history::plot::{Curve, Lines, MOST_LINES, Picture, SVG_POINTS, Screen, Subject};
use history::runs::Runs;
use history::source::{LogFile, Logs};
use model::periods::MINUTE;
use model::range::Range;
use model::rows::Table;

const USUAL_CURVES: [Curve; 3] = [Curve::Memory, Curve::Utilization, Curve::Power];
const USUAL_WIDTH: usize = 80;

pub fn run(args: &PlotArgs) -> Result<ExitCode> {
    let is_svg = format_named_by(args.output.as_deref(), false, &[("svg", true)])?;
    let mut logs = logs::find_whole_runs(&args.logs)?;
    let path = args.output.as_deref().unwrap_or(Path::new("-"));
    let mut out = Output::create(path, &logs::inputs(&logs, &args.logs))?;
    let screen = screen(path == "-");
    let mut curves = Vec::new();
    for curve in if args.figures.is_empty() { &USUAL_CURVES[..] } else { &args.figures } {
        if !curves.contains(curve) {
            curves.push(*curve);
        }
    }
    remarks::idle_flags(&logs, &args.logs).iter().for_each(warn);
    let picture = read(&mut logs, &curves, if is_svg { SVG_POINTS } else { screen.points() })?;
    let status = logs::finish(&logs, &args.logs)?;

    let missing = curves.iter().filter(|curve| !picture.curves.contains(curve));
    let missing: Vec<_> = missing.map(|curve| curve.style().title).collect();
    let missing = format!("these logs have no readings of: {}", missing.join(", "));
    if picture.curves.is_empty() {
        bail!("{missing}; choose other --figures");
    } else if picture.curves.len() < curves.len() {
        warn(missing);
    }
    let drawn = if is_svg { picture.svg()? } else { picture.text(screen) };
    out.write_all(drawn.as_bytes()).and_then(|()| out.commit()).context(cannot_write(path))?;
    Ok(status)
}

fn read(logs: &mut Logs, curves: &[Curve], points: usize) -> Result<Picture> {
    let asked = logs.filter().clone();
    let runs = if asked.picks_processes() { Some(choose::runs(logs)?) } else { None };
    let subject = runs.as_ref().map(subject);
    if let (Some(span), Some(runs)) = (subject.as_ref().and_then(Subject::span), &runs) {
        // A row belongs where it starts, and a fault may be noticed a moment after the end.
        let [since, until] = [span.start - runs.longest_row - MINUTE, span.end + MINUTE]
            .map(DateTime::from_timestamp_millis);
        let until = until.into_iter().chain(asked.range.until).min();
        let range = Range { since: since.max(asked.range.since), until };
        logs.narrow(Filter { range, ..asked.clone() });
    }
    let needs_processes =
        !logs.has_table(Table::Gpus) || logs.all_files().any(LogFile::is_another_tools);
    let lines = logs::fold(logs, || Lines::new(subject.as_ref(), needs_processes))?;
    logs.narrow(asked);
    let Some(picture) = lines.picture(curves, points, logs.zone()) else {
        logs.warnings().iter().for_each(warn);
        match logs.first_and_last()? {
            None if logs.has_table(Table::Processes) => bail!(
                "nothing to draw: processes without dates have no place on an axis, but gpulogd report sums them up"
            ),
            _ => bail!("nothing to draw: {}", remarks::no_rows(logs)?),
        }
    };
    remarks::unmatched_values(logs).iter().for_each(warn);
    Ok(picture)
}

fn subject(runs: &Runs) -> Subject<'_> {
    let chosen: Vec<_> = runs.chosen().collect();
    let left_out = chosen.len().saturating_sub(MOST_LINES);
    if left_out > 0 {
        warn(format_args!(
            "only the latest {MOST_LINES} of {} runs are drawn: choose others with --run",
            chosen.len()
        ));
    }
    Subject::new(runs, &chosen[left_out..])
}

fn screen(is_stdout: bool) -> Screen {
    let size = terminal::size().filter(|_| is_stdout);
    let columns = std::env::var("COLUMNS").ok().and_then(|columns| columns.parse().ok());
    Screen {
        width: size.map(|(width, _)| width).or(columns).unwrap_or(USUAL_WIDTH),
        height: size.map(|(_, height)| height),
        has_colour: is_stdout && live::wants_colour(),
    }
}
