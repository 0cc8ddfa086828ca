//! Opens and closes one GPU's problems by what the rules say, and notices its resets.

use chrono::{DateTime, TimeDelta, Utc};

use super::memory::{self, MemoryRules};
use super::nvlink::NvLinkRules;
use super::pcie::PcieRules;
use super::verdict::Verdict;
use crate::analysis::step::Step;
use model::attention::{Concerns, OpenProblem, OpenXid};
use model::event::Event;
use model::event::problem::{HealthSubject, Problem};
use model::health::HealthReading;
use model::moment::Moment;
use model::reading::Sample;

/// A problem that is a counter's growth stays open until the counter has stood for this long.
const LINK_ERRORS_SETTLE: TimeDelta = TimeDelta::minutes(10);
const MEMORY_ERRORS_SETTLE: TimeDelta = TimeDelta::hours(12);

#[derive(Default)]
pub struct GpuHealth {
    pub concerns: Concerns,
    memory: MemoryRules,
    pcie: PcieRules,
    nvlink: NvLinkRules,
}

impl GpuHealth {
    pub fn resume(concerns: Concerns) -> Self {
        let mut health = Self { concerns, ..Self::default() };
        for open in &health.concerns.problems {
            match &open.problem {
                Problem::PcieSlow { best, .. } => health.pcie.resume_slow(*best),
                Problem::NvLinksDown(links) => health.nvlink.resume_down(links),
                _ => {}
            }
        }
        health
    }

    pub fn add(&mut self, sample: &Sample, step: &Step, now: Moment) -> Vec<Event> {
        let mut events = Vec::new();
        if self.has_energy_fallen(sample, step) {
            events = self.note_reset();
        }
        self.pcie.add_load(sample, step.seconds);
        if sample.instances.is_some() {
            // The links take a while to come back when MIG mode ends.
            self.nvlink.forget_states();
        }
        let Some(reading) = &sample.health else { return events };
        for (subject, verdict) in self.judge(reading, now) {
            events.extend(self.apply(subject, verdict, now.wall));
        }
        events
    }

    pub fn add_xid(&mut self, code: Option<u32>, message: String, at: DateTime<Utc>) {
        let xids = &mut self.concerns.xids;
        match xids.iter_mut().find(|open| open.code == code) {
            Some(open) => open.last_seen = at,
            None => xids.push(OpenXid { code, since: at, last_seen: at, message }),
        }
    }

    /// Ends the Xids, and the problems that only a comparison with earlier readings shows.
    pub fn note_reset(&mut self) -> Vec<Event> {
        self.concerns.xids.clear();
        self.concerns.energy_counter_mj = None;
        self.nvlink = NvLinkRules::default();
        self.pcie = PcieRules::default();
        let is_ended = |open: &mut OpenProblem| {
            matches!(open.problem, Problem::NvLinksDown(_) | Problem::PcieSlow { .. })
                || !settling(&open.problem).is_zero()
        };
        let ended = self.concerns.problems.extract_if(.., is_ended);
        ended.map(|open| Event::HealthRecovered { problem: open.problem }).collect()
    }

    /// The counter starts again when the GPU does. A 0 or a leap is a bad answer.
    fn has_energy_fallen(&mut self, sample: &Sample, step: &Step) -> bool {
        let Some(now_mj @ 1..) = sample.energy_counter_mj else { return false };
        let has_fallen = self.concerns.energy_counter_mj.is_some_and(|before| now_mj < before);
        if !step.broken_counters.contains(&"energy_j") {
            self.concerns.energy_counter_mj = Some(now_mj);
        }
        has_fallen
    }

    fn judge(&mut self, reading: &HealthReading, now: Moment) -> [(HealthSubject, Verdict); 9] {
        let recovery = match reading.recovery_action {
            None => Verdict::Undecided,
            Some(0) => Verdict::Sound,
            Some(action) => Verdict::Found(Problem::RecoveryAction(action)),
        };
        [
            (HealthSubject::RecoveryAction, recovery),
            (HealthSubject::Fabric, self.nvlink.fabric(reading.fabric, now.steady)),
            (HealthSubject::Rows, self.memory.rows(reading.remapped_rows)),
            (HealthSubject::Pages, self.memory.pages(reading.retired_pages)),
            (HealthSubject::Repair, memory::repair(reading.is_repair_pending)),
            (HealthSubject::PcieLink, self.pcie.link(reading.pcie)),
            (HealthSubject::PcieReplays, self.pcie.replays(reading.pcie, now.steady)),
            (HealthSubject::NvLinkState, self.nvlink.state(&reading.nvlinks)),
            (HealthSubject::NvLinkErrors, self.nvlink.errors(&reading.nvlinks)),
        ]
    }

    fn apply(
        &mut self,
        subject: HealthSubject,
        verdict: Verdict,
        now: DateTime<Utc>,
    ) -> Option<Event> {
        let problems = &mut self.concerns.problems;
        let Some(position) = problems.iter().position(|open| open.problem.subject() == subject)
        else {
            let Verdict::Found(problem) = verdict else { return None };
            let event = Event::of_problem(problem.clone());
            problems.push(OpenProblem { problem, since: now, last_seen: now, is_logged: true });
            return Some(event);
        };
        let open = &mut problems[position];
        match verdict {
            Verdict::Found(problem) => {
                open.is_logged &= problem == open.problem;
                open.problem = problem;
                open.last_seen = now;
            }
            Verdict::Sound if has_settled(open, now) => {
                let ended = problems.remove(position);
                if ended.problem.waits_for_reset() {
                    self.concerns.xids.retain(|xid| xid.last_seen > ended.last_seen);
                }
                return Some(Event::HealthRecovered { problem: ended.problem });
            }
            Verdict::Sound | Verdict::Undecided => {}
        }
        if open.is_logged {
            return None;
        }
        open.is_logged = true;
        Some(Event::of_problem(open.problem.clone()))
    }
}

fn has_settled(open: &OpenProblem, now: DateTime<Utc>) -> bool {
    // The clock may have stepped back.
    (now - open.last_seen).abs() >= settling(&open.problem)
}

fn settling(problem: &Problem) -> TimeDelta {
    match problem {
        Problem::RowsRemapped { .. } | Problem::PagesRetired { .. } => MEMORY_ERRORS_SETTLE,
        Problem::PcieReplays { .. }
        | Problem::NvLinksRecovering(_)
        | Problem::NvLinkRecoveriesFailed(_) => LINK_ERRORS_SETTLE,
        _ => TimeDelta::zero(),
    }
}
