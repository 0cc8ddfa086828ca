//! What each GPU's rows cover, whatever the keys of the report.

use std::collections::BTreeSet;

use super::coverage::Coverage;
use super::exact::SECONDS_PER_HOUR;
use super::groups::Groups;
use super::sums::{CommonSums, Sums};

pub struct EachGpu(pub Groups<CommonSums>);

impl EachGpu {
    /// `all` is the total of the processes and reservations.
    pub fn span(&self, mut all: CommonSums, whole_gpus: bool) -> Coverage {
        let mut span = Coverage::default();
        if whole_gpus {
            let whole = self.0.total();
            all.merge(&whole);
            span.rows = whole.samples;
            span.gpus = self.0.map.len();
            span.hosts = self.0.map.values().map(|gpu| gpu.labels.host().into()).collect();
            if whole.covers_time() {
                span.seconds = whole.seconds.value();
            }
        }
        Coverage { from: all.first, to: all.last, ..span }
    }

    pub fn hosts_without_intervals(&self, holders: &CommonSums) -> Vec<String> {
        let has_no_time = |sums: &CommonSums| sums.samples > 0 && !sums.covers_time();
        if self.0.map.is_empty() && has_no_time(holders) {
            // No row of `gpus` was read, so the host is not known.
            return vec![String::new()];
        }
        let gpus = self.0.map.values().filter(|gpu| has_no_time(&gpu.sums));
        let hosts: BTreeSet<_> = gpus.map(|gpu| gpu.labels.host().to_owned()).collect();
        hosts.into_iter().collect()
    }

    /// A GPU with more hours than have passed has been counted twice.
    pub fn overlap(&self) -> Option<String> {
        let mut doubled = Vec::new();
        for (key, gpu) in &self.0.map {
            if let (Some(seconds), Some(length)) = (gpu.sums.seconds.value(), length_s(&gpu.sums))
                && seconds > length * 1.01 + 1.0
            {
                doubled.push((key, seconds / SECONDS_PER_HOUR, length / SECONDS_PER_HOUR));
            }
        }
        let (_, hours, passed) = doubled.into_iter().min_by_key(|(key, ..)| *key)?;
        Some(format!(
            "a GPU has {hours:.3} hours of rows within {passed:.3} hours: some files hold the \
             same rows (a copy or an export?), or the clock was set back"
        ))
    }
}

fn length_s(usage: &CommonSums) -> Option<f64> {
    Some((usage.last? - usage.first?).as_seconds_f64())
}
