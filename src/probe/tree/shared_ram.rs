//! A family's RAM together, with what its processes share counted once.
//!
//! That is the sum of their PSS. To give it, the kernel walks every page, which takes seconds for
//! 100 GiB. So it is read in rounds, on a thread of its own and within a budget. Between two rounds,
//! a process's share moves with its anonymous memory, which is cheap to read.

use std::collections::BTreeMap;
use std::sync::mpsc::{Receiver, RecvTimeoutError, channel};
use std::time::Duration;

use crate::probe::host::procfs::{ProcFs, ProportionalSize};
use crate::probe::rest::{Rest, RestRule, with_cost};
use model::census::Followed;
use model::units::Bytes;

/// A round is skipped unless the total may have changed by this part of it.
const WORTHWHILE_CHANGE: f64 = 0.01;

/// None where the kernel would not say.
type Sizes = BTreeMap<AddressSpace, Option<ProportionalSize>>;

/// A process, until it starts another program.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct AddressSpace {
    pid: u32,
    start_ticks: u64,
    forked_from: Option<u32>,
}

impl AddressSpace {
    fn of(process: &Followed) -> Self {
        let forked_from = process.is_fork.then_some(process.parent);
        Self { pid: process.pid, start_ticks: process.start_ticks, forked_from }
    }
}

#[derive(Default)]
pub struct RamSum {
    /// Of the processes whose sharing can be read: all that is resident, and that without the page
    /// cache.
    pub resident: Bytes,
    pub needed: Bytes,
    /// The RSS of each of the others.
    pub unreadable: Vec<Bytes>,
    /// Whether any round has ended, and so has shown which can be read.
    pub is_read: bool,
}

/// What shows cheaply that memory was taken, given back or copied.
#[derive(Clone, Copy)]
struct Signs {
    processes: usize,
    rss: Bytes,
    faulted: Bytes,
}

pub struct SharedRam {
    proc: ProcFs,
    round: Option<Receiver<(Sizes, Duration)>>,
    sizes: Sizes,
    /// As they were when the latest round began.
    signs: Option<Signs>,
    is_read: bool,
    rest: Rest,
}

impl SharedRam {
    pub fn new(proc: ProcFs) -> Self {
        let (sizes, rest) = Default::default();
        Self { proc, round: None, sizes, signs: None, is_read: false, rest }
    }

    /// Starts a round if there is cause and budget for one. It never waits.
    pub fn refresh(&mut self, family: &[Followed], now: Duration) {
        let signs = Signs::of(family);
        let may_have_changed = self.signs.is_none_or(|then| signs.differ_from(then));
        if self.round.is_some() || !may_have_changed || !self.rest.is_over(now) {
            return;
        }
        let ((done, round), proc, family) = (channel(), self.proc.clone(), family.to_vec());
        let read = move || drop(done.send(with_cost(|| read_round(&proc, &family))));
        if std::thread::Builder::new().name("pss".into()).spawn(read).is_ok() {
            (self.round, self.signs) = (Some(round), Some(signs));
        }
    }

    /// Takes in the round that is under way, if it ends within `patience`.
    pub fn collect(&mut self, patience: Duration, rule: RestRule, now: Duration) {
        match self.round.as_ref().map(|round| round.recv_timeout(patience)) {
            None | Some(Err(RecvTimeoutError::Timeout)) => return,
            Some(Err(RecvTimeoutError::Disconnected)) => {}
            Some(Ok((sizes, cost))) => {
                self.sizes.extend(sizes);
                self.rest.pay(cost, rule, now);
                self.is_read = true;
            }
        }
        self.round = None;
    }

    /// `family` is in order of PID.
    pub fn sum(&mut self, family: &[Followed]) -> RamSum {
        let mut earlier = std::mem::take(&mut self.sizes);
        hand_back(&mut earlier, family);
        let mut sum = RamSum { is_read: self.is_read, ..RamSum::default() };
        for process in family {
            let Some(rss) = process.rss else { continue };
            let identity = AddressSpace::of(process);
            let known = earlier.get(&identity).copied();
            let known = known.unwrap_or_else(|| Some(estimate(process, family)));
            self.sizes.insert(identity, known);
            let Some(then) = known else {
                sum.unreadable.push(rss);
                continue;
            };
            let anonymous = process.anonymous_rss.unwrap_or(then.anonymous);
            let now = |share: Bytes| {
                let grown = share.saturating_add(anonymous);
                grown.checked_sub(then.anonymous).unwrap_or_default().min(rss)
            };
            sum.resident = sum.resident.saturating_add(now(then.pss));
            sum.needed = sum.needed.saturating_add(now(then.needed.unwrap_or(then.pss)));
        }
        sum
    }
}

/// A fork that has ended leaves the pages that it shared to its parent, as a loader's workers do after
/// each epoch. The parent cannot have more than its own.
fn hand_back(sizes: &mut Sizes, family: &[Followed]) {
    let find = |pid| Some(&family[family.binary_search_by_key(&pid, |it| it.pid).ok()?]);
    let is_there = |it: &AddressSpace| {
        find(it.pid).is_some_and(|now| !now.has_ended && AddressSpace::of(now) == *it)
    };
    let ended: Vec<_> =
        sizes.iter().filter(|(it, _)| !is_there(it)).map(|(it, size)| (*it, *size)).collect();
    for (fork, left) in ended {
        let (Some(parent), Some(left)) = (fork.forked_from.and_then(find), left) else { continue };
        let Some(Some(own)) = sizes.get_mut(&AddressSpace::of(parent)) else { continue };
        let most = own.anonymous.saturating_add(parent.shared_memory_rss.unwrap_or_default());
        let with = |own: Bytes, left: Bytes| own.saturating_add(left).min(most.max(own));
        own.needed = own.needed.map(|needed| with(needed, left.needed.unwrap_or(left.pss)));
        own.pss = with(own.pss, left.pss);
    }
}

impl Signs {
    fn of(family: &[Followed]) -> Self {
        let rss = family.iter().filter_map(|process| process.rss).sum();
        Self { processes: family.len(), rss, faulted: family.iter().map(faulted).sum() }
    }

    fn differ_from(self, then: Self) -> bool {
        let change = self.rss.0.abs_diff(then.rss.0).max(self.faulted.0.abs_diff(then.faulted.0));
        self.processes != then.processes || change as f64 > self.rss.0 as f64 * WORTHWHILE_CHANGE
    }
}

/// Each fault brings in or copies a page, or more.
fn faulted(process: &Followed) -> Bytes {
    Bytes(process.page_faults.saturating_mul(rustix::param::page_size() as u64))
}

/// The share of a process that no round has seen. A fork has only what it has added to its parent's.
fn estimate(process: &Followed, family: &[Followed]) -> ProportionalSize {
    let anonymous = process.anonymous_rss.unwrap_or_default();
    let mut pss = anonymous;
    if process.is_fork {
        let parent = family.binary_search_by_key(&process.parent, |it| it.pid).ok();
        let inherited = parent.and_then(|at| family[at].anonymous_rss).unwrap_or_default();
        pss = anonymous.checked_sub(inherited).unwrap_or_default().min(faulted(process));
    }
    ProportionalSize { pss, needed: None, anonymous }
}

fn read_round(proc: &ProcFs, family: &[Followed]) -> Sizes {
    let read = |process: &Followed| (process.pid, proc.proportional_size(process.pid));
    let by_pid: BTreeMap<_, _> = family.iter().map(read).collect();
    let mut sizes = BTreeMap::new();
    for process in family {
        let mut size = by_pid[&process.pid];
        // Between `vfork` and `exec`, a child shows its parent's memory as its own.
        if by_pid.get(&process.parent) == Some(&size)
            && let Some(size) = &mut size
        {
            (size.pss, size.needed) = (Bytes(0), None);
        }
        sizes.insert(AddressSpace::of(process), size);
    }
    sizes
}
