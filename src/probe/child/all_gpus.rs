//! One sweep over all GPUs, stepping around those that stall.
//!
//! GPUs are read in turn. Those that are suspected of a stall, and all that are left once a sweep
//! has taken half the stall timeout, are read side by side, so a sweep ends whatever they do.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::mpsc::RecvTimeoutError;
use std::sync::{Arc, Mutex, mpsc};
use std::thread;
use std::time::Duration;

use super::gpu_count::GpuCount;
use super::one_gpu::{GpuSlot, Visited};
use super::stall_timer::StallTimer;
use crate::probe::awake;
use crate::probe::nvml::{Failure, Library};
use crate::probe::wire::{Request, Sweep};
use crate::probe::{clock, locked};
use model::reading::{Fault, GpuReading, Status};

/// How long a sweep waits for the GPUs that it does not trust, beyond the time they usually take.
const SUSPECT_GRACE: Duration = Duration::from_millis(750);

pub struct AllGpus {
    library: Library,
    slots: Mutex<Vec<Arc<GpuSlot>>>,
    count: Arc<GpuCount>,
}

impl AllGpus {
    pub fn new(library: Library, count: u32) -> Self {
        Self { library, slots: Mutex::default(), count: GpuCount::new(library, count) }
    }

    pub fn suspect_all(&self) {
        for slot in self.present_slots() {
            slot.suspect.store(true, Relaxed);
        }
    }

    /// Frees what the readers hold in the library. One that is stuck keeps its own.
    pub fn release(&self) {
        let slots = std::mem::take(&mut *locked(&self.slots));
        drop(slots);
    }

    fn present_slots(&self) -> Vec<Arc<GpuSlot>> {
        let (mut slots, count) = (locked(&self.slots), self.count.latest());
        for index in slots.len() as u32..count {
            slots.push(Arc::new(GpuSlot::new(self.library, index)));
        }
        slots[..count as usize].to_vec()
    }

    /// It ends early, and its result is void, if `is_current` says that another thread has taken
    /// the sweep over.
    pub fn sweep(
        &self,
        request: &Request,
        timer: &StallTimer,
        after_stall: bool,
        is_current: impl Fn() -> bool,
    ) -> Result<Sweep, Failure> {
        let (started, slow) = (awake::now(), request.stall_timeout / 2);
        let mut sweep = Sweep { stalled: after_stall, ..Sweep::default() };
        if !after_stall {
            sweep.driver_time = timer.during(|| self.count.refresh(slow))?;
        }
        if !is_current() {
            return Ok(sweep);
        }
        let slots = self.present_slots();
        let mut visits: Vec<_> = slots.iter().map(|_| None).collect();
        let (suspects, trusted): (Vec<_>, Vec<_>) =
            slots.iter().partition(|slot| slot.suspect.load(Relaxed));
        let usual = suspects.iter().map(|slot| *locked(&slot.usual_time)).max().unwrap_or_default();
        let patience = (usual + SUSPECT_GRACE).min(request.stall_timeout);
        visit_side_by_side(&suspects, request, patience, &mut visits);
        let in_turn_since = awake::now();
        for (position, slot) in trusted.iter().enumerate() {
            if !is_current() {
                return Ok(sweep);
            }
            if awake::now() - in_turn_since >= slow {
                visit_side_by_side(
                    &trusted[position..],
                    request,
                    request.stall_timeout,
                    &mut visits,
                );
                break;
            }
            visits[slot.index as usize] = timer.during(|| slot.visit(request, slots.len() as u32));
        }
        if !is_current() {
            return Ok(sweep);
        }
        (sweep.at, sweep.took) = (clock::now(), awake::now() - started);
        if !visits.is_empty() && visits.iter().all(is_denied) {
            return Err(Failure::NO_PERMISSION);
        }
        for (slot, visit) in slots.iter().zip(visits) {
            add_reading(&mut sweep, slot, visit, request)?;
        }
        Ok(sweep)
    }
}

fn is_denied(visit: &Option<Visited>) -> bool {
    matches!(visit, Some(Visited { result: Some(Err(Failure::NO_PERMISSION)), .. }))
}

/// Leaves behind those that do not answer within `patience`.
fn visit_side_by_side(
    slots: &[&Arc<GpuSlot>],
    request: &Request,
    patience: Duration,
    visits: &mut [Option<Visited>],
) {
    if slots.is_empty() {
        return;
    }
    let (done, results) = mpsc::channel();
    let count = visits.len() as u32;
    for &slot in slots {
        // A visit that ends in time clears it.
        slot.suspect.store(true, Relaxed);
        if !slot.free_up(request) {
            continue;
        }
        let (slot, request, done) = (Arc::clone(slot), request.clone(), done.clone());
        let visit = move || done.send((slot.index, slot.visit(&request, count))).ok();
        let _ = thread::Builder::new().spawn(visit);
    }
    drop(done);
    let deadline = awake::now() + patience;
    loop {
        match results.recv_timeout(deadline.saturating_sub(awake::now())) {
            Ok((index, visit)) => visits[index as usize] = visit,
            Err(RecvTimeoutError::Timeout) if awake::now() < deadline => {}
            Err(_) => return,
        }
    }
}

/// Fails if the whole driver is gone.
fn add_reading(
    sweep: &mut Sweep,
    slot: &GpuSlot,
    visit: Option<Visited>,
    request: &Request,
) -> Result<(), Failure> {
    let mut notes = locked(&slot.notes);
    let is_selected = match &visit {
        Some(visit) => visit.result.is_some(),
        None => request.gpus.matches(Some(slot.index), &notes.identity.uuid),
    };
    let Visited { result, driver_time, stalled, calls } = visit.unwrap_or_default();
    sweep.driver_time += driver_time;
    sweep.stalled |= stalled;
    if !is_selected {
        sweep.unselected.push((slot.index, notes.identity.uuid.clone()));
        return Ok(());
    }
    let state = match result {
        Some(Ok(sample)) => Ok(sample),
        Some(Err(failure)) if failure.is_driver_gone() => return Err(failure),
        Some(Err(failure @ (Failure::GPU_LOST | Failure::GPU_NOT_FOUND))) => {
            Err(Fault::new(Status::Lost, failure.to_string()))
        }
        Some(Err(failure)) => Err(Fault::new(Status::Error, failure.to_string())),
        None => Err(Fault::new(
            Status::Stalled,
            "a driver call has not returned, or its calls together take longer than --stall-timeout",
        )),
    };
    let reading = GpuReading::new(slot.index, Arc::clone(&notes.identity), state);
    sweep.gpus.push(GpuReading { xids: std::mem::take(&mut notes.xids), calls, ..reading });
    Ok(())
}
