//! Every driver call goes through here: to be timed, and not repeated in vain.

use std::time::Duration;

use super::Failure;
use crate::probe::{awake, call_board};
use model::query::{Call, Query, QuerySet};
use model::reading::{FailedReading, Implausible};

/// Times one thread's calls.
#[derive(Default)]
pub struct Meter {
    pub total: Duration,
    pub trace: Option<Vec<Call>>,
}

impl Meter {
    pub fn new(trace: bool) -> Self {
        Self { total: Duration::ZERO, trace: trace.then(Vec::new) }
    }

    pub fn time<T>(
        &mut self,
        query: Query,
        call: impl FnOnce() -> Result<T, Failure>,
    ) -> Result<T, Failure> {
        let started = awake::now();
        let result = call();
        let took = awake::now() - started;
        self.total += took;
        if let Some(trace) = &mut self.trace {
            trace.push(Call { query, took, error: result.as_ref().err().map(Failure::to_string) });
        }
        result
    }
}

/// The queries that one device has refused for a lasting reason.
#[derive(Default)]
pub struct Refusals {
    refused: Vec<(Query, Failure)>,
    /// Refusing a query that it has answered before is a fault, and may pass.
    pub answered: QuerySet,
}

impl Refusals {
    pub fn clear(&mut self) {
        self.refused.clear();
    }

    pub fn of(&self, query: Query) -> Option<Failure> {
        self.refused.iter().find(|(refused, _)| *refused == query).map(|(_, failure)| *failure)
    }
}

/// One visit to one GPU.
pub struct Visit<'a> {
    pub meter: &'a mut Meter,
    gpu_index: u32,
    /// The optional calls that kept hanging or crashing. They count as unsupported.
    disabled: Vec<Query>,
    /// An optional call has said that the GPU or the driver is gone, which another must confirm.
    pub is_in_doubt: bool,
    /// It asks even for what has given no sign of a change.
    pub is_thorough: bool,
    /// The GPU is lost or the driver gone, so nothing more is asked.
    pub fatal: Option<Failure>,
    /// The latest failure, other than of a feature that the GPU lacks.
    pub error: Option<Failure>,
    pub failed: Vec<FailedReading>,
    pub implausible: Vec<Implausible>,
}

impl<'a> Visit<'a> {
    pub fn new(meter: &'a mut Meter, gpu_index: u32, disabled: Vec<Query>) -> Self {
        Self {
            meter,
            gpu_index,
            disabled,
            is_in_doubt: false,
            is_thorough: false,
            fatal: None,
            error: None,
            failed: Vec::new(),
            implausible: Vec::new(),
        }
    }

    pub fn ask<T, E: Into<Failure>>(
        &mut self,
        refusals: &mut Refusals,
        query: Query,
        call: impl FnOnce() -> Result<T, E>,
    ) -> Result<T, Failure> {
        if let Some(failure) = self.fatal.or(refusals.of(query)) {
            self.note_refusal(failure);
            return Err(failure);
        }
        if self.disabled.contains(&query) {
            refusals.refused.push((query, Failure::NOT_SUPPORTED));
            return Err(Failure::NOT_SUPPORTED);
        }
        let (gpu_index, is_optional) = (self.gpu_index, query.is_optional());
        let result = self.meter.time(query, || {
            let result =
                if is_optional { call_board::during(gpu_index, query, call) } else { call() };
            result.map_err(Into::into)
        });
        match result {
            Ok(_) => refusals.answered.insert(query),
            Err(failure) if failure.is_fatal() && !is_optional => self.fatal = Some(failure),
            Err(failure) if failure.is_lasting() && !refusals.answered.contains(query) => {
                refusals.refused.push((query, failure));
                self.note_refusal(failure);
            }
            Err(failure) => {
                self.is_in_doubt |= failure.is_fatal();
                self.error = Some(failure);
                self.failed.push(FailedReading { query, cause: failure.to_string() });
            }
        }
        result
    }

    fn note_refusal(&mut self, failure: Failure) {
        if !failure.is_unsupported() {
            self.error = Some(failure);
        }
    }

    /// Passes a value on unless it exceeds `limit`, in which case it is reported instead.
    pub fn at_most<T: Into<f64> + Copy>(&mut self, column: &str, value: T, limit: T) -> Option<T> {
        if value.into() <= limit.into() {
            return Some(value);
        }
        self.implausible.push(Implausible { column: column.to_owned(), value: value.into() });
        None
    }
}
