//! The paths and filters of every command that reads logs.

use std::path::PathBuf;
use std::time::Duration;

use chrono::{DateTime, TimeDelta, Utc};

use super::typed_time::{self, TypedTime};
use history::filter::{Filter, HostPattern, ProcessFilter};
use history::source::import::{DateOrder, DecimalMark};
use model::range::Range;
use model::selection::GpuSelection;
use model::units::parse_duration;
use model::zone::Zone;

const FILTERS: &str = "Filters";
const READING: &str = "Reading";
pub(super) const OTHER_LOGS: &str = "Other tools' logs";

#[derive(Debug, clap::Args)]
pub struct LogArgs {
    /// Log files (CSV, gzipped CSV or Parquet), or directories to search in depth; - is standard input
    ///
    /// Besides gpulogd's own logs, these are recognised by their content: the table of plain
    /// nvidia-smi, the CSV of nvidia-smi --query-gpu and --query-compute-apps, nvidia-smi dmon and
    /// pmon, and the CSV of nvml.py.
    #[arg(value_name = "PATH")]
    pub paths: Vec<PathBuf>,

    /// Where to look if no PATH is given [default: ./gpulogd-logs, else /var/log/gpulogd; if no
    /// recorder runs there, the directory of your own]
    #[arg(long, value_name = "DIR")]
    pub log_dir: Option<PathBuf>,

    /// Sets days, bare dates, displayed times and the times in other tools' logs: local, UTC,
    /// Europe/Paris, +05:30
    #[arg(long, value_name = "ZONE", default_value = "local", allow_hyphen_values = true)]
    pub timezone: Zone,

    /// From this time on: 7d, today, "tuesday 15:00", 2026-03-01
    #[arg(long, value_name = "TIME", help_heading = FILTERS)]
    pub since: Option<TypedTime>,

    /// Only rows before this time
    #[arg(long, value_name = "TIME", help_heading = FILTERS)]
    pub until: Option<TypedTime>,

    /// Only the rows that cover this moment
    #[arg(long, value_name = "TIME", conflicts_with_all = ["since", "until"], help_heading = FILTERS)]
    pub at: Option<TypedTime>,

    /// Only these runs, by name, ID or PID
    #[arg(long, value_name = "RUNS", value_parser = run, help_heading = FILTERS)]
    pub run: Vec<String>,

    /// Only your latest run, or that of --user
    #[arg(long, help_heading = FILTERS)]
    pub last: bool,

    /// Only these users' processes
    #[arg(long, value_name = "NAMES", value_delimiter = ',', help_heading = FILTERS)]
    pub user: Vec<String>,

    /// Only these accounts' processes and reservations
    #[arg(long, value_name = "NAMES", value_delimiter = ',', help_heading = FILTERS)]
    pub account: Vec<String>,

    /// Only these partitions' processes and reservations
    #[arg(long, value_name = "NAMES", value_delimiter = ',', help_heading = FILTERS)]
    pub partition: Vec<String>,

    /// Only these jobs' processes: 12345, slurm:12345, or an array's task, 12345_2
    #[arg(long, value_name = "JOBS", value_delimiter = ',', help_heading = FILTERS)]
    pub job: Vec<String>,

    /// Only these pods' processes: a pod's UID, with or without k8s:
    #[arg(long, value_name = "PODS", value_delimiter = ',', help_heading = FILTERS)]
    pub pod: Vec<String>,

    /// Only the processes with these IDs
    #[arg(long, value_name = "PIDS", value_delimiter = ',', value_parser = pid, help_heading = FILTERS)]
    pub pid: Vec<i64>,

    /// Only processes whose name or command line holds this text, in either case
    #[arg(long, value_name = "WORD", value_delimiter = ',', value_parser = word, help_heading = FILTERS)]
    pub command: Vec<String>,

    /// Keep the GPUs' rows only for where and when the chosen processes ran
    #[arg(long, help_heading = FILTERS)]
    pub held: bool,

    /// Only these hosts: node-01,node-02 or 'node-0*' or 'node-[01-07]'
    #[arg(long, value_name = "NAMES", value_parser = host_list, help_heading = FILTERS)]
    pub host: Vec<HostList>,

    /// Only these GPUs: indexes, ranges such as 0-3, or UUIDs, comma-separated
    #[arg(long, value_name = "LIST", help_heading = FILTERS)]
    pub gpus: Option<GpuSelection>,

    /// Only the GPUs whose name has these words: H100, or A100-80GB
    #[arg(long, value_name = "WORDS", value_delimiter = ',', value_parser = model, help_heading = FILTERS)]
    pub model: Vec<String>,

    /// A CSV of user,account, for the users and jobs that the scheduler gave no account
    #[arg(long, value_name = "FILE", help_heading = READING)]
    pub account_map: Option<PathBuf>,

    /// The columns of another tool's log, whatever its header, in nvidia-smi's field names:
    /// timestamp,index,utilization.gpu,memory.used
    #[arg(long, value_name = "LIST", value_delimiter = ',', help_heading = OTHER_LOGS)]
    pub columns: Vec<String>,

    /// The time between the samples of a log that has no times
    #[arg(long, value_name = "DURATION", value_parser = interval, help_heading = OTHER_LOGS)]
    pub assume_interval: Option<Duration>,

    /// How many GPUs take turns in a log that has no index, UUID or bus ID [default: inferred]
    #[arg(long, value_name = "COUNT", value_parser = clap::value_parser!(u8).range(1..=64), help_heading = OTHER_LOGS)]
    pub assume_gpus: Option<u8>,

    /// Whether the day or the month comes first in dates such as 03/04/2026
    #[arg(long, value_name = "ORDER", help_heading = OTHER_LOGS)]
    pub date_order: Option<DateOrder>,

    /// Which mark starts the decimals, in a file whose numbers all look like 1.234
    #[arg(long, value_name = "MARK", help_heading = OTHER_LOGS)]
    pub decimal_mark: Option<DecimalMark>,

    /// Exit with status 1 if any row is damaged, left out or missing
    #[arg(long, help_heading = READING)]
    pub strict: bool,
}

impl LogArgs {
    pub fn picks_runs(&self) -> bool {
        self.last || !self.run.is_empty()
    }

    /// That of `--at` is the moment alone.
    pub fn range(&self, now: DateTime<Utc>) -> Range {
        match self.at.map(|at| at.resolve(now, self.timezone)) {
            Some(at) => Range { since: Some(at), until: Some(at + TimeDelta::milliseconds(1)) },
            None => typed_time::range(self.since, self.until, now, self.timezone),
        }
    }

    /// What `--at`, `--run` and `--last` choose takes a reading to find.
    pub fn filter(&self, now: DateTime<Utc>) -> Filter {
        let trimmed = |values: &[String]| values.iter().map(|v| v.trim().to_owned()).collect();
        Filter {
            range: if self.at.is_some() { Range::default() } else { self.range(now) },
            at: self.at.map(|at| at.resolve(now, self.timezone).timestamp_millis()),
            models: trimmed(&self.model),
            hosts: self.host.iter().flat_map(|list| list.0.clone()).collect(),
            gpus: self.gpus.iter().flat_map(|selection| selection.0.clone()).collect(),
            processes: ProcessFilter {
                runs: Default::default(),
                partitions: trimmed(&self.partition),
                users: trimmed(&self.user),
                accounts: trimmed(&self.account),
                jobs: trimmed(&self.job),
                pods: trimmed(&self.pod),
                pids: self.pid.iter().copied().collect(),
                commands: self.command.iter().cloned().collect(),
            },
            ..Filter::default()
        }
    }
}

/// One `--host`. clap cannot cut it at commas, since a range may hold some.
#[derive(Clone, Debug)]
pub struct HostList(pub Vec<HostPattern>);

pub(super) fn host_list(text: &str) -> Result<HostList, String> {
    HostPattern::parse_list(text).map(HostList)
}

fn pid(text: &str) -> Result<i64, String> {
    let pid = text.trim().parse::<u32>();
    pid.map(i64::from).map_err(|_| "expected a process ID, such as 4242".to_owned())
}

fn run(text: &str) -> Result<String, String> {
    match text.split(',').any(|value| value.trim().is_empty()) {
        true => Err("expected a run's name, ID or PID, as gpulogd runs lists them".to_owned()),
        false => Ok(text.to_owned()),
    }
}

fn model(text: &str) -> Result<String, String> {
    match text.contains(char::is_alphanumeric) {
        true => Ok(text.to_owned()),
        false => Err("expected a word of a model's name, such as H100".to_owned()),
    }
}

fn word(text: &str) -> Result<String, String> {
    match text.trim() {
        "" => Err("expected some text of the command line, such as train.py".to_owned()),
        word => Ok(word.to_owned()),
    }
}

pub(super) fn interval(text: &str) -> Result<Duration, String> {
    let interval = parse_duration(text)?;
    if interval < Duration::from_millis(1) {
        return Err("expected 1ms or more".to_owned());
    }
    Ok(interval)
}
