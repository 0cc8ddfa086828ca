//! What a made-up job does at each moment. Times are seconds since the history began.

use std::ops::Range;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Problem {
    Xid,
    Heat,
    LockedClock,
    UnusedGpu,
    /// It stops, and its GPUs rest.
    Stall,
    /// It stops, and its GPUs spin.
    Hang,
    Light,
    OneCore,
    Quota,
    SlowDisk,
    FewCores,
    Tiny,
    NearlyFull,
    Leak,
    RamLeak,
    OutOfMemory,
    /// An intruder takes the rest of the memory.
    CrowdedOut,
    OomKill,
    Crash,
    Intruder,
    Outage,
    /// Its host dies under it.
    HostCrash,
}

/// What sound jobs do that can look like a problem.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Shape {
    Plain,
    /// The allocator keeps nearly all the memory.
    FullCache,
    /// The first rank saves each checkpoint for minutes, while the others spin.
    LongSaves,
    LowPower,
}

/// A run that runs out of memory does so within this time.
const LAST_SECONDS: i64 = 300;
const FULL_MIB: f64 = 79_500.0;
const INTRUDER_MIB: f64 = 19_456.0;
pub const RAM_LIMIT_MIB: f64 = 131_072.0;

/// A GPU, or one of its two MIG instances.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Seat {
    pub gpu: i64,
    pub instance: Option<i64>,
}

/// Something that a job does for `lasts` seconds in `every`.
pub struct Habit {
    pub every: i64,
    pub lasts: i64,
}

pub struct Job {
    pub number: i64,
    pub user: &'static str,
    /// A problem that concerns one GPU is on the first.
    pub seats: Vec<Seat>,
    /// Processes on each GPU.
    pub ranks: i64,
    pub time: Range<i64>,
    pub loading_s: i64,
    pub util_pct: f64,
    pub memory_mib: f64,
    pub checkpoint: Habit,
    pub evaluation: Habit,
    pub shape: Shape,
    pub problem: Option<Problem>,
    /// When a problem that comes and goes is there.
    pub spell: Range<i64>,
    /// From 0 for the mildest form of its problem to 1 for the worst.
    pub gravity: f64,
}

/// What a job asks of one seat.
#[derive(Clone, Copy, Default)]
pub struct Demand {
    pub util_pct: f64,
    pub sm_active_pct: f64,
    pub tensor_active_pct: f64,
    pub memory_util_pct: f64,
    /// Above what an idle GPU draws.
    pub power_w: f64,
    pub memory_mib: f64,
}

impl Demand {
    const SPINNING: Self = Self {
        util_pct: 100.0,
        sm_active_pct: 12.0,
        tensor_active_pct: 0.0,
        memory_util_pct: 0.0,
        power_w: 60.0,
        memory_mib: 0.0,
    };
}

impl Job {
    pub fn name(&self) -> String {
        format!("slurm:{}", self.number)
    }

    pub fn hole(&self) -> Option<Range<i64>> {
        if matches!(self.problem, Some(Problem::Outage | Problem::HostCrash)) {
            Some(self.spell.clone())
        } else {
            None
        }
    }

    pub fn suffers(&self, problem: Problem, seat: Seat, now: i64) -> bool {
        self.problem == Some(problem) && seat == self.seats[0] && self.spell.contains(&now)
    }

    pub fn opens(&self, seat: Seat) -> bool {
        self.problem != Some(Problem::UnusedGpu) || seat != self.seats[0]
    }

    pub fn between(&self, mildest: f64, worst: f64) -> f64 {
        mildest + (worst - mildest) * self.gravity
    }

    /// How it ends, as the `runs` table has it.
    pub fn ending(&self) -> (&'static str, i64) {
        match self.problem {
            Some(Problem::OomKill) => ("oom_kill", 137),
            Some(Problem::Crash) if self.gravity > 0.5 => ("signal", 139),
            Some(Problem::Crash | Problem::Xid | Problem::OutOfMemory | Problem::CrowdedOut) => {
                ("failed", 1)
            }
            // Its time is up, or it is cancelled.
            _ if self.problem == Some(Problem::Hang) || self.number % 7 == 0 => ("signal", 143),
            _ => ("completed", 0),
        }
    }

    fn progress(&self, now: i64) -> f64 {
        (now - self.time.start) as f64 / (self.time.end - self.time.start) as f64
    }

    fn is_ending(&self, problem: Problem, seat: Seat, now: i64) -> bool {
        self.problem == Some(problem)
            && seat == self.seats[0]
            && now >= self.time.end - LAST_SECONDS
    }

    /// That of another user's process on this seat, beside the job's `own_mib`.
    pub fn intruder_mib(&self, seat: Seat, now: i64, own_mib: f64) -> Option<f64> {
        if self.is_ending(Problem::CrowdedOut, seat, now) {
            return Some(FULL_MIB - own_mib);
        }
        self.suffers(Problem::Intruder, seat, now).then_some(INTRUDER_MIB)
    }

    /// Of each GPU process. CUDA keeps a core busy while it waits for the GPU.
    pub fn cpu_pct(&self) -> f64 {
        match self.problem {
            Some(Problem::OneCore) => 99.6,
            Some(Problem::Light | Problem::Tiny | Problem::Quota | Problem::SlowDisk) => 40.0,
            _ if self.util_pct > 70.0 => 100.0,
            _ => 125.0,
        }
    }

    pub fn ram_mib(&self, now: i64) -> f64 {
        let growth_mib =
            if self.problem == Some(Problem::RamLeak) { self.between(95e3, 120e3) } else { 300.0 };
        (8000.0 + growth_mib * self.progress(now)).round()
    }

    /// `noise` is a factor near 1.
    pub fn demand(&self, seat: Seat, now: i64, noise: f64) -> Demand {
        let (age, progress) = (now - self.time.start, self.progress(now));
        let is_in = |habit: &Habit| age % habit.every >= habit.every - habit.lasts;
        let has_stopped = |problem| self.problem == Some(problem) && now >= self.spell.start;
        let mut util_pct = match self.problem {
            Some(Problem::Light | Problem::Tiny) => self.between(16.0, 5.0),
            Some(Problem::OneCore | Problem::Quota | Problem::SlowDisk) => self.between(44.0, 34.0),
            Some(Problem::FewCores) => 97.0,
            _ if self.shape == Shape::LowPower => 99.0,
            _ => self.util_pct,
        };
        let mut memory_mib = match self.problem {
            Some(Problem::Tiny) => self.between(8000.0, 1500.0),
            Some(Problem::NearlyFull) if self.spell.contains(&now) => {
                self.between(78_000.0, 80_900.0)
            }
            Some(Problem::Leak) => 20_000.0 + progress * self.between(6000.0, 45_000.0),
            _ if self.shape == Shape::FullCache
                || self.is_ending(Problem::OutOfMemory, seat, now) =>
            {
                FULL_MIB
            }
            // An allocator's cache grows a little.
            _ => self.memory_mib * (1.0 + 0.03 * progress),
        };
        let is_saving = self.shape == Shape::LongSaves && is_in(&self.checkpoint);
        if age < self.loading_s {
            (util_pct, memory_mib) =
                (0.0, memory_mib * (0.1 + 0.9 * age as f64 / self.loading_s as f64));
        } else if has_stopped(Problem::Hang) || is_saving && seat != self.seats[0] {
            return Demand { memory_mib, ..Demand::SPINNING };
        } else if is_in(&self.checkpoint) || has_stopped(Problem::Stall) {
            util_pct = if is_saving { 2.0 } else { 0.0 };
        } else if is_in(&self.evaluation) {
            util_pct *= 0.55;
            if self.problem != Some(Problem::NearlyFull) {
                memory_mib = f64::min(memory_mib * 1.08, FULL_MIB);
            }
        }
        let busy_cores =
            if self.problem == Some(Problem::FewCores) { self.between(0.15, 0.03) } else { 0.7 };
        let (sm_active_pct, is_frugal) = (util_pct * busy_cores, self.shape == Shape::LowPower);
        let util_pct = (util_pct * noise).min(100.0);
        Demand {
            util_pct,
            sm_active_pct,
            tensor_active_pct: sm_active_pct * 0.4,
            memory_util_pct: util_pct * if is_frugal { 0.14 } else { 0.4 },
            power_w: util_pct * if is_frugal { 1.4 } else { 7.0 },
            memory_mib,
        }
    }
}
