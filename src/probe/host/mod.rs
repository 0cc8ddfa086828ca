//! Whose each GPU process is, from `/proc`, without root and without ever blocking for long.

mod cgroup;
mod describe;
pub(super) mod pool;
pub mod procfs;
mod redact;
mod tracked;
mod view;

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::mpsc::{Receiver, Sender, channel};
use std::time::{Duration, Instant};

pub use redact::CommandLine;
pub use view::Limit;

use self::describe::Finding;
use self::pool::Pool;
use self::procfs::ProcFs;
use self::tracked::{Boot, Tracked};
use self::view::View;
use crate::model::moment::Moment;
use crate::model::poll::Poll;

/// How long a poll waits, once, to learn about a new process. Slower findings join later polls.
const FIRST_LOOK: Duration = Duration::from_millis(200);
/// Each gauge holds a descriptor, and the usual limit is 1,024.
const MOST_GAUGES: usize = 640;
const USER_NAME_LIFETIME: Duration = Duration::from_secs(600);
/// The driver may list a process for a moment after it has ended.
const MISSING_FOR: Duration = Duration::from_secs(6);

enum Message {
    Process { pid: u32, lookup: u64, finding: Finding },
    User { uid: u32, name: String },
}

struct UserName {
    name: String,
    /// None while it is being looked up.
    found_at: Option<Duration>,
}

pub struct Inspector {
    proc: ProcFs,
    is_native: bool,
    view: View,
    mode: CommandLine,
    boot: Boot,
    boot_read_at: Moment,
    tracked: BTreeMap<u32, Tracked>,
    users: BTreeMap<u32, UserName>,
    /// The look-ups that this poll waits for.
    awaited: Vec<u64>,
    awaited_users: Vec<u32>,
    pool: Pool,
    messages: (Sender<Message>, Receiver<Message>),
    /// Numbers processes and look-ups alike.
    counter: u64,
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
            boot_read_at: super::clock::now(),
            proc,
            tracked: BTreeMap::new(),
            users: BTreeMap::new(),
            awaited: Vec::new(),
            awaited_users: Vec::new(),
            pool: Pool::default(),
            messages: channel(),
            counter: 0,
            limits: Vec::new(),
            limits_taken: 0,
        }
    }

    pub fn configure(&mut self, root: &Path, mode: CommandLine) {
        if root != self.proc.root() {
            *self = Self { counter: self.counter, ..Self::new(root, mode) };
        } else if std::mem::replace(&mut self.mode, mode) != mode {
            for tracked in self.tracked.values_mut() {
                tracked.owner_mut().command.clear();
                tracked.describe_again();
            }
        }
    }

    pub fn take_limits(&mut self) -> Vec<Limit> {
        self.limits[std::mem::replace(&mut self.limits_taken, self.limits.len())..].to_vec()
    }

    /// Fills in `poll.processes`, and blanks what the driver cannot know from here.
    pub fn attribute(&mut self, poll: &mut Poll) {
        let now = poll.at.steady;
        if poll.at.clock_step_since(std::mem::replace(&mut self.boot_read_at, poll.at)).is_some() {
            self.boot.time = self.proc.boot_time();
        }
        self.view.limits(&poll.driver_version).for_each(|limit| self.note(limit));
        self.view.blank_untrusted(poll);
        let mut listed: Vec<_> =
            poll.gpus.iter().flat_map(|gpu| gpu.processes()).map(|entry| entry.pid).collect();
        listed.sort_unstable();
        listed.dedup();
        // While a list is missing, so may be processes that are still there.
        let all_listed = poll
            .gpus
            .iter()
            .all(|gpu| gpu.sample().is_some_and(|sample| sample.processes.complete));
        self.tracked.retain(|pid, tracked| {
            listed.binary_search(pid).is_ok() || !all_listed && tracked.may_return(now)
        });
        let can_look = !self.view.has_foreign_pids(&poll.driver_version);
        for &pid in &listed {
            self.track(pid, now, can_look);
        }
        self.collect(now);
        let tracked =
            listed.iter().filter_map(|pid| Some((*pid, self.tracked.get(pid)?.process.clone())));
        poll.processes = tracked.collect();
    }

    fn note(&mut self, limit: Limit) {
        if !self.limits.contains(&limit) {
            self.limits.push(limit);
        }
    }

    fn track(&mut self, pid: u32, now: Duration, can_look: bool) {
        self.counter += 1;
        let (lookup, with_gauge) =
            (self.counter, self.is_native && self.tracked.len() < MOST_GAUGES);
        let tracked =
            self.tracked.entry(pid).or_insert_with(|| Tracked::new(pid, lookup, &self.boot, now));
        tracked.listed_at = now;
        if !can_look || !tracked.refresh(now) {
            return;
        }
        if tracked.begin_lookup(lookup, now) {
            self.awaited.push(lookup);
        }
        let with_gauge = with_gauge && tracked.gauge.is_none();
        let (proc, mode, sender) = (self.proc.clone(), self.mode, self.messages.0.clone());
        let send = move |finding| drop(sender.send(Message::Process { pid, lookup, finding }));
        self.pool.run(move || describe::process(&proc, pid, mode, with_gauge, send));
    }

    fn collect(&mut self, now: Duration) {
        let mut deadline = None;
        loop {
            while let Ok(message) = self.messages.1.try_recv() {
                self.apply(message, now);
            }
            self.pool.unblock();
            let is_done = self.awaited.is_empty() && self.awaited_users.is_empty();
            if is_done
                || *deadline.get_or_insert_with(|| Instant::now() + FIRST_LOOK) <= Instant::now()
            {
                break;
            }
            if let Ok(message) = self.messages.1.recv_timeout(pool::PATIENCE) {
                self.apply(message, now);
            }
        }
        self.awaited.clear();
        self.awaited_users.clear();
    }

    fn apply(&mut self, message: Message, now: Duration) {
        match message {
            Message::Process { pid, lookup, finding } => {
                self.apply_finding(pid, lookup, finding, now)
            }
            Message::User { uid, name } => {
                self.awaited_users.retain(|&awaited| awaited != uid);
                let Some(user) = self.users.get_mut(&uid) else { return };
                user.found_at = Some(now);
                // A directory server that is down does not make a known user unknown.
                if !name.is_empty() && name != user.name {
                    let theirs = self
                        .tracked
                        .values_mut()
                        .filter(|tracked| tracked.process.owner.uid == Some(uid));
                    theirs.for_each(|tracked| tracked.owner_mut().user.clone_from(&name));
                    user.name = name;
                }
            }
        }
    }

    fn apply_finding(&mut self, pid: u32, lookup: u64, finding: Finding, now: Duration) {
        let Some(tracked) =
            self.tracked.get_mut(&pid).filter(|tracked| tracked.lookup == Some(lookup))
        else {
            return;
        };
        if matches!(finding, Finding::Command(_) | Finding::Missing) {
            tracked.lookup = None;
            self.awaited.retain(|&awaited| awaited != lookup);
        }
        match finding {
            Finding::Basics(basics) => {
                if tracked.start_ticks.is_some_and(|known| known != basics.stat.start_ticks) {
                    *tracked = Tracked::new(pid, lookup, &self.boot, now);
                    tracked.begin_lookup(lookup, now);
                    self.awaited.push(lookup);
                }
                tracked.learn(pid, basics, &self.boot);
                self.name_owner(pid, now);
            }
            Finding::Placement(placement) => tracked.owner_mut().placement = placement,
            Finding::Command(Some(command)) => tracked.owner_mut().command = command,
            Finding::Command(None) => {}
            Finding::Missing => {
                tracked.forget_usage();
                if *tracked.start_ticks.get_or_insert(0) == 0
                    && now > tracked.first_seen + MISSING_FOR
                {
                    self.note(Limit::MissingPid);
                }
            }
        }
    }

    fn name_owner(&mut self, pid: u32, now: Duration) {
        let Some(owner) = self.tracked.get_mut(&pid).map(Tracked::owner_mut) else { return };
        let Some(uid) = owner.uid else { return };
        let is_new = !self.users.contains_key(&uid);
        let user =
            self.users.entry(uid).or_insert(UserName { name: String::new(), found_at: None });
        owner.user.clone_from(&user.name);
        if is_new || user.found_at.take_if(|found| now > *found + USER_NAME_LIFETIME).is_some() {
            self.awaited_users.extend(is_new.then_some(uid));
            let sender = self.messages.0.clone();
            self.pool.run(move || {
                drop(sender.send(Message::User { uid, name: describe::user_name(uid) }))
            });
        }
    }
}
