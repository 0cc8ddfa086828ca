//! The rules: each is one function from figures to a finding. `docs/explain.md` gives them in words.

mod case;
mod excuses;
mod memory;
mod speed;
mod surroundings;
mod waste;

pub use self::case::{Case, Sharer};
pub use self::memory::memory_full;
pub use self::speed::throttled;
pub use self::surroundings::{fault, no_data_outside_workloads};
pub use self::waste::LEAST_JUDGED;
use super::finding::Finding;

/// All that applies to those of a team's cases that are chosen.
pub fn findings(team: &[Case]) -> Vec<Finding> {
    let mut findings = Vec::new();
    for case in team.iter().filter(|case| case.stay.is_chosen) {
        let results = [
            surroundings::fault(case),
            speed::throttled(case),
            speed::straggler(case, team),
            waste::unused_gpu(case),
            waste::idle(case, team),
            waste::low_activity(case),
            waste::oversized(case),
            memory::memory_full(case),
            memory::memory_growth(case),
            surroundings::neighbour(case),
            surroundings::no_data(case),
        ];
        findings.extend(results.into_iter().flatten());
    }
    excuses::apply(&mut findings, team);
    findings
}
