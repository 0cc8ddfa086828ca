use std::collections::BTreeMap;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use super::Out;
use crate::call::Answer;
use crate::code;
use crate::world::{Handle, World};

const XID: u64 = 0x8;
/// ECC, P-state, Xid and clock events can be registered; only Xids are ever raised.
const SUPPORTED: u64 = 0x1f;

/// For each registered GPU, how many of its Xids are past.
type EventSet = BTreeMap<Handle, usize>;

static SETS: Mutex<BTreeMap<usize, EventSet>> = Mutex::new(BTreeMap::new());

#[repr(C)]
struct Event {
    device: Handle,
    kind: u64,
    data: u64,
    /// GPU instance and compute instance.
    instance: [u32; 2],
}

fn with_sets<T>(act: impl FnOnce(&mut BTreeMap<usize, EventSet>) -> Option<T>) -> Answer<T> {
    act(&mut SETS.lock().expect("a panic in the library aborts")).ok_or(code::INVALID_ARGUMENT)
}

fn next_event(set: &mut EventSet, world: &World) -> Option<Event> {
    set.iter_mut().find_map(|(&device, past)| {
        let data = *world.scenario.gpus[*world.indexes.get(&device)?].xids.get(*past)?;
        *past += 1;
        Some(Event { device, kind: XID, data, instance: [u32::MAX; 2] })
    })
}

exports! {
    fn nvmlEventSetCreate(_, set: Out<usize>) {
        set.set(with_sets(|sets| {
            let id = sets.last_key_value().map_or(1, |(last, _)| last + 1);
            sets.insert(id, EventSet::new());
            Some(id)
        })?)
    }

    fn nvmlEventSetFree(_, set: usize) {
        with_sets(|sets| sets.remove(&set).map(drop))
    }

    fn nvmlDeviceGetSupportedEventTypes(call, device: Handle, kinds: Out<u64>) {
        call.gpu(device).and(kinds.set(SUPPORTED))
    }

    fn nvmlDeviceRegisterEvents(call, device: Handle, kinds: u64, set: usize) {
        let past = call.gpu(device)?.xids.len();
        if kinds & !SUPPORTED != 0 {
            return Err(code::NOT_SUPPORTED);
        }
        with_sets(|sets| {
            let set = sets.get_mut(&set)?;
            if kinds & XID != 0 {
                set.entry(device).or_insert(past);
            }
            Some(())
        })
    }

    fn nvmlEventSetWait_v2(call, set: usize, event: Out<Event>, timeout_ms: u32) {
        let deadline = Instant::now() + Duration::from_millis(timeout_ms.into());
        loop {
            if let Some(next) = with_sets(|sets| Some(next_event(sets.get_mut(&set)?, &call.world)))? {
                return event.set(next);
            }
            let left = deadline.checked_duration_since(Instant::now()).ok_or(code::TIMEOUT)?;
            call.wait(left.min(Duration::from_millis(20)));
        }
    }
}
