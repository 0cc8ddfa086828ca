//! Sums each host's rows and charges by every key that is asked for, and by GPU.
//!
//! A row is added to one group, however many tables a report has. The groups are then added to the
//! lines of each table.

use foldhash::HashMap;
use model::periods::{MINUTE, Period, SECOND};
use model::rows::{ActivityRow, GpuRow, MigRow, ProcessRow, ReservationRow, Row, Table};

use super::charges::{Charge, Ledger};
use super::figure::Figure;
use super::keys::{Keys, mix};
use super::labels::Labels;
use super::run_shares::RunShare;
use super::sums::Sums;
use crate::frames::{Entry, Frame};
use crate::source::ColumnSet;

/// A row ends a moment after its minute does.
const ROW_DELAY: i64 = SECOND;
const RECENT: usize = 1024;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Subject {
    /// The GPU's own readings.
    Gpu,
    /// What was charged to rows of this table. For `gpus`, that is what was left to no one.
    Charges(Table),
}

pub struct Group {
    pub subject: Subject,
    /// Its position in the roster.
    pub gpu: usize,
    pub labels: Labels,
    pub sums: Sums,
    /// The end of its latest row, and its running processes' memory then.
    memory_now: (i64, f64),
}

pub struct Groups {
    pub keys: Keys,
    /// A GPU's own group comes before the others of that GPU.
    groups: Vec<Group>,
    positions: HashMap<u64, usize>,
    /// A quicker cache of `positions`, since a frame mostly has the same groups as the one before.
    recent: Box<[(u64, usize); RECENT]>,
    /// By table: the positions of the columns that its keys come from.
    key_columns: [Vec<usize>; Table::COUNT],
    sums_memory: bool,
    counts_gpus: bool,
    notes_free_time: bool,
    weighs_activity: bool,
    /// The rows that reach into the latest frame. One may stand for several of the processes'.
    activity: Vec<Activity>,
}

struct Activity {
    gpu: usize,
    mig_uuid: u64,
    period: Period,
    pcts: [Option<f64>; 2],
}

#[inline]
fn pcts(row: Entry<'_, ActivityRow>) -> [Option<f64>; 2] {
    [row.sm_active_pct(), row.tensor_active_pct()]
}

/// A MIG instance's part among those of its GPU, by the slices in its profile: 3 for `1c.3g.40gb`.
fn part_of_gpu(row: Entry<'_, ActivityRow>, frame: &Frame<'_>) -> f64 {
    if row.mig_uuid().is_empty() {
        return 1.0;
    }
    let slices = |of: Entry<'_, ActivityRow>| {
        let instance = frame.rows::<MigRow>().find(|it| it.mig_uuid().id() == of.mig_uuid().id());
        let in_profile = |it: Entry<'_, MigRow>| {
            it.profile().split('.').find_map(|part| part.strip_suffix('g')?.parse::<u8>().ok())
        };
        f64::from(instance.and_then(in_profile).unwrap_or(1).max(1))
    };
    let all =
        frame.rows::<ActivityRow>().filter(|it| it.gpu == row.gpu && !it.mig_uuid().is_empty());
    slices(row) / all.map(slices).sum::<f64>()
}

/// By GPU: the longest that any one process or reservation had it. A resting display server has none.
fn longest_holds(frame: &Frame<'_>) -> Vec<Option<f64>> {
    let mut held_s = vec![None::<f64>; frame.roster.gpus().len()];
    let processes = frame.rows::<ProcessRow>().map(|it| match it.gpu_time_s() {
        Some(0.0) => (it.gpu, Some(0.0)),
        share => (it.gpu, it.duration_s().or(share)),
    });
    let reservations =
        frame.rows::<ReservationRow>().map(|it| (it.gpu, it.duration_s().or(it.reserved_time_s())));
    for (gpu, seconds) in processes.chain(reservations) {
        if let Some(longest) = held_s.get_mut(gpu).filter(|longest| seconds > **longest) {
            *longest = seconds;
        }
    }
    held_s
}

/// For most of its row. A GPU that gives no readings is not free either.
fn is_free(row: Entry<'_, GpuRow>, held_s: Option<f64>) -> Option<bool> {
    match (row.duration_s(), held_s) {
        (Some(0.0), _) => Some(false),
        (_, Some(seconds)) => Some(seconds < row.period.seconds() / 2.0),
        (_, None) => row.process_count().map(|count| count == 0),
    }
}

impl Groups {
    pub fn new(keys: Keys, figures: &[Figure]) -> Self {
        let times = ColumnSet::of(&Table::ALL);
        let wanted = keys.with_columns(times);
        let key_columns = Table::ALL.map(|table| {
            let is_key =
                |at: &usize| wanted.uses_column(table, *at) && !times.uses_column(table, *at);
            (0..table.columns().len()).filter(is_key).collect()
        });
        Self {
            key_columns,
            keys,
            groups: Vec::new(),
            positions: HashMap::default(),
            recent: Box::new([(0, 0); _]),
            sums_memory: figures.contains(&Figure::PeakGpuMemory),
            counts_gpus: figures.contains(&Figure::PeakGpus),
            notes_free_time: figures.contains(&Figure::FullHours),
            weighs_activity: figures.contains(&Figure::SmActive)
                || figures.contains(&Figure::TensorActive),
            activity: Vec::new(),
        }
    }

    pub fn count(&self) -> usize {
        self.groups.len()
    }

    /// Empties it.
    pub fn drain(&mut self) -> impl Iterator<Item = Group> {
        self.positions.clear();
        self.recent.fill((0, 0));
        self.groups.drain(..)
    }

    #[inline]
    pub fn add_readings(&mut self, frame: &Frame<'_>) {
        let held_s = (self.notes_free_time && frame.span.is_some()).then(|| longest_holds(frame));
        for row in frame.rows::<GpuRow>() {
            let group = self.group_of(Subject::Gpu, &row.typed(), frame);
            let sums = &mut self.groups[group].sums;
            sums.reach(frame.span.and(Some(row.period)));
            sums.add_gpu(row);
            match held_s.as_ref().and_then(|held_s| is_free(row, held_s[row.gpu])) {
                Some(true) => sums.free.add(row.period),
                Some(false) => sums.taken.add(row.period),
                None => {}
            }
        }
        for row in frame.rows::<ActivityRow>() {
            let seconds = row.duration_s().map(|seconds| seconds * part_of_gpu(row, frame));
            let group = self.group_of(Subject::Gpu, &row.typed(), frame);
            self.groups[group].sums.add_activity(pcts(row), seconds);
        }
    }

    /// Comes before a frame's charges.
    #[inline]
    pub fn note_activity(&mut self, frame: &Frame<'_>) {
        let (true, Some(span)) = (self.weighs_activity, frame.span) else { return };
        self.activity.retain(|row| row.period.end > span.start);
        for row in frame.rows::<ActivityRow>() {
            let (gpu, mig_uuid, period) = (row.gpu, row.mig_uuid().id(), row.period);
            self.activity.push(Activity { gpu, mig_uuid, period, pcts: pcts(row) });
        }
    }

    /// Unless it takes `whole_gpus`, it takes only the chosen processes and reservations.
    pub fn add_charges(&mut self, ledger: &Ledger, frame: &Frame<'_>, whole_gpus: bool) {
        self.add_charges_of::<ReservationRow>(ledger, frame, whole_gpus);
        self.add_charges_of::<ProcessRow>(ledger, frame, whole_gpus);
        if whole_gpus {
            self.add_charges_of::<GpuRow>(ledger, frame, whole_gpus);
        }
    }

    #[inline(never)]
    fn add_charges_of<R: Row>(&mut self, ledger: &Ledger, frame: &Frame<'_>, takes_all: bool) {
        let has_more = self.sums_memory || self.counts_gpus || self.weighs_activity;
        let (columns, mut charges) =
            (std::mem::take(&mut self.key_columns[R::TABLE as usize]), ledger.charges(R::TABLE));
        // A job's processes on one GPU come together.
        let go_together = |a: &Entry<'_>, b: &Entry<'_>| {
            (a.gpu, a.period, a.is_chosen) == (b.gpu, b.period, b.is_chosen)
                && a.agrees_with(b.row, &columns)
        };
        for rows in frame.table(R::TABLE).chunk_by(go_together) {
            let (first, own) = (&rows[0], charges.split_off(..rows.len()).unwrap_or_default());
            if !takes_all && !first.is_chosen {
                continue;
            }
            let group = self.group_of(Subject::Charges(R::TABLE), first, frame);
            let sums = &mut self.groups[group].sums;
            sums.reach(frame.span.and(Some(first.period)));
            sums.add_charges(R::TABLE, rows, own, ledger.bill);
            if has_more && R::TABLE == Table::Processes {
                rows.iter()
                    .zip(own)
                    .for_each(|(row, charge)| self.add_with_its_frame(group, row, charge, frame));
            }
        }
        self.key_columns[R::TABLE as usize] = columns;
    }

    pub fn add_run_share(&mut self, share: &RunShare<'_>, frame: &Frame<'_>) {
        let subject = Subject::Charges(share.entry.table());
        let group = self.group_of(subject, &share.entry, frame);
        let sums = &mut self.groups[group].sums;
        sums.reach(frame.span.and(Some(share.entry.period)));
        sums.cpu_time.add(share.cpu_time_s);
        sums.ram_mib.reach(share.ram_mib);
    }

    /// Adds the figures of a process that depend on the other rows of its frame.
    #[inline(never)]
    fn add_with_its_frame(
        &mut self,
        group: usize,
        entry: &Entry<'_>,
        charge: &Charge,
        frame: &Frame<'_>,
    ) {
        let Group { sums, memory_now, .. } = &mut self.groups[group];
        let (process, period) = (entry.typed::<ProcessRow>(), entry.period);
        if self.sums_memory {
            sums.joint_memory_mib.reach(sums.memory_mib.0);
            // One that has ended may have made room for another.
            if let (Some(_), Some(mib), None | Some(1)) =
                (frame.span, process.gpu_memory_mib(), process.running())
            {
                *memory_now =
                    (period.end, mib + if memory_now.0 == period.end { memory_now.1 } else { 0.0 });
                sums.joint_memory_mib.reach(Some(memory_now.1));
            }
        }
        if frame.span.is_none() || !charge.used.seconds.is_positive() {
            return;
        }
        if self.counts_gpus {
            let start = period.start.div_euclid(MINUTE);
            let end = (period.end - ROW_DELAY).div_euclid(MINUTE).max(start) + 1;
            sums.minutes_in_use.add(mix(frame.host.id(), entry.gpu as u64), Period { start, end });
        }
        // Its GPU's activity counts for its share of the time that the two rows have in common.
        for row in self.activity.iter().filter(|row| row.gpu == entry.gpu) {
            let common = row.period.overlap(period);
            if common > 0 && row.mig_uuid == process.mig_uuid().id() {
                let seconds =
                    charge.used.seconds.or_zero() * common as f64 / period.millis() as f64;
                sums.add_activity(row.pcts, Some(seconds));
            }
        }
    }

    /// The position of a row's group, which is started if it is new.
    #[inline(always)]
    fn group_of(&mut self, subject: Subject, entry: &Entry<'_>, frame: &Frame<'_>) -> usize {
        let (table, is_own) = match subject {
            Subject::Gpu => (Table::Gpus, 1),
            Subject::Charges(table) => (table, 0),
        };
        let hash = mix(self.keys.hash(table, entry, frame), (entry.gpu as u64) << 1 | is_own);
        let slot = (hash >> (u64::BITS - RECENT.ilog2())) as usize;
        if self.recent[slot].0 != hash {
            self.recent[slot] = (hash, self.find(hash, subject, entry, frame));
        }
        let position = self.recent[slot].1;
        let labels = &mut self.groups[position].labels;
        labels.gpu_index = frame.roster[entry.gpu].index;
        if self.keys.has_process {
            self.keys.update(labels, entry, frame);
        }
        position
    }

    #[cold]
    fn find(&mut self, hash: u64, subject: Subject, entry: &Entry<'_>, frame: &Frame<'_>) -> usize {
        *self.positions.entry(hash).or_insert_with(|| {
            let (labels, sums) = (self.keys.labels(entry, frame), Sums::default());
            let (gpu, memory_now) = (entry.gpu, (i64::MIN, 0.0));
            self.groups.push(Group { subject, gpu, labels, sums, memory_now });
            self.groups.len() - 1
        })
    }
}
