//! One GPU's activity as `/metrics` shows it: its latest spans, and its traffic so far.

use std::time::Duration;

use crate::analysis::step::Step;
use model::activity::{ActivitySpan, Traffic};
use model::mean::accumulate;

/// Spans end at least every 10 s, or at every poll.
const STALE_AFTER_S: f64 = 20.0;

#[derive(Clone, Debug, Default)]
pub struct ActivityMetrics {
    /// One for the GPU, or one for each GPU instance.
    pub latest: Vec<ActivitySpan>,
    age: Duration,
    /// In the order of [`Traffic::ALL`], for the whole GPU outside MIG mode.
    pub traffic_mib: [Option<f64>; Traffic::ALL.len()],
}

impl ActivityMetrics {
    pub fn add(&mut self, step: &Step) {
        if step.activity.is_empty() {
            self.age += Duration::from_secs_f64(step.seconds);
            if step.seconds == 0.0 || self.age.as_secs_f64() > STALE_AFTER_S {
                self.latest.clear();
            }
            return;
        }
        (self.latest, self.age) = (step.activity.clone(), Duration::ZERO);
        for span in step.activity.iter().filter(|span| span.instance.is_none()) {
            for (total, mib) in self.traffic_mib.iter_mut().zip(span.traffic_mib) {
                accumulate(total, mib);
            }
        }
    }
}
