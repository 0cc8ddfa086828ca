//! The one reading: gives each row to the stays, hosts and GPUs that it says something about.

use anyhow::Result;
use model::event::{EventKind, Severity};
use model::mean::accumulate;
use model::periods::Period;
use model::rows::{
    ActivityColumn, ActivityRow, EventRow, GpuColumn, GpuRow, HostColumn, HostRow, MigColumn,
    MigRow, ProcessColumn, ReservationColumn, RunColumn, Table,
};
use model::rules::ending::Fullness;
use model::rules::spin::VIDEO_WORK_PCT;

use super::device::Device;
use super::evidence::Evidence;
use super::exemptions::Exemptions;
use super::explanation::Scope;
use super::readings::{Overlap, slowed_s};
use super::usage::RunUsage;
use crate::filter::Filter;
use crate::frames::{Entry, Fold, Frame, ROW_JITTER, Roster, WHOLE_HOST};
use crate::plot::{Usage, readings_of};
use crate::runs::utilization::MOST_OF_THE_TIME;
use crate::runs::{Placed, RunsFold, raise};
use crate::source::ColumnSet;

pub struct ExplainFold<'a> {
    asked: &'a Filter,
    exemptions: &'a Exemptions,
    scope: Scope,
    is_charted: bool,
    runs: RunsFold<'a>,
    /// Its lists have the positions of those in `runs`, which it is given at the end.
    seen: Evidence,
    /// In this frame, the parts that have no row of `runs`, with the sum of their processes.
    unlisted: Vec<(usize, Usage, Period)>,
}

impl<'a> ExplainFold<'a> {
    /// `lists_processes` is as for [`RunsFold::new`].
    pub fn new(
        asked: &'a Filter,
        exemptions: &'a Exemptions,
        lists_processes: bool,
        is_charted: bool,
    ) -> Self {
        let (scope, runs) = (Scope::of(asked), RunsFold::new(asked, lists_processes));
        let (seen, unlisted) = Default::default();
        Self { asked, exemptions, scope, is_charted, runs, seen, unlisted }
    }

    pub fn finish(self) -> Evidence {
        Evidence { runs: self.runs.finish(), ..self.seen }.sorted()
    }

    fn add_event(&mut self, event: Entry<'_, EventRow>, frame: &Frame<'_>) {
        self.seen.host_events.add_event(event);
        if event.is(EventKind::OomKill) {
            self.seen.oom_kills.push(event.to_row());
        }
        let is_routine =
            self.scope == Scope::Review && Severity::of_cell(event.severity()) == Severity::Info;
        // The other GPUs of a run are read too, for comparison.
        let is_on_a_gpu_asked_for = event.gpu == WHOLE_HOST || {
            let gpu = &frame.roster[event.gpu];
            self.asked.accepts_gpu(event.gpu_index().or(gpu.index), &gpu.uuid)
        };
        if !is_routine && event.is_chosen && is_on_a_gpu_asked_for {
            let is_own = self.asked.processes.accepts(event.row.typed(), frame.accounts);
            self.seen.events.push((event.to_row(), is_own));
        }
    }

    fn add_holders(&mut self, frame: &Frame<'_>) {
        let Self { seen: Evidence { stays, usages, devices, .. }, unlisted, scope, .. } = self;
        let (host, is_subject) = (frame.rows::<HostRow>().next(), *scope == Scope::Processes);
        let exemptions = self.exemptions;
        self.runs.place(frame, |runs, placed| {
            stays.resize_with(runs.stays.len(), Default::default);
            usages.resize_with(runs.hosts.len(), RunUsage::default);
            let (position, row, period) = match placed {
                Placed::Run(part, row) => {
                    if is_subject && row.is_chosen {
                        usages[part].chart.get_or_insert_default();
                    }
                    return usages[part].add_run(row, host);
                }
                Placed::Process(position, row, period, is_repeated) => {
                    let stay = &runs.stays[position];
                    stays[position].add_process(row, period);
                    // Unless runs are the subject, it only stands in for the GPU's own readings.
                    if stay.is_chosen && (is_subject || !devices[row.gpu].usage.has_readings()) {
                        devices[row.gpu].chosen_peak.add(row);
                    }
                    let (cpu_pct, ram_mib) = (row.cpu_pct(), row.rss_mib());
                    let is_known = cpu_pct.or(ram_mib).is_some();
                    if is_known && !is_repeated && !usages[stay.host].is_from_runs {
                        match unlisted.iter_mut().rfind(|(part, ..)| *part == stay.host) {
                            Some((_, all, time)) => {
                                accumulate(&mut all.cpu_pct, cpu_pct);
                                // A sum of sizes would count shared pages twice.
                                raise(&mut all.ram_mib, ram_mib);
                                *time = time.joined(period);
                            }
                            None => {
                                let usage = Usage { cpu_pct, ram_mib, ..Usage::default() };
                                unlisted.push((stay.host, usage, period));
                            }
                        }
                    }
                    (position, row.row.typed(), period)
                }
                Placed::GpuInUse(position, row, period) => {
                    stays[position].add_gpu_in_use(row, period);
                    (position, row.row.typed(), period)
                }
                Placed::Reservation(position, row, period) => {
                    stays[position].add_reservation(row, period);
                    (position, row.row.typed(), period)
                }
            };
            let stay = &runs.stays[position];
            usages[stay.host].is_exempt |= exemptions.cover(row, frame.accounts);
            let device = &mut devices[stay.gpu];
            if !device.holders.contains(&position) {
                device.holders.push(position);
            }
            if stay.is_chosen {
                device.presence.add_bridging(period, ROW_JITTER);
                if is_subject {
                    usages[stay.host].chart.get_or_insert_default();
                }
            }
        });
        for (part, usage, period) in unlisted.drain(..) {
            usages[part].add(usage, period);
        }
    }

    fn add_gpu(&mut self, row: Entry<'_, GpuRow>, frame: &Frame<'_>) {
        let is_dated = frame.span.is_some();
        let (answers, period) = readings_of(row);
        let is_held = is_dated && self.add_to_stays(row, period);
        let device = &mut self.seen.devices[row.gpu];
        device.has_rows = true;
        if is_dated {
            device.add_gpu(row, answers, period);
        }
        let share = match self.scope {
            Scope::Processes if is_dated => device.chosen_share(period),
            Scope::Processes => 0.0,
            _ => 1.0,
        };
        if share > 0.0 {
            device.usage.add_gpu(row, share, frame);
            if self.is_charted && is_dated {
                device.usage.chart.add_gpu(row, Some(slowed_s(row)), &[]);
            }
        }
        if !is_held && self.scope != Scope::Processes {
            let (period, row_s) = (is_dated.then_some(period), row.duration_s().unwrap_or(0.0));
            let overlap = Overlap { period, row_s, held_s: row_s, after_loading_s: 0.0 };
            device.unheld.add_speed(row, overlap);
            // The first row covers no time, so no stay claims it though its memory is theirs.
            if let Some(memory) = memory_of(row).filter(|_| period.is_none_or(|it| it.millis() > 0))
            {
                device.unheld.add_memory(memory, overlap);
            }
        }
    }

    /// Returns whether anyone held the GPU in `period`.
    #[inline]
    fn add_to_stays(&mut self, row: Entry<'_, GpuRow>, period: Period) -> bool {
        let video_pct = model::rules::spin::video_pct(row.row);
        let (spins, goes_on) = self.seen.devices[row.gpu].spins(row, period);
        let mut is_held = false;
        for at in 0..self.seen.devices[row.gpu].holders.len() {
            let Some((position, overlap)) = self.holder(row.gpu, at, period) else { continue };
            is_held = true;
            self.seen.stays[position].readings.add_speed(row, overlap);
            if !self.runs.runs.stays[position].mig_uuid.is_empty() {
                continue;
            }
            if let Some(memory) = memory_of(row) {
                self.add_memory(position, memory, overlap);
            }
            let figures = &mut self.seen.stays[position];
            let readings = &mut figures.readings;
            readings.knows_spinning |= spins.is_some();
            readings.did_video_work |= video_pct >= VIDEO_WORK_PCT;
            if spins == Some(true) {
                readings.add_spin(row, period, overlap, goes_on);
                continue;
            }
            if overlap.is_whole() {
                readings.add_clock(row, period);
                readings.add_power_limit(row, period);
            }
            let busiest_pct = row.gpu_util_pct().map(|pct| pct.max(video_pct));
            readings.add_load(busiest_pct, overlap, !figures.knows_idleness);
        }
        is_held
    }

    /// The stay that is number `at` among a GPU's holders, if it held it in `period`.
    #[inline]
    fn holder(&self, gpu: usize, at: usize, period: Period) -> Option<(usize, Overlap)> {
        let position = self.seen.devices[gpu].holders[at];
        let held = &self.runs.runs.stays[position].held;
        Some((position, self.seen.stays[position].overlap(held, period)?))
    }

    #[inline]
    fn add_memory(&mut self, position: usize, mut memory: Fullness, overlap: Overlap) {
        let (stay, own_mib) =
            (&self.runs.runs.stays[position], self.seen.stays[position].peak.latest());
        self.seen.stays[position].readings.add_memory(memory, overlap);
        memory.own_mib = own_mib;
        memory.used_mib = memory.used_mib.max(own_mib.unwrap_or(0.0));
        let (true, Some(row)) = (memory.is_nearly_full(), overlap.period) else { return };
        if !overlap.is_whole() {
            // The row's peak may be that of whoever came before or after.
            let Some(own_mib) = own_mib else { return };
            let in_row = stay.held.within(&row.into());
            let mut others_mib = 0.0;
            for &other in self.seen.devices[stay.gpu].holders.iter().filter(|it| **it != position) {
                if !self.runs.runs.stays[other].held.within(&in_row).is_empty() {
                    others_mib += self.seen.stays[other].peak.latest().unwrap_or(0.0);
                }
            }
            let were_together = memory.used_mib >= others_mib + own_mib / 2.0;
            memory.used_mib =
                memory.used_mib.min(own_mib + if were_together { others_mib } else { 0.0 });
        }
        memory.at = stay.held.span().map_or(row.end, |held| held.end.min(row.end));
        self.seen.stays[position].readings.watch.add(memory);
    }

    fn add_activity(&mut self, row: Entry<'_, ActivityRow>) {
        let (period, mut in_instance_s) = (row.period.part(row.duration_s(), true), 0.0_f64);
        for at in 0..self.seen.devices[row.gpu].holders.len() {
            let Some((position, overlap)) = self.holder(row.gpu, at, period) else { continue };
            let (stay, figures) = (&self.runs.runs.stays[position], &mut self.seen.stays[position]);
            if stay.mig_uuid != *row.mig_uuid() {
                continue;
            }
            figures.readings.add_sm_activity(row.sm_active_pct(), overlap);
            if !row.mig_uuid().is_empty() {
                figures.readings.add_load(row.active_pct(), overlap, !figures.knows_idleness);
                in_instance_s =
                    in_instance_s.max(if stay.is_chosen { overlap.held_s } else { 0.0 });
            }
        }
        let device = &mut self.seen.devices[row.gpu];
        let share = if self.scope == Scope::Processes { device.chosen_share(period) } else { 1.0 };
        if row.mig_uuid().is_empty() && share * period.seconds() > 0.0 {
            if share >= MOST_OF_THE_TIME {
                device.usage.add_activity(row, share * period.seconds());
            }
            if self.is_charted {
                device.usage.chart.add_activity(row, period);
            }
        } else if in_instance_s > 0.0 && self.scope == Scope::Processes {
            device.usage.add_instance(row, period, in_instance_s);
        }
    }

    fn add_mig(&mut self, row: Entry<'_, MigRow>) {
        let period = row.period.part(row.duration_s(), true);
        let used_mib = row.memory_used_max_mib().or(row.memory_used_mib());
        let Some(memory) = memory(used_mib, None, row.memory_total_mib()) else { return };
        for at in 0..self.seen.devices[row.gpu].holders.len() {
            if let Some((position, overlap)) = self.holder(row.gpu, at, period)
                && self.runs.runs.stays[position].mig_uuid == *row.mig_uuid()
            {
                self.add_memory(position, memory, overlap);
            }
        }
    }
}

#[inline]
fn memory_of(row: Entry<'_, GpuRow>) -> Option<Fullness> {
    let used_mib = row.memory_used_max_mib().or(row.memory_used_mib());
    memory(used_mib, row.memory_reserved_mib(), row.memory_total_mib())
}

/// An unknown use is given as 0, which is never full and raises no peak.
#[inline]
fn memory(used: Option<f64>, reserved: Option<f64>, total: Option<f64>) -> Option<Fullness> {
    let (used_mib, reserved_mib) = (used.unwrap_or(0.0), reserved.unwrap_or(0.0));
    let total_mib = total.filter(|mib| *mib > 0.0)?;
    Some(Fullness { at: 0, used_mib, own_mib: None, reserved_mib, total_mib })
}

impl Fold for ExplainFold<'_> {
    fn wanted(&self) -> ColumnSet {
        use {ActivityColumn as A, GpuColumn as G, HostColumn as H, MigColumn as M};
        use {ProcessColumn as P, ReservationColumn as R, RunColumn as U};
        (self.exemptions.with_columns(self.runs.wanted()).with_all(Table::Events))
            .with(&[P::idle_time_s, P::cpu_pct, P::rss_mib])
            .with(&[R::reserved_time_s, R::unused_time_s])
            .with(&[U::cpu_limit_pct, U::cpu_throttled_s, U::cpu_wait_s, U::io_wait_s])
            .with(&[U::ram_limit_mib, U::ram_source, U::oom_kill_count])
            .with(&[H::cpu_count, H::cpu_util_pct, H::ram_used_max_mib, H::ram_total_mib])
            // With `process_count`, the reader notices where `processes` is missing.
            .with(&[G::status, G::duration_s, G::process_count, G::energy_j, G::ecc_uncorrected])
            .with(&[G::memory_used_mib, G::memory_used_max_mib])
            .with(&[G::memory_reserved_mib, G::memory_total_mib])
            .with(&[G::gpu_util_pct, G::memory_util_pct, G::encoder_util_pct, G::decoder_util_pct])
            .with(&[G::power_w, G::power_limit_w, G::sm_clock_mhz, G::temperature_c])
            .with(&[G::throttled_s, G::throttle_sw_power_cap_s, G::throttle_hw_slowdown_s])
            .with(&[G::throttle_sw_thermal_s, G::throttle_hw_thermal_s])
            .with(&[G::throttle_hw_power_brake_s])
            .with(&[A::mig_uuid, A::duration_s, A::active_pct, A::dram_active_pct])
            .with(&[A::sm_active_pct, A::tensor_active_pct])
            .with(&[A::fp64_active_pct, A::fp32_active_pct, A::fp16_active_pct])
            .with(&[M::mig_uuid, M::duration_s, M::memory_total_mib])
            .with(&[M::memory_used_mib, M::memory_used_max_mib])
    }

    fn add(&mut self, frame: &Frame<'_>) -> Result<()> {
        self.seen.devices.resize_with(frame.roster.gpus().len(), Device::default);
        frame.rows().for_each(|event| self.add_event(event, frame));
        self.add_holders(frame);
        let Some(span) = frame.span else {
            self.seen.has_undated_gpus |= frame.rows::<GpuRow>().len() > 0;
            frame.rows().for_each(|gpu| self.add_gpu(gpu, frame));
            return Ok(());
        };
        for row in frame.rows::<ActivityRow>().filter(|row| row.mig_uuid().is_empty()) {
            self.seen.devices[row.gpu].note_activity(row);
        }
        frame.rows().for_each(|gpu| self.add_gpu(gpu, frame));
        frame.rows().for_each(|activity| self.add_activity(activity));
        frame.rows().for_each(|mig| self.add_mig(mig));
        let Evidence { devices, stays, .. } = &mut self.seen;
        for device in devices {
            device.holders.retain(|position| {
                let is_there = stays[*position].reach() >= span.end;
                if !is_there {
                    stays[*position].readings.slices.shrink();
                }
                is_there
            });
        }
        Ok(())
    }

    fn end(&mut self, roster: &Roster) -> Result<()> {
        self.seen.devices.resize_with(roster.gpus().len(), Device::default);
        self.seen.stays.iter_mut().for_each(|stay| stay.readings.slices.shrink());
        self.seen.usages.iter_mut().for_each(|usage| usage.ram.shrink());
        self.runs.end(roster)
    }

    fn merge(&mut self, Self { runs, seen, .. }: Self) -> Result<()> {
        self.seen.stays.extend(seen.stays);
        self.seen.usages.extend(seen.usages);
        self.seen.devices.extend(seen.devices);
        self.seen.events.extend(seen.events);
        self.seen.oom_kills.extend(seen.oom_kills);
        self.seen.has_undated_gpus |= seen.has_undated_gpus;
        self.seen.host_events.merge(seen.host_events)?;
        self.runs.merge(runs)
    }
}
