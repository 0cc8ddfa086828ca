//! A file's records, with its samples numbered and ordered as the plan says.

use std::collections::VecDeque;
use std::io;
use std::sync::Arc;

use super::bursts::{self, Bursts};
use super::plan::Plan;
use super::sample::Sample;
use crate::store::read::parse::{Record, Records};

pub struct Arranged<'a> {
    pub records: Records<'a>,
    plan: Plan,
    bursts: Option<Bursts>,
    ready: VecDeque<Box<Sample>>,
    ended: bool,
}

impl<'a> Arranged<'a> {
    pub fn new(records: Records<'a>, plan: Plan) -> Self {
        Self {
            records,
            bursts: plan.rhythm.map(Bursts::new),
            plan,
            ready: VecDeque::new(),
            ended: false,
        }
    }

    #[inline]
    pub fn next(&mut self) -> io::Result<Option<Record>> {
        while !self.ended && (self.plan.sort || self.ready.is_empty()) {
            match self.records.next()? {
                Some(Record::Sample(sample)) if self.plan.bursts_after_sorting => {
                    self.ready.push_back(sample)
                }
                Some(Record::Sample(sample)) => self.number(sample),
                None => self.end(),
                row => return Ok(row),
            }
        }
        Ok(self.ready.pop_front().map(|sample| Record::Sample(self.complete(sample))))
    }

    fn number(&mut self, sample: Box<Sample>) {
        match self.bursts.as_mut().filter(|_| bursts::is_anonymous(&sample)) {
            Some(bursts) => bursts.push(sample, &mut self.ready, &mut self.records.lines.damage),
            None => self.ready.push_back(sample),
        }
    }

    fn end(&mut self) {
        self.ended = true;
        if self.plan.bursts_after_sorting {
            self.sort();
            std::mem::take(&mut self.ready).into_iter().for_each(|sample| self.number(sample));
        }
        if let Some(bursts) = &mut self.bursts {
            bursts.close(true, &mut self.ready, &mut self.records.lines.damage);
        }
        if self.plan.sort && !self.plan.bursts_after_sorting {
            self.sort();
        }
    }

    fn sort(&mut self) {
        let samples = self.ready.make_contiguous();
        // So that lines with the same time get their old order back too.
        if self.plan.reversed {
            samples.reverse();
        }
        samples.sort_by_key(|sample| sample.instant());
    }

    fn complete(&self, mut sample: Box<Sample>) -> Box<Sample> {
        if let Some(gpu) = self.plan.identities.get(&sample.gpu) {
            sample.gpu = Arc::clone(gpu);
        }
        sample.time = sample.time.filter(|_| !self.plan.drop_times);
        sample
    }
}
