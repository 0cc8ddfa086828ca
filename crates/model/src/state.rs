//! What a recorder tells `status` and its successor about itself.
//!
//! Every user can read it, so it holds no one's programs, PIDs, users or jobs.

use chrono::{DateTime, TimeDelta, Utc};
use serde::{Deserialize, Serialize};

use super::attention::{Attention, Concerns};
use super::event::problem::Problem;
use super::event::{SEE_THE_LOGS, bare_xid};
use super::health::KnownLink;
use super::reading::Status;
use super::units::Bytes;

/// How late a row may be before rows count as not being written.
const ROW_GRACE: TimeDelta = TimeDelta::seconds(5);

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct RecorderState {
    pub host: String,
    pub pid: Option<u32>,
    /// None before the first poll.
    pub role: Option<RecorderRole>,
    pub version: Option<String>,
    pub started: Option<DateTime<Utc>>,
    /// Set only by an orderly stop.
    pub stopped: Option<DateTime<Utc>>,
    /// The `timestamp` of the latest row that has reached its file.
    pub last_row: Option<DateTime<Utc>>,
    pub next_row_due: Option<DateTime<Utc>>,
    pub write_fault: Option<String>,
    pub driver_version: Option<String>,
    pub driver_fault: Option<String>,
    /// The share of the time since the start that was spent inside the driver.
    pub driver_time_pct: Option<f64>,
    pub gpus: Vec<GpuState>,
    /// The latest warnings and errors, oldest first.
    pub warnings: Vec<RecentWarning>,
    /// `status` prints these as `attention`.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub concerns: Vec<Concerns>,
    /// The network ports that went down while it ran, each with when. `status --all` lists them.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub ports_down: Vec<(Problem, DateTime<Utc>)>,
    /// Only for its successor.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub pcie_links: Vec<KnownLink>,
}

/// Which command holds a log directory.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum RecorderRole {
    Recorder,
    /// `time --log-dir`, which passes a SIGTERM on to the user's command.
    Time,
}

impl RecorderState {
    /// Releases up to 0.2.0 kept whole messages, which name people. They also listed links that had
    /// always been narrow, and Xids 94 and 154 whatever the driver asked for. Where it still asks
    /// for a recovery, the next reading of health lists that again.
    pub fn upgrade(&mut self) {
        for warning in &mut self.warnings {
            warning.message = SEE_THE_LOGS.to_owned();
        }
        for Concerns { problems, xids, .. } in &mut self.concerns {
            problems.retain(|open| !matches!(open.problem, Problem::PcieSlow { .. }));
            xids.retain(|open| !matches!(open.code, Some(94 | 154)));
            for open in xids {
                open.message = open.code.map_or(SEE_THE_LOGS.to_owned(), bare_xid);
            }
        }
    }

    pub fn write_health(&self) -> WriteHealth {
        let (last_row, next_row_due, fault) =
            (self.last_row, self.next_row_due, self.write_fault.clone());
        WriteHealth { last_row, next_row_due, fault, ..WriteHealth::default() }
    }
}

#[derive(Clone, Debug, Default)]
pub struct WriteHealth {
    pub last_row: Option<DateTime<Utc>>,
    pub next_row_due: Option<DateTime<Utc>>,
    /// Why rows are waiting.
    pub fault: Option<String>,
    pub rows_written: u64,
    pub rows_dropped: u64,
    pub backlog: Bytes,
}

impl WriteHealth {
    /// Why rows are not being written, if they are not.
    pub fn trouble(&self, now: DateTime<Utc>) -> Option<&'static str> {
        match self.next_row_due {
            _ if self.fault.is_some() => Some("the disk does not take rows"),
            None => Some("no row has been written yet"),
            Some(due) => (now - due > ROW_GRACE).then_some("a row is overdue"),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct GpuState {
    pub gpu_index: Option<u32>,
    pub gpu_uuid: Option<String>,
    pub gpu_name: Option<String>,
    pub status: Status,
    /// When this recorder saw it stop answering. `None` while it is `ok`.
    #[serde(default)]
    pub failing_since: Option<DateTime<Utc>>,
    /// In the latest row. `None` unless it is `ok`.
    #[serde(default)]
    pub usage: Option<GpuUsage>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum GpuUsage {
    Free,
    /// Held or reserved, and doing no work.
    Idle,
    Busy,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct RecentWarning {
    pub timestamp: Option<DateTime<Utc>>,
    pub severity: String,
    pub event: String,
    pub gpu_index: Option<i64>,
    pub message: String,
}

/// What `status` prints. Its JSON keys are stable.
#[derive(Debug, Serialize)]
pub struct StatusReport {
    pub healthy: bool,
    /// Why it is not healthy.
    pub problems: Vec<String>,
    /// What is wrong with GPUs that may still answer. It leaves `healthy` as it is.
    pub attention: Vec<Attention>,
    /// The directory is a copy, so `running` goes by its rows.
    pub is_copy: bool,
    pub running: bool,
    pub writing: bool,
    pub log_dir: String,
    pub last_row_age_s: Option<f64>,
    /// This host's files, and the room left on their file system.
    pub files: Option<usize>,
    pub disk_bytes: Option<u64>,
    pub disk_free_bytes: Option<u64>,
    #[serde(flatten)]
    pub state: RecorderState,
}
