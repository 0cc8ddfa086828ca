//! Opens and closes one GPU's problems by what the rules say, and notices its resets.

use std::time::Duration;

use chrono::{DateTime, TimeDelta, Utc};

use super::known_links::KnownLinks;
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
/// It tells of each change in the recovery action that the driver asks for.
const RECOVERY_XID: u32 = 154;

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

    /// `is_cut_off`: it has no NVLink up, and its peers show that it should.
    pub fn add(
        &mut self,
        sample: &Sample,
        step: &Step,
        links: &mut KnownLinks,
        is_cut_off: bool,
        now: Moment,
    ) -> Vec<Event> {
        let mut events = Vec::new();
        self.pcie.add_load(sample, step.seconds);
        if sample.instances.is_some() {
            self.nvlink.note_restart(now.steady);
        }
        let Some(reading) = &sample.health else { return events };
        let (uuid, mut link) = (&self.concerns.gpu_uuid, Verdict::Undecided);
        if let Some(pcie) = reading.pcie
            && let Some(best) = links.add(uuid, pcie)
        {
            link = self.pcie.link(pcie.link, best);
            if let Some(max) = pcie.max_link
                && self.pcie.is_limited(best, max)
                && links.is_limit_news(uuid)
            {
                events.push(Event::LinkLimited { best, max });
            }
        }
        for (subject, verdict) in self.judge(reading, link, is_cut_off, now) {
            events.extend(self.apply(subject, verdict, now.wall));
        }
        events
    }

    pub fn add_xid(&mut self, xid: OpenXid) {
        let is_same =
            |open: &&mut OpenXid| open.code == xid.code && open.pci_device == xid.pci_device;
        match self.concerns.xids.iter_mut().find(is_same) {
            Some(open) => open.last_seen = xid.last_seen,
            None => self.concerns.xids.push(xid),
        }
    }

    /// An Xid says what the driver asks for now, which replaces what it asked for before.
    pub fn note_recovery_action(
        &mut self,
        action: u64,
        pci_device: Option<&str>,
        at: DateTime<Utc>,
    ) -> Option<Event> {
        let is_replaced = |open: &OpenXid| {
            open.code == Some(RECOVERY_XID) && open.pci_device.as_deref() == pci_device
        };
        self.concerns.xids.retain(|open| !is_replaced(open));
        if action != 0 {
            return None;
        }
        // The next reading of health may be a whole interval away.
        self.apply(HealthSubject::RecoveryAction, Verdict::Sound, at)
    }

    /// Ends the Xids, and the problems that only this boot's earlier readings show.
    pub fn note_reset(&mut self, now: Duration) -> Vec<Event> {
        self.concerns.xids.clear();
        self.concerns.energy_counter_mj = None;
        self.nvlink = NvLinkRules::default();
        self.nvlink.note_restart(now);
        self.pcie.note_reset();
        let is_ended = |open: &mut OpenProblem| {
            matches!(open.problem, Problem::NvLinksDown(_) | Problem::NoNvLinkUp)
                || !settling(&open.problem).is_zero()
        };
        let ended = self.concerns.problems.extract_if(.., is_ended);
        ended.map(|open| Event::HealthRecovered { problem: open.problem }).collect()
    }

    /// The counter starts again when the GPU does. A 0 or a leap is a bad answer.
    pub fn has_energy_fallen(&mut self, sample: &Sample, step: &Step) -> bool {
        let Some(now_mj @ 1..) = sample.energy_counter_mj else { return false };
        let has_fallen = self.concerns.energy_counter_mj.is_some_and(|before| now_mj < before);
        if !step.broken_counters.contains(&"energy_j") {
            self.concerns.energy_counter_mj = Some(now_mj);
        }
        has_fallen
    }

    fn judge(
        &mut self,
        reading: &HealthReading,
        link: Verdict,
        is_cut_off: bool,
        now: Moment,
    ) -> [(HealthSubject, Verdict); 9] {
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
            (HealthSubject::PcieLink, link),
            (HealthSubject::PcieReplays, self.pcie.replays(reading.pcie, now.steady)),
            (
                HealthSubject::NvLinkState,
                self.nvlink.state(&reading.nvlinks, is_cut_off, now.steady),
            ),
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
                if subject == HealthSubject::RecoveryAction {
                    self.concerns.xids.retain(|xid| xid.code != Some(RECOVERY_XID));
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
