//! What is known of one run, when to measure it again, and when it is over.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use chrono::{DateTime, Utc};

use super::exit_watch::ExitWatch;
use super::gauge::{Gauge, Measurement, Presence};
use super::origin::Origin;
use crate::probe::host::Boot;
use model::poll::Attribution;
use model::reservation::ReservationHolder;
use model::run::{Exit, ExitNews, Life, RunIdentity, RunReading, RunUsage};

/// How long a process's parent gets to wait for it, and a scheduler to run its epilog.
const LONGEST_WAIT_FOR_PARENT: Duration = Duration::from_secs(5);
const LONGEST_WAIT_FOR_EPILOG: Duration = Duration::from_secs(120);
/// A container's first process decides its ending only if it was about the last to go.
const LONGEST_TEARDOWN: Duration = Duration::from_secs(120);
/// While a GPU's processes cannot be listed, a run whose cgroup cannot be seen may be among them.
const UNLISTED_LIFETIME: Duration = Duration::from_secs(600);

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum RunKind {
    /// A job, a pod or a container.
    Group,
    Launcher,
    /// What this very process has started, and will give the exit of.
    Command,
}

/// What is remembered of a run, since its CPU time lives on in the figures of its ancestors.
pub struct EndedRun {
    pub above: Vec<u32>,
    pub cpu_time: Duration,
    pub at: DateTime<Utc>,
}

pub struct TrackedRun {
    pub kind: RunKind,
    pub identity: Arc<RunIdentity>,
    pub gauge: Arc<Mutex<dyn Gauge>>,
    pub gpu_pids: Vec<u32>,
    pub is_reserved: bool,
    /// Something has changed that may be its start or its end.
    pub is_due: bool,
    pub thorough_at: Option<Duration>,
    /// Its launcher's ancestors.
    pub above: Vec<u32>,
    /// The CPU time of the runs that it started, which it has absorbed by waiting for them.
    inner_cpu_time: Duration,
    /// When the last of those ended, if its launcher was their shell and has since become this.
    began_after: Option<DateTime<Utc>>,
    /// Its launcher's success then says nothing of the run.
    has_outlived_launcher: bool,
    pub cpu_time: Duration,
    pub life: Life,
    /// From the scheduler's hook, or from `time`.
    pub told_exit: ExitNews,
    exit_watch: Option<ExitWatch>,
    /// When the watched process was found to have ended.
    exited_at: Option<Duration>,
    label: String,
    schedulers_name: String,
    presence: Presence,
    usage: Option<RunUsage>,
    /// As last listed, in order.
    members: Vec<u32>,
    /// When it was last on a GPU or reserved, and when it was last found to be running.
    held_at: Duration,
    running_at: Duration,
}

impl TrackedRun {
    pub fn new(
        kind: RunKind,
        identity: RunIdentity,
        gauge: Arc<Mutex<dyn Gauge>>,
        now: Duration,
    ) -> Self {
        Self {
            kind,
            identity: Arc::new(identity),
            gauge,
            gpu_pids: Vec::new(),
            is_reserved: false,
            is_due: true,
            thorough_at: None,
            above: Vec::new(),
            inner_cpu_time: Duration::ZERO,
            began_after: None,
            has_outlived_launcher: false,
            cpu_time: Duration::ZERO,
            life: Life::Running,
            told_exit: if kind == RunKind::Command { ExitNews::Awaited } else { ExitNews::Unknown },
            exit_watch: None,
            exited_at: None,
            label: String::new(),
            schedulers_name: String::new(),
            presence: Presence::There,
            usage: None,
            members: Vec::new(),
            held_at: now,
            running_at: now,
        }
    }

    pub fn launcher(&self) -> Option<u32> {
        self.identity.launcher.as_ref().map(|(pid, _)| *pid)
    }

    /// Whether it has no cgroup, and its launcher is among those ancestors of another run.
    pub fn is_among(&self, above: &[u32]) -> bool {
        self.kind != RunKind::Group && self.launcher().is_some_and(|it| above.contains(&it))
    }

    pub fn leave_out(&mut self, ended: &EndedRun) {
        // Otherwise it only has the PID of that ancestor.
        if !self.is_among(&ended.above) || self.identity.started > Some(ended.at) {
            return;
        }
        self.inner_cpu_time += ended.cpu_time;
        if self.kind == RunKind::Launcher && self.launcher() == ended.above.first().copied() {
            self.began_after = Some(ended.at);
            Arc::make_mut(&mut self.identity).started = self.began_after;
        }
    }

    pub fn has_member(&self, pid: u32) -> bool {
        self.kind != RunKind::Group && self.members.binary_search(&pid).is_ok()
    }

    /// Copies its identity only if `field` changes, since that is asked at every poll.
    fn set(
        &mut self,
        field: fn(&mut RunIdentity) -> &mut String,
        current: fn(&RunIdentity) -> &str,
        value: &str,
    ) {
        if !value.is_empty() && current(&self.identity) != value {
            value.clone_into(field(Arc::make_mut(&mut self.identity)));
        }
    }

    /// A job's user is the one who holds it, or else that of its first process.
    pub fn learn_owner(&mut self, owner: &Attribution) {
        if self.identity.uid.is_none() || self.identity.uid == owner.uid {
            self.learn_user(owner.uid, &owner.user);
        }
        let placement = &owner.placement;
        if self.identity.job.is_empty() {
            self.set(|it| &mut it.job, |it| &it.job, &placement.job);
        }
        self.set(|it| &mut it.pod, |it| &it.pod, &placement.pod);
        self.set(|it| &mut it.container, |it| &it.container, &placement.container);
    }

    pub fn learn_holder(&mut self, holder: &ReservationHolder) {
        self.is_reserved = true;
        self.learn_user(holder.uid, &holder.user);
        self.set(|it| &mut it.job, |it| &it.job, &holder.job);
        self.set(|it| &mut it.pod, |it| &it.pod, &holder.pod);
        self.set(|it| &mut it.array_task, |it| &it.array_task, &holder.array_task);
        self.learn_name(if holder.pod.is_empty() { &holder.job_name } else { &holder.pod_name });
    }

    fn learn_user(&mut self, uid: Option<u32>, name: &str) {
        if uid.is_some() && self.identity.uid != uid {
            let identity = Arc::make_mut(&mut self.identity);
            (identity.uid, identity.user) = (uid, String::new());
        }
        self.set(|it| &mut it.user, |it| &it.user, name);
    }

    fn learn_name(&mut self, name: &str) {
        if !name.is_empty() && name != self.schedulers_name {
            name.clone_into(&mut self.schedulers_name);
            self.rename();
        }
    }

    /// A pod's name gives its account, so no label may hide that or pass for one.
    fn rename(&mut self) {
        let identity = Arc::make_mut(&mut self.identity);
        let is_pod = !identity.pod.is_empty();
        identity.name = if is_pod && self.schedulers_name.is_empty() {
            self.label.replace('/', "_")
        } else if is_pod || self.label.is_empty() {
            self.schedulers_name.clone()
        } else {
            self.label.clone()
        };
    }

    /// A job goes by its latest GPU process.
    pub fn learn_origin(&mut self, origin: Origin, boot: &Boot) {
        let Origin { launcher, command, label, above, exit } = origin;
        self.learn_start(launcher.stat.start_ticks, boot);
        let identity = Arc::make_mut(&mut self.identity);
        identity.launcher =
            Some((launcher.pid, boot.process_id(launcher.pid, launcher.stat.start_ticks)));
        identity.command = command;
        self.above = above;
        if !label.is_empty() {
            self.label = label;
        }
        self.rename();
        if exit.is_some() && self.exit_watch.as_ref().is_none_or(ExitWatch::has_ended) {
            (self.exit_watch, self.exited_at) = (exit, None);
        }
    }

    fn learn_start(&mut self, ticks: u64, boot: &Boot) {
        let started = boot.start_time(ticks).max(self.began_after);
        if started.is_some() && (self.identity.started.is_none() || started < self.identity.started)
        {
            Arc::make_mut(&mut self.identity).started = started;
        }
    }

    /// `inner` is the CPU time of each run that it has started and that is not yet known to have ended.
    pub fn learn_measurement(&mut self, measurement: Measurement, inner: &[Duration], boot: &Boot) {
        let Measurement { mut usage, presence, start_ticks, pod_name, exit } = measurement;
        if let Some(cpu_time) = &mut usage.cpu_time {
            // A census is not of one instant, so its total can fall a little.
            let mut rise = cpu_time.saturating_sub(self.inner_cpu_time + self.cpu_time);
            // It may just have absorbed one. If not, this is only put off.
            for &inner in inner {
                if rise >= inner.mul_f64(0.9) {
                    rise = rise.saturating_sub(inner);
                }
            }
            self.cpu_time += rise;
            *cpu_time = self.cpu_time;
        }
        self.members = usage.pids.clone().unwrap_or_default();
        (self.usage, self.presence) = (Some(usage), presence);
        self.has_outlived_launcher |=
            presence == Presence::Orphans && self.gpu_pids.iter().any(|&pid| self.has_member(pid));
        if self.kind == RunKind::Group {
            self.told_exit = exit;
        }
        start_ticks.into_iter().for_each(|ticks| self.learn_start(ticks, boot));
        self.learn_name(&pod_name.unwrap_or_default());
    }

    /// Whether it is to be measured whatever that costs, since it may have ended.
    pub fn take_urgency(&mut self, now: Duration) -> bool {
        if self.exited_at.is_none() && self.exit_watch.as_ref().is_some_and(ExitWatch::has_ended) {
            (self.exited_at, self.is_due) = (Some(now), true);
        }
        std::mem::take(&mut self.is_due) || self.life == Life::Ending
    }

    /// `is_all_listed` is whether a process that is on none of the driver's lists is on no GPU.
    pub fn reading(&mut self, serial: u64, now: Duration, is_all_listed: bool) -> RunReading {
        if self.is_reserved || !self.gpu_pids.is_empty() {
            self.held_at = now;
        }
        if self.is_running(now, is_all_listed) {
            (self.life, self.running_at) = (Life::Running, now);
        } else {
            self.life = match self.exit(now) {
                ExitNews::Known(exit) => Life::Ended(Some(exit)),
                ExitNews::Awaited => Life::Ending,
                ExitNews::Unknown => Life::Ended(None),
            };
        }
        let (identity, gpu_pids) = (Arc::clone(&self.identity), self.gpu_pids.clone());
        RunReading { serial, identity, gpu_pids, usage: self.usage.take(), life: self.life }
    }

    fn is_running(&self, now: Duration, is_all_listed: bool) -> bool {
        match (self.kind, self.presence) {
            (RunKind::Command, _) => self.told_exit == ExitNews::Awaited,
            (_, Presence::There) => true,
            // What a launcher leaves behind, such as a logging service, is no reason to go on.
            (_, Presence::Orphans) => !self.gpu_pids.is_empty(),
            (_, Presence::Gone) => self.is_reserved,
            (_, Presence::Unknown) if is_all_listed => self.held_at == now,
            (_, Presence::Unknown) => now < self.held_at + UNLISTED_LIFETIME,
        }
    }

    fn exit(&self, now: Duration) -> ExitNews {
        let waited = now.saturating_sub(self.running_at);
        let is_recent = self.exited_at.is_none_or(|at| self.running_at < at + LONGEST_TEARDOWN);
        let watch = self.exit_watch.as_ref().filter(|_| is_recent || self.kind != RunKind::Group);
        match (self.told_exit, watch.map(ExitWatch::news).unwrap_or_default()) {
            (ExitNews::Awaited, _) if waited < LONGEST_WAIT_FOR_EPILOG => ExitNews::Awaited,
            // Slurm says 0 of a job that it has cancelled.
            (ExitNews::Known(Exit::Status(0)), watched @ ExitNews::Known(_)) => watched,
            (told @ ExitNews::Known(_), _) => told,
            (_, ExitNews::Awaited) if waited > LONGEST_WAIT_FOR_PARENT => ExitNews::Unknown,
            (_, ExitNews::Known(Exit::Status(0))) if self.has_outlived_launcher => {
                ExitNews::Unknown
            }
            (_, watched) => watched,
        }
    }
}
