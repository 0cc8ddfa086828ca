//! What every exported function goes through: counting, faults, and finding the device.

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};
use std::thread::sleep;
use std::time::Duration;

use crate::code::{self, Code};
use crate::counters::monotonic_ns;
use crate::world::{Handle, SOURCE, World};
use crate::{Driver, Effect, Fault, Gpu, Instance};

pub type Answer<T = ()> = Result<T, Code>;

/// Initialisations that have not been shut down.
pub static SESSIONS: AtomicU32 = AtomicU32::new(0);

pub struct Call {
    function: &'static str,
    pub world: Arc<World>,
    now_ns: u64,
}

/// A GPU, or one of its MIG instances.
pub struct Device<'a> {
    pub world: &'a World,
    pub index: usize,
    pub gpu: &'a Gpu,
    pub instance: Option<&'a Instance>,
    /// How long the counters have run since the scenario stated them.
    pub elapsed_ns: u64,
}

pub fn enter(function: &'static str, slot: usize, body: impl FnOnce(&mut Call) -> Answer) -> Code {
    let started_ns = monotonic_ns();
    SOURCE.shared.count_call(slot);
    let now_ns = SOURCE.shared.counter_time(started_ns);
    let mut call = Call { function, world: SOURCE.world(now_ns), now_ns };
    let answer = call.admit().and_then(|()| body(&mut call));
    SOURCE.shared.count_time(slot, monotonic_ns() - started_ns);
    answer.err().unwrap_or(code::SUCCESS)
}

impl Call {
    fn admit(&mut self) -> Answer {
        self.suffer(|world| &world.scenario.faults)?;
        if self.function.starts_with("nvmlInit") {
            Ok(())
        } else if SESSIONS.load(Ordering::SeqCst) == 0 {
            Err(code::UNINITIALIZED)
        } else if self.world.scenario.driver == Driver::Unloaded {
            Err(code::DRIVER_NOT_LOADED)
        } else {
            Ok(())
        }
    }

    /// Sleeps, then catches up with the scenario.
    pub fn wait(&mut self, duration: Duration) {
        sleep(duration);
        self.now_ns = SOURCE.shared.counter_time(monotonic_ns());
        self.world = SOURCE.world(self.now_ns);
    }

    fn suffer(&mut self, faults: impl Fn(&World) -> &[Fault]) -> Answer {
        let mut position = 0;
        while let Some(fault) = faults(&self.world).get(position) {
            position += 1;
            match fault.effect {
                _ if !self.function.contains(&fault.function) => {}
                Effect::Error(code) => return Err(code),
                Effect::DelayMs(delay) => self.wait(Duration::from_secs_f64(delay / 1e3)),
                Effect::Hang => {
                    self.wait(Duration::from_millis(10));
                    position = 0;
                }
                Effect::HangForever => {
                    SOURCE.shared.count_stuck_call();
                    loop {
                        sleep(Duration::from_secs(3600));
                    }
                }
                Effect::Crash => {
                    // SAFETY: the call has no pointer arguments. It spares the machine a core dump.
                    unsafe { libc::prctl(libc::PR_SET_DUMPABLE, 0 as libc::c_ulong) };
                    std::process::abort()
                }
            }
        }
        Ok(())
    }

    pub fn device(&mut self, handle: Handle) -> Answer<Device<'_>> {
        let (parent, slot) = (handle & !0xff, handle & 0xff);
        if parent == 0 {
            return Err(code::INVALID_ARGUMENT);
        }
        self.suffer(|world| match world.indexes.get(&parent) {
            Some(&index) => &world.scenario.gpus[index].faults,
            None => &[],
        })?;
        let world = &*self.world;
        let index = *world.indexes.get(&parent).ok_or(code::GPU_IS_LOST)?;
        let gpu = &world.scenario.gpus[index];
        let instance = slot.checked_sub(1).map(|slot| {
            gpu.mig.as_ref().and_then(|all| all.get(slot)).ok_or(code::INVALID_ARGUMENT)
        });
        let elapsed_ns = world.scenario.elapsed_ns(self.now_ns);
        Ok(Device { world, index, gpu, instance: instance.transpose()?, elapsed_ns })
    }

    /// For the queries that a MIG handle does not take.
    pub fn whole(&mut self, handle: Handle) -> Answer<Device<'_>> {
        let device = self.device(handle)?;
        if device.instance.is_some() { Err(code::INVALID_ARGUMENT) } else { Ok(device) }
    }

    pub fn gpu(&mut self, handle: Handle) -> Answer<&Gpu> {
        Ok(self.whole(handle)?.gpu)
    }

    /// For the queries that MIG mode turns off.
    pub fn undivided(&mut self, handle: Handle) -> Answer<&Gpu> {
        let gpu = self.device(handle)?.gpu;
        if gpu.mig.is_some() { Err(code::NOT_SUPPORTED) } else { Ok(gpu) }
    }
}
