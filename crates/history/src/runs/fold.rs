//! Gives each row of `processes`, `reservations` and `runs` to its run.

use anyhow::Result;
use foldhash::HashMap;
use model::block::{NO_NAME, Name};
use model::periods::{DAY, MINUTE, Period};
use model::rows::{
    GpuColumn, GpuRow, ProcessColumn, ProcessRow, ReservationColumn, ReservationRow, RunColumn,
    RunRow, Table,
};

use model::rules::ending::Outcome;
use model::run::Ending;

use super::label::{Label, program};
use super::{Run, RunHost, RunStay, Runs, utilization};
use crate::filter::Filter;
use crate::frames::{Entry, Fold, Frame, ROW_JITTER, Roster, Stay, pids_of};
use crate::source::ColumnSet;

/// Where no processes are listed, a GPU counts as held from this much memory or utilization. A
/// desktop's display stays below both.
const IN_USE_MIB: f64 = 2048.0;
const IN_USE_UTIL_PCT: f64 = 25.0;
/// The kernel's name for the MPS server, which works only for its clients.
const MPS_SERVER: &str = "nvidia-cuda-mps";
/// A launcher starts all its ranks within this time.
const STARTED_TOGETHER: i64 = MINUTE;

/// A row, with the position of the stay or of the host's part that took it, and the time it covers.
#[derive(Clone, Copy)]
pub enum Placed<'a> {
    /// True if the process has had a row in this interval already, as on another GPU.
    Process(usize, Entry<'a, ProcessRow>, Period, bool),
    Reservation(usize, Entry<'a, ReservationRow>, Period),
    /// In a log that lists no processes.
    GpuInUse(usize, Entry<'a, GpuRow>, Period),
    Run(usize, Entry<'a, RunRow>),
}

pub struct RunsFold<'a> {
    asked: &'a Filter,
    lists_processes: bool,
    /// Its runs are made at the end, from the parts.
    pub(crate) runs: Runs,
    /// The host's parts, by their `run_id`.
    parts: HashMap<Name, usize>,
    /// By a process's identity and owners: its part, and its position among that part's PIDs.
    processes: HashMap<[u64; 4], (usize, usize)>,
    /// By user and program: the latest part that was guessed, and when it started.
    guesses: HashMap<(Name, Name, String), (usize, i64)>,
    /// By part, GPU, instance and whether it is chosen.
    stays: HashMap<(usize, usize, u64, bool), usize>,
    /// By position in the latest frame. Most frames have the same processes in the same order.
    seats: Vec<Seat>,
}

/// Where a row of a process went.
#[derive(Clone, Copy)]
struct Seat {
    /// All of the row that decides that.
    key: ([u64; 4], usize, u64, bool),
    stay: usize,
    /// Its position among the PIDs of the stay's part.
    pid: usize,
}

impl<'a> RunsFold<'a> {
    /// Only what is on the GPUs that are `asked` for is chosen, so the others may be read too. Unless
    /// the logs list processes, a GPU's own readings tell when it was held.
    pub fn new(asked: &'a Filter, lists_processes: bool) -> Self {
        let (runs, parts, processes, guesses, stays, seats) = Default::default();
        Self { asked, lists_processes, runs, parts, processes, guesses, stays, seats }
    }

    /// As [`Fold::add`], for a fold that keeps more about each stay and part.
    pub fn place<'f>(&mut self, frame: &Frame<'f>, mut visit: impl FnMut(&Runs, Placed<'f>)) {
        let Some(span) = frame.span else {
            self.runs.has_undated_rows |=
                !self.lists_processes || frame.rows::<ProcessRow>().len() > 0;
            return;
        };
        self.runs.longest_row = self.runs.longest_row.max(span.millis());
        for row in frame.rows::<RunRow>().filter(|row| !row.run_id().is_empty()) {
            // One that came and went within the row is placed by its own start.
            let start = row.period.part(row.duration_s(), true).start;
            let start = row.run_start().map_or(start, |born| born.timestamp_millis().min(start));
            let part = self.part(frame, row.run_id(), [row.job(), row.pod(), row.user()], start);
            self.runs.hosts[part].add_run(row);
            visit(&self.runs, Placed::Run(part, row));
        }
        for (number, row) in frame.rows::<ProcessRow>().filter(|row| !is_a_server(*row)).enumerate()
        {
            let period = Stay::period_of(row, frame.table(Table::Events));
            let Seat { stay, pid, .. } = self.seat(frame, number, row, period);
            let on_host = &mut self.runs.hosts[self.runs.stays[stay].host];
            let seen_until = std::mem::replace(&mut on_host.pids[pid].1.end, row.period.end);
            let is_repeated = seen_until == row.period.end && period.millis() > 0;
            on_host.see(period, row.running() != Some(0), row.user());
            on_host.peak_on(row.gpu).add(row);
            self.runs.stays[stay].add_process(frame, row, period);
            visit(&self.runs, Placed::Process(stay, row, period, is_repeated));
        }
        for row in frame.rows::<ReservationRow>().filter(|row| !row.job().or(row.pod()).is_empty())
        {
            let owners = [row.job(), row.pod(), row.owner()];
            let start = row.period.part(row.duration_s(), true).start;
            let part = self.part(frame, row.job().or(row.pod()), owners, start);
            let stay = self.stay(frame, part, row.typed());
            let period = self.runs.stays[stay].stay.reserve(row);
            let on_host = &mut self.runs.hosts[part];
            on_host.see(period, period.end == row.period.end, row.owner());
            if on_host.label.name.is_empty() {
                on_host.label.name.update(row.pod_name());
            }
            visit(&self.runs, Placed::Reservation(stay, row, period));
        }
        if self.lists_processes {
            return;
        }
        for row in frame.rows::<GpuRow>().filter(|row| is_in_use(*row)) {
            let period = row.period.part(row.duration_s(), true);
            let part = self.part(frame, &NO_NAME, [&NO_NAME; 3], period.start);
            let on_host = &mut self.runs.hosts[part];
            on_host.label.is_guessed = true;
            on_host.see(period, false, &NO_NAME);
            if let Some(mib) = row.memory_used_max_mib().or(row.memory_used_mib()) {
                on_host.peak_on(row.gpu).reach(mib, row.period.end);
            }
            let stay = self.stay(frame, part, row.typed());
            self.runs.stays[stay].add_gpu(row, period);
            visit(&self.runs, Placed::GpuInUse(stay, row, period));
        }
    }

    /// Finds or starts the host's part of the run with this ID.
    #[inline]
    fn part(
        &mut self,
        frame: &Frame<'_>,
        id: &Name,
        [job, pod, user]: [&Name; 3],
        start: i64,
    ) -> usize {
        if let Some(&part) = self.parts.get(id)
            && !is_reused(&self.runs.hosts[part], user, start)
        {
            return part;
        }
        let mut label =
            Label { id: id.clone(), job: job.clone(), pod: pod.clone(), ..Label::default() };
        label.key = match label.is_scheduled() {
            true => id.clone(),
            false => Name::new(&format!("{}\0{id}", frame.host)),
        };
        let (host, span) = (frame.host.clone(), Period::at(start));
        self.runs.hosts.push(RunHost { host, label, span, ..RunHost::default() });
        self.parts.insert(id.clone(), self.runs.hosts.len() - 1);
        self.runs.hosts.len() - 1
    }

    /// `number` is the row's position in its frame.
    #[inline]
    fn seat(
        &mut self,
        frame: &Frame<'_>,
        number: usize,
        row: Entry<'_, ProcessRow>,
        period: Period,
    ) -> Seat {
        let (pid, scheduled) = (row.pid().unwrap_or(-1), row.job().or(row.pod()));
        let identity = [row.process_id().id(), pid as u64, row.user().id(), scheduled.id()];
        let key = (identity, row.gpu, row.mig_uuid().id(), self.is_chosen(frame, row.typed()));
        // A row of `runs` may yet overrule a guess.
        let is_settled = |seat: &Seat| {
            frame.rows::<RunRow>().len() == 0
                || !self.runs.hosts[self.runs.stays[seat.stay].host].label.is_guessed
        };
        if let Some(seat) = self.seats.get(number).filter(|it| it.key == key && is_settled(it)) {
            return *seat;
        }
        let (part, pid) = self.part_of_process(frame, identity, row, period);
        let seat = Seat { key, stay: self.stay(frame, part, row.typed()), pid };
        match self.seats.get_mut(number) {
            Some(earlier) => *earlier = seat,
            None => self.seats.push(seat),
        }
        seat
    }

    /// With its position among that part's PIDs.
    fn part_of_process(
        &mut self,
        frame: &Frame<'_>,
        identity: [u64; 4],
        row: Entry<'_, ProcessRow>,
        period: Period,
    ) -> (usize, usize) {
        let (pid, scheduled) = (row.pid().unwrap_or(-1), row.job().or(row.pod()));
        let known = self.processes.get(&identity).copied();
        let is_settled = |part: usize| !self.runs.hosts[part].label.is_guessed;
        let part = match known {
            Some((part, _)) if is_settled(part) => part,
            _ if !scheduled.is_empty() => {
                self.part(frame, scheduled, [row.job(), row.pod(), row.user()], period.start)
            }
            _ => match (self.listing(frame, pid), known) {
                // The recorder may learn of a process's launcher a row late.
                (Some(listed), Some((guessed, _))) => {
                    self.runs.hosts[guessed].label.key = self.runs.hosts[listed].label.key.clone();
                    listed
                }
                (Some(part), None) | (None, Some((part, _))) => part,
                (None, None) if !row.container().is_empty() => {
                    self.part(frame, row.container(), [&NO_NAME; 3], period.start)
                }
                (None, None) => self.guess(frame, row, period),
            },
        };
        if let Some(known) = known.filter(|(same, _)| *same == part) {
            return known;
        }
        let RunHost { pids, label, born, .. } = &mut self.runs.hosts[part];
        self.processes.insert(identity, (part, pids.len()));
        pids.push((pid, Period::at(period.start)));
        let start = row.process_start().map(|time| time.timestamp_millis());
        *born = start.into_iter().chain(*born).min();
        // The lowest of its first ones, in whatever order their rows come.
        if label.pid.is_none() || pids[0].1.start == period.start && row.pid() < label.pid {
            (label.pid, label.process_name) = (row.pid(), row.process_name().clone());
            label.command = label.command.or(row.command()).clone();
        }
        (part, pids.len() - 1)
    }

    /// The part whose row of `runs` has this PID.
    fn listing(&self, frame: &Frame<'_>, pid: i64) -> Option<usize> {
        let row = frame.rows::<RunRow>().find(|row| pids_of(row.row).any(|own| own == pid))?;
        self.parts.get(row.run_id()).copied()
    }

    /// Joins a new process to those like it that started with it and are still there.
    fn guess(&mut self, frame: &Frame<'_>, row: Entry<'_, ProcessRow>, period: Period) -> usize {
        let born = row.process_start().map_or(period.start, |time| time.timestamp_millis());
        let likeness = (row.user().clone(), row.process_name().clone(), program(row.command()));
        // Where the table is kept, it will say.
        if let (Some(&(part, started)), 0) =
            (self.guesses.get(&likeness), frame.rows::<RunRow>().len())
        {
            let RunHost { label, span, .. } = &self.runs.hosts[part];
            let is_there = span.end > period.start + ROW_JITTER.min(period.millis() / 2)
                || self.runs.hosts[part].running_at >= Some(period.start);
            if label.has_known_user() && is_there && (born - started).abs() <= STARTED_TOGETHER {
                return part;
            }
        }
        let id = Name::new(&match (row.process_id(), row.pid()) {
            (process_id, _) if !process_id.is_empty() => format!("run:{process_id}"),
            (_, pid) => format!("run:{}", pid.map(|pid| pid.to_string()).unwrap_or_default()),
        });
        // Without a `process_id`, another user's process may have had this PID before.
        let key = Name::new(&format!("{}\0{id}\0{}", frame.host, row.user()));
        let label = Label { key, id, is_guessed: true, ..Label::default() };
        let (host, span) = (frame.host.clone(), period);
        self.runs.hosts.push(RunHost { host, label, span, ..RunHost::default() });
        self.guesses.insert(likeness, (self.runs.hosts.len() - 1, born));
        self.runs.hosts.len() - 1
    }

    #[inline]
    fn is_chosen(&self, frame: &Frame<'_>, entry: Entry<'_>) -> bool {
        let is_on_a_gpu_asked_for = || {
            let (gpu, at) = (&frame.roster[entry.gpu], entry.table().common());
            self.asked.accepts_gpu(entry.integer_at(at.gpu_index).or(gpu.index), &gpu.uuid)
        };
        entry.is_chosen
            && (entry.table().has_owners() || !self.asked.picks_processes())
            && (self.asked.gpus.is_empty() || is_on_a_gpu_asked_for())
    }

    /// Finds or starts the stay that a row adds to.
    #[inline]
    fn stay(&mut self, frame: &Frame<'_>, part: usize, entry: Entry<'_>) -> usize {
        let (is_chosen, at) = (self.is_chosen(frame, entry), entry.table().common());
        let (mig_uuid, stays) = (entry.name_at(at.mig_uuid), &mut self.runs.stays);
        let key = (part, entry.gpu, mig_uuid.id(), is_chosen);
        if let Some(stay) = self.stays.get(&key) {
            return *stay;
        }
        let stay = Stay { mig_uuid: mig_uuid.clone(), ..Stay::default() };
        stays.push(RunStay { host: part, gpu: entry.gpu, is_chosen, stay, ..RunStay::default() });
        self.stays.insert(key, stays.len() - 1);
        stays.len() - 1
    }

    /// Joins each run's parts. Those keep their positions.
    pub fn finish(self) -> Runs {
        let (Self { asked, mut runs, .. }, mut all) = (self, Vec::new());
        let Runs { hosts, stays, gpus, .. } = &mut runs;
        let mut order: Vec<usize> = (0..hosts.len()).collect();
        order.sort_by_key(|part| (&hosts[*part].label.key, hosts[*part].span.start));
        let keys: Vec<_> = hosts.iter().map(|part| part.label.key.clone()).collect();
        for parts in order.chunk_by(|a, b| keys[*a] == keys[*b]) {
            let mut latest = parts[0];
            for &part in &parts[1..] {
                let (before, own) = (&hosts[latest], &hosts[part]);
                let key = match is_reused(before, &own.label.user, own.span.start) {
                    true => Name::new(&format!("{}\0{}", own.label.key, own.span.start)),
                    false => before.label.key.clone(),
                };
                if own.span.end > before.span.end {
                    latest = part;
                }
                hosts[part].label.key = key;
            }
        }
        order.sort_unstable();
        order.sort_by_key(|part| {
            let RunHost { label, host, .. } = &hosts[*part];
            (&label.key, label.is_guessed, host)
        });
        for parts in order.chunk_by(|a, b| hosts[*a].label.key == hosts[*b].label.key) {
            all.push(run_of(parts, hosts, asked));
        }
        all.sort_by(|a, b| (a.span.start, &a.label.key).cmp(&(b.span.start, &b.label.key)));
        for (position, run) in all.iter().enumerate() {
            run.hosts.iter().for_each(|part| hosts[*part].run = position);
        }
        let mut order: Vec<usize> = (0..stays.len()).collect();
        order.sort_by_key(|stay| (&gpus.all[stays[*stay].gpu], &stays[*stay].mig_uuid));
        for position in order {
            let stay = &mut stays[position];
            stay.run = hosts[stay.host].run;
            all[stay.run].stays.push(position);
            all[stay.run].is_chosen |= stay.is_chosen;
        }
        Runs { all, ..runs }
    }
}

/// Whether a job's number has come round again. A job that was only queued again keeps its user.
#[inline]
fn is_reused(earlier: &RunHost, user: &Name, start: i64) -> bool {
    start > earlier.span.end + DAY && !earlier.label.job.is_empty() && *user != earlier.label.user
}

fn run_of(positions: &[usize], hosts: &[RunHost], asked: &Filter) -> Run {
    let parts = || positions.iter().map(|position| &hosts[*position]);
    let (mut label, mut span) = (hosts[positions[0]].label.clone(), hosts[positions[0]].span);
    for part in parts() {
        label.complete(&part.label);
        span = span.joined(part.span);
    }
    // `run_start` may lie before the range.
    span.start = span.start.max(asked.range.in_millis().start).min(span.end);
    // Hosts close their rows at different moments, and one of them may have died.
    let goes_on = |part: &RunHost| part.is_running() && !part.is_outlasted;
    let is_running = parts().any(|part| goes_on(part) && part.span.end + MINUTE >= span.end);
    let outcomes = parts().filter_map(|part| part.outcome).filter(|_| !is_running);
    // Of a job's hosts, the one that failed says most: the others were ended because of it.
    let weight = |it: &Outcome| {
        (it.ending == Ending::OomKill, it.is_failure(), it.ending != Ending::Completed)
    };
    Run {
        label,
        // A row of `runs` does not say which GPUs it had.
        is_chosen: !asked.picks_gpus() && parts().any(|part| part.is_chosen),
        span,
        is_running,
        outcome: outcomes.max_by_key(weight),
        stays: Vec::new(),
        hosts: positions.to_vec(),
    }
}

/// A display server or the MPS server, which is no one's run.
#[inline]
fn is_a_server(row: Entry<'_, ProcessRow>) -> bool {
    let is_scheduled = !row.job().or(row.pod()).is_empty();
    &**row.kind() == "graphics" && (!is_scheduled || row.gpu_time_s() == Some(0.0))
        || row.process_name().starts_with(MPS_SERVER)
}

fn is_in_use(row: Entry<'_, GpuRow>) -> bool {
    row.process_count() != Some(0)
        && (row.memory_used_mib() >= Some(IN_USE_MIB)
            || row.gpu_util_pct() >= Some(IN_USE_UTIL_PCT))
}

impl Fold for RunsFold<'_> {
    fn wanted(&self) -> ColumnSet {
        use {GpuColumn as G, ProcessColumn as P, ReservationColumn as R, RunColumn as U};
        let wanted = utilization::with_columns(Stay::with_columns(ColumnSet::default()))
            .with(&[P::mig_uuid, P::user, P::job, P::pod, P::container, P::process_id])
            .with(&[P::process_name, P::command, P::kind, P::gpu_time_s, P::energy_j])
            .with(&[P::gpu_index, P::gpu_memory_mib, P::gpu_memory_max_mib])
            .with(&[R::mig_uuid, R::owner, R::job, R::pod, R::pod_name, R::duration_s])
            .with(&[U::run_id, U::user, U::job, U::pod, U::name, U::command, U::pids])
            .with(&[U::run_start, U::running, U::duration_s, U::ending, U::exit_code])
            .with(&[U::cpu_time_s, U::ram_mib, U::ram_max_mib]);
        if self.lists_processes {
            return wanted;
        }
        wanted
            .with(&[G::process_count, G::energy_j])
            .with(&[G::memory_used_mib, G::memory_used_max_mib])
    }

    fn add(&mut self, frame: &Frame<'_>) -> Result<()> {
        self.place(frame, |_, _| {});
        Ok(())
    }

    fn end(&mut self, roster: &Roster) -> Result<()> {
        for part in &mut self.runs.hosts {
            part.is_outlasted = roster.last_row() > Some(part.span.end + ROW_JITTER);
        }
        self.runs.gpus.extend(roster.gpus().iter().cloned());
        Ok(())
    }

    fn merge(&mut self, Self { runs: mut other, .. }: Self) -> Result<()> {
        for stay in &mut other.stays {
            stay.gpu += self.runs.gpus.all.len();
            stay.host += self.runs.hosts.len();
        }
        self.runs.stays.extend(other.stays);
        self.runs.hosts.extend(other.hosts);
        self.runs.gpus.extend(other.gpus.all);
        self.runs.longest_row = self.runs.longest_row.max(other.longest_row);
        self.runs.has_undated_rows |= other.has_undated_rows;
        Ok(())
    }
}
