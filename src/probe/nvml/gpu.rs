//! Reads the GPU at one index, poll after poll.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use nvml_wrapper::Device;

use super::activity::ActivityReader;
use super::counters::CounterReader;
use super::gauges::{self, Depth, Gauges};
use super::health::HealthReader;
use super::lists::{self, Lists};
use super::meter::{Meter, Refusals, Visit};
use super::mig::MigReader;
use super::pacing::Budget;
use super::raw::XidQueue;
use super::work::WorkReader;
use super::{Failure, Library, identity};
use crate::probe::wire::Request;
use crate::probe::{clock, locked};
use model::query::{Query, QuerySet};
use model::reading::{AccountedPeak, Identity, Sample, Xid};
use model::units::Bytes;

/// Details are read at each row that is not quick, and this often for those who watch between rows.
const DETAILS_EVERY: Duration = Duration::from_secs(15);
/// Support can change with a setting, such as ECC or accounting.
const FORGET_REFUSALS_EVERY: Duration = Duration::from_secs(300);
const MOST_XIDS_PER_POLL: usize = 256;

/// What must reach the recorder even if the visit that learnt it then stalls.
#[derive(Default)]
pub struct Notes {
    pub identity: Arc<Identity>,
    pub xids: Vec<Xid>,
}

pub struct GpuReader {
    library: Library,
    index: u32,
    identity: Arc<Identity>,
    xids: Option<XidQueue>,
    /// [`Refusals::answered`], which outlasts a session.
    answered: QuerySet,
    /// None until the GPU has answered, and again after it fails.
    session: Option<Session>,
}

struct Session {
    device: Device<'static>,
    /// How many GPUs there were. When that changes, an index may mean another GPU.
    count: u32,
    in_mig_mode: bool,
    detailed_at: Option<Duration>,
    refusals_since: Duration,
    /// How many calls were switched off at the last visit. A reload turns them on again.
    disabled_calls: usize,
    gauges: Gauges,
    counters: CounterReader,
    budget: Budget,
    lists: Lists,
    work: WorkReader,
    mig: MigReader,
    health: HealthReader,
    activity: ActivityReader,
}

impl GpuReader {
    pub fn new(library: Library, index: u32, identity: Arc<Identity>) -> Self {
        Self { library, index, identity, xids: None, answered: QuerySet::default(), session: None }
    }

    /// None if the request does not select this GPU.
    pub fn read(
        &mut self,
        meter: &mut Meter,
        request: &Request,
        count: u32,
        notes: &Mutex<Notes>,
    ) -> Option<Result<Sample, Failure>> {
        let session = self.session.take();
        let mut visit = Visit::new(meter, self.index, request.disabled_on(self.index));
        let result = self.visit(&mut visit, session, request, count, notes);
        if !request.gpus.matches(Some(self.index), &self.identity.uuid) {
            self.xids = None;
            return result.err().filter(|failure| failure.is_driver_gone()).map(Err);
        }
        self.collect_xids(meter, notes);
        if let Some(session) = &mut self.session
            && !locked(notes).xids.is_empty()
        {
            session.health.note_xid();
        }
        Some(result)
    }

    fn visit(
        &mut self,
        visit: &mut Visit<'_>,
        session: Option<Session>,
        request: &Request,
        count: u32,
        notes: &Mutex<Notes>,
    ) -> Result<Sample, Failure> {
        let (now, options) = (clock::steady(), &request.options);
        let is_selected =
            |reader: &Self| request.gpus.matches(Some(reader.index), &reader.identity.uuid);
        let is_full_row = options.closing && !options.is_quick_row;
        let recheck = is_full_row && is_selected(self) || self.identity.uuid.is_empty();
        let mut session = match session {
            Some(session) if session.count == count && !recheck => session,
            session => self.identify(visit, session, count, notes)?,
        };
        if !is_selected(self) {
            self.session = Some(session);
            return Ok(Sample::default());
        }
        let has_calls_back = request.disabled_calls.len() < session.disabled_calls;
        session.disabled_calls = request.disabled_calls.len();
        let are_refusals_old = now.saturating_sub(session.refusals_since) > FORGET_REFUSALS_EVERY;
        if options.trace || has_calls_back || are_refusals_old {
            session.forget_refusals(now);
        }
        let is_new = session.detailed_at.is_none();
        let detailed =
            is_full_row || session.detailed_at.is_none_or(|at| now >= at + DETAILS_EVERY);
        if is_new || detailed && self.xids.is_none() {
            self.collect_xids(visit.meter, notes);
            let (device, refusals) = (&session.device, &mut session.gauges.refusals);
            self.xids =
                visit.ask(refusals, Query::RegisterXids, || XidQueue::register(device)).ok();
        }
        if detailed {
            session.detailed_at = Some(now);
        }
        if detailed || options.closing {
            session.check_mig_mode(visit, now);
        }
        let selected_count =
            if request.gpus.is_all() { count } else { request.gpus.0.len() as u32 };
        session.budget.begin_poll(now, selected_count, is_full_row, options.unpaced);
        session.budget.instances = if session.in_mig_mode { session.mig.count() } else { 0 };
        visit.is_thorough = detailed || options.unpaced;
        let depth = match (detailed, options.is_quick_row) {
            (true, _) => Depth::Details,
            (false, true) => Depth::RepeatedDetails,
            (false, false) => Depth::Gauges,
        };
        let sample = session.read(visit, depth);
        self.answered = session.gauges.refusals.answered;
        let mut sample = sample?;
        if let Some(pids) = &options.accounting {
            sample.accounted_peaks = session.accounted_peaks(visit, &sample, pids);
        }
        let instances = sample.instances.as_deref();
        sample.activity =
            session.activity.read(visit, &session.device, instances, request, clock::steady());
        sample.health = session.health.read(visit, &session.device, &sample, options, now);
        if visit.is_in_doubt {
            gauges::memory(visit, &mut Refusals::default(), &session.device);
        }
        sample.implausible = std::mem::take(&mut visit.implausible);
        sample.failed = std::mem::take(&mut visit.failed);
        visit.fatal.map_or(Ok(()), Err)?;
        self.session = Some(session);
        Ok(sample)
    }

    /// Finds which GPU has this index now, and keeps `session` if it is the same one.
    fn identify(
        &mut self,
        visit: &mut Visit<'_>,
        session: Option<Session>,
        count: u32,
        notes: &Mutex<Notes>,
    ) -> Result<Session, Failure> {
        let (once, nvml) = (&mut Refusals::default(), self.library.nvml);
        let device = visit.ask(once, Query::Handle, || nvml.device_by_index(self.index))?;
        let uuid = identity::uuid(visit, once, &device).filter(|uuid| *uuid != self.identity.uuid);
        let mut identity = Identity::clone(&self.identity);
        let mut session = match session {
            Some(session) if uuid.is_none() => Session { device, count, ..session },
            _ => Session::new(self.library, device, count),
        };
        if let Some(uuid) = uuid {
            self.collect_xids(visit.meter, notes);
            identity = Identity { uuid, ..Identity::default() };
            self.answered = QuerySet::default();
        }
        session.gauges.refusals.answered = self.answered;
        identity::complete(visit, &mut session.gauges.refusals, &session.device, &mut identity);
        if identity != *self.identity {
            self.identity = Arc::new(identity);
            locked(notes).identity = Arc::clone(&self.identity);
        }
        visit.fatal.map_or(Ok(session), Err)
    }

    /// Also for a GPU that has just failed: its last Xid says why.
    fn collect_xids(&mut self, meter: &mut Meter, notes: &Mutex<Notes>) {
        let Some(queue) = &mut self.xids else { return };
        let next = || meter.time(Query::WaitForXid, || queue.pop()).ok().flatten();
        for xid in std::iter::from_fn(next).take(MOST_XIDS_PER_POLL) {
            locked(notes).xids.push(xid);
        }
    }
}

impl Session {
    fn new(library: Library, device: Device<'static>, count: u32) -> Self {
        Self {
            device,
            count,
            in_mig_mode: false,
            detailed_at: None,
            refusals_since: clock::steady(),
            disabled_calls: 0,
            gauges: Gauges::default(),
            counters: CounterReader::new(library),
            budget: Budget::default(),
            lists: Lists::default(),
            work: WorkReader::default(),
            mig: MigReader::default(),
            health: HealthReader::default(),
            activity: ActivityReader::default(),
        }
    }

    fn forget_refusals(&mut self, now: Duration) {
        self.gauges.refusals.clear();
        self.counters.forget_refusals();
        self.mig.forget_refusals();
        self.health.forget_refusals();
        self.activity.forget_refusals();
        self.refusals_since = now;
    }

    fn check_mig_mode(&mut self, visit: &mut Visit<'_>, now: Duration) {
        let mode = visit.ask(&mut self.gauges.refusals, Query::MigMode, || self.device.mig_mode());
        if mode.is_ok_and(|mode| (mode.current == 1) != self.in_mig_mode) {
            self.in_mig_mode = !self.in_mig_mode;
            self.forget_refusals(now);
            self.lists = Lists::default();
            self.gauges.refusals.answered = QuerySet::default();
        }
    }

    fn read(&mut self, visit: &mut Visit<'_>, depth: Depth) -> Result<Sample, Failure> {
        let Self { device, gauges, budget, .. } = self;
        visit.error = None;
        let mut sample = gauges.read(visit, device, depth);
        let answered = sample.memory.is_some()
            || sample.power_w.is_some()
            || [sample.gpu_util_pct, sample.temperature_c, sample.sm_clock_mhz]
                .iter()
                .any(Option::is_some);
        if let Some(failure) = visit.fatal {
            return Err(failure);
        }
        if !answered && let Some(failure) = visit.error {
            return Err(failure);
        }
        let refusals = &mut gauges.refusals;
        self.counters.read(visit, refusals, budget, device, &mut sample);
        if self.in_mig_mode {
            let (mut instances, mut list) = self.mig.read(visit, refusals, budget, device);
            if !list.complete {
                // The parent lists every instance's processes, for those with the privilege.
                let whole = self.lists.read(visit, refusals, budget, device, sample.memory);
                instances.iter_mut().for_each(|instance| instance.list_complete |= whole.complete);
                list.complete = whole.complete;
                list.entries.extend(whole.entries);
                lists::merge(&mut list.entries);
            }
            (sample.instances, sample.processes) = (Some(instances), list);
        } else {
            sample.processes = self.lists.read(visit, refusals, budget, device, sample.memory);
            sample.processes.entries.iter_mut().for_each(|entry| entry.instance = None);
            lists::merge(&mut sample.processes.entries);
        }
        gauges.read_video(visit, device, depth, &mut sample);
        if !self.in_mig_mode {
            self.work.read(visit, &mut gauges.refusals, budget, device, &mut sample);
        }
        Ok(sample)
    }

    fn accounted_peaks(
        &mut self,
        visit: &mut Visit<'_>,
        sample: &Sample,
        others: &[u32],
    ) -> Option<Vec<AccountedPeak>> {
        let (device, refusals) = (&self.device, &mut self.gauges.refusals);
        let is_on = || match device.is_accounting_enabled() {
            Ok(false) => Err(Failure::NOT_SUPPORTED),
            mode => mode.map_err(Failure::from),
        };
        visit.ask(refusals, Query::AccountingMode, is_on).ok()?;
        let mut pids: Vec<_> = sample.processes.entries.iter().map(|entry| entry.pid).collect();
        pids.extend(others);
        pids.sort_unstable();
        pids.dedup();
        let peak = |pid| {
            let stats = visit
                .ask(refusals, Query::AccountingStats, || device.accounting_stats_for(pid))
                .ok()?;
            Some(AccountedPeak {
                pid,
                memory: Bytes(stats.max_memory_usage?),
                started_us: stats.start_time,
            })
        };
        Some(pids.into_iter().filter_map(peak).collect())
    }
}
