//! The threads that read for the tracker, and which of their answers the present poll waits for.

use std::collections::BTreeSet;
use std::sync::mpsc::{Receiver, channel};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use super::gauge::{Gauge, Measurement, Question};
use super::origin::Origin;
use crate::probe::host::CommandLine;
use crate::probe::host::pool::{self, Pool, Urgency};
use crate::probe::host::procfs::ProcFs;
use crate::probe::machine::{Infiniband, MachineGauge};
use crate::probe::rest::with_cost;
use crate::probe::{PollOptions, locked};
use model::machine::{InfinibandReading, MachineCounters, MachineRam};
use model::poll::Attribution;

/// A stuck read holds a thread. Command lines get stuck most often, so they have their own.
const MOST_GAUGE_THREADS: usize = 16;
const MOST_ORIGIN_THREADS: usize = 32;
/// It has to name its user, which may ask a directory server.
const WAIT_FOR_COMMAND: Duration = Duration::from_secs(2);

pub enum Answer {
    Machine(MachineRam, Option<MachineCounters>),
    Infiniband(InfinibandReading),
    /// With the serial of the process.
    Origin(u64, Option<Box<Origin>>),
    /// With the serial of the run, and the CPU time that it took to measure.
    Run(u64, Box<Measurement>, Duration),
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Task {
    Machine,
    Infiniband,
    Origin(u64),
    Run(u64),
}

pub struct Readers {
    proc: ProcFs,
    gauges: Pool<Task, (Task, Answer)>,
    origins: Pool<Task, (Task, Answer)>,
    answers: Receiver<(Task, Answer)>,
    machine: Arc<Mutex<MachineGauge>>,
    infiniband: Arc<Mutex<Infiniband>>,
    /// What was asked since the last wait. A task that missed that is not waited for again.
    awaited: BTreeSet<Task>,
    patience: Duration,
    wait_ends: Option<Instant>,
}

impl Readers {
    pub fn new(proc: &ProcFs) -> Self {
        let (sender, answers) = channel();
        Self {
            proc: proc.clone(),
            gauges: Pool::new(MOST_GAUGE_THREADS, sender.clone()),
            origins: Pool::new(MOST_ORIGIN_THREADS, sender),
            answers,
            machine: Arc::new(Mutex::new(MachineGauge::new(proc.clone()))),
            infiniband: Arc::new(Mutex::new(Infiniband::new(proc.clone()))),
            awaited: BTreeSet::new(),
            patience: Duration::ZERO,
            wait_ends: None,
        }
    }

    /// False if the same task is still under way.
    fn ask(&mut self, task: Task, read: impl FnOnce() -> Answer + Send + 'static) -> bool {
        let pool = if let Task::Origin(_) = task { &self.origins } else { &self.gauges };
        let is_asked = pool.enqueue(task, Urgency::Last, move || (task, read()));
        if is_asked {
            self.awaited.insert(task);
        }
        is_asked
    }

    pub fn read_machine(&mut self, options: &PollOptions) {
        let (proc, machine, is_for_row) =
            (self.proc.clone(), Arc::clone(&self.machine), options.closing);
        self.ask(Task::Machine, move || {
            Answer::Machine(proc.ram(), is_for_row.then(|| locked(&machine).read()))
        });
        if is_for_row && !options.is_quick_row {
            let ports = Arc::clone(&self.infiniband);
            self.ask(Task::Infiniband, move || Answer::Infiniband(locked(&ports).read()));
        }
    }

    pub fn measure(
        &mut self,
        serial: u64,
        gauge: &Arc<Mutex<dyn Gauge>>,
        question: Question,
    ) -> bool {
        let gauge = Arc::clone(gauge);
        self.ask(Task::Run(serial), move || {
            let (measurement, cost) = with_cost(|| locked(&gauge).measure(&question));
            Answer::Run(serial, Box::new(measurement), cost)
        })
    }

    pub fn find_origin(&mut self, serial: u64, pid: u32, mode: CommandLine) -> bool {
        let proc = self.proc.clone();
        self.ask(Task::Origin(serial), move || {
            Answer::Origin(serial, Origin::of_gpu_process(&proc, pid, mode).map(Box::new))
        })
    }

    /// It waits, since the command may be over by the next poll.
    pub fn origin_of_command(&self, pid: u32, mode: CommandLine) -> Option<(Origin, Attribution)> {
        let ((done, answer), proc) = (channel(), self.proc.clone());
        std::thread::Builder::new()
            .spawn(move || drop(done.send(Origin::of_command(&proc, pid, mode))))
            .ok()?;
        answer.recv_timeout(WAIT_FOR_COMMAND).ok()?
    }

    pub fn set_going(&self) {
        self.gauges.set_going();
        self.origins.set_going();
    }

    /// Lets [`Self::next`] wait at least this long in all.
    pub fn wait_up_to(&mut self, patience: Duration) {
        self.patience = self.patience.max(patience);
    }

    /// None once all that is awaited has come, or the time is up.
    pub fn next(&mut self) -> Option<Answer> {
        let wait_ends = *self.wait_ends.get_or_insert_with(|| Instant::now() + self.patience);
        loop {
            self.set_going();
            let left = wait_ends.saturating_duration_since(Instant::now());
            let wait =
                if self.awaited.is_empty() { Duration::ZERO } else { left.min(pool::PATIENCE) };
            if let Ok((task, answer)) = self.answers.recv_timeout(wait) {
                self.awaited.remove(&task);
                return Some(answer);
            }
            if wait.is_zero() {
                self.awaited.clear();
                (self.patience, self.wait_ends) = (Duration::ZERO, None);
                return None;
            }
        }
    }
}
