//! Looks through a whole file, as often as it takes to settle how it is to be read.

use std::sync::atomic::AtomicU64;

use anyhow::{Context, Result};
use chrono::{DateTime, Utc};
use encoding_rs::UTF_8;

use super::Hints;
use super::cell::spelling::{DateOrder, Spelling};
use super::cell::time;
use super::format::{Parsed, Refusal};
use super::formats::which_table;
use super::scan::{Scanned, TextPlan, scan};
use super::series::arrange::{Arranger, SeriesPlan};
use super::series::evidence::{LocalGpu, SeriesEvidence};
use crate::source::{ColumnSet, LogFile};
use model::rows::Table;

const NAME_THE_COLUMNS: &str = "if each line is a sample, name its cells with --columns, as in \
    --columns timestamp,index,utilization.gpu,memory.used";

#[derive(Debug)]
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
    pub(super) recipe: Recipe,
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
pub(super) struct Recipe {
    pub text: TextPlan,
    pub series: SeriesPlan,
}

pub fn survey(input: &LogFile, hints: &Hints) -> Result<Survey> {
    let in_file = || input.path.display().to_string();
    let spelling = Spelling::new(hints.date_order, hints.decimal_mark);
    let text = TextPlan { boxed: false, encoding: UTF_8, spelling, left_out: Vec::new() };
    let mut recipe = Recipe { text, series: SeriesPlan::default() };

    let mut look = Look::at(input, hints, &recipe)?;
    if look.found.has_boxed_table {
        let mut other = recipe.clone();
        other.text.boxed = true;
        let boxed = Look::at(input, hints, &other)?;
        // Whichever kind the file has more of.
        if boxed.rows > look.rows || look.found.tables.is_empty() {
            (recipe, look) = (other, boxed);
        }
    }
    recipe.text.encoding = look.found.clues.guess();
    if recipe.text.encoding != UTF_8 {
        look = Look::at(input, hints, &recipe)?;
    }
    // Bad columns may have hidden every row, and with those the columns that contradict others.
    for _ in 0..2 {
        let suspects = look.evidence.misnamed_columns();
        let left_out = look.found.tallies.to_leave_out(&suspects);
        if left_out.is_empty() {
            break;
        }
        recipe.text.left_out.extend(left_out);
        look = Look::at(input, hints, &recipe)?;
    }
    recipe.text.spelling = look.found.spelling.clone();
    if let Some(refusal) = look.refusal(input, hints) {
        return Ok(Survey {
            tables: Vec::new(),
            refusal: Some(refusal),
            ..look.into_survey(recipe)
        });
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
fn take_date_order_from_name(input: &LogFile, spelling: &mut Spelling) {
    let order = &mut spelling.date_order;
    let (Some(name), Some(cell), None) = (&input.name, order.first_doubt(), order.fallback) else {
        return;
    };
    let fits = |order: &DateOrder| time::day_of(cell, *order) == Some(name.start.date_naive());
    order.fallback = [DateOrder::Dmy, DateOrder::Mdy].into_iter().find(fits);
}

/// One pass, and what its rows showed.
struct Look {
    found: Scanned,
    evidence: SeriesEvidence,
    rows: u64,
}

impl Look {
    fn at(input: &LogFile, hints: &Hints, recipe: &Recipe) -> Result<Self> {
        let (mut evidence, mut rows) = (SeriesEvidence::default(), 0);
        let mut arranger = Arranger::new(&recipe.series);
        let unwatched = AtomicU64::new(0);
        let (lines, wanted) = (input.lines(&unwatched)?, ColumnSet::EVERYTHING);
        let found = scan(input, lines, hints, &recipe.text, wanted, &mut |parsed| {
            rows += 1;
            match parsed {
                Parsed::Row(row) => evidence.include(row.start(), row.end()),
                Parsed::Observation(it) => arranger.push(it, &mut |next| evidence.add(&next)),
            }
        })?;
        arranger.finish(&mut |next| evidence.add(&next));
        Ok(Self { found, evidence, rows })
    }

    fn refusal(&self, input: &LogFile, hints: &Hints) -> Option<Refusal> {
        let Scanned { tables, damage, tallies, .. } = &self.found;
        let has_given_columns = !hints.columns.is_empty();
        if !tables.is_empty() {
            // A header, alone or with one torn row, is a log that has just begun.
            if self.rows > 0 || damage.count <= 1 {
                return None;
            }
            let mut reason = format!("no row can be read: {}", damage.message()?);
            if tallies.has_miscounts && !has_given_columns {
                reason = format!("{reason}; {NAME_THE_COLUMNS}");
            }
            return Some(Refusal::Because(reason));
        }
        if which_table::unknown_in_name(&input.path).is_some() && self.found.headless.is_none() {
            return Some(Refusal::UnknownTable);
        }
        if self.found.refusal.is_some() {
            return self.found.refusal.clone();
        }
        Some(Refusal::Because(match (&self.found.headless, &damage.cut_short) {
            (Some((line, flaw)), _) if has_given_columns => {
                format!("its rows do not fit --columns (line {line}: {flaw})")
            }
            _ if damage.holes > 2 || damage.holes > 0 && damage.holes >= self.found.lines => {
                "it is full of NUL bytes, so it is either no text or UTF-16 that has lost its \
                 byte-order mark, which has to be saved as UTF-8"
                    .to_owned()
            }
            // A few lines of numbers turn up in any text.
            (Some(_), _) if damage.count * 5 >= self.found.lines => {
                format!("it has no header that names GPU readings; {NAME_THE_COLUMNS}")
            }
            (_, Some(cause)) => cause.clone(),
            _ if self.found.is_empty() => "it is empty".to_owned(),
            _ if self.found.gave_up => "it has a line over 1 MiB".to_owned(),
            _ => "it is not a GPU log in a known format".to_owned(),
        }))
    }

    fn into_survey(self, recipe: Recipe) -> Survey {
        let Self { found, evidence, .. } = self;
        let (is_another_tools, local_gpus) = (evidence.count > 0, evidence.local_gpus());
        let has_times = !recipe.series.drop_times;
        Survey {
            tables: found.tables,
            refusal: None,
            earliest: evidence.earliest.filter(|_| has_times),
            latest: evidence.latest.filter(|_| has_times),
            is_another_tools,
            open_to: OpenTo {
                columns: is_another_tools && !recipe.text.boxed,
                assume_interval: !has_times || evidence.has_untimed_samples(),
                assume_gpus: evidence.has_unnamed_gpus() || recipe.series.rhythm.is_some(),
            },
            local_gpus: if local_gpus.is_empty() { None } else { Some((found.header, local_gpus)) },
            recipe,
        }
    }
}
