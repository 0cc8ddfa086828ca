//! Puts the figures of both folds to the rules, and gathers what they find.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::mem;
use std::sync::Arc;

use super::attribution::{self, AttributedAlarms};
use super::devices::DevicesFold;
use super::explanation::{Caveat, Explanation, Scope};
use super::failing::failing;
use super::finding::{Finding, FindingKind, Neighbour};
use super::gpu_list::GpuId;
use super::gpu_use::GpuUse;
use super::history::{self, EventHistory};
use super::memory::raise;
use super::readings::Readings;
use super::rules::{self, Case, LEAST_JUDGED, Sharer};
use super::tenancy::{LOADING, Tenancy};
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
    let mut all = Explanation::new(plan.scope, subject);
    fold.events.sort_by(|a, b| (a.timestamp, &a.host).cmp(&(b.timestamp, &b.host)));
    let ids: Vec<_> = fold.gpus.gpus.iter().map(|gpu| Arc::new(gpu.id.clone())).collect();
    let history = history.in_time_order();
    let events = if plan.scope == Scope::Review { &fold.events } else { &history };
    history::note_crashes(&mut fold.gpus, events);
    let mut alarms = attribution::alarms(plan.holders, &fold.gpus, &fold.events);
    for problem in history::health_problems(&fold.gpus, &history) {
        alarms.add_standing(plan.holders, &problem);
    }
    judge_workloads(&fold, &ids, &alarms, &mut all);
    if plan.scope != Scope::Processes {
        let unheld = judge_unheld_time(&fold, &ids, &alarms, asked, &all.findings);
        all.findings.extend(unheld);
        all.failing = failing(&ids, &alarms.by_gpu, &all.findings);
    }
    rank(&mut all.findings, plan.scope);
    all.workloads = plan.holders.workloads.len();
    all.caveat = caveat(&fold);
    all.span = span(&fold);
    all.gpus = gpu_uses(&mut fold);
    all.events = fold.events;
    all
}

fn judge_workloads(
    fold: &DevicesFold,
    ids: &[Arc<GpuId>],
    alarms: &AttributedAlarms,
    all: &mut Explanation,
) {
    let (holders, no_readings) = (fold.plan.holders, Readings::default());
    let company = attribution::company(holders);
    let case = |position: usize| {
        let tenancy: &Tenancy = &holders.tenancies[position];
        let sharers = company.get(&position).into_iter().flatten();
        Case {
            tenancy,
            after_loading: &fold.plan.after_loading[position],
            readings: fold.readings.get(&position).map_or(&no_readings, Box::as_ref),
            gpu: &ids[tenancy.gpu],
            device: &fold.gpus.gpus[tenancy.gpu].value,
            alarms: alarms.by_tenancy.get(&position).map_or(&[], Vec::as_slice),
            sharers: sharers
                .map(|(other, together)| Sharer { tenancy: &holders.tenancies[*other], together })
                .collect(),
        }
    };
    let mut neighbours = BTreeMap::new();
    for team in &fold.plan.teams {
        let mut cases: Vec<_> = team.iter().copied().map(case).collect();
        all.findings.extend(rules::findings(&cases));
        cases.retain(|case| case.tenancy.is_chosen);
        for neighbour in cases.iter().flat_map(|case| neighbours_to_list(case, all.scope)) {
            let key = (neighbour.gpu.clone(), neighbour.workload.key.clone());
            let known = neighbours.entry(key).or_insert_with(|| neighbour.clone());
            known.when = known.when.joined(neighbour.when);
        }
    }
    all.neighbours = neighbours.into_values().collect();
}

fn neighbours_to_list(case: &Case, scope: Scope) -> Vec<Neighbour> {
    let (own, mut listed) = (&case.tenancy.workload, Vec::new());
    if scope == Scope::Place && !own.is_nameless() && !case.tenancy.held.is_empty() {
        listed
            .push(case.neighbour(&Sharer { tenancy: case.tenancy, together: &case.tenancy.held }));
    }
    for sharer in &case.sharers {
        let other = &sharer.tenancy.workload;
        let is_listed = match scope {
            Scope::Processes => !sharer.tenancy.is_chosen && own.key != other.key,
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
    fold: &DevicesFold,
    ids: &[Arc<GpuId>],
    alarms: &AttributedAlarms,
    asked: Option<Period>,
    of_workloads: &[Finding],
) -> Vec<Finding> {
    let mut holes_told: BTreeMap<&GpuId, Periods> = BTreeMap::new();
    for finding in of_workloads.iter().filter(|finding| finding.kind() == FindingKind::NoData) {
        holes_told.entry(&finding.gpu).or_default().add(finding.when.unwrap_or_default());
    }
    let (no_one, never, mut findings) = (Tenancy::default(), Periods::default(), Vec::new());
    for (position, gpu) in ids.iter().enumerate() {
        let device = &fold.gpus.gpus[position].value;
        let case = Case {
            tenancy: &no_one,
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
        if let (Some(asked), Scope::Place) = (asked, fold.plan.scope) {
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

fn caveat(fold: &DevicesFold) -> Option<Caveat> {
    let holders = fold.plan.holders;
    let chosen = || holders.workloads.iter().cloned().flatten();
    if holders.workloads.is_empty() {
        if fold.has_undated_rows {
            return Some(Caveat::NoDates);
        }
        let has_util = fold.gpus.gpus.iter().any(|gpu| gpu.value.usage.util_pct.get().is_some());
        return if has_util { None } else { Some(Caveat::NoUtilization) };
    }
    let is_long = |position: usize| {
        let tenancy = &holders.tenancies[position];
        tenancy.presence().millis() >= LOADING + LEAST_JUDGED
    };
    let has_load = |position: usize| {
        let tenancy = &holders.tenancies[position];
        let of_gpu = fold.readings.get(&position).and_then(|readings| readings.util_pct.get());
        of_gpu.is_some() || tenancy.knows_idleness || tenancy.held.is_empty()
    };
    if !chosen().any(is_long) {
        Some(Caveat::TooShort)
    } else if !chosen().any(has_load) {
        Some(Caveat::NoUtilization)
    } else {
        None
    }
}

fn span(fold: &DevicesFold) -> Option<Period> {
    let mut spans: Vec<_> = fold.plan.presence.iter().map(Periods::span).collect();
    if fold.plan.scope != Scope::Processes {
        for gpu in &fold.gpus.gpus {
            spans.extend([gpu.value.covered.span(), gpu.value.down.span()]);
        }
    }
    spans.into_iter().flatten().reduce(Period::joined)
}

fn gpu_uses(fold: &mut DevicesFold) -> Vec<GpuUse> {
    let mut uses = Vec::new();
    for position in 0..fold.gpus.gpus.len() {
        let listed = &mut fold.gpus.gpus[position];
        let mut usage = GpuUse { id: listed.id.clone(), ..mem::take(&mut listed.value.usage) };
        let presence = fold.plan.presence.get(position).filter(|presence| !presence.is_empty());
        let has_readings = usage.seconds.is_some() || usage.util_pct.get().is_some();
        match presence {
            Some(presence) if fold.plan.scope == Scope::Processes || !has_readings => {
                usage.seconds = Some(presence.seconds());
                take_own_figures(fold, position, &mut usage);
            }
            None if fold.plan.scope == Scope::Processes => continue,
            _ => {}
        }
        uses.push(usage);
    }
    uses.sort_by(|a, b| a.id.cmp(&b.id));
    uses
}

/// Puts the chosen processes' memory and energy in place of the whole GPU's.
fn take_own_figures(fold: &DevicesFold, gpu: usize, usage: &mut GpuUse) {
    let holders = fold.plan.holders;
    let mut instance_mib = None;
    (usage.peak_memory_mib, usage.energy_j) = (holders.gpus.gpus[gpu].value.at_least_mib, None);
    for &(_, position) in holders.on_gpu(gpu) {
        let tenancy = &holders.tenancies[position];
        if !tenancy.is_chosen {
            continue;
        }
        accumulate(&mut usage.energy_j, tenancy.energy_j);
        if let (false, Some(readings)) = (tenancy.mig_uuid.is_empty(), fold.readings.get(&position))
        {
            raise(&mut instance_mib, readings.memory_total_mib);
        }
    }
    usage.memory_total_mib = instance_mib.or(usage.memory_total_mib);
}
