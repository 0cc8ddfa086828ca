//! Whether a GPU looks busy and does no work, and for how long it has.

use std::time::Duration;

use super::{Continuity, Step};
use model::activity::Load;
use model::reading::{Kinds, Sample};
use model::rules::spin::{Activity, Gauges, SpinMeter};

/// A slow driver's activity is sampled up to a minute apart.
const ACTIVITY_HOLDS_FOR: Duration = Duration::from_secs(90);

#[derive(Default)]
pub struct SpinWatch {
    meter: SpinMeter,
    /// One of the processes that were there when the stretch began.
    pid: Option<u32>,
    /// These two are not read at every poll.
    power_limit_w: Option<f64>,
    activity: Option<(Activity, Duration)>,
}

impl SpinWatch {
    /// `step` already has its seconds and its activity.
    pub fn measure(
        &mut self,
        sample: &Sample,
        now: Duration,
        continuity: Continuity,
        step: &mut Step,
    ) {
        if let Some(details) = sample.details {
            self.power_limit_w = details.power_limit_w;
        }
        if let Some(span) = step.activity.iter().find(|span| span.instance.is_none()) {
            let activity = Activity {
                sm_pct: span.pct(Load::SmActive),
                tensor_pct: span.pct(Load::Tensor),
                dram_pct: span.pct(Load::Dram),
                arithmetic_pct: [Load::Fp64, Load::Fp32, Load::Fp16].map(|load| span.pct(load)),
            };
            self.activity = Some((activity, now));
        }
        let entries = sample.processes.entries.iter();
        let mut pids =
            entries.filter(|entry| entry.kinds != Kinds::GRAPHICS).map(|entry| entry.pid);
        let has_changed_hands =
            sample.processes.complete && !pids.clone().any(|pid| Some(pid) == self.pid);
        if has_changed_hands || continuity == Continuity::Afresh || self.meter.seconds() == 0.0 {
            (self.meter, self.pid) = (SpinMeter::default(), pids.next());
        }
        // An idle GPU has been seen to read 100%.
        if self.pid.is_none() {
            step.spinning_s =
                sample.gpu_util_pct.filter(|_| sample.processes.complete).and(Some(0.0));
            return;
        }
        let activity = self.activity.filter(|(_, read_at)| now <= *read_at + ACTIVITY_HOLDS_FOR);
        let gauges = Gauges {
            util_pct: sample.gpu_util_pct.map(f64::from),
            memory_util_pct: sample.memory_util_pct.map(f64::from),
            power_w: sample.power_w,
            power_limit_w: self.power_limit_w,
            video_pct: sample.encoder_util_pct.max(sample.decoder_util_pct).map(f64::from),
            activity: activity.map(|(activity, _)| activity).unwrap_or_default(),
        };
        let spins = self.meter.add(gauges, step.seconds);
        step.is_spinning = spins == Some(true);
        step.spinning_s = spins.and(Some(self.meter.seconds()));
    }
}
