//! Hands each row of the GPUs' own tables to the tenancies that it overlaps.

use foldhash::HashMap;

use super::alarm::NOTICED_WITHIN;
use super::explanation::Scope;
use super::gpu_list::GpuList;
use super::gpu_use::GpuUse;
use super::holders::{GPU_NAMING_COLUMNS, is_chosen};
use super::join_plan::JoinPlan;
use super::readings::{MemoryReading, Overlap, Readings};
use super::slices::Slices;
use super::tenancy::{ROW_JITTER, Tenancy, part_of};
use crate::fold::{ColumnSet, Fold};
use model::event::Severity;
use model::periods::{HOUR, Period, Periods};
use model::rows::{ActivityRow, AnyRow, EventRow, GpuRow, MigRow, Row, Table};

/// The video engines count as working from this utilization.
const VIDEO_WORK_PCT: f64 = 5.0;

#[rustfmt::skip]
const GPU_COLUMNS: [&str; 24] = [
    "gpu_name", "status", "duration_s", "energy_j", "ecc_uncorrected",
    "memory_used_mib", "memory_used_max_mib", "memory_reserved_mib", "memory_total_mib",
    "gpu_util_pct", "encoder_util_pct", "decoder_util_pct", "temperature_c", "sm_clock_mhz",
    "throttled_s", "throttle_sw_power_cap_s", "throttle_hw_slowdown_s", "throttle_sw_thermal_s",
    "throttle_hw_thermal_s", "throttle_hw_power_brake_s", "power_limit_w",
    "host", "gpu_index", "gpu_uuid",
];

#[derive(Default)]
pub struct Device {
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
    /// The tenancies near the latest row, which the next row is likely to meet too.
    nearby: (Period, Vec<usize>),
}

pub struct DevicesFold<'a> {
    pub(super) plan: &'a JoinPlan<'a>,
    pub(super) gpus: GpuList<Device>,
    /// By tenancy.
    pub(super) readings: HashMap<usize, Box<Readings>>,
    pub(super) events: Vec<EventRow>,
    pub(super) has_undated_rows: bool,
}

impl<'a> DevicesFold<'a> {
    pub fn new(plan: &'a JoinPlan<'a>) -> Self {
        let (readings, events, has_undated_rows) = Default::default();
        Self { plan, gpus: GpuList::like(&plan.holders.gpus), readings, events, has_undated_rows }
    }

    /// Visits the chosen tenancies that held the GPU in `period`, and those that they are compared
    /// with. Returns whether there were any.
    #[inline]
    fn visit_tenancies(
        &mut self,
        gpu: usize,
        period: Period,
        mut visit: impl FnMut(&Tenancy, &mut Readings, Overlap),
    ) -> bool {
        let plan = self.plan;
        let (window, nearby) = &mut self.gpus.gpus[gpu].value.nearby;
        if period.start < window.start || period.end > window.end {
            *window = Period { end: period.end + HOUR, ..period };
            nearby.clear();
            for &(span, position) in plan.holders.on_gpu(gpu) {
                let is_near = span.start < window.end && span.end > window.start;
                let is_compared = plan.clock_slices[position].is_some();
                if is_near && (is_compared || plan.holders.tenancies[position].is_chosen) {
                    nearby.push(position);
                }
            }
        }
        let mut is_held = false;
        for &position in nearby.iter() {
            let tenancy = &plan.holders.tenancies[position];
            let held_millis = tenancy.held.millis_within(period);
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
            visit(tenancy, readings, overlap);
            is_held = true;
        }
        is_held
    }

    fn add_gpu(&mut self, row: &GpuRow, gpu: usize, interval: Option<Period>) {
        let answers = row.status.is_empty() || row.status.eq_ignore_ascii_case("ok");
        let duration_s = if answers { row.duration_s } else { row.duration_s.or(Some(0.0)) };
        let period = interval.map(|interval| part_of(interval, duration_s, answers));
        let is_held = period.is_some_and(|period| self.add_to_tenancies(row, gpu, period));
        let share = self.subjects_share(gpu, period);
        let device = &mut self.gpus.gpus[gpu].value;
        if let (Some(interval), Some(period)) = (interval, period) {
            device.longest_row = device.longest_row.max(interval.millis());
            if period.millis() > 0 {
                device.covered.add_bridging(period, ROW_JITTER);
            }
            if !answers {
                device.down.add_bridging(Period { start: period.end, ..interval }, ROW_JITTER);
            }
            if row.ecc_uncorrected > Some(0) {
                device.memory_errors.add(interval);
            }
            if self.plan.is_charted && share > 0.0 {
                device.usage.draw_gpu(row, period);
            }
        }
        // A GPU that is only compared with the subject's needs its model too.
        if device.usage.name.is_empty() {
            device.usage.name.push_str(&row.gpu_name);
        }
        if share > 0.0 {
            device.usage.add_gpu(row, share);
        }
        if !is_held && self.plan.scope != Scope::Processes {
            let row_s = row.duration_s.unwrap_or(0.0);
            let overlap = Overlap { period, row_s, held_s: row_s, after_loading_s: 0.0 };
            device.unheld.add_speed(row, overlap);
            // The first row covers no time, so no tenancy claims it though its memory is theirs.
            if period.is_none_or(|period| period.millis() > 0) {
                device.unheld.add_memory(MemoryReading::of_gpu(row), overlap);
            }
        }
    }

    fn add_to_tenancies(&mut self, row: &GpuRow, gpu: usize, period: Period) -> bool {
        let video_pct =
            row.encoder_util_pct.unwrap_or(0.0).max(row.decoder_util_pct.unwrap_or(0.0));
        self.visit_tenancies(gpu, period, |tenancy, readings, overlap| {
            readings.add_speed(row, overlap);
            if tenancy.mig_uuid.is_empty() {
                if overlap.is_whole() {
                    readings.add_clock(row, period);
                    readings.add_power_limit(row, period);
                }
                readings.add_memory(MemoryReading::of_gpu(row), overlap);
                readings.did_video_work |= video_pct >= VIDEO_WORK_PCT;
                let busiest_pct = row.gpu_util_pct.map(|pct| pct.max(video_pct));
                readings.add_load(busiest_pct, overlap, !tenancy.knows_idleness);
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

    fn add_activity(&mut self, row: &ActivityRow, gpu: usize, period: Period) {
        let mut in_instance_s: f64 = 0.0;
        self.visit_tenancies(gpu, period, |tenancy, readings, overlap| {
            if !tenancy.is_chosen || *tenancy.mig_uuid != *row.mig_uuid {
                return;
            }
            readings.sm_active_pct.add(row.sm_active_pct, overlap.after_loading_s);
            if !row.mig_uuid.is_empty() {
                readings.add_load(row.active_pct, overlap, !tenancy.knows_idleness);
                in_instance_s = in_instance_s.max(overlap.held_s);
            }
        });
        let seconds = self.subjects_share(gpu, Some(period)) * period.seconds();
        let usage = &mut self.gpus.gpus[gpu].value.usage;
        if row.mig_uuid.is_empty() && seconds > 0.0 {
            usage.add_activity(row, seconds);
        } else if in_instance_s > 0.0 && self.plan.scope == Scope::Processes {
            usage.add_instance(row, period, in_instance_s);
        }
    }

    fn add_mig(&mut self, row: &MigRow, gpu: usize, period: Period) {
        let peak_mib = row.memory_used_max_mib.or(row.memory_used_mib);
        let memory =
            MemoryReading { peak_mib, reserved_mib: None, total_mib: row.memory_total_mib };
        self.visit_tenancies(gpu, period, |tenancy, readings, overlap| {
            if *tenancy.mig_uuid == *row.mig_uuid {
                readings.add_memory(memory, overlap);
            }
        });
    }

    fn is_of_interest(&self, event: &EventRow) -> bool {
        let is_info = Severity::of_cell(&event.severity) == Severity::Info;
        match self.plan.scope {
            Scope::Review => return !is_info,
            Scope::Place => return true,
            Scope::Processes if is_chosen(self.plan.asked, event) => return true,
            Scope::Processes => {}
        }
        let Some(at) = event.timestamp.map(|time| time.timestamp_millis()) else { return false };
        let (holders, delay) = (self.plan.holders, if is_info { 0 } else { NOTICED_WITHIN });
        let was_there = |&(span, position): &(Period, usize)| {
            let tenancy = &holders.tenancies[position];
            (span.start..=span.end + delay).contains(&at)
                && tenancy.is_chosen
                && tenancy.is_in_reach_of(&event.mig_uuid)
        };
        let mut gpus = holders.gpus.concerned_by(event.as_any().place());
        gpus.any(|gpu| holders.on_gpu(gpu).iter().any(was_there))
    }
}

impl Fold for DevicesFold<'_> {
    fn wanted(&self) -> ColumnSet {
        let for_charts = if self.plan.is_charted { &["power_w"][..] } else { &[] };
        ColumnSet::default()
            .with::<GpuRow>(&GPU_COLUMNS)
            .with::<GpuRow>(for_charts)
            .with::<ActivityRow>(&GPU_NAMING_COLUMNS)
            .with::<ActivityRow>(&["mig_uuid", "duration_s", "active_pct"])
            .with::<ActivityRow>(&["sm_active_pct", "tensor_active_pct"])
            .with::<MigRow>(&GPU_NAMING_COLUMNS)
            .with::<MigRow>(&["mig_uuid", "duration_s", "memory_total_mib"])
            .with::<MigRow>(&["memory_used_mib", "memory_used_max_mib"])
            .with_all(Table::Events)
    }

    fn add(&mut self, row: AnyRow<'_>) {
        if let AnyRow::Event(event) = row {
            if self.is_of_interest(event) {
                self.events.push(event.clone());
            }
            return;
        }
        let place = row.place();
        let (gpu, interval) = (self.gpus.position(place), Period::of(place));
        self.has_undated_rows |= interval.is_none();
        match (row, interval) {
            (AnyRow::Gpu(row), _) => self.add_gpu(row, gpu, interval),
            (AnyRow::Activity(row), Some(interval)) => {
                self.add_activity(row, gpu, part_of(interval, row.duration_s, true));
            }
            (AnyRow::Mig(row), Some(interval)) => {
                self.add_mig(row, gpu, part_of(interval, row.duration_s, true));
            }
            _ => {}
        }
    }

    fn merge(&mut self, other: Self) {
        self.gpus.merge(other.gpus, |mine, theirs| {
            mine.usage.merge(theirs.usage);
            mine.covered.add_all_bridging(&theirs.covered, ROW_JITTER);
            mine.down.add_all_bridging(&theirs.down, ROW_JITTER);
            mine.memory_errors.add_all(&theirs.memory_errors);
            mine.longest_row = mine.longest_row.max(theirs.longest_row);
            mine.unheld.merge(theirs.unheld);
        });
        for (position, readings) in other.readings {
            self.readings.entry(position).or_default().merge(*readings);
        }
        self.events.extend(other.events);
        self.has_undated_rows |= other.has_undated_rows;
    }
}
