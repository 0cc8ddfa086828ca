//! How a run ended, and whether memory ran out.

use std::fmt;

use crate::periods::MINUTE;
use crate::run::{Ending, OomCause};

/// The exit status that a shell gives after SIGKILL, which is how the kernel kills for memory.
pub const KILLED: u8 = 137;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Outcome {
    pub ending: Ending,
    /// As a shell gives it.
    pub exit_code: Option<i64>,
}

impl Outcome {
    /// Whether it went wrong, rather than ended well or was asked to stop.
    pub fn is_failure(self) -> bool {
        // SIGINT and SIGTERM, which a launcher may also catch and then exit with.
        let was_stopped = matches!(self.exit_code, Some(130 | 143));
        self.ending == Ending::OomKill || self.ending != Ending::Completed && !was_stopped
    }

    /// That which ended it, or a child whose status a shell has passed on.
    fn signal(self) -> Option<(i64, &'static str)> {
        let number = self.exit_code? - 128;
        let name = match number {
            1 => "SIGHUP",
            4 => "SIGILL",
            6 => "SIGABRT",
            7 => "SIGBUS",
            8 => "SIGFPE",
            9 => "SIGKILL",
            11 => "SIGSEGV",
            1.. if self.ending == Ending::Signal => "",
            _ => return None,
        };
        Some((number, name))
    }

    /// For a failure that nothing else explains.
    pub fn advice(self) -> &'static str {
        match self.signal() {
            Some((_, "SIGHUP")) => {
                "Its terminal was closed. Start it under nohup, tmux or a scheduler."
            }
            Some((_, "SIGKILL")) => {
                "Someone or something killed it. Check for a time limit, and for a watchdog that \
                 kills when RAM is short."
            }
            Some((_, "SIGBUS")) => "Check that /dev/shm has room, and read the end of its output.",
            Some((_, "SIGSEGV" | "SIGILL" | "SIGFPE")) => {
                "Native code crashed. Read the end of its output; in Python, PYTHONFAULTHANDLER=1 \
                 shows the place."
            }
            _ => "Read the end of its output.",
        }
    }
}

/// What follows "it ended with".
impl fmt::Display for Outcome {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (self.ending, self.exit_code, self.signal()) {
            (Ending::Signal, _, Some((number, ""))) => write!(f, "signal {number}"),
            (Ending::Signal, _, Some((number, name))) => write!(f, "signal {number} ({name})"),
            (Ending::Signal, ..) => f.write_str("a signal"),
            (_, Some(code), Some((_, name))) => write!(f, "exit status {code} ({name})"),
            (_, Some(code), None) => write!(f, "exit status {code}"),
            (_, None, _) => f.write_str("an error"),
        }
    }
}

/// Frameworks cache up to all of a GPU's memory for hours, so only reaching this late says anything.
const NEARLY_FULL_SHARE: f64 = 0.9;
pub const FULL_SHARE: f64 = 0.95;
const LAST_MINUTES: i64 = 5 * MINUTE;
/// Some programs take most of the memory as they start, and a short run is all start.
const START_UP: i64 = 10 * MINUTE;
/// Others who hold this much of a full GPU have taken what the run lacked.
const CROWDING_SHARE: f64 = 0.1;

/// A GPU's memory at one moment, in MiB.
#[derive(Clone, Copy, Debug)]
pub struct Fullness {
    /// In milliseconds, on any one clock.
    pub at: i64,
    /// Everyone's.
    pub used_mib: f64,
    pub own_mib: Option<f64>,
    pub reserved_mib: f64,
    pub total_mib: f64,
}

impl Fullness {
    fn reaches(&self, share: f64) -> bool {
        self.used_mib + self.reserved_mib >= share * self.total_mib
    }

    pub fn is_nearly_full(&self) -> bool {
        self.reaches(NEARLY_FULL_SHARE)
    }

    /// Of a run's GPUs, one that others filled says most, and then the fullest.
    pub fn weight(&self) -> (bool, i64) {
        (self.crowding_mib().is_some(), self.used_mib as i64)
    }

    /// What others held, if that was enough to matter.
    pub fn crowding_mib(&self) -> Option<f64> {
        Some(self.used_mib - self.own_mib?).filter(|mib| *mib >= CROWDING_SHARE * self.total_mib)
    }
}

pub fn gpu_memory_advice(is_crowded_out: bool) -> &'static str {
    if is_crowded_out {
        "The program is not at fault. Run it again on a GPU that it has to itself, and tell the \
         administrator if this one was not meant to be shared."
    } else {
        "Look for \"out of memory\" at the end of its output. If it is there, use smaller batches, \
         activation checkpointing or a larger GPU."
    }
}

/// When a GPU was nearly full while one run was on it.
#[derive(Clone, Copy, Debug, Default)]
pub struct MemoryWatch {
    first_at: Option<i64>,
    /// The fullest of the last minutes in which it was.
    latest: Option<Fullness>,
}

impl MemoryWatch {
    #[inline]
    pub fn add(&mut self, now: Fullness) {
        if !now.is_nearly_full() {
            return;
        }
        self.first_at.get_or_insert(now.at);
        let is_outdone =
            |known: Fullness| now.used_mib >= known.used_mib || now.at > known.at + MINUTE;
        if self.latest.is_none_or(is_outdone) {
            self.latest = Some(now);
        }
    }

    /// Whether it had been nearly full before the last minutes of a run that `left` it then.
    pub fn was_full_before(&self, left: i64) -> bool {
        self.first_at.is_some_and(|at| at < left - LAST_MINUTES)
    }

    /// The memory at the end, if the run that was on the GPU from `came` until it `left` probably
    /// ran out. `is_usual` is whether another of its GPUs [had been that full](Self::was_full_before).
    pub fn ran_out(
        &self,
        [came, left]: [i64; 2],
        outcome: Option<Outcome>,
        is_usual: bool,
    ) -> Option<Fullness> {
        let last = self.latest.filter(|last| last.at >= left - LAST_MINUTES)?;
        let is_new = !self.was_full_before(left);
        let is_late = is_new && self.first_at >= Some(came + START_UP);
        let has_run_out = match outcome {
            // What the run's other GPUs hold does not explain what a neighbour took.
            None => is_late && (!is_usual || last.crowding_mib().is_some()),
            Some(outcome) if !outcome.is_failure() => false,
            // A failed allocation is an exception, and no signal.
            Some(Outcome { ending: Ending::Failed, .. }) => is_new || last.reaches(FULL_SHARE),
            Some(_) => is_late,
        };
        if has_run_out { Some(last) } else { None }
    }
}

/// What the kernel was short of when it killed, going by a run's own peak.
#[derive(Clone, Copy, Debug)]
pub struct RamShortage {
    /// As the kernel gave it.
    pub cause: Option<OomCause>,
    pub peak_mib: Option<f64>,
    pub limit_mib: Option<f64>,
    pub host_peak_mib: Option<f64>,
    pub host_total_mib: Option<f64>,
}

impl RamShortage {
    fn likely_cause(&self) -> Option<OomCause> {
        let is_near = |peak: Option<f64>, most: Option<f64>| {
            most.is_some_and(|most| peak >= Some(NEARLY_FULL_SHARE * most))
        };
        if self.cause.is_some() {
            self.cause
        } else if is_near(self.peak_mib, self.limit_mib) {
            Some(OomCause::Limit)
        } else if is_near(self.host_peak_mib, self.host_total_mib) {
            Some(OomCause::Host)
        } else {
            None
        }
    }

    /// Whether the run itself took most of the host's RAM. `None` if that is unknown.
    fn filled_the_host(&self) -> Option<bool> {
        Some(2.0 * self.peak_mib? >= self.host_total_mib?)
    }

    /// Whether it is known that the run asked for more than it could have.
    pub fn is_the_runs_doing(&self) -> bool {
        match self.likely_cause() {
            Some(OomCause::Limit) => true,
            Some(OomCause::Host) => {
                self.filled_the_host() == Some(true) && self.limit_mib.is_none()
            }
            None => false,
        }
    }

    pub fn advice(&self) -> &'static str {
        match self.likely_cause() {
            Some(OomCause::Limit) => {
                "Ask for more RAM (in Slurm, --mem), or need less, as with fewer loader workers."
            }
            Some(OomCause::Host) if self.is_the_runs_doing() => {
                "Need less RAM, as with fewer loader workers, or use a host that has more."
            }
            Some(OomCause::Host) => {
                "Others may have taken the RAM. Run it again, and tell the administrator that the \
                 host ran out."
            }
            None => {
                "Ask the administrator what the kernel log says, and check how much RAM it needs."
            }
        }
    }
}

/// What follows "the kernel killed it".
impl fmt::Display for RamShortage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let size =
            |mib: Option<f64>| mib.map(|mib| format!(" of {}", show_mib(mib))).unwrap_or_default();
        let because = if self.cause.is_some() { "because" } else { "probably because" };
        match self.likely_cause() {
            Some(OomCause::Limit) => {
                return write!(
                    f,
                    "{because} the run reached its RAM limit{}",
                    size(self.limit_mib)
                );
            }
            Some(OomCause::Host) => write!(f, "{because} the whole host ran out of RAM")?,
            None => f.write_str("because RAM ran out")?,
        }
        match self.peak_mib {
            Some(peak) => {
                write!(f, "; the run had up to {}{}", show_mib(peak), size(self.host_total_mib))
            }
            None => Ok(()),
        }
    }
}

pub fn show_mib(mib: f64) -> String {
    if mib < 1024.0 { format!("{mib:.0} MiB") } else { format!("{:.1} GiB", mib / 1024.0) }
}
