//! The phases that a command marks. Each lasts until the next one, or the end of the run.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use super::gpu::covers;
use super::report::PhaseFigures;
use super::span::{StepInRun, TimeSpan};
use model::census::PhaseMark;
use model::mean::{Mean, accumulate};
use model::units::Bytes;

/// Bounds what a mark in an inner loop can pile up.
const MOST_PHASES: usize = 10_000;

#[derive(Default)]
pub struct Phases {
    all: Vec<Phase>,
    /// How many had begun by the latest reading.
    begun: usize,
    /// The run's GPU memory at the latest reading.
    held: Option<Bytes>,
    is_cut_short: bool,
}

struct Phase {
    name: String,
    span: TimeSpan,
    gpus: BTreeMap<u32, GpuInPhase>,
    held_before: Option<Bytes>,
    first_held: Option<Bytes>,
    peak_held: Option<Bytes>,
}

#[derive(Default)]
struct GpuInPhase {
    covered_s: f64,
    energy_j: Option<f64>,
    util_pct: Mean,
}

impl Phases {
    pub fn mark(&mut self, PhaseMark { name, at }: PhaseMark, run: TimeSpan) {
        if self.is_cut_short || self.all.last().is_some_and(|phase| phase.name == name) {
            return;
        }
        let earliest = self.all.last().map_or(run.start, |phase| phase.span.start);
        let start = at.min(run.end.unwrap_or(at)).max(earliest);
        self.end(start);
        if self.all.len() == MOST_PHASES {
            self.is_cut_short = true;
            return;
        }
        self.all.push(Phase {
            name,
            span: TimeSpan { start, end: run.end },
            gpus: BTreeMap::new(),
            held_before: self.held,
            first_held: None,
            peak_held: None,
        });
    }

    pub fn count(&self) -> usize {
        self.all.len()
    }

    /// Ends the last phase, unless it has ended earlier.
    pub fn end(&mut self, at: Duration) {
        if let Some(phase) = self.all.last_mut() {
            phase.span.end = Some(phase.span.end.map_or(at, |end| end.min(at)));
        }
    }

    /// Every mark from before `at` has been given. `held` is the run's GPU memory at that time.
    pub fn add_steps(&mut self, at: Duration, steps: &[StepInRun<'_>], held: Option<Bytes>) {
        // The steps reach back into the phase of the previous reading.
        for phase in &mut self.all[self.begun.saturating_sub(1)..] {
            steps.iter().for_each(|in_run| phase.add_step(in_run, at));
            if at < phase.span.start {
                phase.held_before = held;
            } else if phase.span.end.is_none_or(|end| at < end) {
                phase.first_held = phase.first_held.or(held);
                phase.peak_held = phase.peak_held.max(held);
            }
        }
        self.begun = self.all.partition_point(|phase| phase.span.start <= at);
        self.held = held;
    }

    pub fn warning(&self) -> Option<String> {
        if !self.is_cut_short {
            return None;
        }
        Some(format!(
            "only the first {MOST_PHASES} phases are reported: mark fewer and longer ones"
        ))
    }

    /// `used` are the GPUs that the run used at any time, if that is known.
    pub fn report(
        &self,
        run_start: Duration,
        poll: Duration,
        used: Option<&BTreeSet<u32>>,
    ) -> Vec<PhaseFigures> {
        self.all.iter().map(|phase| phase.report(run_start, poll, used)).collect()
    }
}

impl Phase {
    fn add_step(&mut self, in_run: &StepInRun<'_>, at: Duration) {
        let fraction = self.span.fraction_of(in_run.step, at).unwrap_or(0.0);
        if fraction == 0.0 {
            return;
        }
        let in_phase = StepInRun { fraction, ..*in_run };
        let gpu = self.gpus.entry(in_phase.gpu_key).or_default();
        gpu.covered_s += in_phase.seconds();
        gpu.util_pct.add(in_phase.sample.gpu_util_pct, in_phase.seconds());
        accumulate(&mut gpu.energy_j, in_phase.part_of(in_phase.step.energy_j));
    }

    fn report(
        &self,
        run_start: Duration,
        poll: Duration,
        used: Option<&BTreeSet<u32>>,
    ) -> PhaseFigures {
        let TimeSpan { start, end } = self.span;
        let elapsed = end.unwrap_or(start).saturating_sub(start);
        let mut figures = PhaseFigures {
            name: self.name.clone(),
            start_s: start.saturating_sub(run_start).as_secs_f64(),
            // Marks are timed to within a poll, and readings are no finer.
            elapsed_s: (elapsed >= poll).then_some(elapsed.as_secs_f64()),
            ..PhaseFigures::default()
        };
        let Some(used) = used else { return figures };
        // The readings on either side of the mark may each include a neighbouring moment's memory.
        let at_start = [self.held_before, self.first_held].into_iter().flatten().min();
        figures.start_gpu_memory_mib = at_start.map(Bytes::mib);
        figures.peak_gpu_memory_mib = self.peak_held.map(Bytes::mib);

        if figures.elapsed_s.is_none() {
            return figures;
        }
        let (mut energy_j, mut util_pct) = (0.0, Mean::default());
        let mut is_energy_whole = true;
        for key in used {
            let gpu = self.gpus.get(key);
            match gpu {
                Some(&GpuInPhase { covered_s, energy_j: Some(joules), .. })
                    if covers(covered_s, elapsed) =>
                {
                    energy_j += joules;
                }
                _ => is_energy_whole = false,
            }
            if let Some(gpu) = gpu {
                util_pct.add(gpu.util_pct.get(), gpu.covered_s);
            }
        }
        if is_energy_whole {
            figures.device_energy_j = Some(energy_j);
        }
        figures.mean_util_pct = util_pct.get_pct();
        figures
    }
}
