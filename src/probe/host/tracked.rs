//! What is known of one PID that the driver lists, and when to look again.

use std::sync::Arc;
use std::time::Duration;

use chrono::{DateTime, TimeDelta, Utc};

use super::describe::{CommandAndJob, Description, Vitals};
use super::jobs;
use super::procfs::ticks_to_duration;
use super::usage_gauge::UsageGauge;
use model::poll::{Attribution, HostProcess, Usage};
use model::units::Bytes;

/// A little under a second, so that a poll each second never skips one.
const USAGE_EVERY: Duration = Duration::from_millis(950);
const USAGE_LIFETIME: Duration = Duration::from_secs(5);
/// Processes rename themselves soon after they start, and seldom later.
const SHORTEST_PAUSE: Duration = Duration::from_secs(2);
const LONGEST_PAUSE: Duration = Duration::from_secs(600);
/// How long a process is remembered while the list that it was on cannot be read.
const UNLISTED_LIFETIME: Duration = Duration::from_secs(600);

/// This boot, as far as process identities and start times depend on it.
pub struct Boot {
    pub id: String,
    pub time: Option<DateTime<Utc>>,
}

impl Boot {
    /// The `process_id` cell.
    pub fn process_id(&self, pid: u32, start_ticks: u64) -> String {
        format!("{}-{pid}-{start_ticks}", self.id)
    }

    pub fn start_time(&self, start_ticks: u64) -> Option<DateTime<Utc>> {
        self.time?.checked_add_signed(TimeDelta::from_std(ticks_to_duration(start_ticks)).ok()?)
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum ProcessPresence {
    Unanswered,
    /// `/proc` has not had the process that the driver means.
    Absent,
    StartedAt {
        ticks: u64,
    },
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum DueRead {
    /// Nothing that is known can be trusted, so the poll waits for this one.
    FirstDescription,
    Description,
    Vitals,
}

pub struct Tracked {
    pub process: HostProcess,
    pub presence: ProcessPresence,
    pub first_seen: Duration,
    pub listed_at: Duration,
    billed_uid: Option<u32>,
    /// The job's name where its cgroup has no number.
    sluid: Option<String>,
    gauge: Option<UsageGauge>,
    /// None while nothing that is known can be trusted.
    describe_at: Option<Duration>,
    asked_at: Duration,
    /// The last reading of its CPU time, and when it was taken.
    cpu_time: Option<(Duration, Duration)>,
}

impl Tracked {
    pub fn new(pid: u32, serial: u64, boot: &Boot, now: Duration) -> Self {
        let owner = Attribution { process_id: boot.process_id(pid, 0), ..Attribution::default() };
        // PID 1 is in doubt until `/proc` has vouched for it.
        let is_foreign = pid == 1;
        Self {
            process: HostProcess {
                serial,
                owner: owner.into(),
                is_foreign,
                usage: Usage::default(),
            },
            presence: ProcessPresence::Unanswered,
            first_seen: now,
            listed_at: now,
            billed_uid: None,
            sluid: None,
            gauge: None,
            describe_at: None,
            asked_at: now,
            cpu_time: None,
        }
    }

    fn owner_mut(&mut self) -> &mut Attribution {
        Arc::make_mut(&mut self.process.owner)
    }

    pub fn billed_uid(&self) -> Option<u32> {
        self.billed_uid
    }

    pub fn has_sluid(&self) -> bool {
        self.sluid.is_some()
    }

    pub fn has_gauge(&self) -> bool {
        self.gauge.is_some()
    }

    pub fn may_return(&self, now: Duration) -> bool {
        now < self.listed_at + UNLISTED_LIFETIME
    }

    pub fn read_gauge(&mut self, now: Duration) {
        let Some(gauge) = &mut self.gauge else { return };
        if self.cpu_time.is_some_and(|(_, at)| now < at + USAGE_EVERY) {
            return;
        }
        match gauge.read() {
            Some((rss, cpu_time)) => self.record_usage(now, Some(rss), cpu_time),
            // It has ended, and its PID may already be another's.
            None => {
                self.forget_usage();
                self.describe_at = None;
            }
        }
    }

    /// In a crowd, it is too dear to describe each process that has no gauge every second.
    pub fn due_read(&self, now: Duration, is_in_crowd: bool) -> Option<DueRead> {
        let Some(describe_at) = self.describe_at else { return Some(DueRead::FirstDescription) };
        if now >= describe_at {
            Some(DueRead::Description)
        } else if self.has_gauge() || now < self.asked_at + USAGE_EVERY {
            None
        } else if is_in_crowd && matches!(self.presence, ProcessPresence::StartedAt { .. }) {
            Some(DueRead::Vitals)
        } else {
            Some(DueRead::Description)
        }
    }

    pub fn note_asked(&mut self, read: DueRead, now: Duration) {
        self.asked_at = now;
        if read != DueRead::Vitals {
            let age = now.saturating_sub(self.first_seen);
            self.describe_at = Some(now + (age * 9).clamp(SHORTEST_PAUSE, LONGEST_PAUSE));
        }
    }

    /// For when a read is overdue: an old figure must not pass for the present one.
    pub fn expire_usage(&mut self, now: Duration) {
        if !self.has_gauge() && self.cpu_time.is_some_and(|(_, at)| now > at + USAGE_LIFETIME) {
            self.forget_usage();
        }
    }

    pub fn forget_usage(&mut self) {
        (self.gauge, self.cpu_time, self.process.usage) = (None, None, Usage::default());
    }

    pub fn forget_command(&mut self) {
        self.owner_mut().command.clear();
        self.describe_at = None;
    }

    pub fn learn_description(&mut self, pid: u32, description: Description, boot: &Boot) {
        let Description { vitals, uid, billed_uid, placement, gauge } = description;
        if self.presence == ProcessPresence::Unanswered {
            let ticks = vitals.stat.start_ticks;
            (self.presence, self.process.is_foreign) =
                (ProcessPresence::StartedAt { ticks }, false);
            self.owner_mut().process_id = boot.process_id(pid, ticks);
            self.owner_mut().started = boot.start_time(ticks);
        }
        // A process that has ended has left its cgroups, which must not erase what is known.
        if uid.is_some() && (placement.is_some() || self.billed_uid.is_none()) {
            (self.owner_mut().uid, self.billed_uid) = (uid, billed_uid);
        }
        if let Some(mut placement) = placement {
            if self.sluid.as_ref() == Some(&placement.job) {
                // Its number may have been found.
                placement.job.clone_from(&self.process.owner.placement.job);
            } else if jobs::is_named_by_sluid(&placement.job) {
                self.sluid = Some(placement.job.clone());
            } else {
                self.sluid = None;
            }
            self.owner_mut().placement = placement;
        }
        // The gauge's CPU clock and the ticks of `stat` differ, so a rate never mixes them.
        if !self.has_gauge()
            && let Some(mut gauge) = gauge
            && let Some((rss, cpu_time)) = gauge.read()
        {
            (self.gauge, self.cpu_time) = (Some(gauge), None);
            self.record_usage(vitals.at, Some(rss), cpu_time);
        }
        self.learn_vitals(vitals);
    }

    pub fn learn_vitals(&mut self, Vitals { at, stat, rss }: Vitals) {
        if stat.name != self.process.owner.name {
            self.owner_mut().name = stat.name;
        }
        if self.has_gauge() {
            return;
        }
        if stat.is_zombie && rss.is_none() {
            self.forget_usage();
        } else {
            self.record_usage(at, rss, stat.cpu_time.total());
        }
    }

    pub fn learn_command(&mut self, found: CommandAndJob) {
        if let Some(command) = found.command {
            self.owner_mut().command = command;
        }
        if let Some(job) = found.job
            && self.has_sluid()
        {
            self.owner_mut().placement.job = job;
        }
    }

    /// `name` is that of [`Self::billed_uid`], and empty if it is unknown.
    pub fn learn_user(&mut self, name: &str) {
        self.owner_mut().user = match self.billed_uid {
            Some(uid) if name.is_empty() && Some(uid) != self.process.owner.uid => {
                format!("uid:{uid}")
            }
            _ => name.to_owned(),
        };
    }

    fn record_usage(&mut self, now: Duration, rss: Option<Bytes>, cpu_time: Duration) {
        self.process.usage = Usage { rss, cpu_pct: None };
        if let Some((before, then)) = self.cpu_time.replace((cpu_time, now))
            && now > then
            && let Some(used) = cpu_time.checked_sub(before)
        {
            self.process.usage.cpu_pct = Some(100.0 * used.div_duration_f64(now - then));
        }
    }
}
