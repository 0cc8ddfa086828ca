//! Holds each GPU's covered time against the time that has passed, so that no hole goes unlogged.

use std::time::Duration;

use crate::analysis::step::Step;
use model::event::details::GapCause;
use model::event::{Event, Occurrence};
use model::poll::Poll;
use model::reading::GpuReading;

/// The resolution of `duration_s`.
const SMALLEST_HOLE: Duration = Duration::from_micros(100);

/// The events for what is missing from the time that has `passed` since the previous poll.
/// `is_explained` says of a GPU whether another event already accounts for its time.
pub fn unexplained(
    poll: &Poll,
    steps: &[Step],
    passed: Duration,
    is_explained: impl Fn(&GpuReading) -> bool,
) -> Vec<Occurrence> {
    let gap = |missing| {
        let cause =
            if poll.has_stalled { GapCause::Stalled(missing) } else { GapCause::Unknown(missing) };
        Event::Gap { cause }.at(poll.at.wall)
    };
    let (mut holes, mut is_any_covered) = (Vec::new(), false);
    for (gpu, step) in poll.gpus.iter().zip(steps) {
        is_any_covered |= step.seconds > 0.0;
        let missing = passed.saturating_sub(Duration::from_secs_f64(step.seconds));
        if missing >= SMALLEST_HOLE && !is_explained(gpu) {
            holes.push(gap(missing).on_gpu(gpu));
        }
    }
    if !holes.is_empty() && !is_any_covered {
        // It is the whole machine's.
        return vec![gap(passed)];
    }
    holes
}
