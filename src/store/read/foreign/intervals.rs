//! Samples into rows: each closes the interval since the one before it.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use chrono::TimeDelta;

use super::plan::Plan;
use super::rows::{self, Interval};
use super::sample::{GpuId, Sample, Subject};
use super::steps::GAP_FACTOR;
use crate::model::rows::{GpuRow, ProcessRow};

/// Past this many GPUs, a column is not what it seems, and the log is read in stretches.
const MOST_GPUS: usize = 4096;
/// The most lines of one query on one GPU.
const MOST_PROCESSES: usize = 1024;

pub enum Made {
    Gpu(Box<GpuRow>),
    Process(Box<ProcessRow>),
}

/// The lines that one query of processes gave for one GPU, and those of the query before.
#[derive(Default)]
struct Queries {
    current: Vec<Sample>,
    previous: Vec<Sample>,
}

pub struct Intervals {
    pub made: VecDeque<Made>,
    host: String,
    assumed: Option<Duration>,
    gpu_spacing: Option<TimeDelta>,
    process_spacing: Option<TimeDelta>,
    previous: BTreeMap<Arc<GpuId>, Sample>,
    queries: BTreeMap<Arc<GpuId>, Queries>,
}

impl Intervals {
    pub fn new(plan: &Plan, host: String, assumed: Option<Duration>) -> Self {
        let Plan { gpu_spacing, process_spacing, .. } = *plan;
        let (made, previous, queries) = Default::default();
        Self { made, host, assumed, gpu_spacing, process_spacing, previous, queries }
    }

    pub fn add(&mut self, sample: Sample) {
        if self.previous.len().max(self.queries.len()) > MOST_GPUS {
            self.finish();
        }
        let gpu = Arc::clone(&sample.gpu);
        if sample.subject == Subject::Gpu {
            let interval = self.interval(self.previous.get(&gpu), &sample, self.gpu_spacing);
            self.made.push_back(Made::Gpu(rows::gpu(&sample, &interval, &self.host).into()));
            self.previous.insert(gpu, sample);
            return;
        }
        let mut queries = self.queries.remove(&gpu).unwrap_or_default();
        if !self.continues(&queries.current, &sample) {
            self.close(&mut queries);
        }
        queries.current.push(sample);
        self.queries.insert(gpu, queries);
    }

    pub fn finish(&mut self) {
        self.previous.clear();
        std::mem::take(&mut self.queries)
            .into_values()
            .for_each(|mut queries| self.close(&mut queries));
    }

    /// Whether `sample` came from the same query as `lines`.
    fn continues(&self, lines: &[Sample], sample: &Sample) -> bool {
        let Some(first) = lines.first() else { return true };
        let slack =
            self.process_spacing.map_or(TimeDelta::milliseconds(500), |spacing| spacing / 2);
        let together = first
            .instant()
            .zip(sample.instant())
            .is_none_or(|(first, now)| (now - first).abs() < slack);
        let is_new = |line: &Sample| {
            line.pid.is_some() && (line.pid != sample.pid || sample.may_repeat_its_pid())
        };
        together && sample.pid.is_some() && lines.len() < MOST_PROCESSES && lines.iter().all(is_new)
    }

    fn close(&mut self, queries: &mut Queries) {
        let Some(first) = queries.current.first() else { return };
        let interval = self.interval(queries.previous.first(), first, self.process_spacing);
        let gpu = (first.subject == Subject::Both).then(|| rows::gpu(first, &interval, &self.host));
        let processes = rows::processes(
            &queries.current,
            &queries.previous,
            &interval,
            gpu.as_ref(),
            &self.host,
        );
        let process_count = Some(processes.len() as i64);
        self.made.extend(gpu.map(|row| Made::Gpu(GpuRow { process_count, ..row }.into())));
        self.made.extend(processes.into_iter().map(|row| Made::Process(row.into())));
        queries.previous = std::mem::take(&mut queries.current);
    }

    /// The first sample, and the first after a gap, cover no time.
    fn interval(
        &self,
        previous: Option<&Sample>,
        sample: &Sample,
        spacing: Option<TimeDelta>,
    ) -> Interval {
        let (since, seconds) = match sample.instant() {
            None => {
                (previous, self.assumed.map(|step| previous.map_or(0.0, |_| step.as_secs_f64())))
            }
            Some(now) => {
                let is_no_gap = |step: &TimeDelta| {
                    spacing.is_some_and(|spacing| {
                        (TimeDelta::zero()..=spacing * GAP_FACTOR).contains(step)
                    })
                };
                let step =
                    previous.and_then(Sample::instant).map(|then| now - then).filter(is_no_gap);
                (step.and(previous), spacing.map(|_| step.map_or(0.0, TimeDelta::as_seconds_f64)))
            }
        };
        Interval::new(since.unwrap_or(sample), sample, seconds)
    }
}
