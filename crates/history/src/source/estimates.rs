//! What can be said of logs before their rows are used.

use super::file::Form;
use super::{LogFile, Logs, reader};
use crate::fold::ColumnSet;

impl Logs {
    /// Roughly how many rows the wanted tables have at least, going by the files' sizes.
    pub fn estimated_rows(&self, wanted: ColumnSet) -> u64 {
        const BYTES_PER_PLAIN_ROW: u64 = 300;
        const BYTES_PER_PACKED_ROW: u64 = 22;
        let rows = |file: &LogFile| match file.is_compressed() {
            true => file.size / BYTES_PER_PACKED_ROW,
            false => file.size / BYTES_PER_PLAIN_ROW,
        };
        self.holding(wanted).filter(|file| file.outranked.is_none()).map(rows).sum()
    }

    /// Whether no file to read has been resaved or is another tool's. It may read them all.
    pub fn are_as_recorded(&self) -> bool {
        let mut texts = self.files.iter().filter(|file| file.form == Form::Text);
        texts.all(|file| match (&file.survey, &file.sections) {
            (Some(survey), None) => survey.recipe.is_none(),
            _ => reader::survey(file, &self.options.hints).is_ok_and(|s| s.recipe.is_none()),
        })
    }

    /// Whether the range and the hosts leave most of the rows in the files to read.
    pub fn are_mostly_wanted(&self) -> bool {
        let filter = self.filter();
        let is_wanted = |file: &LogFile| {
            let mut ends = [file.earliest, file.latest].into_iter().flatten();
            ends.all(|end| filter.range.contains(Some(end)))
                && (filter.hosts.is_empty() || file.only_host().is_some())
        };
        let wanted: u64 = self.files.iter().filter(|file| is_wanted(file)).map(|it| it.size).sum();
        wanted * 2 > self.files.iter().map(|file| file.size).sum()
    }
}
