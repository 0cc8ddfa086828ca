//! Whether a GPU should have NVLinks up, going by the host's other GPUs of its model.

use std::collections::BTreeMap;

use model::health::FabricState;
use model::poll::Poll;
use model::reading::{GpuReading, Sample};

/// Words in the names of the cards that are linked in pairs by a bridge, which is an extra.
const BRIDGED_CARDS: [&str; 7] = ["PCIE", "NVL", "RTX", "QUADRO", "TITAN", "A30", "A40"];

/// The latest state of each GPU's links, by its key. GPUs in MIG mode have none.
#[derive(Default)]
pub struct Peers(BTreeMap<u32, Peer>);

struct Peer {
    model: String,
    links_up: usize,
    links: usize,
    fabric: Option<FabricState>,
}

impl Peers {
    pub fn add(&mut self, poll: &Poll) {
        self.0.retain(|key, _| poll.gpus.iter().any(|gpu| gpu.key == *key));
        for gpu in &poll.gpus {
            match gpu.sample() {
                Some(Sample { instances: None, health: None, .. }) => {}
                Some(Sample { instances: None, health: Some(health), .. }) => {
                    let states = || health.nvlinks.iter().filter_map(|link| link.is_up);
                    let peer = Peer {
                        model: gpu.identity.name.clone(),
                        links_up: states().filter(|&is_up| is_up).count(),
                        links: states().count(),
                        fabric: health.fabric,
                    };
                    self.0.insert(gpu.key, peer);
                }
                _ => _ = self.0.remove(&gpu.key),
            }
        }
    }

    /// Whether it has no link up, and nothing but a fault explains why its peers have all theirs.
    pub fn is_cut_off(&self, gpu: &GpuReading) -> bool {
        let Some(own) = self.0.get(&gpu.key) else { return false };
        let is_joining = own.fabric == Some(FabricState::Joining);
        if own.links == 0 || own.links_up > 0 || own.model.is_empty() || is_joining {
            return false;
        }
        let alike = self.0.values().filter(|peer| peer.model == own.model && peer.links > 0);
        let (linked, unlinked): (Vec<_>, Vec<_>) = alike.partition(|peer| peer.links_up > 0);
        if linked.is_empty() || linked.iter().any(|peer| peer.links_up < peer.links) {
            return false;
        }
        // A fabric's switches reach every GPU.
        if linked.iter().all(|peer| peer.fabric == Some(FabricState::Sound)) {
            return true;
        }
        // Without one, two may share the lack of a bridge, and an odd card has no partner for one.
        let model = own.model.to_uppercase();
        let takes_bridge = BRIDGED_CARDS.iter().any(|word| model.contains(word));
        let is_odd_card = takes_bridge && linked.len().is_multiple_of(2);
        unlinked.len() == 1 && !is_odd_card
    }
}
