//! Whether to buy more GPUs, and which: how full each model was, and what would fit a smaller one.

use maud::{Markup, html};
use plotters::prelude::LineSeries;

use super::Page;
use super::axis::Axis;
use super::canvas::{LOOK, canvas};
use super::fleet::{TimeStep, staircase, steps_of};
use super::table::{figures, table, text};
use super::usage::HoursByUse;
use crate::frames::NO_KEY;
use crate::plot::chart::{Ink, Look, axes};
use crate::report::figure::Figure;
use crate::report::totals::{Line, Totals};
use crate::words::{figure, shortened};

/// A run fits a GPU if its peak leaves this much of the memory to spare.
const SPARE: f64 = 0.1;
const MOST_CHARTS: usize = 8;

pub fn plan(page: &Page) -> Option<Markup> {
    let (hourly, runs, models) = (page.models_hourly?, page.runs?, page.models);
    models.total.held.hours()?;
    let lines: Vec<_> = models.lines.iter().collect();
    if lines.len() == 1 && page.hourly.is_none() {
        return None;
    }
    let of_recorded = |hours: Option<f64>, line: &Line| {
        Some(100.0 * hours? / line.sums.hours().filter(|all| *all > 0.0)?)
    };
    let full_hours = |line: &Line| Figure::FullHours.value(&line.sums, page.prices);
    let smaller = |line: &Line| next_smaller(line, &lines);
    let columns = vec![
        text("Model", &lines, |line| line.labels.model().to_owned()),
        figures("Reserved %", 0, &lines, |line| of_recorded(line.sums.reserved.hours(), line)),
        figures("Used %", 0, &lines, |line| {
            of_recorded(Some(HoursByUse::of_gpus(&line.sums).used()), line)
        }),
        figures("Hours with none free", 1, &lines, full_hours),
        figures("GPU-hours that would fit", 1, &lines, |line| {
            Some(hours_that_fit(runs, line, smaller(line)?))
        }),
        text("The smaller model", &lines, |line| {
            smaller(line).map_or("", |it| it.labels.model()).to_owned()
        }),
    ];
    let fullest = lines
        .iter()
        .filter_map(|line| Some((full_hours(line)?, line)))
        .max_by(|a, b| a.0.total_cmp(&b.0));
    let has_reservations = models.total.reserved.hours().is_some();
    Some(html! {
        @match fullest {
            Some((hours, line)) if hours > 0.0 => p {
                b { (shortened(line.labels.model(), 64)) } " was the hardest to get: none was free for " (figure(hours)) " hours."
            }
            Some(_) => p { "Some GPU of every model was free at all times." }
            None => {}
        }
        (table(columns, lines.len(), &[]))
        p.note {
            "Used is the time in which a process worked. A run would fit if its peak on one GPU is within "
            (100.0 - 100.0 * SPARE) "\u{a0}% of the next smaller model's memory. It may be slower there."
        }
        ul.legend {
            li { i.c0 {} "used" }
            @if has_reservations { li { i.c1 {} "reserved" } }
        }
        @for line in lines.iter().take(MOST_CHARTS) {
            @if let Some(chart) = over_time(hourly, line, has_reservations) { (chart) }
        }
    })
}

/// The model with the most memory among those that have clearly less.
fn next_smaller<'a>(model: &Line, all: &[&'a Line]) -> Option<&'a Line> {
    let size = |line: &Line| line.sums.memory_total_mib.0.unwrap_or(0.0);
    let smaller =
        all.iter().filter(|other| size(other) > 0.0 && size(other) < size(model) * (1.0 - SPARE));
    smaller.max_by(|a, b| size(a).total_cmp(&size(b))).copied()
}

fn hours_that_fit(runs: &Totals, model: &Line, smaller: &Line) -> f64 {
    let room_mib = smaller.sums.memory_total_mib.0.unwrap_or(0.0) * (1.0 - SPARE);
    let is_a_run = |run: &&Line| run.labels.run_id() != &**NO_KEY;
    let own = runs.charged_lines().filter(is_a_run);
    let own = own.filter(|run| run.labels.model() == model.labels.model());
    let fitting =
        own.filter(|run| run.sums.joint_memory_mib.0.is_some_and(|peak| peak <= room_mib));
    fitting.filter_map(|run| run.sums.hours()).fold(0.0, |sum, hours| sum + hours)
}

fn over_time(hourly: &Totals, model: &Line, has_reservations: bool) -> Option<Markup> {
    let name = model.labels.model();
    let (steps, span, _) = steps_of(hourly, |line| line.labels.model() == name)?;
    let (axis, look) = (Axis::new(span, hourly.zone), Look { y_ticks: 3, ..LOOK });
    let hours: [fn(&TimeStep) -> f64; 2] = [|step| step.hours.used(), |step| step.reserved_hours];
    let drawing = canvas(|area| {
        let mut chart = axes(area, &axis, 0.0..104.0, "", &look)?;
        for (colour, hours) in hours.into_iter().enumerate().take(1 + usize::from(has_reservations))
        {
            let percent = |step: &TimeStep| {
                (100.0 * hours(step) / step.hours.total().max(1e-9)).min(100.0) as f32
            };
            for unbroken in steps.chunk_by(|one, next| one.span.end == next.span.start) {
                chart.draw_series(LineSeries::new(
                    staircase(unbroken, percent),
                    look.pen(Ink::Line(colour)),
                ))?;
            }
        }
        Ok(())
    });
    Some(html! {
        h3 { (shortened(name, 64)) ", in % of its GPUs' time" }
        .charts { .plot { (drawing) } (axis.labels()) }
    })
}
