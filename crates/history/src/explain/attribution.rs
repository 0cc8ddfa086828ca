//! Says whom each alarm hit, and who shared a GPU with whom.

use foldhash::HashMap;

use super::alarm::{Alarm, AlarmCause};
use super::devices::Device;
use super::history::HealthProblem;
use super::rules::Sharer;
use super::stay::StayFigures;
use super::stays::Stays;
use crate::frames::{NOTICED_WITHIN, ROW_JITTER};
use model::event::Severity;
use model::periods::Period;
use model::rows::EventRow;

pub struct AttributedAlarms {
    pub by_stay: HashMap<usize, Vec<Alarm>>,
    /// All of each GPU's.
    pub by_gpu: Vec<Vec<Alarm>>,
    /// By GPU: those that came while no one was there.
    pub unclaimed: Vec<Vec<Alarm>>,
}

pub fn alarms(stays: &Stays, devices: &[Device]) -> AttributedAlarms {
    let none = vec![Vec::new(); devices.len()];
    let mut all =
        AttributedAlarms { by_stay: HashMap::default(), by_gpu: none.clone(), unclaimed: none };
    for (event, _) in &stays.events {
        let Some(alarm) = Alarm::of(event) else { continue };
        // Such an Xid is from a device that is not recorded.
        if event.event == "xid" && event.gpu_uuid.is_empty() && event.gpu_index.is_none() {
            continue;
        }
        for gpu in stays.gpus.concerned_by(event) {
            // A GPU that is down lists no one, so its fault goes to those who were last seen there.
            let down = devices[gpu].down.touching(Period::at(alarm.at)).first();
            let struck_at = down.map_or(alarm.at, |down| down.start);
            let hit = stays_hit(stays, gpu, Alarm { at: struck_at, ..alarm }, event);
            all.add(gpu, alarm, hit);
        }
    }
    // The rows tell of some faults too, which matters where the events were not kept.
    for (gpu, device) in devices.iter().enumerate() {
        let down = device.down.iter().map(|down| (down, down.start, AlarmCause::GpuLost));
        let errors = device.memory_errors.iter();
        let errors = errors.map(|rows| (rows, rows.end, AlarmCause::UncorrectedMemoryError));
        for (period, at, cause) in down.chain(errors) {
            let near = period.widened(NOTICED_WITHIN);
            if !all.by_gpu[gpu].iter().any(|alarm| (near.start..=near.end).contains(&alarm.at)) {
                let alarm = Alarm { at, cause, severity: Severity::Error, is_standing: false };
                all.add(gpu, alarm, stays_hit(stays, gpu, alarm, &EventRow::default()));
            }
        }
    }
    all
}

impl AttributedAlarms {
    /// Gives a problem to those who came to its GPU before it cleared.
    pub fn add_standing(&mut self, stays: &Stays, problem: &HealthProblem) {
        let lasted = Period { start: problem.alarm.at, end: problem.until.unwrap_or(i64::MAX) };
        for position in stays.touching(problem.gpu, lasted) {
            let span = stays.all[position].span();
            if problem.alarm.at > span.start || problem.until.is_some_and(|end| end <= span.start) {
                continue;
            }
            let alarms = self.by_stay.entry(position).or_default();
            if alarms.iter().all(|alarm| alarm.cause != problem.alarm.cause) {
                alarms.push(Alarm { is_standing: true, ..problem.alarm });
            }
        }
    }

    fn add(&mut self, gpu: usize, alarm: Alarm, hit: Vec<usize>) {
        self.by_gpu[gpu].push(alarm);
        if hit.is_empty() {
            self.unclaimed[gpu].push(alarm);
        }
        hit.into_iter().for_each(|stay| self.by_stay.entry(stay).or_default().push(alarm));
    }
}

fn stays_hit(stays: &Stays, gpu: usize, alarm: Alarm, event: &EventRow) -> Vec<usize> {
    let (mut named, mut there, mut just_gone) = (Vec::new(), Vec::new(), Vec::new());
    for position in
        stays.touching(gpu, Period::at(alarm.at).widened(NOTICED_WITHIN + stays.longest_row))
    {
        let stay = &stays.all[position];
        let near = stay.span().widened(NOTICED_WITHIN + stay.longest_row);
        if !(near.start..=near.end).contains(&alarm.at) || !stay.is_in_reach_of(&event.mig_uuid) {
            continue;
        }
        let was_there = |within: i64| {
            let before = Period { start: alarm.at - within, end: alarm.at };
            stay.held.meet(before) || stay.reserved.meet(before)
        };
        if is_named_by(stay, event) {
            named.push(position);
        } else if was_there(1) {
            there.push(position);
        } else if was_there(NOTICED_WITHIN) {
            just_gone.push(position);
        }
    }
    // A program's own mistake does not touch the others on the GPU.
    if alarm.cause.is_a_programs_own() && (event.pid.is_some() || !event.job.is_empty()) {
        return named;
    }
    // Where the alarm ended a run, the next may have come and gone within the same row.
    let is_doubtful = |position: &usize| stays.all[*position].may_have_come_after(alarm.at);
    let was_ended_by_it = |position: &usize| {
        let held = stays.all[*position].held.span();
        !is_doubtful(position) && held.is_some_and(|held| held.end <= alarm.at + NOTICED_WITHIN)
    };
    if named.iter().chain(&there).any(was_ended_by_it) {
        there.retain(|position| !is_doubtful(position));
    }
    named.extend(there);
    if named.is_empty() { just_gone } else { named }
}

fn is_named_by(stay: &StayFigures, event: &EventRow) -> bool {
    let workload = &stay.workload;
    if !event.job.is_empty() {
        return *workload.job == *event.job;
    }
    // Events do not name pods, and a stay keeps only one of its PIDs.
    let may_be_its_pod = !workload.pod.is_empty() && *workload.user == *event.user;
    event.pid.is_some() && (workload.pid == event.pid || may_be_its_pod)
}

/// The others that held a stay's GPU or instance while it did, if it or they are chosen.
pub fn sharers(stays: &Stays, position: usize) -> Vec<Sharer<'_>> {
    let (own, mut sharers) = (&stays.all[position], Vec::new());
    for other in stays.touching(own.gpu, own.span()).into_iter().filter(|other| *other != position)
    {
        let stay = &*stays.all[other];
        if own.mig_uuid == stay.mig_uuid && (own.is_chosen || stay.is_chosen) {
            let together = stay.held.within(&own.held);
            if together.millis() > ROW_JITTER {
                sharers.push(Sharer { stay, together });
            }
        }
    }
    sharers
}
