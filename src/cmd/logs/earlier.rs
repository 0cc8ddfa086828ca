//! Looks before a range, for hosts that have no rows in it or at its start.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use anyhow::Result;
use chrono::{DateTime, Utc};

use history::filter::Filter;
use history::report::coverage::{EarlierHost, LastRows, RETIRED_AFTER};
use history::source::{LogFile, Logs};
use model::block::Name;
use model::range::Range;
use model::rows::Table;

/// The hosts, other than `present`, that pass the filter and have rows in that month.
pub fn hosts(logs: &Logs, present: &BTreeSet<Name>) -> Result<Vec<EarlierHost>> {
    let Some(since) = logs.filter().range.since else { return Ok(Vec::new()) };
    let month = Range { since: since.checked_sub_signed(RETIRED_AFTER), until: Some(since) };
    let mut hosts = last_rows(logs, logs.filter().of_everyone(month), present)?;
    hosts.retain(|host| since - host.last_end <= RETIRED_AFTER);
    Ok(hosts)
}

/// Of the `late` among the `present` hosts, those that have no rows before the range, however old.
pub fn newcomers(
    logs: &Logs,
    mut late: BTreeMap<Name, DateTime<Utc>>,
    present: &BTreeSet<Name>,
) -> Result<BTreeMap<Name, DateTime<Utc>>> {
    if let (Some(since), false) = (logs.filter().range.since, late.is_empty()) {
        let before = logs.filter().of_everyone(Range { since: None, until: Some(since) });
        let others = present.iter().filter(|host| !late.contains_key(*host)).cloned().collect();
        for host in last_rows(logs, before, &others)? {
            late.remove(&host.name);
        }
    }
    Ok(late)
}

/// The last row before the end of a filter's range, of each host that is not `present` and that has
/// files in that range.
pub fn last_rows(
    logs: &Logs,
    mut filter: Filter,
    present: &BTreeSet<Name>,
) -> Result<Vec<EarlierHost>> {
    let files = logs.files_of(Table::Gpus, filter.range)?;
    let end = filter.range.until.unwrap_or(DateTime::<Utc>::MAX_UTC);
    let last = last_files(&files, &filter, present, end);
    filter.range.since = None;
    let mut hosts = logs.subset(last.into_iter().cloned(), filter).fold(LastRows::default)?.0;
    hosts.retain(|host| !present.contains(&host.name));
    Ok(hosts)
}

/// The hosts that have rows of GPUs in the range, whoever used them.
pub fn hosts_in_range(logs: &Logs) -> Result<BTreeSet<Name>> {
    let range = logs.filter().range;
    let files = || logs.files_to_read().iter().filter(|file| file.may_have(Table::Gpus));
    // A file that starts in the range has a row there, which spares reading its host's files.
    let starting = files().filter(|file| file.earliest >= range.since);
    let mut hosts: BTreeSet<_> = starting.filter_map(LogFile::only_host).map(Name::new).collect();
    let is_open =
        |file: &&LogFile| file.only_host().is_none_or(|host| !hosts.contains(&Name::new(host)));
    let others = logs.subset(files().filter(is_open).cloned(), logs.filter().of_everyone(range));
    hosts.extend(others.fold(LastRows::default)?.0.into_iter().map(|host| host.name));
    Ok(hosts)
}

/// Of the recorder's files, each absent host's last. Of the others, all that may hold such a host.
fn last_files<'a>(
    candidates: &'a [LogFile],
    filter: &Filter,
    present: &BTreeSet<Name>,
    since: DateTime<Utc>,
) -> Vec<&'a LogFile> {
    let mut last: HashMap<&str, &LogFile> = HashMap::new();
    let mut files = Vec::new();
    for file in candidates {
        if !file.is_export() && file.earliest.is_none_or(|earliest| earliest >= since) {
            continue;
        }
        match file.only_host() {
            Some(host) if present.contains(&Name::new(host)) || !filter.accepts_host(host) => {}
            Some(host) if file.name.is_some() => {
                let known = last.entry(host).or_insert(file);
                if file.name > known.name {
                    *known = file;
                }
            }
            Some(_) => files.push(file),
            // Other tools' logs are of single runs, and their silence says nothing of a host.
            None if file.is_another_tools() && !present.is_empty() => {}
            None => files.push(file),
        }
    }
    files.extend(last.into_values());
    files
}
