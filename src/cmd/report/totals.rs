//! Reads totals, in as many passes over the logs as their figures take.

use std::sync::Arc;

use anyhow::Result;

use crate::cmd::logs;
use history::report::Summary;
use history::report::figure::Figure;
use history::report::inventory::{Inventory, InventoryFold};
use history::report::needs::Needs;
use history::report::prices::Prices;
use history::report::totals::{By, Totals};
use history::source::Logs;

/// One table of a report.
#[derive(Clone)]
pub struct Question {
    pub by: Vec<By>,
    pub figures: Vec<Figure>,
}

/// What has been looked up in the logs before any totals are made.
pub struct TotalsReader {
    pub prices: Prices,
    inventory: Arc<Inventory>,
}

impl TotalsReader {
    /// Good for these questions, and for any that need no more.
    pub fn prepare(logs: &mut Logs, prices: &Prices, questions: &[Question]) -> Result<Self> {
        let by: Vec<_> = questions.iter().flat_map(|it| it.by.clone()).collect();
        let figures: Vec<_> = questions.iter().flat_map(|it| it.figures.clone()).collect();
        let needs = Needs::of(&figures, true, prices);
        if needs.bookings(&by) {
            logs::read_bookings(logs)?;
        }
        let mut inventory = InventoryFold::new(needs);
        if needs.inventory(&by) {
            let everyone = logs.filter().of_everyone(logs.filter().range);
            inventory = logs::fold_under(logs, everyone, || InventoryFold::new(needs))?;
        }
        Ok(Self { prices: prices.clone(), inventory: Arc::new(inventory.finish(prices)) })
    }

    pub fn start(&self, logs: &Logs, question: &Question) -> Summary {
        let summary = Summary::new(&question.by, logs.zone(), logs.filter());
        summary.showing(&question.figures, &self.prices, &self.inventory)
    }

    pub fn read(&self, logs: &Logs, questions: &[Question]) -> Result<Vec<Totals>> {
        let start = || questions.iter().map(|it| self.start(logs, it)).collect::<Vec<_>>();
        self.complete(logs, questions, logs::fold(logs, start)?)
    }

    /// Takes summaries that came from [`Self::start`] and have seen every row.
    pub fn complete(
        &self,
        logs: &Logs,
        questions: &[Question],
        summaries: Vec<Summary>,
    ) -> Result<Vec<Totals>> {
        let mut all = Vec::new();
        for (question, mut summary) in questions.iter().zip(summaries) {
            if summary.rows_were_scattered() {
                summary = logs::fold(logs, || self.start(logs, question).for_scattered_rows())?;
            }
            if let Some(join) = summary.activity_join() {
                summary.add_activity(&logs::fold(logs, || join.fold())?);
            }
            summary.check_prices()?;
            all.push(summary.finish()?);
        }
        Ok(all)
    }

    /// A sentence for each price that fits no GPU in the logs.
    pub fn idle_prices(&self) -> Vec<String> {
        let mut remarks = Vec::new();
        for price in &self.prices.by_model {
            if !self.inventory.models().any(|model| price.fits(model)) {
                remarks.push(format!(
                    "the price for {} fits no GPU here: --by model lists their names",
                    price.model
                ));
            }
        }
        remarks
    }
}
