//! A quantity over time, in one line of block characters.

use crate::explain::{GpuUse, Level, Quantity};
use model::periods::Period;

const BLOCKS: [char; 8] = ['▁', '▂', '▃', '▄', '▅', '▆', '▇', '█'];
const NO_READING: char = '·';
const WIDTH: usize = 16;

/// `top` is the value of a full block. Memory is drawn by its peak, and the rest by their means.
pub fn sparkline(gpu: &GpuUse, quantity: Quantity, span: Period, top: f64) -> Option<String> {
    let mut columns = [Level::default(); WIDTH];
    for (position, column) in columns.iter_mut().enumerate() {
        let edge = |position: usize| span.start + span.millis() * position as i64 / WIDTH as i64;
        let (start, end) = (edge(position), edge(position + 1));
        for (slice, readings) in gpu.chart.iter() {
            if slice.start < end && slice.end > start {
                column.add(readings.levels[quantity as usize]);
            }
        }
    }
    if top <= 0.0 || columns.iter().all(|column| column.mean().is_none()) {
        return None;
    }
    let block = |column: &Level| {
        let Some(mean) = column.mean() else { return NO_READING };
        let value = if quantity == Quantity::Memory { column.peak } else { mean };
        BLOCKS[((f64::from(value) / top * BLOCKS.len() as f64) as usize).min(BLOCKS.len() - 1)]
    };
    Some(columns.iter().map(block).collect())
}

/// The highest reading of any of the GPUs.
pub fn highest(gpus: &[&GpuUse], quantity: Quantity) -> f64 {
    let slices = gpus.iter().flat_map(|gpu| gpu.chart.iter());
    slices.map(|(_, slice)| f64::from(slice.levels[quantity as usize].peak)).fold(0.0, f64::max)
}
