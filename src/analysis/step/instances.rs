//! Whether each MIG GPU instance is idle, which only its spans of activity tell.

use std::time::Duration;

use super::Step;
use model::activity::GpuInstance;
use model::reading::Sample;

/// Spans end at least every 10 s, or at every poll. An older one says nothing of now.
const STALE: Duration = Duration::from_secs(20);

struct LatestSpan {
    instance: GpuInstance,
    is_idle: bool,
    ended: Duration,
}

#[derive(Default)]
pub struct InstanceIdleness(Vec<LatestSpan>);

impl InstanceIdleness {
    /// Fills in the idle time of the step's shares. The latest span stands in for the present one.
    pub fn apply(&mut self, sample: &Sample, now: Duration, step: &mut Step) {
        let Some(instances) = &sample.instances else { return self.0.clear() };
        self.0.retain(|latest| {
            let has_next =
                step.activity.iter().any(|it| it.instance.as_ref() == Some(&latest.instance));
            let exists = instances.iter().any(|it| it.uuid == latest.instance.mig_uuid);
            exists && !has_next && now < latest.ended + STALE
        });
        for span in &step.activity {
            if let (Some(instance), Some(is_idle)) = (&span.instance, span.is_idle()) {
                self.0.push(LatestSpan { instance: instance.clone(), is_idle, ended: now });
            }
        }
        for (entry, share) in sample.processes.entries.iter().zip(&mut step.shares) {
            let gpu_instance = entry.instance.map(|id| id.gpu_instance);
            if let Some(latest) = self.0.iter().find(|it| Some(it.instance.id) == gpu_instance) {
                share.idle_time_s =
                    share.gpu_time_s.map(|time| if latest.is_idle { time } else { 0.0 });
            }
        }
    }
}
