//! A review's first screen: what needs attention, and whose hours are at stake.

use std::collections::{BTreeMap, BTreeSet};

use super::entries::{Entry, UserEntries};
use super::phrases::{self, length, listed};
use crate::explain::{AlarmCause, Explanation, Facts, Finding, FindingKind, SilenceCause};
use crate::report::print::grid::{self, GridColumn};
use crate::words::counted;
use model::event::Severity;
use model::periods::{HOUR, Period};
use model::zone::Zone;

const WIDEST_USER: usize = 20;
/// Hangs that are over must not push the users off the screen.
const MOST_ENDED_HANGS: usize = 3;
const MOST_INCIDENTS: usize = 3;

/// One line about something that needs attention.
pub struct Headline {
    since: Option<i64>,
    text: String,
    /// How many it stands for.
    count: usize,
}

impl Headline {
    fn new(since: Option<i64>, text: String) -> Self {
        Self { since, text, count: 1 }
    }
}

/// Leaves at most `most` lines, of which the last then counts the rest.
fn shorten(list: &mut Vec<Headline>, most: usize, noun: &str) {
    if list.len() > most {
        let count = list.drain(most.saturating_sub(1)..).map(|line| line.count).sum();
        let text = format!("and {count} more {noun}");
        list.push(Headline { since: None, text, count });
    }
}

/// The silent hosts, the open faults, the hung runs and the other hardware that has failed.
pub fn headlines(all: &Explanation, open: &[Entry], users: &[UserEntries]) -> [Vec<Headline>; 4] {
    let (mut silent, mut faults) = (Vec::new(), Vec::new());
    for finding in open.iter().flat_map(Entry::findings) {
        let since = finding.when.map(|when| when.start);
        let (host, lasted) = (phrases::host(&finding.gpu.host), length(finding.seconds));
        match &finding.facts {
            Facts::HostLost { cause: SilenceCause::Stopped, .. } => {
                let text = format!("{host} has had no recorder for {lasted}");
                silent.push(Headline::new(since, text));
            }
            Facts::Fault { alarms, .. } => {
                let causes = alarms.iter().map(|alarm| alarm.cause).collect();
                let earlier = if alarms[0].may_be_older { " (since then or earlier)" } else { "" };
                faults.push(Headline::new(since, open_fault(finding, causes) + earlier));
            }
            _ => silent.push(Headline::new(since, format!("{host} has been silent for {lasted}"))),
        }
    }
    let mut hung: Vec<_> = users.iter().flat_map(|user| &user.entries).collect();
    hung.retain(|entry| entry.findings()[0].kind() == FindingKind::Hang);
    hung.sort_by_cached_key(|it| (!is_still_hung(it, all), -(it.gpu_hours() * 3600.0) as i64));
    let still_hung = hung.iter().filter(|entry| is_still_hung(entry, all)).count();
    let hung = hung.into_iter().enumerate().map(|(place, entry)| hang(entry, place < still_hung));
    let mut hung = hung.collect();
    shorten(&mut hung, still_hung + MOST_ENDED_HANGS + 1, "hangs");
    let mut failing = Vec::new();
    if !all.failing.is_empty() {
        let gpus = listed(all.failing.iter().map(|it| phrases::gpu(&it.gpu)).collect(), 1);
        let verb = if all.failing.len() == 1 { "keeps" } else { "keep" };
        failing.push(Headline::new(None, format!("{gpus} {verb} failing")));
    }
    failing.extend(incidents(all, users));
    [silent, faults, hung, failing]
}

/// The GPUs that had an error, were slowed or have vanished, and that no other line names.
fn incidents(all: &Explanation, users: &[UserEntries]) -> Vec<Headline> {
    let open = all.findings.iter().filter(|finding| finding.is_open).map(|finding| &finding.gpu);
    let mut named: BTreeSet<_> = open.chain(all.failing.iter().map(|it| &it.gpu)).collect();
    let entries = users.iter().filter(|user| user.is_the_site).flat_map(|site| &site.entries);
    let lasts_to_the_end = |when: Period| all.span.is_some_and(|all| all.end - when.end < HOUR);
    let mut lines = Vec::new();
    for finding in entries.flat_map(Entry::findings) {
        let what = match &finding.facts {
            Facts::Fault { alarms, .. } if alarms[0].severity == Severity::Error => {
                format!("had {}", phrases::alarm(alarms[0].cause))
            }
            Facts::Throttled { .. } => format!("was throttled for {}", length(finding.seconds)),
            Facts::NoData { .. } if finding.when.is_some_and(lasts_to_the_end) => {
                format!("gave no readings for {}", length(finding.seconds))
            }
            _ => continue,
        };
        if named.insert(&finding.gpu) {
            let text = format!("{} {what}", phrases::place(&finding.gpu));
            lines.push(Headline::new(finding.when.map(|when| when.start), text));
        }
    }
    shorten(&mut lines, MOST_INCIDENTS, "GPUs");
    lines
}

fn open_fault(finding: &Finding, mut causes: BTreeSet<AlarmCause>) -> String {
    let is_lost = causes.remove(&AlarmCause::GpuLost);
    let others = listed(causes.into_iter().map(phrases::alarm).collect(), 2);
    let place = phrases::place(&finding.gpu);
    match (is_lost, others.is_empty()) {
        (true, true) => format!("{place} is lost"),
        (true, false) => format!("{place} is lost, and has {others}"),
        (false, _) => format!("{place} has {others}"),
    }
}

/// A hang also lasts to its last row on a host that then went silent.
fn is_still_hung(entry: &Entry, all: &Explanation) -> bool {
    let is_silent = |host| {
        let mut open = all.findings.iter().filter(|it| it.is_open);
        open.any(|it| matches!(it.facts, Facts::HostLost { .. }) && it.gpu.host == host)
    };
    entry
        .findings()
        .iter()
        .any(|it| it.is_hung_in_its_last_row() && !is_silent(it.gpu.host.clone()))
}

fn hang(entry: &Entry, goes_on: bool) -> Headline {
    let first = entry.findings()[0];
    let run = first.run.as_ref().filter(|run| !run.is_nameless());
    let who = run.map_or("a program".to_owned(), phrases::run_and_user);
    let host = phrases::host(&first.gpu.host);
    let text = match goes_on {
        true => format!("{who} is still hung on {host}"),
        false => format!("{who} hung for {} on {host}", length(first.seconds)),
    };
    let when = entry.findings().iter().filter_map(|it| it.when).reduce(Period::joined);
    Headline::new(when.map(|when| when.start), text)
}

/// At most `most` lines. The lists take turns, so that a dead rack hides no fault and no hang.
pub fn headline_columns(
    mut lists: [Vec<Headline>; 4],
    most: usize,
    widest: usize,
    zone: Zone,
) -> Vec<GridColumn> {
    const NOUNS: [&str; 4] = ["silent hosts", "open faults", "hangs", "GPUs"];
    let mut shown = lists.each_ref().map(Vec::len);
    // What is over gives way to what goes on, but for a line.
    let room = most.saturating_sub(shown[..3].iter().sum());
    shown[3] = shown[3].min(room.max(1));
    while shown.iter().sum::<usize>() > most {
        // Of equally long lists, this is the last.
        let Some(longest) = shown.iter_mut().max_by_key(|count| **count) else { break };
        *longest -= 1;
    }
    for ((list, shown), noun) in lists.iter_mut().zip(shown).zip(NOUNS) {
        shorten(list, shown, noun);
    }
    let lines = || lists.iter().flatten();
    let since = |line: &Headline| line.since.map(|at| phrases::minute(zone, at));
    vec![
        GridColumn::text("Since", widest, lines().map(|line| since(line).unwrap_or_default())),
        GridColumn::text("Needs attention", widest, lines().map(|line| &line.text)),
    ]
}

/// The GPU-hours at stake, in at most `most` lines and `widest` characters. The users and the kinds
/// that have no room are summed.
pub fn user_columns(users: &[UserEntries], most: usize, widest: usize) -> Vec<GridColumn> {
    let users: Vec<_> = users.iter().filter(|user| user.gpu_hours > 0.0).collect();
    let mut named = users.iter().take_while(|user| user.is_listed()).count();
    if named == 0 {
        return Vec::new();
    }
    if named < users.len() || named > most {
        named = named.min(most - 1);
    }
    let mut rows: Vec<_> =
        users[..named].iter().map(|it| (it.name(), it.by_kind.clone())).collect();
    if named < users.len() {
        rows.push((counted((users.len() - named) as u64, "other"), sum(&users[named..])));
    }
    let kinds: Vec<_> = by_hours(&sum(&users)).into_iter().map(|(kind, _)| kind).collect();
    let decimals = usize::from(users[0].gpu_hours < 100.0);
    let hours = |title: String, kinds: &[FindingKind]| {
        let cell = |by_kind: &HoursByKind| match kinds.iter().filter_map(|it| by_kind.get(it)).sum()
        {
            0.0 => grid::UNKNOWN.to_owned(),
            hours => format!("{hours:.decimals$}"),
        };
        GridColumn {
            title,
            right_aligned: true,
            cells: rows.iter().map(|it| cell(&it.1)).collect(),
        }
    };
    let mut apart = kinds.len();
    loop {
        let names = GridColumn::text("User", WIDEST_USER, rows.iter().map(|(name, _)| name));
        let mut columns = vec![names, hours("GPU-hours".to_owned(), &kinds)];
        columns.extend(kinds[..apart].iter().map(|kind| hours(phrases::title(&[*kind]), &[*kind])));
        if apart < kinds.len() {
            columns.push(hours("Other".to_owned(), &kinds[apart..]));
        }
        if apart == 0 || grid::width(&columns) <= widest {
            return columns;
        }
        apart -= 1;
    }
}

pub type HoursByKind = BTreeMap<FindingKind, f64>;

fn sum(users: &[&UserEntries]) -> HoursByKind {
    let mut sum = HoursByKind::new();
    for (kind, hours) in users.iter().flat_map(|user| &user.by_kind) {
        *sum.entry(*kind).or_default() += hours;
    }
    sum
}

/// The most hours first.
pub fn by_hours(by_kind: &HoursByKind) -> Vec<(FindingKind, f64)> {
    let mut kinds: Vec<_> = by_kind.iter().map(|(kind, hours)| (*kind, *hours)).collect();
    kinds.sort_by(|(_, a), (_, b)| b.total_cmp(a));
    kinds
}

/// What `--min-gpu-hours` and `--exempt` have left out. `small` counts the former's entries.
pub fn left_out(all: &Explanation, small: usize) -> Option<String> {
    let mut parts = Vec::new();
    if small > 0 {
        let (count, least) = (counted(small as u64, "finding"), all.least_gpu_hours);
        parts.push(format!("{count} under --min-gpu-hours {least}"));
    }
    if all.exempt_runs > 0 {
        parts.push(counted(all.exempt_runs as u64, "exempt run"));
    }
    if parts.is_empty() { None } else { Some(format!("Not listed: {}.", parts.join(", and "))) }
}
