//! Which rows a command that reads logs is about.

mod values;

use std::sync::Arc;

use model::block::View;
pub use model::host_pattern::HostPattern;
use model::range::Range;
use model::rows::{ABSENT, Table};
use model::selection::GpuChoice;

pub use self::values::{FlagValues, Seen, Values};
use crate::frames::{AccountMap, Accounts};
use crate::source::ColumnSet;

/// The range, the hosts and the GPUs decide which rows a fold is given. The filter on processes only
/// marks rows as chosen, since what one user is charged depends on the others.
#[derive(Clone, Debug, Default)]
pub struct Filter {
    pub range: Range,
    pub hosts: Values<HostPattern>,
    pub gpus: Values<GpuChoice>,
    pub processes: ProcessFilter,
    /// From `--account-map`.
    pub account_map: Arc<AccountMap>,
    /// Whether rows of tables without owners are chosen only where chosen processes were.
    pub only_held: bool,
    /// Whether the logs are still being written, so that whoever is in the last row is there still.
    pub is_live: bool,
    /// By table: whether it has had a row in the range.
    pub tables_in_range: [Seen; Table::COUNT],
}

impl Filter {
    pub fn picks_processes(&self) -> bool {
        !self.processes.is_empty()
    }

    /// The same hosts and GPUs, with everyone's processes, in `range`.
    pub fn of_everyone(&self, range: Range) -> Self {
        Self { range, hosts: self.hosts.clone(), gpus: self.gpus.clone(), ..Self::default() }
    }

    /// For ruling out a file by its name. Unlike a row, that does not count as a match.
    pub fn accepts_host(&self, host: &str) -> bool {
        self.hosts.is_empty() || self.hosts.iter().any(|pattern| pattern.matches(host))
    }

    pub fn accepts_gpu(&self, index: Option<i64>, uuid: &str) -> bool {
        let index = index.and_then(|index| u32::try_from(index).ok());
        self.gpus.accept(|gpu| gpu.matches(index, uuid))
    }

    pub fn takes_all(&self) -> bool {
        self.range.is_all()
            && self.hosts.is_empty()
            && self.gpus.is_empty()
            && !self.picks_processes()
    }

    pub fn has_seen(&self, table: Table) -> bool {
        self.tables_in_range[table as usize].get()
    }
}

/// Whose rows `--user`, `--account`, `--job`, `--pod`, `--pid` and `--command` choose.
#[derive(Clone, Debug, Default)]
pub struct ProcessFilter {
    pub users: Values<String>,
    pub accounts: Values<String>,
    pub jobs: Values<String>,
    pub pods: Values<String>,
    pub pids: Values<i64>,
    pub commands: Values<String>,
}

impl ProcessFilter {
    pub fn is_empty(&self) -> bool {
        let texts = [&self.users, &self.accounts, &self.jobs, &self.pods, &self.commands];
        self.pids.is_empty() && texts.iter().all(|values| values.is_empty())
    }

    /// Adds the columns that [`Self::accepts`] looks at.
    pub(crate) fn with_columns(&self, wanted: ColumnSet) -> ColumnSet {
        let unless = |is_unused: bool, position| if is_unused { ABSENT } else { position };
        let wanted = if self.accounts.is_empty() { wanted } else { Accounts::with_columns(wanted) };
        wanted.with_common(|at| {
            [
                unless(self.users.is_empty(), at.user),
                unless(self.jobs.is_empty(), at.job),
                unless(self.pods.is_empty(), at.pod),
                unless(self.pids.is_empty(), at.pid),
                unless(self.commands.is_empty(), at.command),
                unless(self.commands.is_empty(), at.process_name),
            ]
        })
    }

    /// A row passes if each flag has a value that matches. None matches a column that it lacks.
    pub(crate) fn accepts(&self, row: View<'_>, accounts: &Accounts) -> bool {
        let at = row.table().common();
        let text = |position| &**row.name_at(position);
        // An event that names no one is in no account, not even in `(none)`.
        let has_account = row.table() != Table::Events || !text(at.user).is_empty();
        // Every flag sees the row, so that no value is blamed for what another ruled out.
        self.users.accept(|user| user == text(at.user))
            & self.accounts.accept(|wanted| has_account && *wanted == **accounts.account(row))
            & self.jobs.accept(|wanted| is_spelling_of(wanted, text(at.job)))
            & self.pods.accept(|wanted| is_spelling_of(wanted, text(at.pod)))
            & self.pids.accept(|pid| row.integer_at(at.pid) == Some(*pid))
            & (self.commands).accept(|word| {
                contains(text(at.command), word) || contains(text(at.process_name), word)
            })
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
