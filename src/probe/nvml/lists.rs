//! The compute, graphics and MPS lists of one GPU or MIG instance, merged.

use std::time::Duration;

use nvml_wrapper::Device;

use super::meter::{Refusals, Visit};
use super::pacing::{Budget, Need, Pace};
use super::raw;
use model::query::Query;
use model::reading::{GpuProcess, Kinds, Memory, ProcessList};
use model::units::Bytes;

/// Less than any context takes.
const MEMORY_NOISE: Bytes = Bytes::from_mib(1);
/// A little under a second, so that a poll each second never skips one.
const EMPTY_LIST_PAUSE: Duration = Duration::from_millis(950);

struct List {
    kind: Kinds,
    query: Query,
    pace: Pace,
    room: usize,
    /// None if it could not be read.
    entries: Option<Vec<GpuProcess>>,
    /// The device's memory in use when it was last read, and the part that no list explained.
    used: Option<Bytes>,
    unexplained: Bytes,
}

impl List {
    fn new(kind: Kinds, query: Query) -> Self {
        let (pace, unexplained) = (Pace::default(), Bytes(0));
        Self { kind, query, pace, room: 16, entries: None, used: None, unexplained }
    }

    /// Most GPUs never have a graphics or MPS process.
    fn is_unused(&self) -> bool {
        self.kind != Kinds::COMPUTE && self.entries.as_ref().is_some_and(Vec::is_empty)
    }

    /// A newcomer would have taken memory.
    fn is_still_unused(&self, used: Option<Bytes>, now: Duration) -> bool {
        let is_memory_same = used.is_some() && used == self.used;
        self.is_unused() && is_memory_same && self.pace.age(now) < EMPTY_LIST_PAUSE
    }

    fn need(&self, used: Option<Bytes>, unexplained: Option<Bytes>) -> Need {
        if self.is_unused() {
            let is_more = |now: Bytes| now.0 > self.unexplained.0 + MEMORY_NOISE.0;
            Need::EmptyList { unexplained_memory: unexplained.is_some_and(is_more) }
        } else {
            // With no memory reading to go by, anything may have changed.
            let memory_changed = used.is_none() || used != self.used || self.entries.is_none();
            Need::ListInUse { memory_changed }
        }
    }
}

pub struct Lists([List; 3]);

impl Default for Lists {
    fn default() -> Self {
        Self([
            List::new(Kinds::COMPUTE, Query::ComputeList),
            List::new(Kinds::GRAPHICS, Query::GraphicsList),
            List::new(Kinds::MPS, Query::MpsList),
        ])
    }
}

impl Lists {
    pub fn read(
        &mut self,
        visit: &mut Visit<'_>,
        refusals: &mut Refusals,
        budget: &mut Budget,
        device: &Device<'_>,
        memory: Option<Memory>,
    ) -> ProcessList {
        let used = memory.map(|memory| memory.used);
        for position in 0..self.0.len() {
            if !visit.is_thorough && self.0[position].is_still_unused(used, budget.now) {
                continue;
            }
            let unexplained = self.unexplained(used);
            let list = &mut self.0[position];
            list.unexplained = unexplained.map_or(list.unexplained, |it| it.min(list.unexplained));
            if !budget.allows(&list.pace, list.need(used, unexplained)) {
                continue;
            }
            let before = visit.meter.total;
            let read = || raw::processes(device, list.kind, &mut list.room);
            list.entries = match visit.ask(refusals, list.query, read) {
                // A GPU without graphics or MPS has no such processes.
                Err(failure) if failure.is_unsupported() && list.kind != Kinds::COMPUTE => {
                    Some(Vec::new())
                }
                entries => entries.ok(),
            };
            budget.charge(&mut list.pace, visit.meter.total - before);
            (list.used, list.unexplained) = (used, unexplained.unwrap_or(list.unexplained));
        }
        let mut entries: Vec<_> = self.entries().copied().collect();
        merge(&mut entries);
        if let Some(total) = memory.map(|memory| memory.total.mib()) {
            for entry in &mut entries {
                entry.memory = (entry.memory)
                    .filter(|size| visit.at_most("gpu_memory_mib", size.mib(), total).is_some());
            }
        }
        let complete = self.0.iter().all(|list| list.entries.is_some());
        ProcessList { entries, complete, unlisted_work: false }
    }

    fn entries(&self) -> impl Iterator<Item = &GpuProcess> {
        self.0.iter().filter_map(|list| list.entries.as_ref()).flatten()
    }

    /// None while the compute list is older than `used`: its own processes may have grown.
    fn unexplained(&self, used: Option<Bytes>) -> Option<Bytes> {
        let listed: Bytes = self.entries().filter_map(|entry| entry.memory).sum();
        (self.0[0].used == used).then(|| Bytes(used.unwrap_or_default().0.saturating_sub(listed.0)))
    }
}

/// A process that is on several lists is one process, and each list gives its whole memory.
pub fn merge(entries: &mut Vec<GpuProcess>) {
    entries.sort_unstable_by_key(|entry| (entry.pid, entry.instance));
    entries.dedup_by(|next, kept| {
        let same = (next.pid, next.instance) == (kept.pid, kept.instance);
        if same {
            kept.kinds = kept.kinds.with(next.kinds);
            kept.memory = kept.memory.max(next.memory);
        }
        same
    });
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn memory_hints_at_an_empty_list_only_once_the_compute_list_fails_to_explain_it() {
        let (mut lists, used) = (Lists::default(), Some(Bytes::from_mib(500)));
        lists.0.iter_mut().for_each(|list| list.entries = Some(Vec::new()));
        let graphics = |lists: &Lists| lists.0[1].need(used, lists.unexplained(used));
        assert!(matches!(graphics(&lists), Need::EmptyList { unexplained_memory: false }));
        lists.0[0].used = used;
        assert!(matches!(graphics(&lists), Need::EmptyList { unexplained_memory: true }));
    }
}
