//! Counts each GPU's time once where several files hold it, as when an export lies among the logs.
//!
//! The recorder's files come first, then other files in its columns, the finest first and damaged
//! Parquet last, and then other tools' logs. Only files that share time with another are read for this.

use std::collections::HashMap;
use std::sync::Arc;

use anyhow::Result;
use rayon::prelude::*;

use super::rivals::sharing_time;
use crate::fold::ColumnSet;
use crate::source::file::{Form, LogFile};
use crate::source::options::Options;
use crate::source::outranked::{Outranked, RankedTime, RowSubject, SLACK_MILLIS};
use crate::source::parquet::paths::Dataset;
use crate::source::parquet_rows::{self, Flaws};
use crate::source::reader;
use crate::source::warning::Warnings;
use model::periods::{Period, Periods};
use model::rows::AnyRow;
use model::text::list_some;

const MOST_NAMED: usize = 20;

/// Sets [`LogFile::outranked`] for those of `files` that have to give way, and warns of them once.
pub fn apply(
    files: &mut [LogFile],
    passed_over: &[LogFile],
    options: &Options,
    warnings: &Warnings,
) -> Result<()> {
    let (contested, recorded) = sharing_time(files, passed_over, &options.filter);
    if contested.is_empty() {
        return Ok(());
    }
    let read = |&position: &usize| Ok((position, TimesInFile::of(&files[position], options)?));
    let mut sources: Vec<_> = contested.par_iter().map(read).collect::<Result<_>>()?;
    let flaws = flaws_of_parquet(files, &contested)?;
    let flaws_at = |position: &usize| flaws.get(position).copied().unwrap_or_default();
    sources.sort_by_key(|(position, content)| {
        let Flaws { loses_rows, lacks_columns } = flaws_at(position);
        let seconds = content.mean_row_seconds();
        (files[*position].is_another_tools(), loses_rows, seconds, lacks_columns, *position)
    });
    // A damaged part does not share the rank of its dataset.
    let datasets = sources.iter().map(|(position, _)| match flaws_at(position).loses_rows {
        true => None,
        false => files[*position].dataset(),
    });
    let ranks = ranks(datasets);

    let mut time = RankedTime::default();
    for (position, content) in &sources {
        for subject in content.periods.keys() {
            if let Some(subject) = subject.search_form(files[*position].is_another_tools()) {
                time.0.entry(subject).or_default();
            }
        }
    }
    for some in recorded.chunks(rayon::current_num_threads()) {
        let contents = some.par_iter().map(|file| TimesInFile::of(file, options));
        contents
            .collect::<Result<Vec<_>>>()?
            .iter()
            .for_each(|content| content.claim(0, &mut time));
    }
    for (&rank, (_, content)) in ranks.iter().zip(&sources) {
        content.claim(rank, &mut time);
    }

    let (time, mut losers) = (Arc::new(time), Vec::new());
    for (&rank, (position, content)) in ranks.iter().zip(&sources) {
        let file = &mut files[*position];
        let is_another_tools = file.is_another_tools();
        let outranked = Outranked { rank, is_another_tools, time: Arc::clone(&time) };
        if content.adds_to_recorded_gpus(&outranked) {
            let note = "it names no host, and has the same UUIDs as the recorder's files at other \
                        times, which count as further GPUs: if it was written in another time \
                        zone, pass --timezone, or move it out of the logs";
            warnings.note(&file.path, note.to_owned());
        }
        if content.loses_rows(&outranked) {
            file.outranked = Some(outranked);
            // An archive is meant to overlap the last few days' logs.
            if file.form == Form::Text {
                losers.push(file.path.clone());
            }
        }
    }
    if let [first, others @ ..] = &losers[..] {
        let mut note = "left out for the times at which the recorder's files or a finer export \
                        have the same rows, so that each GPU's time counts once (a resampled \
                        row that they cover in part keeps an estimated share)"
            .to_owned();
        if !others.is_empty() {
            let others = others.iter().map(|path| path.display().to_string());
            note += &format!("; likewise {}", list_some(others, MOST_NAMED));
        }
        warnings.note(first, note);
    }
    Ok(())
}

/// By position. A file with flaws must not keep a whole copy of its rows from being read.
fn flaws_of_parquet(files: &[LogFile], contested: &[usize]) -> Result<HashMap<usize, Flaws>> {
    let dataset = files[contested[0]].dataset();
    let is_one_dataset =
        dataset.is_some() && contested.iter().all(|at| files[*at].dataset() == dataset);
    if is_one_dataset {
        // Its only rivals are the recorder's files, which come first anyway.
        return Ok(HashMap::new());
    }
    let parquet = contested.par_iter().filter(|position| files[**position].form != Form::Text);
    parquet.map(|&position| Ok((position, parquet_rows::flaws(&files[position])?))).collect()
}

/// From 1 up, in the order given. The parts of one dataset share a rank, and so do not compete.
fn ranks(datasets: impl Iterator<Item = Option<Dataset>>) -> Vec<usize> {
    let mut of_datasets = HashMap::new();
    let rank = |(next, dataset)| match dataset {
        Some(dataset) => *of_datasets.entry(dataset).or_insert(next),
        None => next,
    };
    (1..).zip(datasets).map(rank).collect()
}

/// What one file has rows of, and for when.
#[derive(Default)]
struct TimesInFile {
    periods: HashMap<RowSubject, Periods>,
    rows: i64,
    millis: i64,
}

impl TimesInFile {
    fn of(file: &LogFile, options: &Options) -> Result<Self> {
        let mut content = Self::default();
        let mut include = |row: AnyRow<'_>| {
            if let Some(period) = Period::of(row.place()) {
                content.periods.entry(RowSubject::of(row)).or_default().add(period);
                content.rows += 1;
                content.millis = content.millis.saturating_add(period.millis());
            }
        };
        let columns = ColumnSet::times().with_those(RowSubject::needs);
        reader::read_quietly(file, &options.hints, &columns, &mut include)?;
        Ok(content)
    }

    fn mean_row_seconds(&self) -> i64 {
        (self.millis / self.rows.max(1) + 500) / 1000
    }

    /// Adds its time, for the subjects that some file will look for.
    fn claim(&self, rank: usize, time: &mut RankedTime) {
        for (subject, periods) in &self.periods {
            for form in subject.forms() {
                let Some(ranks) = time.0.get_mut(&form) else { continue };
                match ranks.last_mut() {
                    Some((last, known)) if *last == rank => known.add_all(periods),
                    _ => ranks.push((rank, periods.clone())),
                }
            }
        }
    }

    /// Whether it keeps rows without a host, of a GPU that the recorder's files have too.
    fn adds_to_recorded_gpus(&self, place: &Outranked) -> bool {
        for (subject, periods) in &self.periods {
            let Some(form) = subject.search_form(place.is_another_tools) else { continue };
            if !subject.is_a_gpu_without_a_host() || !place.time.is_recorded(form) {
                continue;
            }
            for period in periods.iter() {
                let better = place.time.above(place.rank, form, period);
                if better.is_empty()
                    || better.millis_within(period) + SLACK_MILLIS < period.millis()
                {
                    return true;
                }
            }
        }
        false
    }

    fn loses_rows(&self, place: &Outranked) -> bool {
        self.periods.iter().any(|(subject, periods)| {
            let Some(subject) = subject.search_form(place.is_another_tools) else { return false };
            periods.iter().any(|period| {
                let better = place.time.above(place.rank, subject, period);
                match period.millis() {
                    0 => !better.is_empty(),
                    millis => better.millis_within(period) > SLACK_MILLIS.min(millis / 2),
                }
            })
        })
    }
}
