//! The users, accounts and partitions whose runs are not judged.

use std::collections::HashSet;
use std::str::FromStr;

use model::block::{Name, View};

use super::evidence::Evidence;
use super::explanation::Explanation;
use crate::filter::Values;
use crate::frames::Accounts;
use crate::runs::Label;
use crate::source::ColumnSet;

/// One `--exempt`, which may have several names.
#[derive(Clone, Debug)]
pub struct Exemption {
    key: Key,
    names: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Key {
    User,
    Account,
    Partition,
}

impl FromStr for Exemption {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        const FORM: &str = "write user=NAME, account=NAME or partition=NAME";
        let (key, names) = match text.split_once('=') {
            Some(("user", names)) => (Key::User, names),
            Some(("account", names)) => (Key::Account, names),
            Some(("partition", names)) => (Key::Partition, names),
            _ => return Err(FORM),
        };
        let names: Vec<_> = names.split(',').map(|name| name.trim().to_owned()).collect();
        if names.iter().any(String::is_empty) { Err(FORM) } else { Ok(Self { key, names }) }
    }
}

pub struct Exemptions {
    users: Values<String>,
    accounts: Values<String>,
    partitions: Values<String>,
}

impl Exemptions {
    pub fn new(given: &[Exemption]) -> Self {
        let [users, accounts, partitions] = [Key::User, Key::Account, Key::Partition].map(|key| {
            given.iter().filter(|it| it.key == key).flat_map(|it| it.names.clone()).collect()
        });
        Self { users, accounts, partitions }
    }

    pub(super) fn with_columns(&self, wanted: ColumnSet) -> ColumnSet {
        if self.accounts.is_empty() && self.partitions.is_empty() {
            return wanted;
        }
        Accounts::with_columns(wanted)
    }

    /// Whether a row's account or partition is exempt.
    #[inline]
    pub(super) fn cover(&self, row: View<'_>, accounts: &Accounts) -> bool {
        let in_account = !self.accounts.is_empty() && has(&self.accounts, accounts.account(row));
        let in_partition =
            !self.partitions.is_empty() && has(&self.partitions, accounts.partition(row));
        in_account || in_partition
    }

    /// The keys of the exempt runs. A user goes by the whole run, since a job may have a helper that
    /// runs as root.
    pub fn runs(&self, seen: &Evidence) -> HashSet<Name> {
        let mut keys = HashSet::new();
        for run in &seen.runs.all {
            let is_users = !self.users.is_empty() && has(&self.users, &run.label.user);
            if is_users || run.hosts.iter().any(|part| seen.usages[*part].is_exempt) {
                keys.insert(run.label.key.clone());
            }
        }
        keys
    }

    /// Those that no run has had, as in `user=ada`.
    pub fn unmatched(&self) -> Vec<String> {
        let mut unmatched = Vec::new();
        for flag in [
            self.users.as_flag("user"),
            self.accounts.as_flag("account"),
            self.partitions.as_flag("partition"),
        ] {
            unmatched.extend(flag.unmatched.iter().map(|name| format!("{}={name}", flag.name)));
        }
        unmatched
    }
}

fn has(names: &Values<String>, name: &str) -> bool {
    names.accept(|given| given == name)
}

impl Explanation {
    /// Takes out the findings of these runs. What the machines did to them stays, with no name.
    pub fn exempt(&mut self, runs: &HashSet<Name>) {
        self.exempt_runs = self.runs.iter().filter(|run| runs.contains(&run.label.key)).count();
        self.findings.retain_mut(|finding| {
            if !finding.run.as_ref().is_some_and(|run| runs.contains(&run.key)) {
                return true;
            }
            finding.run = Some(Label::default());
            finding.is_about_the_machines()
        });
    }
}
