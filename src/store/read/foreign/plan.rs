//! What has to be known of a whole log before its first sample can become a row.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use anyhow::{Result, bail};
use chrono::{DateTime, TimeDelta, Utc};

use super::bursts::{self, Rhythm};
use super::sample::{GpuId, Measure, Sample, Subject};
use super::scales::Scales;
use super::steps::{GAP_FACTOR, Steps};
use crate::store::read::Options;

/// A log of this many samples is sorted if any is out of order. It takes 25 MiB.
const SORTED_GLADLY: u64 = 100_000;
/// And up to this many if it cannot be read otherwise: more than a spreadsheet holds.
const SORTED_AT_MOST: u64 = 1_100_000;
const MOST_POINTS: usize = 100_000;
const MOST_GPUS: usize = 4096;
const MOST_IN_A_MACHINE: i64 = 32;

#[derive(Clone, Debug, Default)]
pub struct Plan {
    pub rhythm: Option<Rhythm>,
    /// Whether the bursts only show once the samples are in order.
    pub bursts_after_sorting: bool,
    pub sort: bool,
    /// Whether the log runs from the latest to the earliest.
    pub reversed: bool,
    /// Where the times do not tell the samples apart.
    pub drop_times: bool,
    /// The median time between samples of a GPU, and of a process.
    pub gpu_spacing: Option<TimeDelta>,
    pub process_spacing: Option<TimeDelta>,
    /// Fuller identities, where only some lines give them.
    pub identities: HashMap<Arc<GpuId>, Arc<GpuId>>,
    pub notes: Vec<String>,
}

/// An index and a model.
pub type LocalGpu = (Option<i64>, String);

/// What one reading of the samples shows.
#[derive(Default)]
pub struct Observations {
    pub count: u64,
    untimed: u64,
    /// Each GPU's model, and the time of its last line.
    gpus: BTreeMap<Arc<GpuId>, (String, Option<DateTime<Utc>>)>,
    steps_back: u64,
    steps_on: u64,
    first_step_back: Option<u64>,
    /// Of the samples that name no GPU.
    points: Vec<i64>,
    marks: Vec<u64>,
    memory: Vec<Option<f64>>,
    scales: Scales,
    gpu_steps: Steps,
    process_steps: Steps,
}

impl Observations {
    pub fn add(&mut self, sample: &Sample) {
        self.count += 1;
        self.untimed += u64::from(sample.time.is_none());
        if bursts::is_anonymous(sample) && self.points.len() < MOST_POINTS {
            self.points.push(bursts::point(sample));
            self.marks.push(bursts::mark(sample));
            self.memory.push(sample.values.get(Measure::MemoryUsed));
        }
        self.scales.add(sample);
        if self.gpus.len() < MOST_GPUS || self.gpus.contains_key(&sample.gpu) {
            let (_, last) = self
                .gpus
                .entry(Arc::clone(&sample.gpu))
                .or_insert_with(|| (sample.names.gpu.to_string(), None));
            if let Some((previous, now)) =
                std::mem::replace(last, sample.instant()).zip(sample.instant())
            {
                self.steps_on += u64::from(now > previous);
                self.steps_back += u64::from(now < previous);
                self.first_step_back =
                    self.first_step_back.or((now < previous).then_some(sample.line));
            }
        }
        match sample.subject {
            Subject::Gpu => self.gpu_steps.add(sample),
            Subject::Process | Subject::Both => self.process_steps.add(sample),
        }
    }

    /// The GPUs that only this file's word tells from those of other machines, with their models.
    pub fn local_gpus(&self) -> Vec<LocalGpu> {
        let local = self.gpus.iter().filter(|(gpu, _)| gpu.host.is_empty() && gpu.uuid.is_empty());
        local.map(|(gpu, (model, _))| (gpu.index, model.clone())).collect()
    }

    /// Whether the column called `gpu` or `index` holds something else: a load, or a count of rows.
    pub fn has_false_indexes(&self) -> bool {
        let indexes =
            self.gpus.keys().filter(|gpu| gpu.host.is_empty()).filter_map(|gpu| gpu.index);
        let (high, low): (Vec<_>, Vec<_>) = indexes.partition(|index| *index >= MOST_IN_A_MACHINE);
        high.len() > low.len().min(1)
    }

    /// How to number and order the samples, from a reading in the file's order.
    pub fn arrangement(&self, options: &Options) -> Result<Plan> {
        let mut plan = Plan { identities: self.identities(), ..Plan::default() };
        let shuffled = self.steps_back * 100 > self.count;
        if let Some(line) = self.first_step_back {
            if shuffled && self.count > SORTED_AT_MOST {
                bail!(
                    "its rows are not in time order, and over {SORTED_AT_MOST} are too many to sort here: sort it by time first"
                );
            }
            plan.sort = self.untimed == 0 && (shuffled || self.count <= SORTED_GLADLY);
            plan.reversed = plan.sort && self.steps_back > self.steps_on * 10;
            let outcome =
                if plan.sort { "so the rows were put in order" } else { "which counts as a gap" };
            plan.notes.push(format!("the time steps back at line {line}, {outcome}"));
        }
        if let Some(gpus) = options.assume_gpus.filter(|_| !self.points.is_empty()) {
            plan.rhythm = Some(Rhythm { gpus, pause: None });
            plan.bursts_after_sorting = plan.reversed;
        } else {
            self.infer_bursts(&mut plan);
        }
        if plan.identities.values().any(|gpu| gpu.uuid.is_empty()) {
            plan.notes.push(
                "no index or UUID: the GPUs were numbered in the order of their bus IDs".to_owned(),
            );
        }
        Ok(plan)
    }

    fn infer_bursts(&self, plan: &mut Plan) {
        let timed = self.untimed == 0;
        plan.rhythm = bursts::infer(&self.points, timed).filter(|_| !plan.reversed);
        if plan.rhythm.is_none() && plan.sort {
            let mut points = self.points.clone();
            points.sort_unstable();
            plan.rhythm = bursts::infer(&points, timed);
            plan.bursts_after_sorting = true;
        }
        if plan.rhythm.is_none() && !plan.sort {
            plan.rhythm = bursts::infer_from_marks(&self.marks)
                .or_else(|| bursts::infer_from_memory(&self.points, &self.memory));
        }
        let unnamed = "no index, UUID or bus ID";
        match plan.rhythm {
            Some(Rhythm { gpus, .. }) => plan.notes.push(format!(
                "{unnamed}: inferred {gpus} GPUs from the order of the rows (--assume-gpus overrides this)"
            )),
            None if !timed && self.points.len() > 1 => plan.notes.push(format!(
                "{unnamed}: the rows were taken as one GPU's (--assume-gpus overrides this)"
            )),
            None => {}
        }
    }

    /// Completes `plan` from a reading that followed it.
    pub fn time(&self, plan: &mut Plan, options: &Options) {
        let both = |count: fn(&Steps) -> u64| count(&self.gpu_steps) + count(&self.process_steps);
        let (steps, gaps) = (both(Steps::count), both(Steps::gaps));
        let coarse =
            self.gpu_steps.standing > steps || both(|steps| steps.standing_inherited) > steps;
        let useless = steps == 0 || both(|steps| steps.standing_inherited) > steps;
        plan.drop_times = coarse && (useless || options.assume_interval.is_some());
        if !plan.drop_times {
            (plan.gpu_spacing, plan.process_spacing) =
                (self.gpu_steps.median(), self.process_steps.median());
        }
        if plan.drop_times || self.untimed > 0 {
            let note = "no times, so hours and energy are unknown: pass --assume-interval";
            plan.notes.extend(options.assume_interval.is_none().then(|| note.to_owned()));
        } else if coarse {
            plan.notes.push("most rows repeat a GPU's time, and those weigh nothing in means and energy: pass --assume-interval to count each".to_owned());
        } else if gaps > 2 && gaps * 10 > steps {
            plan.notes.push(format!("{gaps} of {steps} steps between samples are over {GAP_FACTOR} times the median, and count as gaps"));
        }
    }

    /// What may make the figures mean something else than they seem to.
    pub fn doubts(&self) -> impl Iterator<Item = String> {
        let twice = "a query lists a PID twice and names no GPU, so hours are shares of one GPU";
        let twice = self.process_steps.listed_twice.then_some(twice);
        self.scales.doubts().chain(twice).map(str::to_owned)
    }

    fn identities(&self) -> HashMap<Arc<GpuId>, Arc<GpuId>> {
        let fuller = |gpu: &Arc<GpuId>| {
            let same_place = |other: &&Arc<GpuId>| {
                other.host == gpu.host
                    && (gpu.index.is_some() && other.index == gpu.index
                        || !gpu.bus.is_empty() && other.bus == gpu.bus)
            };
            let named =
                self.gpus.keys().filter(|other| gpu.uuid.is_empty() && !other.uuid.is_empty());
            let candidates: Vec<_> = named.filter(same_place).collect();
            let uuids: BTreeSet<_> = candidates.iter().map(|other| &other.uuid).collect();
            if uuids.len() == 1 {
                return Some(Arc::clone(candidates[0]));
            }
            // nvidia-smi numbers GPUs in the order of their bus IDs.
            let before = self.gpus.keys().filter(|other| {
                is_known_by_bus(other) && other.host == gpu.host && other.bus < gpu.bus
            });
            is_known_by_bus(gpu).then(|| {
                Arc::new(GpuId { index: Some(before.count() as i64), ..GpuId::clone(gpu) })
            })
        };
        self.gpus.keys().filter_map(|gpu| Some((Arc::clone(gpu), fuller(gpu)?))).collect()
    }
}

fn is_known_by_bus(gpu: &GpuId) -> bool {
    gpu.index.is_none() && gpu.uuid.is_empty() && !gpu.bus.is_empty()
}
