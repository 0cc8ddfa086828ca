//! A curve over time, in one line of block characters.

use model::periods::Period;

use crate::plot::{Curve, Track};

const BLOCKS: [char; 8] = ['▁', '▂', '▃', '▄', '▅', '▆', '▇', '█'];
const NO_READING: char = '·';
const WIDTH: i64 = 10;

/// A full block is the `limit`, or the highest reading if that is higher.
pub fn sparkline(track: &Track, curve: Curve, span: Period, limit: Option<f64>) -> Option<String> {
    let top = f64::from(track.point_within(curve, span)?.peak).max(limit.unwrap_or(0.0));
    let edge = |position: i64| span.start + span.millis() * position / WIDTH;
    let block = |position: i64| {
        let column = Period { start: edge(position), end: edge(position + 1) };
        let Some(point) = track.point_within(curve, column) else { return NO_READING };
        let value = if curve.style().is_mean { point.mean } else { point.peak };
        BLOCKS[((f64::from(value) / top * BLOCKS.len() as f64) as usize).min(BLOCKS.len() - 1)]
    };
    if top > 0.0 { Some((0..WIDTH).map(block).collect()) } else { None }
}
