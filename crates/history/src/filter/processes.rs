//! Whose rows `--user`, `--account`, `--job`, `--pod`, `--pid` and `--command` keep.

use std::sync::Arc;

use super::values::{FlagValues, Values};
use crate::accounts::Accounts;
use model::column::Cell;
use model::rows::{Row, Table, column};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct ProcessFilter {
    pub users: Values<String>,
    pub accounts: Values<String>,
    /// Says whose account a row is, with or without `--account`.
    pub account_lookup: Arc<Accounts>,
    pub jobs: Values<String>,
    pub pods: Values<String>,
    pub pids: Values<i64>,
    pub commands: Values<String>,
}

impl ProcessFilter {
    pub fn is_empty(&self) -> bool {
        self.users.is_empty()
            && self.accounts.is_empty()
            && self.jobs.is_empty()
            && self.pods.is_empty()
            && self.pids.is_empty()
            && self.commands.is_empty()
    }

    pub fn needs(&self, column: &str) -> bool {
        if !self.accounts.is_empty() && Accounts::COLUMNS.contains(&column) {
            return true;
        }
        match column {
            "user" | "owner" => !self.users.is_empty(),
            "job" => !self.jobs.is_empty(),
            "pod" => !self.pods.is_empty(),
            "pid" => !self.pids.is_empty(),
            "command" | "process_name" => !self.commands.is_empty(),
            _ => false,
        }
    }

    /// A row passes if each flag has a value that matches. None matches a column that it lacks.
    pub fn accepts<R: Row>(&self, row: &R) -> bool {
        let (job, pod) = (row.get(const { column("job") }), row.get(const { column("pod") }));
        let command = row.get(const { column("command") }).text();
        let name = row.get(const { column("process_name") }).text();
        let accepted = [
            self.users.accept(|user| user == row.get(R::USER).text()),
            self.accepts_account(row),
            self.jobs.accept(|wanted| is_spelling_of(wanted, job.text())),
            self.pods.accept(|wanted| is_spelling_of(wanted, pod.text())),
            self.pids.accept(|pid| row.get(const { column("pid") }) == Cell::Integer(*pid)),
            self.commands.accept(|word| contains(command, word) || contains(name, word)),
        ];
        !accepted.contains(&false)
    }

    fn accepts_account<R: Row>(&self, row: &R) -> bool {
        if self.accounts.is_empty() {
            return true;
        }
        // An event that names no one is in no account, not even in `(none)`.
        if R::TABLE == Table::Events && row.get(R::USER).text().is_empty() {
            return false;
        }
        let account = self.account_lookup.account(row);
        self.accounts.accept(|wanted| wanted == account)
    }

    /// Those that were given.
    pub fn flags(&self) -> Vec<FlagValues> {
        let mut flags = vec![
            self.users.as_flag("user"),
            self.accounts.as_flag("account"),
            self.jobs.as_flag("job"),
            self.pods.as_flag("pod"),
            self.pids.as_flag("pid"),
            self.commands.as_flag("command"),
        ];
        flags.retain(|flag| !flag.given.is_empty());
        flags
    }
}

/// `slurm:42` may be given whole, or as `42`.
fn is_spelling_of(wanted: &str, logged: &str) -> bool {
    wanted == logged || logged.split_once(':').is_some_and(|(_scheduler, id)| wanted == id)
}

/// Whatever the case of its ASCII letters.
fn contains(text: &str, word: &str) -> bool {
    let mut pieces = text.as_bytes().windows(word.len().max(1));
    pieces.any(|piece| piece.eq_ignore_ascii_case(word.as_bytes()))
}
