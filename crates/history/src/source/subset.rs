//! Logs that have been found, under another filter.

use std::mem;
use std::sync::atomic::AtomicU64;

use anyhow::Result;

use super::warning::Warnings;
use super::{LogFile, Logs, Options, find};
use crate::filter::Filter;
use model::range::Range;
use model::rows::Table;

impl Logs {
    /// Some of the files, under another filter. What is amiss in them is not added to the warnings.
    pub fn subset<'a>(&self, files: impl IntoIterator<Item = &'a LogFile>, filter: Filter) -> Self {
        Self {
            files: files.into_iter().cloned().collect(),
            passed_over: Vec::new(),
            options: Options { filter, ..self.options.clone() },
            warnings: Warnings::default(),
            bytes_read: AtomicU64::new(0),
            sampled_from: None,
        }
    }

    /// The files of a table that may have rows in `range`, even if the filter rules them out.
    pub fn files_of(&self, table: Table, range: Range) -> Result<Vec<LogFile>> {
        let is_needed = |file: &&LogFile| match (file.earliest, file.latest) {
            _ if !file.tables.contains(&table) => false,
            (Some(first), Some(last)) => range.meets(first, last),
            _ => true,
        };
        find::listed(self.all_files().filter(is_needed), &self.options)
    }

    /// One table under a filter that may reach beyond the present one.
    pub fn widened(&self, table: Table, filter: Filter) -> Result<Self> {
        let files = self.files_of(table, filter.range)?;
        let mut logs = self.subset(&files, filter.clone());
        logs.narrow(filter);
        find::rank::apply(&mut logs.files, &logs.passed_over, &logs.options, &logs.warnings)?;
        Ok(logs)
    }

    /// From here on, reads under a filter whose range and hosts lie within the present one's.
    pub fn narrow(&mut self, filter: Filter) {
        let (needed, passed_over) = find::narrowed(mem::take(&mut self.files), &filter);
        self.files = needed;
        self.passed_over.extend(passed_over);
        self.options.filter = filter;
    }

    /// Those that the range and the hosts do not rule out.
    pub fn files_to_read(&self) -> &[LogFile] {
        &self.files
    }

    /// The files were chosen by the range and the hosts, so those must stay as they are.
    pub fn filter_mut(&mut self) -> &mut Filter {
        &mut self.options.filter
    }
}
