//! When the logs start and end, from as few files as will tell.

use std::cmp::Reverse;
use std::collections::HashSet;

use anyhow::Result;
use chrono::{DateTime, Utc};

use super::file::Form;
use super::{LogFile, Logs, find};
use crate::filter::Filter;
use crate::fold::ColumnSet;
use crate::source::import::Survey;
use model::rows::AnyRow;

/// At each end.
const MOST_READ: usize = 16;

impl Logs {
    /// From the first row to the last, whatever the filter.
    pub fn coverage(&self) -> Result<Option<(DateTime<Utc>, DateTime<Utc>)>> {
        let is_known_by_its_day = |file: &&LogFile| {
            matches!(file.form, Form::UnlistedDay | Form::Parquet { is_span_exact: false, .. })
        };
        let (by_day, others): (Vec<_>, Vec<_>) = self.all_files().partition(is_known_by_its_day);
        let mut span = Survey::default();
        others.iter().for_each(|file| span.include(file.earliest, file.latest));
        let mut to_read = self.of_first_and_last_days(by_day)?;
        to_read.extend(others.iter().copied().filter(|file| file.is_sampled()).cloned());
        to_read.extend(last_of_each_host(others).cloned());
        for file in &to_read {
            let mut widen = |row: AnyRow<'_>| span.include_row(row);
            self.reader().read(file, &ColumnSet::times(), &Filter::default(), &mut widen)?;
        }
        Ok(span.earliest.zip(span.latest))
    }

    fn of_first_and_last_days(&self, mut files: Vec<&LogFile>) -> Result<Vec<LogFile>> {
        let middle = |file: &LogFile| Some(file.earliest? + (file.latest? - file.earliest?) / 2);
        files.sort_by_key(|file| (middle(file), file.tables.clone()));
        let days: Vec<_> = files.chunk_by(|a, b| middle(a) == middle(b)).collect();
        let mut at_the_ends = Vec::new();
        for day in days.first().into_iter().chain(days.last()) {
            let listed = find::listed(day.iter().copied().take(MOST_READ), &self.options)?;
            at_the_ends.extend(listed.into_iter().take(MOST_READ));
        }
        Ok(at_the_ends)
    }
}

/// The recorder's name for a file only tells when it starts.
fn last_of_each_host(mut files: Vec<&LogFile>) -> impl Iterator<Item = &LogFile> {
    files.retain(|file| file.name.is_some());
    files.sort_by_key(|file| (file.tables.clone(), Reverse(file.earliest)));
    let mut hosts = HashSet::new();
    files.into_iter().filter(move |file| hosts.insert(&file.host)).take(MOST_READ)
}
