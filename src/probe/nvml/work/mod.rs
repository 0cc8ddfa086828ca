//! Each process's SM and video utilization, joined onto the process list.

mod answer;
mod credits;
mod idleness;
#[cfg(test)]
mod tests;

use std::time::Duration;

use nvml_wrapper::Device;

use self::answer::{Credit, SampleCursor};
use self::credits::Credits;
use super::meter::{Refusals, Visit};
use super::pacing::{Budget, Need, Pace};
use model::reading::Sample;

#[derive(Default)]
pub struct WorkReader {
    cursor: SampleCursor,
    paced: PacedCredits,
}

impl WorkReader {
    pub fn read(
        &mut self,
        visit: &mut Visit<'_>,
        refusals: &mut Refusals,
        budget: &mut Budget,
        device: &Device<'_>,
        sample: &mut Sample,
    ) {
        let processes = sample.processes.entries.len();
        self.paced.update(budget, sample, |look_back| {
            let before = visit.meter.total;
            let answer = self.cursor.ask(visit, refusals, device, look_back, processes);
            (answer, visit.meter.total - before)
        });
    }
}

#[derive(Default)]
struct PacedCredits {
    pace: Pace,
    credits: Credits,
}

impl PacedCredits {
    /// `ask` calls the driver for so long a past, and also says how long the call took.
    fn update(
        &mut self,
        budget: &mut Budget,
        sample: &mut Sample,
        ask: impl FnOnce(Duration) -> (Option<Vec<Credit>>, Duration),
    ) {
        self.credits.begin_poll(budget.now, sample);
        if sample.processes.entries.is_empty() {
            return;
        }
        let need = Need::Utilization {
            unfetched_work: self.credits.has_unfetched_work(),
            unknown_work: self.credits.has_unknown_work(),
        };
        if budget.allows(&self.pace, need) {
            let (answer, cost) = ask(self.credits.look_back());
            budget.charge(&mut self.pace, cost);
            self.credits.add_answer(answer, sample);
        }
        self.credits.fill_in(sample);
    }
}
