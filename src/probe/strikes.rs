//! Counts the hangs and crashes of each optional call on each GPU, and decides to switch it off.

use std::time::Duration;

use super::call_board::OpenCall;
use model::query::{CallFailure, DisabledCall};

/// A hang costs the stall timeout several times over, and a crash only a second or so.
const HANGS_ALLOWED: usize = 1;
const CRASHES_ALLOWED: usize = 2;
/// Some calls are only made for a row, and rows can be a day apart.
const FORGOTTEN_AFTER: Duration = Duration::from_secs(25 * 3600);

#[derive(Default)]
pub struct Strikes {
    failed: Vec<OpenCall>,
    pub disabled: Vec<DisabledCall>,
}

impl Strikes {
    /// One that is still stuck is seen again and again, and counts once.
    pub fn is_counted(&self, call: &OpenCall) -> bool {
        self.failed.contains(call)
    }

    /// Gives the call if this failure switches it off.
    pub fn add(&mut self, call: OpenCall, cause: CallFailure) -> Option<DisabledCall> {
        let OpenCall { gpu_index, query, since } = call;
        if self.disabled.iter().any(|it| (it.gpu_index, it.query) == (gpu_index, query)) {
            return None;
        }
        self.failed.retain(|earlier| since < earlier.since + FORGOTTEN_AFTER);
        let is_same = |it: &&OpenCall| (it.gpu_index, it.query) == (gpu_index, query);
        let earlier = self.failed.iter().filter(is_same).count();
        self.failed.push(call);
        let allowed = match cause {
            // A crash takes every GPU's readings with it, so each does not get its own chances.
            _ if self.disabled.iter().any(|it| it.query == query) => 0,
            CallFailure::Hang => HANGS_ALLOWED,
            CallFailure::Crash => CRASHES_ALLOWED,
        };
        if earlier < allowed {
            return None;
        }
        let disabled = DisabledCall { gpu_index, query, cause };
        self.disabled.push(disabled);
        Some(disabled)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use model::query::Query;

    #[test]
    fn hangs_that_are_days_apart_switch_nothing_off() {
        let mut strikes = Strikes::default();
        let mut hang_at = |hour: u64| {
            let since = Duration::from_secs(hour * 3600);
            strikes.add(OpenCall { gpu_index: 0, query: Query::Fan, since }, CallFailure::Hang)
        };
        assert_eq!(
            [0, 48, 96, 120].map(|hour| hang_at(hour).is_some()),
            [false, false, false, true]
        );
    }
}
