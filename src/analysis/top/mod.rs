//! Polls into what `top` shows: who is on each GPU now, and which GPUs are free. [`logged`] makes the
//! same from rows.

mod free;
mod host;
pub mod logged;
pub mod snapshot;

use std::collections::BTreeMap;
use std::time::Duration;

use self::free::Holder;
use self::host::HostPast;
use self::snapshot::{
    DeviceUse, GpuSnapshot, InstanceSnapshot, ProcessSnapshot, ReservedBy, Snapshot,
};
use super::shares::Share;
use super::step::Step;
use model::activity::{ActivitySpan, Load};
use model::poll::Poll;
use model::reading::{GpuProcess, GpuReading, InstanceId, Kinds, Memory, MigInstance, Sample};
use model::rows::GpuRow;
use model::state::GpuUsage;
use model::text::known;
use model::units::Bytes;

pub const LONGEST_HISTORY: usize = 30;
/// A span takes a second, so not every poll ends one. An older one says nothing of now.
const STALE_SPAN: Duration = Duration::from_secs(3);
pub struct Top {
    host: String,
    gpus: BTreeMap<u32, GpuPast>,
    host_past: HostPast,
}

/// What earlier polls of one GPU add to the latest. Whatever that does not list is forgotten.
#[derive(Default)]
struct GpuPast {
    whole: DevicePast,
    instances: BTreeMap<(InstanceId, String), DevicePast>,
    /// By the process's serial.
    processes: BTreeMap<(u64, Option<InstanceId>), ProcessPast>,
}

#[derive(Default)]
struct DevicePast {
    history: Vec<Option<u32>>,
    /// With the time at which it ended.
    span: Option<(ActivitySpan, Duration)>,
}

#[derive(Default)]
struct ProcessPast {
    idle_s: Option<f64>,
    has_worked: bool,
}

impl Top {
    pub fn new(host: String) -> Self {
        Self { host, gpus: BTreeMap::new(), host_past: HostPast::default() }
    }

    pub fn add(&mut self, poll: &Poll, steps: &[Step]) -> Snapshot {
        let mut earlier = std::mem::take(&mut self.gpus);
        let mut gpus = Vec::new();
        for (gpu, step) in poll.gpus.iter().zip(steps) {
            let mut past = earlier.remove(&gpu.key).unwrap_or_default();
            gpus.push(past.add(poll, gpu, step));
            self.gpus.insert(gpu.key, past);
        }
        self.host_past.add(poll);
        for process in gpus.iter_mut().flat_map(|gpu| &mut gpu.processes) {
            process.run = self.host_past.run_of(poll, process.pid);
        }
        Snapshot {
            timestamp: poll.at.wall,
            host: self.host.clone(),
            machine: self.host_past.machine,
            gpus,
        }
    }
}

impl GpuPast {
    fn add(&mut self, poll: &Poll, gpu: &GpuReading, step: &Step) -> GpuSnapshot {
        let sample = gpu.sample();
        let mut listed: Vec<_> = gpu.processes().iter().zip(&step.shares).collect();
        listed.sort_by_key(|(entry, _)| std::cmp::Reverse(entry.memory));

        let mut device =
            DeviceUse { reserved_by: reserved_by(poll, gpu, ""), ..Default::default() };
        let mut instances = None;
        if let Some(sample) = sample {
            device.set_memory(sample.memory);
            device.gpu_util_pct = sample.gpu_util_pct;
            device.processes_unknown = may_hide_processes(poll, sample);
            device.free = device.is_free_with(&holders(gpu.processes().iter()));
            let span = step.activity.iter().find(|span| span.instance.is_none());
            device.sm_active_pct = self.whole.load_pct(span, poll, Load::SmActive);
            instances = self.add_instances(poll, gpu, step, &listed);
        }
        device.history = self.whole.add_to_history(device.gpu_util_pct);

        let mut earlier = std::mem::take(&mut self.processes);
        let mut processes = Vec::new();
        for (entry, share) in listed {
            let key = (poll.processes.get(&entry.pid).map_or(0, |it| it.serial), entry.instance);
            let mut past = earlier.remove(&key).unwrap_or_default();
            past.add(share, step.seconds);
            processes.push(process(poll, gpu, entry, share, &past));
            self.processes.insert(key, past);
        }
        GpuSnapshot {
            gpu_index: gpu.own_index(),
            gpu_uuid: known(&gpu.identity.uuid),
            gpu_name: known(&gpu.identity.name),
            status: gpu.status(),
            device,
            usage: None,
            power_w: sample.and_then(|sample| sample.power_w),
            temperature_c: sample.and_then(|sample| sample.temperature_c),
            throttling: step.throttling,
            spinning_s: step.spinning_s.filter(|_| step.is_spinning).map(f64::floor),
            may_have_spun_longer: false,
            processes,
            instances,
        }
    }

    fn add_instances(
        &mut self,
        poll: &Poll,
        gpu: &GpuReading,
        step: &Step,
        listed: &[(&GpuProcess, &Share)],
    ) -> Option<Vec<InstanceSnapshot>> {
        let mut earlier = std::mem::take(&mut self.instances);
        let mut snapshots = Vec::new();
        for instance in gpu.sample()?.instances.as_ref()? {
            let key = (instance.id, instance.uuid.clone());
            let mut past = earlier.remove(&key).unwrap_or_default();
            let is_in_it = |position: &usize| listed[*position].0.instance == Some(instance.id);
            snapshots.push(InstanceSnapshot {
                mig_uuid: known(&instance.uuid),
                profile: known(&instance.profile),
                gpu_instance: instance.id.gpu_instance,
                compute_instance: instance.id.compute_instance,
                device: instance_use(poll, gpu, step, instance, &mut past),
                process_positions: (0..listed.len()).filter(is_in_it).collect(),
            });
            self.instances.insert(key, past);
        }
        Some(snapshots)
    }
}

fn instance_use(
    poll: &Poll,
    gpu: &GpuReading,
    step: &Step,
    instance: &MigInstance,
    past: &mut DevicePast,
) -> DeviceUse {
    let reserved_by = reserved_by(poll, gpu, &instance.uuid);
    let mut device = DeviceUse { reserved_by, ..DeviceUse::default() };
    device.set_memory(instance.memory);
    // Compute instances share their GPU instance's memory and figures.
    let id = instance.id.gpu_instance;
    let sharers = gpu.processes().iter();
    let sharers = sharers.filter(|entry| entry.instance.is_some_and(|it| it.gpu_instance == id));
    let is_own = |span: &&ActivitySpan| span.instance.as_ref().is_some_and(|it| it.id == id);
    let span = step.activity.iter().find(is_own);
    device.gpu_util_pct = past.load_pct(span, poll, Load::Active).map(|pct| pct.round() as u32);
    let is_any_unplaced = gpu.processes().iter().any(|entry| entry.instance.is_none());
    device.processes_unknown = !instance.list_complete
        || is_any_unplaced
        || device.has_hidden_holder(&holders(sharers), poll.lists_own_namespace_only);
    let own = gpu.processes().iter().filter(|entry| entry.instance == Some(instance.id));
    device.free = device.is_free_with(&holders(own));
    device.sm_active_pct = past.load_pct(span, poll, Load::SmActive);
    device.history = past.add_to_history(device.gpu_util_pct);
    device
}

impl DeviceUse {
    fn set_memory(&mut self, memory: Option<Memory>) {
        let Some(Memory { used, reserved, total }) = memory else { return };
        let taken = used.saturating_add(reserved.unwrap_or_default());
        self.memory_used_mib = Some(used.mib());
        self.memory_free_mib = total.checked_sub(taken).map(Bytes::mib);
        self.memory_total_mib = Some(total.mib());
    }
}

/// What a GPU was doing in its `row`, which `poll` closes.
pub fn usage_of(poll: &Poll, gpu: &GpuReading, row: &GpuRow) -> Option<GpuUsage> {
    let sample = gpu.sample()?;
    let holders = holders(sample.processes.entries.iter());
    let is_used = may_hide_processes(poll, sample) || holders.iter().any(|it| it.computes);
    let is_reserved = poll.reservations.of_gpu(gpu.key).next().is_some();
    let video_pct = row.encoder_util_pct.unwrap_or(0.0).max(row.decoder_util_pct.unwrap_or(0.0));
    Some(free::usage(is_used, is_reserved, row.gpu_util_pct, video_pct))
}

fn holders<'a>(entries: impl Iterator<Item = &'a GpuProcess>) -> Vec<Holder> {
    let holder = |entry: &GpuProcess| Holder {
        computes: entry.kinds != Kinds::GRAPHICS,
        memory_mib: entry.memory.map(Bytes::mib),
    };
    entries.map(holder).collect()
}

fn may_hide_processes(poll: &Poll, sample: &Sample) -> bool {
    let mut device = DeviceUse { gpu_util_pct: sample.gpu_util_pct, ..DeviceUse::default() };
    device.set_memory(sample.memory);
    let listed = holders(sample.processes.entries.iter());
    !sample.processes.complete || device.has_hidden_holder(&listed, poll.lists_own_namespace_only)
}

fn reserved_by(poll: &Poll, gpu: &GpuReading, mig_uuid: &str) -> Vec<ReservedBy> {
    let mut holders = Vec::new();
    for reservation in poll.reservations.covering(gpu.key, mig_uuid) {
        let holder = &reservation.holder;
        let (job, pod) = (known(&holder.job), known(&holder.pod));
        let holder = ReservedBy { user: holder.user_label(), job, pod };
        if !holders.contains(&holder) {
            holders.push(holder);
        }
    }
    holders
}

impl DevicePast {
    /// From the span that ended at this poll, else from one that ended just before.
    fn load_pct(&mut self, ended: Option<&ActivitySpan>, poll: &Poll, load: Load) -> Option<f64> {
        if let Some(span) = ended {
            self.span = Some((span.clone(), poll.at.steady));
        }
        let (span, ended_at) = self.span.as_ref()?;
        if poll.at.steady > *ended_at + STALE_SPAN {
            return None;
        }
        span.pct(load)
    }

    fn add_to_history(&mut self, util_pct: Option<u32>) -> Vec<Option<u32>> {
        if self.history.len() == LONGEST_HISTORY {
            self.history.remove(0);
        }
        self.history.push(util_pct);
        self.history.clone()
    }
}

impl ProcessPast {
    fn rounded_idle_s(&self) -> Option<f64> {
        self.idle_s.map(|seconds| (seconds * 1000.0).round() / 1000.0)
    }

    fn add(&mut self, share: &Share, seconds: f64) {
        match (share.gpu_time_s, share.idle_time_s) {
            (_, Some(idle_s)) if idle_s > 0.0 => *self.idle_s.get_or_insert(0.0) += seconds,
            (Some(charged_s), Some(_)) if charged_s > 0.0 => {
                // On a busy GPU, it takes seconds to tell whether one without credit is idle.
                self.has_worked |= share.sm_pct != Some(0.0);
                self.idle_s = if self.has_worked { Some(0.0) } else { None };
            }
            _ => *self = Self::default(),
        }
    }
}

fn process(
    poll: &Poll,
    gpu: &GpuReading,
    entry: &GpuProcess,
    share: &Share,
    past: &ProcessPast,
) -> ProcessSnapshot {
    let owner = poll.processes.get(&entry.pid).map(|it| it.owner.clone()).unwrap_or_default();
    let instance = gpu.sample().and_then(|sample| sample.instance(entry.instance));
    ProcessSnapshot {
        pid: entry.pid,
        user: owner.uid.map(|_| owner.user_label()),
        job: known(&owner.placement.job),
        pod: known(&owner.placement.pod),
        name: known(&owner.name),
        command: known(&owner.command),
        kind: entry.kinds.name(),
        mig_uuid: instance.and_then(|instance| known(&instance.uuid)),
        age_s: owner.started.map(|started| (poll.at.wall - started).num_seconds().max(0) as f64),
        gpu_memory_mib: entry.memory.map(Bytes::mib),
        sm_util_pct: share.sm_pct,
        idle_s: past.rounded_idle_s(),
        may_be_idle_longer: !past.has_worked,
        run: Default::default(),
    }
}
