//! The runs over an interval, and the events of their lives.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use chrono::{DateTime, Utc};
use foldhash::HashMap;

use super::Gain;
use model::event::details::{OomKills, RunSummary};
use model::event::{Event, Occurrence};
use model::mean::accumulate;
use model::poll::Poll;
use model::rows::{AnyRow, HostRow, Row, RunRow};
use model::run::{Ending, Life, OomCause, OomVictim, RamSource, RunIdentity, RunReading, RunUsage};
use model::text::MAX_CELL_BYTES;
use model::units::Bytes;

/// A run that fails this soon after a kill has died of it. A loader takes a while to be missed.
const DYING_TIME: Duration = Duration::from_secs(120);
/// After this, a reading of RAM no longer stands for the present.
const RAM_LIFETIME: Duration = Duration::from_secs(10);

#[derive(Default)]
pub struct RunFolds {
    /// By serial.
    folds: BTreeMap<u64, RunFold>,
    /// Of all runs, since the start.
    pub oom_kills: u64,
}

#[derive(Default)]
struct RunFold {
    run: Arc<RunIdentity>,
    life: Life,
    polled_at: Duration,
    /// When it was first found not to be running. Its ending may come later.
    stopped_at: Option<DateTime<Utc>>,
    ending: Option<Ending>,
    latest: RunUsage,
    /// Those of its last two listings, since a victim is gone by the time that the log names it.
    members: [Vec<u32>; 2],
    /// CPU time, and the time throttled, waiting for a CPU and waiting for a disk.
    gains: [Gain; 4],
    kills: KillTally,
    peak_ram: Option<Bytes>,
    peak_gpu_memory: Option<Bytes>,
    row: RowSums,
}

#[derive(Default)]
struct RowSums {
    seconds: f64,
    /// Whether it ran or was measured.
    has_news: bool,
    gpu_pids: BTreeSet<u32>,
    process_count: Option<usize>,
    ram: Option<(Bytes, RamSource)>,
    ram_max: Option<Bytes>,
    oom_kills: Option<u64>,
    /// The kernel killed a process that no run had listed, as one that lived between two listings.
    has_unclaimed_kill: bool,
}

/// A cgroup's counter and the kernel log tell of the same kills, and either may miss some.
#[derive(Default)]
struct KillTally {
    counted: u64,
    logged: BTreeSet<u32>,
    told: u64,
    ooms_at_limit: u64,
    latest_at: Option<Duration>,
}

impl RunFolds {
    /// `victims` are those that the kernel has logged since the previous poll, or none if its log
    /// cannot be read.
    pub fn add(
        &mut self,
        poll: &Poll,
        seconds: f64,
        victims: Option<&[OomVictim]>,
    ) -> Vec<Occurrence> {
        let mut events = Vec::new();
        self.note_gpu_memory(poll);
        for reading in &poll.runs {
            let fold = self.folds.entry(reading.serial).or_default();
            fold.add(reading, poll, seconds);
            if let Some(kills) = fold.count_kills(victims, poll.at.steady) {
                self.oom_kills += kills.count;
                events.push(Event::OomKill { kills }.at(poll.at.wall));
            }
            events.extend(fold.end().map(|summary| Event::RunEnded { summary }.at(poll.at.wall)));
        }
        let is_unclaimed = |victim: &OomVictim| {
            victim.run_id.is_none() && !self.folds.values().any(|fold| fold.has_had(victim))
        };
        if victims.into_iter().flatten().any(is_unclaimed) {
            for fold in self.folds.values_mut().filter(|fold| fold.latest.oom_kills.is_none()) {
                fold.row.has_unclaimed_kill = true;
            }
        }
        events
    }

    fn note_gpu_memory(&mut self, poll: &Poll) {
        let runs =
            poll.runs.iter().flat_map(|run| run.gpu_pids.iter().map(|pid| (*pid, run.serial)));
        let (run_of, mut held) = (HashMap::from_iter(runs), BTreeMap::<_, Bytes>::new());
        for (gpu, entry) in
            poll.gpus.iter().flat_map(|gpu| gpu.processes().iter().map(|it| (gpu.key, it)))
        {
            if let (Some(&serial), Some(memory)) = (run_of.get(&entry.pid), entry.memory) {
                let sum = held.entry((serial, gpu)).or_default();
                *sum = sum.saturating_add(memory);
            }
        }
        for ((serial, _), memory) in held {
            let peak = &mut self.folds.entry(serial).or_default().peak_gpu_memory;
            *peak = Some(memory).max(*peak);
        }
    }

    /// `place` has the interval and the host. `last` is its last poll.
    pub fn emit_rows(&mut self, place: &HostRow, last: &Poll, emit: &mut impl FnMut(AnyRow<'_>)) {
        self.folds.retain(|_, fold| {
            if fold.row.has_news {
                emit(fold.take_row(place, last).as_any());
            }
            fold.polled_at == last.at.steady && !matches!(fold.life, Life::Ended(_))
        });
    }
}

impl RunFold {
    fn add(&mut self, reading: &RunReading, poll: &Poll, seconds: f64) {
        // While it only waits for its ending, it has nothing to say.
        self.row.has_news |= (self.life, reading.life) != (Life::Ending, Life::Ending);
        (self.run, self.life) = (Arc::clone(&reading.identity), reading.life);
        self.polled_at = poll.at.steady;
        if reading.life == Life::Running {
            (self.row.seconds, self.stopped_at) = (self.row.seconds + seconds, None);
        } else {
            self.stopped_at.get_or_insert(poll.at.wall);
        }
        self.row.gpu_pids.extend(&reading.gpu_pids);
        let Some(usage) = &reading.usage else { return };
        let totals = [usage.cpu_time, usage.cpu_throttled, usage.cpu_wait, usage.io_wait];
        for (gain, total) in self.gains.iter_mut().zip(totals) {
            gain.add_from_zero(total.map(|time| time.as_secs_f64()));
        }
        // What is left of a run that has ended says nothing of what it needed.
        if let (Some((size, _)), Life::Running) = (usage.ram, reading.life) {
            (self.row.ram, self.row.ram_max) = (usage.ram, self.row.ram_max.max(Some(size)));
            self.peak_ram = self.peak_ram.max(Some(size));
        }
        if let Some(pids) = &usage.pids {
            self.row.process_count = self.row.process_count.max(Some(pids.len()));
            self.members = [pids.clone(), std::mem::take(&mut self.members[0])];
        }
        if reading.life == Life::Running {
            self.latest = RunUsage { pids: None, ..usage.clone() };
        } else {
            (self.latest.oom_kills, self.latest.ooms_at_limit) =
                (usage.oom_kills, usage.ooms_at_limit);
        }
    }

    fn has_had(&self, victim: &OomVictim) -> bool {
        victim.run_id.as_ref() == Some(&self.run.id)
            || self.row.gpu_pids.contains(&victim.pid)
            || self.members.iter().any(|pids| pids.binary_search(&victim.pid).is_ok())
    }

    fn count_kills(&mut self, victims: Option<&[OomVictim]>, now: Duration) -> Option<OomKills> {
        let own: Vec<_> = victims.into_iter().flatten().filter(|it| self.has_had(it)).collect();
        let (tally, usage) = (&mut self.kills, &self.latest);
        tally.logged.extend(own.iter().map(|victim| victim.pid));
        tally.counted = tally.counted.max(usage.oom_kills.unwrap_or(0));
        let count = tally.counted.max(tally.logged.len() as u64) - tally.told;
        if victims.is_some() || usage.oom_kills.is_some() {
            accumulate(&mut self.row.oom_kills, Some(count));
        }
        if count == 0 {
            return None;
        }
        let ooms = usage.ooms_at_limit.unwrap_or(0);
        let was_at_limit = ooms > std::mem::replace(&mut tally.ooms_at_limit, ooms);
        (tally.told, tally.latest_at, self.row.has_news) = (tally.told + count, Some(now), true);
        Some(OomKills {
            run: Arc::clone(&self.run),
            count,
            victim: own.first().map(|victim| (victim.pid, victim.name.clone())),
            cause: own
                .first()
                .map(|victim| victim.cause)
                .or(was_at_limit.then_some(OomCause::Limit)),
            limit: usage.ram_limit,
        })
    }

    fn end(&mut self) -> Option<RunSummary> {
        let Life::Ended(exit) = self.life else { return None };
        // It may since have waited for its exit status.
        let (last_seen, killed_at) = (self.latest.at, self.kills.latest_at);
        self.ending = Ending::of(exit, killed_at.is_some_and(|at| last_seen < at + DYING_TIME));
        let length = self.run.started.and_then(|start| (self.stopped_at? - start).to_std().ok());
        Some(RunSummary {
            run: Arc::clone(&self.run),
            length: Duration::from_secs(length.unwrap_or_default().as_secs()),
            ending: self.ending,
            exit,
            peak_ram: self.peak_ram,
            peak_gpu_memory: self.peak_gpu_memory,
        })
    }

    fn take_row(&mut self, place: &HostRow, last: &Poll) -> RunRow {
        let (sums, run, usage) = (std::mem::take(&mut self.row), &self.run, &self.latest);
        let [cpu_time_s, cpu_throttled_s, cpu_wait_s, io_wait_s] =
            self.gains.each_mut().map(Gain::take);
        let ram = sums.ram.or(usage.ram.filter(|_| last.at.steady < usage.at + RAM_LIFETIME));
        let exit = if let Life::Ended(exit) = self.life { exit } else { None };
        let oom_kills = sums.oom_kills.filter(|count| *count > 0 || !sums.has_unclaimed_kill);
        RunRow {
            timestamp: place.timestamp,
            interval_start: place.interval_start,
            host: place.host.clone(),
            run_id: run.id.clone(),
            user: run.user_label(),
            uid: run.uid.map(i64::from),
            job: run.job.clone(),
            pod: run.pod.clone(),
            container: run.container.clone(),
            name: run.name.clone(),
            run_start: run.started,
            running: Some((self.life == Life::Running).into()),
            duration_s: Some(sums.seconds),
            pids: pids_cell(&sums.gpu_pids),
            process_count: sums.process_count.map(|count| count as i64),
            cpu_time_s,
            cpu_limit_pct: usage.cpu_limit_pct,
            cpu_throttled_s,
            cpu_wait_s,
            io_wait_s,
            ram_mib: ram.map(|(size, _)| size.mib()),
            ram_max_mib: sums.ram_max.or(ram.map(|(size, _)| size)).map(Bytes::mib),
            ram_limit_mib: usage.ram_limit.map(Bytes::mib),
            ram_source: ram.map_or("", |(_, source)| source.name()).to_owned(),
            oom_kill_count: oom_kills.map(|count| count as i64),
            ending: self.ending.map_or("", Ending::name).to_owned(),
            exit_code: exit.map(|exit| exit.code().into()),
            command: run.command.clone(),
            array_task: run.array_task.clone(),
        }
    }
}

/// As many whole ones as fit a cell, which is 85 or more.
fn pids_cell(pids: &BTreeSet<u32>) -> String {
    let mut cell = pids.iter().map(|pid| format!("pid:{pid}")).collect::<Vec<_>>().join("|");
    if cell.len() > MAX_CELL_BYTES {
        cell.truncate(cell[..=MAX_CELL_BYTES].rfind('|').unwrap_or(0));
    }
    cell
}
