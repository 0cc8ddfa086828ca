//! Puts the evidence to the rules, and gathers what they find.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::Result;

use super::attribution::AttributedAlarms;
use super::evidence::{Evidence, Sharer};
use super::explanation::{Explanation, HostUse, Scope};
use super::failing::failing;
use super::finding::{Facts, Finding, FindingKind, Neighbour};
use super::gpu_use::GpuUse;
use super::hosts::{Hindsight, Silence, SilenceCause};
use super::rules::{self, Case, HostCase, RunCase};
use super::stay::{StayFigures, Visit, after_loading};
use super::unchecked::blind_spots;
use crate::fleet::problems::Problem;
use crate::frames::{Fold, Gpu};
use crate::runs::{Label, Run, RunStay, raise};
use model::mean::accumulate;
use model::periods::{Period, Periods};
use model::rows::EventRow;

/// The evidence, and what follows from it for all runs alike.
struct Court<'a> {
    seen: &'a Evidence,
    scope: Scope,
    ids: Vec<Arc<Gpu>>,
    alarms: AttributedAlarms,
    silences: Vec<Silence>,
}

pub fn conclude(
    mut seen: Evidence,
    mut known: Hindsight,
    scope: Scope,
    subject: String,
) -> Result<Explanation> {
    let mut events = std::mem::take(&mut known.events);
    events.merge(std::mem::take(&mut seen.host_events))?;
    let mut problems = seen.problems(&events);
    let alarms = AttributedAlarms::of(&seen, &mut problems, scope);
    let ids = seen.runs.gpus.all.iter().cloned().map(Arc::new).collect();
    let court = Court { seen: &seen, scope, ids, alarms, silences: seen.silences(&events, &known) };

    let mut all = Explanation { scope, subject, ..Explanation::default() };
    court.judge_runs(&mut all);
    if scope != Scope::Processes {
        court.judge_hosts(&problems, &mut all.findings);
        court.judge_unheld_time(&known, &mut all.findings);
        if scope == Scope::Review {
            let retired = seen.retired_hosts(&known);
            all.findings
                .retain(|finding| !(finding.is_open && retired.contains(&finding.gpu.host)));
        }
        all.failing = failing(&court.ids, &court.alarms.by_gpu, &all.findings);
    }
    rank(&mut all.findings, scope);
    all.runs = seen.runs.chosen().map(|run| seen.runs.summary(run)).collect();
    all.blind_spots = blind_spots(&seen);
    for device in &seen.devices {
        let rows = device.span().filter(|_| scope != Scope::Processes);
        all.span = Period::around(all.span, Period::around(device.presence.span(), rows));
    }
    all.gpus = gpu_uses(&mut seen, scope);
    all.hosts = host_uses(&mut seen);
    all.events.extend(seen.events);
    all.events.sort_by_key(|(event, _)| event.timestamp);
    Ok(all)
}

impl Court<'_> {
    fn case<'a>(&'a self, visit: Visit<'a>, gpu: usize) -> Case<'a> {
        Case {
            visit,
            after_loading: after_loading(&visit.held),
            readings: &visit.figures.readings,
            gpu: &self.ids[gpu],
            device: &self.seen.devices[gpu],
            alarms: &[],
            sharers: Vec::new(),
        }
    }

    fn run_case<'a>(&'a self, run: &'a Run) -> RunCase<'a> {
        let seen = self.seen;
        let gpus = run.stays.iter().map(|&position| Case {
            alarms: self.alarms.by_stay.get(&position).map_or(&[], Vec::as_slice),
            sharers: seen.sharers(position),
            ..self.case(seen.visit(position), seen.runs.stays[position].gpu)
        });
        let hosts = run.hosts.iter().map(|&position| {
            let part = &seen.runs.hosts[position];
            let is_its_own = |event: &&EventRow| part.is_named_by(&run.label, event);
            let mut silences = self.silences.iter().filter(|silence| silence.host == part.host);
            HostCase {
                position,
                part,
                usage: &seen.usages[position],
                oom_kills: seen.oom_kills.iter().filter(is_its_own).collect(),
                silence: silences.find(|silence| part.was_cut_at(silence.period.start)),
            }
        });
        RunCase { run, gpus: gpus.collect(), hosts: hosts.collect() }
    }

    fn judge_runs(&self, all: &mut Explanation) {
        let mut neighbours = BTreeMap::new();
        for run in self.seen.runs.chosen() {
            let case = self.run_case(run);
            all.findings.extend(rules::findings(&case));
            for neighbour in case.chosen().flat_map(|case| neighbours_to_list(case, self.scope)) {
                let key = (neighbour.gpu.clone(), neighbour.run.key.clone());
                let known = neighbours.entry(key).or_insert_with(|| neighbour.clone());
                known.when = known.when.joined(neighbour.when);
            }
            // A filter cannot tell that such an event is a pod's, or that it concerns a `--pid`.
            for event in case.hosts.iter().flat_map(|host| &host.oom_kills) {
                if self.scope == Scope::Processes
                    && !self.seen.events.iter().any(|(it, _)| it == *event)
                {
                    all.events.push(((*event).clone(), true));
                }
            }
        }
        all.neighbours = neighbours.into_values().collect();
    }

    /// The hosts that went silent, and the faults that are still open.
    fn judge_hosts(&self, problems: &[Problem], findings: &mut Vec<Finding>) {
        for silence in &self.silences {
            let mut gpus = self.seen.runs.gpus.of_host(&silence.host);
            // A run that was there tells of it or, if it went on, shows that the host was not lost.
            let last_row = Period::at(silence.period.start);
            let is_told = gpus.any(|gpu| !self.seen.touching(gpu, last_row).is_empty());
            let is_open = silence.cause != SilenceCause::Crashed;
            if is_open || !is_told {
                let facts = Facts::HostLost { cause: silence.cause, is_survived: false };
                let finding = Finding::of_host(facts, &silence.host, silence.period);
                findings.push(Finding { is_open, ..finding });
            }
        }
        let mut by_gpu: BTreeMap<Arc<Gpu>, Vec<_>> = BTreeMap::new();
        for Problem { gpu, alarm, .. } in problems.iter().filter(|it| it.until.is_none()) {
            let listed = self.seen.runs.gpus.position(gpu).filter(|_| !gpu.is_whole_host());
            let gpu = listed.map_or_else(|| Arc::new(gpu.clone()), |it| self.ids[it].clone());
            by_gpu.entry(gpu).or_default().push(*alarm);
        }
        for (gpu, mut alarms) in by_gpu {
            alarms.sort_by_key(|alarm| (Reverse(alarm.severity), alarm.cause, alarm.at));
            let (when, facts) =
                (Period::at(alarms[0].at), Facts::Fault { alarms, left_then: false });
            let finding = Finding::of_host(facts, &gpu.host, when);
            findings.push(Finding { gpu, is_open: true, ..finding });
        }
    }

    fn judge_unheld_time(&self, known: &Hindsight, findings: &mut Vec<Finding>) {
        let mut holes_told: BTreeMap<Arc<Gpu>, Periods> = BTreeMap::new();
        for finding in findings.iter().filter(|finding| finding.kind() == FindingKind::NoData) {
            holes_told
                .entry(finding.gpu.clone())
                .or_default()
                .add(finding.when.unwrap_or_default());
        }
        let (stay, figures, label) = (RunStay::default(), StayFigures::default(), Label::default());
        let no_one = Visit { stay: &stay, figures: &figures, label: &label };
        for (position, device) in self.seen.devices.iter().enumerate() {
            let (readings, alarms) = (&device.unheld, &self.alarms.unclaimed[position][..]);
            let case = Case { readings, alarms, ..self.case(no_one, position) };
            let results = [rules::fault(&case), rules::throttled(&case), rules::memory_full(&case)];
            findings.extend(results.into_iter().flatten());
            let Some(mut span) = device.covered.span() else { continue };
            if self.scope == Scope::Review {
                span.end = self.seen.outlived_until(position).unwrap_or(span.end);
            }
            // A row's worth at either end is only rounding.
            if let (Some(since), Some(until), Scope::Place) = (known.since, known.until, self.scope)
            {
                let first_row = known.newcomers.get(&case.gpu.host);
                let since = first_row.map_or(since, |at| at.timestamp_millis());
                if span.start - since > device.longest_row {
                    span.start = since;
                }
                if until - span.end > device.longest_row {
                    span.end = until;
                }
            }
            let mut told = holes_told.remove(case.gpu).unwrap_or_default();
            for silence in self.silences.iter().filter(|silence| silence.host == case.gpu.host) {
                let is_lost = |it: &Finding| {
                    matches!(it.facts, Facts::HostLost { .. })
                        && it.gpu.host == silence.host
                        && it.when.is_some_and(|when| when.start == silence.period.start)
                };
                if findings.iter().any(is_lost) {
                    told.add(silence.period);
                }
            }
            findings.extend(rules::holes(&case, span, |hole| !told.meet(hole)));
        }
    }
}

fn neighbours_to_list(case: &Case, scope: Scope) -> Vec<Neighbour> {
    let (own, mut listed) = (case.visit, Vec::new());
    if scope == Scope::Place && !own.label.is_nameless() && !own.held.is_empty() {
        listed.push(case.neighbour(&Sharer { visit: own, together: own.held.clone() }));
    }
    for sharer in &case.sharers {
        let is_listed = match scope {
            Scope::Processes => !sharer.visit.is_chosen && own.run != sharer.visit.run,
            Scope::Place => false,
            Scope::Review => own.label.is_someone_elses(sharer.visit.label),
        };
        if is_listed {
            listed.push(case.neighbour(sharer));
        }
    }
    listed
}

/// What is still open comes first, and then how a run ended. A review goes by hours alone.
fn rank(findings: &mut [Finding], scope: Scope) {
    findings.sort_by_cached_key(|finding| {
        let weight = (finding.is_open, finding.tells_the_ending(), finding.severity());
        let weight = if scope == Scope::Review { None } else { Some(weight) };
        let gpu_seconds = (finding.gpu_hours * 3600.0).round() as i64;
        (Reverse((weight, gpu_seconds)), finding.kind(), finding.gpu.clone(), finding.when)
    });
}

fn gpu_uses(seen: &mut Evidence, scope: Scope) -> Vec<GpuUse> {
    let mut uses = Vec::new();
    for position in 0..seen.devices.len() {
        let id = seen.runs.gpus.all[position].clone();
        let mut usage = GpuUse { id, ..std::mem::take(&mut seen.devices[position].usage) };
        let device = &seen.devices[position];
        match device.presence.span() {
            Some(span) if scope == Scope::Processes || !usage.has_readings() => {
                usage.seconds = Some(device.presence.seconds());
                take_own_figures(seen, position, span, &mut usage);
            }
            None if scope == Scope::Processes || !device.has_rows => continue,
            _ => {}
        }
        uses.push(usage);
    }
    uses.sort_by(|a, b| a.id.cmp(&b.id));
    uses
}

/// Puts the chosen processes' memory and energy in place of the whole GPU's.
fn take_own_figures(seen: &Evidence, gpu: usize, span: Period, usage: &mut GpuUse) {
    (usage.peak_memory_mib, usage.energy_j) = (seen.devices[gpu].chosen_peak.at_least_mib, None);
    let mut instance_mib = None;
    for visit in seen.touching(gpu, span).into_iter().map(|it| seen.visit(it)) {
        if visit.is_chosen {
            accumulate(&mut usage.energy_j, visit.energy_j);
            if !visit.mig_uuid.is_empty() {
                raise(&mut instance_mib, visit.figures.readings.memory_total_mib);
            }
        }
    }
    usage.memory_total_mib = instance_mib.or(usage.memory_total_mib);
}

/// Only the runs that are the subject have charts.
fn host_uses(seen: &mut Evidence) -> Vec<HostUse> {
    let mut uses = Vec::new();
    for run in seen.runs.chosen() {
        for &position in &run.hosts {
            let mut usage = std::mem::take(&mut seen.usages[position]);
            let Some(chart) = usage.chart.take() else { continue };
            if usage.cpu_pct.get().or(usage.peak_ram_mib).is_some() {
                let host = seen.runs.hosts[position].host.clone();
                uses.push(HostUse { run: run.label.clone(), host, usage, chart: *chart });
            }
        }
    }
    uses
}
