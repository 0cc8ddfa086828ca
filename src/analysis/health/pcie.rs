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
    has_real_link: bool,
    slow: Option<SlowStretch>,
    /// When the current window began, and the total of replays then.
    replays: Option<(Duration, u64)>,
}

/// The time since the link was first seen below its maximum under load.
struct SlowStretch {
    best: PcieLink,
    loaded_s: f64,
}

impl PcieRules {
    /// Goes on from an earlier run that had found the link to be slow.
    pub fn resume_slow(&mut self, best: PcieLink) {
        self.has_real_link = true;
        self.slow = Some(SlowStretch { best, loaded_s: PATIENCE_S });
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
        if self.is_loaded
            && let Some(slow) = &mut self.slow
        {
            slow.loaded_s += seconds;
        }
    }

    pub fn link(&mut self, pcie: Option<PcieReading>) -> Verdict {
        let Some(PcieReading { link, max_link: Some(max), .. }) = pcie else {
            return Verdict::Undecided;
        };
        self.has_real_link |= link != INVENTED_LINK;
        let before = self.slow.as_ref().map_or(link, |slow| slow.best);
        let best = PcieLink {
            generation: link.generation.max(before.generation),
            width: link.width.max(before.width),
        };
        if best.generation >= max.generation && best.width >= max.width {
            self.slow = None;
            return Verdict::Sound;
        }
        if self.slow.is_none() && !(self.is_loaded && self.has_real_link) {
            return Verdict::Undecided;
        }
        let slow = self.slow.get_or_insert(SlowStretch { best, loaded_s: 0.0 });
        slow.best = best;
        if slow.loaded_s >= PATIENCE_S && self.is_loaded {
            Verdict::Found(Problem::PcieSlow { best, max })
        } else {
            Verdict::Undecided
        }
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
