//! Ties GPU processes and reservations into runs, and measures those and the machine.
//!
//! A job, a pod or a container is measured by a `CgroupGauge`, and any other run by a `TreeGauge`
//! on the launcher that its `Origin` names. Every read can block, so each runs on a pool's thread.
//! The readings are started with the driver's sweep, and a poll takes those that have come. Totals
//! only rise, so a late one loses nothing.

mod cgroup_gauge;
mod cgroups;
mod enclosure;
#[allow(unsafe_code)]
mod exit_watch;
mod gauge;
mod launcher;
mod origin;
mod readers;
mod tracked;
mod tree_gauge;

use std::collections::{BTreeMap, VecDeque};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use foldhash::{HashMap, HashSet};

use self::cgroup_gauge::CgroupGauge;
pub use self::enclosure::Enclosure;
pub use self::exit_watch::kernel_gives_exits;
use self::gauge::{Others, Question};
use self::origin::Origin;
use self::readers::{Answer, Readers};
use self::tracked::{EndedRun, RunKind, TrackedRun};
use self::tree_gauge::TreeGauge;
use super::host::procfs::{ProcFs, duration_to_ticks};
use super::host::{Boot, CommandLine, jobs};
use super::reservations::ReservationSources;
use super::rest::{Rest, RestRule};
use super::{PollOptions, clock};
use model::machine::MachineReading;
use model::poll::{Attribution, HostProcess, Poll};
use model::reservation::ReservationHolder;
use model::run::{Exit, ExitNews, Life, RunIdentity};

/// Between rows, the runs are measured at as many polls as 0.06% of a core pays for.
const REST: RestRule = RestRule { factor: 1600, savings: Duration::from_secs(30) };
/// A cgroup may vanish before the next row, so its limits and processes are read this often too.
const THOROUGH_EVERY: Duration = Duration::from_secs(15);
/// How long a poll waits for the readings of a row, and for those of a run that starts or ends.
const WAIT_FOR_ROW: Duration = Duration::from_millis(50);
const WAIT_FOR_CHANGE: Duration = Duration::from_millis(200);
/// So many ended runs are remembered, for a shell that starts its last command by becoming it.
const MOST_ENDED: usize = 256;

/// A GPU process that has been looked into.
struct Placed {
    /// Its job, pod or container at the time.
    group: Option<String>,
    /// None until its origin is known, and for good if it had ended by then.
    run: Option<u64>,
    /// Its origin has to be read again.
    is_stale: bool,
}

pub struct RunTracker {
    proc: ProcFs,
    mode: CommandLine,
    sources: ReservationSources,
    own_pid: u32,
    /// When recording began.
    start_ticks: u64,
    has_polled: bool,
    readers: Readers,
    /// By serial.
    runs: BTreeMap<u64, TrackedRun>,
    ended: VecDeque<EndedRun>,
    last_serial: u64,
    /// By the process's serial.
    placed: HashMap<u64, Placed>,
    machine: MachineReading,
    rest: Rest,
}

impl RunTracker {
    pub fn new(proc: ProcFs, mode: CommandLine, sources: ReservationSources) -> Self {
        Self {
            mode,
            sources,
            own_pid: proc.own_pid().unwrap_or(0),
            start_ticks: duration_to_ticks(clock::steady()),
            has_polled: false,
            readers: Readers::new(&proc),
            runs: BTreeMap::new(),
            ended: VecDeque::new(),
            // A reload may start another tracker, whose runs are not these.
            last_serial: clock::steady().as_micros() as u64,
            placed: HashMap::default(),
            machine: MachineReading::default(),
            rest: Rest::default(),
            proc,
        }
    }

    pub fn configure(&mut self, mode: CommandLine, sources: &ReservationSources) {
        self.sources = sources.clone();
        if mode == std::mem::replace(&mut self.mode, mode) {
            return;
        }
        // The old mode may have shown more. A run that is on a GPU gets its command again.
        self.runs.values_mut().for_each(|run| Arc::make_mut(&mut run.identity).command.clear());
        self.placed.values_mut().for_each(|placed| placed.is_stale = true);
    }

    /// Makes a run of the command that this process has just started, whether or not it opens a GPU.
    pub fn follow_command(&mut self, pid: u32, boot: &Boot) {
        let Some((origin, owner)) = self.readers.origin_of_command(pid, self.mode) else { return };
        let id = owner.placement.group().map(str::to_owned);
        let serial = self.start_on_launcher(RunKind::Command, id, origin, boot);
        self.runs.entry(serial).and_modify(|run| run.learn_owner(&owner));
    }

    pub fn end_command(&mut self, exit: Exit) {
        for run in self.runs.values_mut().filter(|run| run.kind == RunKind::Command) {
            (run.told_exit, run.is_due) = (ExitNews::Known(exit), true);
        }
    }

    /// Starts reading, which goes on while the driver is asked.
    pub fn request(&mut self, options: &PollOptions) {
        if options.closing {
            self.readers.wait_up_to(WAIT_FOR_ROW);
        }
        self.readers.read_machine(options);
        self.measure(options.closing, options.closing || self.rest.is_over(clock::steady()));
        self.readers.set_going();
    }

    /// Measures the runs that may have started or ended and, `with_all`, the others too.
    fn measure(&mut self, is_for_row: bool, with_all: bool) {
        let (now, others) = (clock::steady(), Arc::new(self.others()));
        for (&serial, run) in
            self.runs.iter_mut().filter(|(_, run)| !matches!(run.life, Life::Ended(_)))
        {
            let is_urgent = run.take_urgency(now);
            if !is_urgent && !with_all {
                continue;
            }
            let is_stale = run.thorough_at.is_none_or(|at| now >= at + THOROUGH_EVERY);
            let may_be_over = run.kind == RunKind::Group && run.gpu_pids.is_empty();
            let question = Question {
                now,
                is_thorough: is_for_row || is_urgent || is_stale || may_be_over,
                gpu_pids: run.gpu_pids.clone(),
                others: Arc::clone(&others),
            };
            if question.is_thorough {
                run.thorough_at = Some(now);
            }
            if !self.readers.measure(serial, &run.gauge, question) {
                run.is_due = is_urgent;
            } else if is_urgent {
                self.readers.wait_up_to(WAIT_FOR_CHANGE);
            }
        }
    }

    fn others(&self) -> Others {
        let trees = self.runs.values().filter(|run| run.kind != RunKind::Group);
        let roots = trees.filter_map(TrackedRun::launcher).chain([self.own_pid]).collect();
        Others { roots, run_count: self.runs.len(), ..Others::default() }
    }

    /// Fills in `poll.runs` and `poll.machine`. Its processes and reservations are there already.
    pub fn add_to(&mut self, poll: &mut Poll, boot: &Boot) {
        self.place(poll);
        self.collect(poll, boot);
        self.update_holdings(poll);
        if self.runs.values().any(|run| run.is_due) {
            self.measure(false, false);
            self.collect(poll, boot);
        }
        self.has_polled = true;
        poll.machine = Some(std::mem::take(&mut self.machine));
        let is_all_listed = poll.driver_fault.is_none() && poll.has_every_process_list();
        let mut ended = Vec::new();
        for (&serial, run) in
            self.runs.iter_mut().filter(|(_, run)| !matches!(run.life, Life::Ended(_)))
        {
            poll.runs.push(run.reading(serial, poll.at.steady, is_all_listed));
            // The command's is kept, or its job would start another.
            if matches!(run.life, Life::Ended(_)) && run.kind != RunKind::Command {
                ended.push(serial);
            }
        }
        for serial in ended {
            let Some(inner) = self.runs.remove(&serial) else { continue };
            let ended = EndedRun { above: inner.above, cpu_time: inner.cpu_time, at: poll.at.wall };
            self.runs.values_mut().for_each(|outer| outer.leave_out(&ended));
            if self.ended.len() == MOST_ENDED {
                self.ended.pop_front();
            }
            self.ended.push_back(ended);
        }
    }

    /// Starts a run for each new job, pod and container, and asks for the origin of each new process.
    fn place(&mut self, poll: &Poll) {
        for holder in holders(poll) {
            self.group_run(holder.id(), &holder.job_by_sluid, poll);
        }
        let listed: HashSet<_> = poll.processes.values().map(|process| process.serial).collect();
        self.placed.retain(|serial, _| listed.contains(serial));
        for entry in poll.gpus.iter().flat_map(|gpu| gpu.processes()) {
            let Some(process) = poll.processes.get(&entry.pid) else { continue };
            let group = group_of(&process.owner, poll);
            let placed = self.placed.get(&process.serial);
            let is_placed = placed.is_some_and(|it| it.group.as_deref() == group && !it.is_stale);
            // A display server starts no run while it rests.
            let may_start = group.is_some() || entry.is_charged();
            if is_placed || !may_start || process.is_foreign || process.owner.uid.is_none() {
                continue;
            }
            if let (Some(Placed { group: Some(sluid), run: Some(serial), .. }), Some(job)) =
                (placed, group)
                && jobs::is_named_by_sluid(sluid)
                && let Some(run) = self.runs.get_mut(serial)
            {
                // Its number has been found.
                let identity = Arc::make_mut(&mut run.identity);
                (identity.id, identity.job) = (job.to_owned(), job.to_owned());
            }
            let as_before = placed.filter(|it| it.group.is_none()).and_then(|it| it.run);
            let run = group.map(|id| self.group_run(id, "", poll)).or(as_before);
            self.placed.insert(
                process.serial,
                Placed { group: group.map(str::to_owned), run, is_stale: false },
            );
            if self.readers.find_origin(process.serial, entry.pid, self.mode) {
                self.readers.wait_up_to(WAIT_FOR_CHANGE);
            }
        }
    }

    fn serial_of(&self, id: &str) -> Option<u64> {
        self.runs.iter().find(|(_, run)| run.identity.id == id).map(|(serial, _)| *serial)
    }

    fn group_run(&mut self, id: &str, other_name: &str, poll: &Poll) -> u64 {
        if let Some(serial) = self.serial_of(id) {
            return serial;
        }
        let (names, from) = (vec![id.to_owned(), other_name.to_owned()], self.start_ticks);
        let gauge =
            CgroupGauge::new(&self.proc, &self.sources, names, self.has_polled.then_some(from));
        let identity = RunIdentity {
            id: id.to_owned(),
            started: Some(poll.at.wall),
            ..RunIdentity::default()
        };
        self.start(TrackedRun::new(
            RunKind::Group,
            identity,
            Arc::new(Mutex::new(gauge)),
            poll.at.steady,
        ))
    }

    /// Without an `id`, it is named for its launcher.
    fn start_on_launcher(
        &mut self,
        kind: RunKind,
        id: Option<String>,
        origin: Origin,
        boot: &Boot,
    ) -> u64 {
        let launcher = &origin.launcher;
        let id = id.unwrap_or_else(|| {
            format!("run:{}", boot.process_id(launcher.pid, launcher.stat.start_ticks))
        });
        if let Some(serial) = self.serial_of(&id) {
            return serial;
        }
        // Until now it counted as a worker of the run that started it.
        let was_counted = self.runs.values().any(|outer| outer.has_member(launcher.pid));
        let from = if was_counted { duration_to_ticks(clock::steady()) } else { self.start_ticks };
        let gauge = Arc::new(Mutex::new(TreeGauge::new(&self.proc, launcher, from)));
        let mut run = TrackedRun::new(
            kind,
            RunIdentity { id, ..RunIdentity::default() },
            gauge,
            clock::steady(),
        );
        run.learn_origin(origin, boot);
        self.ended.iter().for_each(|ended| run.leave_out(ended));
        self.start(run)
    }

    fn start(&mut self, run: TrackedRun) -> u64 {
        self.last_serial += 1;
        self.runs.insert(self.last_serial, run);
        self.last_serial
    }

    fn collect(&mut self, poll: &Poll, boot: &Boot) {
        while let Some(answer) = self.readers.next() {
            match answer {
                Answer::Machine(ram, counters) => {
                    (self.machine.ram, self.machine.counters) =
                        (Some(ram), counters.or(self.machine.counters));
                }
                Answer::Infiniband(mut reading) => {
                    let earlier =
                        self.machine.infiniband.take().map(|it| it.changes).unwrap_or_default();
                    reading.changes.splice(0..0, earlier);
                    self.machine.infiniband = Some(reading);
                }
                Answer::Origin(process, origin) => {
                    origin.into_iter().for_each(|it| self.apply_origin(process, *it, boot));
                }
                Answer::Run(serial, measurement, cost) => {
                    self.rest.pay(cost, REST, poll.at.steady);
                    let Some(run) = self.runs.get(&serial) else { continue };
                    let inner = self.runs.values().filter(|inner| run.is_among(&inner.above));
                    let inner: Vec<_> = inner.map(|inner| inner.cpu_time).collect();
                    let learn =
                        |run: &mut TrackedRun| run.learn_measurement(*measurement, &inner, boot);
                    self.runs.entry(serial).and_modify(learn);
                }
            }
        }
    }

    fn apply_origin(&mut self, process: u64, origin: Origin, boot: &Boot) {
        let Some(placed) = self.placed.get(&process) else { return };
        match placed.run.and_then(|serial| self.runs.get_mut(&serial)) {
            Some(run)
                if run.kind == RunKind::Group || run.launcher() == Some(origin.launcher.pid) =>
            {
                run.learn_origin(origin, boot)
            }
            None if placed.group.is_none() => {
                // A process whose ancestors have ended is still known to its run.
                let pid = origin.launcher.pid;
                let has_it = |run: &TrackedRun| origin.above.is_empty() && run.has_member(pid);
                let known =
                    self.runs.iter().find(|(_, run)| has_it(run)).map(|(serial, _)| *serial);
                let serial = known.unwrap_or_else(|| {
                    self.start_on_launcher(RunKind::Launcher, None, origin, boot)
                });
                self.placed.entry(process).and_modify(|placed| placed.run = Some(serial));
            }
            _ => {}
        }
    }

    /// Tells each run which GPU processes and which reservation it has now.
    fn update_holdings(&mut self, poll: &Poll) {
        let mut listed = BTreeMap::<u64, Vec<(u32, &HostProcess)>>::new();
        for (&pid, process) in &poll.processes {
            if let Some(serial) = self.placed.get(&process.serial).and_then(|it| it.run) {
                listed.entry(serial).or_default().push((pid, process));
            }
        }
        for (serial, run) in &mut self.runs {
            let was_held = (std::mem::take(&mut run.is_reserved), run.gpu_pids.is_empty());
            if let Some(holder) = holders(poll).find(|holder| holder.id() == run.identity.id) {
                run.learn_holder(holder);
            }
            let mut own = listed.remove(serial).unwrap_or_default();
            own.sort_unstable_by_key(|(_, process)| process.serial);
            own.last().into_iter().for_each(|(_, latest)| run.learn_owner(&latest.owner));
            run.gpu_pids = own.iter().map(|(pid, _)| *pid).collect();
            run.gpu_pids.sort_unstable();
            run.is_due |= was_held != (run.is_reserved, own.is_empty());
        }
    }
}

fn holders(poll: &Poll) -> impl Iterator<Item = &ReservationHolder> {
    poll.reservations.current.iter().map(|reservation| &*reservation.holder)
}

/// A job goes by its number, also where its cgroup does not.
fn group_of<'a>(owner: &'a Attribution, poll: &'a Poll) -> Option<&'a str> {
    let group = owner.placement.group()?;
    Some(holders(poll).find(|it| it.job_by_sluid == group).map_or(group, ReservationHolder::id))
}
