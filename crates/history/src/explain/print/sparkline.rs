//! A curve over time, in one line of block characters.

use model::periods::Period;

use crate::plot::{Curve, Track, block};

const NO_READING: char = '·';
const WIDTH: i64 = 10;

/// A small chart, and a figure beside it.
pub fn charted(
    track: &Track,
    curve: Curve,
    span: Period,
    limit: Option<f64>,
    figure: Option<String>,
) -> String {
    sparkline(track, curve, span, limit).into_iter().chain(figure).collect::<Vec<_>>().join(" ")
}

/// A full block is the `limit`, or the highest reading if that is higher.
fn sparkline(track: &Track, curve: Curve, span: Period, limit: Option<f64>) -> Option<String> {
    let peak = f64::from(track.point_within(curve, span)?.peak);
    // Without a limit, a level line at the top would look like one.
    let headroom = if matches!(curve, Curve::Cpu | Curve::Ram) { 1.6 } else { 1.0 };
    let top = limit.map_or(headroom * peak, |limit| limit.max(peak));
    let edge = |position: i64| span.start + span.millis() * position / WIDTH;
    let column = |position: i64| {
        let column = Period { start: edge(position), end: edge(position + 1) };
        let point = track.point_within(curve, column);
        point.map_or(NO_READING, |point| block(f64::from(curve.style().value(&point)) / top))
    };
    if top > 0.0 { Some((0..WIDTH).map(column).collect()) } else { None }
}
