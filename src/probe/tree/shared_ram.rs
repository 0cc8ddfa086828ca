//! The followed processes' RAM together, with what they share counted once.
//!
//! That is the sum of their PSS. To give it, the kernel walks every page, which takes
//! seconds for 100 GiB. So it is read on a thread of its own and within a budget. Between two
//! rounds, a process's share moves with its anonymous memory, which is cheap to read.

use std::collections::BTreeMap;
use std::sync::mpsc::{Receiver, channel};
use std::time::Duration;

use rustix::time::{ClockId, clock_gettime};

use crate::probe::host::pool::{Pool, Urgency};
use crate::probe::host::procfs::{ProcFs, ProportionalSize};
use model::census::{Followed, RamTotal};
use model::units::Bytes;

/// A round is paid for by a rest this many times its CPU time: about 3% of a core.
const REST_FACTOR: u32 = 32;
/// How much rest may be saved up, so that a short run gets several rounds in a row.
const MOST_SAVED_REST: Duration = Duration::from_secs(6);
/// A round is skipped unless it could raise the peak by more than this.
const WORTHWHILE_GAIN: f64 = 1.01;
/// Memory that may be counted twice is worth a warning from this part of the total.
const NOTABLE_DOUBT: f64 = 0.1;

/// A PID and its start.
type ProcessIdentity = (u32, u64);

struct PssRound {
    /// None where the kernel would not say.
    sizes: BTreeMap<ProcessIdentity, Option<ProportionalSize>>,
    cpu_time: Duration,
}

pub struct SharedRam {
    proc: ProcFs,
    pool: Pool<(), PssRound>,
    rounds: Receiver<PssRound>,
    sizes: BTreeMap<ProcessIdentity, Option<ProportionalSize>>,
    rests_until: Duration,
    /// The highest total so far, or the highest RSS of one process.
    peak: Bytes,
}

impl SharedRam {
    pub fn new(proc: ProcFs) -> Self {
        let (sender, rounds) = channel();
        let (pool, sizes) = (Pool::new(1, sender), BTreeMap::new());
        Self { proc, pool, rounds, sizes, rests_until: Duration::ZERO, peak: Bytes(0) }
    }

    /// It never waits: a round that it starts serves a later census.
    pub fn total(&mut self, followed: &[Followed], now: Duration) -> Option<RamTotal> {
        while let Ok(round) = self.rounds.try_recv() {
            self.sizes.extend(round.sizes);
            let rest_began = self.rests_until.max(now.saturating_sub(MOST_SAVED_REST));
            self.rests_until = rest_began + round.cpu_time * REST_FACTOR;
        }
        let total = self.add_up(followed);
        let resident = || followed.iter().filter_map(|process| process.rss);
        self.peak = self.peak.max(total.size).max(resident().max()?);
        let could_gain = resident().sum::<Bytes>().mib() > self.peak.mib() * WORTHWHILE_GAIN;
        if could_gain && now >= self.rests_until {
            let (proc, followed) = (self.proc.clone(), followed.to_vec());
            self.pool.ask((), Urgency::Last, move || read_round(&proc, &followed));
        }
        Some(total)
    }

    fn add_up(&mut self, followed: &[Followed]) -> RamTotal {
        let earlier = std::mem::take(&mut self.sizes);
        let (mut size, mut unreadable) = (Bytes(0), Vec::new());
        for process in followed {
            let Some(rss) = process.rss else { continue };
            let identity = (process.pid, process.start_ticks);
            // A newcomer may be a fork, so only what it adds counts until a round has seen it.
            let anonymous = process.anonymous_rss.unwrap_or_default();
            let unread = ProportionalSize { pss: Bytes(0), anonymous };
            let known = earlier.get(&identity).copied().unwrap_or(Some(unread));
            self.sizes.insert(identity, known);
            match known {
                Some(then) => {
                    let grown =
                        then.pss.saturating_add(process.anonymous_rss.unwrap_or(then.anonymous));
                    let share = grown.checked_sub(then.anonymous).unwrap_or_default();
                    size = size.saturating_add(share.min(rss));
                }
                None => {
                    size = size.saturating_add(rss);
                    unreadable.push(rss);
                }
            }
        }
        // Memory can only be counted twice if two have it.
        unreadable.sort_unstable();
        unreadable.pop();
        let doubtful: Bytes = unreadable.into_iter().sum();
        RamTotal { size, may_be_too_high: doubtful.mib() > size.mib() * NOTABLE_DOUBT }
    }
}

fn read_round(proc: &ProcFs, followed: &[Followed]) -> PssRound {
    let began = thread_cpu_time();
    let read = |process: &Followed| (process.pid, proc.proportional_size(process.pid));
    let by_pid: BTreeMap<_, _> = followed.iter().map(read).collect();
    let mut sizes = BTreeMap::new();
    for process in followed {
        let mut size = by_pid[&process.pid];
        // Between `vfork` and `exec`, a child shows its parent's memory as its own.
        if by_pid.get(&process.parent) == Some(&size)
            && let Some(size) = &mut size
        {
            size.pss = Bytes(0);
        }
        sizes.insert((process.pid, process.start_ticks), size);
    }
    PssRound { sizes, cpu_time: thread_cpu_time().saturating_sub(began) }
}

fn thread_cpu_time() -> Duration {
    clock_gettime(ClockId::ThreadCPUTime).try_into().unwrap_or_default()
}
