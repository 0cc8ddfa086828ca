//! Finds out the table, the times and the host of Parquet files, opening as few as it can.

use std::collections::{HashMap, HashSet};

use anyhow::Result;
use chrono::{DateTime, NaiveDate, NaiveTime, TimeDelta, Utc};
use rayon::prelude::*;

use crate::filter::Filter;
use crate::source::ColumnSet;
use crate::source::file::{Form, LogFile};
use crate::source::parquet::ParquetFile;
use crate::source::parquet::paths::{self, TreeFile};
use crate::source::warning::Warnings;
use crate::source::{Decoder, parquet};
use model::block::Block;
use model::periods::Period;
use model::rows::Table;

type Span = (DateTime<Utc>, DateTime<Utc>);

/// Keeps the files that are logs. Those of a tree that `export` wrote are known by their paths.
pub fn parquet(files: Vec<LogFile>, filter: &Filter, warnings: &Warnings) -> Result<Vec<LogFile>> {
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
    (first - TimeDelta::days(1), last + TimeDelta::days(1))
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
    let mut by_name: HashMap<&str, Vec<_>> = HashMap::new();
    for (file, place) in files.iter().zip(places) {
        if let Some(place) = place {
            by_name.entry(&place.host).or_default().push((file, place));
        }
    }
    let host_if_true = |(name, mut files): (&'a str, Vec<(&LogFile, &TreeFile)>)| {
        files.sort_by_key(|(_, place)| !filter.range.contains(Some(starts_on(place.day).0)));
        let verdict = files.iter().find_map(|(file, place)| fits_its_path(file, place));
        // If none opens and their rows are wanted, reading them will say what is wrong.
        let is_true = verdict.unwrap_or_else(|| paths::dataset_of_part(&files[0].0.path).is_none());
        is_true.then_some(name)
    };
    by_name.into_par_iter().filter_map(host_if_true).collect()
}

/// `None` if it cannot be opened.
fn fits_its_path(file: &LogFile, place: &TreeFile) -> Option<bool> {
    let parquet = parquet::open(file, &Warnings::default()).ok()??;
    Some(
        parquet.table == place.table
            && parquet.only_host() == Some(&place.host)
            && parquet.span().is_some_and(|(first, _)| first.date_naive() == place.day),
    )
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
    let Some(parquet) = parquet::open(&file, warnings)? else { return Ok(None) };
    file.tables = vec![parquet.table];
    file.host = parquet.only_host().unwrap_or_default().to_owned();
    // Spark's footers say nothing of times.
    let of_its_day =
        || paths::day_of(&file.path).map(around).filter(|day| starts_in(&parquet, *day));
    let (span, is_span_exact) = if let Some(span) = parquet.span() {
        (Some(span), true)
    } else if let Some(day) = of_its_day() {
        (Some(day), false)
    } else {
        (span_of_rows(&file)?, true)
    };
    (file.earliest, file.latest) = span.unzip();
    // Two exports may overlap, whatever their names.
    let dataset = if parquet.is_our_export() { None } else { paths::dataset_of_part(&file.path) };
    file.form = Form::Parquet { dataset, is_span_exact };
    Ok(Some(file))
}

/// A directory may be named after the day of a backup, and not of the rows.
fn starts_in(parquet: &ParquetFile, (first, last): Span) -> bool {
    parquet.first_start().is_none_or(|start| (first..=last).contains(&start))
}

fn span_of_rows(file: &LogFile) -> Result<Option<Span>> {
    let (hints, filter, warnings, progress) = &Default::default();
    let span = |block: Block| Ok(block.rows().filter_map(|it| it.period()).reduce(Period::joined));
    let spans = Decoder { hints, filter, warnings, progress }.read(
        file,
        &ColumnSet::of(&Table::ALL),
        &span,
    )?;
    let Some(span) = spans.kept.into_iter().flatten().reduce(Period::joined) else {
        return Ok(None);
    };
    Ok(DateTime::from_timestamp_millis(span.start).zip(DateTime::from_timestamp_millis(span.end)))
}
