//! Looks through a whole file, as often as it takes to settle how it is to be read.

use anyhow::{Context, Result};
use chrono::{DateTime, Utc};
use encoding_rs::UTF_8;

use super::cell::spelling::{DateOrder, Spelling};
use super::cell::time;
use super::format::{Parsed, Refusal};
use super::formats::which_table;
use super::input::{Hints, ImportFile};
use super::scan::{Scan, TextPlan};
use super::series::arrange::{Arranger, SeriesPlan};
use super::series::evidence::{LocalGpu, SeriesEvidence};
use super::series::observation::Observation;
use crate::source::ColumnSet;
use model::rows::Table;

const NAME_THE_COLUMNS: &str = "if each line is a sample, name its cells with --columns, as in \
    --columns timestamp,index,utilization.gpu,memory.used";

#[derive(Clone, Debug, Default)]
pub struct Survey {
    /// None if the file is not a log.
    pub tables: Vec<Table>,
    /// Why not.
    pub refusal: Option<Refusal>,
    pub earliest: Option<DateTime<Utc>>,
    pub latest: Option<DateTime<Utc>>,
    pub is_another_tools: bool,
    pub open_to: OpenTo,
    /// For a log that names neither host nor UUID: its header and its GPUs' models.
    pub local_gpus: Option<(String, Vec<LocalGpu>)>,
    /// `None` unless [`survey`] made this.
    pub recipe: Option<Recipe>,
}

/// Which of the flags that describe another tool's log have a say in how this one is read.
#[derive(Clone, Copy, Debug, Default)]
pub struct OpenTo {
    pub columns: bool,
    pub assume_interval: bool,
    pub assume_gpus: bool,
}

/// How to read one file.
#[derive(Clone, Debug)]
pub struct Recipe {
    pub(super) text: TextPlan,
    pub(super) series: SeriesPlan,
}

impl Survey {
    /// Widens its span of time.
    pub fn include(&mut self, start: Option<DateTime<Utc>>, end: Option<DateTime<Utc>>) {
        self.earliest = self.earliest.into_iter().chain(start).min();
        self.latest = self.latest.max(end);
    }
}

pub fn survey<'a>(input: &'a ImportFile<'a>, hints: &'a Hints) -> Result<Survey> {
    let in_file = || input.path.display().to_string();
    let spelling = Spelling::new(hints.date_order, hints.decimal_mark);
    let text = TextPlan { boxed: false, encoding: UTF_8, spelling, left_out: Vec::new() };
    let mut recipe = Recipe { text, series: SeriesPlan::default() };

    let mut look = Look::at(input, hints, &recipe)?;
    if look.scan.has_boxed_table {
        let mut other = recipe.clone();
        other.text.boxed = true;
        let boxed = Look::at(input, hints, &other)?;
        // Whichever kind the file has more of.
        if boxed.rows > look.rows || look.scan.tables.is_empty() {
            (recipe, look) = (other, boxed);
        }
    }
    recipe.text.encoding = look.scan.clues.guess();
    if recipe.text.encoding != UTF_8 {
        look = Look::at(input, hints, &recipe)?;
    }
    // Bad columns may have hidden every row, and with those the columns that contradict others.
    for _ in 0..2 {
        let suspects = look.evidence.misnamed_columns();
        let left_out = look.scan.file.tallies.to_leave_out(&suspects);
        if left_out.is_empty() {
            break;
        }
        recipe.text.left_out.extend(left_out);
        look = Look::at(input, hints, &recipe)?;
    }
    recipe.text.spelling = look.scan.file.spelling.clone();
    if let Some(refusal) = look.refusal() {
        return Ok(Survey { refusal: Some(refusal), recipe: Some(recipe), ..Survey::default() });
    }
    take_date_order_from_name(input, &mut recipe.text.spelling);
    if recipe.text.spelling.settle().with_context(in_file)? {
        look = Look::at(input, hints, &recipe)?;
    }
    recipe.series = look.evidence.arrangement(hints).with_context(in_file)?;
    if recipe.series.rearranges() {
        look = Look::at(input, hints, &recipe)?;
    }
    look.evidence.settle_times(&mut recipe.series, hints);
    Ok(look.into_survey(recipe))
}

/// A file that still has the recorder's name shows by that which part of its first date is the day.
fn take_date_order_from_name(input: &ImportFile<'_>, spelling: &mut Spelling) {
    let order = &mut spelling.date_order;
    let (Some(name), Some(cell), None) = (input.name, order.first_doubt(), order.fallback) else {
        return;
    };
    let fits = |order: &DateOrder| time::day_of(cell, *order) == Some(name.start.date_naive());
    order.fallback = [DateOrder::Dmy, DateOrder::Mdy].into_iter().find(fits);
}

/// One pass, and what its rows showed.
struct Look<'a> {
    scan: Scan<'a>,
    evidence: SeriesEvidence,
    survey: Survey,
    rows: u64,
}

impl<'a> Look<'a> {
    fn at(input: &'a ImportFile<'a>, hints: &'a Hints, recipe: &Recipe) -> Result<Self> {
        let (mut evidence, mut survey) = (SeriesEvidence::default(), Survey::default());
        let (mut arranger, mut rows) = (Arranger::new(&recipe.series), 0);
        let mut observe = |observation: Observation, survey: &mut Survey| {
            survey.include(observation.date_time(), observation.date_time());
            evidence.add(&observation);
        };
        let scan = Scan::run(input, hints, &recipe.text, ColumnSet::EVERYTHING, &mut |parsed| {
            rows += 1;
            match parsed {
                Parsed::Row(row) => survey.include(row.start(), row.end()),
                Parsed::Observation(observation) => {
                    arranger.push(observation, &mut |next| observe(next, &mut survey));
                }
            }
        })?;
        arranger.finish(&mut |next| observe(next, &mut survey));
        Ok(Self { scan, evidence, survey, rows })
    }

    fn refusal(&self) -> Option<Refusal> {
        let Scan { file, tables, damage, .. } = &self.scan;
        let has_given_columns = !file.hints.columns.is_empty();
        if !tables.is_empty() {
            // A header, alone or with one torn row, is a log that has just begun.
            if self.rows > 0 || damage.count <= 1 {
                return None;
            }
            let mut reason = format!("no row can be read: {}", damage.message()?);
            if file.tallies.has_miscounts && !has_given_columns {
                reason = format!("{reason}; {NAME_THE_COLUMNS}");
            }
            return Some(Refusal::Because(reason));
        }
        if which_table::unknown_in_name(file.input.path).is_some() && self.scan.headless.is_none() {
            return Some(Refusal::UnknownTable);
        }
        if self.scan.refusal.is_some() {
            return self.scan.refusal.clone();
        }
        Some(Refusal::Because(match (&self.scan.headless, &damage.cut_short) {
            (Some((line, flaw)), _) if has_given_columns => {
                format!("its rows do not fit --columns (line {line}: {flaw})")
            }
            _ if damage.holes > 2 || damage.holes > 0 && damage.holes >= self.scan.lines => {
                "it is full of NUL bytes, so it is either no text or UTF-16 that has lost its \
                 byte-order mark, which has to be saved as UTF-8"
                    .to_owned()
            }
            // A few lines of numbers turn up in any text.
            (Some(_), _) if damage.count * 5 >= self.scan.lines => {
                format!("it has no header that names GPU readings; {NAME_THE_COLUMNS}")
            }
            (_, Some(cause)) => cause.clone(),
            _ if self.scan.is_empty() => "it is empty".to_owned(),
            _ if self.scan.gave_up => "it has a line over 1 MiB".to_owned(),
            _ => "it is not a GPU log in a known format".to_owned(),
        }))
    }

    fn into_survey(self, recipe: Recipe) -> Survey {
        let mut survey = self.survey;
        if recipe.series.drop_times {
            (survey.earliest, survey.latest) = (None, None);
        }
        let local_gpus = self.evidence.local_gpus();
        if !local_gpus.is_empty() {
            survey.local_gpus = Some((self.scan.header, local_gpus));
        }
        let is_another_tools = self.evidence.count > 0;
        survey.open_to = OpenTo {
            columns: is_another_tools && !recipe.text.boxed,
            assume_interval: recipe.series.drop_times || self.evidence.has_untimed_samples(),
            assume_gpus: self.evidence.has_unnamed_gpus() || recipe.series.rhythm.is_some(),
        };
        Survey { tables: self.scan.tables, is_another_tools, recipe: Some(recipe), ..survey }
    }
}
