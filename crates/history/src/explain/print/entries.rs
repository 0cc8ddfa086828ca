//! Findings as people read them: those with one cause together and, in a review, by user.

use std::collections::{BTreeMap, HashMap, HashSet};

use super::advice::advice;
use super::message::{message, sequel};
use super::phrases::{self, listed};
use crate::explain::{AlarmCause, Facts, Finding, FindingKind};
use crate::frames::Gpu;
use crate::words::figure;
use model::event::Severity;
use model::zone::Zone;

const MOST_GPUS_NAMED: usize = 7;

/// One workload's findings with one cause, on any of its GPUs. The first ranks highest.
pub struct Entry<'a>(Vec<&'a Finding>);

/// The workload, or the host where that has no name, and the GPU.
fn stay(finding: &Finding) -> (&str, &Gpu) {
    match &finding.workload {
        Some(workload) if !workload.is_nameless() => (&workload.key, &finding.gpu),
        _ => (&finding.gpu.host, &finding.gpu),
    }
}

pub fn entries(findings: &[Finding]) -> Vec<Entry<'_>> {
    let found: HashSet<_> = findings.iter().map(|each| (stay(each), each.kind())).collect();
    let (mut entries, mut positions) = (Vec::new(), HashMap::new());
    for finding in findings {
        let comes_with = |kind| found.contains(&(stay(finding), kind));
        let kind = match finding.kind() {
            FindingKind::Throttled if comes_with(FindingKind::Straggler) => FindingKind::Straggler,
            FindingKind::Oversized if comes_with(FindingKind::LowActivity) => {
                FindingKind::LowActivity
            }
            FindingKind::MemoryFull if comes_with(FindingKind::MemoryGrowth) => {
                FindingKind::MemoryGrowth
            }
            kind => kind,
        };
        let alarm: Option<AlarmCause> = match &finding.facts {
            Facts::Fault { alarms, .. } => Some(alarms[0].cause),
            _ => None,
        };
        let position = *positions.entry((stay(finding).0, kind, alarm)).or_insert(entries.len());
        if position == entries.len() {
            entries.push(Entry(Vec::new()));
        }
        entries[position].0.push(finding);
    }
    entries
}

impl Entry<'_> {
    /// Those on the first one's GPU, which stand for the rest.
    fn told(&self) -> Vec<&Finding> {
        let mut told: Vec<_> = self.0.iter().copied().filter(|f| f.gpu == self.0[0].gpu).collect();
        told.sort_by_key(|finding| finding.kind());
        told.dedup_by_key(|finding| finding.kind());
        told
    }

    pub fn severity(&self) -> Severity {
        self.0.iter().map(|finding| finding.severity()).max().unwrap_or(Severity::Info)
    }

    pub fn title(&self) -> String {
        let kinds: Vec<_> = self.told().iter().map(|finding| finding.kind().name()).collect();
        phrases::capitalized(&kinds.join(", ").replace('_', " ").replace("gpu", "GPU"))
    }

    pub fn message(&self, zone: Zone) -> String {
        let told = self.told();
        let mut sentences = vec![message(told[0], zone)];
        sentences.extend(told[1..].iter().map(|finding| sequel(finding, zone)));
        let mut others: Vec<&Gpu> = self.0.iter().map(|finding| &*finding.gpu).collect();
        others.retain(|gpu| **gpu != *self.0[0].gpu);
        others.sort();
        others.dedup();
        if !others.is_empty() {
            let others = listed(others.into_iter().map(phrases::gpu).collect(), MOST_GPUS_NAMED);
            sentences.push(format!("Likewise on {others}."));
        }
        sentences.join(" ")
    }

    /// A straggler's advice is a list of suspects, which its cause makes needless.
    pub fn advice(&self) -> String {
        let mut told = self.told();
        if told.len() > 1 {
            told.retain(|f| !matches!(f.kind(), FindingKind::Straggler | FindingKind::MemoryFull));
        }
        told.into_iter().map(advice).collect::<Vec<_>>().join(" ")
    }

    pub fn gpu_hours(&self) -> f64 {
        hours_at_stake(self.0.iter().copied())
    }

    /// As in `Idle, 12.5 GPU-hours`.
    pub fn title_with_hours(&self) -> String {
        match self.gpu_hours() {
            0.0 => self.title(),
            hours => format!("{}, {} GPU-hours", self.title(), figure(hours)),
        }
    }
}

/// Counts each hour of a stay once, however many findings concern it.
pub fn hours_at_stake<'a>(findings: impl Iterator<Item = &'a Finding>) -> f64 {
    let mut by_stay: BTreeMap<_, (f64, f64)> = BTreeMap::new();
    for finding in findings {
        let (wasted, other) = by_stay.entry((stay(finding), &finding.mig_uuid)).or_default();
        match finding.facts {
            _ if finding.after_fault.is_some() => {}
            // These three never concern the same time.
            Facts::UnusedGpu { .. } | Facts::Idle { .. } | Facts::LowActivity { .. } => {
                *wasted += finding.gpu_hours;
            }
            Facts::Neighbour { .. }
            | Facts::NoData { .. }
            | Facts::Fault { left_then: false, .. } => {}
            _ => *other = other.max(finding.gpu_hours),
        }
    }
    by_stay.into_values().map(|(wasted, other)| wasted.max(other)).sum()
}

pub struct UserEntries<'a> {
    /// Empty for findings that have no known user.
    pub user: &'a str,
    pub gpu_hours: f64,
    pub entries: Vec<Entry<'a>>,
}

impl UserEntries<'_> {
    pub fn heading(&self) -> String {
        let user = if self.user.is_empty() { "No known user" } else { self.user };
        match self.gpu_hours {
            0.0 => phrases::name(user),
            hours => format!("{}: {} GPU-hours at stake", phrases::name(user), figure(hours)),
        }
    }
}

/// The most hours first, and those with no user last.
pub fn by_user(findings: &[Finding]) -> Vec<UserEntries<'_>> {
    let mut grouped: BTreeMap<&str, Vec<Entry>> = BTreeMap::new();
    for entry in entries(findings) {
        let first: &Finding = entry.0[0];
        let workload = first.workload.as_ref().filter(|of| of.has_known_user());
        grouped.entry(workload.map_or("", |of| &of.user)).or_default().push(entry);
    }
    let mut users = Vec::new();
    for (user, mut entries) in grouped {
        entries.sort_by_cached_key(|entry| -(entry.gpu_hours() * 3600.0) as i64);
        let gpu_hours = hours_at_stake(entries.iter().flat_map(|entry| entry.0.iter().copied()));
        users.push(UserEntries { user, gpu_hours, entries });
    }
    users.sort_by_key(|each| (each.user.is_empty(), -(each.gpu_hours * 3600.0) as i64));
    users
}
