//! One GPU's readings over time.

use std::iter;

use maud::{Markup, html};
use plotters::coord::ranged1d::Ranged;
use plotters::coord::types::RangedCoordf32;

use super::axis::Axis;
use super::canvas::{Plane, Xy, drawing, paths};
use crate::plot::drawing::{GpuTimeline, Point, Series, Shade};

/// How one quantity is drawn.
struct Style {
    title: &'static str,
    unit: &'static str,
    /// Readings per unit.
    scale: f32,
    decimals: usize,
    /// The axis covers at least this.
    least: [f32; 2],
    /// What its dashed line is.
    limit: &'static str,
    /// The line is the mean, in a band from low to peak. Otherwise it is the peak.
    mean: bool,
}

const UTILIZATION: Style = Style {
    title: "Utilization",
    unit: "%",
    scale: 1.0,
    decimals: 0,
    least: [0.0, 100.0],
    limit: "",
    mean: true,
};
const MEMORY: Style = Style {
    title: "Memory",
    unit: "GiB",
    scale: 1024.0,
    decimals: 1,
    least: [0.0, 1.0],
    limit: "total",
    mean: false,
};
const POWER: Style =
    Style { title: "Power", unit: "W", least: [0.0, 10.0], limit: "limit", ..UTILIZATION };
const SM_ACTIVITY: Style = Style { title: "SM activity", ..UTILIZATION };
const TENSOR_ACTIVITY: Style = Style { title: "Tensor activity", ..UTILIZATION };
const CLOCK: Style = Style { title: "SM clock", unit: "MHz", ..UTILIZATION };
const TEMPERATURE: Style =
    Style { title: "Temperature", unit: "°C", least: [20.0, 85.0], mean: false, ..UTILIZATION };

/// `id` is unique on the page.
pub fn charts(gpu: &GpuTimeline, axis: &Axis, id: &str) -> Markup {
    // The third says whether it is worth remarking that there are no readings.
    let all = [
        (&gpu.utilization, UTILIZATION, true),
        (&gpu.sm_activity, SM_ACTIVITY, false),
        (&gpu.tensor_activity, TENSOR_ACTIVITY, false),
        (&gpu.memory, MEMORY, true),
        (&gpu.power, POWER, true),
        (&gpu.temperature, TEMPERATURE, true),
        (&gpu.clock, CLOCK, false),
    ];
    let (known, unknown): (Vec<_>, Vec<_>) = all.iter().partition(|(it, ..)| !it.lines.is_empty());
    let unknown = unknown.iter().filter(|(.., is_usual)| *is_usual);
    let unknown: Vec<_> = unknown.map(|(_, style, _)| style.title.to_lowercase()).collect();
    html! {
        (backdrop(gpu, axis, id))
        @for (series, style, _) in known { (chart(series, style, axis, id)) }
        (axis.labels())
        @if !unknown.is_empty() { p.note { "Not reported: " (unknown.join(", ")) "." } }
    }
}

/// What lies behind all its charts, drawn once.
fn backdrop(gpu: &GpuTimeline, axis: &Axis, id: &str) -> Markup {
    let plane = axis.plane();
    let shaded = |wanted| plane.bands(gpu.shades.iter().filter(|s| s.1 == wanted).map(|s| s.0));
    let layers = [
        ("partly", shaded(Shade::PartlyThrottled)),
        ("throttled", shaded(Shade::Throttled)),
        ("down", shaded(Shade::Down)),
        ("grid", axis.grid()),
        ("fault", plane.rules(gpu.faults.iter().map(|fault| fault.at))),
    ];
    html! { svg.defs { defs { g id=(id) { (paths(&layers)) } } } }
}

fn chart(series: &Series, style: &Style, axis: &Axis, backdrop: &str) -> Markup {
    let points = || series.lines.iter().flatten();
    let peak = points().map(|point| point.peak).fold(f32::MIN, f32::max) / style.scale;
    let low = points().map(|point| point.low).fold(f32::MAX, f32::min) / style.scale;
    let limit = series.limits.iter().map(|(_, limit)| limit / style.scale).reduce(f32::max);
    // Bounded, since no axis could be computed for the largest numbers that a cell can hold.
    let (bottom, top) = (low.clamp(-1e9, style.least[0]), peak.clamp(style.least[1], 1e9));
    let top = limit.map_or(top, |limit| top.max(limit.min(1e9)));
    let values = bottom..top + (top - bottom) * 0.08;
    let mut ticks = RangedCoordf32::from(values.clone()).key_points(4);
    ticks.retain(|tick| values.contains(tick));
    let height = |value: f32| (value - values.start) / (values.end - values.start) * 100.0;
    let plane = Plane { time: axis.span, values: values.clone() };
    let shown = |value: f32| (value / style.scale).clamp(values.start, values.end);
    let trace = |line: &[Point], value: fn(&Point) -> f32| trace(line, |point| shown(value(point)));
    let level = |from, to, value| vec![(from, value), (to, value)];
    let band = |line: &Vec<Point>| {
        let peaks = trace(line, |point| point.peak);
        let floor = match style.mean {
            true => trace(line, |point| point.low),
            false => level(peaks[0].0, peaks[peaks.len() - 1].0, values.start),
        };
        peaks.into_iter().chain(floor.into_iter().rev()).collect()
    };
    let line = |line: &Vec<Point>| trace(line, if style.mean { |p| p.mean } else { |p| p.peak });
    let limits =
        series.limits.iter().map(|(span, limit)| level(span.start, span.end, shown(*limit)));
    // An area would mislead where the axis does not start at zero.
    let banded = if style.least[0] == 0.0 { &series.lines[..] } else { &[] };
    let layers = [
        ("grid", plane.lines(ticks.iter().map(|&y| level(axis.span.start, axis.span.end, y)))),
        ("band", plane.polygons(banded.iter().map(band))),
        ("limit", plane.lines(limits)),
        ("line", plane.lines(series.lines.iter().map(line))),
    ];
    let amount = |value: f32| format!("{value:.0$}\u{a0}{1}", style.decimals, style.unit);
    html! {
        figure {
            figcaption {
                b { (style.title) } " peak " (amount(peak))
                @if let Some(limit) = limit { ", " (style.limit) " " (amount(limit)) }
            }
            .plot {
                (drawing(html! { use href={ "#" (backdrop) } {} (paths(&layers)) }))
                @for tick in &ticks {
                    span style={ "bottom:" (height(*tick).round()) "%" } { (tick) }
                }
            }
        }
    }
}

/// Through the middle of each point, and level out to both ends.
fn trace(line: &[Point], value: impl Fn(&Point) -> f32) -> Vec<Xy> {
    let (first, last) = (&line[0], &line[line.len() - 1]);
    let middles =
        line.iter().map(|point| (point.span.start.midpoint(point.span.end), value(point)));
    let start = iter::once((first.span.start, value(first)));
    start.chain(middles).chain([(last.span.end, value(last))]).collect()
}
