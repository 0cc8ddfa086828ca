//! A curve over time, in one line of block characters.

use model::periods::Period;

use crate::explain::GpuUse;
use crate::plot::Curve;

const BLOCKS: [char; 8] = ['▁', '▂', '▃', '▄', '▅', '▆', '▇', '█'];
const NO_READING: char = '·';
const WIDTH: i64 = 16;

/// `top` is the value of a full block. Memory is drawn by its peak, and the rest by their means.
pub fn sparkline(gpu: &GpuUse, curve: Curve, span: Period, top: f64) -> Option<String> {
    let edge = |position: i64| span.start + span.millis() * position / WIDTH;
    let block = |position: i64| {
        let column = Period { start: edge(position), end: edge(position + 1) };
        let Some(point) = gpu.chart.point_within(curve, column) else { return NO_READING };
        let value = if curve == Curve::Memory { point.peak } else { point.mean };
        BLOCKS[((f64::from(value) / top * BLOCKS.len() as f64) as usize).min(BLOCKS.len() - 1)]
    };
    let line: String = (0..WIDTH).map(block).collect();
    if top > 0.0 && line.chars().any(|block| block != NO_READING) { Some(line) } else { None }
}

/// The highest reading of any of the GPUs.
pub fn highest(gpus: &[&GpuUse], curve: Curve, span: Period) -> f64 {
    let points = gpus.iter().filter_map(|gpu| gpu.chart.point_within(curve, span));
    points.map(|point| f64::from(point.peak)).fold(0.0, f64::max)
}
