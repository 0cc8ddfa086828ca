//! The rules on a GPU's PCIe link.

use std::time::Duration;

use super::verdict::Verdict;
use model::event::problem::Problem;
use model::health::{PcieLink, PcieReading};
use model::reading::Sample;
use model::throttle::Reasons;

/// A resting GPU slows its link to save power, so only a GPU at this utilization is judged.
const LOADED_PCT: u32 = 50;
/// A desktop can keep a GPU that busy at its resting clocks. From this P-state up, it is at work.
const SLOWEST_WORKING_PSTATE: u32 = 2;
/// How much load a link gets to come up to speed.
const PATIENCE_S: f64 = 60.0;
/// Rows that are a minute apart come a little early at times.
const REPLAY_WINDOW: Duration = Duration::from_secs(59);
/// GPUs that are part of a system on a chip report this link, and have none.
const INVENTED_LINK: PcieLink = PcieLink { generation: 1, width: 1 };

#[derive(Default)]
pub struct PcieRules {
    is_loaded: bool,
    pstate: Option<u32>,
    slow: Option<SlowStretch>,
    /// The seconds of load in this run.
    loaded_s: f64,
    /// When the current window began, and the total of replays then.
    replays: Option<(Duration, u64)>,
}

/// The time since the link was first seen under load below the best that it has ever been.
struct SlowStretch {
    /// The best within this time.
    best: PcieLink,
    loaded_s: f64,
    is_gpu_reset: bool,
}

impl PcieRules {
    /// Goes on from an earlier run that had found the link to be slow.
    pub fn resume_slow(&mut self, best: PcieLink) {
        self.slow = Some(SlowStretch { best, loaded_s: PATIENCE_S, is_gpu_reset: false });
    }

    pub fn note_reset(&mut self) {
        self.replays = None;
        if let Some(slow) = &mut self.slow {
            slow.is_gpu_reset = true;
        }
    }

    /// For every poll, whether or not it reads the link.
    pub fn add_load(&mut self, sample: &Sample, seconds: f64) {
        if let Some(details) = sample.details {
            self.pstate = details.pstate;
        }
        let is_busy = match (sample.gpu_util_pct, sample.reasons) {
            (Some(pct), _) => pct >= LOADED_PCT,
            // MIG mode has no utilization.
            (None, Some(reasons)) => {
                !reasons.contains(Reasons::IDLE) && !sample.processes.entries.is_empty()
            }
            (None, None) => false,
        };
        self.is_loaded = is_busy && self.pstate.is_none_or(|state| state <= SLOWEST_WORKING_PSTATE);
        if !self.is_loaded {
            return;
        }
        self.loaded_s += seconds;
        if let Some(slow) = &mut self.slow {
            slow.loaded_s += seconds;
        }
    }

    /// `ever` is the best link that the GPU has shown.
    pub fn link(&mut self, link: PcieLink, ever: PcieLink) -> Verdict {
        let best = self.slow.as_ref().map_or(link, |slow| slow.best.best_with(link));
        // A drained GPU gets no load to show its generation, so a reset gives it a fresh start
        // unless lanes are still missing.
        let was_reset = self.slow.as_mut().is_some_and(|it| std::mem::take(&mut it.is_gpu_reset));
        if !best.is_below(ever) || was_reset && link.width >= ever.width {
            self.slow = None;
            return Verdict::Sound;
        }
        if self.slow.is_none() && !self.is_loaded {
            return Verdict::Undecided;
        }
        let slow =
            self.slow.get_or_insert(SlowStretch { best, loaded_s: 0.0, is_gpu_reset: false });
        slow.best = best;
        if slow.loaded_s >= PATIENCE_S && self.is_loaded {
            Verdict::Found(Problem::PcieSlow { best, max: ever })
        } else {
            Verdict::Undecided
        }
    }

    /// Whether load has had its chance to bring the link up to `max`, and never has.
    pub fn is_limited(&self, ever: PcieLink, max: PcieLink) -> bool {
        let had_chance = self.is_loaded && self.loaded_s >= PATIENCE_S;
        had_chance && ever.is_below(max) && ever != INVENTED_LINK
    }

    pub fn replays(&mut self, pcie: Option<PcieReading>, now: Duration) -> Verdict {
        let Some(PcieReading { max_link: Some(max_link), replays: Some(total), .. }) = pcie else {
            return Verdict::Undecided;
        };
        let (started, before) = *self.replays.get_or_insert((now, total));
        let elapsed = now.saturating_sub(started);
        let limit_per_minute = replay_limit(max_link);
        let allowed = limit_per_minute as f64 * (elapsed.as_secs_f64() / 60.0).max(1.0);
        let is_excessive = total.saturating_sub(before) as f64 > allowed;
        if is_excessive || elapsed >= REPLAY_WINDOW || total < before {
            self.replays = Some((now, total));
        }
        if is_excessive {
            Verdict::Found(Problem::PcieReplays { limit_per_minute })
        } else {
            Verdict::Sound
        }
    }
}

/// The replays a minute that PCIe's permitted rate of one bit error in 10^12 would cause.
fn replay_limit(link: PcieLink) -> u64 {
    let gigatransfers_per_s = match link.generation {
        ..=1 => 2.5,
        2 => 5.0,
        later => f64::from(later).exp2(),
    };
    (0.06 * gigatransfers_per_s * f64::from(link.width)).ceil() as u64
}
