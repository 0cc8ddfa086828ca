//! One GPU's processes over an interval.

use std::sync::Arc;

use super::rounder::Rounder;
use super::work::{self, WorkFold};
use crate::analysis::step::Step;
use model::mean::{Mean, accumulate};
use model::poll::{Attribution, HostProcesses};
use model::reading::{InstanceId, Kinds, Sample};
use model::rows::{AnyRow, GpuRow, ProcessRow, Row};
use model::units::Bytes;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct ProcessKey {
    pid: u32,
    serial: u64,
    instance: Option<InstanceId>,
}

#[derive(Default)]
struct ProcessFold {
    owner: Option<Arc<Attribution>>,
    mig_uuid: String,
    kinds: Kinds,
    is_running: bool,
    seconds: f64,
    memory: Option<Bytes>,
    memory_max: Option<Bytes>,
    gpu_time_s: Option<f64>,
    work: WorkFold,
    rss_max: Option<Bytes>,
    cpu: Mean,
}

#[derive(Default)]
pub struct ProcessFolds {
    /// In order of key. There are few, and most polls add none.
    folds: Vec<(ProcessKey, ProcessFold)>,
    was_listed: bool,
    /// The time in this row since the driver last credited work.
    unsettled_s: f64,
    /// The latest, whose texts' memory the next one takes over.
    row: ProcessRow,
}

fn refill(earlier: &mut String, text: &str) -> String {
    text.clone_into(earlier);
    std::mem::take(earlier)
}

impl ProcessFolds {
    pub fn add(&mut self, sample: &Sample, step: &Step, owners: &HostProcesses) {
        if sample.processes.complete {
            self.was_listed = true;
            self.folds.iter_mut().for_each(|(_, fold)| fold.is_running = false);
        }
        self.folds.iter_mut().for_each(|(_, fold)| fold.work.begin_poll());
        for (entry, share) in sample.processes.entries.iter().zip(&step.shares) {
            let Some(process) = owners.get(&entry.pid) else { continue };
            let key =
                ProcessKey { pid: entry.pid, serial: process.serial, instance: entry.instance };
            let fold = self.fold(key, &process.owner.process_id);
            if fold.mig_uuid.is_empty()
                && let Some(instance) = sample.instance(entry.instance)
            {
                fold.mig_uuid.clone_from(&instance.uuid);
            }
            fold.owner = Some(Arc::clone(&process.owner));
            fold.kinds = fold.kinds.with(entry.kinds);
            fold.is_running = true;
            fold.seconds += step.seconds;
            fold.memory = entry.memory.or(fold.memory);
            fold.memory_max = fold.memory_max.max(entry.memory);
            accumulate(&mut fold.gpu_time_s, share.gpu_time_s);
            fold.work.add(share, step.seconds, sample.is_idle() != Some(true));
            fold.rss_max = fold.rss_max.max(process.usage.rss);
            fold.cpu.add(process.usage.cpu_pct, step.seconds);
        }
        for span in &step.activity {
            let Some(instance) = &span.instance else { continue };
            for (key, fold) in &mut self.folds {
                if key.instance.is_some_and(|id| id.gpu_instance == instance.id) {
                    fold.work.settle_idle_time(span.is_idle());
                }
            }
        }
        self.unsettled_s += step.seconds;
        if let Some(window) = sample.credit_window {
            let unsettled_s = std::mem::take(&mut self.unsettled_s);
            let is_within_row = window.as_secs_f64() <= unsettled_s + step.seconds / 2.0;
            let window_s = if is_within_row { Some(unsettled_s) } else { None };
            work::settle(&mut self.folds, |(_, fold)| &mut fold.work, window_s);
        }
    }

    fn fold(&mut self, key: ProcessKey, process_id: &str) -> &mut ProcessFold {
        if let Ok(position) = self.folds.binary_search_by_key(&key, |(key, _)| *key) {
            return &mut self.folds[position].1;
        }
        // One that left the GPU and has come back has a new serial, but must not get a second row.
        let is_itself = |(earlier, fold): &(ProcessKey, ProcessFold)| {
            earlier.instance == key.instance
                && fold.owner.as_ref().is_some_and(|owner| owner.process_id == process_id)
        };
        let first = self.folds.partition_point(|(other, _)| other.pid < key.pid);
        let mut same_pid = self.folds[first..].iter().take_while(|(other, _)| other.pid == key.pid);
        let fold = match same_pid.position(is_itself) {
            Some(position) => self.folds.remove(first + position).1,
            None => ProcessFold::default(),
        };
        let position = self.folds.partition_point(|(other, _)| *other < key);
        self.folds.insert(position, (key, fold));
        &mut self.folds[position].1
    }

    /// Distinct processes, if the list was ever read whole.
    pub fn count(&self) -> Option<i64> {
        let processes =
            self.folds.chunk_by(|(a, _), (b, _)| (a.pid, a.serial) == (b.pid, b.serial));
        self.was_listed.then(|| processes.count() as i64)
    }

    pub fn count_in(&self, mig_uuid: &str) -> i64 {
        self.folds.iter().filter(|(_, fold)| fold.mig_uuid == mig_uuid).count() as i64
    }

    pub fn emit_rows(&mut self, gpu: &GpuRow, emit: &mut impl FnMut(AnyRow<'_>)) {
        (self.was_listed, self.unsettled_s) = (false, 0.0);
        let (mut time, mut energy) =
            (Rounder::within(gpu.duration_s), Rounder::within(gpu.energy_j));
        for (key, fold) in self.folds.drain(..) {
            let owner = fold.owner.unwrap_or_default();
            let (placement, earlier) = (&owner.placement, &mut self.row);
            let gpu_time_s = time.round(fold.gpu_time_s);
            let idle_part = match (fold.work.idle_time_s, fold.gpu_time_s) {
                (Some(idle), Some(all)) if all > 0.0 => Some((idle / all).clamp(0.0, 1.0)),
                (Some(_), Some(_)) => Some(0.0),
                _ => None,
            };
            self.row = ProcessRow {
                timestamp: gpu.timestamp,
                interval_start: gpu.interval_start,
                host: refill(&mut earlier.host, &gpu.host),
                gpu_index: gpu.gpu_index,
                gpu_uuid: refill(&mut earlier.gpu_uuid, &gpu.gpu_uuid),
                mig_uuid: fold.mig_uuid,
                pid: Some(key.pid.into()),
                user: owner.user_label(),
                process_name: refill(&mut earlier.process_name, &owner.name),
                kind: refill(&mut earlier.kind, fold.kinds.name()),
                running: Some(fold.is_running.into()),
                duration_s: Some(fold.seconds),
                gpu_memory_mib: fold.memory.map(Bytes::mib),
                gpu_memory_max_mib: fold.memory_max.map(Bytes::mib),
                sm_util_pct: fold.work.sm_pct(),
                gpu_time_s,
                idle_time_s: gpu_time_s.and_then(|all| Some(all * idle_part?)),
                energy_j: energy.round(fold.work.energy_j),
                device_util_pct: gpu.gpu_util_pct,
                device_power_w: gpu.power_w,
                device_throttle_reasons: refill(
                    &mut earlier.device_throttle_reasons,
                    &gpu.throttle_reasons,
                ),
                rss_mib: fold.rss_max.map(Bytes::mib),
                cpu_pct: fold.cpu.get(),
                uid: owner.uid.map(i64::from),
                job: refill(&mut earlier.job, &placement.job),
                job_step: refill(&mut earlier.job_step, &placement.job_step),
                container: refill(&mut earlier.container, &placement.container),
                pod: refill(&mut earlier.pod, &placement.pod),
                unit: refill(&mut earlier.unit, &placement.unit),
                process_id: refill(&mut earlier.process_id, &owner.process_id),
                process_start: owner.started,
                command: refill(&mut earlier.command, &owner.command),
            };
            emit(self.row.as_any());
        }
    }
}
