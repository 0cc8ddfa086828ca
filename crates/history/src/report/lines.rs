//! Finishes a report's lines: what no process was charged for, and their order.

use std::cmp::Ordering;
use std::collections::HashMap;

use super::billing::billable;
use super::calendar_key::ordinal;
use super::exact::{SECONDS_PER_HOUR, Sum};
use super::groups::{Group, Groups};
use super::keys::label_of;
use super::labels::{Label, Labels};
use super::sums::{CommonSums, GpuSums, Sums};
use super::totals::{By, Figures, Line, NO_PROCESS, Totals};

/// Gives `totals` the GPUs' lines, each with what its processes and reservations add.
pub fn of_gpus(
    mut gpus: Groups<GpuSums>,
    holders: Groups<CommonSums>,
    all_holders: CommonSums,
    totals: &mut Totals,
) {
    let lists_processes = all_holders.samples > 0;
    totals.total = joined(&gpus.total(), &all_holders, lists_processes);
    for (key, holder) in holders.map {
        let Group { labels, sums, .. } = *holder;
        let (labels, gpu) = match gpus.map.remove(&key) {
            Some(gpu) => (gpu.labels, gpu.sums),
            None => (labels, GpuSums::default()),
        };
        let figures = joined(&gpu, &sums, lists_processes);
        totals.lines.push(Line { labels, figures, uncharged: false });
    }
    for gpu in gpus.map.into_values() {
        let figures = joined(&gpu.sums, &CommonSums::default(), lists_processes);
        totals.lines.push(Line { labels: gpu.labels, figures, uncharged: false });
    }
}

fn joined(gpus: &GpuSums, holders: &CommonSums, lists_processes: bool) -> Figures {
    let mut figures = gpus.figures();
    if holders.more.is_none() && !lists_processes {
        return figures;
    }
    let mut sums = holders.more();
    sums.billed = billable(&gpus.usage.more(), &sums);
    let mut more = sums.figures();
    more.held_hours = holders.seconds.hours();
    figures.idle_hours = holders.idle_seconds.hours();
    figures.undecided_hours = holders.undecided_seconds.hours();
    if lists_processes && (holders.samples == 0 || more.held_hours == Some(0.0)) {
        for none in [&mut more.held_hours, &mut more.peak_gpus_in_use, &mut figures.idle_hours] {
            none.get_or_insert(0.0);
        }
    }
    Figures { more: Some(Box::new(more)), ..figures }
}

/// Gives `totals` the lines of the processes and reservations. With `whole_gpus`, lines for the
/// rest of the GPUs' time and energy make their total the GPUs' own.
pub fn of_processes(
    holders: Groups<CommonSums>,
    mut total: CommonSums,
    gpus: &Groups<GpuSums>,
    whole_gpus: bool,
    totals: &mut Totals,
) {
    let lacks_energy = total.seconds.value() > Some(0.0) && total.joules.value().is_none();
    let mut charged: HashMap<Box<[u8]>, CommonSums> = HashMap::new();
    totals.lines.reserve_exact(holders.map.len() + gpus.map.len());
    for (key, mut group) in holders.map {
        let shared = &key[..group.shared_len];
        charged.entry(shared.into()).or_default().merge(&group.sums);
        if let Some(gpu) = gpus.map.get(shared) {
            group.labels.gpu_index = gpu.labels.gpu_index.or(group.labels.gpu_index);
            group.labels.set(Label::GpuName, gpu.labels.gpu_name());
        }
        totals.lines.push(group.into_line());
    }
    if !whole_gpus {
        totals.total = total.figures();
        return;
    }
    let mut all_uncharged = CommonSums::default();
    for (key, gpu) in &gpus.map {
        if let Some(rest) = rest_of(&gpu.sums.usage, &charged.remove(key).unwrap_or_default()) {
            let labels = uncharged_labels(gpu.labels.clone(), &gpus.keys.by);
            totals.lines.push(Line { labels, figures: rest.figures(), uncharged: true });
            all_uncharged.merge(&rest);
        }
    }
    total.merge(&all_uncharged);
    totals.warnings.extend(overcharged(&total, &gpus.total().usage));
    if lacks_energy && total.joules.value() > Some(0.0) {
        let warning = format!("these logs give no energy by process: {NO_PROCESS} has it all");
        totals.warnings.push(warning);
    }
    (totals.total, totals.uncharged) = (total.figures(), all_uncharged.figures());
}

/// `None` if the holders have it all.
fn rest_of(whole: &CommonSums, charged: &CommonSums) -> Option<CommonSums> {
    let mut rest = CommonSums {
        seconds: whole.seconds.less(charged.seconds),
        joules: whole.joules.less(charged.joules),
        has_intervals: whole.covers_time(),
        ..CommonSums::default()
    };
    let more = charged.more();
    if let Some(gpus) = &whole.more {
        rest.more_mut().billed = billable(gpus, &more).less(more.billed);
    }
    let is_left = |rest: Sum| rest.exceeds_rounding(charged.samples + more.reservation_rows);
    let is_any_left =
        [rest.seconds, rest.joules, rest.more().billed.seconds].into_iter().any(is_left);
    if is_any_left || charged.samples == 0 { Some(rest) } else { None }
}

fn uncharged_labels(mut labels: Labels, by: &[By]) -> Labels {
    for label in by.iter().copied().filter_map(label_of) {
        labels.set(label, NO_PROCESS);
    }
    if by.contains(&By::Process) {
        labels.set(Label::User, NO_PROCESS);
    }
    labels
}

fn overcharged(processes: &CommonSums, gpus: &CommonSums) -> Option<String> {
    let (charged, had) = (processes.seconds.value()?, gpus.seconds.value()?);
    if charged <= had * 1.0001 + 1.0 {
        return None;
    }
    Some(format!(
        "processes were charged {:.3} GPU-hours more than the GPUs' rows hold: some of those are \
         missing or damaged, so {NO_PROCESS} is too low",
        (charged - had) / SECONDS_PER_HOUR
    ))
}

/// By the keys in turn, except that the processes' keys at the end give way to the hours.
pub fn sort(lines: &mut [Line], by: &[By]) {
    let leading = by.iter().rposition(|by| !by.is_of_processes()).map_or(0, |last| last + 1);
    let by_keys = |keys: &[By], a: &Line, b: &Line| {
        let mut orders = keys.iter().map(|by| compare(*by, a, b));
        orders.find(|order| order.is_ne()).unwrap_or(Ordering::Equal)
    };
    let size = |Line { figures, .. }: &Line| {
        let billed = figures.more.as_ref().and_then(|more| more.billed_hours);
        (billed, figures.hours, figures.peak_memory_mib)
    };
    lines.sort_unstable_by(|a, b| {
        by_keys(&by[..leading], a, b)
            .then(a.uncharged.cmp(&b.uncharged))
            .then_with(|| size(b).partial_cmp(&size(a)).unwrap_or(Ordering::Equal))
            .then_with(|| by_keys(&by[leading..], a, b))
    });
}

fn compare(by: By, first: &Line, second: &Line) -> Ordering {
    let (a, b) = (&first.labels, &second.labels);
    let order = match by {
        By::Gpu => {
            (a.host(), a.gpu_index, a.gpu_uuid()).cmp(&(b.host(), b.gpu_index, b.gpu_uuid()))
        }
        By::Host => a.host().cmp(b.host()),
        By::Model => a.model().cmp(b.model()),
        By::Day | By::Week | By::Month | By::Weekday | By::Hour => {
            a.clock.map(|clock| ordinal(by, clock)).cmp(&b.clock.map(|clock| ordinal(by, clock)))
        }
        By::Account => a.account().cmp(b.account()),
        By::Partition => a.partition().cmp(b.partition()),
        By::User => a.user().cmp(b.user()),
        By::Job => (a.job().len(), a.job()).cmp(&(b.job().len(), b.job())),
        By::Container => a.container().cmp(b.container()),
        By::Pod => a.pod().cmp(b.pod()),
        By::Unit => a.unit().cmp(b.unit()),
        By::Process => {
            let theirs = (b.host(), b.pid, b.process_id(), b.user());
            (a.host(), a.pid, a.process_id(), a.user()).cmp(&theirs)
        }
    };
    if by.is_of_processes() { first.uncharged.cmp(&second.uncharged).then(order) } else { order }
}
