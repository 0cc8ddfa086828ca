//! One GPU over all the rows that are read, whoever was on it.

use model::periods::{Period, Periods};
use model::rows::{ActivityRow, GpuRow};
use model::rules::spin::{ACTIVITY_HOLDS_FOR, Activity, Gauges, SpinMeter};

use super::gpu_use::GpuUse;
use super::readings::Readings;
use crate::frames::{Entry, ROW_JITTER};
use crate::runs::PeakTogether;

#[derive(Default)]
pub struct Device {
    pub has_rows: bool,
    /// Whether gpulogd wrote them. Another tool's log ends wherever its user stopped it.
    pub is_recorded: bool,
    pub usage: GpuUse,
    /// When a chosen run held or reserved it, and the memory of the chosen processes.
    pub presence: Periods,
    pub chosen_peak: PeakTogether,
    /// What the GPU's readings cover.
    pub covered: Periods,
    pub longest_row: i64,
    /// When its rows say that it did not answer.
    pub down: Periods,
    /// The rows that count uncorrected memory errors.
    pub memory_errors: Periods,
    pub unheld: Readings,
    /// The positions of the stays that may hold it in the next row.
    pub holders: Vec<usize>,
    spin: SpinMeter,
    /// The latest, and the end of its row.
    activity: Option<(Activity, i64)>,
}

impl Device {
    /// Takes a row that has dates. `period` is the part of it that readings cover.
    #[inline]
    pub fn add_gpu(&mut self, row: Entry<'_, GpuRow>, answers: bool, period: Period) {
        self.is_recorded |= !row.is_another_tools;
        self.longest_row = self.longest_row.max(row.period.millis());
        if period.millis() > 0 {
            self.covered.add_bridging(period, ROW_JITTER);
        }
        if !answers {
            self.down.add_bridging(Period { start: period.end, ..row.period }, ROW_JITTER);
        }
        if row.ecc_uncorrected() > Some(0) {
            self.memory_errors.add(row.period);
        }
    }

    /// Comes before the GPU's own row.
    #[inline]
    pub fn note_activity(&mut self, row: Entry<'_, ActivityRow>) {
        self.activity = Some((Activity::of_row(row.row), row.period.end));
    }

    /// Whether it spun in a row, and whether that goes on from the rows before.
    #[inline]
    pub fn spins(&mut self, row: Entry<'_, GpuRow>, period: Period) -> (Option<bool>, bool) {
        let activity = self.activity.filter(|(_, end)| end + ACTIVITY_HOLDS_FOR >= period.end);
        let activity = activity.map(|(activity, _)| activity).unwrap_or_default();
        let gauges = Gauges::of_row(row.row, activity);
        let goes_on = self.spin.seconds() > 0.0;
        (self.spin.add(gauges, period.seconds()), goes_on)
    }

    /// The part of `period` in which a chosen run was there.
    #[inline]
    pub fn chosen_share(&self, period: Period) -> f64 {
        match period.millis() {
            0 => f64::from(self.presence.meet(period)),
            millis => self.presence.millis_within(period) as f64 / millis as f64,
        }
    }

    /// From its first row to its last.
    pub fn span(&self) -> Option<Period> {
        Period::around(self.covered.span(), self.down.span())
    }
}
