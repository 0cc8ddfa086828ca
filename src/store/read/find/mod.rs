//! Turns paths into the log files that have to be read.

mod duplicates;
mod hosts;
mod skip;
mod walk;

use std::fs;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Result, bail};
use rayon::prelude::*;

use super::survey::Survey;
use super::text::source;
use super::warning::Warnings;
use super::{LogFile, Options};

const FORMATS: &str = "gpulogd reads its own CSV files, the CSV of nvidia-smi --query-gpu and \
    --query-compute-apps, nvidia-smi dmon and pmon, and the CSV of nvml.py, plain or gzipped";

/// The files to read, earliest first, and those that the filter rules out.
pub fn files(
    paths: &[PathBuf],
    options: &Options,
    warnings: &Warnings,
) -> Result<(Vec<LogFile>, Vec<LogFile>)> {
    let (recorded, others) =
        walk::all(paths, warnings)?.into_iter().partition(|file| file.name.is_some());
    let (recorded, mut passed_over) = skip::recorded(recorded, &options.filter);
    let mut others = recognise(duplicates::remove(others)?, options, warnings)?;
    hosts::name(&mut others);
    let (mut files, outside) = skip::surveyed(others, &options.filter, warnings);
    files.extend(duplicates::remove(recorded)?);
    passed_over.extend(outside);
    if files.is_empty() && passed_over.is_empty() {
        let places: Vec<_> = paths.iter().map(|path| path.display().to_string()).collect();
        let skipped: String =
            warnings.all().iter().take(10).map(|warning| format!("\n{warning}")).collect();
        bail!("found no logs in {}; {FORMATS}{skipped}", places.join(", "));
    }
    files.iter_mut().filter(|file| file.spool.is_none()).for_each(|file| {
        let metadata =
            fs::metadata(&file.path).or_else(|_| fs::metadata(source::gzipped(&file.path)));
        file.size = metadata.map_or(0, |metadata| metadata.len());
    });
    files.sort_by(|a, b| (a.earliest, &a.name, &a.path).cmp(&(b.earliest, &b.name, &b.path)));
    Ok((files, passed_over))
}

/// Keeps the files whose content is a log.
fn recognise(files: Vec<LogFile>, options: &Options, warnings: &Warnings) -> Result<Vec<LogFile>> {
    if files.is_empty() {
        return Ok(files);
    }
    let surveys: Vec<_> = files.par_iter().map(|file| Survey::of(file, options)).collect();
    let mut logs = Vec::new();
    for (file, survey) in files.into_iter().zip(surveys) {
        let survey = survey?;
        if survey.tables.is_empty() {
            let why = survey.refusal.as_deref().unwrap_or("it is not a GPU log in a known format");
            if file.named {
                bail!("cannot read {}: {why}; {FORMATS}", file.path.display());
            }
            warnings.note(&file.path, format!("skipped: {why}"));
            continue;
        }
        let (tables, earliest) = (survey.tables.clone(), survey.earliest);
        logs.push(LogFile { tables, earliest, survey: Some(Arc::new(survey)), ..file });
    }
    Ok(logs)
}
