//! Findings as people read them: those with one cause together and, in a review, by user.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap, HashSet};

use super::advice::advice;
use super::message::{message, sequel};
use super::phrases::{self, listed};
use super::review::HoursByKind;
use crate::explain::{AlarmCause, Explanation, Facts, Finding, FindingKind, Scope};
use crate::frames::Gpu;
use crate::words::figure;
use model::event::Severity;
use model::periods::Period;
use model::zone::Zone;

const MOST_GPUS_NAMED: usize = 7;
/// A sum of minutes that should make an hour may fall short of it by this much.
const ROUNDING_HOURS: f64 = 1e-6;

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
    // So many healthy runs have these that they would bury a review.
    let is_common = |kind| matches!(kind, FindingKind::MemoryFull | FindingKind::RamGrowth);
    let [open, mut others] = grouped(all);
    if all.scope == Scope::Review {
        for Entry(findings) in &mut others {
            if findings.iter().all(|it| is_common(it.kind())) {
                findings.retain(|finding| finding.severity() > Severity::Info);
            }
        }
        others.retain(|Entry(findings)| !findings.is_empty());
    }
    [open, others]
}

fn grouped(all: &Explanation) -> [Vec<Entry<'_>>; 2] {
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
    open.sort_by_key(|Entry(it)| (Reverse(it[0].severity()), it[0].kind(), it[0].when));
    [open, entries]
}

impl<'a> Entry<'a> {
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
        phrases::title(&self.told().iter().map(|finding| finding.kind()).collect::<Vec<_>>())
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
            let others = listed(others.into_iter().map(phrases::place).collect(), MOST_GPUS_NAMED);
            sentences.push(format!("Likewise on {others}."));
        }
        sentences.join(" ")
    }

    /// A straggler's advice is a list of suspects, which its cause makes needless.
    pub fn advice(&self) -> Vec<String> {
        let mut told = self.told();
        if told.len() > 1 {
            told.retain(|f| !matches!(f.kind(), FindingKind::Straggler | FindingKind::MemoryFull));
        }
        let mut pieces: Vec<_> = told.into_iter().map(advice).collect();
        pieces.dedup();
        pieces
    }

    pub fn findings(&self) -> &[&'a Finding] {
        &self.0
    }

    /// Those at stake.
    pub fn gpu_hours(&self) -> f64 {
        self.0.iter().map(|finding| finding.at_stake_gpu_hours).sum()
    }

    /// By its hours at stake or, if it has none, by the hours that it concerns.
    pub fn is_worth_listing(&self, least_gpu_hours: f64) -> bool {
        let hours = match self.gpu_hours() {
            0.0 => self.0.iter().map(|finding| finding.gpu_hours).sum(),
            at_stake => at_stake,
        };
        let is_urgent = |it: &&Finding| it.is_about_the_machines() || it.is_hung_in_its_last_row();
        hours + ROUNDING_HOURS >= least_gpu_hours || self.0.iter().any(is_urgent)
    }

    /// Whether it is the site's business, even if it met someone's run.
    fn is_the_sites(&self) -> bool {
        let is_the_sites =
            |it: &&Finding| it.is_about_the_machines() || it.kind() == FindingKind::NoData;
        self.gpu_hours() == 0.0 && self.0.iter().any(is_the_sites)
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

/// The findings that are not in an entry of too few hours.
pub fn listed_findings(all: &Explanation) -> impl Iterator<Item = &Finding> {
    let mut small = HashSet::new();
    if all.least_gpu_hours > 0.0 {
        for entry in grouped(all).into_iter().flatten() {
            if !entry.is_worth_listing(all.least_gpu_hours) {
                small.extend(entry.0.into_iter().map(std::ptr::from_ref));
            }
        }
    }
    all.findings.iter().filter(move |finding| !small.contains(&std::ptr::from_ref(*finding)))
}

#[derive(Default)]
pub struct UserEntries<'a> {
    /// Empty for findings that have no known user.
    pub user: &'a str,
    /// These are no user's, but what went wrong with the machines.
    pub is_the_site: bool,
    /// At stake in all their entries, listed or not.
    pub gpu_hours: f64,
    pub by_kind: HoursByKind,
    /// Those that are worth listing, and how many others there are.
    pub entries: Vec<Entry<'a>>,
    pub small: usize,
}

impl UserEntries<'_> {
    pub fn is_listed(&self) -> bool {
        !self.entries.is_empty()
    }

    pub fn name(&self) -> String {
        phrases::name(if self.user.is_empty() { "No known user" } else { self.user })
    }

    pub fn heading(&self) -> String {
        match self.gpu_hours {
            _ if self.is_the_site => "Trouble with the machines, which no user caused".to_owned(),
            0.0 => self.name(),
            hours => format!("{}: {} GPU-hours at stake", self.name(), figure(hours)),
        }
    }
}

/// What no user caused comes first, the gravest and latest at its top, and then each user's.
pub fn by_culprit(mut entries: Vec<Entry<'_>>, least_gpu_hours: f64) -> Vec<UserEntries<'_>> {
    let mut sites: Vec<_> = entries.extract_if(.., |entry| entry.is_the_sites()).collect();
    let small = sites.extract_if(.., |entry| !entry.is_worth_listing(least_gpu_hours)).count();
    sites.sort_by_key(|entry| Reverse((entry.severity(), entry.0[0].when.map(|when| when.end))));
    let site = UserEntries { is_the_site: true, entries: sites, small, ..UserEntries::default() };
    std::iter::once(site).chain(by_user(entries, least_gpu_hours)).collect()
}

/// The most hours first. Of those with none, the findings with no user are last.
pub fn by_user(entries: Vec<Entry<'_>>, least_gpu_hours: f64) -> Vec<UserEntries<'_>> {
    let mut grouped: BTreeMap<&str, Vec<Entry>> = BTreeMap::new();
    for entry in entries {
        let first: &Finding = entry.0[0];
        let run = first.run.as_ref().filter(|of| of.has_known_user());
        grouped.entry(run.map_or("", |of| &of.user)).or_default().push(entry);
    }
    let mut users = Vec::new();
    for (user, mut all) in grouped {
        all.sort_by_cached_key(|it| (-(it.gpu_hours() * 3600.0) as i64, it.0[0].kind()));
        let mut by_kind = HoursByKind::new();
        for finding in all.iter().flat_map(|it| &it.0).filter(|it| it.at_stake_gpu_hours > 0.0) {
            *by_kind.entry(finding.kind()).or_default() += finding.at_stake_gpu_hours;
        }
        let (gpu_hours, count) = (by_kind.values().sum(), all.len());
        let mut entries = Vec::new();
        for entry in all {
            // Many short runs can add up, and then the largest stands for them.
            let is_example = entries.is_empty() && gpu_hours >= least_gpu_hours;
            if is_example || entry.is_worth_listing(least_gpu_hours) {
                entries.push(entry);
            }
        }
        let small = count - entries.len();
        users.push(UserEntries { user, is_the_site: false, gpu_hours, by_kind, entries, small });
    }
    users.sort_by_key(|each| (-(each.gpu_hours * 3600.0) as i64, each.user.is_empty()));
    users
}
