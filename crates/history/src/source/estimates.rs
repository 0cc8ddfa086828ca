//! What can be said of logs before their rows are used.

use chrono::{DateTime, Utc};

use super::file::Form;
use super::{LogFile, Logs, decode, find, open};
use crate::filter::Filter;
use crate::frames::Extent;
use crate::source::ColumnSet;
use anyhow::Result;
use model::rows::Table;
use std::cmp::Reverse;
use std::collections::HashSet;

impl Logs {
    /// Roughly how many rows the wanted tables have at least, going by the files' sizes.
    pub fn estimated_rows(&self, wanted: ColumnSet) -> u64 {
        const BYTES_PER_PLAIN_ROW: u64 = 300;
        const BYTES_PER_PACKED_ROW: u64 = 22;
        let rows = |file: &LogFile| match file.is_parquet() || open::is_gz(&file.path) {
            true => file.size / BYTES_PER_PACKED_ROW,
            false => file.size / BYTES_PER_PLAIN_ROW,
        };
        self.holding(wanted).map(rows).sum()
    }

    /// Whether no file to read has been resaved or is another tool's. It may read them all.
    pub fn are_as_recorded(&self) -> bool {
        let mut texts = self.files.iter().filter(|file| !file.is_parquet());
        texts.all(|file| file.survey.is_none() && decode::is_as_recorded(file).unwrap_or(false))
    }

    /// Whether the range and the hosts leave most of the rows in the files to read.
    pub fn are_mostly_wanted(&self) -> bool {
        let filter = self.filter();
        let is_wanted = |file: &LogFile| {
            let mut ends = [file.earliest, file.latest].into_iter().flatten();
            ends.all(|end| filter.range.contains(Some(end)))
                && (filter.range.is_all() || !file.is_export())
                && (filter.hosts.is_empty() || file.only_host().is_some())
        };
        let wanted: u64 = self.files.iter().filter(|file| is_wanted(file)).map(|it| it.size).sum();
        wanted * 2 > self.files.iter().map(|file| file.size).sum()
    }

    /// From the first row to the last, whatever the filter, from as few files as will tell.
    pub fn first_and_last(&self) -> Result<Option<(DateTime<Utc>, DateTime<Utc>)>> {
        let is_known_by_its_day = |file: &&LogFile| {
            matches!(file.form, Form::UnlistedDay | Form::Parquet { is_span_exact: false, .. })
        };
        let (by_day, others): (Vec<_>, Vec<_>) = self.all_files().partition(is_known_by_its_day);
        let mut times: Vec<_> = others.iter().flat_map(|it| [it.earliest, it.latest]).collect();
        let mut to_read = self.of_first_and_last_days(by_day)?;
        to_read.extend(others.iter().copied().filter(|file| file.is_export()).cloned());
        to_read.extend(last_of_each_host(others).cloned());
        let extent = self.subset(to_read, Filter::default()).fold(|| Extent::of(&Table::ALL))?;
        let ends = extent.span().into_iter().flat_map(|span| [span.start, span.end]);
        times.extend(ends.map(DateTime::from_timestamp_millis));
        let known = || times.iter().flatten().copied();
        Ok(known().min().zip(known().max()))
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

/// At each end of the logs.
const MOST_READ: usize = 16;

/// The recorder's name for a file only tells when it starts.
fn last_of_each_host(mut files: Vec<&LogFile>) -> impl Iterator<Item = &LogFile> {
    files.retain(|file| file.name.is_some());
    files.sort_by_key(|file| (file.tables.clone(), Reverse(file.earliest)));
    let mut hosts = HashSet::new();
    files.into_iter().filter(move |file| hosts.insert(&file.host)).take(MOST_READ)
}
