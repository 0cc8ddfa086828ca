//! An event with its time and what it concerns, and the row that it becomes.

use std::time::Duration;

use chrono::{DateTime, Utc};

use super::details::{IdleHolder, ProcessLabel};
use super::list::Event;
use crate::reading::GpuReading;
use crate::rows::EventRow;
use crate::units::show_duration;

#[derive(Clone, Debug, PartialEq)]
pub struct Occurrence {
    pub at: DateTime<Utc>,
    pub event: Event,
    pub gpu_index: Option<u32>,
    pub gpu_uuid: String,
    pub mig_uuid: String,
    pub process: Option<ProcessLabel>,
    /// Set if this stands for several like it, of which it is the latest.
    pub repeats: Option<RepeatCount>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct RepeatCount {
    pub count: u64,
    pub within: Duration,
}

impl Event {
    pub fn at(self, at: DateTime<Utc>) -> Occurrence {
        Occurrence {
            at,
            event: self,
            gpu_index: None,
            gpu_uuid: String::new(),
            mig_uuid: String::new(),
            process: None,
            repeats: None,
        }
    }
}

impl Occurrence {
    pub fn on_gpu(self, gpu: &GpuReading) -> Self {
        Self { gpu_index: gpu.own_index(), gpu_uuid: gpu.identity.uuid.clone(), ..self }
    }

    pub fn in_instance(self, mig_uuid: &str) -> Self {
        Self { mig_uuid: mig_uuid.to_owned(), ..self }
    }

    pub fn of_process(self, process: ProcessLabel) -> Self {
        Self { process: Some(process), ..self }
    }

    pub fn row(&self, host: &str) -> EventRow {
        let mut row = EventRow {
            timestamp: Some(self.at),
            host: host.to_owned(),
            severity: self.event.severity().name().to_owned(),
            event: self.event.kind().name().to_owned(),
            gpu_index: self.gpu_index.map(i64::from),
            gpu_uuid: self.gpu_uuid.clone(),
            mig_uuid: self.mig_uuid.clone(),
            message: self.message(),
            ..EventRow::default()
        };
        if let Some(ProcessLabel { pid, owner }) = &self.process {
            row.pid = Some(i64::from(*pid));
            row.process_id.clone_from(&owner.process_id);
            row.user = owner.user_label();
            row.job.clone_from(&owner.placement.job);
        }
        if let Event::HeldIdle { holder: IdleHolder::Reservation(holder), .. } = &self.event {
            row.user = holder.user_label();
            row.job.clone_from(&holder.job);
        }
        if let Some(run) = self.event.run() {
            (row.user, row.job) = (run.user_label(), run.job.clone());
            if let Some((pid, process_id)) = &run.launcher {
                (row.pid, row.process_id) = (Some(i64::from(*pid)), process_id.clone());
            }
            if run.job.is_empty() && !(run.pod.is_empty() && run.container.is_empty()) {
                row.process_id.clone_from(&run.id);
            }
        }
        if let Event::OomKill { kills } = &self.event {
            row.pid = kills.victim.as_ref().map(|(pid, _)| i64::from(*pid));
        }
        row.code = self.event.code().map(i64::from);
        row
    }

    pub fn message(&self) -> String {
        self.with_repeats(self.event.to_string())
    }

    /// The message without anyone's program, PID, user or job.
    pub fn public_message(&self) -> String {
        self.with_repeats(self.event.public_message())
    }

    fn with_repeats(&self, message: String) -> String {
        let Some(RepeatCount { count, within }) = self.repeats else { return message };
        let within = show_duration(within);
        let which = if let Event::EccError { .. } = self.event { "In all" } else { "The latest" };
        format!("repeats in the last {within}: {count}. {which}: {message}")
    }
}
