//! What happened on each GPU between two polls: time, energy, throttling and who is charged.

mod counter;
mod energy;
mod instances;
mod reservation;
mod spinning;
mod throttling;

use std::collections::BTreeMap;
use std::time::Duration;

use self::energy::EnergyMeter;
use self::instances::InstanceIdleness;
use self::reservation::ReservationMeter;
pub use self::reservation::ReservedShare;
use self::spinning::SpinWatch;
use self::throttling::ThrottleMeter;
use super::shares::{self, Share};
use model::activity::ActivitySpan;
use model::moment::Moment;
use model::poll::Poll;
use model::reading::{GpuReading, Sample, Status};
use model::throttle::Reasons;

/// Counters are updated in lumps, so one may gain this much more than the time that has passed.
const COUNTER_SLACK_S: f64 = 2.0;
/// The energy of a stall up to this long is kept. That of a longer one would land in the wrong row.
const SHORT_STALL: Duration = Duration::from_secs(60);

#[derive(Clone, Debug, Default)]
pub struct Step {
    /// The time that this poll's readings stand for. 0 unless the previous poll had some too.
    pub seconds: f64,
    /// After a short stall it includes the stall's, although `seconds` does not.
    pub energy_j: Option<f64>,
    /// The energy is power times time, for want of a usable counter.
    pub is_integrated: bool,
    /// Those seen at the poll, and those whose counters moved since the previous one.
    pub reasons: Option<Reasons>,
    /// The ones among them that held work back.
    pub throttling: Option<Reasons>,
    /// In the order of [`Reasons::TIMED`]. From a counter, it may slightly exceed `seconds`.
    pub throttle_s: [Option<f64>; 5],
    pub ecc_corrected: Option<u64>,
    pub ecc_uncorrected: Option<u64>,
    /// The spans that ended at this poll, unless they reach across a hole.
    pub activity: Vec<ActivitySpan>,
    /// Whether it looked busy and did no work, and for how long on end it has. That is 0 if it does
    /// not, and unknown where the readings do not tell.
    pub is_spinning: bool,
    pub spinning_s: Option<f64>,
    /// One for each of the GPU's processes, in the same order.
    pub shares: Vec<Share>,
    /// The GPU's reservations, which go on while it gives no readings.
    pub reserved: Vec<ReservedShare>,
    /// The columns whose counters went back or leapt.
    pub broken_counters: Vec<&'static str>,
}

impl Step {
    /// Time under any reason that counts as throttling.
    pub fn throttled_s(&self) -> Option<f64> {
        self.throttle_s.into_iter().flatten().reduce(f64::max)
    }
}

/// How a GPU's readings follow on from its previous ones.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Continuity {
    Unbroken,
    /// After a short stall of so many seconds, through which the counters ran on.
    Stalled(f64),
    Afresh,
}

#[derive(Default)]
pub struct Stepper {
    gpus: BTreeMap<u32, GpuStepper>,
    /// A slow sweep reads its counters well before it ends.
    previous_driver_time: Duration,
}

impl Stepper {
    /// One step for each of the poll's GPUs, in the same order.
    pub fn advance(&mut self, poll: &Poll) -> Vec<Step> {
        self.gpus.retain(|key, _| poll.gpus.iter().any(|gpu| gpu.key == *key));
        let slack_s = COUNTER_SLACK_S + self.previous_driver_time.as_secs_f64();
        self.previous_driver_time = poll.driver_time;
        let mut steps = Vec::with_capacity(poll.gpus.len());
        for gpu in &poll.gpus {
            let stepper = self.gpus.entry(gpu.key).or_default();
            let mut step = stepper.advance(poll, gpu, slack_s);
            step.reserved = stepper.reservations.measure(poll, gpu, step.seconds, step.energy_j);
            steps.push(step);
        }
        steps
    }
}

#[derive(Default)]
struct GpuStepper {
    was_read_at_previous_poll: bool,
    /// When it was last read, unless something other than a stall has come between.
    read_at: Option<Moment>,
    pids: Vec<u32>,
    energy: EnergyMeter,
    throttling: ThrottleMeter,
    instances: InstanceIdleness,
    spinning: SpinWatch,
    reservations: ReservationMeter,
    /// These outlast a gap: an error counts whenever it happened.
    ecc_totals: [Option<u64>; 2],
}

impl GpuStepper {
    fn advance(&mut self, poll: &Poll, gpu: &GpuReading, slack_s: f64) -> Step {
        if poll.paused_for.is_some() || !matches!(gpu.status(), Status::Ok | Status::Stalled) {
            self.read_at = None;
        }
        let Some(sample) = gpu.sample() else {
            self.was_read_at_previous_poll = false;
            return Step::default();
        };
        let mut step = Step::default();
        let continuity = match (poll.step, self.read_at) {
            (Some(covered), _) if self.was_read_at_previous_poll => {
                step.seconds = covered.as_secs_f64();
                Continuity::Unbroken
            }
            (_, Some(read_at)) if poll.at.since(read_at) <= SHORT_STALL => {
                Continuity::Stalled(poll.at.since(read_at).as_secs_f64())
            }
            _ => Continuity::Afresh,
        };
        (self.was_read_at_previous_poll, self.read_at) = (true, Some(poll.at));

        self.energy.measure(sample, poll.at.steady, continuity, slack_s, &mut step);
        self.throttling.measure(sample, continuity, slack_s, &mut step);
        self.count_ecc_errors(sample, &mut step);

        let pids = sample.processes.entries.iter().map(|entry| entry.pid);
        let mut charged_j = step.energy_j;
        if continuity != Continuity::Unbroken && !pids.clone().eq(self.pids.iter().copied()) {
            // Those who are there now may not have used the stall's energy.
            charged_j = charged_j.map(|_| 0.0);
        }
        self.pids.clear();
        self.pids.extend(pids);
        step.shares = shares::divide(sample, &poll.processes, step.seconds, charged_j);
        if continuity == Continuity::Unbroken {
            step.activity.clone_from(&sample.activity.spans);
        } else {
            self.instances = InstanceIdleness::default();
        }
        self.spinning.measure(sample, poll.at.steady, continuity, &mut step);
        self.instances.apply(sample, poll.at.steady, &mut step);
        step
    }

    fn count_ecc_errors(&mut self, sample: &Sample, step: &mut Step) {
        /// A larger rise is a corrupt answer.
        const MOST_NEW_ERRORS: u64 = 1 << 40;
        let Some(details) = sample.details else { return };
        let columns = [
            ("ecc_corrected", details.ecc_corrected, &mut step.ecc_corrected),
            ("ecc_uncorrected", details.ecc_uncorrected, &mut step.ecc_uncorrected),
        ];
        for ((column, total, new_errors), known) in columns.into_iter().zip(&mut self.ecc_totals) {
            let Some(total) = total else { continue };
            let before = known.replace(total).unwrap_or(total);
            match total.checked_sub(before) {
                Some(count) if count < MOST_NEW_ERRORS => *new_errors = Some(count),
                _ => step.broken_counters.push(column),
            }
        }
    }
}
