//! A host's latest rows into what `top` shows.

use chrono::{DateTime, Utc};

use super::free::{self, Holder};
use super::snapshot::{
    DeviceUse, GpuSnapshot, InstanceSnapshot, MachineUse, ProcessSnapshot, ReservedBy, RunUse,
    Snapshot,
};
use super::{LONGEST_HISTORY, ProcessPast};
use history::fleet::LatestRows;
use history::frames::pids_of;
use model::block::{Block, View};
use model::reading::{Kinds, Status};
use model::rows::{ActivityRow, GpuRow, HostRow, MigRow, ProcessRow, ReservationRow, RunRow};
use model::rules::spin::{self, ACTIVITY_HOLDS_FOR, Activity, Gauges, SpinMeter};
use model::run::RamSource;
use model::state::GpuUsage;
use model::text::known;
use model::throttle::Reasons;

/// A reservation that is short of its GPU's row by more than this began or ended in it.
const ROUNDING_S: f64 = 0.01;

type Time = Option<DateTime<Utc>>;

fn rows<R>(block: &Block) -> impl DoubleEndedIterator<Item = View<'_, R>> {
    (0..block.len).map(|at| block.row(at).typed())
}

/// The rows of `gpus` in its last interval.
pub fn last_rows(gpus: &Block) -> impl Iterator<Item = View<'_, GpuRow>> {
    let last = gpus.intervals().last().map(|(_, positions)| positions).unwrap_or_default();
    last.map(|at| gpus.row(at).typed())
}

pub fn status(row: View<'_, GpuRow>) -> Status {
    let all = [Status::Ok, Status::Stalled, Status::Lost];
    all.into_iter().find(|status| *status.name() == **row.status()).unwrap_or(Status::Error)
}

pub fn index(row: View<'_, GpuRow>) -> Option<u32> {
    row.gpu_index().and_then(|index| index.try_into().ok())
}

/// `None` if there are no rows.
pub fn snapshot(host: &str, all: &LatestRows) -> Option<Snapshot> {
    let timestamp = last_rows(&all.gpus).next()?.timestamp()?;
    let machine = rows::<HostRow>(&all.hosts).find(|row| row.timestamp() == Some(timestamp));
    Some(Snapshot {
        timestamp,
        host: host.to_owned(),
        machine: MachineUse {
            cpu_util_pct: machine.and_then(|row| row.cpu_util_pct()),
            ram_used_mib: machine.and_then(|row| row.ram_used_mib()),
            ram_total_mib: machine.and_then(|row| row.ram_total_mib()),
        },
        gpus: last_rows(&all.gpus).map(|row| GpuRows::of(all, row).snapshot()).collect(),
    })
}

/// One GPU's part of the rows.
struct GpuRows<'a> {
    all: &'a LatestRows,
    last: View<'a, GpuRow>,
    now: Time,
    gpus: Vec<View<'a, GpuRow>>,
    processes: Vec<View<'a, ProcessRow>>,
    activity: Vec<View<'a, ActivityRow>>,
    /// Those that were there at the end. The one with the most memory is first.
    running: Vec<View<'a, ProcessRow>>,
    reservations: Vec<View<'a, ReservationRow>>,
}

impl<'a> GpuRows<'a> {
    fn of(all: &'a LatestRows, last: View<'a, GpuRow>) -> Self {
        fn own<'a, R>(block: &'a Block, gpu: View<'_, GpuRow>) -> Vec<View<'a, R>> {
            let at = block.table.common();
            let is_own = |row: &View<'_, R>| {
                row.name_at(at.gpu_uuid) == gpu.gpu_uuid()
                    && (!gpu.gpu_uuid().is_empty()
                        || row.integer_at(at.gpu_index) == gpu.gpu_index())
            };
            rows(block)
                .filter(is_own)
                .filter(|row| row.time_at(at.end) <= gpu.timestamp())
                .collect()
        }
        let (now, processes) = (last.timestamp(), own::<ProcessRow>(&all.processes, last));
        let mut running = processes.clone();
        running.retain(|row| row.timestamp() == now && row.running() != Some(0));
        let memory = |row: &View<'_, ProcessRow>| row.gpu_memory_mib().unwrap_or(-1.0);
        running.sort_by(|a, b| memory(b).total_cmp(&memory(a)));

        let recent = own::<ReservationRow>(&all.reservations, last);
        let has_ended = |row: &View<'_, ReservationRow>| {
            let is_alike = |other: &View<'_, ReservationRow>| {
                (other.job(), other.pod(), other.mig_uuid())
                    == (row.job(), row.pod(), row.mig_uuid())
            };
            let was_there =
                recent.iter().any(|it| it.timestamp() == row.interval_start() && is_alike(it));
            let has_run_ended = rows::<RunRow>(&all.runs)
                .any(|run| run.running() == Some(0) && run.run_id() == row.job().or(row.pod()));
            let seconds = row.duration_s().zip(last.duration_s());
            seconds.is_some_and(|(own, all)| own + ROUNDING_S < all) && (was_there || has_run_ended)
        };
        let held = recent.iter().filter(|row| row.timestamp() == now && !has_ended(row));
        let reservations = held.copied().collect();
        let (gpus, activity) = (own(&all.gpus, last), own(&all.activity, last));
        Self { all, last, now, gpus, processes, activity, running, reservations }
    }

    fn snapshot(&self) -> GpuSnapshot {
        let (row, status) = (self.last, status(self.last));
        let history = self.gpus.iter().map(|row| row.gpu_util_pct());
        let mut device = self.device("", row.memory_used_mib(), row.memory_total_mib(), history);
        let reserve = row.memory_reserved_mib().unwrap_or(0.0);
        device.memory_free_mib = device.memory_free_mib.map(|mib| (mib - reserve).max(0.0));
        let listed = holders(self.running.iter());
        // The rows of `processes` may be missing, as from a copy that is under way.
        let has_rows = self.processes.iter().any(|row| row.timestamp() == self.now);
        device.processes_unknown = row.process_count().is_none_or(|count| count > 0 && !has_rows)
            || device.has_hidden_holder(&listed, false);
        device.free = status == Status::Ok && device.is_free_with(&listed);

        let is_used = device.processes_unknown || listed.iter().any(|holder| holder.computes);
        let usage: Option<GpuUsage> = (status == Status::Ok).then(|| {
            let is_reserved = !self.reservations.is_empty();
            free::usage(is_used, is_reserved, row.gpu_util_pct(), spin::video_pct(row))
        });
        let instances = rows::<MigRow>(&self.all.mig)
            .filter(|it| it.timestamp() == self.now && it.gpu_uuid() == row.gpu_uuid());
        let instances: Vec<_> = instances.collect();
        let is_mig = !instances.is_empty() && status == Status::Ok;
        let (spinning_s, may_have_spun_longer) = self.spinning();
        GpuSnapshot {
            gpu_index: index(row),
            gpu_uuid: known(row.gpu_uuid()),
            gpu_name: known(row.gpu_name()),
            status,
            device,
            usage,
            power_w: row.power_w(),
            temperature_c: row.temperature_c().and_then(|degrees| degrees.try_into().ok()),
            throttling: self.throttling(),
            spinning_s,
            may_have_spun_longer,
            processes: self.running.iter().map(|row| self.process(*row)).collect(),
            instances: is_mig
                .then(|| instances.iter().map(|it| self.instance(*it, &instances)).collect()),
        }
    }

    /// `utilization` is that of its latest rows, oldest first.
    fn device(
        &self,
        mig_uuid: &str,
        used_mib: Option<f64>,
        total_mib: Option<f64>,
        utilization: impl Iterator<Item = Option<f64>>,
    ) -> DeviceUse {
        let mut history: Vec<_> = utilization.map(|pct| pct.map(|it| it.round() as u32)).collect();
        history.drain(..history.len().saturating_sub(LONGEST_HISTORY));
        let mut reserved_by = Vec::new();
        for row in &self.reservations {
            let (job, pod) = (known(row.job()), known(row.pod()));
            let holder = ReservedBy { user: row.owner().to_string(), job, pod };
            let covers =
                row.mig_uuid().is_empty() || mig_uuid.is_empty() || **row.mig_uuid() == *mig_uuid;
            if covers && !reserved_by.contains(&holder) {
                reserved_by.push(holder);
            }
        }
        DeviceUse {
            reserved_by,
            memory_used_mib: used_mib,
            memory_free_mib: total_mib.zip(used_mib).map(|(total, used)| (total - used).max(0.0)),
            memory_total_mib: total_mib,
            gpu_util_pct: history.last().copied().flatten(),
            sm_active_pct: self.activity_at("", self.now).and_then(|row| row.sm_active_pct()),
            history,
            ..DeviceUse::default()
        }
    }

    fn activity_at(&self, mig_uuid: &str, end: Time) -> Option<View<'a, ActivityRow>> {
        let is_it =
            |row: &&View<'_, ActivityRow>| **row.mig_uuid() == *mig_uuid && row.timestamp() <= end;
        let row = self.activity.iter().rfind(is_it)?;
        ((end? - row.timestamp()?).num_milliseconds() <= ACTIVITY_HOLDS_FOR).then_some(*row)
    }

    fn instance(&self, row: View<'_, MigRow>, all: &[View<'_, MigRow>]) -> InstanceSnapshot {
        // Compute instances share their GPU instance's memory and figures.
        let sharers = || all.iter().filter(|it| it.gpu_instance() == row.gpu_instance());
        let activity = |end| sharers().find_map(|it| self.activity_at(it.mig_uuid(), end));
        let history = self.gpus.iter().map(|gpu| activity(gpu.timestamp())?.active_pct());
        let mut device =
            self.device(row.mig_uuid(), row.memory_used_mib(), row.memory_total_mib(), history);
        device.sm_active_pct = activity(self.now).and_then(|row| row.sm_active_pct());
        let is_shared =
            |it: &&View<'_, ProcessRow>| sharers().any(|of| of.mig_uuid() == it.mig_uuid());
        let is_own = |it: &View<'_, ProcessRow>| it.mig_uuid() == row.mig_uuid();
        let has_rows = self.processes.iter().any(|it| it.timestamp() == self.now && is_own(it));
        device.processes_unknown = row.process_count().is_none_or(|count| count > 0 && !has_rows)
            || self.running.iter().any(|it| it.mig_uuid().is_empty())
            || device.has_hidden_holder(&holders(self.running.iter().filter(is_shared)), false);
        device.free = device.is_free_with(&holders(self.running.iter().filter(|it| is_own(it))));
        let id = |id: Option<i64>| id.and_then(|id| id.try_into().ok()).unwrap_or_default();
        InstanceSnapshot {
            mig_uuid: known(row.mig_uuid()),
            profile: known(row.profile()),
            gpu_instance: id(row.gpu_instance()),
            compute_instance: id(row.compute_instance()),
            device,
            process_positions: (0..self.running.len())
                .filter(|at| is_own(&self.running[*at]))
                .collect(),
        }
    }

    /// What held it back for some time in its last row.
    fn throttling(&self) -> Option<Reasons> {
        let row = self.last;
        row.throttled_s()?;
        let seconds = [
            row.throttle_sw_power_cap_s(),
            row.throttle_hw_slowdown_s(),
            row.throttle_sw_thermal_s(),
            row.throttle_hw_thermal_s(),
            row.throttle_hw_power_brake_s(),
        ];
        let timed = Reasons::TIMED.into_iter().zip(seconds).filter(|(_, it)| *it > Some(0.0));
        Some(Reasons(timed.map(|(reason, _)| reason.0).sum()))
    }

    /// For how long it has spun, and whether that is as far back as the rows go.
    fn spinning(&self) -> (Option<f64>, bool) {
        let (mut meter, mut spins, mut has_worked) = (SpinMeter::default(), None, false);
        for row in &self.gpus {
            let activity = self.activity_at("", row.timestamp()).map(Activity::of_row);
            let gauges = Gauges::of_row(*row, activity.unwrap_or_default());
            spins = meter.add(gauges, row.duration_s().unwrap_or(0.0));
            has_worked |= spins == Some(false);
        }
        ((spins == Some(true)).then(|| meter.seconds().floor()), !has_worked)
    }

    fn process(&self, row: View<'_, ProcessRow>) -> ProcessSnapshot {
        let identity = |row: &View<'a, ProcessRow>| (row.pid(), row.process_id(), row.mig_uuid());
        let own = (row.pid(), row.process_id(), row.mig_uuid());
        let mut past = ProcessPast::default();
        for earlier in self.processes.iter().filter(|it| identity(it) == own) {
            past.add_row(*earlier);
        }
        let started = row.process_start().zip(self.now);
        let kinds = (1..8).map(Kinds).find(|kinds| *kinds.name() == **row.kind());
        ProcessSnapshot {
            pid: row.pid().and_then(|pid| pid.try_into().ok()).unwrap_or_default(),
            user: known(row.user()).filter(|user| user != model::rows::UNKNOWN_USER),
            job: known(row.job()),
            pod: known(row.pod()),
            name: known(row.process_name()),
            command: known(row.command()),
            kind: kinds.map_or("", Kinds::name),
            mig_uuid: known(row.mig_uuid()),
            age_s: started.map(|(start, now)| (now - start).num_seconds().max(0) as f64),
            gpu_memory_mib: row.gpu_memory_mib(),
            sm_util_pct: row.sm_util_pct(),
            idle_s: past.rounded_idle_s(),
            may_be_idle_longer: !past.has_worked,
            run: self.run_of(row).unwrap_or_default(),
        }
    }

    fn run_of(&self, process: View<'_, ProcessRow>) -> Option<RunUse> {
        let mut runs = rows::<RunRow>(&self.all.runs).filter(|run| run.timestamp() == self.now);
        let run = runs.find(|run| pids_of(*run).any(|pid| Some(pid) == process.pid()))?;
        let sources = [RamSource::Cgroup, RamSource::Pss, RamSource::Largest];
        let source = sources.into_iter().find(|source| *source.name() == **run.ram_source());
        // A run's first row also has the CPU time from before it had a GPU.
        let mut earlier = rows::<RunRow>(&self.all.runs).filter(|it| it.timestamp() < self.now);
        let seconds = run
            .duration_s()
            .filter(|it| *it > 0.0 && earlier.any(|it| it.run_id() == run.run_id()));
        Some(RunUse {
            run_id: known(run.run_id()),
            run_cpu_pct: run.cpu_time_s().zip(seconds).map(|(cpu, all)| 100.0 * cpu / all),
            run_ram_mib: run.ram_mib(),
            run_ram_source: source.map(RamSource::name),
            is_lower_bound: source == Some(RamSource::Largest) && run.process_count() > Some(1),
        })
    }
}

fn holders<'a, 'b: 'a>(rows: impl Iterator<Item = &'a View<'b, ProcessRow>>) -> Vec<Holder> {
    let holder = |row: &View<'_, ProcessRow>| Holder {
        computes: **row.kind() != *Kinds::GRAPHICS.name(),
        memory_mib: row.gpu_memory_mib(),
    };
    rows.map(holder).collect()
}

impl ProcessPast {
    fn add_row(&mut self, row: View<'_, ProcessRow>) {
        match (row.gpu_time_s(), row.idle_time_s()) {
            (Some(charged_s), Some(idle_s)) if charged_s > 0.0 && idle_s < charged_s * 0.999 => {
                *self = Self { idle_s: Some(0.0), has_worked: true };
            }
            (Some(charged_s), Some(_)) if charged_s > 0.0 => {
                *self.idle_s.get_or_insert(0.0) += row.duration_s().unwrap_or(0.0);
            }
            _ => *self = Self::default(),
        }
    }
}
