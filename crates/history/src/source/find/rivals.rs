//! Finds the files that may hold the same rows as another, from their tables, hosts and times.

use std::collections::{BTreeSet, HashMap};

use chrono::{DateTime, TimeDelta, Utc};

use super::skip;
use crate::filter::Filter;
use crate::source::file::LogFile;
use model::range::Range;
use model::rows::Table;

/// A recorder's row that starts this long before an export's first may still reach into it.
const LONGEST_ROW: TimeDelta = TimeDelta::days(1);

/// A file that does not have the recorder's name, and whose rows have times.
struct Dated<'a> {
    position: usize,
    file: &'a LogFile,
    from: DateTime<Utc>,
    to: DateTime<Utc>,
}

/// The positions of the files that may share time with another, and the recorder's files that they
/// may share it with.
pub fn sharing_time(
    files: &[LogFile],
    passed_over: &[LogFile],
    filter: &Filter,
) -> (Vec<usize>, Vec<LogFile>) {
    let mut dated = Vec::new();
    for (position, file) in files.iter().enumerate() {
        if let (Some(from), Some(to)) = (file.earliest, file.latest) {
            dated.push(Dated { position, file, from, to });
        }
    }
    dated.sort_by_key(|it| it.from);
    let (Some(first), Some(last)) = (dated.first(), dated.iter().map(|it| it.to).max()) else {
        return (Vec::new(), Vec::new());
    };
    let since = filter.range.since.map_or(first.from, |since| since.max(first.from)) - LONGEST_ROW;
    let range = Range { since: Some(since), until: Some(last + TimeDelta::seconds(1)) };
    let recorded = files.iter().chain(passed_over).filter(|file| file.name.is_some());
    let (mut recorded, _) = skip::recorded(recorded.cloned().collect(), &filter.of_everyone(range));

    let mut contested = BTreeSet::new();
    let mut last_contested = HashMap::new();
    for table in Table::ALL {
        let of_table: Vec<_> = dated.iter().filter(|it| it.file.tables.contains(&table)).collect();
        contested.extend(overlapping(&of_table));
        let recorded_from = first_start_by_host(&recorded, table);
        for it in of_table {
            if recorded_from.get(&it.file.only_host()).is_some_and(|from| *from <= it.to) {
                contested.insert(it.position);
                let last = last_contested.entry((table, it.file.only_host())).or_insert(it.to);
                *last = it.to.max(*last);
            }
        }
    }
    recorded.retain(|file| {
        let last = |host| last_contested.get(&(file.tables[0], host)).copied();
        file.earliest <= last(None).max(last(file.only_host()))
    });
    (contested.into_iter().collect(), recorded)
}

/// `None` stands for any host.
fn first_start_by_host(recorded: &[LogFile], table: Table) -> HashMap<Option<&str>, DateTime<Utc>> {
    let mut starts = HashMap::new();
    for name in recorded.iter().filter_map(|file| file.name.as_ref()) {
        if name.table == table {
            for host in [None, Some(name.host.as_str())] {
                let start = starts.entry(host).or_insert(name.start);
                *start = name.start.min(*start);
            }
        }
    }
    starts
}

/// The positions of those that share time with another. They must be in order of their starts.
fn overlapping(files: &[&Dated<'_>]) -> Vec<usize> {
    let (mut positions, mut open) = (Vec::new(), Vec::<&Dated<'_>>::new());
    let mut is_listed = vec![false; files.iter().map(|it| it.position + 1).max().unwrap_or(0)];
    for next in files {
        open.retain(|earlier| next.from < earlier.to || next.from == earlier.from);
        for earlier in open.iter().filter(|earlier| may_share_rows(earlier.file, next.file)) {
            for position in [earlier.position, next.position] {
                if !std::mem::replace(&mut is_listed[position], true) {
                    positions.push(position);
                }
            }
        }
        open.push(next);
    }
    positions
}

fn may_share_rows(one: &LogFile, other: &LogFile) -> bool {
    if one.dataset().is_some() && one.dataset() == other.dataset() {
        return false;
    }
    match (one.only_host(), other.only_host()) {
        (Some(one), Some(other)) => one == other,
        _ => true,
    }
}
