//! A GPU's utilization while one process had it. The GPU's row has only the mean over its whole
//! interval, which says little about a process that was there for a part of that.

use model::rows::{GpuColumn, GpuRow, ProcessColumn, ProcessRow};

use crate::frames::{Entry, Frame};
use crate::source::ColumnSet;

/// A mean over some time stands for any part of it that is at least this large.
pub const MOST_OF_THE_TIME: f64 = 0.9;

/// Adds the columns that [`while_there`] looks at.
pub fn with_columns(wanted: ColumnSet) -> ColumnSet {
    use {GpuColumn as G, ProcessColumn as P};
    let wanted = wanted.with(&[P::duration_s, P::gpu_time_s, P::device_util_pct, P::sm_util_pct]);
    wanted.with(&[G::duration_s, G::gpu_util_pct, G::gpu_util_max_pct])
}

#[inline]
pub fn while_there(frame: &Frame<'_>, process: Entry<'_, ProcessRow>) -> Option<f64> {
    match process.duration_s() {
        Some(seconds) if seconds < MOST_OF_THE_TIME * process.period.seconds() => {
            in_part_of_a_row(frame, process, seconds)
        }
        _ => process.device_util_pct().or(process.sm_util_pct()),
    }
}

fn in_part_of_a_row(
    frame: &Frame<'_>,
    process: Entry<'_, ProcessRow>,
    seconds: f64,
) -> Option<f64> {
    let own_pct = process.sm_util_pct();
    let (mut held_s, mut all_own_pct) = (0.0, Some(0.0));
    for row in frame.rows::<ProcessRow>().filter(|row| row.gpu == process.gpu) {
        // A display server that is at rest has no share of the time.
        if row.period == process.period && row.gpu_time_s() > Some(0.0) {
            held_s += row.gpu_time_s().unwrap_or_default();
            all_own_pct = all_own_pct.zip(row.sm_util_pct()).map(|(sum, pct)| sum + pct);
        }
    }
    // The driver's figure for a process is rough over a few seconds, so the GPU's is preferred. But
    // only the former tells apart those that had it one after another, as the runs of a sweep do.
    let was_alone = process.gpu_time_s() >= Some(MOST_OF_THE_TIME * seconds);
    if was_alone && seconds < MOST_OF_THE_TIME * held_s && own_pct.is_some() {
        return own_pct;
    }
    // Some GPUs read busy with no process on them, and then the row's mean is not too low.
    let is_diluted = all_own_pct.is_none() || all_own_pct > process.device_util_pct();
    let gpu =
        frame.rows::<GpuRow>().find(|it| (it.gpu, it.period) == (process.gpu, process.period));
    let gpu_pct = match gpu {
        Some(gpu) if is_diluted && held_s > 0.0 => while_held(gpu, held_s),
        _ => process.device_util_pct(),
    };
    // The GPU was at least as busy as any of its processes.
    [gpu_pct, own_pct].into_iter().flatten().reduce(f64::max)
}

/// All of a GPU's work falls in the time in which some process held it.
fn while_held(gpu: Entry<'_, GpuRow>, held_s: f64) -> Option<f64> {
    let pct = gpu.gpu_util_pct()? * (gpu.duration_s()? / held_s).max(1.0);
    Some(pct.min(gpu.gpu_util_max_pct().unwrap_or(100.0)))
}
