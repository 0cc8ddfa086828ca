//! Tells an idle process on a busy GPU from a busy one that the driver's samples happened to miss.

use std::time::Duration;

use super::answer::{Credit, RING};
use model::reading::{GpuProcess, Standing};

const SAMPLES_PER_SECOND: f64 = 5.0;
/// A process is idle once an equally busy one would have missed as many samples this seldom.
const CHANCE: f64 = 1e-4;
/// Real cards draw less evenly than dice: an RTX 2080 missed one of two busy processes for 4 s.
const SHORTEST_STRETCH: Duration = Duration::from_secs(10);

#[derive(Clone, Copy, Default)]
struct WorkEvidence {
    pid: u32,
    standing: Standing,
    /// It was listed when the driver was last asked.
    was_asked_about: bool,
    /// The GPU's working time that no answer has covered yet.
    unanswered: Duration,
    /// The GPU's working time since the process was last credited, and the samples in that time.
    stretch: Duration,
    missed_samples: f64,
}

#[derive(Default)]
pub struct Idleness {
    /// One for each listed process, in order of PID.
    listed: Vec<WorkEvidence>,
    /// Those that have left since the last call. The driver still has their samples.
    departed: Vec<u32>,
    /// A listed PID has been credited, so the lists and the samples share a PID namespace.
    do_pids_match: bool,
}

impl Idleness {
    /// `worked` is how long the GPU has worked since the previous poll.
    pub fn begin_poll(&mut self, entries: &[GpuProcess], worked: Duration) {
        let pids = entries.iter().map(|entry| entry.pid);
        if !pids.eq(self.listed.iter().map(|evidence| evidence.pid)) {
            self.follow(entries);
        }
        for evidence in &mut self.listed {
            evidence.unanswered = (evidence.unanswered + worked).min(RING);
        }
    }

    fn follow(&mut self, entries: &[GpuProcess]) {
        let is_listed = |pid: u32| entries.binary_search_by_key(&pid, |entry| entry.pid).is_ok();
        self.departed.extend(self.listed.iter().map(|evidence| evidence.pid));
        self.departed.retain(|&pid| !is_listed(pid));
        self.departed.sort_unstable();
        // On a GPU that does no work the driver may not be asked, and old PIDs must not pile up.
        self.departed.truncate(self.listed.len() + 1024);
        let evidence =
            |pid| self.find(pid).unwrap_or(WorkEvidence { pid, ..WorkEvidence::default() });
        self.listed = entries.iter().map(|entry| evidence(entry.pid)).collect();
    }

    /// `answer` is in order of PID.
    pub fn add_answer(&mut self, answer: &[Credit]) {
        let credit_of = |pid: u32| {
            let position = answer.binary_search_by_key(&pid, |credit| credit.pid).ok()?;
            Some(answer[position])
        };
        for evidence in &mut self.listed {
            evidence.was_asked_about = true;
            if credit_of(evidence.pid).is_some_and(|it| it.sm_pct.is_none() || it.total_pct() > 0.0)
            {
                let (pid, standing) = (evidence.pid, Standing::Active);
                *evidence = WorkEvidence {
                    pid,
                    standing,
                    was_asked_about: true,
                    ..WorkEvidence::default()
                };
            }
        }
        if answer.is_empty() {
            return;
        }
        self.do_pids_match |= self.listed.iter().any(|it| it.standing == Standing::Active)
            || answer.iter().any(|credit| self.has_left(credit.pid));
        self.departed.clear();
        let unlisted = answer.iter().filter(|credit| self.is_unlisted_work(credit)).count();
        // Means are whole percentages, so a light load cannot show every sample's owner.
        let most_samples: f64 = answer.iter().map(|credit| credit.total_pct()).sum();
        let active = self.listed.iter().filter(|it| it.standing == Standing::Active).count();
        for evidence in &mut self.listed {
            let unanswered = std::mem::take(&mut evidence.unanswered);
            let rivals = active + unlisted - usize::from(evidence.standing == Standing::Active);
            // Until the PIDs are known to match, unlisted work may be this very process's.
            if !self.do_pids_match || rivals == 0 {
                continue;
            }
            evidence.stretch += unanswered;
            evidence.missed_samples +=
                most_samples.min(unanswered.as_secs_f64() * SAMPLES_PER_SECOND);
            let chance_of_a_miss = rivals as f64 / (rivals + 1) as f64;
            if evidence.stretch >= SHORTEST_STRETCH
                && chance_of_a_miss.powf(evidence.missed_samples) <= CHANCE
            {
                evidence.standing = Standing::Idle;
            }
        }
    }

    pub fn is_unlisted_work(&self, credit: &Credit) -> bool {
        credit.total_pct() > 0.0 && self.find(credit.pid).is_none()
    }

    pub fn has_left(&self, pid: u32) -> bool {
        self.departed.binary_search(&pid).is_ok()
    }

    pub fn has_newcomer(&self) -> bool {
        self.listed.iter().any(|evidence| !evidence.was_asked_about)
    }

    pub fn is_newcomer(&self, pid: u32) -> bool {
        self.find(pid).is_none_or(|evidence| !evidence.was_asked_about)
    }

    pub fn standing_of(&self, pid: u32) -> Standing {
        self.find(pid).unwrap_or_default().standing
    }

    fn find(&self, pid: u32) -> Option<WorkEvidence> {
        let position = self.listed.binary_search_by_key(&pid, |evidence| evidence.pid).ok()?;
        Some(self.listed[position])
    }
}
