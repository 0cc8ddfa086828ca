//! Turns paths into the log files that have to be read.
//!
//! 1. `walk` lists the files.
//! 2. Each gets its tables, host and times: from the recorder's name for it (`misnamed` checks
//!    that), from `identify` if it is Parquet, and otherwise from its first lines or a survey.
//! 3. `skip` sets aside those that the filter rules out, and `duplicates` drops second copies.

mod duplicates;
mod hosts;
mod identify;
mod misnamed;
mod skip;
mod walk;

use std::fs;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Result, bail};
use rayon::prelude::*;

use super::file::{Form, LogFile};
use super::parquet::UNKNOWN_TABLE;
use super::warning::Warnings;
use super::{HOW_TO_START, decode, open, parquet, recorded};
use crate::filter::Filter;
use crate::source::Options;
use crate::source::import::{self, Hints, KNOWN_FORMATS, Refusal};

/// The files to read, earliest first, and those that the filter rules out.
pub fn files(
    paths: &[PathBuf],
    options: &Options,
    warnings: &Warnings,
) -> Result<(Vec<LogFile>, Vec<LogFile>)> {
    let mut found = walk::all(paths, options, warnings)?;
    let unlisted: Vec<_> = found.extract_if(.., |file| file.is_unlisted()).collect();
    let archive = found.extract_if(.., is_parquet).collect();
    let archive = identify::parquet(archive, &options.filter, warnings)?;
    let (archive, other_days_and_hosts) = skip::parquet(archive, &options.filter);
    misnamed::forget_wrong_hosts(&mut found);
    let (recorded, others): (_, Vec<_>) = found.into_iter().partition(|file| file.name.is_some());
    let (recorded, mut passed_over) = skip::recorded(recorded, &options.filter);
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
        bail!("found no logs in {}; {KNOWN_FORMATS}; {HOW_TO_START}{skipped}", places.join(", "));
    }
    Ok((measured(files), passed_over))
}

/// With their sizes, earliest first.
fn measured(mut files: Vec<LogFile>) -> Vec<LogFile> {
    for file in files.iter_mut().filter(|file| file.size == 0) {
        let metadata =
            fs::metadata(&file.path).or_else(|_| fs::metadata(open::gzipped(&file.path)));
        file.size = metadata.map_or(0, |metadata| metadata.len());
    }
    files.sort_by(|a, b| (a.earliest, &a.name, &a.path).cmp(&(b.earliest, &b.name, &b.path)));
    files
}

/// Splits files that have been found into those that a narrower filter needs, and the rest.
pub fn narrowed(mut files: Vec<LogFile>, filter: &Filter) -> (Vec<LogFile>, Vec<LogFile>) {
    let recorded = files.extract_if(.., |file| file.name.is_some()).collect();
    let archive = files.extract_if(.., |file| file.is_parquet()).collect();
    let (mut needed, mut passed_over) = skip::recorded(recorded, filter);
    let (archive, outside) = skip::parquet(archive, filter);
    needed.extend(archive.into_iter().chain(files));
    passed_over.extend(outside);
    (measured(needed), passed_over)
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

/// By its name or else its first bytes, since it may have come through a pipe.
fn is_parquet(file: &mut LogFile) -> bool {
    if file.form == Form::Text
        && file.name.is_none()
        && let Ok(Some(opened)) = file.open()
        && parquet::has_magic(&opened)
    {
        file.form = Form::UNOPENED_PARQUET;
    }
    file.is_parquet()
}

/// With the tables and times that its content shows.
fn examined(mut file: LogFile, hints: &Hints) -> Result<LogFile> {
    if let Some(table) = recorded::table_of_start(&file.head()?) {
        file.tables = vec![table];
    } else if decode::is_as_recorded(&file)? {
        file.tables = file.learned_tables().to_vec();
    } else {
        let survey = import::survey(&file, hints)?;
        file.tables.clone_from(&survey.tables);
        (file.earliest, file.latest) = (survey.earliest, survey.latest);
        file.survey = Some(Arc::new(survey));
    }
    Ok(file)
}

/// Keeps the files whose content is a log.
fn recognise(files: Vec<LogFile>, options: &Options, warnings: &Warnings) -> Result<Vec<LogFile>> {
    if files.is_empty() {
        return Ok(files);
    }
    let files: Vec<_> = files.into_par_iter().map(|file| examined(file, &options.hints)).collect();
    let (mut logs, mut of_unknown_tables) = (Vec::new(), Vec::new());
    for file in files {
        let file = file?;
        match file.survey.as_ref().and_then(|survey| survey.refusal.as_ref()) {
            None => logs.push(file),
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
