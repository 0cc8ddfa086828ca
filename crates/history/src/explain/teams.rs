//! Which stays may work in step, so that their GPUs can be compared.

use super::stays::Stays;
use model::periods::MINUTE;

/// A launcher starts all its ranks within this time.
const STARTED_TOGETHER: i64 = MINUTE;

/// The positions of all the stays of a job or pod, or of the processes outside both that one
/// user started together on one host. Each team has at least one that is chosen.
pub fn teams(stays: &Stays) -> Vec<Vec<usize>> {
    let Stays { all: stays, gpus, .. } = stays;
    let (mut teams, mut processes, mut first) = (Vec::new(), Vec::new(), 0);
    for run in stays.chunk_by(|a, b| a.workload.key == b.workload.key) {
        let (workload, positions) = (&run[0].workload, first..first + run.len());
        first = positions.end;
        if workload.is_scheduled() || !workload.has_known_user() {
            teams.push(positions.collect());
            continue;
        }
        let host = &gpus.all[run[0].gpu].host;
        let start = run.iter().map(|stay| stay.span().start).min().unwrap_or_default();
        processes.push(((host, &workload.user, &workload.process_name), start, positions));
    }
    processes.sort_by_key(|(program, start, _)| (*program, *start));
    let mut rest = processes.as_slice();
    while let Some((program, start, _)) = rest.first() {
        let count = rest.partition_point(|(other, other_start, _)| {
            other == program && other_start - start <= STARTED_TOGETHER
        });
        teams.push(rest[..count].iter().flat_map(|(.., positions)| positions.clone()).collect());
        rest = &rest[count..];
    }
    teams.retain(|team: &Vec<usize>| team.iter().any(|position| stays[*position].is_chosen));
    teams
}
