//! Observations into rows: each closes the interval since the one before it.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use chrono::TimeDelta;

use super::arrange::SeriesPlan;
use super::observation::{About, LoggedGpu, Observation};
use super::rows::{self, SinceLast};
use super::spacing::GAP_FACTOR;
use model::rows::{AnyRow, GpuRow};

/// Past this many GPUs, a column is not what it seems, and the log is read in stretches.
const MOST_GPUS: usize = 4096;
/// The most lines of one query on one GPU.
pub const MOST_PROCESSES: usize = 1024;

/// The lines that one query of processes gave for one GPU, and those of the query before.
#[derive(Default)]
struct ProcessQueries {
    current: Vec<Observation>,
    previous: Vec<Observation>,
}

pub struct Intervals<'a> {
    plan: &'a SeriesPlan,
    host: &'a str,
    assumed: Option<Duration>,
    previous: BTreeMap<Arc<LoggedGpu>, Observation>,
    queries: BTreeMap<Arc<LoggedGpu>, ProcessQueries>,
}

impl<'a> Intervals<'a> {
    pub fn new(plan: &'a SeriesPlan, host: &'a str, assumed: Option<Duration>) -> Self {
        Self { plan, host, assumed, previous: BTreeMap::new(), queries: BTreeMap::new() }
    }

    pub fn add(&mut self, observation: Observation, visit: &mut dyn FnMut(AnyRow<'_>)) {
        if self.previous.len().max(self.queries.len()) > MOST_GPUS {
            self.finish(visit);
        }
        let gpu = Arc::clone(&observation.gpu);
        if observation.about == About::Gpu {
            let previous = self.previous.get(&gpu);
            let since = self.since(previous, &observation, self.plan.gpu_spacing);
            let row = rows::gpu(&observation, &since, self.host);
            match &observation.processes {
                Some(listed) => {
                    let before = previous.and_then(|previous| previous.processes.as_deref());
                    self.visit_query(listed, before.unwrap_or_default(), &since, Some(row), visit);
                }
                None => visit(AnyRow::Gpu(&row)),
            }
            self.previous.insert(gpu, observation);
            return;
        }
        let mut queries = self.queries.remove(&gpu).unwrap_or_default();
        if !self.continues(&queries.current, &observation) {
            self.close(&mut queries, visit);
        }
        queries.current.push(observation);
        self.queries.insert(gpu, queries);
    }

    pub fn finish(&mut self, visit: &mut dyn FnMut(AnyRow<'_>)) {
        self.previous.clear();
        for mut queries in std::mem::take(&mut self.queries).into_values() {
            self.close(&mut queries, visit);
        }
    }

    /// Whether `next` came from the same query as `lines`.
    fn continues(&self, lines: &[Observation], next: &Observation) -> bool {
        let Some(first) = lines.first() else { return true };
        if next.pid.is_none() || lines.len() >= MOST_PROCESSES {
            return false;
        }
        let spacing = self.plan.process_spacing.unwrap_or(TimeDelta::seconds(1));
        if let (Some(then), Some(now)) = (first.instant(), next.instant())
            && (now - then).abs() >= spacing / 2
        {
            return false;
        }
        let is_another = |line: &Observation| line.pid != next.pid || next.may_repeat_its_pid();
        lines.iter().all(|line| line.pid.is_some() && is_another(line))
    }

    fn close(&self, queries: &mut ProcessQueries, visit: &mut dyn FnMut(AnyRow<'_>)) {
        let Some(first) = queries.current.first() else { return };
        let since = self.since(queries.previous.first(), first, self.plan.process_spacing);
        let gpu = match first.about {
            About::Both => Some(rows::gpu(first, &since, self.host)),
            About::Gpu | About::Process => None,
        };
        self.visit_query(&queries.current, &queries.previous, &since, gpu, visit);
        queries.previous = std::mem::take(&mut queries.current);
    }

    fn visit_query(
        &self,
        query: &[Observation],
        previous: &[Observation],
        since: &SinceLast,
        gpu: Option<GpuRow>,
        visit: &mut dyn FnMut(AnyRow<'_>),
    ) {
        let processes = rows::processes(query, previous, since, gpu.as_ref(), self.host);
        if let Some(gpu) = gpu {
            visit(AnyRow::Gpu(&GpuRow { process_count: Some(processes.len() as i64), ..gpu }));
        }
        processes.iter().for_each(|row| visit(AnyRow::Process(row)));
    }

    /// The first observation, and the first after a gap, cover no time.
    fn since(
        &self,
        previous: Option<&Observation>,
        current: &Observation,
        spacing: Option<TimeDelta>,
    ) -> SinceLast {
        let Some(now) = current.instant() else {
            return match (previous, self.assumed) {
                (_, None) => SinceLast::new(current, current, None),
                (None, Some(_)) => SinceLast::new(current, current, Some(0.0)),
                (Some(previous), Some(step)) => {
                    SinceLast::new(previous, current, Some(step.as_secs_f64()))
                }
            };
        };
        let Some(spacing) = spacing else { return SinceLast::new(current, current, None) };
        if let Some(previous) = previous
            && let Some(then) = previous.instant()
            && (TimeDelta::zero()..=spacing * GAP_FACTOR).contains(&(now - then))
        {
            return SinceLast::new(previous, current, Some((now - then).as_seconds_f64()));
        }
        SinceLast::new(current, current, Some(0.0))
    }
}
