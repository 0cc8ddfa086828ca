//! Sets of charts on a page: of one GPU, or of several laid over each other.

use maud::{Markup, html};

use super::axis::Axis;
use super::canvas::{LOOK, canvas};
use super::holders::marks as fault_marks;
use crate::plot::Curve;
use crate::plot::chart::{Chart, LINE_COLOURS, Marks};
use crate::plot::drawing::{GpuTimeline, Shade};
use crate::words::shortened;
use model::periods::Period;

/// The curves whose absence is worth a remark.
const USUAL: [Curve; 4] = [Curve::Utilization, Curve::Memory, Curve::Power, Curve::Temperature];

pub fn charts(gpu: &GpuTimeline, axis: &Axis) -> Markup {
    set(&[gpu], &Marks::of([gpu]), axis)
}

/// A chart for each curve that any of the named `timelines` has, with a line for each of them. A
/// timeline may be a GPU's, or have a run's CPU and RAM. Each of `spans` is shaded, and named above.
pub fn overlaid(
    timelines: &[(String, GpuTimeline)],
    spans: &[(Period, String)],
    axis: &Axis,
) -> Markup {
    let all: Vec<_> = timelines.iter().map(|(_, timeline)| timeline).collect();
    let mut marks = Marks::of(all.iter().copied());
    marks.shades.extend(spans.iter().map(|(span, _)| (*span, Shade::Marked)));
    html! {
        ul.legend {
            @for (number, (name, _)) in timelines.iter().enumerate() {
                li { i class={ "c" (number % LINE_COLOURS.len()) } {} (shortened(name, 64)) }
            }
        }
        .charts.overlaid {
            @for (span, name) in spans { (named_span(*span, name, axis)) }
            @if !marks.faults.is_empty() { .marks { (fault_marks(&marks.faults, axis, true)) } }
            (set(&all, &marks, axis))
        }
    }
}

fn named_span(span: Period, name: &str, axis: &Axis) -> Markup {
    let [left, right] = [span.start, span.end].map(|at| axis.percent(at).clamp(0.0, 100.0));
    // The name starts or ends with the span, whichever leaves it more room.
    let place = match left < 100.0 - right || left < 50.0 {
        true => format!("left:{left:.2}%"),
        false => format!("right:{:.2}%", 100.0 - right),
    };
    html! {
        .span {
            b style=(place) { (shortened(name, 24)) }
            i style=(format!("left:{left:.2}%;width:{:.2}%", right - left)) {}
        }
    }
}

fn set(timelines: &[&GpuTimeline], marks: &Marks, axis: &Axis) -> Markup {
    let chart = |curve| {
        let lines = timelines.iter().map(|timeline| timeline.series(curve)).enumerate();
        Chart { curve, lines: lines.filter(|(_, series)| !series.lines.is_empty()).collect() }
    };
    let (known, unknown): (Vec<_>, Vec<_>) =
        Curve::ALL.map(chart).into_iter().partition(|chart| !chart.lines.is_empty());
    // A run's CPU and RAM come without a GPU's curves.
    let is_of_a_run = known.iter().any(|chart| matches!(chart.curve, Curve::Cpu | Curve::Ram));
    let unknown = unknown.iter().filter(|chart| USUAL.contains(&chart.curve) && !is_of_a_run);
    let unknown: Vec<_> = unknown.map(|chart| chart.curve.style().title.to_lowercase()).collect();
    html! {
        @for chart in known {
            figure {
                figcaption { b { (chart.curve.style().title) } " " (chart.caption()) }
                .plot { (canvas(|area| chart.draw(area, (axis, marks), "", &LOOK))) }
            }
        }
        (axis.labels())
        @if !unknown.is_empty() { p.note { "Not reported: " (unknown.join(", ")) "." } }
    }
}
