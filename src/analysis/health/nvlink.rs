//! The rules on a GPU's NVLinks and their fabric.

use std::collections::BTreeMap;
use std::time::Duration;

use super::verdict::{Growth, Verdict};
use model::event::problem::Problem;
use model::health::{FabricState, NvLinkReading};

/// A link that retrains can be down for one reading.
const READINGS_DOWN: u32 = 2;
/// After a boot, the fabric manager takes a while.
const TIME_TO_JOIN: Duration = Duration::from_secs(300);
/// The same for the links themselves, which also stay down for a while after a reset or MIG mode.
pub const TIME_TO_COME_UP: Duration = Duration::from_secs(120);
/// GPUs' links do not all come up at one moment.
const TIME_CUT_OFF: Duration = Duration::from_secs(9);

#[derive(Default)]
pub struct NvLinkRules {
    /// For each link that has been up, for how many readings running it has been down. Links that
    /// have no bridge are never up.
    readings_down: BTreeMap<usize, u32>,
    /// By link: its recoveries, and its failed ones.
    errors: BTreeMap<usize, (Growth, Growth)>,
    joining_since: Option<Duration>,
    /// Until this time, links that are down may still be coming up.
    starting_until: Duration,
    cut_off_since: Option<Duration>,
}

impl NvLinkRules {
    /// Goes on from an earlier run that had seen these links go down.
    pub fn resume_down(&mut self, links: &[usize]) {
        self.readings_down.extend(links.iter().map(|&link| (link, READINGS_DOWN)));
    }

    /// The links are being taken down and brought up again.
    pub fn note_restart(&mut self, now: Duration) {
        self.readings_down.clear();
        self.starting_until = now + TIME_TO_COME_UP;
    }

    /// `is_cut_off`: it has no link up, and its peers show that it should.
    pub fn state(&mut self, links: &[NvLinkReading], is_cut_off: bool, now: Duration) -> Verdict {
        let cut_off_since = self.cut_off_since.take().unwrap_or(now);
        if links.iter().all(|link| link.is_up.is_none()) {
            return Verdict::Undecided;
        }
        for (number, link) in links.iter().enumerate() {
            match (link.is_up, self.readings_down.get_mut(&number)) {
                (Some(true), _) => _ = self.readings_down.insert(number, 0),
                (Some(false), Some(count)) => *count = count.saturating_add(1),
                _ => {}
            }
        }
        let down = self.readings_down.iter().filter(|(_, count)| **count >= READINGS_DOWN);
        let down: Vec<_> = down.map(|(number, _)| *number).collect();
        if !down.is_empty() {
            return Verdict::Found(Problem::NvLinksDown(down));
        }
        if links.iter().any(|link| link.is_up == Some(true)) {
            return Verdict::Sound;
        }
        if is_cut_off && now >= self.starting_until {
            self.cut_off_since = Some(cut_off_since);
            if now >= cut_off_since + TIME_CUT_OFF {
                return Verdict::Found(Problem::NoNvLinkUp);
            }
        }
        Verdict::Undecided
    }

    pub fn errors(&mut self, links: &[NvLinkReading]) -> Verdict {
        if links.iter().all(|link| link.recoveries.is_none() && link.failed_recoveries.is_none()) {
            return Verdict::Undecided;
        }
        let (mut recovering, mut failed) = (Vec::new(), Vec::new());
        for (number, link) in links.iter().enumerate() {
            let (recoveries, failures) = self.errors.entry(number).or_default();
            if link.recoveries.is_some_and(|total| recoveries.has_grown(total)) {
                recovering.push(number);
            }
            if link.failed_recoveries.is_some_and(|total| failures.has_grown(total)) {
                failed.push(number);
            }
        }
        if !failed.is_empty() {
            Verdict::Found(Problem::NvLinkRecoveriesFailed(failed))
        } else if !recovering.is_empty() {
            Verdict::Found(Problem::NvLinksRecovering(recovering))
        } else {
            Verdict::Sound
        }
    }

    pub fn fabric(&mut self, state: Option<FabricState>, now: Duration) -> Verdict {
        let Some(state) = state else { return Verdict::Undecided };
        let joining_since = self.joining_since.take().unwrap_or(now);
        match state {
            FabricState::Absent => Verdict::Undecided,
            FabricState::Sound => Verdict::Sound,
            FabricState::Degraded => Verdict::Found(Problem::FabricDegraded),
            FabricState::Failed(status) => Verdict::Found(Problem::FabricFailed { status }),
            FabricState::Misconfigured(cause) => {
                Verdict::Found(Problem::FabricMisconfigured { cause })
            }
            FabricState::Joining | FabricState::NotProbed => {
                self.joining_since = Some(joining_since);
                if now < joining_since + TIME_TO_JOIN {
                    Verdict::Undecided
                } else if state == FabricState::Joining {
                    Verdict::Found(Problem::FabricNotJoined)
                } else {
                    Verdict::Found(Problem::FabricNotProbed)
                }
            }
        }
    }
}
