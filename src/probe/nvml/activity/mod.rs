//! How hard a GPU works: from GPM where it has that, and otherwise its NVLink traffic alone.

mod gpm;
mod nvlink;

use std::time::{Duration, Instant};

use nvml_wrapper::Device;

use self::gpm::GpmSeries;
use self::nvlink::NvLinkSeries;
use super::meter::{Refusals, Visit};
use super::{Failure, raw};
use crate::probe::wire::{PollOptions, Request};
use model::activity::{ActivityReading, ActivitySpan, GpuInstance, SHORTEST_SPAN};
use model::query::Query;
use model::reading::MigInstance;

/// SM figures are shares of cycles, so a change of clock within a long span would skew them.
const USUAL_SPAN: Duration = Duration::from_secs(9);
/// Where a GPU's sample is slow, as with seven MIG instances, spans grow to this many times its
/// cost. That keeps eight GPUs to 0.4% of the time.
const SPAN_PER_COST: u32 = 2000;
const LONGEST_SPAN: Duration = Duration::from_secs(60);
/// `doctor` only asks which figures there are, and the counters move ten times a second.
const SHORTEST_TRACED_SPAN: Duration = Duration::from_millis(150);

#[derive(Default)]
pub struct ActivityReader {
    refusals: Refusals,
    has_gpm: Option<bool>,
    gpm: Vec<GpmSeries>,
    nvlink: NvLinkSeries,
    /// The GPU's MIG devices at the last sample. None outside MIG mode.
    partition: Option<Vec<String>>,
    sampled_at: Option<Duration>,
    /// What the latest samples took.
    costs: [Duration; 3],
    /// The previous poll's time and number.
    previous: Option<(Duration, u64)>,
}

impl ActivityReader {
    pub fn forget_refusals(&mut self) {
        self.refusals.clear();
        self.has_gpm = None;
        self.gpm.iter_mut().for_each(GpmSeries::forget_refusals);
        self.nvlink.forget_refusals();
    }

    pub fn read(
        &mut self,
        visit: &mut Visit<'_>,
        device: &Device<'static>,
        instances: Option<&[MigInstance]>,
        request: &Request,
        now: Duration,
    ) -> ActivityReading {
        let mut reading = ActivityReading::default();
        if !request.activity {
            return reading;
        }
        let step = match self.previous.replace((now, request.number)) {
            Some((at, number)) if number + 1 == request.number => now.saturating_sub(at),
            _ => {
                self.start_afresh();
                Duration::ZERO
            }
        };
        if !self.is_due(now, step, &request.options) && !self.is_repartitioned(instances) {
            return reading;
        }
        self.sampled_at = Some(now);
        if self.has_gpm(visit, device) {
            self.follow_partition(instances);
            let started = Instant::now();
            for series in &mut self.gpm {
                reading.spans.extend(series.sample(visit, device, now));
            }
            let cost = started.elapsed();
            // Learning the cost of many instances over three short spans would cost too much itself.
            let is_first_of_many = self.gpm.len() > 1 && self.costs[2].is_zero();
            self.costs =
                if is_first_of_many { [cost; 3] } else { [self.costs[1], self.costs[2], cost] };
            reading.is_denied = self.gpm.iter().any(GpmSeries::is_denied);
            if request.options.trace {
                let ask = || raw::gpm::is_streaming(device);
                reading.is_streaming = visit.ask(&mut self.refusals, Query::GpmStreaming, ask).ok();
            }
        }
        reading.is_denied |= self.refusals.of(Query::GpmSupport) == Some(Failure::NO_PERMISSION);
        // MIG mode turns the links off.
        if instances.is_none() && self.gpm.iter().all(GpmSeries::is_refused) {
            reading.spans.extend(self.nvlink.sample(visit, device, now));
        }
        reading.spans.retain(ActivitySpan::has_figures);
        reading
    }

    fn start_afresh(&mut self) {
        self.sampled_at = None;
        self.gpm.iter_mut().for_each(GpmSeries::start_afresh);
        self.nvlink.start_afresh();
    }

    fn is_due(&self, now: Duration, step: Duration, options: &PollOptions) -> bool {
        let Some(sampled_at) = self.sampled_at else { return true };
        let span = now.saturating_sub(sampled_at);
        if options.trace {
            return span >= SHORTEST_TRACED_SPAN;
        }
        // The least of them, since one slow sample may be a busy machine's doing.
        let cost = self.costs.into_iter().min().unwrap_or_default();
        let longest = (cost * SPAN_PER_COST).clamp(USUAL_SPAN, LONGEST_SPAN);
        // A sample just before a row would leave a rest that is too short to be read with it.
        let is_long = span + step > longest && !options.is_row_near;
        span >= SHORTEST_SPAN && (options.closing || options.ends_run || is_long)
    }

    fn has_gpm(&mut self, visit: &mut Visit<'_>, device: &Device<'_>) -> bool {
        if self.has_gpm.is_none() {
            match visit
                .ask(&mut self.refusals, Query::GpmSupport, || raw::gpm::check_support(device))
            {
                Ok(()) => self.has_gpm = Some(true),
                Err(failure) if failure.is_lasting() => {
                    self.has_gpm = Some(false);
                    self.gpm.clear();
                }
                Err(_) => {}
            }
        }
        self.has_gpm == Some(true)
    }

    fn is_repartitioned(&self, instances: Option<&[MigInstance]>) -> bool {
        if self.has_gpm != Some(true) {
            return false;
        }
        match (&self.partition, instances) {
            (Some(uuids), Some(instances)) => !instances.iter().map(|it| &it.uuid).eq(uuids),
            (before, now) => before.is_some() != now.is_some(),
        }
    }

    /// One series for the GPU, or one for each GPU instance. They start afresh if it has changed.
    fn follow_partition(&mut self, instances: Option<&[MigInstance]>) {
        if !self.gpm.is_empty() && !self.is_repartitioned(instances) {
            return;
        }
        self.partition = instances.map(|all| all.iter().map(|it| it.uuid.clone()).collect());
        let Some(instances) = instances else {
            self.gpm = vec![GpmSeries::new(None)];
            return;
        };
        let mut firsts: Vec<_> = instances.iter().collect();
        firsts.sort_by_key(|instance| instance.id);
        firsts.dedup_by_key(|instance| instance.id.gpu_instance);
        let series = |first: &MigInstance| {
            GpmSeries::new(Some(GpuInstance {
                id: first.id.gpu_instance,
                mig_uuid: first.uuid.clone(),
            }))
        };
        self.gpm = firsts.into_iter().map(series).collect();
    }
}
