//! Says whom each alarm hit, and who shared a GPU with whom.

use foldhash::HashMap;

use super::alarm::{Alarm, AlarmCause, NOTICED_WITHIN};
use super::devices::Device;
use super::gpu_list::GpuList;
use super::history::HealthProblem;
use super::holders::Holders;
use super::tenancy::{ROW_JITTER, Tenancy};
use model::event::Severity;
use model::periods::{Period, Periods};
use model::rows::{EventRow, Row};

pub struct AttributedAlarms {
    pub by_tenancy: HashMap<usize, Vec<Alarm>>,
    /// All of each GPU's.
    pub by_gpu: Vec<Vec<Alarm>>,
    /// By GPU: those that came while no one was there.
    pub unclaimed: Vec<Vec<Alarm>>,
}

pub fn alarms(holders: &Holders, gpus: &GpuList<Device>, events: &[EventRow]) -> AttributedAlarms {
    let none = vec![Vec::new(); gpus.gpus.len()];
    let mut all =
        AttributedAlarms { by_tenancy: HashMap::default(), by_gpu: none.clone(), unclaimed: none };
    for event in events {
        let Some(alarm) = Alarm::of(event) else { continue };
        let place = event.as_any().place();
        // Such an Xid is from a device that is not recorded.
        if event.event == "xid" && place.gpu_uuid.is_empty() && place.gpu_index.is_none() {
            continue;
        }
        for gpu in gpus.concerned_by(place) {
            // A GPU that is down lists no one, so its fault goes to those who were last seen there.
            let down = gpus.gpus[gpu].value.down.touching(Period::at(alarm.at)).first();
            let struck_at = down.map_or(alarm.at, |down| down.start);
            let hit = tenancies_hit(holders, gpu, Alarm { at: struck_at, ..alarm }, event);
            all.add(gpu, alarm, hit);
        }
    }
    // The rows tell of some faults too, which matters where the events were not kept.
    for (gpu, listed) in gpus.gpus.iter().enumerate() {
        let down = listed.value.down.iter().map(|down| (down, down.start, AlarmCause::GpuLost));
        let errors = listed.value.memory_errors.iter();
        let errors = errors.map(|rows| (rows, rows.end, AlarmCause::UncorrectedMemoryError));
        for (period, at, cause) in down.chain(errors) {
            let near = period.widened(NOTICED_WITHIN);
            if !all.by_gpu[gpu].iter().any(|alarm| (near.start..=near.end).contains(&alarm.at)) {
                let alarm = Alarm { at, cause, severity: Severity::Error, is_standing: false };
                all.add(gpu, alarm, tenancies_hit(holders, gpu, alarm, &EventRow::default()));
            }
        }
    }
    all
}

impl AttributedAlarms {
    /// Gives a problem to those who came to its GPU before it cleared.
    pub fn add_standing(&mut self, holders: &Holders, problem: &HealthProblem) {
        for &(span, position) in holders.on_gpu(problem.gpu) {
            if problem.alarm.at > span.start || problem.until.is_some_and(|end| end <= span.start) {
                continue;
            }
            let alarms = self.by_tenancy.entry(position).or_default();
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
        hit.into_iter().for_each(|tenancy| self.by_tenancy.entry(tenancy).or_default().push(alarm));
    }
}

fn tenancies_hit(holders: &Holders, gpu: usize, alarm: Alarm, event: &EventRow) -> Vec<usize> {
    let (mut named, mut there, mut just_gone) = (Vec::new(), Vec::new(), Vec::new());
    for &(span, position) in holders.on_gpu(gpu) {
        let tenancy = &holders.tenancies[position];
        let near = span.widened(NOTICED_WITHIN + tenancy.longest_row);
        if !(near.start..=near.end).contains(&alarm.at) || !tenancy.is_in_reach_of(&event.mig_uuid)
        {
            continue;
        }
        let was_there = |within: i64| {
            let before = Period { start: alarm.at - within, end: alarm.at };
            tenancy.held.meet(before) || tenancy.reserved.meet(before)
        };
        if is_named_by(tenancy, event) {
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
    let is_doubtful = |position: &usize| holders.tenancies[*position].may_have_come_after(alarm.at);
    let was_ended_by_it = |position: &usize| {
        let held = holders.tenancies[*position].held.span();
        !is_doubtful(position) && held.is_some_and(|held| held.end <= alarm.at + NOTICED_WITHIN)
    };
    if named.iter().chain(&there).any(was_ended_by_it) {
        there.retain(|position| !is_doubtful(position));
    }
    named.extend(there);
    if named.is_empty() { just_gone } else { named }
}

fn is_named_by(tenancy: &Tenancy, event: &EventRow) -> bool {
    let workload = &tenancy.workload;
    if !event.job.is_empty() {
        return *workload.job == *event.job;
    }
    // Events do not name pods, and a tenancy keeps only one of its PIDs.
    let may_be_its_pod = !workload.pod.is_empty() && *workload.user == *event.user;
    event.pid.is_some() && (workload.pid == event.pid || may_be_its_pod)
}

/// For each chosen tenancy that had company: the others, and when both held the GPU.
pub fn company(holders: &Holders) -> HashMap<usize, Vec<(usize, Periods)>> {
    let mut company: HashMap<_, Vec<_>> = HashMap::default();
    for gpu in 0..holders.gpus.gpus.len() {
        let spans = holders.on_gpu(gpu);
        for (number, &(span, earlier)) in spans.iter().enumerate() {
            let later = spans[number + 1..].iter().take_while(|(other, _)| other.start < span.end);
            for &(_, later) in later {
                let (one, other) = (&holders.tenancies[earlier], &holders.tenancies[later]);
                if one.mig_uuid != other.mig_uuid || !(one.is_chosen || other.is_chosen) {
                    continue;
                }
                let together = other.held.within(&one.held);
                if together.millis() > ROW_JITTER {
                    company.entry(earlier).or_default().push((later, together.clone()));
                    company.entry(later).or_default().push((earlier, together));
                }
            }
        }
    }
    company
}
