//! Whose each GPU process is, from `/proc`, without root and without ever blocking for long.

pub(super) mod cgroup;
mod describe;
pub(super) mod jobs;
pub(super) mod lookups;
mod pid_one;
pub(super) mod pool;
pub mod procfs;
mod redact;
mod tracked;
mod usage_gauge;
pub mod users;
mod view;

use std::path::Path;
use std::time::Duration;

use foldhash::HashMap;
pub use redact::CommandLine;
pub use tracked::Boot;
pub use view::Limit;

use self::describe::{Description, ProcAnswer};
use self::lookups::{LookupResult, Lookups};
use self::pool::Urgency;
use self::procfs::ProcFs;
use self::tracked::{DueRead, ProcessPresence, Tracked};
use self::usage_gauge::GaugeKind;
use self::users::UserNames;
use self::view::View;
use model::moment::Moment;
use model::poll::Poll;

/// Beyond this, gauges hold no descriptor: the usual limit is 1,024.
const MOST_OPEN_GAUGES: usize = 640;
/// The driver may list a process for a moment after it has ended.
const MISSING_FOR: Duration = Duration::from_secs(6);

pub struct Inspector {
    proc: ProcFs,
    is_native: bool,
    view: View,
    mode: CommandLine,
    boot: Boot,
    polled_at: Moment,
    tracked: HashMap<u32, Tracked>,
    users: UserNames,
    lookups: Lookups,
    last_serial: u64,
    limits: Vec<Limit>,
    limits_taken: usize,
}

impl Inspector {
    pub fn new(root: &Path, mode: CommandLine) -> Self {
        let proc = ProcFs::new(root);
        Self {
            is_native: proc.is_native(),
            view: View::of(&proc),
            mode,
            boot: Boot { id: proc.boot_id(), time: proc.boot_time() },
            polled_at: super::clock::now(),
            tracked: HashMap::default(),
            users: UserNames::default(),
            lookups: Lookups::new(proc.clone()),
            last_serial: 0,
            limits: Vec::new(),
            limits_taken: 0,
            proc,
        }
    }

    pub fn configure(&mut self, root: &Path, mode: CommandLine) {
        if root != self.proc.root() {
            *self = Self { last_serial: self.last_serial, ..Self::new(root, mode) };
        } else if mode != self.mode {
            self.mode = mode;
            self.tracked.values_mut().for_each(Tracked::forget_command);
        }
    }

    pub fn boot(&self) -> &Boot {
        &self.boot
    }

    pub fn take_limits(&mut self) -> Vec<Limit> {
        let new = self.limits[self.limits_taken..].to_vec();
        self.limits_taken = self.limits.len();
        new
    }

    /// Fills in `poll.processes`, and blanks what the driver cannot know from here.
    pub fn attribute(&mut self, poll: &mut Poll) {
        let now = poll.at.steady;
        if poll.at.clock_step_since(self.polled_at).is_some() {
            self.boot.time = self.proc.boot_time();
        }
        self.polled_at = poll.at;
        for limit in self.view.limits(&poll.driver_version) {
            poll.lists_own_namespace_only |= limit == Limit::OwnNamespaceOnly;
            self.note(limit);
        }
        let entries = poll.gpus.iter().flat_map(|gpu| gpu.processes());
        // A process that is on several GPUs is in it several times.
        let listed: Vec<u32> = entries.map(|entry| entry.pid).collect();
        let has_foreign_pids = self.view.has_foreign_pids(&poll.driver_version);
        for &pid in &listed {
            self.track(pid, now).process.is_foreign |= has_foreign_pids;
        }
        // While a list is missing, so may be processes that are still there.
        let is_all_listed = poll.has_every_process_list();
        self.tracked.retain(|_, it| it.listed_at == now || !is_all_listed && it.may_return(now));
        self.lookups.retain(|pid| self.tracked.contains_key(&pid));

        if !has_foreign_pids {
            let is_crowd = self.tracked.len() > MOST_OPEN_GAUGES;
            for &pid in &listed {
                self.refresh(pid, now, is_crowd);
            }
        }
        self.lookups.begin_waiting();
        while let Some(finding) = self.lookups.next() {
            self.apply(finding, now);
        }
        if self.lookups.are_commands_blocked() {
            self.note(Limit::BlockedCommandLines);
        }
        poll.processes =
            listed.iter().map(|pid| (*pid, self.tracked[pid].process.clone())).collect();
        self.view.blank_untrusted(poll);
    }

    fn note(&mut self, limit: Limit) {
        if !self.limits.contains(&limit) {
            self.limits.push(limit);
        }
    }

    fn track(&mut self, pid: u32, now: Duration) -> &mut Tracked {
        let tracked = self.tracked.entry(pid).or_insert_with(|| {
            self.last_serial += 1;
            Tracked::new(pid, self.last_serial, &self.boot, now)
        });
        tracked.listed_at = now;
        tracked
    }

    /// The PID now stands for another process than before.
    fn start_over(&mut self, pid: u32, now: Duration) -> &mut Tracked {
        self.tracked.remove(&pid);
        self.track(pid, now)
    }

    fn refresh(&mut self, pid: u32, now: Duration, is_crowd: bool) {
        let Some(tracked) = self.tracked.get_mut(&pid) else { return };
        tracked.read_gauge(now);
        let Some(read) = tracked.due_read(now, is_crowd) else { return };
        // With a gauge it would be described too seldom to notice who else hides behind PID 1.
        let gauge = if !self.is_native || tracked.has_gauge() || pid == 1 {
            None
        } else if is_crowd {
            Some(GaugeKind::Reopening)
        } else {
            Some(GaugeKind::Open)
        };
        let (lookups, view) = (&mut self.lookups, self.view);
        let is_asked = match read {
            DueRead::FirstDescription => lookups.describe(pid, view, gauge, Urgency::First),
            DueRead::Description => lookups.describe(pid, view, gauge, Urgency::Last),
            DueRead::Vitals => lookups.measure(pid),
        };
        if is_asked {
            tracked.note_asked(read, now);
        } else {
            tracked.expire_usage(now);
        }
    }

    fn apply(&mut self, finding: LookupResult, now: Duration) {
        match finding {
            LookupResult::Process { pid, answer } => self.apply_answer(pid, answer, now),
            LookupResult::Command { pid, start_ticks, found } => {
                let Some(tracked) = self.tracked.get_mut(&pid) else { return };
                if found.mode != self.mode {
                    tracked.forget_command();
                } else if tracked.presence == (ProcessPresence::StartedAt { ticks: start_ticks }) {
                    tracked.learn_command(found);
                }
            }
            LookupResult::User { uid, name } => {
                if !self.users.learn(uid, &name, now) {
                    return;
                }
                for tracked in self.tracked.values_mut() {
                    if tracked.billed_uid() == Some(uid) {
                        tracked.learn_user(&name);
                    }
                }
            }
        }
    }

    fn apply_answer(&mut self, pid: u32, answer: ProcAnswer, now: Duration) {
        let Some(tracked) = self.tracked.get_mut(&pid) else { return };
        match answer {
            ProcAnswer::Described(description) => self.apply_description(pid, *description, now),
            ProcAnswer::Measured(vitals) => {
                if tracked.presence
                    == (ProcessPresence::StartedAt { ticks: vitals.stat.start_ticks })
                {
                    tracked.learn_vitals(vitals);
                } else {
                    self.start_over(pid, now);
                    self.refresh(pid, now, true);
                }
            }
            ProcAnswer::Missing => {
                tracked.forget_usage();
                if tracked.presence == ProcessPresence::Unanswered {
                    tracked.presence = ProcessPresence::Absent;
                }
                if tracked.presence == ProcessPresence::Absent
                    && now > tracked.first_seen + MISSING_FOR
                {
                    self.note(Limit::MissingPid);
                }
            }
            ProcAnswer::AnotherProcess => {
                if matches!(tracked.presence, ProcessPresence::StartedAt { .. }) {
                    self.start_over(pid, now).note_asked(DueRead::Description, now);
                }
                self.track(pid, now).presence = ProcessPresence::Absent;
                self.note(Limit::PidOne);
            }
        }
    }

    fn apply_description(&mut self, pid: u32, description: Description, now: Duration) {
        let ticks = description.vitals.stat.start_ticks;
        let known = self.tracked[&pid].presence;
        let is_same = known == ProcessPresence::StartedAt { ticks };
        if !is_same && known != ProcessPresence::Unanswered {
            self.start_over(pid, now).note_asked(DueRead::Description, now);
        }
        let Some(tracked) = self.tracked.get_mut(&pid) else { return };
        tracked.learn_description(pid, description, &self.boot);
        if self.mode != CommandLine::Off || tracked.has_sluid() {
            let is_awaited = !is_same || tracked.process.owner.command.is_empty();
            let urgency = if is_awaited { Urgency::First } else { Urgency::Last };
            self.lookups.read_command((pid, ticks), self.mode, tracked.has_sluid(), urgency);
        }
        let Some(uid) = tracked.billed_uid() else { return };
        let name = self.users.get(uid);
        tracked.learn_user(name.unwrap_or_default());
        if self.users.is_due(uid, now) {
            let urgency = if name.is_none() { Urgency::First } else { Urgency::Last };
            self.lookups.name_user(uid, urgency);
        }
    }
}
