//! The first reading: who was on each GPU and when, and the events that concern them.

use std::collections::BTreeSet;
use std::ops::Range;

use anyhow::Result;
use foldhash::HashMap;
use model::block::{NO_NAME, Name};
use model::event::Severity;
use model::periods::Period;
use model::rows::{
    EventRow, GpuColumn, GpuRow, ProcessColumn, ProcessRow, ReservationColumn, ReservationRow,
    Table,
};

use super::explanation::Scope;
use super::memory::PeakTogether;
use super::stay::{StayFigures, Workload, best_name};
use crate::filter::Filter;
use crate::frames::{Entry, Fold, Frame, Roster, Stay, WHOLE_HOST};
use crate::runs::GpuList;
use crate::source::ColumnSet;

/// Where no processes are listed, a GPU counts as held from this much memory or utilization. A
/// desktop's display stays below both.
const IN_USE_MIB: f64 = 2048.0;
const IN_USE_UTIL_PCT: f64 = 25.0;

/// The kernel's name for the MPS server, which works only for its clients.
const MPS_SERVER: &str = "nvidia-cuda-mps";

#[derive(Default)]
pub struct Stays {
    /// They are left out, since nothing says what their GPU did then.
    pub has_undated_rows: bool,
    pub gpus: GpuList,
    /// By GPU: the memory of all the chosen processes on it.
    pub peaks: Vec<PeakTogether>,
    /// Those of one workload are together.
    #[allow(clippy::vec_box, reason = "they are large, and get sorted")]
    pub all: Vec<Box<StayFigures>>,
    /// The stays of each chosen workload.
    pub workloads: Vec<Range<usize>>,
    /// In time order, each with whether it names what was asked about.
    pub events: Vec<(EventRow, bool)>,
    pub longest_row: i64,
    /// Each stay's GPU, the bits of its length, its start and its position.
    index: BTreeSet<(usize, u32, i64, usize)>,
}

impl Stays {
    /// As the logs spell them.
    pub fn chosen_jobs_and_pods(&self) -> Vec<&str> {
        let chosen = self.workloads.iter().map(|range| &self.all[range.start].workload);
        chosen.flat_map(|workload| [&*workload.job, &*workload.pod]).collect()
    }

    /// The positions of the stays on a GPU whose spans touch `period`, earliest first.
    pub fn touching(&self, gpu: usize, period: Period) -> Vec<usize> {
        let (mut found, mut bits) = (Vec::new(), 0);
        // Among stays of about one length, those that touch it start within a known time.
        while let Some(&(_, next, ..)) =
            self.index.range((gpu, bits, i64::MIN, 0)..(gpu + 1, 0, i64::MIN, 0)).next()
        {
            let near = self.index.range(
                (gpu, next, period.start - (1 << next), 0)..=(gpu, next, period.end, usize::MAX),
            );
            found.extend(
                near.filter(|it| self.all[it.3].span().end >= period.start).map(|it| (it.2, it.3)),
            );
            bits = next + 1;
        }
        found.sort_unstable();
        found.into_iter().map(|(_, position)| position).collect()
    }
}

pub struct StaysFold<'a> {
    asked: &'a Filter,
    lists_processes: bool,
    stays: Stays,
    /// Of the host's stays: by GPU, whether they are chosen, and the ids of their instance and workload.
    positions: HashMap<(usize, bool, [u64; 4]), usize>,
}

impl<'a> StaysFold<'a> {
    /// Unless the logs list processes, a GPU's own readings tell when it was held.
    pub fn new(asked: &'a Filter, lists_processes: bool) -> Self {
        Self { asked, lists_processes, stays: Stays::default(), positions: HashMap::default() }
    }

    pub fn finish(self) -> Stays {
        let (mut stays, mut first) = (self.stays, 0);
        let Stays { all, gpus, workloads, events, index, longest_row, .. } = &mut stays;
        events.sort_by(|(a, _), (b, _)| (a.timestamp, &a.host).cmp(&(b.timestamp, &b.host)));
        all.sort_by(|a, b| {
            let one = (&a.workload.key, a.is_chosen, &gpus.all[a.gpu], &a.mig_uuid);
            one.cmp(&(&b.workload.key, b.is_chosen, &gpus.all[b.gpu], &b.mig_uuid))
        });
        for group in all
            .chunk_by_mut(|a, b| (&a.workload.key, a.is_chosen) == (&b.workload.key, b.is_chosen))
        {
            let users = group.iter().map(|stay| &stay.workload.user);
            let user = users.reduce(best_name).cloned().unwrap_or_default();
            group.iter_mut().for_each(|stay| stay.workload.user = user.clone());
            if group[0].is_chosen {
                workloads.push(first..first + group.len());
            }
            first += group.len();
        }
        for (position, stay) in all.iter().enumerate() {
            let bits = i64::BITS - stay.span().millis().leading_zeros();
            index.insert((stay.gpu, bits, stay.span().start, position));
            *longest_row = stay.longest_row.max(*longest_row);
        }
        stays
    }

    /// The other GPUs are read too, for their clocks.
    #[inline]
    fn is_asked_about(&self, entry: Entry<'_>, frame: &Frame<'_>) -> bool {
        let is_on_a_gpu_asked_for = || {
            let gpu = &frame.roster[entry.gpu];
            self.asked.accepts_gpu(
                entry.integer_at(entry.table().common().gpu_index).or(gpu.index),
                &gpu.uuid,
            )
        };
        match entry.table() {
            _ if !self.asked.picks_processes() => true,
            Table::Gpus => false,
            _ => entry.is_chosen && (entry.gpu == WHOLE_HOST || is_on_a_gpu_asked_for()),
        }
    }

    /// Finds or starts the stay of a row's owner.
    #[inline]
    fn stay_of(&mut self, entry: Entry<'_>, frame: &Frame<'_>) -> &mut StayFigures {
        let (at, is_chosen) = (entry.table().common(), self.is_asked_about(entry, frame));
        let [mig_uuid, user, job, pod] =
            [at.mig_uuid, at.user, at.job, at.pod].map(|it| entry.name_at(it));
        let process = (entry.table() == Table::Processes).then(|| entry.typed::<ProcessRow>());
        let process_id = process.map_or(&NO_NAME, |process| process.process_id());
        let (scheduled, pid) = (job.or(pod), entry.integer_at(at.pid));
        let ids = match scheduled.is_empty() {
            true => [mig_uuid.id(), user.id(), process_id.id(), pid.unwrap_or(-1) as u64],
            false => [mig_uuid.id(), scheduled.id(), 0, 0],
        };
        let all = &mut self.stays.all;
        let position = *self.positions.entry((entry.gpu, is_chosen, ids)).or_insert_with(|| {
            let unscheduled = Name::new(&format!(
                "{}\0{}\0{process_id}\0{user}\0",
                frame.host,
                pid.unwrap_or(-1)
            ));
            let (key, job, pod) = (scheduled.or(&unscheduled).clone(), job.clone(), pod.clone());
            let workload = Workload { key, job, pod, ..Workload::default() };
            let stay = Stay { mig_uuid: mig_uuid.clone(), ..Stay::default() };
            all.push(Box::new(StayFigures {
                workload,
                is_chosen,
                gpu: entry.gpu,
                stay,
                ..StayFigures::default()
            }));
            all.len() - 1
        });
        let workload = &mut all[position].workload;
        if workload.user != *user {
            workload.user = best_name(&workload.user, user).clone();
        }
        if pid.is_some() && (workload.pid.is_none() || pid < workload.pid) {
            (workload.pid, workload.process_name) = (pid, entry.name_at(at.process_name).clone());
        }
        &mut all[position]
    }

    fn add_process(&mut self, row: Entry<'_, ProcessRow>, frame: &Frame<'_>) {
        let is_scheduled = !row.job().or(row.pod()).is_empty();
        let is_display =
            &**row.kind() == "graphics" && (!is_scheduled || row.gpu_time_s() == Some(0.0));
        if is_display || row.process_name().starts_with(MPS_SERVER) {
            return;
        }
        let stay = self.stay_of(row.typed(), frame);
        stay.add_process(row, Stay::period_of(row, frame.table(Table::Events)));
        if stay.is_chosen {
            self.stays.peaks[row.gpu].add(row);
        }
    }
}

impl Fold for StaysFold<'_> {
    fn wanted(&self) -> ColumnSet {
        use {GpuColumn as G, ProcessColumn as P, ReservationColumn as R};
        let in_use = [G::duration_s, G::gpu_util_pct, G::memory_used_mib, G::memory_used_max_mib];
        Stay::with_columns(ColumnSet::default())
            .with(&[P::mig_uuid, P::user, P::job, P::pod, P::process_id, P::process_name, P::kind])
            .with(&[P::gpu_time_s, P::idle_time_s, P::sm_util_pct, P::energy_j])
            .with(&[P::gpu_memory_mib, P::gpu_memory_max_mib])
            .with(&[R::mig_uuid, R::owner, R::job, R::pod, R::pod_name])
            .with(&[R::duration_s, R::reserved_time_s, R::unused_time_s])
            .with(&[G::process_count])
            .with(if self.lists_processes { &[][..] } else { &in_use })
            .with_all(Table::Events)
    }

    fn add(&mut self, frame: &Frame<'_>) -> Result<()> {
        for event in frame.rows::<EventRow>() {
            let is_routine = Scope::of(self.asked) == Scope::Review
                && Severity::of_cell(event.severity()) == Severity::Info;
            if !is_routine && self.is_asked_about(event.typed(), frame) {
                let is_own = self.asked.processes.accepts(event.row.typed(), frame.accounts);
                self.stays.events.push((event.to_row(), is_own));
            }
        }
        if frame.span.is_none() {
            self.stays.has_undated_rows |=
                !self.lists_processes || frame.rows::<ProcessRow>().len() > 0;
            return Ok(());
        }
        self.stays.peaks.resize(frame.roster.gpus().len(), PeakTogether::default());
        frame.rows().for_each(|process| self.add_process(process, frame));
        for row in frame.rows::<ReservationRow>().filter(|row| !row.job().or(row.pod()).is_empty())
        {
            let stay = self.stay_of(row.typed(), frame);
            stay.add_reservation(row);
            if stay.workload.pod_name.is_empty() {
                stay.workload.pod_name = row.pod_name().clone();
            }
        }
        for row in frame.rows::<GpuRow>().filter(|row| row.process_count() != Some(0)) {
            let is_loaded = row.memory_used_mib() >= Some(IN_USE_MIB)
                || row.gpu_util_pct() >= Some(IN_USE_UTIL_PCT);
            if is_loaded && !self.lists_processes {
                self.stay_of(row.typed(), frame).add_gpu_in_use(row);
            }
        }
        Ok(())
    }

    /// Leaves out the GPUs that only events name.
    fn end(&mut self, roster: &Roster) -> Result<()> {
        let Stays { gpus, peaks, all, .. } = &mut self.stays;
        let kept: Vec<_> = (0..roster.gpus().len()).filter(|gpu| roster.has_rows(*gpu)).collect();
        gpus.extend(kept.iter().map(|gpu| roster[*gpu].clone()));
        *peaks = kept.iter().map(|gpu| peaks.get(*gpu).cloned().unwrap_or_default()).collect();
        all.iter_mut().for_each(|stay| stay.gpu = kept.partition_point(|gpu| *gpu < stay.gpu));
        Ok(())
    }

    fn merge(&mut self, Self { stays: mut other, .. }: Self) -> Result<()> {
        other.all.iter_mut().for_each(|stay| stay.gpu += self.stays.gpus.all.len());
        self.stays.all.extend(other.all);
        self.stays.gpus.extend(other.gpus.all);
        self.stays.peaks.extend(other.peaks);
        self.stays.events.extend(other.events);
        self.stays.has_undated_rows |= other.has_undated_rows;
        Ok(())
    }
}
