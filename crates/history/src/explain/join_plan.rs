//! What is worked out once about each tenancy and GPU, before all cores join rows to them.

use super::explanation::{MOST_GPUS_CHARTED_IN_REVIEW, Scope};
use super::holders::Holders;
use super::teams::teams;
use super::tenancy::after_loading;
use crate::filter::Filter;
use model::periods::{MINUTE, Period, Periods};

pub struct JoinPlan<'a> {
    pub holders: &'a Holders,
    pub scope: Scope,
    pub asked: &'a Filter,
    pub is_charted: bool,
    pub teams: Vec<Vec<usize>>,
    /// By tenancy.
    pub after_loading: Vec<Periods>,
    /// By tenancy: the width of the slices in which its clock is compared with its team's.
    pub clock_slices: Vec<Option<i64>>,
    /// By GPU: when a chosen workload held or reserved it.
    pub presence: Vec<Periods>,
}

impl<'a> JoinPlan<'a> {
    pub fn new(holders: &'a Holders, scope: Scope, asked: &'a Filter) -> Self {
        let mut presence = vec![Periods::default(); holders.gpus.gpus.len()];
        let mut clock_slices = vec![None; holders.tenancies.len()];
        for tenancy in holders.tenancies.iter().filter(|tenancy| tenancy.is_chosen) {
            presence[tenancy.gpu].add_all(&tenancy.presence());
        }
        let teams = teams(holders);
        for team in &teams {
            let members = || team.iter().map(|position| &holders.tenancies[*position]);
            if members().all(|member| member.gpu == holders.tenancies[team[0]].gpu) {
                continue;
            }
            let span = members().filter_map(|member| member.held.span()).reduce(Period::joined);
            team.iter().for_each(|position| clock_slices[*position] = span.map(clock_slice_width));
        }
        let is_charted = scope != Scope::Review || presence.len() <= MOST_GPUS_CHARTED_IN_REVIEW;
        let after_loading = holders.tenancies.iter().map(|t| after_loading(&t.held)).collect();
        Self { holders, scope, asked, is_charted, teams, after_loading, clock_slices, presence }
    }
}

/// Five minutes, unless that gives a run under a dozen slices or over a thousand.
fn clock_slice_width(run: Period) -> i64 {
    (run.millis() / 12).clamp(MINUTE / 6, 5 * MINUTE).max(run.millis() / 1000)
}
