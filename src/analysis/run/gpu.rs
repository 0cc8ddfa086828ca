//! One GPU over a run, whoever used it.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use super::report::GpuFigures;
use super::span::StepInRun;
use crate::analysis::activity::ActivitySum;
use model::activity::Load;
use model::mean::{Mean, accumulate};
use model::reading::{GpuReading, Identity};
use model::text;
use model::throttle::Reasons;
use model::units::Bytes;

/// A hole in the readings that is shorter than this, or than a tenth of the run, is tolerated.
const SHORT_HOLE_S: f64 = 0.25;
/// One that is shorter than this, or than a twentieth of the run, is not worth a warning.
const UNREMARKED_HOLE_S: f64 = 0.1;

#[derive(Default)]
pub struct GpuOverRun {
    index: u32,
    pub has_accounting: bool,
    identity: Arc<Identity>,
    fault: Option<String>,
    /// How far into the run the first reading came.
    first_read: Option<Duration>,
    covered_s: f64,
    /// The part of that without a whole process list.
    unlisted_s: f64,
    steps: Mean,
    peak_used: Option<Bytes>,
    total: Option<Bytes>,
    util_pct: Mean,
    activity: ActivitySum,
    energy_j: Option<f64>,
    throttled_s: Option<f64>,
    reasons: Option<Reasons>,
}

impl GpuOverRun {
    /// Takes what holds whether or not the reading falls within the run.
    pub fn add_reading(&mut self, reading: &GpuReading) {
        (self.index, self.identity) = (reading.index, Arc::clone(&reading.identity));
        match &reading.state {
            Ok(sample) => {
                self.total = sample.memory.map(|memory| memory.total).or(self.total);
                self.has_accounting |= sample.accounted_peaks.is_some();
            }
            Err(fault) => self.fault = Some(format!("{}: {}", fault.status, fault.cause)),
        }
    }

    pub fn add_step(&mut self, in_run: &StepInRun<'_>, since_start: Duration) {
        let StepInRun { sample, step, .. } = in_run;
        self.first_read.get_or_insert(since_start);
        self.covered_s += in_run.seconds();
        if !sample.processes.complete {
            self.unlisted_s += in_run.seconds();
        }
        if step.seconds > 0.0 {
            self.steps.add(Some(step.seconds), 1.0);
        }
        self.peak_used = self.peak_used.max(sample.memory.map(|memory| memory.used));
        self.util_pct.add(sample.gpu_util_pct, in_run.seconds());
        for span in step.activity.iter().filter(|span| span.instance.is_none()) {
            self.activity.add(span);
        }
        accumulate(&mut self.energy_j, in_run.part_of(step.energy_j));
        accumulate(&mut self.throttled_s, in_run.part_of(step.throttled_s()));
        if let Some(reasons) = step.throttling {
            *self.reasons.get_or_insert_default() |= reasons;
        }
    }

    /// Whether its sums can stand for the run's. A driver that is slow to start is excused for
    /// up to half of it, since the command had to wait for the same driver.
    fn is_whole(&self, elapsed: Duration) -> bool {
        let Some(first_read) = self.first_read else { return false };
        first_read <= elapsed / 2 && covers(self.covered_s, elapsed - first_read)
    }

    /// A span cannot be cut to the run, so the spans must nearly match the time since the driver's start.
    fn is_activity_of_run(&self, elapsed: Duration) -> bool {
        let sampled = Duration::from_secs_f64(self.activity.seconds);
        let read = elapsed.saturating_sub(self.first_read.unwrap_or_default());
        self.is_whole(elapsed) && covers(sampled.min(read).as_secs_f64(), sampled.max(read))
    }

    pub fn are_shares_whole(&self, elapsed: Duration) -> bool {
        self.is_whole(elapsed) && self.unlisted_s <= self.covered_s / 10.0
    }

    pub fn mean_step_s(&self) -> Option<f64> {
        self.steps.get()
    }

    fn warning(&self, elapsed: Duration) -> Option<String> {
        let (covered_s, elapsed_s) = (self.covered_s, elapsed.as_secs_f64());
        let is_short = elapsed_s - covered_s > UNREMARKED_HOLE_S.max(elapsed_s / 20.0);
        let consequence = if self.first_read.is_none() {
            "the figures are unknown"
        } else if !self.is_whole(elapsed) {
            "sums are unknown, and peaks may be too low"
        } else if self.unlisted_s > 0.0 {
            return Some(format!(
                "the process list could not be read for {:.1} s, so the processes' figures are \
                 unknown or may be too low; gpulogd doctor says why",
                self.unlisted_s
            ));
        } else if self.fault.is_some() || is_short {
            "the figures leave out the rest"
        } else {
            return None;
        };
        let cause = self.fault.as_deref().unwrap_or("the driver was slow or hung");
        Some(format!("read for {covered_s:.2} s of {elapsed_s:.2} s, so {consequence} ({cause})"))
    }

    /// `accounted` is the most that the driver saw one followed process hold on it.
    pub fn report(&self, elapsed: Duration, accounted: Option<Bytes>) -> GpuFigures {
        let mut figures = GpuFigures {
            gpu_index: self.index,
            gpu_uuid: text::known(&self.identity.uuid),
            gpu_name: text::known(&self.identity.name),
            memory_total_mib: self.total.map(Bytes::mib),
            duration_s: self.covered_s,
            ..GpuFigures::default()
        };
        // A reading from before the command had started is not one of the run.
        let was_read = self.covered_s > 0.0 || self.first_read.is_some_and(|at| !at.is_zero());
        if was_read {
            let peak = self.peak_used.map(|used| used.max(accounted.unwrap_or_default()));
            figures.peak_memory_used_mib = peak.map(Bytes::mib);
            figures.mean_util_pct = self.util_pct.get_pct();
            figures.throttle_reasons = self.reasons.map(|all| all.to_string());
        }
        if self.is_activity_of_run(elapsed) {
            figures.mean_sm_active_pct = self.activity.mean_pct(Load::SmActive);
            figures.mean_tensor_active_pct = self.activity.mean_pct(Load::Tensor);
        }
        if self.is_whole(elapsed) {
            figures.energy_j = self.energy_j;
            figures.throttled_s = self.throttled_s.map(|seconds| seconds.min(self.covered_s));
        }
        figures
    }
}

/// One for each group of GPUs that fared alike.
pub fn warnings(mut gpus: Vec<&GpuOverRun>, elapsed: Duration) -> Vec<String> {
    gpus.sort_by_key(|gpu| gpu.index);
    let mut groups = BTreeMap::<String, Vec<String>>::new();
    for gpu in gpus {
        if let Some(warning) = gpu.warning(elapsed) {
            groups.entry(warning).or_default().push(gpu.index.to_string());
        }
    }
    groups.iter().map(|(warning, gpus)| format!("GPU {}: {warning}", gpus.join(", "))).collect()
}

/// Whether readings of so many seconds leave no long hole in `span`.
pub fn covers(covered_s: f64, span: Duration) -> bool {
    let span_s = span.as_secs_f64();
    covered_s > 0.0 && span_s - covered_s <= SHORT_HOLE_S.max(span_s / 10.0)
}
