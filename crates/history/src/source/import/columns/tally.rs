//! Finds the columns that do not hold what their names say, so that they cost only themselves.

use super::meaning::{Meaning, Origin};
use super::vocabulary::Content;
use crate::source::import::cell;
use crate::source::import::series::contradictions::Misnamed;
use crate::source::import::series::observation::Measure;
use crate::source::import::text::header::squash;

/// More than any log has. Further columns share the last tally, and are never left out.
const MOST_COLUMNS: usize = 1024;

/// A column that is not read, though its name is known.
#[derive(Clone, Debug)]
pub struct LeftOut {
    name: String,
    pub note: String,
}

/// How often each column of a file could be read.
#[derive(Default)]
pub struct Tallies {
    columns: Vec<ColumnTally>,
    left_out: Vec<LeftOut>,
    /// Whether some line had too many or too few cells.
    pub has_miscounts: bool,
}

struct ColumnTally {
    name: String,
    meaning: Meaning,
    good: u64,
    bad: u64,
    first_bad: String,
}

impl Tallies {
    pub fn new(left_out: Vec<LeftOut>) -> Self {
        Self { left_out, ..Self::default() }
    }

    pub fn leaves_out(&self, name: &str) -> bool {
        self.left_out.iter().any(|column| column.name == name)
    }

    /// The number under which a column is counted.
    pub fn number_of(&mut self, name: &str, meaning: Meaning) -> usize {
        let is_same = |tally: &ColumnTally| tally.name == name && tally.meaning == meaning;
        let number = self.columns.iter().position(is_same).unwrap_or(self.columns.len());
        if number == self.columns.len() && number < MOST_COLUMNS {
            let (name, first_bad) = (name.to_owned(), String::new());
            self.columns.push(ColumnTally { name, meaning, good: 0, bad: 0, first_bad });
        }
        number
    }

    pub fn count_good(&mut self, number: usize) {
        if let Some(tally) = self.columns.get_mut(number) {
            tally.good += 1;
        }
    }

    pub fn count_bad(&mut self, number: usize, cell: &str) {
        let Some(tally) = self.columns.get_mut(number) else { return };
        if tally.bad == 0 {
            tally.first_bad = cell::flaw("it", cell);
        }
        tally.bad += 1;
    }

    /// The columns that cannot be read, and those that the other readings contradict.
    pub fn to_leave_out(&self, misnamed: &[Misnamed]) -> Vec<LeftOut> {
        let used = || self.columns.iter().filter(|tally| tally.good + tally.bad > 0);
        // With no reading left, it is the header or `--columns` that is wrong.
        if !used().any(|tally| tally.meaning.content.is_reading() && !tally.is_bad()) {
            return Vec::new();
        }
        let mut left_out = Vec::new();
        for tally in used() {
            let reason = match misnamed.iter().find(|misnamed| tally.is(**misnamed)) {
                Some(misnamed) => misnamed.reason(),
                None if tally.is_bad() => &tally.first_bad,
                None => continue,
            };
            let note = format!("ignored the column {}, since {reason}", tally.name);
            left_out.push(LeftOut { name: tally.name.clone(), note });
        }
        left_out
    }
}

impl ColumnTally {
    /// A few bad cells are damage, and cost their rows. Without its index or PID a row would pass
    /// for another's, so those columns are given up less readily.
    fn is_bad(&self) -> bool {
        let is_often_bad = self.bad >= 3 && self.bad * 9 >= self.good;
        let names_the_row = matches!(self.meaning.content, Content::Gpu | Content::Pid);
        self.bad > self.good || is_often_bad && !names_the_row
    }

    fn is(&self, misnamed: Misnamed) -> bool {
        match misnamed {
            Misnamed::Index => {
                let name = squash(&self.name);
                self.meaning.content == Content::Gpu
                    && !name.contains("uuid")
                    && !name.contains("bus")
            }
            Misnamed::Power => self.meaning.content == Content::Value(Measure::Power),
            // NVIDIA's own names mean what they say, whatever the coincidence.
            Misnamed::MemoryShare(measure) => {
                self.meaning.content == Content::Value(measure)
                    && self.meaning.origin != Origin::Nvidia
            }
        }
    }
}
