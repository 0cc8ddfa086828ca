//! Frames into the totals of a report.
//!
//! `charges` divides each frame's time and energy. `groups` sums those charges by all the keys that
//! are asked for, and `lines` adds the groups up to each table's lines. A [`figure::Figure`] is read
//! off the [`totals::Sums`] of a line.

mod charges;
pub mod coverage;
mod exact;
mod faults;
pub mod figure;
mod groups;
mod idle;
mod keys;
pub mod labels;
mod lines;
pub mod prices;
pub mod print;
mod run_shares;
mod sums;
pub mod totals;

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Result, bail};
use chrono::DateTime;
use model::UsageError;
use model::block::{Name, View};
use model::event::EventKind;
use model::periods::{Period, SECOND};
use model::rows::{EventRow, GpuRow, Table};
use model::text::{escape_controls, list_some};

use self::charges::{Doubts, LONGEST_FINE_ROW, Ledger};
use self::coverage::{Coverage, Recorded};
use self::exact::{Sum, Total};
pub use self::faults::Faults;
use self::figure::Figure;
use self::groups::Groups;
pub use self::idle::IdleHolders;
use self::keys::Keys;
use self::lines::{Lines, model_of};
use self::prices::{Bill, Prices};
use self::run_shares::{RunDoubts, RunShares};
use self::totals::{By, NO_PROCESS, Question, Totals};
use crate::frames::{Fold, Frame, Roster};
use crate::source::{ColumnSet, Logs};

/// More than a large site has jobs or GPU processes in a year.
const MOST_LINES: usize = 3_000_000;
/// The groups are added to the lines whenever there are this many.
const MOST_GROUPS: usize = 2048;

#[derive(Debug, thiserror::Error)]
#[error(
    "the report would have more than {0} lines: shorten the range, add a filter, or give --by \
     fewer or coarser keys; gpulogd export has no such limit"
)]
pub struct TooManyLines(usize);

/// Whether a table by these keys has the processes' figures, rather than the GPUs'.
pub fn is_of_processes(by: &[By], logs: &Logs) -> bool {
    logs.filter().picks_processes() || by.iter().any(|by| by.is_of_processes())
}

/// Answers some questions in one reading. Its size depends on the number of lines, not of rows.
pub struct Report<'a> {
    logs: &'a Logs,
    prices: &'a Prices,
    /// False where only some processes pass the filter, so that the GPUs' totals are not theirs.
    whole_gpus: bool,
    ledger: Ledger,
    /// Only where a figure comes from `runs`.
    run_shares: Option<RunShares>,
    /// Each with the tables that it feeds.
    groupings: Vec<(Groups, Vec<Lines<'a>>)>,
    most_lines: usize,
    recorded: Recorded,
    /// By model: the price of an hour, or why it has none, and whether it has hours.
    models: BTreeMap<Name, (Result<f64, String>, bool)>,
    /// By host: how many reservations the recorder could not use.
    ignored: BTreeMap<Name, u64>,
    /// The time by which coarse rows of GPUs reach over each [`RangeEnd`].
    overhangs: [Sum; 2],
}

enum RangeEnd {
    Since,
    Until,
}

impl<'a> Report<'a> {
    pub fn new(questions: &'a [Question], prices: &'a Prices, logs: &'a Logs) -> Self {
        let lines = |question: &'a Question| {
            Lines::new(question, is_of_processes(&question.by, logs), prices.bill)
        };
        // What a line's processes held together cannot be added up from finer groups.
        let stands_apart = |it: &Question| it.figures.contains(&Figure::PeakGpuMemory);
        let grouping = |questions: &'a [Question]| {
            let mut by: Vec<_> = questions.iter().flat_map(|it| it.by.clone()).collect();
            by.sort();
            by.dedup();
            let figures: Vec<_> = questions.iter().flat_map(|it| it.figures.clone()).collect();
            (
                Groups::new(Keys::new(&by, logs.zone()), &figures),
                questions.iter().map(lines).collect(),
            )
        };
        Self {
            logs,
            prices,
            whole_gpus: !logs.filter().picks_processes(),
            ledger: Ledger::new(prices.bill),
            run_shares: (questions.iter().flat_map(|it| &it.figures))
                .any(|it| matches!(it, Figure::CpuHours | Figure::PeakRam))
                .then(RunShares::default),
            groupings: questions
                .chunk_by(|a, b| !stands_apart(a) && !stands_apart(b))
                .map(grouping)
                .collect(),
            most_lines: MOST_LINES,
            recorded: Recorded::default(),
            models: BTreeMap::new(),
            ignored: BTreeMap::new(),
            overhangs: Default::default(),
        }
    }

    pub fn with_most_lines(self, most_lines: usize) -> Self {
        Self { most_lines, ..self }
    }

    fn tables(&self) -> impl Iterator<Item = &Lines<'a>> {
        self.groupings.iter().flat_map(|(_, tables)| tables)
    }

    fn tables_mut(&mut self) -> impl Iterator<Item = &mut Lines<'a>> {
        self.groupings.iter_mut().flat_map(|(_, tables)| tables)
    }

    fn check_size(&self) -> Result<()> {
        if self.tables().any(|table| table.count() > self.most_lines) {
            bail!(TooManyLines(self.most_lines));
        }
        Ok(())
    }

    fn add_groups_to_lines(&mut self, roster: &Roster) -> Result<()> {
        let Self { groupings, models, prices, .. } = self;
        for (groups, tables) in groupings {
            for group in groups.drain() {
                let (gpu, mut price) = (&roster[group.gpu], None);
                if !prices.by_model.is_empty() {
                    let new = |model: &Name| (prices.of_model(model), false);
                    let (of_model, has_hours) =
                        models.entry(model_of(gpu).clone()).or_insert_with_key(new);
                    *has_hours |= prices.bill.of(&group.sums).seconds.is_positive();
                    price = of_model.as_ref().ok().copied();
                }
                tables.iter_mut().for_each(|table| table.add(&group, gpu, prices.bill, price));
            }
        }
        self.check_size()
    }

    /// The answer to each question. Fails if some hours are of a model that has no price, or two.
    pub fn finish(mut self) -> Result<Vec<Totals>> {
        const MOST_NAMED: usize = 3;
        let with_hours = self.models.values().filter(|(_, has_hours)| *has_hours);
        let refusals = with_hours
            .filter_map(|(price, _)| Some(escape_controls(price.as_ref().err()?).into_owned()));
        let refusals: BTreeSet<_> = refusals.collect();
        if !refusals.is_empty() {
            bail!(UsageError(list_some(refusals.into_iter(), MOST_NAMED)));
        }
        let tables = std::mem::take(&mut self.groupings).into_iter().flat_map(|(_, tables)| tables);
        Ok(tables.map(|table| self.completed(table.finish())).collect())
    }

    fn completed(&self, mut totals: Totals) -> Totals {
        let (Recorded { all, .. }, mut span) = (&self.recorded, totals.total.span);
        (totals.prices, totals.zone) = (self.prices.clone(), self.logs.zone());
        totals.unmetered_hours = self.prices.bill.of(&totals.total).unmetered.hours();
        if self.whole_gpus {
            span.merge(&all.span);
            totals.unmetered_hours = all.used.unmetered.hours();
            totals.span = Coverage {
                gpus: self.recorded.gpus,
                hosts: self.recorded.hosts.clone(),
                seconds: if all.covers_time() { all.used.seconds.value() } else { None },
                rows: all.rows,
                ..Coverage::default()
            };
            totals.hosts_without_intervals.clone_from(&self.recorded.hosts_without_intervals);
        }
        totals.span.by_host.clone_from(&self.recorded.by_host);
        totals.span.from = span.and_then(|span| DateTime::from_timestamp_millis(span.start));
        totals.span.to = span.and_then(|span| DateTime::from_timestamp_millis(span.end));
        if totals.span.gpus == 0 && totals.total.rows > 0 && !totals.total.covers_time() {
            totals.hosts_without_intervals.insert(Name::default());
        }
        // Beside a recorder's later rows, its first is truly 0 s long.
        if !totals.hosts_without_intervals.is_empty() {
            totals.lines.iter_mut().for_each(|line| line.sums.forget_single_readings());
            totals.total.forget_single_readings();
        }
        totals.warnings = self.warnings(&totals);
        totals
    }

    fn warnings(&self, totals: &Totals) -> Vec<String> {
        const MOST_NAMED: usize = 10;
        let mut warnings = Vec::from_iter(self.recorded.overlap_warning());
        let Doubts { overcharged, unmatched, unplaced, maybe_paused } = self.ledger.doubts;
        let shown = |seconds: Sum| seconds.hours().filter(|hours| *hours >= 0.001);
        // Two tools' samples begin and end a little apart.
        let slack_s = match self.logs.files_to_read().iter().any(|file| file.is_another_tools()) {
            true => 5.0 + 0.01 * self.recorded.all.used.seconds.or_zero(),
            false => 1.0,
        };
        if let Some(hours) = overcharged.hours().filter(|_| overcharged.or_zero() > slack_s) {
            warnings.push(format!(
                "processes were charged {hours:.3} GPU-hours more than the GPUs' rows hold: some of \
                 those are missing or damaged, so totals by GPU are lower"
            ));
        }
        let mut unjoined = Vec::new();
        if unmatched.is_positive() {
            unjoined.push(
                "the logs of the processes and of the GPUs share no GPU column, so the processes' \
                 hours are taken from those of any GPU: log the index or the UUID in both"
                    .to_owned(),
            );
        }
        let (total, of_no_one) = (&totals.total.used, &totals.uncharged.used);
        if total.seconds > of_no_one.seconds.max(Sum::ZERO)
            && total.joules == of_no_one.joules
            && total.joules.is_positive()
            && total.unmetered > of_no_one.unmetered
        {
            unjoined.push(format!("these logs give no energy by process: {NO_PROCESS} has it all"));
        }
        warnings.extend(unjoined.into_iter().reduce(|one, other| format!("{one}; also, {other}")));
        if let Some(hours) = shown(unplaced) {
            warnings.push(format!(
                "these rows are too long to tell whether up to {hours:.3} GPU-hours of use lay inside \
                 others' reservations, so that is an estimate: bill from rows that were not resampled"
            ));
        }
        if let Some(hours) = shown(maybe_paused) {
            warnings.push(format!(
                "these rows are too long to tell a pause of the recorder from a fault, so up to \
                 {hours:.3} down GPU-hours may not be: bill from rows that were not resampled"
            ));
        }
        warnings.extend(self.run_warnings(totals));
        let sides = [
            "into the range from before it, which are left out",
            "past the range's end, which are counted",
        ];
        for (seconds, side) in self.overhangs.into_iter().zip(sides) {
            if let Some(hours) = shown(seconds) {
                warnings.push(format!(
                    "long rows reach {hours:.3} GPU-hours {side}: a row counts where it starts, so use \
                     shorter rows, or a range and a --timezone that fit them"
                ));
            }
        }
        if !self.ignored.is_empty() {
            let hosts = self.ignored.iter().map(|(host, count)| format!("{count} on {host}"));
            warnings.push(format!(
                "the recorder logged reservation_ignored ({} in all: {}), so some reserved time may be \
                 missing: gpulogd events --event reservation_ignored says why",
                self.ignored.values().sum::<u64>(),
                list_some(hosts, MOST_NAMED)
            ));
        }
        for price in self.prices.by_model.iter().filter(|_| !totals.lines.is_empty()) {
            if !self.models.keys().any(|model| price.fits(model)) {
                let model = &price.model;
                warnings.push(format!(
                    "the price for {model} fits no GPU here: --by model lists their names"
                ));
            }
        }
        warnings
    }

    fn run_warnings(&self, totals: &Totals) -> Vec<String> {
        let Some(RunShares { doubts, .. }) = &self.run_shares else { return Vec::new() };
        let RunDoubts { unmeasured, ram_is_lower_bound } = *doubts;
        // A run's first reading may come a row late.
        let notable = |seconds: Sum| {
            seconds
                .hours()
                .filter(|hours| *hours >= 0.01 && Some(*hours * 100.0) > totals.total.hours())
        };
        let mut warnings = Vec::new();
        if let (Some(hours), Some(_)) = (notable(unmeasured), totals.total.cpu_time.value()) {
            warnings.push(format!(
                "CPU time and RAM are left out for {hours:.2} GPU-hours that have no such figures in \
                 runs: its files are missing, or were not recorded then"
            ));
        }
        if let Some(hours) =
            notable(ram_is_lower_bound).filter(|_| totals.figures.contains(&Figure::PeakRam))
        {
            warnings.push(format!(
                "for {hours:.2} GPU-hours the RAM is a lower bound: only root and a run's own \
                 user can read what its processes share"
            ));
        }
        warnings
    }

    fn is_bill(&self) -> bool {
        self.prices.is_set() || self.prices.bill == Bill::Reserved
    }

    fn add_overhang(&mut self, row: View<'_, GpuRow>, period: Period, end: RangeEnd) {
        let range = self.logs.filter().range.in_millis();
        let millis = period.end - if let RangeEnd::Since = end { range.start } else { range.end };
        if period.millis() > LONGEST_FINE_ROW && millis > SECOND && self.is_bill() {
            let seconds = (millis as f64 / 1e3).min(row.duration_s().unwrap_or(f64::INFINITY));
            self.overhangs[end as usize].add(Some(seconds));
        }
    }
}

impl Fold for Report<'_> {
    fn wanted(&self) -> ColumnSet {
        let mut wanted =
            self.tables().fold(ColumnSet::default(), |all, table| all.and(table.columns));
        wanted = self
            .groupings
            .iter()
            .fold(wanted, |wanted, (groups, _)| groups.keys.with_columns(wanted));
        wanted.showing_gaps()
    }

    fn add(&mut self, frame: &Frame<'_>) -> Result<()> {
        self.recorded.add(frame);
        let is_charged = self.prices.bill == Bill::Reserved
            || self.tables().any(|table| table.of_processes)
            || !frame.table(Table::Processes).is_empty()
            || !frame.table(Table::Reservations).is_empty();
        for (groups, tables) in &mut self.groupings {
            groups.note_activity(frame);
            if tables.iter().any(|table| !table.of_processes) {
                groups.add_readings(frame);
            }
        }
        if is_charged {
            self.ledger.charge(frame);
            for (groups, _) in &mut self.groupings {
                groups.add_charges(&self.ledger, frame, self.whole_gpus);
            }
        }
        if let Some(shares) = &mut self.run_shares {
            shares.divide(frame, !self.logs.filter().picks_gpus(), |share| {
                self.groupings
                    .iter_mut()
                    .for_each(|(groups, _)| groups.add_run_share(&share, frame));
            });
        }
        if self.logs.filter().range.until.is_some() {
            for gpu in frame.rows::<GpuRow>() {
                self.add_overhang(gpu.row, gpu.period, RangeEnd::Until);
            }
        }
        for event in frame.rows::<EventRow>().filter(|_| self.prices.bill == Bill::Reserved) {
            if event.is(EventKind::ReservationIgnored) {
                *self.ignored.entry(frame.host.clone()).or_default() += 1;
            }
        }
        if self.groupings.iter().any(|(groups, _)| groups.count() > MOST_GROUPS) {
            self.add_groups_to_lines(frame.roster)?;
        }
        Ok(())
    }

    fn pass_over(&mut self, row: View<'_, GpuRow>, period: Period) {
        self.add_overhang(row, period, RangeEnd::Since);
    }

    fn end(&mut self, roster: &Roster) -> Result<()> {
        self.add_groups_to_lines(roster)?;
        let has_all_gpus = !self.logs.filter().picks_gpus();
        self.tables_mut().for_each(|table| table.end(roster, has_all_gpus));
        for model in roster.gpus().iter().map(model_of) {
            self.models.entry(model.clone()).or_insert((Ok(0.0), false));
        }
        self.recorded.end(roster);
        self.ledger.close();
        Ok(())
    }

    fn merge(&mut self, other: Self) -> Result<()> {
        let theirs = other.groupings.into_iter().flat_map(|(_, tables)| tables);
        self.tables_mut().zip(theirs).for_each(|(own, other)| own.merge(other));
        self.recorded.merge(other.recorded);
        self.ledger.doubts.merge(&other.ledger.doubts);
        if let (Some(own), Some(other)) = (&mut self.run_shares, &other.run_shares) {
            own.doubts.merge(&other.doubts);
        }
        for (model, priced) in other.models {
            if priced.1 || !self.models.contains_key(&model) {
                self.models.insert(model, priced);
            }
        }
        self.ignored.extend(other.ignored);
        self.overhangs.merge(&other.overhangs);
        self.check_size()
    }
}
