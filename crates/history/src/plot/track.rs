//! One GPU's history.

use std::sync::Arc;

use super::bins::{Bins, Spell};
use super::holders::{HeldShare, Shares};
use super::readings::{ActivityReadings, GpuReadings};
use crate::plot::drawing::{FaultMark, Holder, Millis, Span, process_label};
use model::rows::{ActivityRow, AnyRow, GpuRow, Place, ProcessRow};

pub const GPU_COLUMNS: [&str; 15] = [
    "process_count",
    "gpu_name",
    "status",
    "duration_s",
    "gpu_util_pct",
    "gpu_util_max_pct",
    "memory_used_mib",
    "memory_used_max_mib",
    "memory_total_mib",
    "power_w",
    "power_max_w",
    "power_limit_w",
    "temperature_c",
    "sm_clock_mhz",
    "throttled_s",
];

pub const PROCESS_COLUMNS: [&str; 8] =
    ["pid", "user", "job", "process_name", "running", "duration_s", "gpu_time_s", "idle_time_s"];

/// How many holders a track remembers, so that their bins share one copy.
const RECENT: usize = 16;

/// With neither a UUID nor an index, it holds what concerns the whole host.
#[derive(Clone, Default)]
pub struct Track {
    pub uuid: String,
    pub index: Option<i64>,
    pub name: String,
    /// The end of the row that gave the index and the name, which can change.
    named_at: Option<Millis>,
    pub readings: Bins<GpuReadings>,
    pub activity: Bins<ActivityReadings>,
    pub throttled: Bins<Spell>,
    pub down: Bins<Spell>,
    pub shares: Bins<Shares>,
    /// The processes that the filter leaves out.
    pub others: Bins<Spell>,
    pub faults: Bins<FaultMark>,
    recent: Vec<Arc<Holder>>,
}

/// The part of a row's interval that `seconds` of readings cover, placed at its end or its start.
pub fn covered(place: Place<'_>, seconds: Option<f64>, at_end: bool) -> Option<Span> {
    let to = place.end.or(place.start)?.timestamp_millis();
    // The clock may have stepped back.
    let from = place.start.map_or(to, |start| start.timestamp_millis().min(to));
    let length =
        seconds.map_or(to - from, |s| ((s * 1000.0).round() as Millis).clamp(0, to - from));
    Some(if at_end { Span { from: to - length, to } } else { Span { from, to: from + length } })
}

impl Track {
    pub fn new(place: Place<'_>) -> Self {
        Self { uuid: place.gpu_uuid.to_owned(), index: place.gpu_index, ..Self::default() }
    }

    pub fn is_at(&self, place: Place<'_>) -> bool {
        self.uuid == place.gpu_uuid && (!self.uuid.is_empty() || self.index == place.gpu_index)
    }

    pub fn has_gpu_rows(&self) -> bool {
        self.named_at.is_some()
    }

    pub fn add_gpu(&mut self, row: &GpuRow, whole: Span, width: Millis) {
        if self.named_at < Some(whole.to) {
            (self.named_at, self.index) = (Some(whole.to), row.gpu_index.or(self.index));
            if !row.gpu_name.is_empty() {
                self.name.clone_from(&row.gpu_name);
            }
        }
        let answers = row.status.is_empty() || row.status.eq_ignore_ascii_case("ok");
        let span = covered(AnyRow::Gpu(row).place(), row.duration_s, answers).unwrap_or(whole);
        self.readings.spread(span, width, |piece, _| GpuReadings::of_gpu(row, piece));
        if !answers {
            let down = Span { from: span.to, to: whole.to };
            self.down.spread(down, width, |piece, _| Spell::throughout(piece));
        }
        if let Some(seconds) = row.throttled_s
            && seconds > 0.0
        {
            let part = |span, fraction| Spell { span, seconds: seconds as f32 * fraction };
            self.throttled.spread(span, width, part);
        }
    }

    /// Under MIG the instances' rows share the bins, so the line is their mean.
    pub fn add_activity(&mut self, row: &ActivityRow, span: Span, width: Millis) {
        self.activity.spread(span, width, |piece, _| ActivityReadings::of_activity(row, piece));
    }

    pub fn add_process(&mut self, row: &ProcessRow, commands: bool, span: Span, width: Millis) {
        let holder = self.holder(row, process_label(&row.process_name, &row.command, commands));
        let held = row.gpu_time_s.map_or(Spell::throughout(span).seconds, |s| s as f32);
        self.shares.spread(span, width, |span, fraction| {
            Shares(vec![HeldShare {
                holder: holder.clone(),
                held: Spell { span, seconds: held * fraction },
                idle_seconds: row.idle_time_s.map_or(0.0, |idle| idle as f32 * fraction),
                with_others: false,
            }])
        });
    }

    fn holder(&mut self, row: &ProcessRow, process: &str) -> Arc<Holder> {
        let is_it = |h: &&Arc<Holder>| {
            h.pid == row.pid && h.user == row.user && h.job == row.job && h.process == process
        };
        self.recent.iter().find(is_it).cloned().unwrap_or_else(|| {
            let (user, job, process) = (row.user.clone(), row.job.clone(), process.to_owned());
            self.recent.truncate(RECENT - 1);
            self.recent.insert(0, Arc::new(Holder { pid: row.pid, user, job, process }));
            self.recent[0].clone()
        })
    }

    pub fn widen(&mut self, width: Millis) {
        self.readings = self.readings.widened(width);
        self.activity = self.activity.widened(width);
        self.throttled = self.throttled.widened(width);
        self.down = self.down.widened(width);
        self.shares = self.shares.widened(width);
        self.others = self.others.widened(width);
        self.faults = self.faults.widened(width);
    }
}
