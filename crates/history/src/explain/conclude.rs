//! Puts the figures of both folds to the rules, and gathers what they find.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::sync::Arc;

use super::attribution::{self, AttributedAlarms};
use super::devices::{Device, DevicesFold};
use super::explanation::{Caveat, Explanation, Scope};
use super::failing::failing;
use super::finding::{Finding, FindingKind, Neighbour};
use super::gpu_use::GpuUse;
use super::history::{self, EventHistory};
use super::memory::raise;
use super::readings::Readings;
use super::rules::{self, Case, LEAST_JUDGED, Sharer};
use super::stay::{LOADING, StayFigures};
use crate::frames::Gpu;
use model::mean::accumulate;
use model::periods::{Period, Periods};

/// `asked` is the range of time, if both its ends were given. A review has no `history`.
pub fn conclude(
    mut fold: DevicesFold,
    history: EventHistory,
    subject: String,
    asked: Option<Period>,
) -> Explanation {
    let plan = fold.plan;
    let (stays, mut all) = (plan.stays, Explanation::new(plan.scope, subject));
    let ids: Vec<_> = stays.gpus.all.iter().cloned().map(Arc::new).collect();
    let mut devices: Vec<_> =
        (0..ids.len()).map(|gpu| fold.devices.remove(&gpu).unwrap_or_default()).collect();
    let history = history.in_time_order();
    let of_review =
        stays.events.iter().filter(|_| plan.scope == Scope::Review).map(|(event, _)| event);
    history::note_crashes(&stays.gpus, &mut devices, of_review.chain(&history));
    let mut alarms = attribution::alarms(stays, &devices);
    for problem in history::health_problems(&stays.gpus, &history) {
        alarms.add_standing(stays, &problem);
    }
    judge_workloads(&fold, &devices, &ids, &alarms, &mut all);
    if plan.scope != Scope::Processes {
        let unheld = judge_unheld_time(plan.scope, &devices, &ids, &alarms, asked, &all.findings);
        all.findings.extend(unheld);
        all.failing = failing(&ids, &alarms.by_gpu, &all.findings);
    }
    rank(&mut all.findings, plan.scope);
    all.workloads = plan.stays.workloads.len();
    all.caveat = caveat(&fold, &devices);
    all.span = span(&fold, &devices);
    all.gpus = gpu_uses(&fold, devices);
    all.events.clone_from(&stays.events);
    all
}

fn judge_workloads(
    fold: &DevicesFold,
    devices: &[Device],
    ids: &[Arc<Gpu>],
    alarms: &AttributedAlarms,
    all: &mut Explanation,
) {
    let (stays, no_readings) = (fold.plan.stays, Readings::default());
    let case = |position: usize| {
        let stay: &StayFigures = &stays.all[position];
        Case {
            stay,
            after_loading: &fold.plan.after_loading[position],
            readings: fold.readings.get(&position).map_or(&no_readings, Box::as_ref),
            gpu: &ids[stay.gpu],
            device: &devices[stay.gpu],
            alarms: alarms.by_stay.get(&position).map_or(&[], Vec::as_slice),
            sharers: attribution::sharers(stays, position),
        }
    };
    let mut neighbours = BTreeMap::new();
    for team in &fold.plan.teams {
        let mut cases: Vec<_> = team.iter().copied().map(case).collect();
        all.findings.extend(rules::findings(&cases));
        cases.retain(|case| case.stay.is_chosen);
        for neighbour in cases.iter().flat_map(|case| neighbours_to_list(case, all.scope)) {
            let key = (neighbour.gpu.clone(), neighbour.workload.key.clone());
            let known = neighbours.entry(key).or_insert_with(|| neighbour.clone());
            known.when = known.when.joined(neighbour.when);
        }
    }
    all.neighbours = neighbours.into_values().collect();
}

fn neighbours_to_list(case: &Case, scope: Scope) -> Vec<Neighbour> {
    let (own, mut listed) = (&case.stay.workload, Vec::new());
    if scope == Scope::Place && !own.is_nameless() && !case.stay.held.is_empty() {
        listed.push(case.neighbour(&Sharer { stay: case.stay, together: case.stay.held.clone() }));
    }
    for sharer in &case.sharers {
        let other = &sharer.stay.workload;
        let is_listed = match scope {
            Scope::Processes => !sharer.stay.is_chosen && own.key != other.key,
            Scope::Place => false,
            Scope::Review => own.is_someone_elses(other),
        };
        if is_listed {
            listed.push(case.neighbour(sharer));
        }
    }
    listed
}

fn judge_unheld_time(
    scope: Scope,
    devices: &[Device],
    ids: &[Arc<Gpu>],
    alarms: &AttributedAlarms,
    asked: Option<Period>,
    of_workloads: &[Finding],
) -> Vec<Finding> {
    let mut holes_told: BTreeMap<&Gpu, Periods> = BTreeMap::new();
    for finding in of_workloads.iter().filter(|finding| finding.kind() == FindingKind::NoData) {
        holes_told.entry(&finding.gpu).or_default().add(finding.when.unwrap_or_default());
    }
    let (no_one, never, mut findings) = (StayFigures::default(), Periods::default(), Vec::new());
    for (position, gpu) in ids.iter().enumerate() {
        let device = &devices[position];
        let case = Case {
            stay: &no_one,
            after_loading: &never,
            readings: &device.unheld,
            gpu,
            device,
            alarms: &alarms.unclaimed[position],
            sharers: Vec::new(),
        };
        let results = [rules::fault(&case), rules::throttled(&case), rules::memory_full(&case)];
        findings.extend(results.into_iter().flatten());
        let Some(mut span) = device.covered.span() else { continue };
        // A host that died in the range has a hole at its end. A row's worth is only rounding.
        if let (Some(asked), Scope::Place) = (asked, scope) {
            if span.start - asked.start > device.longest_row {
                span.start = asked.start;
            }
            if asked.end - span.end > device.longest_row {
                span.end = asked.end;
            }
        }
        let told = holes_told.get(&**gpu).unwrap_or(&never);
        findings.extend(rules::no_data_outside_workloads(&case, span, told));
    }
    findings
}

fn rank(findings: &mut [Finding], scope: Scope) {
    findings.sort_by_cached_key(|finding| {
        let severity = if scope == Scope::Review { None } else { Some(finding.severity()) };
        let gpu_seconds = (finding.gpu_hours * 3600.0).round() as i64;
        (Reverse((severity, gpu_seconds)), finding.kind(), finding.gpu.clone())
    });
}

fn caveat(fold: &DevicesFold, devices: &[Device]) -> Option<Caveat> {
    let stays = fold.plan.stays;
    let chosen = || stays.workloads.iter().cloned().flatten();
    if stays.workloads.is_empty() {
        if fold.has_undated_rows {
            return Some(Caveat::NoDates);
        }
        let has_util = devices.iter().any(|gpu| gpu.usage.util_pct.get().is_some());
        return if has_util { None } else { Some(Caveat::NoUtilization) };
    }
    let is_long = |position: usize| {
        let stay = &stays.all[position];
        stay.periods().millis() >= LOADING + LEAST_JUDGED
    };
    let has_load = |position: usize| {
        let stay = &stays.all[position];
        let of_gpu = fold.readings.get(&position).and_then(|readings| readings.util_pct.get());
        of_gpu.is_some() || stay.knows_idleness || stay.held.is_empty()
    };
    if !chosen().any(is_long) {
        Some(Caveat::TooShort)
    } else if !chosen().any(has_load) {
        Some(Caveat::NoUtilization)
    } else {
        None
    }
}

fn span(fold: &DevicesFold, devices: &[Device]) -> Option<Period> {
    let mut spans: Vec<_> = fold.plan.presence.iter().map(Periods::span).collect();
    if fold.plan.scope != Scope::Processes {
        for gpu in devices {
            spans.extend([gpu.covered.span(), gpu.down.span()]);
        }
    }
    spans.into_iter().flatten().reduce(Period::joined)
}

fn gpu_uses(fold: &DevicesFold, devices: Vec<Device>) -> Vec<GpuUse> {
    let mut uses = Vec::new();
    for (position, device) in devices.into_iter().enumerate() {
        let mut usage = GpuUse { id: fold.plan.stays.gpus.all[position].clone(), ..device.usage };
        let (presence, has_readings) = (
            &fold.plan.presence[position],
            usage.seconds.is_some() || usage.util_pct.get().is_some(),
        );
        match presence.span() {
            Some(span) if fold.plan.scope == Scope::Processes || !has_readings => {
                usage.seconds = Some(presence.seconds());
                take_own_figures(fold, position, span, &mut usage);
            }
            None if fold.plan.scope == Scope::Processes || !device.has_rows => continue,
            _ => {}
        }
        uses.push(usage);
    }
    uses.sort_by(|a, b| a.id.cmp(&b.id));
    uses
}

/// Puts the chosen processes' memory and energy in place of the whole GPU's.
fn take_own_figures(fold: &DevicesFold, gpu: usize, span: Period, usage: &mut GpuUse) {
    let (stays, mut instance_mib) = (fold.plan.stays, None);
    (usage.peak_memory_mib, usage.energy_j) = (stays.peaks[gpu].at_least_mib, None);
    for position in stays.touching(gpu, span).into_iter().filter(|it| stays.all[*it].is_chosen) {
        let stay = &stays.all[position];
        accumulate(&mut usage.energy_j, stay.energy_j);
        if let (false, Some(readings)) = (stay.mig_uuid.is_empty(), fold.readings.get(&position)) {
            raise(&mut instance_mib, readings.memory_total_mib);
        }
    }
    usage.memory_total_mib = instance_mib.or(usage.memory_total_mib);
}
