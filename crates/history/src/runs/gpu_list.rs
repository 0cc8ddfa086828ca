//! The GPUs of all hosts in one list, since a job may span hosts.

use std::ops::Range;

use foldhash::HashMap;
use model::block::Name;

use crate::frames::Gpu;

#[derive(Default)]
pub struct GpuList {
    pub all: Vec<Gpu>,
    by_host: HashMap<Name, Range<usize>>,
}

impl GpuList {
    /// Takes all the GPUs of hosts that it does not have yet.
    pub fn extend(&mut self, gpus: impl IntoIterator<Item = Gpu>) {
        for gpu in gpus {
            let next = self.all.len();
            self.by_host.entry(gpu.host.clone()).or_insert(next..next).end += 1;
            self.all.push(gpu);
        }
    }

    pub fn of_host(&self, host: &Name) -> Range<usize> {
        self.by_host.get(host).cloned().unwrap_or_default()
    }

    /// That of a GPU in another reading's roster.
    pub fn position(&self, gpu: &Gpu) -> Option<usize> {
        let alike = self.of_host(&gpu.host).filter(|position| self.all[*position].is(gpu));
        alike.min_by_key(|position| self.all[*position].uuid != gpu.uuid)
    }

    /// One GPU, or all of its host's if it names none.
    pub fn named_by(&self, gpu: &Gpu) -> Range<usize> {
        if gpu.is_whole_host() {
            return self.of_host(&gpu.host);
        }
        self.position(gpu).map_or(0..0, |position| position..position + 1)
    }
}
