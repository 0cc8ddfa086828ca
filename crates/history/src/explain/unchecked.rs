//! What the logs could not show, so that a rule's silence is not taken for health.

use model::rules::waiting::WAITING_UTIL_PCT;

use super::evidence::Evidence;
use super::finding::FindingKind::{self, *};
use super::rules::LEAST_JUDGED;
use super::stay::{LOADING, Visit};

/// Something that none of the runs asked about has.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Blind {
    NoDates,
    TooShort,
    NoUtilization,
    /// Nothing tells spinning from work.
    NoSignsOfWork,
    NoGpuMemory,
    NoCpu,
    NoRam,
    /// Its GPUs waited much, and the CPU is known only of the processes that were on them.
    NoWaits,
    NoEnding,
    /// The logs do not say whether it goes on, or died with its host.
    StillRunning,
    NoOomKills,
    NoReservations,
    NoThrottling,
    NoClocks,
    NoProcesses,
}

impl Blind {
    /// The kinds of finding that it rules out.
    pub fn hides(self) -> &'static [FindingKind] {
        match self {
            Self::NoDates | Self::NoUtilization => &[Hang, Idle, LowActivity, Oversized, Starved],
            Self::TooShort => &[Hang, UnusedGpu, Idle, LowActivity, Oversized, Starved],
            Self::NoSignsOfWork => &[Hang],
            Self::NoGpuMemory => &[OutOfMemory, MemoryFull],
            Self::NoCpu => &[Starved],
            Self::NoRam => &[RamGrowth],
            Self::NoWaits | Self::StillRunning => &[],
            Self::NoEnding => &[Crashed],
            Self::NoOomKills => &[OutOfRam],
            Self::NoReservations => &[UnusedGpu],
            Self::NoThrottling => &[Throttled],
            Self::NoClocks => &[Straggler],
            Self::NoProcesses => &[Neighbour],
        }
    }
}

pub fn blind_spots(seen: &Evidence) -> Vec<Blind> {
    let runs = || seen.runs.chosen();
    let any_stay = |has: fn(Visit) -> bool| {
        let mut stays = runs().flat_map(|run| &run.stays).map(|position| seen.visit(*position));
        stays.any(|visit| visit.is_chosen && has(visit))
    };
    let usages = || runs().flat_map(|run| &run.hosts).map(|part| &seen.usages[*part]);
    let gpus = || seen.devices.iter().map(|device| &device.usage);
    if runs().next().is_none() {
        let has_util = gpus().any(|gpu| gpu.util_pct.get().is_some());
        return match (seen.has_undated_gpus, has_util) {
            (true, _) => vec![Blind::NoDates, Blind::NoRam, Blind::NoEnding, Blind::NoOomKills],
            (false, false) if gpus().next().is_some() => vec![Blind::NoUtilization],
            _ => Vec::new(),
        };
    }
    let is_long = any_stay(|it| it.periods().millis() >= LOADING + LEAST_JUDGED);
    let has_load = any_stay(|it| {
        it.figures.readings.util_pct.get().is_some()
            || it.figures.knows_idleness
            || it.held.is_empty()
    });
    let tells_work = any_stay(|it| it.figures.readings.knows_spinning || it.held.is_empty());
    // A run that goes on has not crashed.
    let knows_ending = runs().any(|run| {
        run.outcome.is_some()
            || run.is_running && run.hosts.iter().any(|it| seen.usages[*it].is_from_runs)
    });
    let has_cpu = usages().any(|it| it.cpu_pct.get().is_some());
    let has_waited =
        any_stay(|it| it.figures.readings.util_pct.get().is_some_and(|pct| pct < WAITING_UTIL_PCT));
    let checks = [
        (Blind::TooShort, is_long),
        (Blind::NoUtilization, has_load || !is_long),
        (Blind::NoSignsOfWork, tells_work || !has_load || !is_long),
        (
            Blind::NoGpuMemory,
            any_stay(|it| it.figures.readings.memory_total_mib.is_some() || it.held.is_empty()),
        ),
        (Blind::NoCpu, has_cpu),
        (Blind::NoRam, usages().any(|it| it.peak_ram_mib.is_some())),
        (Blind::NoWaits, !has_cpu || !has_waited || usages().any(|it| it.is_from_runs)),
        (Blind::NoEnding, knows_ending),
        (Blind::StillRunning, !knows_ending || runs().any(|run| !run.is_running)),
        (
            Blind::NoOomKills,
            usages().any(|it| it.oom_kills.is_some()) || runs().any(|it| it.outcome.is_some()),
        ),
        (Blind::NoReservations, any_stay(|it| !it.reserved.is_empty())),
        (Blind::NoThrottling, gpus().any(|gpu| gpu.throttled_s.is_some())),
        (Blind::NoClocks, gpus().any(|gpu| gpu.sm_clock_mhz.get().is_some())),
        (Blind::NoProcesses, runs().any(|run| !run.label.is_nameless())),
    ];
    checks.into_iter().filter(|(_, is_seen)| !is_seen).map(|(blind, _)| blind).collect()
}
