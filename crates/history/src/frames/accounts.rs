//! Which account and partition a row belongs to.

use std::sync::{Arc, LazyLock};

use foldhash::HashMap;
use model::block::{Name, View};
use model::periods::{DAY, MINUTE};
use model::rows::{ReservationColumn, ReservationRow, RunColumn, Table};

use super::{Entry, KnownRuns};
use crate::source::ColumnSet;

/// The key of whatever has no job, container, pod, unit, account or partition.
pub static NO_KEY: LazyLock<Name> = LazyLock::new(|| Name::new("(none)"));

/// Each user's account, from `--account-map`.
pub type AccountMap = HashMap<Name, Name>;

/// What one host's reservations and runs have said so far. Two clusters may use the same job numbers.
#[derive(Default)]
pub struct Accounts {
    by_user: Arc<AccountMap>,
    /// The latest reservation of each job or pod.
    latest: HashMap<u64, Reserved>,
    pub runs: KnownRuns,
}

struct Reserved {
    owner: Name,
    account: Name,
    partition: Name,
    until: i64,
}

impl Accounts {
    /// Adds what it takes to tell the account of any row of the wanted tables.
    pub fn with_columns(wanted: ColumnSet) -> ColumnSet {
        let wanted = wanted.with(&[ReservationColumn::account, ReservationColumn::partition]);
        wanted.with_common(|at| [at.user, at.job, at.pod, at.process_start])
    }

    /// What it takes once there prove to be pods, whose namespaces are in `runs`. `None` if `wanted`
    /// has that, or tells no accounts.
    pub(super) fn with_namespaces(wanted: ColumnSet) -> Option<ColumnSet> {
        let lacks_them = wanted.uses(ReservationColumn::account) && !wanted.uses(RunColumn::name);
        lacks_them.then(|| wanted.with(&[RunColumn::run_id, RunColumn::name]))
    }

    pub(super) fn new(by_user: &Arc<AccountMap>) -> Self {
        Self { by_user: Arc::clone(by_user), ..Self::default() }
    }

    #[inline]
    pub(super) fn note(&mut self, row: Entry<'_, ReservationRow>) {
        let (holder, until) = (row.job().or(row.pod()), row.period.end);
        let named = (row.owner(), row.account(), row.partition());
        match self.latest.get_mut(&holder.id()) {
            Some(it) if (&it.owner, &it.account, &it.partition) == named => it.until = until,
            _ if holder.is_empty() => {}
            _ => {
                let [owner, account, partition] = [named.0, named.1, named.2].map(Name::clone);
                self.latest.insert(holder.id(), Reserved { owner, account, partition, until });
            }
        }
    }

    /// The scheduler's, or its pod's namespace, or else its user's in the map.
    #[inline]
    pub fn account<'a>(&'a self, row: View<'a>) -> &'a Name {
        let schedulers = match row.table() {
            Table::Reservations => Some(row.typed::<ReservationRow>().account()),
            _ => self.own_reservation(row).map(|reserved| &reserved.account),
        };
        let (at, is_known) = (row.table().common(), |name: &&Name| !name.is_empty());
        let namespace = || Some(&self.runs.get(row.name_at(at.pod))?.namespace).filter(is_known);
        let account = schedulers.filter(is_known).or_else(namespace);
        account.or_else(|| self.by_user.get(row.name_at(at.user))).unwrap_or(&NO_KEY)
    }

    pub fn partition<'a>(&'a self, row: View<'a>) -> &'a Name {
        match row.table() {
            Table::Reservations => row.typed::<ReservationRow>().partition().or(&NO_KEY),
            _ => self.own_reservation(row).map_or(&NO_KEY, |it| it.partition.or(&NO_KEY)),
        }
    }

    /// A process may outlive its reservation, but a job's number also comes round again.
    #[inline]
    fn own_reservation(&self, row: View<'_>) -> Option<&Reserved> {
        let at = row.table().common();
        let of = |position| match row.name_at(position).id() {
            0 => None,
            id => self.latest.get(&id),
        };
        let reserved = of(at.job).or_else(|| of(at.pod))?;
        if row.number_at(at.start).is_some_and(|micros| micros < reserved.until as f64 * 1e3) {
            return Some(reserved);
        }
        let since_it_ended = row.period().map_or(0, |period| period.start - reserved.until);
        let started = || row.time_at(at.process_start).map(|time| time.timestamp_millis());
        let is_its_own = since_it_ended < 0
            || started().is_some_and(|started| started <= reserved.until + MINUTE)
            || *row.name_at(at.user) == reserved.owner && since_it_ended <= DAY;
        if is_its_own { Some(reserved) } else { None }
    }
}
