//! What one pass over a log's observations shows, and the plan that follows from it.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::ops::RangeInclusive;
use std::sync::Arc;

use anyhow::{Result, bail};
use chrono::{DateTime, Utc};

use super::arrange::SeriesPlan;
use super::bursts::{self, Rhythm};
use super::contradictions::{Contradictions, Misnamed};
use super::observation::{About, LoggedGpu, Measure, Observation, TimeSource};
use super::spacing::{GAP_FACTOR, Spacing};
use crate::source::import::Hints;

/// A log of this many samples, more than a spreadsheet holds, is sorted if any is out of order.
const SORTED_AT_MOST: u64 = 1_100_000;
const MOST_POINTS: usize = 100_000;
const MOST_GPUS: usize = 4096;
const MOST_IN_A_MACHINE: i64 = 32;
/// Bare numbers that lie further apart may be milliseconds, and closer ones days.
const LIKELY_SECONDS: RangeInclusive<f64> = 0.01..=99.0;

/// An index and a model.
pub type LocalGpu = (Option<i64>, String);

#[derive(Default)]
pub struct SeriesEvidence {
    pub count: u64,
    pub earliest: Option<DateTime<Utc>>,
    pub latest: Option<DateTime<Utc>>,
    untimed: u64,
    /// Each GPU's model, and the time of its last line.
    gpus: BTreeMap<Arc<LoggedGpu>, (String, Option<DateTime<Utc>>)>,
    steps_back: u64,
    steps_on: u64,
    first_step_back: Option<u64>,
    /// Of the samples that name no GPU.
    points: Vec<i64>,
    marks: Vec<u64>,
    memory: Vec<Option<f64>>,
    contradictions: Contradictions,
    has_bare_numbers: bool,
    gpu_spacing: Spacing,
    process_spacing: Spacing,
}

impl SeriesEvidence {
    /// Widens its span of time.
    pub fn include(&mut self, start: Option<DateTime<Utc>>, end: Option<DateTime<Utc>>) {
        self.earliest = self.earliest.into_iter().chain(start).min();
        self.latest = self.latest.max(end);
    }

    pub fn add(&mut self, observation: &Observation) {
        self.count += 1;
        self.include(observation.date_time(), observation.date_time());
        self.untimed += u64::from(observation.time.is_none());
        if bursts::is_anonymous(observation) && self.points.len() < MOST_POINTS {
            self.points.push(bursts::point(observation));
            self.marks.push(bursts::mark(observation));
            self.memory.push(observation.values.get(Measure::MemoryUsed));
        }
        self.contradictions.add(observation);
        self.has_bare_numbers |=
            observation.time.is_some_and(|time| time.source == TimeSource::BareNumber);
        if self.gpus.len() < MOST_GPUS || self.gpus.contains_key(&observation.gpu) {
            let (_, last) = self
                .gpus
                .entry(Arc::clone(&observation.gpu))
                .or_insert_with(|| (observation.names.gpu.to_string(), None));
            let previous = std::mem::replace(last, observation.instant());
            match (previous, observation.instant()) {
                (Some(previous), Some(now)) if now > previous => self.steps_on += 1,
                (Some(previous), Some(now)) if now < previous => {
                    self.steps_back += 1;
                    self.first_step_back.get_or_insert(observation.line);
                }
                _ => {}
            }
        }
        match observation.about {
            About::Gpu => self.gpu_spacing.add(observation),
            About::Process | About::Both => self.process_spacing.add(observation),
        }
    }

    /// The GPUs that only this file's word tells from those of other machines, with their models.
    pub fn local_gpus(&self) -> Vec<LocalGpu> {
        let local = self.gpus.iter().filter(|(gpu, _)| gpu.host.is_empty() && gpu.uuid.is_empty());
        local.map(|(gpu, (model, _))| (gpu.index, model.clone())).collect()
    }

    pub fn has_untimed_samples(&self) -> bool {
        self.untimed > 0
    }

    pub fn has_unnamed_gpus(&self) -> bool {
        !self.points.is_empty()
    }

    pub fn misnamed_columns(&self) -> Vec<Misnamed> {
        let mut misnamed = self.contradictions.misnamed();
        // A column called `gpu` may hold a load, and one called `index` a count of rows.
        let indexes =
            self.gpus.keys().filter(|gpu| gpu.host.is_empty()).filter_map(|gpu| gpu.index);
        let (high, low): (Vec<_>, Vec<_>) = indexes.partition(|index| *index >= MOST_IN_A_MACHINE);
        if high.len() > low.len().min(1) {
            misnamed.push(Misnamed::Index);
        }
        misnamed
    }

    /// How to number and order the samples, from a pass in the file's order.
    pub fn arrangement(&self, hints: &Hints) -> Result<SeriesPlan> {
        let mut plan = SeriesPlan { identities: self.identities(), ..SeriesPlan::default() };
        let shuffled = self.steps_back * 100 > self.count;
        if let Some(line) = self.first_step_back {
            if shuffled && self.count > SORTED_AT_MOST {
                bail!(
                    "its rows are not in time order, and over {SORTED_AT_MOST} are too many to sort here: sort it by time first"
                );
            }
            plan.sort = self.untimed == 0 && self.count <= SORTED_AT_MOST;
            plan.reversed = plan.sort && self.steps_back > self.steps_on * 10;
            let outcome =
                if plan.sort { "so the rows were put in order" } else { "which counts as a gap" };
            plan.notes.push(format!("the time steps back at line {line}, {outcome}"));
        }
        if let Some(gpus) = hints.assume_gpus
            && !self.points.is_empty()
        {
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

    fn infer_bursts(&self, plan: &mut SeriesPlan) {
        let timed = self.untimed == 0;
        if !plan.reversed {
            plan.rhythm = bursts::infer(&self.points, timed);
        }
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

    /// Completes `plan` from a pass that followed it.
    pub fn settle_times(&self, plan: &mut SeriesPlan, hints: &Hints) {
        let both =
            |count: fn(&Spacing) -> u64| count(&self.gpu_spacing) + count(&self.process_spacing);
        let (steps, gaps) = (both(Spacing::count), both(Spacing::gaps));
        let medians = (self.gpu_spacing.median(), self.process_spacing.median());
        let is_assumed = hints.assume_interval.is_some();
        let mostly_inherited = both(|steps| steps.standing_inherited) > steps;
        let coarse = self.gpu_spacing.standing > steps || mostly_inherited;
        let look_like_seconds = medians
            .0
            .or(medians.1)
            .is_some_and(|step| LIKELY_SECONDS.contains(&step.as_seconds_f64()));
        let is_occasional = match medians.0 {
            Some(_) => self.gpu_spacing.is_occasional(),
            None => self.process_spacing.is_occasional(),
        };
        plan.drop_times = coarse && (steps == 0 || mostly_inherited || is_assumed)
            || is_occasional && is_assumed
            || self.has_bare_numbers && (is_assumed || !look_like_seconds);
        if !plan.drop_times && !is_occasional {
            (plan.gpu_spacing, plan.process_spacing) = medians;
        }
        let mut note = |note: &str| plan.notes.push(note.to_owned());
        if plan.drop_times || self.untimed > 0 {
            if !is_assumed {
                note("no times, so hours and energy are unknown: pass --assume-interval");
            }
        } else if is_occasional {
            note(
                "its samples lie far apart and follow no schedule, so hours and energy are unknown: \
                 pass --assume-interval to say how long each stands for",
            );
        } else if coarse {
            note(
                "most rows repeat a GPU's time, and those weigh nothing in means and energy: pass \
                 --assume-interval to count each",
            );
        } else if gaps > 2 && gaps * 10 > steps {
            note(&format!(
                "{gaps} of {steps} steps between samples are over {GAP_FACTOR} times the median, \
                 and count as gaps"
            ));
        }
        if self.has_bare_numbers && !plan.drop_times {
            note(
                "its times have no unit, and were taken for seconds (--assume-interval overrides this)",
            );
        }
        if self.process_spacing.listed_twice {
            note("a query lists a PID twice and names no GPU, so hours are shares of one GPU");
        }
        self.contradictions.doubts().into_iter().for_each(note);
    }

    fn identities(&self) -> HashMap<Arc<LoggedGpu>, Arc<LoggedGpu>> {
        self.gpus.keys().filter_map(|gpu| Some((Arc::clone(gpu), self.fuller(gpu)?))).collect()
    }

    /// What other lines add to a GPU that has no UUID.
    fn fuller(&self, gpu: &LoggedGpu) -> Option<Arc<LoggedGpu>> {
        if !gpu.uuid.is_empty() {
            return None;
        }
        let on_its_host = || self.gpus.keys().filter(|other| other.host == gpu.host);
        let is_same = |other: &&Arc<LoggedGpu>| {
            gpu.index.is_some() && other.index == gpu.index
                || !gpu.bus.is_empty() && other.bus == gpu.bus
        };
        let named: Vec<_> =
            on_its_host().filter(|other| !other.uuid.is_empty()).filter(is_same).collect();
        if named.iter().map(|other| &other.uuid).collect::<BTreeSet<_>>().len() == 1 {
            return Some(Arc::clone(named[0]));
        }
        if !is_known_by_bus(gpu) {
            let models: Vec<_> =
                on_its_host().filter(is_same).filter(|it| !it.model.is_empty()).collect();
            return if gpu.model.is_empty() && models.len() == 1 {
                Some(Arc::clone(models[0]))
            } else {
                None
            };
        }
        // nvidia-smi numbers GPUs in the order of their bus IDs.
        let before = on_its_host().filter(|other| is_known_by_bus(other) && other.bus < gpu.bus);
        Some(Arc::new(LoggedGpu { index: Some(before.count() as i64), ..gpu.clone() }))
    }
}

fn is_known_by_bus(gpu: &LoggedGpu) -> bool {
    gpu.index.is_none() && gpu.uuid.is_empty() && !gpu.bus.is_empty()
}
