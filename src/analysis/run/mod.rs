//! Polls and censuses into the report of `time`.

mod attribution;
mod followed;
mod gpu;
mod newcomer;
mod notes;
mod peak;
mod phases;
mod process;
pub mod report;
mod share_sums;
mod span;

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use chrono::SubsecRound;

use self::attribution::AttributionDoubts;
use self::followed::FollowedProcesses;
use self::gpu::GpuOverRun;
use self::notes::Notes;
use self::phases::Phases;
use self::report::{PeakSource, RunReport, SystemPeaks};
use self::share_sums::{ShareSums, SumWithHoles};
use self::span::{StepInRun, TimeSpan};
use super::step::Step;
use model::census::{Census, CpuTime, PhaseMark, ReapedChild};
use model::mean::Mean;
use model::moment::Moment;
use model::poll::Poll;
use model::run::RunUsage;
use model::text;
use model::units::Bytes;

/// No process opens a GPU, uses it and leaves in less.
const LONGEST_UNSEEN: Duration = Duration::from_secs(1);

const NOTABLE_SHARED_MEMORY: Bytes = Bytes::from_mib(64);

const RAM_MAY_BE_TOO_HIGH: &str = "the peak RAM may count shared memory more than once: what another \
    user's processes share can only be read by root";

pub struct Run {
    pub doubts: AttributionDoubts,
    root: u32,
    /// As it was typed. Empty for a process that was already running.
    command: String,
    started: Moment,
    ended: Option<Moment>,
    processes: FollowedProcesses,
    gpus: BTreeMap<u32, GpuOverRun>,
    phases: Phases,
    notes: Notes,
    /// As of the latest census, which must follow the last reaping.
    cpu_time: CpuTime,
    /// The machine's shared memory at the first census, and its highest since.
    shared_memory: [Option<Bytes>; 2],
    ram_used: Option<Bytes>,
    ram_total: Option<Bytes>,
    /// When the last poll came, and the longest wait for one that left no hole.
    polled_at: Option<Moment>,
    longest_step: Duration,
    driver_fault: Option<String>,
    warnings: Vec<String>,
}

impl Run {
    /// `command` stands for the root's until its own has been read.
    pub fn new(root: u32, command: &str, started: Moment) -> Self {
        Self {
            doubts: AttributionDoubts::default(),
            root,
            command: command.to_owned(),
            started,
            ended: None,
            processes: FollowedProcesses::new(root, command),
            gpus: BTreeMap::new(),
            phases: Phases::default(),
            notes: Notes::default(),
            cpu_time: CpuTime::default(),
            shared_memory: [None; 2],
            ram_used: None,
            ram_total: None,
            polled_at: None,
            longest_step: Duration::ZERO,
            driver_fault: None,
            warnings: Vec::new(),
        }
    }

    pub fn root(&self) -> u32 {
        self.root
    }

    pub fn add_warning(&mut self, warning: String) {
        self.warnings.push(warning);
    }

    pub fn end(&mut self, at: Moment) {
        self.ended = Some(at);
        self.phases.end(at.steady);
    }

    fn span(&self) -> TimeSpan {
        TimeSpan { start: self.started.steady, end: self.ended.map(|end| end.steady) }
    }

    fn elapsed(&self) -> Duration {
        self.ended.unwrap_or(self.started).since(self.started)
    }

    pub fn add_census(&mut self, census: &Census) {
        self.processes.add_census(census);
        self.ram_used = self.ram_used.max(census.ram.used);
        self.cpu_time = census.cpu_time;
        let [first, highest] = self.shared_memory;
        self.shared_memory = [first.or(census.ram.shared), highest.max(census.ram.shared)];
        self.ram_total = census.ram.total.or(self.ram_total);
    }

    pub fn add_reaped(&mut self, child: ReapedChild) {
        self.processes.add_reaped(child);
    }

    /// Marks come before the poll that follows them. Says whether it starts a phase.
    pub fn add_mark(&mut self, mark: PhaseMark) -> bool {
        let before = self.phases.count();
        self.phases.mark(mark, self.span());
        self.phases.count() > before
    }

    /// `census` was taken just after the poll, and has been added.
    pub fn add_poll(&mut self, poll: &Poll, steps: &[Step], census: &Census) {
        if let Some(fault) = &poll.driver_fault {
            self.driver_fault.get_or_insert_with(|| fault.cause.clone());
        }
        self.doubts.add_poll(poll, census, |pid| self.processes.knows(pid));
        if self.ended.is_none() {
            self.doubts.look_for_newcomers(poll, census, |pid| self.processes.knows(pid));
        }
        let span = self.span();
        let mut steps_in_run = Vec::new();
        for (reading, step) in poll.gpus.iter().zip(steps) {
            let gpu = self.gpus.entry(reading.key).or_default();
            gpu.add_reading(reading);
            if let Some(in_run) = StepInRun::new(reading, step, poll.at.steady, span) {
                gpu.add_step(&in_run, poll.at.since(self.started));
                self.notes.add_step(poll, &in_run, |pid| {
                    self.processes.position_of_listed(poll, pid).is_some()
                });
                steps_in_run.push(in_run);
            }
        }
        let held = self.processes.add_steps(poll, &steps_in_run);
        self.phases.add_steps(poll.at.steady, &steps_in_run, held);
        self.processes.add_accounting(poll, self.started);

        let previous = self.polled_at.replace(poll.at).unwrap_or(self.started);
        self.longest_step = self.longest_step.max(poll.step.unwrap_or_default());
        let is_in_run = poll.at.steady > span.start
            && steps.iter().all(|step| span.fraction_of(step, poll.at.steady).is_some());
        if is_in_run {
            let is_timely = poll.step.is_some() || poll.at.since(previous) < LONGEST_UNSEEN;
            let is_whole = !poll.gpus.is_empty() && poll.has_every_process_list();
            self.processes.looked_for(is_timely && is_whole);
        }
    }

    /// The last poll has not come. That leaves a hole, unless the driver is always this slow.
    pub fn give_up(&mut self, now: Moment) {
        if self.polled_at.is_none_or(|at| now.since(at) > self.longest_step * 2) {
            self.processes.looked_for(false);
        }
    }

    /// The processes whose accounting is worth a last look, since they may have left the lists.
    pub fn pids_to_account(&self) -> Vec<u32> {
        self.processes.pids_to_account()
    }

    pub fn report(&self, poll: Duration) -> RunReport {
        let used = self.processes.gpus_used();
        let doubt = self.doubts.warning(!used.is_empty());
        let is_attributed = doubt.is_none();
        let is_ram_exact = self.processes.is_ram_exact();
        let (ram, cpu_time) = (self.processes.peak_ram(), self.cpu_time);
        let mut report = RunReport {
            command: text::known(&self.command).or(text::known(self.processes.root_command())),
            start_time: self.started.wall.trunc_subsecs(3),
            user_time_s: Some(cpu_time.user.as_secs_f64()),
            system_time_s: Some(cpu_time.system.as_secs_f64()),
            executed_process_pid: self.root,
            elapsed_time: self.elapsed().as_secs_f64(),
            processes: self.processes.report(is_attributed),
            poll_s: poll.as_secs_f64(),
            gpu_poll_s: self.gpus.values().filter_map(GpuOverRun::mean_step_s).reduce(f64::max),
            peak_cpu_memory_mib: ram.map(|total| total.size.mib()),
            cpu_peak_source: Some(if is_ram_exact {
                PeakSource::Kernel
            } else {
                PeakSource::Sampled
            }),
            system: SystemPeaks {
                peak_ram_used_mib: self.ram_used.map(Bytes::mib),
                total_ram_mib: self.ram_total.map(Bytes::mib),
            },
            warnings: [self.warnings.clone(), self.driver_warnings()].concat(),
            ..RunReport::default()
        };
        match doubt {
            Some(warning) => report.warnings.push(warning),
            None => self.fill_in_gpu_use(&mut report, &used),
        }
        let is_use_known = is_attributed && (!used.is_empty() || report.gpu_time_s.is_some());
        for (&key, gpu) in &self.gpus {
            let accounted = if is_attributed { self.processes.accounted_on(key) } else { None };
            let mut figures = gpu.report(self.elapsed(), accounted);
            if is_use_known && (used.contains(&key) || gpu.are_shares_whole(self.elapsed())) {
                figures.used_by_run = Some(used.contains(&key));
            }
            report.gpus.push(figures);
        }
        report.gpus.sort_by_key(|gpu| gpu.gpu_index);
        let known_use = if is_use_known { Some(&used) } else { None };
        report.gpu_count = known_use.map(BTreeSet::len);
        let mut util_pct = Mean::default();
        for gpu in report.gpus.iter().filter(|gpu| gpu.used_by_run == Some(true)) {
            util_pct.add(gpu.mean_util_pct, gpu.duration_s);
        }
        report.mean_util_pct = util_pct.get_pct();
        report.phases = self.phases.report(self.started.steady, poll, known_use);
        report.warnings.extend(self.phases.warning());
        if ram.is_some_and(|total| total.may_be_too_high) {
            report.warnings.push(RAM_MAY_BE_TOO_HIGH.to_owned());
        }
        report.warnings.extend(self.shared_memory_warning());
        report
    }

    /// A file in `/dev/shm` takes RAM, and is in no process's figures unless one has mapped it.
    fn shared_memory_warning(&self) -> Option<String> {
        let [first, highest] = self.shared_memory;
        let growth = highest?.checked_sub(first?)?;
        let unseen = growth.checked_sub(self.processes.peak_mapped_shared_memory)?;
        let peak = self.processes.peak_ram().map(|total| total.size).unwrap_or_default();
        (unseen >= NOTABLE_SHARED_MEMORY && unseen.0 > peak.0 / 10).then(|| {
            format!(
                "the machine's shared memory, such as /dev/shm, grew by {:.0} MiB during the run: if \
                 the run keeps files there, it needs that much more RAM than its peak shows",
                unseen.mib()
            )
        })
    }

    fn fill_in_gpu_use(&self, report: &mut RunReport, used: &BTreeSet<u32>) {
        // To say that the run used no GPU takes the lists of them all.
        let relevant: Vec<_> =
            self.gpus.iter().filter(|(key, _)| used.is_empty() || used.contains(key)).collect();
        if let Some(peak) = self.processes.peak_gpu_memory() {
            let is_accounted =
                self.processes.is_accounted() && relevant.iter().all(|(_, gpu)| gpu.has_accounting);
            report.peak_gpu_memory_mib = Some(peak.mib());
            report.peak_memory_per_gpu_mib = Some(self.processes.peak_on_one_gpu().mib());
            report.warnings.extend(self.doubts.larger_newcomer_warning(peak));
            report.gpu_peak_source =
                Some(if is_accounted { PeakSource::Accounting } else { PeakSource::Sampled });
        } else if used.is_empty() {
            return;
        }
        if relevant.is_empty()
            || !relevant.iter().all(|(_, gpu)| gpu.are_shares_whole(self.elapsed()))
        {
            return;
        }
        let total = |sum: fn(ShareSums) -> SumWithHoles| -> Option<f64> {
            relevant.iter().map(|&(&key, _)| sum(self.processes.shares_of(key)).get()).sum()
        };
        report.energy_j = total(|shares| shares.energy_j);
        report.gpu_time_s = total(|shares| shares.gpu_time_s);
        report.idle_time_s = total(|shares| shares.idle_time_s);
    }

    /// `report` has the command's exit status. `around` is what its cgroup took while it ran.
    pub fn notes(&self, report: &RunReport, around: &RunUsage) -> Vec<String> {
        let used = self.processes.gpus_used();
        let busy_time_s = used.iter().map(|key| self.processes.shares_of(*key).busy_time_s.get());
        self.notes.of(report, busy_time_s.sum(), around)
    }

    fn driver_warnings(&self) -> Vec<String> {
        if self.gpus.is_empty() {
            let silence = "the NVIDIA driver did not answer during the run";
            let cause = self.driver_fault.as_deref().unwrap_or(silence);
            return vec![format!("GPU figures are unknown: {cause}")];
        }
        let mut warnings = Vec::from_iter(self.driver_fault.clone());
        warnings.extend(gpu::warnings(self.gpus.values().collect(), self.elapsed()));
        warnings
    }
}
