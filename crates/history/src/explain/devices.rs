//! The second reading: hands each row of the GPUs' own tables to the stays that it overlaps.

use anyhow::Result;
use foldhash::HashMap;
use model::periods::{HOUR, Period, Periods};
use model::rows::{ActivityColumn, ActivityRow, GpuColumn, GpuRow, MigColumn, MigRow};

use super::explanation::Scope;
use super::gpu_use::GpuUse;
use super::join_plan::JoinPlan;
use super::readings::{MemoryReading, Overlap, Readings, slowed_s};
use super::slices::Slices;
use super::stay::StayFigures;
use crate::frames::{Entry, Fold, Frame, ROW_JITTER};
use crate::plot::readings_of;
use crate::source::ColumnSet;

/// The video engines count as working from this utilization.
const VIDEO_WORK_PCT: f64 = 5.0;

#[derive(Default)]
pub struct Device {
    pub has_rows: bool,
    pub usage: GpuUse,
    /// What the GPU's readings cover.
    pub covered: Periods,
    pub longest_row: i64,
    /// When its rows say that it did not answer.
    pub down: Periods,
    /// The rows that count uncorrected memory errors.
    pub memory_errors: Periods,
    /// For each unclean shutdown of its host: from the event before it to the restart.
    pub crashes: Vec<Period>,
    pub unheld: Readings,
    /// The stays near the latest row, which the next row is likely to meet too.
    nearby: (Period, Vec<usize>),
}

pub struct DevicesFold<'a> {
    pub(super) plan: &'a JoinPlan<'a>,
    /// By position in the list of GPUs.
    pub(super) devices: HashMap<usize, Device>,
    /// By stay.
    pub(super) readings: HashMap<usize, Box<Readings>>,
    pub(super) has_undated_rows: bool,
    /// By position in the host's roster: that in the list of GPUs.
    listed: Vec<Option<usize>>,
}

impl<'a> DevicesFold<'a> {
    pub fn new(plan: &'a JoinPlan<'a>) -> Self {
        let (devices, readings, has_undated_rows, listed) = Default::default();
        Self { plan, devices, readings, has_undated_rows, listed }
    }

    /// Visits the chosen stays that held the GPU in `period`, and those that they are compared
    /// with. Returns whether there were any.
    #[inline]
    fn visit_stays(
        &mut self,
        gpu: usize,
        period: Period,
        mut visit: impl FnMut(&StayFigures, &mut Readings, Overlap),
    ) -> bool {
        let plan = self.plan;
        let (window, nearby) = &mut self.devices.entry(gpu).or_default().nearby;
        if period.start < window.start || period.end > window.end {
            *window = Period { end: period.end + HOUR, ..period };
            *nearby = plan.stays.touching(gpu, *window);
            nearby.retain(|it| plan.clock_slices[*it].is_some() || plan.stays.all[*it].is_chosen);
        }
        let mut is_held = false;
        for &position in nearby.iter() {
            let stay = &plan.stays.all[position];
            let held_millis = stay.held.millis_within(period);
            if held_millis == 0 {
                continue;
            }
            let overlap = Overlap {
                period: Some(period),
                row_s: period.seconds(),
                held_s: held_millis as f64 / 1e3,
                after_loading_s: plan.after_loading[position].millis_within(period) as f64 / 1e3,
            };
            let readings = self.readings.entry(position).or_insert_with(|| {
                let clocks = plan.clock_slices[position].map(|width| Slices::new(width, 2048));
                Box::new(Readings { clocks, ..Readings::default() })
            });
            visit(stay, readings, overlap);
            is_held = true;
        }
        is_held
    }

    fn add_gpu(&mut self, row: Entry<'_, GpuRow>, gpu: usize, interval: Option<Period>) {
        let (answers, period) = readings_of(row);
        let period = interval.and(Some(period));
        let is_held = period.is_some_and(|period| self.add_to_stays(row, gpu, period));
        let share = self.subjects_share(gpu, period);
        let device = self.devices.entry(gpu).or_default();
        device.has_rows = true;
        if let (Some(interval), Some(period)) = (interval, period) {
            device.longest_row = device.longest_row.max(interval.millis());
            if period.millis() > 0 {
                device.covered.add_bridging(period, ROW_JITTER);
            }
            if !answers {
                device.down.add_bridging(Period { start: period.end, ..interval }, ROW_JITTER);
            }
            if row.ecc_uncorrected() > Some(0) {
                device.memory_errors.add(interval);
            }
            if self.plan.is_charted && share > 0.0 {
                device.usage.chart.add_gpu(row, Some(slowed_s(row)));
            }
        }
        if share > 0.0 {
            device.usage.add_gpu(row, share);
        }
        if !is_held && self.plan.scope != Scope::Processes {
            let row_s = row.duration_s().unwrap_or(0.0);
            let overlap = Overlap { period, row_s, held_s: row_s, after_loading_s: 0.0 };
            device.unheld.add_speed(row, overlap);
            // The first row covers no time, so no stay claims it though its memory is theirs.
            if period.is_none_or(|period| period.millis() > 0) {
                device.unheld.add_memory(MemoryReading::of_gpu(row), overlap);
            }
        }
    }

    fn add_to_stays(&mut self, row: Entry<'_, GpuRow>, gpu: usize, period: Period) -> bool {
        let video_pct =
            row.encoder_util_pct().unwrap_or(0.0).max(row.decoder_util_pct().unwrap_or(0.0));
        self.visit_stays(gpu, period, |stay, readings, overlap| {
            readings.add_speed(row, overlap);
            if stay.mig_uuid.is_empty() {
                if overlap.is_whole() {
                    readings.add_clock(row, period);
                    readings.add_power_limit(row, period);
                }
                readings.add_memory(MemoryReading::of_gpu(row), overlap);
                readings.did_video_work |= video_pct >= VIDEO_WORK_PCT;
                let busiest_pct = row.gpu_util_pct().map(|pct| pct.max(video_pct));
                readings.add_load(busiest_pct, overlap, !stay.knows_idleness);
            }
        })
    }

    /// How much of a row counts in its GPU's figures.
    fn subjects_share(&self, gpu: usize, period: Option<Period>) -> f64 {
        if self.plan.scope != Scope::Processes {
            return 1.0;
        }
        let (Some(period), Some(presence)) = (period, self.plan.presence.get(gpu)) else {
            return 0.0;
        };
        match period.millis() {
            0 => f64::from(presence.meet(period)),
            millis => presence.millis_within(period) as f64 / millis as f64,
        }
    }

    fn add_activity(&mut self, row: Entry<'_, ActivityRow>, gpu: usize, period: Period) {
        let mut in_instance_s: f64 = 0.0;
        self.visit_stays(gpu, period, |stay, readings, overlap| {
            if !stay.is_chosen || stay.mig_uuid != *row.mig_uuid() {
                return;
            }
            readings.sm_active_pct.add(row.sm_active_pct(), overlap.after_loading_s);
            if !row.mig_uuid().is_empty() {
                readings.add_load(row.active_pct(), overlap, !stay.knows_idleness);
                in_instance_s = in_instance_s.max(overlap.held_s);
            }
        });
        let seconds = self.subjects_share(gpu, Some(period)) * period.seconds();
        let usage = &mut self.devices.entry(gpu).or_default().usage;
        if row.mig_uuid().is_empty() && seconds > 0.0 {
            usage.add_activity(row, seconds);
        } else if in_instance_s > 0.0 && self.plan.scope == Scope::Processes {
            usage.add_instance(row, period, in_instance_s);
        }
    }

    fn add_mig(&mut self, row: Entry<'_, MigRow>, gpu: usize, period: Period) {
        let peak_mib = row.memory_used_max_mib().or(row.memory_used_mib());
        let memory =
            MemoryReading { peak_mib, reserved_mib: None, total_mib: row.memory_total_mib() };
        self.visit_stays(gpu, period, |stay, readings, overlap| {
            if stay.mig_uuid == *row.mig_uuid() {
                readings.add_memory(memory, overlap);
            }
        });
    }
}

impl Fold for DevicesFold<'_> {
    fn wanted(&self) -> ColumnSet {
        use {ActivityColumn as A, GpuColumn as G, MigColumn as M};
        ColumnSet::default()
            .with(&[G::status, G::duration_s, G::energy_j, G::ecc_uncorrected, G::temperature_c])
            .with(&[
                G::memory_used_mib,
                G::memory_used_max_mib,
                G::memory_reserved_mib,
                G::memory_total_mib,
            ])
            .with(&[G::gpu_util_pct, G::encoder_util_pct, G::decoder_util_pct, G::sm_clock_mhz])
            .with(&[
                G::throttled_s,
                G::throttle_sw_power_cap_s,
                G::throttle_hw_slowdown_s,
                G::power_limit_w,
            ])
            .with(&[
                G::throttle_sw_thermal_s,
                G::throttle_hw_thermal_s,
                G::throttle_hw_power_brake_s,
            ])
            .with(if self.plan.is_charted { &[G::power_w][..] } else { &[] })
            .with(&[
                A::mig_uuid,
                A::duration_s,
                A::active_pct,
                A::sm_active_pct,
                A::tensor_active_pct,
            ])
            .with(&[
                M::mig_uuid,
                M::duration_s,
                M::memory_total_mib,
                M::memory_used_mib,
                M::memory_used_max_mib,
            ])
    }

    fn add(&mut self, frame: &Frame<'_>) -> Result<()> {
        let new = &frame.roster.gpus()[self.listed.len()..];
        self.listed.extend(new.iter().map(|gpu| self.plan.stays.gpus.position(gpu)));
        self.has_undated_rows |= frame.span.is_none();
        for row in frame.rows::<GpuRow>() {
            let Some(gpu) = self.listed[row.gpu] else { continue };
            self.add_gpu(row, gpu, frame.span.and(Some(row.period)));
        }
        for row in frame.rows::<ActivityRow>() {
            let (Some(gpu), Some(_)) = (self.listed[row.gpu], frame.span) else { continue };
            self.add_activity(row, gpu, row.period.part(row.duration_s(), true));
        }
        for row in frame.rows::<MigRow>() {
            let (Some(gpu), Some(_)) = (self.listed[row.gpu], frame.span) else { continue };
            self.add_mig(row, gpu, row.period.part(row.duration_s(), true));
        }
        Ok(())
    }

    fn merge(&mut self, other: Self) -> Result<()> {
        self.devices.extend(other.devices);
        self.readings.extend(other.readings);
        self.has_undated_rows |= other.has_undated_rows;
        Ok(())
    }
}
