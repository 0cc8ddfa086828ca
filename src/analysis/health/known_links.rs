//! The best PCIe link that each GPU has ever shown, which is what its link is judged against.

use model::health::{KnownLink, PcieLink, PcieReading};

/// A cloud machine's disk can meet other GPUs at each boot. Those first seen longest ago give way.
const MOST_GPUS: usize = 1024;

#[derive(Default)]
pub struct KnownLinks {
    links: Vec<KnownLink>,
    has_changed: bool,
}

impl KnownLinks {
    pub fn resume(links: Vec<KnownLink>) -> Self {
        Self { links, has_changed: true }
    }

    /// Takes in a reading, and gives the GPU's best so far. A GPU without a UUID has no past.
    pub fn add(&mut self, uuid: &str, reading: PcieReading) -> Option<PcieLink> {
        // A corrupt answer must not become the standard for good.
        let is_impossible = reading.max_link.is_some_and(|max| max.is_below(reading.link));
        if uuid.is_empty() || is_impossible {
            return None;
        }
        let Some(known) = self.links.iter_mut().find(|known| known.gpu_uuid == uuid) else {
            self.links.drain(..self.links.len().saturating_sub(MOST_GPUS - 1));
            let (gpu_uuid, best) = (uuid.to_owned(), reading.link);
            self.links.push(KnownLink { gpu_uuid, best, is_limit_logged: false });
            self.has_changed = true;
            return Some(best);
        };
        self.has_changed |= known.best.is_below(reading.link);
        known.best = known.best.best_with(reading.link);
        Some(known.best)
    }

    /// Says whether the limit of this GPU's link is yet to be logged, and takes it as logged.
    pub fn is_limit_news(&mut self, uuid: &str) -> bool {
        let known = self.links.iter_mut().find(|known| known.gpu_uuid == uuid);
        let is_news = known.is_some_and(|it| !std::mem::replace(&mut it.is_limit_logged, true));
        self.has_changed |= is_news;
        is_news
    }

    /// All of them, if they are yet to be saved.
    pub fn take_if_changed(&mut self) -> Option<Vec<KnownLink>> {
        std::mem::take(&mut self.has_changed).then(|| self.links.clone())
    }
}
