//! Cuts files that would keep one core busy long after the others are done.

use std::borrow::Cow;
use std::cmp::Reverse;
use std::sync::Arc;

use anyhow::Result;

use super::file::{Form, LogFile, Part};
use super::warning::Warnings;
use super::{parquet_rows, sections};

/// The files, or parts of them, the largest first so that the small ones fill the gaps at the end.
pub fn among<'a>(
    workers: usize,
    files: Vec<&'a LogFile>,
    warnings: &Warnings,
) -> Result<Vec<Cow<'a, LogFile>>> {
    let fair_share = files.iter().map(|file| file.size).sum::<u64>() / workers as u64;
    let mut shares = Vec::with_capacity(files.len());
    for file in files {
        let is_too_large = workers > 1 && file.size > fair_share / 2;
        match if is_too_large || file.is_sampled() { parts(file, warnings)? } else { None } {
            Some(parts) => shares.extend(parts.into_iter().map(Cow::Owned)),
            None => shares.push(Cow::Borrowed(file)),
        }
    }
    shares.sort_by_key(|share| Reverse(share.size));
    Ok(shares)
}

fn parts(file: &LogFile, warnings: &Warnings) -> Result<Option<Vec<LogFile>>> {
    match file.form {
        Form::Text => lines(file),
        Form::Parquet { .. } => row_groups(file, warnings),
        Form::UnlistedDay => Ok(None),
    }
}

fn row_groups(file: &LogFile, warnings: &Warnings) -> Result<Option<Vec<LogFile>>> {
    let Some(parquet) = parquet_rows::open(file, warnings)?.map(Arc::new) else { return Ok(None) };
    let part = |group| LogFile {
        size: parquet.size_of(group),
        part: Part::RowGroup(Arc::clone(&parquet), group),
        ..file.clone()
    };
    Ok(Some((0..parquet.row_groups()).map(part).collect()))
}

fn lines(file: &LogFile) -> Result<Option<Vec<LogFile>>> {
    if file.size < sections::LEAST_BYTES {
        return Ok(None);
    }
    // Held open, since it may be gzipped before every section has been read.
    let Some(opened) = file.open()? else { return Ok(None) };
    let sections = match (&file.sections, &file.survey) {
        (Some(sections), _) => sections.to_vec(),
        (None, Some(_)) => return Ok(None),
        (None, None) => match sections::scan(&opened) {
            Some((_, sections)) => sections,
            None => return Ok(None),
        },
    };
    let part = |section: sections::Section| LogFile {
        size: section.bytes.end.min(file.size).saturating_sub(section.bytes.start),
        part: Part::Lines(Arc::clone(&opened), section),
        ..file.clone()
    };
    Ok(Some(sections.into_iter().map(part).collect()))
}
