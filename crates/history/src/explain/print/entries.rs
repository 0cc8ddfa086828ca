//! Findings as people read them: those with one cause together and, in a review, by user.

use std::collections::{BTreeMap, HashMap, HashSet};

use super::advice::advice;
use super::message::{message, sequel};
use super::phrases::{self, listed};
use crate::explain::{AlarmCause, Explanation, Facts, Finding, FindingKind, Scope};
use crate::frames::Gpu;
use crate::words::figure;
use model::event::Severity;
use model::periods::Period;
use model::zone::Zone;

const MOST_GPUS_NAMED: usize = 7;

/// One run's findings with one cause, on any of its GPUs. The first stands for the rest.
pub struct Entry<'a>(Vec<&'a Finding>);

/// The run, or the host where that has no name, and the GPU.
fn stay(finding: &Finding) -> (&str, &Gpu) {
    match &finding.run {
        Some(run) if !run.is_nameless() => (&run.key, &finding.gpu),
        _ => (&finding.gpu.host, &finding.gpu),
    }
}

/// Each kind that is told along with another where both are found, and that other.
const TOLD_WITH: [(FindingKind, FindingKind); 8] = {
    use FindingKind::*;
    [
        (Throttled, Straggler),
        (LowActivity, Starved),
        (Oversized, Starved),
        (Oversized, LowActivity),
        (MemoryFull, OutOfMemory),
        (MemoryGrowth, OutOfMemory),
        (MemoryFull, MemoryGrowth),
        (RamGrowth, OutOfRam),
    ]
};

/// First the hosts that are silent and the faults that are open, and then the rest.
pub fn entries(all: &Explanation) -> [Vec<Entry<'_>>; 2] {
    let found: HashSet<_> = all.findings.iter().map(|each| (stay(each), each.kind())).collect();
    let (mut open, mut entries, mut positions) = (Vec::new(), Vec::new(), HashMap::new());
    for finding in &all.findings {
        if finding.is_open {
            open.push(Entry(vec![finding]));
            continue;
        }
        let comes_with = |(own, other): &(_, _)| {
            *own == finding.kind() && found.contains(&(stay(finding), *other))
        };
        let kind =
            TOLD_WITH.into_iter().find(comes_with).map_or(finding.kind(), |(_, other)| other);
        // So many healthy runs have these that they would bury a review.
        let is_common = matches!(kind, FindingKind::MemoryFull | FindingKind::RamGrowth);
        if all.scope == Scope::Review && is_common && finding.severity() == Severity::Info {
            continue;
        }
        let cause: (Option<AlarmCause>, Option<Period>) = match &finding.facts {
            Facts::Fault { alarms, .. } => (Some(alarms[0].cause), None),
            Facts::HostLost { .. } => (None, finding.when),
            _ => (None, None),
        };
        let position = *positions.entry((stay(finding).0, kind, cause)).or_insert(entries.len());
        if position == entries.len() {
            entries.push(Entry(Vec::new()));
        }
        entries[position].0.push(finding);
    }
    for Entry(findings) in &mut entries {
        // The others' message names the rank that they wait for.
        findings.sort_by_key(
            |it| matches!(&it.facts, Facts::Hang { awaited: Some(rank), .. } if rank.gpu == it.gpu),
        );
    }
    open.sort_by_key(|Entry(it)| (std::cmp::Reverse(it[0].severity()), it[0].kind(), it[0].when));
    [open, entries]
}

impl Entry<'_> {
    /// Those on the first one's GPU, which stand for the rest.
    fn told(&self) -> Vec<&Finding> {
        let mut told: Vec<_> = self.0.iter().copied().filter(|f| f.gpu == self.0[0].gpu).collect();
        told.sort_by_key(|finding| finding.kind());
        told.dedup_by_key(|finding| finding.kind());
        // These would say the same again.
        let has = |kind| self.0.iter().any(|finding| finding.kind() == kind);
        told.retain(|finding| match finding.kind() {
            FindingKind::LowActivity => !has(FindingKind::Starved),
            FindingKind::MemoryFull => !has(FindingKind::OutOfMemory),
            _ => true,
        });
        told
    }

    pub fn severity(&self) -> Severity {
        self.0.iter().map(|finding| finding.severity()).max().unwrap_or(Severity::Info)
    }

    pub fn title(&self) -> String {
        let kinds: Vec<_> = self.told().iter().map(|finding| finding.kind().name()).collect();
        phrases::capitalized(
            &kinds.join(", ").replace('_', " ").replace("gpu", "GPU").replace("ram", "RAM"),
        )
    }

    pub fn message(&self, zone: Zone) -> String {
        let told = self.told();
        let mut sentences = vec![message(told[0], zone)];
        sentences.extend(told[1..].iter().map(|finding| sequel(finding, zone)));
        let mut others: Vec<&Gpu> = self.0.iter().map(|finding| &*finding.gpu).collect();
        others.retain(|gpu| **gpu != *self.0[0].gpu);
        if let Facts::Hang { awaited: Some(rank), .. } = &told[0].facts {
            others.retain(|gpu| **gpu != *rank.gpu);
        }
        others.sort();
        others.dedup();
        if !others.is_empty() {
            let place = |gpu: &Gpu| {
                if gpu.is_whole_host() { phrases::host(&gpu.host) } else { phrases::gpu(gpu) }
            };
            let others = listed(others.into_iter().map(place).collect(), MOST_GPUS_NAMED);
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

    pub fn findings(&self) -> &[&Finding] {
        &self.0
    }

    /// Those at stake.
    pub fn gpu_hours(&self) -> f64 {
        self.0.iter().map(|finding| finding.at_stake_gpu_hours).sum()
    }

    pub fn title_with_severity(&self) -> String {
        format!("{} ({})", self.title(), self.severity().name())
    }

    /// As in `Idle, 12.5 GPU-hours`.
    pub fn title_with_hours(&self) -> String {
        match self.gpu_hours() {
            0.0 => self.title(),
            hours => format!("{}, {} GPU-hours", self.title(), figure(hours)),
        }
    }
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
pub fn by_user(entries: Vec<Entry<'_>>) -> Vec<UserEntries<'_>> {
    let mut grouped: BTreeMap<&str, Vec<Entry>> = BTreeMap::new();
    for entry in entries {
        let first: &Finding = entry.0[0];
        let run = first.run.as_ref().filter(|of| of.has_known_user());
        grouped.entry(run.map_or("", |of| &of.user)).or_default().push(entry);
    }
    let mut users = Vec::new();
    for (user, mut entries) in grouped {
        entries.sort_by_cached_key(|it| (-(it.gpu_hours() * 3600.0) as i64, it.0[0].kind()));
        let gpu_hours = entries.iter().map(Entry::gpu_hours).sum();
        users.push(UserEntries { user, gpu_hours, entries });
    }
    users.sort_by_key(|each| (each.user.is_empty(), -(each.gpu_hours * 3600.0) as i64));
    users
}
