//! Says whom each alarm hit.

use foldhash::HashMap;

use super::alarm::{Alarm, AlarmCause};
use super::evidence::Evidence;
use super::explanation::Scope;
use super::stay::Visit;
use crate::fleet::problems::Problem;
use crate::frames::{Gpu, NOTICED_WITHIN, ROW_JITTER};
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

impl AttributedAlarms {
    /// Adds to `problems` the GPUs that only their rows show to be lost still.
    pub fn of(seen: &Evidence, problems: &mut Vec<Problem>, scope: Scope) -> Self {
        let none = vec![Vec::new(); seen.devices.len()];
        let mut all = Self { by_stay: HashMap::default(), by_gpu: none.clone(), unclaimed: none };
        for (event, _) in &seen.events {
            let (Some(alarm), named) = (Alarm::of(event), Gpu::named_by(event)) else { continue };
            let is_a_repeat = |it: &Problem| it.repeats.contains(&alarm.at) && it.gpu == named;
            // Such an Xid is from a device that is not recorded.
            if event.event == "xid" && named.is_whole_host() || problems.iter().any(is_a_repeat) {
                continue;
            }
            for gpu in seen.runs.gpus.named_by(&named) {
                // A GPU that is down lists no one, so its fault goes to those who were last seen there.
                let down = seen.devices[gpu].down.touching(Period::at(alarm.at)).first();
                let struck_at = down.map_or(alarm.at, |down| down.start);
                all.add(gpu, alarm, stays_hit(seen, gpu, Alarm { at: struck_at, ..alarm }, event));
            }
        }
        (0..seen.devices.len()).for_each(|gpu| all.add_from_rows(seen, gpu, problems));
        for problem in problems.iter() {
            let gpus = seen.runs.gpus.named_by(&problem.gpu);
            if scope == Scope::Processes {
                all.add_standing(seen, gpus, problem);
            } else if problem.until.is_none() {
                // It is told among the open ones.
                let is_it =
                    |it: &Alarm| (it.at, it.cause) == (problem.alarm.at, problem.alarm.cause);
                all.unclaimed[gpus].iter_mut().for_each(|alarms| alarms.retain(|it| !is_it(it)));
            }
        }
        all
    }

    /// The rows tell of some faults too, which matters where the events were not kept.
    fn add_from_rows(&mut self, seen: &Evidence, gpu: usize, problems: &mut Vec<Problem>) {
        let (device, rows) = (&seen.devices[gpu], seen.devices[gpu].span().unwrap_or_default());
        let down = device.down.iter().map(|down| (down, down.start, AlarmCause::GpuLost));
        let errors = device.memory_errors.iter();
        let errors = errors.map(|rows| (rows, rows.end, AlarmCause::UncorrectedMemoryError));
        for (period, at, cause) in down.chain(errors) {
            let near = period.widened(NOTICED_WITHIN);
            let is_it = |it: &Problem| {
                let goes_on = it.alarm.at <= near.end && it.until.is_none_or(|until| until > at);
                goes_on
                    && it.alarm.cause.is_a_loss()
                    && seen.runs.gpus.named_by(&it.gpu).contains(&gpu)
            };
            if cause.is_a_loss() && problems.iter().any(is_it) {
                continue;
            }
            let alarm =
                Alarm { may_be_older: at == rows.start, ..Alarm::new(at, cause, Severity::Error) };
            if !self.by_gpu[gpu].iter().any(|alarm| (near.start..=near.end).contains(&alarm.at)) {
                self.add(gpu, alarm, stays_hit(seen, gpu, alarm, &EventRow::default()));
            }
            let host_gpus = &seen.devices[seen.runs.gpus.of_host(&seen.runs.gpus.all[gpu].host)];
            let last_row = host_gpus.iter().filter_map(|it| Some(it.span()?.end)).max();
            if cause.is_a_loss() && Some(period.end + ROW_JITTER) >= last_row {
                problems.push(Problem::new(seen.runs.gpus.all[gpu].clone(), alarm, String::new()));
            }
        }
    }

    /// Gives a problem to the first chosen run that met it before it cleared, if it hit none.
    fn add_standing(&mut self, seen: &Evidence, gpus: std::ops::Range<usize>, problem: &Problem) {
        let lasted = Period { start: problem.alarm.at, end: problem.until.unwrap_or(i64::MAX) };
        let mut met: Vec<_> = gpus.flat_map(|gpu| seen.touching(gpu, lasted)).collect();
        met.retain(|it| seen.visit(*it).is_chosen && seen.visit(*it).span().start < lasted.end);
        let is_told = |position: &usize| {
            let mut alarms = self.by_stay.get(position).into_iter().flatten();
            alarms.any(|alarm| alarm.cause == problem.alarm.cause)
        };
        if met.iter().any(is_told) {
            return;
        }
        met.retain(|it| seen.visit(*it).span().start >= lasted.start);
        if let Some(first) = met.into_iter().min_by_key(|it| seen.visit(*it).span().start) {
            self.by_stay
                .entry(first)
                .or_default()
                .push(Alarm { is_standing: true, ..problem.alarm });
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

fn stays_hit(seen: &Evidence, gpu: usize, alarm: Alarm, event: &EventRow) -> Vec<usize> {
    let (mut named, mut there, mut just_gone) = (Vec::new(), Vec::new(), Vec::new());
    for position in
        seen.touching(gpu, Period::at(alarm.at).widened(NOTICED_WITHIN + seen.longest_row))
    {
        let stay = seen.visit(position);
        let near = stay.span().widened(NOTICED_WITHIN + stay.figures.longest_row);
        if !(near.start..=near.end).contains(&alarm.at) || !stay.is_in_reach_of(&event.mig_uuid) {
            continue;
        }
        let was_there = |within: i64| {
            let before = Period { start: alarm.at - within, end: alarm.at };
            stay.held.meet(before) || stay.reserved.meet(before)
        };
        let has_its_pid = |pid| seen.runs.hosts[stay.host].had_pid(pid, near);
        if is_named_by(stay, event) || stay.is_chosen && event.pid.is_some_and(has_its_pid) {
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
    let is_doubtful = |position: &usize| seen.visit(*position).may_have_come_after(alarm.at);
    let was_ended_by_it = |position: &usize| {
        let held = seen.visit(*position).held.span();
        !is_doubtful(position) && held.is_some_and(|held| held.end <= alarm.at + NOTICED_WITHIN)
    };
    if named.iter().chain(&there).any(was_ended_by_it) {
        there.retain(|position| !is_doubtful(position));
    }
    named.extend(there);
    if named.is_empty() { just_gone } else { named }
}

fn is_named_by(stay: Visit, event: &EventRow) -> bool {
    let label = stay.label;
    if !event.job.is_empty() {
        return *label.job == *event.job;
    }
    // Events do not name pods.
    let may_be_its_pod = !label.pod.is_empty() && *label.user == *event.user;
    event.pid.is_some() && (stay.pid == event.pid || may_be_its_pod)
}
