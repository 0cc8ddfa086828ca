//! The InfiniBand and RoCE ports. Each read of a counter asks the adapter, so few are read.

use std::collections::BTreeMap;
use std::path::Path;

use super::{TransferTotals, entries, number_in, sys_root};
use crate::probe::host::procfs::ProcFs;
use model::machine::InfinibandReading;
use model::text;

/// The counters of data are in words of this size.
const WORD_BYTES: u64 = 4;
/// A counter of 32 bits stops here.
const SATURATED: u64 = u32::MAX as u64;

#[derive(Clone, Copy)]
enum Port {
    Up {
        times_down: Option<u64>,
    },
    /// It has been up.
    Down,
    /// A read has failed. Reading the ports that manage NVSwitches floods the kernel log.
    Dropped,
}

pub struct Infiniband {
    proc: ProcFs,
    /// Those that have never been up are not in it, since many have no cable.
    ports: BTreeMap<String, Port>,
    totals: TransferTotals,
}

impl Infiniband {
    pub fn new(proc: ProcFs) -> Self {
        Self { proc, ports: BTreeMap::new(), totals: TransferTotals::default() }
    }

    pub fn read(&mut self) -> InfinibandReading {
        let (mut counters, mut changes, mut is_saturated) = (Vec::new(), Vec::new(), false);
        for (adapter, path) in entries(&sys_root(&self.proc).join("class/infiniband")) {
            for (number, path) in entries(&path.join("ports")) {
                let name = text::clean(&format!("{adapter}/{number}"));
                let mut change = |is_up| changes.push((name.clone(), is_up));
                if let Some(words) = self.read_port(&name, &path, &mut change) {
                    is_saturated |= words.contains(&SATURATED);
                    counters.push((name, words.map(|words| words.saturating_mul(WORD_BYTES))));
                }
            }
        }
        let transfers = self.totals.add(&counters).filter(|_| !is_saturated);
        InfinibandReading { transfers, changes }
    }

    /// Gives its words received and sent, and tells `change` each time that it went down or up.
    fn read_port(
        &mut self,
        name: &str,
        path: &Path,
        change: &mut impl FnMut(bool),
    ) -> Option<[u64; 2]> {
        let before = self.ports.get(name).copied();
        if let Some(Port::Dropped) = before {
            return None;
        }
        let counter = |file| number_in(&path.join("counters").join(file));
        let state = std::fs::read_to_string(path.join("state")).ok();
        if state.as_ref().is_some_and(|state| !state.contains("ACTIVE")) {
            if let Some(Port::Up { .. }) = before {
                change(false);
                self.ports.insert(name.to_owned(), Port::Down);
            }
            return None;
        }
        let read = |_| {
            let words = [counter("port_rcv_data")?, counter("port_xmit_data")?];
            match path.join("counters/link_downed").exists() {
                true => Some((words, Port::Up { times_down: Some(counter("link_downed")?) })),
                false => Some((words, Port::Up { times_down: None })),
            }
        };
        let (words, now) = state.as_ref().and_then(read).unzip();
        let now = now.unwrap_or(Port::Dropped);
        match (before, now) {
            (Some(Port::Down), _) if state.is_some() => change(true),
            (Some(Port::Up { times_down: Some(then) }), Port::Up { times_down: Some(now) })
                if now > then =>
            {
                [false, true].into_iter().for_each(change);
            }
            _ => {}
        }
        self.ports.insert(name.to_owned(), now);
        words
    }
}
