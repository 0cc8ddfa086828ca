//! Which rows a command that reads logs is about.

mod runs;
mod values;

use std::fmt;
use std::sync::Arc;

use model::block::{Name, View};
pub use model::host_pattern::HostPattern;
use model::range::Range;
use model::rows::{ABSENT, EventColumn, EventRow, RunColumn, Table};
use model::selection::GpuChoice;

pub use self::runs::RunSet;
pub use self::values::{FlagValues, Seen, Values};
use crate::frames::{AccountMap, Accounts, pids_of};
use crate::report::prices::has_words;
use crate::source::ColumnSet;

/// The range, the hosts and the GPUs decide which rows a fold is given. The filter on processes only
/// marks rows as chosen, since what one user is charged depends on the others.
#[derive(Clone, Debug, Default)]
pub struct Filter {
    pub range: Range,
    /// Of the rows that have intervals, only those that cover this instant.
    pub at: Option<i64>,
    pub hosts: Values<HostPattern>,
    pub gpus: Values<GpuChoice>,
    /// Words of a model's name.
    pub models: Values<String>,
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

    pub fn picks_gpus(&self) -> bool {
        !self.gpus.is_empty() || !self.models.is_empty()
    }

    /// The flags on hosts and GPUs, as a title names them.
    pub fn places(&self) -> [FlagValues; 3] {
        [self.hosts.as_flag("host"), self.gpus.as_flag("GPU"), self.models.as_flag("model")]
    }

    /// The same hosts and GPUs, with everyone's processes, in `range`.
    pub fn of_everyone(&self, range: Range) -> Self {
        let Self { hosts, gpus, models, .. } = self.clone();
        Self { range, hosts, gpus, models, ..Self::default() }
    }

    /// For ruling out a file by its name. Unlike a row, that does not count as a match.
    pub fn accepts_host(&self, host: &str) -> bool {
        self.hosts.is_empty() || self.hosts.iter().any(|pattern| pattern.matches(host))
    }

    pub fn accepts_gpu(&self, index: Option<i64>, uuid: &str) -> bool {
        let index = index.and_then(|index| u32::try_from(index).ok());
        self.gpus.accept(|gpu| gpu.matches(index, uuid))
    }

    pub fn accepts_model(&self, model: &str) -> bool {
        self.models.accept(|words| has_words(model, words))
    }

    pub fn takes_all(&self) -> bool {
        self.range.is_all()
            && self.hosts.is_empty()
            && !self.picks_gpus()
            && !self.picks_processes()
    }

    pub fn has_seen(&self, table: Table) -> bool {
        self.tables_in_range[table as usize].get()
    }
}

/// One value of `--run`, with the runs that it was found to mean.
#[derive(Clone, Debug)]
pub struct RunChoice {
    pub name: String,
    pub runs: Arc<RunSet>,
}

impl fmt::Display for RunChoice {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.name)
    }
}

/// Whose rows `--run`, `--user`, `--job` and the like choose.
#[derive(Clone, Debug, Default)]
pub struct ProcessFilter {
    pub runs: Values<RunChoice>,
    pub users: Values<String>,
    pub accounts: Values<String>,
    pub partitions: Values<String>,
    pub jobs: Values<String>,
    pub pods: Values<String>,
    pub pids: Values<i64>,
    pub commands: Values<String>,
}

impl ProcessFilter {
    pub fn is_empty(&self) -> bool {
        let texts =
            [&self.users, &self.accounts, &self.partitions, &self.jobs, &self.pods, &self.commands];
        self.runs.is_empty() && self.pids.is_empty() && texts.iter().all(|it| it.is_empty())
    }

    /// Adds the columns that [`Self::accepts`] looks at.
    pub(crate) fn with_columns(&self, mut wanted: ColumnSet) -> ColumnSet {
        let unless = |is_unused: bool, position| if is_unused { ABSENT } else { position };
        if !self.accounts.is_empty() || !self.partitions.is_empty() {
            wanted = Accounts::with_columns(wanted);
        }
        if !self.jobs.is_empty() {
            wanted = wanted.with(&[RunColumn::run_id, RunColumn::array_task]);
        }
        if !self.pids.is_empty() && wanted.has_table(Table::Runs) {
            wanted = wanted.with(&[RunColumn::pids]);
        }
        if !self.pods.is_empty() && wanted.has_table(Table::Events) {
            wanted = wanted.with(&[EventColumn::process_id]);
        }
        if !self.runs.is_empty() {
            if wanted.has_table(Table::Runs) {
                wanted = wanted.with(&[RunColumn::run_id]);
            }
            if wanted.has_table(Table::Events) {
                wanted = wanted.with(&[EventColumn::process_id]);
            }
            wanted = wanted.with_common(|at| [at.job, at.pod, at.pid]);
        }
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
            & self.runs.accept(|choice| choice.runs.has(row))
            & self.partitions.accept(|wanted| has_account && *wanted == **accounts.partition(row))
            & self.accounts.accept(|wanted| has_account && *wanted == **accounts.account(row))
            & self.jobs.accept(|wanted| is_job(wanted, row.name_at(at.job), accounts))
            & self.pods.accept(|wanted| is_spelling_of(wanted, pod_of(row)))
            & self.pids.accept(|pid| has_pid(row, *pid))
            & (self.commands).accept(|word| {
                contains(text(at.command), word) || contains(text(at.process_name), word)
            })
    }

    /// Those that were given.
    pub fn flags(&self) -> Vec<FlagValues> {
        let mut flags = vec![
            self.runs.as_flag("run"),
            self.users.as_flag("user"),
            self.accounts.as_flag("account"),
            self.partitions.as_flag("partition"),
            self.jobs.as_flag("job"),
            self.pods.as_flag("pod"),
            self.pids.as_flag("pid"),
            self.commands.as_flag("command"),
        ];
        flags.retain(|flag| !flag.given.is_empty());
        flags
    }
}

/// A task of an array also goes by the array's ID, and under Slurm by `1234_2`.
fn is_job(wanted: &str, job: &Name, accounts: &Accounts) -> bool {
    let task = accounts.runs.get(job).map_or(job, |run| run.array_task.or(job));
    let array = task.split_once(['_', '[']).map(|(array, _)| array);
    [&**job, &**task].into_iter().chain(array).any(|logged| is_spelling_of(wanted, logged))
}

/// An event about a pod's run has the pod in place of a process.
fn pod_of(row: View<'_>) -> &str {
    match row.table() {
        Table::Events => row.typed::<EventRow>().process_id(),
        table => row.name_at(table.common().pod),
    }
}

fn has_pid(row: View<'_>, pid: i64) -> bool {
    match row.table() {
        Table::Runs => pids_of(row.typed()).any(|own| own == pid),
        table => row.integer_at(table.common().pid) == Some(pid),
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
