//! A fleet's utilization as a heat map of hosts over time.

use maud::{Markup, html};

use super::axis::Axis;
use super::canvas::strip;
use super::holders::{fault_legend, marks};
use crate::plot::drawing::Host;
use crate::words::shortened;
use model::periods::Period;

/// The style sheet's classes, with the lowest utilization of each.
const LEVELS: [(&str, f32, &str); 6] = [
    ("h0", f32::MIN, "under 5 %"),
    ("h1", 5.0, "5–20"),
    ("h2", 20.0, "20–40"),
    ("h3", 40.0, "40–60"),
    ("h4", 60.0, "60–80"),
    ("h5", 80.0, "80–100 %"),
];

/// The class of the palest colour for 0, and of the deepest for 1.
pub fn colour_class(depth: f64) -> &'static str {
    LEVELS[((depth * LEVELS.len() as f64) as usize).min(LEVELS.len() - 1)].0
}

/// A host for which `has_charts` holds links to them.
pub fn heat_map(hosts: &[Host], axis: &Axis, has_charts: impl Fn(usize) -> bool) -> Markup {
    html! {
        ul.legend {
            @for (class, _, range) in LEVELS { li { i class=(class) {} (range) } }
            li { i.gap {} "no data" }
            (fault_legend())
        }
        .rows.heat.dense[hosts.len() > 40] {
            span {} (axis.labels())
            @for (number, host) in hosts.iter().enumerate() {
                @let link = if has_charts(number) { Some(format!("#host{number}")) } else { None };
                a href=[link] {
                    (shortened(&host.name, 64))
                }
                .strip {
                    (cells(host, axis))
                    (marks(&host.faults, axis, false))
                }
            }
        }
    }
}

/// One path for each level, with neighbouring cells joined.
fn cells(host: &Host, axis: &Axis) -> Markup {
    let seam = axis.span.millis() / 1000;
    let mut levels: [Vec<Period>; LEVELS.len()] = Default::default();
    for &(span, utilization) in &host.heat {
        let level = LEVELS.iter().rposition(|(_, least, _)| utilization >= *least).unwrap_or(0);
        match levels[level].last_mut() {
            Some(last) if span.start <= last.end + seam => *last = last.joined(span),
            _ => levels[level].push(span),
        }
    }
    strip(axis, LEVELS.iter().zip(&levels).map(|((class, ..), spans)| (*class, &spans[..])))
}
