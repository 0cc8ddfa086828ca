//! What `time` says of a run beyond its figures, by the rules that `explain` has too.

use std::collections::BTreeMap;
use std::time::Duration;

use super::report::RunReport;
use super::span::StepInRun;
use crate::analysis::shares::Share;
use model::event::details::ProcessLabel;
use model::periods::MINUTE;
use model::poll::Poll;
use model::reading::Memory;
use model::rules::ending::{
    Fullness, KILLED, MemoryWatch, Outcome, RamShortage, gpu_memory_advice, show_mib,
};
use model::rules::spin::{
    HANG_ADVICE, HANG_S, TIMEOUT_ADVICE, TIMEOUT_S, WAITING_RANKS_ADVICE, is_much,
};
use model::rules::waiting::{HostLoad, LOW_UTIL_ADVICE, LOW_UTIL_PCT};
use model::run::{Ending, OomCause, RunUsage};
use model::units::Bytes;

/// A shorter run is mostly start-up.
const SHORTEST_RUN_S: f64 = 2.0;
/// With no GPU work at all, only a CPU this busy tells preparing data from merely holding memory.
const BUSY_CORES: f64 = 0.5;
/// A run whose collective has timed out may take this long to leave its GPUs.
const TEAR_DOWN: i64 = 2 * MINUTE;

#[derive(Default)]
pub struct Notes {
    /// Those that the run has been on, by key.
    gpus: BTreeMap<u32, GpuWatch>,
}

#[derive(Default)]
struct GpuWatch {
    index: u32,
    /// When the run was first and last seen on it, in milliseconds.
    held: [i64; 2],
    memory: MemoryWatch,
    /// The largest of the other processes when it was last nearly full.
    neighbour: Option<ProcessLabel>,
    /// The run's share of the time in which it spun, and the longest stretch of that.
    spun_s: f64,
    longest_spin_s: f64,
    /// The end and the seconds of the latest stretch in which a collective can have timed out.
    last_wait: Option<(i64, f64)>,
    pids: Vec<u32>,
}

impl GpuWatch {
    fn note_spin(&mut self, at: i64, stretch_s: f64) {
        self.longest_spin_s = self.longest_spin_s.max(stretch_s);
        if stretch_s >= TIMEOUT_S {
            self.last_wait = Some((at, stretch_s));
        }
    }
}

impl Notes {
    pub fn add_step(
        &mut self,
        poll: &Poll,
        in_run: &StepInRun<'_>,
        is_followed: impl Fn(u32) -> bool,
    ) {
        let StepInRun { sample, step, .. } = in_run;
        let listed = || sample.processes.entries.iter().zip(&step.shares);
        let own = || listed().filter(|(entry, _)| is_followed(entry.pid));
        if own().next().is_none() {
            return;
        }
        let at = poll.at.steady.as_millis() as i64;
        let gpu = self
            .gpus
            .entry(in_run.gpu_key)
            .or_insert(GpuWatch { held: [at; 2], ..GpuWatch::default() });
        gpu.index = poll.gpus.iter().find(|it| it.key == in_run.gpu_key).map_or(0, |it| it.index);
        gpu.held[1] = at;
        gpu.pids = own().map(|(entry, _)| entry.pid).collect();

        let working_s = |share: &Share| Some(share.gpu_time_s? - share.idle_time_s.unwrap_or(0.0));
        let working_s: f64 = own().filter_map(|(_, share)| working_s(share)).sum();
        if step.is_spinning && working_s > 0.0 {
            gpu.spun_s += working_s * in_run.fraction;
            gpu.note_spin(at, step.spinning_s.unwrap_or(0.0));
        }

        let Some(Memory { used, reserved, total }) = sample.memory else { return };
        let own_mib = own().map(|(entry, _)| entry.memory.map(Bytes::mib)).sum();
        let reserved_mib = reserved.unwrap_or_default().mib();
        let now =
            Fullness { at, used_mib: used.mib(), own_mib, reserved_mib, total_mib: total.mib() };
        gpu.memory.add(now);
        let others = listed().map(|(entry, _)| entry).filter(|entry| !is_followed(entry.pid));
        if let (true, Some(largest)) =
            (now.is_nearly_full(), others.max_by_key(|entry| entry.memory))
        {
            let owner =
                poll.processes.get(&largest.pid).map(|it| it.owner.clone()).unwrap_or_default();
            gpu.neighbour = Some(ProcessLabel { pid: largest.pid, owner });
        }
    }

    /// `busy_time_s` is the part of the run's GPU time in which a kernel ran. `around` is what the
    /// cgroup that holds the run took while it lasted.
    pub fn of(
        &self,
        report: &RunReport,
        busy_time_s: Option<f64>,
        around: &RunUsage,
    ) -> Vec<String> {
        let outcome = report.exit_code.map(|code| {
            let ending = match (code, report.signal) {
                (0, _) => Ending::Completed,
                (_, None) => Ending::Failed,
                (_, Some(_)) => Ending::Signal,
            };
            Outcome { ending, exit_code: Some(code.into()) }
        });
        // A collective that times out ends the run, however full its cache is.
        let waited_s = self.last_wait_s();
        let unexplained = outcome.filter(|it| waited_s.is_none() || !it.is_failure());
        let ending = out_of_ram(report, outcome, around)
            .or_else(|| self.out_of_memory(unexplained))
            .or_else(|| self.crash(outcome?, waited_s));
        let slowness = self.hang().or_else(|| self.waiting(report, busy_time_s?, around));
        let notes = [ending, slowness].into_iter().flatten();
        notes.map(|(what, advice)| format!("{what}. {}", advice.trim_end_matches('.'))).collect()
    }

    /// For how long a GPU had spun when the run left it, if a collective can time out in that long.
    fn last_wait_s(&self) -> Option<f64> {
        let wait = |gpu: &GpuWatch| gpu.last_wait.filter(|(end, _)| end + TEAR_DOWN >= gpu.held[1]);
        self.gpus.values().filter_map(wait).map(|(_, seconds)| seconds).reduce(f64::max)
    }

    fn crash(&self, outcome: Outcome, waited_s: Option<f64>) -> Option<(String, &'static str)> {
        if !outcome.is_failure() || self.gpus.is_empty() || waited_s >= Some(HANG_S) {
            return None;
        }
        let what = format!("the run ended with {outcome}");
        let Some(minutes) = waited_s.map(|seconds| seconds / 60.0) else {
            return Some((what, outcome.advice()));
        };
        Some((
            format!("{what}, after its GPUs had only spun for {minutes:.0} minutes"),
            TIMEOUT_ADVICE,
        ))
    }

    fn hang(&self) -> Option<(String, &'static str)> {
        let gpu = self.gpus.values().find(|gpu| gpu.longest_spin_s >= HANG_S)?;
        let (index, minutes) = (gpu.index, gpu.longest_spin_s / 60.0);
        let what = format!(
            "the run may have hung: GPU {index} looked busy and did no work for {minutes:.0} minutes"
        );
        Some((what, HANG_ADVICE))
    }

    fn out_of_memory(&self, outcome: Option<Outcome>) -> Option<(String, &'static str)> {
        let full = self.gpus.values().filter_map(|gpu| {
            let is_usual =
                self.gpus.values().any(|other| other.memory.was_full_before(gpu.held[1]));
            Some((gpu, gpu.memory.ran_out(gpu.held, outcome, is_usual)?))
        });
        let (gpu, memory) = full.max_by_key(|(_, memory)| memory.weight())?;
        let (used, total) = (show_mib(memory.used_mib), show_mib(memory.total_mib));
        let mut what = format!(
            "the run probably ran out of memory on GPU {}: memory in use reached {used} of {total}",
            gpu.index
        );
        if let Some(taken) = memory.crowding_mib() {
            let other = match &gpu.neighbour {
                Some(process) => format!("{process} of {}", process.owner.user_label()),
                None => "something else".to_owned(),
            };
            what += &format!(", and {other} had taken {}", show_mib(taken));
        }
        Some((what, gpu_memory_advice(memory.crowding_mib().is_some())))
    }

    fn waiting(
        &self,
        report: &RunReport,
        busy_time_s: f64,
        around: &RunUsage,
    ) -> Option<(String, &'static str)> {
        let (gpu_time_s, elapsed_s) = (report.gpu_time_s?, report.elapsed_time);
        if elapsed_s < SHORTEST_RUN_S || gpu_time_s < SHORTEST_RUN_S / 2.0 {
            return None;
        }
        // The GPU's utilization includes the neighbours' work, which the idle time does not.
        let running_s = busy_time_s.min(gpu_time_s - report.idle_time_s.unwrap_or(0.0));
        let spun_s: f64 = self.gpus.values().map(|gpu| gpu.spun_s).sum();
        let util_pct = 100.0 * (running_s - spun_s).max(0.0) / gpu_time_s;
        if is_much(spun_s, gpu_time_s) {
            let share_pct = (100.0 * spun_s / gpu_time_s).min(100.0);
            let what = format!(
                "its GPUs looked busy and only spun for {share_pct:.0}% of the time that it held them"
            );
            return Some((what, WAITING_RANKS_ADVICE));
        }
        let cores = (report.user_time_s? + report.system_time_s?) / elapsed_s;
        if running_s <= 0.0 && cores < BUSY_CORES {
            return None;
        }
        let mut feeders: Vec<_> = self.gpus.values().flat_map(|gpu| &gpu.pids).collect();
        feeders.sort();
        feeders.dedup();
        let share = |time: Option<Duration>| time.map(|time| time.as_secs_f64() / elapsed_s);
        let load = HostLoad {
            cores: Some(cores),
            limit_cores: around.cpu_limit_pct.map(|pct| pct / 100.0),
            feeder_cores: Some(cores / feeders.len().max(1) as f64),
            throttled_share: share(around.cpu_throttled),
            cpu_wait_share: share(around.cpu_wait),
            io_wait_share: share(around.io_wait),
            ..HostLoad::default()
        };
        let what = format!(
            "the run looks input-bound: its GPUs did no work for {:.0}% of the time that it held them",
            100.0 - util_pct
        );
        match load.bottleneck(util_pct) {
            Some(bottleneck) => {
                Some((format!("{what}, and waited {bottleneck}"), bottleneck.advice()))
            }
            None if util_pct < LOW_UTIL_PCT => {
                Some((format!("{what}, while it used {cores:.1} CPU cores"), LOW_UTIL_ADVICE))
            }
            None => None,
        }
    }
}

/// The cgroup may hold more than the run, so a kill in it does not count if the run ended well.
fn out_of_ram(
    report: &RunReport,
    outcome: Option<Outcome>,
    around: &RunUsage,
) -> Option<(String, &'static str)> {
    if outcome.is_some_and(|outcome| !outcome.is_failure()) || around.oom_kills? == 0 {
        return None;
    }
    let shortage = RamShortage {
        cause: around.ooms_at_limit.filter(|count| *count > 0).and(Some(OomCause::Limit)),
        peak_mib: report.peak_cpu_memory_mib,
        limit_mib: around.ram_limit.map(Bytes::mib),
        host_peak_mib: report.system.peak_ram_used_mib,
        host_total_mib: report.system.total_ram_mib,
    };
    let certainty = if report.exit_code == Some(KILLED) { "" } else { "probably " };
    Some((
        format!("the kernel {certainty}killed a process of the run, {shortage}"),
        shortage.advice(),
    ))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The notes on a run that fails after an hour with a full cache, and spun in these minutes.
    fn notes(spun: std::ops::Range<i64>) -> String {
        let mut gpu = GpuWatch { held: [0, 60 * MINUTE], ..GpuWatch::default() };
        for minute in 0..60 {
            let (at, used_mib) = ((minute + 1) * MINUTE, 990.0);
            let own_mib = Some(used_mib);
            gpu.memory.add(Fullness { at, used_mib, own_mib, reserved_mib: 0.0, total_mib: 1e3 });
            if spun.contains(&minute) {
                gpu.note_spin(at, 60.0 * (minute + 1 - spun.start) as f64);
            }
        }
        let report = RunReport { exit_code: Some(1), ..RunReport::default() };
        Notes { gpus: [(0, gpu)].into() }.of(&report, None, &RunUsage::default()).join("\n")
    }

    #[test]
    fn spinning_up_to_the_end_explains_a_failure_and_earlier_spinning_does_not() {
        let told = |spun| {
            let notes = notes(spun);
            ["may have hung", "timed out", "out of memory"].map(|words| notes.contains(words))
        };
        assert_eq!(told(40..60), [true, false, false]);
        assert_eq!(told(50..60), [false, true, false]);
        assert_eq!(told(57..60), [false, false, true]);
        assert_eq!(told(10..30), [true, false, true]);
    }
}
