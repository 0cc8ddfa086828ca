//! What is worked out once about each stay and GPU, before the second reading.

use super::explanation::{MOST_GPUS_CHARTED_IN_REVIEW, Scope};
use super::stay::after_loading;
use super::stays::Stays;
use super::teams::teams;
use model::periods::{MINUTE, Period, Periods};

pub struct JoinPlan<'a> {
    pub stays: &'a Stays,
    pub scope: Scope,
    pub is_charted: bool,
    pub teams: Vec<Vec<usize>>,
    /// By stay.
    pub after_loading: Vec<Periods>,
    /// By stay: the width of the slices in which its clock is compared with its team's.
    pub clock_slices: Vec<Option<i64>>,
    /// By GPU: when a chosen workload held or reserved it.
    pub presence: Vec<Periods>,
}

impl<'a> JoinPlan<'a> {
    pub fn new(stays: &'a Stays, scope: Scope) -> Self {
        let mut presence = vec![Periods::default(); stays.gpus.all.len()];
        let mut clock_slices = vec![None; stays.all.len()];
        for stay in stays.all.iter().filter(|stay| stay.is_chosen) {
            presence[stay.gpu].add_all(&stay.periods());
        }
        let teams = teams(stays);
        for team in &teams {
            let members = || team.iter().map(|position| &stays.all[*position]);
            if members().all(|member| member.gpu == stays.all[team[0]].gpu) {
                continue;
            }
            let span = members().filter_map(|member| member.held.span()).reduce(Period::joined);
            team.iter().for_each(|position| clock_slices[*position] = span.map(clock_slice_width));
        }
        let is_charted = scope != Scope::Review || presence.len() <= MOST_GPUS_CHARTED_IN_REVIEW;
        let after_loading = stays.all.iter().map(|t| after_loading(&t.held)).collect();
        Self { stays, scope, is_charted, teams, after_loading, clock_slices, presence }
    }
}

/// Five minutes, unless that gives a run under a dozen slices or over a thousand.
fn clock_slice_width(run: Period) -> i64 {
    (run.millis() / 12).clamp(MINUTE / 6, 5 * MINUTE).max(run.millis() / 1000)
}
