//! Turns paths into the log files that have to be read.
//!
//! 1. `walk` lists the files.
//! 2. Each gets its tables, host and times: from the recorder's name for it (`misnamed` checks
//!    that), from `identify` if it is Parquet, and otherwise from a survey of its text.
//! 3. `skip` sets aside those that the filter rules out, and `duplicates` drops second copies.
//! 4. `rivals` finds those that share time, and `rank` says whose rows count.

mod duplicates;
mod hosts;
mod identify;
mod misnamed;
pub mod rank;
mod rivals;
mod skip;
mod walk;

use std::collections::HashSet;
use std::fs;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Result, bail};
use rayon::prelude::*;

use super::file::{Form, LogFile};
use super::options::Options;
use super::parquet_rows::UNKNOWN_TABLE;
use super::warning::Warnings;
use super::{open, parquet, reader, samples, sections};
use crate::filter::Filter;
use crate::source::import::{Hints, KNOWN_FORMATS, Refusal, Survey};
use model::rows::Table;

/// The files to read, earliest first, and those that the filter rules out.
pub fn files(
    paths: &[PathBuf],
    options: &Options,
    warnings: &Warnings,
) -> Result<(Vec<LogFile>, Vec<LogFile>)> {
    let mut found = walk::all(paths, options, warnings)?;
    if options.may_sample && options.filter.range.is_all() {
        sample_if_alone(&mut found)?;
    }
    let unlisted: Vec<_> = found.extract_if(.., |file| file.is_unlisted()).collect();
    let archive = found.extract_if(.., is_parquet).collect();
    let archive = identify::parquet(archive, &options.filter, warnings)?;
    let (archive, other_days_and_hosts) = skip::parquet(archive, &options.filter);
    misnamed::forget_wrong_hosts(&mut found);
    let (recorded, mut others): (_, Vec<_>) =
        found.into_iter().partition(|file| file.name.is_some());
    let (mut recorded, mut passed_over) = skip::recorded(recorded, &options.filter);
    // Only now, so that a narrow range opens few files.
    misnamed::forget_wrong_times(&mut recorded);
    others.extend(recorded.extract_if(.., |file| file.name.is_none()));
    let mut others = recognise(duplicates::remove(others)?, options, warnings)?;
    hosts::name(&mut others);
    let (mut files, outside) = skip::surveyed(others, &options.filter, warnings);
    files.extend(duplicates::remove(recorded)?);
    files.extend(duplicates::remove_links(archive));
    passed_over.extend([outside, other_days_and_hosts, unlisted].into_iter().flatten());
    if files.is_empty() && passed_over.is_empty() {
        let places: Vec<_> = paths.iter().map(|path| path.display().to_string()).collect();
        let skipped: String =
            warnings.all().iter().take(10).map(|warning| format!("\n{warning}")).collect();
        if options.output.as_ref().is_some_and(|output| paths.contains(output)) {
            bail!(
                "found no logs but the output itself, which is never read: give -o another place"
            );
        }
        bail!("found no logs in {}; {KNOWN_FORMATS}{skipped}", places.join(", "));
    }
    files.iter_mut().filter(|file| file.spool.is_none()).for_each(|file| {
        let metadata =
            fs::metadata(&file.path).or_else(|_| fs::metadata(open::gzipped(&file.path)));
        file.size = metadata.map_or(0, |metadata| metadata.len());
    });
    files.sort_by(|a, b| (a.earliest, &a.name, &a.path).cmp(&(b.earliest, &b.name, &b.path)));
    rank::apply(&mut files, &passed_over, options, warnings)?;
    Ok((files, passed_over))
}

/// Splits files that have been found into those that a narrower filter needs, and the rest.
pub fn narrowed(mut files: Vec<LogFile>, filter: &Filter) -> (Vec<LogFile>, Vec<LogFile>) {
    let recorded = files.extract_if(.., |file| file.name.is_some()).collect();
    let archive = files.extract_if(.., |file| file.form != Form::Text).collect();
    let (mut needed, mut passed_over) = skip::recorded(recorded, filter);
    let (archive, outside) = skip::parquet(archive, filter);
    needed.extend(archive.into_iter().chain(files));
    passed_over.extend(outside);
    (needed, passed_over)
}

/// The files, with each day that was not listed replaced by the Parquet in it.
pub fn listed<'a>(
    files: impl Iterator<Item = &'a LogFile>,
    options: &Options,
) -> Result<Vec<LogFile>> {
    let (days, mut files): (Vec<_>, _) = files.cloned().partition(LogFile::is_unlisted);
    let days: Vec<_> = days.into_iter().map(|day| day.path).collect();
    // They are outside the range, so what is amiss in them is of no concern.
    let unheard = Warnings::default();
    let mut found = walk::all(&days, options, &unheard)?;
    found.retain(|file| file.form == Form::UNOPENED_PARQUET);
    files.extend(identify::parquet(found, &options.filter, &unheard)?);
    Ok(files)
}

/// Samples say too little of a file's times to rank it, so they do only where no two files can have
/// the same table. A pipe could not be read a second time.
fn sample_if_alone(files: &mut [LogFile]) -> Result<()> {
    let is_plain_file = |file: &LogFile| file.form == Form::Text && file.spool.is_none();
    if files.len() > Table::COUNT || !files.iter().all(is_plain_file) {
        return Ok(());
    }
    let (mut sampled, mut tables) = (Vec::new(), HashSet::new());
    for file in &*files {
        let scanned = file.open()?.and_then(|opened| samples::scan(&opened));
        let own = match &scanned {
            Some((survey, _)) if file.name.is_none() || survey.tables == file.tables => {
                &survey.tables
            }
            None if file.name.is_some() => &file.tables,
            _ => return Ok(()),
        };
        if !own.iter().all(|table| tables.insert(*table)) {
            return Ok(());
        }
        sampled.push(scanned);
    }
    for (file, scanned) in files.iter_mut().zip(sampled) {
        let Some((survey, sections)) = scanned else { continue };
        file.sections = Some(sections.into());
        if file.name.is_none() {
            file.survey = Some(Arc::new(survey));
        }
    }
    Ok(())
}

/// By its name or else its first bytes, since it may have come through a pipe.
fn is_parquet(file: &mut LogFile) -> bool {
    if file.form == Form::Text
        && file.name.is_none()
        && let Ok(Some(opened)) = file.open()
        && parquet::has_magic(&opened)
    {
        file.form = Form::UNOPENED_PARQUET;
    }
    file.form != Form::Text
}

fn survey(file: &mut LogFile, hints: &Hints) -> Result<Survey> {
    if let Some(sampled) = &file.survey {
        return Ok(Survey::clone(sampled));
    }
    let Some((survey, sections)) = file.open()?.and_then(|opened| sections::scan(&opened)) else {
        return reader::survey(file, hints);
    };
    file.sections = Some(sections.into());
    Ok(survey)
}

/// Keeps the files whose content is a log.
fn recognise(
    mut files: Vec<LogFile>,
    options: &Options,
    warnings: &Warnings,
) -> Result<Vec<LogFile>> {
    if files.is_empty() {
        return Ok(files);
    }
    let surveys: Vec<_> = files.par_iter_mut().map(|file| survey(file, &options.hints)).collect();
    let (mut logs, mut of_unknown_tables) = (Vec::new(), Vec::new());
    for (file, survey) in files.into_iter().zip(surveys) {
        let survey = survey?;
        match &survey.refusal {
            None => {
                let Survey { tables, earliest, latest, .. } = survey.clone();
                logs.push(LogFile {
                    tables,
                    earliest,
                    latest,
                    survey: Some(Arc::new(survey)),
                    ..file
                });
            }
            // Even by name, since a shell's `*.csv` names them all.
            Some(Refusal::UnknownTable) => of_unknown_tables.push(file.path),
            Some(Refusal::Because(why)) if file.named => {
                bail!("cannot read {}: {why}; {KNOWN_FORMATS}", file.path.display());
            }
            Some(Refusal::Because(why)) => warnings.note(&file.path, format!("skipped: {why}")),
        }
    }
    if let [first, others @ ..] = &of_unknown_tables[..] {
        let more =
            if others.is_empty() { String::new() } else { format!(" with {} more", others.len()) };
        warnings.note(first, format!("skipped{more}: {UNKNOWN_TABLE}"));
    }
    Ok(logs)
}
