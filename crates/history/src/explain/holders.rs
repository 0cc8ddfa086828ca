//! Sorts the rows of `processes` and `reservations` into tenancies.

use std::collections::hash_map::Entry;
use std::ops::Range;
use std::sync::Arc;

use foldhash::{HashMap, HashSet};

use super::gpu_list::GpuList;
use super::memory::PeakTogether;
use super::tenancy::{Tenancy, Workload, best_name};
use crate::filter::Filter;
use crate::fold::{ColumnSet, Fold};
use model::periods::{Period, Periods};
use model::rows::{AnyRow, GpuRow, Place, ProcessRow, ReservationRow, Row};

/// Where no processes are listed, a GPU counts as held from this much memory or utilization. A
/// desktop's display stays below both.
const IN_USE_MIB: f64 = 2048.0;
const IN_USE_UTIL_PCT: f64 = 25.0;

/// The kernel's name for the MPS server, which works only for its clients.
const MPS_SERVER: &str = "nvidia-cuda-mps";

pub const GPU_NAMING_COLUMNS: [&str; 3] = ["host", "gpu_index", "gpu_uuid"];

pub struct HoldersFold<'a> {
    asked: &'a Filter,
    lists_processes: bool,
    /// What [`Self::scattered`] gave after the first reading, if this is the second.
    scattered: &'a Periods,
    /// With the peak memory of all the chosen processes on each.
    gpus: GpuList<PeakTogether>,
    tenancies: HashMap<Box<[u8]>, Box<Tenancy>>,
    /// One copy of each name, for all the tenancies that have it.
    names: HashSet<Arc<str>>,
    key: Vec<u8>,
    has_undated_rows: bool,
}

pub struct Holders {
    /// They are left out, since nothing says what their GPU did then.
    pub has_undated_rows: bool,
    pub gpus: GpuList<PeakTogether>,
    /// Those of one workload are together.
    #[allow(clippy::vec_box, reason = "unboxing them would hold each twice for a while")]
    pub tenancies: Vec<Box<Tenancy>>,
    /// The tenancies of each chosen workload.
    pub workloads: Vec<Range<usize>>,
    /// By GPU: the span and the position of each tenancy, earliest first.
    by_gpu: Vec<Vec<(Period, usize)>>,
}

impl Holders {
    /// As the logs spell them.
    pub fn chosen_jobs_and_pods(&self) -> Vec<&str> {
        let chosen = self.workloads.iter().map(|range| &self.tenancies[range.start].workload);
        chosen.flat_map(|workload| [&*workload.job, &*workload.pod]).collect()
    }

    pub fn on_gpu(&self, gpu: usize) -> &[(Period, usize)] {
        self.by_gpu.get(gpu).map_or(&[], Vec::as_slice)
    }
}

/// What a row says of whose it is.
#[derive(Default)]
struct Owner<'a> {
    is_chosen: bool,
    mig_uuid: &'a str,
    user: &'a str,
    job: &'a str,
    pod: &'a str,
    pod_name: &'a str,
    pid: Option<i64>,
    process_id: &'a str,
    process_name: &'a str,
}

impl Owner<'_> {
    fn push_workload_key(&self, host: &str, key: &mut Vec<u8>) {
        if !self.job.is_empty() {
            key.extend_from_slice(self.job.as_bytes());
        } else if !self.pod.is_empty() {
            key.extend_from_slice(self.pod.as_bytes());
        } else {
            let mut digits = itoa::Buffer::new();
            for part in [host, digits.format(self.pid.unwrap_or(-1)), self.process_id, self.user] {
                key.extend_from_slice(part.as_bytes());
                key.push(0);
            }
        }
    }
}

impl<'a> HoldersFold<'a> {
    /// Unless the logs list processes, a GPU's own readings tell when it was held.
    pub fn new(asked: &'a Filter, lists_processes: bool, scattered: &'a Periods) -> Self {
        let (gpus, tenancies, names, key, has_undated_rows) = Default::default();
        Self { asked, lists_processes, scattered, gpus, tenancies, names, key, has_undated_rows }
    }

    /// The intervals whose rows lay apart. If there are any, the peaks take a second reading.
    pub fn scattered(&self) -> Periods {
        let of_gpus = self.gpus.gpus.iter().map(|gpu| &gpu.value);
        let mut scattered = Periods::default();
        for peak in self.tenancies.values().map(|tenancy| &tenancy.peak).chain(of_gpus) {
            scattered.add_all(&peak.scattered);
        }
        scattered
    }

    pub fn finish(self) -> Holders {
        let mut tenancies: Vec<_> = self.tenancies.into_values().collect();
        tenancies.iter_mut().for_each(|tenancy| tenancy.place_partial_reservations());
        let gpu_of = |tenancy: &Tenancy| &self.gpus.gpus[tenancy.gpu].id;
        tenancies.sort_by(|a, b| {
            let one = (&a.workload.key, a.is_chosen, gpu_of(a), &a.mig_uuid);
            one.cmp(&(&b.workload.key, b.is_chosen, gpu_of(b), &b.mig_uuid))
        });
        let (mut workloads, mut first) = (Vec::new(), 0);
        let are_one = |a: &Tenancy, b: &Tenancy| {
            (&a.workload.key, a.is_chosen) == (&b.workload.key, b.is_chosen)
        };
        for group in tenancies.chunk_by_mut(|a, b| are_one(a, b)) {
            let users = group.iter().map(|tenancy| &tenancy.workload.user);
            let user = users.reduce(best_name).cloned().unwrap_or_default();
            group.iter_mut().for_each(|tenancy| tenancy.workload.user = user.clone());
            if group[0].is_chosen {
                workloads.push(first..first + group.len());
            }
            first += group.len();
        }
        let mut by_gpu = vec![Vec::new(); self.gpus.gpus.len()];
        for (position, tenancy) in tenancies.iter().enumerate() {
            by_gpu[tenancy.gpu].push((tenancy.span(), position));
        }
        by_gpu.iter_mut().for_each(|spans| spans.sort_by_key(|(span, _)| span.start));
        Holders {
            has_undated_rows: self.has_undated_rows,
            gpus: self.gpus,
            tenancies,
            workloads,
            by_gpu,
        }
    }

    fn add_process(&mut self, row: &ProcessRow, place: Place<'_>, interval: Period) {
        let is_scheduled = !row.job.is_empty() || !row.pod.is_empty();
        let is_display = row.kind == "graphics" && (!is_scheduled || row.gpu_time_s == Some(0.0));
        if is_display || row.process_name.starts_with(MPS_SERVER) {
            return;
        }
        let owner = Owner {
            is_chosen: is_chosen(self.asked, row),
            mig_uuid: &row.mig_uuid,
            user: &row.user,
            job: &row.job,
            pod: &row.pod,
            pid: row.pid,
            process_id: &row.process_id,
            process_name: &row.process_name,
            ..Owner::default()
        };
        let is_scattered = self.scattered.meet(interval);
        let gpu = self.change(place, &owner, |it| it.add_process(row, interval, is_scattered));
        if owner.is_chosen {
            self.gpus.gpus[gpu].value.add(row, interval, is_scattered);
        }
    }

    fn add_reservation(&mut self, row: &ReservationRow, place: Place<'_>, interval: Period) {
        if row.job.is_empty() && row.pod.is_empty() {
            return;
        }
        let owner = Owner {
            is_chosen: is_chosen(self.asked, row),
            mig_uuid: &row.mig_uuid,
            user: &row.owner,
            job: &row.job,
            pod: &row.pod,
            pod_name: &row.pod_name,
            ..Owner::default()
        };
        self.change(place, &owner, |tenancy| tenancy.add_reservation(row, interval));
    }

    fn add_gpu(&mut self, row: &GpuRow, place: Place<'_>, interval: Period) {
        let is_loaded =
            row.memory_used_mib >= Some(IN_USE_MIB) || row.gpu_util_pct >= Some(IN_USE_UTIL_PCT);
        if is_loaded && row.process_count != Some(0) {
            let owner = Owner { is_chosen: !self.asked.picks_processes(), ..Owner::default() };
            self.change(place, &owner, |tenancy| tenancy.add_gpu_in_use(row, interval));
        }
    }

    /// Finds or starts the owner's tenancy. Returns the position of its GPU.
    #[inline]
    fn change(&mut self, place: Place<'_>, owner: &Owner, add: impl FnOnce(&mut Tenancy)) -> usize {
        let gpu = self.gpus.position(place);
        start_key(&mut self.key, gpu, owner.is_chosen, owner.mig_uuid);
        let workload_key_start = self.key.len();
        owner.push_workload_key(place.host, &mut self.key);
        let names = &mut self.names;
        let tenancy = match self.tenancies.get_mut(self.key.as_slice()) {
            Some(tenancy) => tenancy,
            None => {
                let workload = Workload {
                    key: shared(names, &String::from_utf8_lossy(&self.key[workload_key_start..])),
                    job: shared(names, owner.job),
                    pod: shared(names, owner.pod),
                    ..Workload::default()
                };
                let (is_chosen, mig_uuid) = (owner.is_chosen, shared(names, owner.mig_uuid));
                let new = Tenancy { workload, is_chosen, gpu, mig_uuid, ..Tenancy::default() };
                self.tenancies.entry(self.key.as_slice().into()).or_insert(Box::new(new))
            }
        };
        let workload = &mut tenancy.workload;
        if *workload.user != *owner.user {
            workload.user = best_name(&workload.user, &shared(names, owner.user)).clone();
        }
        if workload.pod_name.is_empty() && !owner.pod_name.is_empty() {
            workload.pod_name = shared(names, owner.pod_name);
        }
        if owner.pid.is_some() && (workload.pid.is_none() || owner.pid < workload.pid) {
            (workload.pid, workload.process_name) = (owner.pid, shared(names, owner.process_name));
        }
        add(tenancy);
        gpu
    }
}

/// Whether the row is what was asked about, rather than its surroundings.
#[inline]
pub fn is_chosen<R: Row>(asked: &Filter, row: &R) -> bool {
    if !asked.picks_processes() {
        return true;
    }
    let place = row.as_any().place();
    let index = place.gpu_index.and_then(|index| u32::try_from(index).ok());
    asked.processes.accepts(row) && asked.gpus.accept(|gpu| gpu.matches(index, place.gpu_uuid))
}

/// All of a tenancy's key but its workload's.
#[inline]
fn start_key(key: &mut Vec<u8>, gpu: usize, is_chosen: bool, mig_uuid: &str) {
    key.clear();
    key.extend_from_slice(&(gpu as u32).to_le_bytes());
    key.extend_from_slice(mig_uuid.as_bytes());
    key.push(u8::from(is_chosen));
}

fn shared(names: &mut HashSet<Arc<str>>, name: &str) -> Arc<str> {
    if let Some(known) = names.get(name) {
        return known.clone();
    }
    let new: Arc<str> = name.into();
    names.insert(new.clone());
    new
}

impl Fold for HoldersFold<'_> {
    fn wanted(&self) -> ColumnSet {
        let mut wanted = ColumnSet::default()
            .with::<ProcessRow>(&GPU_NAMING_COLUMNS)
            .with::<ProcessRow>(&["mig_uuid", "user", "job", "pod", "pid", "process_id"])
            .with::<ProcessRow>(&["process_name", "kind", "running", "duration_s", "gpu_time_s"])
            .with::<ProcessRow>(&["idle_time_s", "sm_util_pct", "energy_j"])
            .with::<ProcessRow>(&["gpu_memory_mib", "gpu_memory_max_mib"])
            .with::<ReservationRow>(&GPU_NAMING_COLUMNS)
            .with::<ReservationRow>(&["mig_uuid", "owner", "job", "pod", "pod_name"])
            .with::<ReservationRow>(&["duration_s", "reserved_time_s", "unused_time_s"])
            .with_those(|_, column| self.asked.processes.needs(column));
        if !self.lists_processes {
            wanted = wanted
                .with::<GpuRow>(&GPU_NAMING_COLUMNS)
                .with::<GpuRow>(&["duration_s", "process_count", "gpu_util_pct"])
                .with::<GpuRow>(&["memory_used_mib", "memory_used_max_mib"]);
        }
        wanted
    }

    fn add(&mut self, row: AnyRow<'_>) {
        let place = row.place();
        let Some(interval) = Period::of(place) else {
            self.has_undated_rows = true;
            return;
        };
        match row {
            AnyRow::Process(row) => self.add_process(row, place, interval),
            AnyRow::Reservation(row) => self.add_reservation(row, place, interval),
            AnyRow::Gpu(row) => self.add_gpu(row, place, interval),
            _ => {}
        }
    }

    fn merge(&mut self, other: Self) {
        self.has_undated_rows |= other.has_undated_rows;
        let positions = self.gpus.merge(other.gpus, |ours, theirs| ours.merge(&theirs));
        for mut tenancy in other.tenancies.into_values() {
            tenancy.gpu = positions[tenancy.gpu];
            start_key(&mut self.key, tenancy.gpu, tenancy.is_chosen, &tenancy.mig_uuid);
            self.key.extend_from_slice(tenancy.workload.key.as_bytes());
            match self.tenancies.entry(self.key.as_slice().into()) {
                Entry::Occupied(mut known) => known.get_mut().merge(&tenancy),
                Entry::Vacant(free) => {
                    free.insert(tenancy);
                }
            }
        }
    }
}
