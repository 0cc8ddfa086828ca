//! What to tell someone whose flags did not do what they may have expected.

use std::collections::BTreeSet;

use anyhow::Result;

use super::earlier;
use crate::cli::logs::LogArgs;
use history::filter::FlagValues;
use history::report::coverage::{EarlierHost, LastRows};
use history::source::import::OpenTo;
use history::source::{LogFile, Logs, WarningKind};
use model::rows::{ABSENT, Table};
use model::text::list_some;

pub const PROCESS_FLAGS: &str =
    "--run, --last, --user, --account, --partition, --job, --pod, --pid or --command";

/// The flags of [`LogArgs`] that change nothing for these logs.
pub fn idle_flags(logs: &Logs, args: &LogArgs) -> Vec<String> {
    let mut remarks = Vec::new();
    if args.log_dir.is_some() && !args.paths.is_empty() {
        remarks.push("--log-dir has no effect, since a PATH is given".to_owned());
    }
    if args.held && !logs.filter().picks_processes() {
        remarks.push(format!("--held has no effect without {PROCESS_FLAGS}"));
    }
    let any_log =
        |is_open: fn(OpenTo) -> bool| logs.all_files().any(|file| is_open(file.open_to()));
    let for_other_tools = [
        (
            "--columns",
            !args.columns.is_empty(),
            any_log(|to| to.columns),
            "the boxed table has no columns to name",
        ),
        (
            "--assume-interval",
            args.assume_interval.is_some(),
            any_log(|to| to.assume_interval),
            "the samples have their own times",
        ),
        (
            "--assume-gpus",
            args.assume_gpus.is_some(),
            any_log(|to| to.assume_gpus),
            "it is for readings of GPUs with no index, UUID or bus ID",
        ),
    ];
    for (flag, is_given, has_effect, why_not) in for_other_tools {
        if !is_given || has_effect {
            continue;
        }
        let why_not = if logs.all_files().any(LogFile::is_another_tools) {
            why_not
        } else {
            "it describes another tool's log, and these are gpulogd's own"
        };
        remarks.push(format!("{flag} has no effect: {why_not}"));
    }
    let for_spelling = [
        ("--date-order", args.date_order.is_some()),
        ("--decimal-mark", args.decimal_mark.is_some()),
    ];
    for (flag, is_given) in for_spelling {
        if is_given && logs.are_as_recorded() {
            remarks.push(format!("{flag} has no effect: these files are as gpulogd wrote them"));
        }
    }
    remarks
}

/// The logs' warnings in full and then `remarks`, as JSON lists them.
pub fn after_warnings(logs: &Logs, remarks: &[String]) -> Vec<String> {
    logs.warnings().into_iter().map(|warning| warning.message).chain(remarks.to_vec()).collect()
}

/// The logs' warnings for a file that is passed on. Those about a log may quote a command line.
pub fn for_others(logs: &Logs) -> Vec<String> {
    let of_kind = |kind| logs.warnings().into_iter().filter(move |warning| warning.kind == kind);
    let mut warnings: Vec<_> = of_kind(WarningKind::Gap).map(|warning| warning.message).collect();
    match of_kind(WarningKind::Loss).count() {
        0 => {}
        files => warnings.push(format!("unusable rows were left out of {files} of the files")),
    }
    warnings
}

/// After a reading that gave rows: a sentence for each value of a filter that matched none.
pub fn unmatched_values(logs: &Logs) -> Vec<String> {
    let place = if logs.filter().range.is_all() { "" } else { " in that range" };
    let mut remarks = Vec::new();
    let filter = logs.filter();
    if !filter.gpus.is_empty() && tables_read(logs).all(|table| table.common().gpu_uuid == ABSENT) {
        let unnarrowed =
            |it: Table| format!("--gpus does not narrow {}, which has no GPU column", it.name());
        remarks.extend(tables_read(logs).map(unnarrowed));
    }
    for flag in flags_put_to_the_test(logs) {
        for value in &flag.unmatched {
            let hint = hint(flag.name, value);
            remarks.push(format!("--{} {value} matches no rows{place}{hint}", flag.name));
        }
    }
    remarks
}

/// After a reading of events only: lets the rows of `gpus` match the `--gpus` that no event did.
pub fn look_for_unmatched_gpus(logs: &Logs) -> Result<()> {
    let filter = logs.filter();
    if tables_read(logs).next().is_none() && !filter.gpus.as_flag("gpus").unmatched.is_empty() {
        logs.subset(logs.files_to_read().to_vec(), filter.clone()).fold(LastRows::default)?;
    }
    Ok(())
}

/// Those that had rows in the range, but for events, which are too few to show that a GPU or a user
/// does not exist.
fn tables_read(logs: &Logs) -> impl Iterator<Item = Table> {
    Table::ALL.into_iter().filter(|table| table.has_intervals() && logs.filter().has_seen(*table))
}

/// The flags that the rows which were read could have matched.
fn flags_put_to_the_test(logs: &Logs) -> Vec<FlagValues> {
    let filter = logs.filter();
    if !filter.has_seen(Table::Gpus) {
        // Only `gpus` has rows of every host, so here a file has to do for a match.
        for host in logs.files_to_read().iter().filter_map(LogFile::only_host) {
            filter.hosts.accept(|pattern| pattern.matches(host));
        }
    }
    let mut flags = vec![filter.hosts.as_flag("host")];
    if tables_read(logs).any(|table| table.common().gpu_uuid != ABSENT) {
        flags.extend([filter.gpus.as_flag("gpus"), filter.models.as_flag("model")]);
    }
    if tables_read(logs).any(|table| table.has_owners()) {
        flags.extend(filter.processes.flags());
    }
    flags
}

fn hint(flag: &str, value: &str) -> String {
    let id = value.strip_prefix("slurm:").unwrap_or(value);
    let is_number = |text: &str| text.parse::<u64>().is_ok();
    match id.split_once(['_', '+']) {
        Some((job, _task)) if flag == "job" && is_number(job) => {
            format!(" (Slurm's raw ID is needed, which `sacct -X -j {id} -o JobIDRaw` gives)")
        }
        _ if flag == "run" => " (gpulogd runs lists them)".to_owned(),
        _ => String::new(),
    }
}

/// After a reading that gave no rows: the cause, and what the logs do cover.
pub fn no_rows(logs: &Logs) -> Result<String> {
    let (zone, filter) = (logs.zone(), logs.filter());
    let Some((from, to)) = logs.first_and_last()? else {
        if !filter.range.is_all() {
            let remedy = "the logs have no dates, so leave out --since and --until, or --at";
            return Ok(format!("no rows match: {remedy}"));
        }
        return Ok(cause(logs));
    };
    let earlier = earlier::hosts(logs, &BTreeSet::new())?;
    let end = filter.range.until.unwrap_or(to);
    let holds_the_range =
        |host: &&EarlierHost| host.last_end >= end && Some(host.last_end) > filter.range.since;
    if let Some(host) = earlier.iter().find(holds_the_range) {
        let (start, end) = (zone.show(host.last_start), zone.show(host.last_end));
        return Ok(format!(
            "the range is shorter than one row, which lasts from {start} to {end} ({zone}) and \
             belongs where it starts: widen the range to include that start"
        ));
    }
    let mut message = format!(
        "{}: the logs cover {} to {} ({zone})",
        cause(logs),
        zone.show(from),
        zone.show(to)
    );
    let mut silent = earlier;
    silent.retain(|host| Some(host.last_end) <= filter.range.since && host.last_end < to);
    if !silent.is_empty() && !filter.hosts.is_empty() {
        message += &format!(", but those of {}", last_seen(logs, &silent));
    }
    Ok(message)
}

fn cause(logs: &Logs) -> String {
    let filter = logs.filter();
    if filter.takes_all() {
        let is_damaged = logs.warnings().iter().any(|warning| warning.kind == WarningKind::Loss);
        return if is_damaged { "no rows could be read" } else { "the logs hold no rows" }
            .to_owned();
    }
    let has_rows_in_range = Table::ALL.into_iter().any(|table| filter.has_seen(table));
    if !has_rows_in_range {
        // A host that a file is named after exists, so it is the range that leaves it no rows.
        for host in logs.all_files().filter_map(LogFile::only_host) {
            filter.hosts.accept(|pattern| pattern.matches(host));
        }
    }
    let (mut given, mut unmatched) = (Vec::new(), Vec::new());
    for flag in flags_put_to_the_test(logs).into_iter().filter(|flag| !flag.given.is_empty()) {
        given.push(format!("--{}", flag.name));
        let show = |value: &String| format!("--{} {value}{}", flag.name, hint(flag.name, value));
        unmatched.extend(flag.unmatched.iter().map(show));
    }
    let knows_every_host = logs.all_files().all(|file| file.only_host().is_some());
    if !unmatched.is_empty() && (has_rows_in_range || knows_every_host) {
        format!("no rows match {}", unmatched.join(" or "))
    } else if has_rows_in_range && given.len() > 1 {
        format!("no rows match {} together", given.join(" and "))
    } else if filter.picks_processes() && !filter.has_seen(Table::Processes) {
        "no rows match, since no process is logged there".to_owned()
    } else {
        "no rows match".to_owned()
    }
}

pub fn silent_hosts(logs: &Logs, silent: &[EarlierHost]) -> String {
    format!(
        "some hosts have no rows in that range, so their use is in no total: the logs of {} ({})",
        last_seen(logs, silent),
        logs.zone()
    )
}

fn last_seen(logs: &Logs, hosts: &[EarlierHost]) -> String {
    const MOST_NAMED: usize = 20;
    let show =
        |host: &EarlierHost| format!("{} end {}", host.name, logs.zone().show(host.last_end));
    list_some(hosts.iter().map(show), MOST_NAMED)
}
