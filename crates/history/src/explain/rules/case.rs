//! What a rule is given.

use std::cmp::Reverse;
use std::sync::Arc;

use crate::explain::alarm::{Alarm, AlarmCause};
use crate::explain::device::Device;
use crate::explain::evidence::Sharer;
use crate::explain::finding::{Facts, Finding, Neighbour};
use crate::explain::hosts::{Silence, SilenceCause};
use crate::explain::readings::Readings;
use crate::explain::stay::Visit;
use crate::explain::usage::RunUsage;
use crate::frames::{Gpu, ROW_JITTER};
use crate::runs::{Run, RunHost};
use model::event::Severity;
use model::periods::{MINUTE, Period, Periods};
use model::rows::EventRow;

/// The other ranks spin until their collective times out, which by default takes ten minutes.
const STOPPED_WITHIN: i64 = 15 * MINUTE;

pub struct RunCase<'a> {
    pub run: &'a Run,
    /// Those that were not asked about too, for comparison.
    pub gpus: Vec<Case<'a>>,
    pub hosts: Vec<HostCase<'a>>,
}

/// One run on one host.
pub struct HostCase<'a> {
    /// That of `part`, as a stay has it.
    pub position: usize,
    pub part: &'a RunHost,
    pub usage: &'a RunUsage,
    pub oom_kills: Vec<&'a EventRow>,
    /// That which began with the run still there.
    pub silence: Option<&'a Silence>,
}

/// One run on one GPU. For the time in which no one held a GPU, the visit is blank.
pub struct Case<'a> {
    pub visit: Visit<'a>,
    pub after_loading: Periods,
    pub readings: &'a Readings,
    pub gpu: &'a Arc<Gpu>,
    pub device: &'a Device,
    pub alarms: &'a [Alarm],
    pub sharers: Vec<Sharer<'a>>,
}

impl<'a> RunCase<'a> {
    pub fn chosen(&self) -> impl Iterator<Item = &Case<'a>> {
        self.gpus.iter().filter(|case| case.visit.is_chosen)
    }

    /// For how long the chosen parts held their GPUs.
    pub fn gpu_hours(&self) -> f64 {
        let held_s = |case: &Case| case.visit.held.seconds() * case.visit.held_share();
        self.chosen().map(held_s).sum::<f64>() / 3600.0
    }

    /// Whether it is known to have completed, or to have been asked to stop.
    pub fn has_ended_well(&self) -> bool {
        self.run.outcome.is_some_and(|outcome| !outcome.is_failure())
    }

    /// It concerns all the time that the run held its GPUs.
    pub fn finding(&self, facts: Facts, host: &RunHost, when: Period) -> Finding {
        Finding {
            run: Some(self.run.label.clone()),
            seconds: self.run.span.seconds(),
            gpu_hours: self.gpu_hours(),
            ..Finding::of_host(facts, &host.host, when)
        }
    }

    /// The fault of the hardware, the driver, the network or a host that came as the work stopped.
    pub fn fault_at(&self, stopped: i64) -> Option<AlarmCause> {
        let longest_row = self.gpus.iter().map(|case| case.visit.figures.longest_row).max()?;
        let near = stopped - STOPPED_WITHIN..=stopped + MINUTE + longest_row;
        for alarm in self.gpus.iter().flat_map(|case| case.alarms) {
            let is_grave = alarm.severity == Severity::Error && !alarm.cause.is_a_programs_own();
            let stops_work = is_grave || alarm.cause == AlarmCause::PortDown;
            if stops_work && !alarm.is_standing && near.contains(&alarm.at) {
                return Some(alarm.cause);
            }
        }
        let is_down = |case: &Case| {
            case.device.down.meet(Period::at(stopped))
                && case.visit.periods().meet(Period::at(stopped))
        };
        if self.gpus.iter().any(is_down) {
            return Some(AlarmCause::GpuLost);
        }
        let mut silences = self.hosts.iter().filter_map(|host| host.silence);
        let is_loss =
            |it: &Silence| it.cause != SilenceCause::Stopped && near.contains(&it.period.start);
        if silences.any(is_loss) { Some(AlarmCause::HostLost) } else { None }
    }

    /// Stretches without work, in up to two parts: those before the first that began with a fault,
    /// and the rest with that fault.
    pub fn split_at_fault(&self, stretches: &Periods) -> Vec<(Periods, Option<AlarmCause>)> {
        let mut parts: Vec<(Periods, Option<AlarmCause>)> = Vec::new();
        let mut fault = None;
        for stretch in stretches.iter() {
            fault = fault.or_else(|| self.fault_at(stretch.start));
            match parts.last_mut() {
                Some((part, cause)) if *cause == fault => part.add(stretch),
                _ => parts.push((stretch.into(), fault)),
            }
        }
        parts
    }

    /// Whether nothing but a guess says that the processes on two of its GPUs work together.
    pub fn may_be_apart(&self, one: &Case, other: &Case) -> bool {
        self.run.label.is_guessed && one.visit.pid != other.visit.pid
    }
}

impl Case<'_> {
    /// It concerns the whole GPU or, under MIG, the instance's fraction of it.
    pub fn finding(&self, facts: Facts, when: Option<Period>, seconds: f64) -> Finding {
        let share = if self.visit.mig_uuid.is_empty() { 1.0 } else { self.visit.held_share() };
        self.finding_by_share(facts, when, seconds, share)
    }

    pub fn finding_by_share(
        &self,
        facts: Facts,
        when: Option<Period>,
        seconds: f64,
        share: f64,
    ) -> Finding {
        Finding {
            facts,
            run: if self.visit.label.key.is_empty() { None } else { Some(self.visit.who()) },
            gpu: self.gpu.clone(),
            mig_uuid: self.visit.mig_uuid.clone(),
            when,
            seconds,
            gpu_hours: seconds * share / 3600.0,
            at_stake_gpu_hours: 0.0,
            after_fault: None,
            is_open: false,
        }
    }

    pub fn neighbour(&self, sharer: &Sharer) -> Neighbour {
        Neighbour {
            run: sharer.visit.who(),
            gpu: self.gpu.clone(),
            when: sharer.together.span().unwrap_or_default(),
            peak_memory_mib: sharer.visit.figures.peak.at_least_mib,
        }
    }

    /// At most `most` of them, by falling memory.
    pub fn largest(&self, mut sharers: Vec<&Sharer>, most: usize) -> Vec<Neighbour> {
        sharers.sort_by_key(|it| Reverse(it.visit.figures.peak.at_least_mib.map(|mib| mib as i64)));
        sharers.into_iter().take(most).map(|sharer| self.neighbour(sharer)).collect()
    }

    /// When it left the GPU. Where the logs end with it still there, nothing says that it did.
    pub fn left_at(&self) -> Option<i64> {
        let end = self.visit.held.span()?.end;
        let just_after = Period::at(end + ROW_JITTER);
        let has_left = self.visit.figures.running_at < Some(end)
            || self.device.covered.meet(just_after)
            || self.device.down.meet(just_after);
        if has_left { Some(end) } else { None }
    }

    /// When it is known that none of its processes worked.
    pub fn idle_time(&self) -> Periods {
        let Visit { stay, figures, label } = self.visit;
        if !figures.knows_idleness {
            return self.readings.idle.within(&stay.held);
        }
        let mut idle = stay.held.without(&figures.maybe_working);
        for Sharer { visit: other, .. } in &self.sharers {
            if label.may_be_one_run_with(other.label) {
                idle = idle.without(&other.figures.maybe_working);
            }
        }
        idle
    }
}

/// The upper one, of an even number.
pub fn median(mut values: Vec<f64>) -> Option<f64> {
    values.sort_by(f64::total_cmp);
    values.get(values.len() / 2).copied()
}
