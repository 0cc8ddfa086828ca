//! The rules: each is one function from figures to a finding. `docs/explain.md` gives them in words.

mod case;
mod ending;
mod excuses;
mod hang;
mod memory;
mod speed;
mod surroundings;
mod waste;

pub use self::case::{Case, HostCase, RunCase};
pub use self::memory::memory_full;
pub use self::speed::throttled;
pub use self::surroundings::{fault, holes};
pub use self::waste::LEAST_JUDGED;
use super::finding::Finding;

/// All that applies to the chosen parts of a run.
pub fn findings(run: &RunCase) -> Vec<Finding> {
    let (hangs, slowdowns) = (hang::hangs(run), speed::slowdowns(run));
    let mut findings = Vec::new();
    for case in run.chosen() {
        let is_its_own = |it: &&Finding| it.gpu == *case.gpu && it.mig_uuid == case.visit.mig_uuid;
        findings.extend(slowdowns.iter().filter(is_its_own).cloned());
        findings.extend(hang::findings(case, run, &hangs));
        findings.extend(waste::findings(case, run, &hangs));
        let others = [
            surroundings::fault(case),
            memory::memory_full(case),
            memory::memory_growth(case),
            surroundings::neighbour(case),
            surroundings::no_data(case),
        ];
        findings.extend(others.into_iter().flatten());
    }
    for host in &run.hosts {
        let of_host = [ending::host_lost, ending::out_of_ram, memory::ram_growth];
        findings.extend(of_host.into_iter().filter_map(|rule| rule(run, host)));
    }
    findings.extend(ending::other_ending(run, &findings));
    excuses::apply(&mut findings, run, &slowdowns);
    findings
}
