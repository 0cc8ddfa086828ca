//! The whole fleet's use over time, and by weekday and hour.

use std::collections::BTreeMap;

use chrono::{DateTime, Datelike, NaiveDateTime, TimeDelta, Timelike};
use maud::{Markup, html};
use plotters::prelude::{AreaSeries, LineSeries};

use super::axis::Axis;
use super::canvas::{LOOK, canvas};
use super::heat::colour_class;
use super::usage::{HoursByUse, PARTS};
use crate::plot::chart::{Ink, Look, Xy, axes};
use crate::report::totals::{Line, Totals};
use crate::words::counted;
use model::periods::{HOUR, Period};

/// In hours. The first that gives few enough steps is taken.
const STEPS: [i64; 8] = [1, 2, 3, 6, 12, 24, 7 * 24, 28 * 24];
const MOST_STEPS: i64 = 190;
/// In percent. The colours span the week's own range, but must not make much of a few points.
const NARROWEST_RANGE: f64 = 25.0;
const WEEKDAYS: [&str; 7] = ["Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun"];

pub struct TimeStep {
    pub span: Period,
    pub hours: HoursByUse,
    pub reserved_hours: f64,
    peak_gpus: f64,
}

impl TimeStep {
    /// The mean number of GPUs in the first `parts` parts.
    fn gpus(&self, parts: usize) -> f32 {
        (self.hours.0[..parts].iter().sum::<f64>() * HOUR as f64 / self.span.millis() as f64) as f32
    }
}

/// `hourly` is by day and hour. `None` if there is too little to draw.
pub fn use_over_time(hourly: &Totals) -> Option<Markup> {
    let (steps, span, step_hours) = steps_of(hourly, |_| true)?;
    let axis = Axis::new(span, hourly.zone);
    let top = steps.iter().map(|step| step.gpus(PARTS.len()).max(step.peak_gpus as f32));
    let top = top.fold(1.0, f32::max).min(1e9) * 1.04;
    let unbroken = || steps.chunk_by(|one, next| one.span.end == next.span.start);
    let drawing = canvas(|area| {
        let mut chart = axes(area, &axis, 0.0..top, "", &Look { y_ticks: 6, ..LOOK })?;
        // The tallest is drawn first and the others over it, which leaves no seams.
        for part in (0..PARTS.len()).rev() {
            if steps.iter().any(|step| step.hours.0[part] > 0.0) {
                for steps in unbroken() {
                    let outline = staircase(steps, |step| step.gpus(part + 1));
                    chart.draw_series(AreaSeries::new(outline, 0.0, Ink::Part(part).colour()))?;
                }
            }
        }
        for steps in unbroken() {
            let peaks = staircase(steps, |step| step.peak_gpus as f32);
            chart.draw_series(LineSeries::new(peaks, Ink::Text.colour()))?;
        }
        Ok(())
    });
    let step = match step_hours {
        1 => "hour".to_owned(),
        24 => "day".to_owned(),
        ..24 => counted(step_hours as u64, "hour"),
        _ => counted(step_hours as u64 / 24, "day"),
    };
    Some(html! {
        p.note { "The mean number of GPUs in each state, for each " (step) ". A dip in the total is time without logs." }
        (HoursByUse::of_gpus(&hourly.total).legend(html! { li { i.peak {} "most in use at once" } }))
        .charts {
            .plot.stack { (drawing) }
            (axis.labels())
        }
    })
}

/// The wanted lines in steps, with the time that they span and the hours of one step.
pub fn steps_of(
    hourly: &Totals,
    is_wanted: impl Fn(&Line) -> bool,
) -> Option<(Vec<TimeStep>, Period, i64)> {
    hourly.total.held.hours()?;
    let whole = Period {
        start: hourly.span.from?.timestamp_millis(),
        end: hourly.span.to?.timestamp_millis(),
    };
    // A row counts in the hour in which it starts, so no step may be shorter.
    let row_hours = hourly.span.row_hours()?;
    let fits = |step: &i64| whole.millis() <= step * HOUR * MOST_STEPS && *step as f64 >= row_hours;
    let step_hours = STEPS.into_iter().find(fits)?;
    // So that weeks start on Mondays.
    let monday = DateTime::UNIX_EPOCH.naive_utc() - TimeDelta::days(3);
    let instant = |clock: NaiveDateTime| hourly.zone.first_instant(clock).timestamp_millis();
    let mut steps = BTreeMap::new();
    for line in hourly.lines.iter().filter(|line| is_wanted(line)) {
        let Some(clock) = line.labels.clock else { continue };
        let number = (clock - monday).num_hours().div_euclid(step_hours);
        let start = |number| instant(monday + TimeDelta::hours(number * step_hours));
        let span =
            Period { start: start(number).max(whole.start), end: start(number + 1).min(whole.end) };
        let empty =
            TimeStep { span, hours: HoursByUse::default(), reserved_hours: 0.0, peak_gpus: 0.0 };
        let step = steps.entry(number).or_insert(empty);
        step.hours.add(HoursByUse::of_gpus(&line.sums));
        step.reserved_hours += line.sums.reserved.hours().unwrap_or(0.0);
        step.peak_gpus = step.peak_gpus.max(line.sums.gpus_in_use.0.unwrap_or(0.0));
    }
    // A row counts where it starts, so a sliver of a step at the start would tower over the rest.
    let most_gpus = hourly.span.gpus as f32 * 1.2;
    let is_sound = |step: &TimeStep| step.span.millis() > 0 && step.gpus(PARTS.len()) <= most_gpus;
    let steps: Vec<_> = steps.into_values().filter(is_sound).collect();
    (steps.len() > 1).then_some((steps, whole, step_hours))
}

pub fn staircase(steps: &[TimeStep], height: impl Fn(&TimeStep) -> f32) -> Vec<Xy> {
    steps.iter().flat_map(|it| [(it.span.start, height(it)), (it.span.end, height(it))]).collect()
}

/// `None` for less than a day, or for rows that are longer than an hour.
pub fn week(hourly: &Totals) -> Option<Markup> {
    hourly.total.held.hours()?;
    if hourly.span.has_rows_over_an_hour() || hourly.lines.len() < 24 {
        return None;
    }
    // The hours held, and all hours.
    let mut cells = [[(0.0, 0.0); 24]; 7];
    for line in &hourly.lines {
        let (Some(clock), Some(hours)) = (line.labels.clock, line.sums.hours()) else { continue };
        let (held, all) =
            &mut cells[clock.weekday().num_days_from_monday() as usize][clock.hour() as usize];
        *held += line.sums.held.hours().unwrap_or(0.0);
        *all += hours;
    }
    let percent = |(held, all): (f64, f64)| {
        if all > 0.0 { Some((held / all * 100.0).min(100.0).round()) } else { None }
    };
    let percents = cells.map(|day| day.map(percent));
    let known = || percents.iter().flatten().flatten().copied();
    let highest = known().fold(NARROWEST_RANGE, f64::max);
    let lowest = known().fold(highest - NARROWEST_RANGE, f64::min);
    Some(html! {
        p.note { "The share of the GPUs that processes held, in percent, by weekday and hour (" (hourly.zone) ")." }
        ul.legend {
            li { i class=(colour_class(0.0)) {} (lowest) "\u{a0}%" }
            li { i class=(colour_class(1.0)) {} (highest) "\u{a0}%" }
            li { i.gap {} "no data" }
        }
        .week {
            @for (day, hours) in WEEKDAYS.into_iter().zip(percents) {
                span { (day) }
                @for (hour, percent) in hours.into_iter().enumerate() {
                    @if let Some(percent) = percent {
                        @let class = colour_class((percent - lowest) / (highest - lowest));
                        i class=(class) title=(format!("{day} {hour:02}:00, {percent} %")) { b { (percent) } }
                    } @else { i.gap {} }
                }
            }
            span {}
            @for hour in (0..24).step_by(3) { small { (format!("{hour:02}")) } }
        }
    })
}
