//! Notices an export that was given a name like the recorder's, such as `gpus-all-<time>.csv`.

use std::collections::{HashMap, HashSet};

use crate::source::file::LogFile;
use model::rows::Table;

/// Takes the recorder's name from each file whose first row is not of the host in that name. One
/// file is opened for each table and host, and the others only if that one is misnamed.
pub fn forget_wrong_hosts(files: &mut [LogFile]) {
    let series = positions_by_series(files);
    let mut seen = HashSet::new();
    let tables = series.keys().map(|(table, _)| *table);
    let of_several_hosts: HashSet<_> = tables.filter(|table| !seen.insert(*table)).collect();
    for ((table, _), positions) in series {
        if !of_several_hosts.contains(&table) || !names_another_host(&files[positions[0]]) {
            continue;
        }
        for position in positions {
            if names_another_host(&files[position]) {
                forget_name(&mut files[position]);
            }
        }
    }
}

fn positions_by_series(files: &[LogFile]) -> HashMap<(Table, String), Vec<usize>> {
    let mut series: HashMap<_, Vec<_>> = HashMap::new();
    for (position, file) in files.iter().enumerate() {
        if let Some(name) = &file.name {
            series.entry((name.table, name.host.clone())).or_default().push(position);
        }
    }
    series
}

fn forget_name(file: &mut LogFile) {
    let path = std::mem::take(&mut file.path);
    *file = LogFile { path, named: file.named, ..LogFile::default() };
}

fn names_another_host(file: &LogFile) -> bool {
    first_host(file).is_some_and(|host| !host.is_empty() && host != file.host)
}

fn first_host(file: &LogFile) -> Option<String> {
    let head = file.head().ok()?;
    let mut reader = csv::Reader::from_reader(&head[..]);
    let position = reader.headers().ok()?.iter().position(|name| name == "host")?;
    Some(reader.records().next()?.ok()?.get(position)?.to_owned())
}
