//! Finds out the table, the times and the host of Parquet files, opening as few as it can.

use std::collections::{HashMap, HashSet};
use std::sync::atomic::AtomicU64;

use anyhow::{Result, bail};
use chrono::{DateTime, Days, NaiveDate, NaiveTime, TimeDelta, Utc};
use rayon::prelude::*;

use crate::import::{Hints, Survey};
use crate::model::filter::Filter;
use crate::model::fold::ColumnSet;
use crate::model::rows::AnyRow;
use crate::store::read::archive;
use crate::store::read::file::{Form, LogFile};
use crate::store::read::parquet::layout::{self, TreeFile};
use crate::store::read::parquet::{ParquetFile, Unusable};
use crate::store::read::reader::FileReader;
use crate::store::read::warning::Warnings;

type Span = (DateTime<Utc>, DateTime<Utc>);

/// Keeps the files that are logs. Those of a tree that `export` wrote are known by their paths.
pub fn identify(files: Vec<LogFile>, filter: &Filter, warnings: &Warnings) -> Result<Vec<LogFile>> {
    let places: Vec<_> = files.iter().map(|file| TreeFile::at(&file.path)).collect();
    let hosts = true_hosts(&files, &places, filter);
    let (mut logs, mut unknown) = (Vec::new(), Vec::new());
    for (file, place) in files.into_iter().zip(&places) {
        match place {
            Some(place) if !file.named && hosts.contains(place.host.as_str()) => {
                logs.push(by_path(file, place))
            }
            _ => unknown.push(file),
        }
    }
    let opened = unknown.into_par_iter().map(|file| by_footer(file, warnings));
    logs.extend(opened.collect::<Result<Vec<_>>>()?.into_iter().flatten());
    Ok(logs)
}

/// Where the rows under `date=<day>` start, in whichever time zone the day was taken.
pub fn around(day: NaiveDate) -> Span {
    let (first, last) = starts_on(day);
    (
        first.checked_sub_days(Days::new(1)).unwrap_or(first),
        last.checked_add_days(Days::new(1)).unwrap_or(last),
    )
}

fn starts_on(day: NaiveDate) -> Span {
    let midnight = day.and_time(NaiveTime::MIN).and_utc();
    (midnight, midnight + (TimeDelta::days(1) - TimeDelta::microseconds(1)))
}

/// The files' names that are hosts' names, going by one file of each.
fn true_hosts<'a>(
    files: &[LogFile],
    places: &'a [Option<TreeFile>],
    filter: &Filter,
) -> HashSet<&'a str> {
    let is_in_range = |place: &TreeFile| filter.range.contains(Some(starts_on(place.day).0));
    let mut samples: HashMap<&str, (&LogFile, &TreeFile)> = HashMap::new();
    for (file, place) in files.iter().zip(places) {
        let Some(place) = place else { continue };
        let sample = samples.entry(&place.host).or_insert((file, place));
        if !is_in_range(sample.1) && is_in_range(place) {
            *sample = (file, place);
        }
    }
    let fitting = samples.into_par_iter().filter(|(_, (file, place))| fits_its_path(file, place));
    fitting.map(|(host, _)| host).collect()
}

fn fits_its_path(file: &LogFile, place: &TreeFile) -> bool {
    let Ok(Some(parquet)) = archive::open(file, &Warnings::default()) else {
        // If its rows are wanted, reading them will say what is wrong.
        return layout::dataset_of_part(&file.path).is_none();
    };
    parquet.table == place.table
        && parquet.only_host() == Some(&place.host)
        && parquet.span().is_some_and(|(first, _)| first.date_naive() == place.day)
}

fn by_path(file: LogFile, place: &TreeFile) -> LogFile {
    let (first, last) = starts_on(place.day);
    LogFile {
        tables: vec![place.table],
        earliest: Some(first),
        latest: Some(last),
        host: place.host.clone(),
        form: Form::Parquet { dataset: Some(place.dataset), is_span_exact: false },
        ..file
    }
}

fn by_footer(mut file: LogFile, warnings: &Warnings) -> Result<Option<LogFile>> {
    let Some(parquet) = archive::open(&file, warnings)? else {
        refuse_if_named(&file)?;
        return Ok(None);
    };
    file.tables = vec![parquet.table];
    file.host = parquet.only_host().unwrap_or_default().to_owned();
    // Spark's footers say nothing of times.
    let (span, is_span_exact) = match (parquet.span(), layout::day_of(&file.path)) {
        (Some(span), _) => (Some(span), true),
        (None, Some(day)) => (Some(around(day)), false),
        (None, None) => (span_of_rows(&file)?, true),
    };
    (file.earliest, file.latest) = span.unzip();
    file.form = Form::Parquet { dataset: layout::dataset_of_part(&file.path), is_span_exact };
    Ok(Some(file))
}

fn refuse_if_named(file: &LogFile) -> Result<()> {
    if file.named
        && let Some(opened) = file.open()?
        && let Err(Unusable::NotALog(why)) = ParquetFile::open(opened, &file.path)
    {
        bail!("cannot read {}: {why}; Parquet must come from gpulogd export", file.path.display());
    }
    Ok(())
}

fn span_of_rows(file: &LogFile) -> Result<Option<Span>> {
    // Damage is for the reading that uses the rows to report.
    let (warnings, progress) = (&Warnings::default(), &AtomicU64::new(0));
    let reader = FileReader { hints: &Hints::default(), warnings, progress };
    let mut survey = Survey::default();
    let mut widen = |row: AnyRow<'_>| survey.include(row.place().start, row.place().end);
    reader.read(file, &ColumnSet::times(), &Filter::default(), &mut widen)?;
    Ok(survey.earliest.zip(survey.latest))
}
