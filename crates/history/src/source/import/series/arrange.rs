//! Numbers, orders and completes a file's observations, as the survey found that they need.

use std::collections::HashMap;
use std::sync::Arc;

use chrono::TimeDelta;

use super::bursts::{self, Bursts, Rhythm};
use super::contradictions;
use super::observation::{LoggedGpu, Observation};
use crate::source::log_lines::Damage;

/// What has to be known of a whole log before its first observation can become a row.
#[derive(Clone, Debug, Default)]
pub struct SeriesPlan {
    pub rhythm: Option<Rhythm>,
    /// Whether the bursts only show once the observations are in order.
    pub bursts_after_sorting: bool,
    pub sort: bool,
    /// Whether the log runs from the latest to the earliest.
    pub reversed: bool,
    /// Where the times do not tell the observations apart.
    pub drop_times: bool,
    /// The median time between observations of a GPU, and of a process.
    pub gpu_spacing: Option<TimeDelta>,
    pub process_spacing: Option<TimeDelta>,
    /// Fuller identities, where only some lines give them.
    pub identities: HashMap<Arc<LoggedGpu>, Arc<LoggedGpu>>,
    pub notes: Vec<String>,
}

impl SeriesPlan {
    pub fn rearranges(&self) -> bool {
        self.sort || self.rhythm.is_some() || !self.identities.is_empty()
    }
}

pub struct Arranger<'a> {
    plan: &'a SeriesPlan,
    bursts: Option<Bursts>,
    /// All of them if the log has to be sorted, else those of one burst at most.
    waiting: Vec<Observation>,
    /// How many power readings were impossible, and the line of the first.
    false_power: (u64, u64),
    pub damage: Damage,
}

impl<'a> Arranger<'a> {
    pub fn new(plan: &'a SeriesPlan) -> Self {
        let bursts = plan.rhythm.map(Bursts::new);
        Self { plan, bursts, waiting: Vec::new(), false_power: (0, 0), damage: Damage::default() }
    }

    pub fn push(&mut self, mut observation: Observation, next: &mut dyn FnMut(Observation)) {
        if contradictions::remove_impossible_power(&mut observation) {
            let (count, first) = self.false_power;
            self.false_power = (count + 1, if count == 0 { observation.line } else { first });
        }
        if self.plan.bursts_after_sorting {
            self.waiting.push(observation);
            return;
        }
        self.number(observation);
        if !self.plan.sort {
            self.pass_on(next);
        }
    }

    pub fn finish(&mut self, next: &mut dyn FnMut(Observation)) {
        if self.plan.bursts_after_sorting {
            self.sort();
            for observation in std::mem::take(&mut self.waiting) {
                self.number(observation);
                self.pass_on(next);
            }
        }
        if let Some(bursts) = &mut self.bursts {
            bursts.close(true, &mut self.waiting, &mut self.damage);
        }
        if self.plan.sort && !self.plan.bursts_after_sorting {
            self.sort();
        }
        self.pass_on(next);
    }

    pub fn note(&self) -> Option<String> {
        let reason = "over twice the power limit beside it";
        match self.false_power {
            (0, _) => None,
            (1, line) => Some(format!("ignored the power at line {line}, which is {reason}")),
            (count, line) => Some(format!(
                "ignored {count} power readings, the first at line {line}, each {reason}"
            )),
        }
    }

    fn number(&mut self, observation: Observation) {
        match &mut self.bursts {
            Some(bursts) if bursts::is_anonymous(&observation) => {
                bursts.push(observation, &mut self.waiting, &mut self.damage);
            }
            _ => self.waiting.push(observation),
        }
    }

    fn sort(&mut self) {
        // So that lines with the same time get their old order back too.
        if self.plan.reversed {
            self.waiting.reverse();
        }
        // It is stable, and moves each large observation only once.
        self.waiting.sort_by_cached_key(Observation::instant);
    }

    fn pass_on(&mut self, next: &mut dyn FnMut(Observation)) {
        for mut observation in self.waiting.drain(..) {
            if let Some(gpu) = self.plan.identities.get(&observation.gpu) {
                observation.gpu = Arc::clone(gpu);
            }
            if self.plan.drop_times {
                observation.time = None;
            }
            next(observation);
        }
    }
}
