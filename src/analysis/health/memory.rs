//! The rules on a GPU's memory.

use super::verdict::{Growth, Verdict};
use model::event::problem::Problem;
use model::health::{RemappedRows, RetiredPages};

/// The table of retired pages has room for 64.
const TOO_MANY_PAGES: u64 = 63;

#[derive(Default)]
pub struct MemoryRules {
    rows: Growth,
    pages: Growth,
}

impl MemoryRules {
    pub fn rows(&mut self, rows: RemappedRows) -> Verdict {
        let has_grown = rows.uncorrectable.is_some_and(|total| self.rows.has_grown(total));
        if rows.has_failed == Some(true) {
            Verdict::Found(Problem::RemapFailed)
        } else if rows.is_pending == Some(true) {
            Verdict::Found(Problem::RemapPending)
        } else if has_grown && let Some(total) = rows.uncorrectable {
            Verdict::Found(Problem::RowsRemapped { total })
        } else if rows.has_failed.is_some() && rows.is_pending.is_some() {
            Verdict::Sound
        } else {
            Verdict::Undecided
        }
    }

    pub fn pages(&mut self, pages: RetiredPages) -> Verdict {
        let has_grown = pages.uncorrectable.is_some_and(|total| self.pages.has_grown(total));
        // At least this many, where a count is unknown.
        let total = pages.correctable.unwrap_or(0) + pages.uncorrectable.unwrap_or(0);
        if total >= TOO_MANY_PAGES {
            Verdict::Found(Problem::PagesExhausted { total })
        } else if pages.is_pending == Some(true) {
            Verdict::Found(Problem::RetirementPending)
        } else if has_grown && let Some(total) = pages.uncorrectable {
            Verdict::Found(Problem::PagesRetired { total })
        } else if pages.is_pending.is_some() {
            Verdict::Sound
        } else {
            Verdict::Undecided
        }
    }
}

pub fn repair(is_pending: Option<bool>) -> Verdict {
    match is_pending {
        None => Verdict::Undecided,
        Some(false) => Verdict::Sound,
        Some(true) => Verdict::Found(Problem::RepairPending),
    }
}
