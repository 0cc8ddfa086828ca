//! Keeps apart the logs of several machines that name neither host nor UUID: each has a GPU 0.

use std::collections::HashSet;
use std::path::PathBuf;

use crate::source::file::LogFile;
use crate::source::open::without_gz;
use model::rows::Table;

/// Gives each such log its file's name for a host, unless they all continue one another.
pub fn name(files: &mut [LogFile]) {
    let is_local =
        |file: &LogFile| file.survey.as_ref().is_some_and(|survey| survey.local_gpus.is_some());
    let of_table =
        |table| files.iter().filter(move |file| is_local(file) && file.tables.contains(&table));
    let tables = [Table::Gpus, Table::Processes];
    if tables.into_iter().all(|table| are_one_machine(of_table(table).collect())) {
        return;
    }
    let stem = |file: &LogFile| without_gz(&file.path).with_extension("");
    let short = |file: &LogFile| stem(file).file_name().map(PathBuf::from).unwrap_or_default();
    let short_will_do = tables.into_iter().all(|table| {
        of_table(table).map(short).collect::<HashSet<_>>().len() == of_table(table).count()
    });
    for file in files.iter_mut().filter(|file| is_local(file)) {
        let name = if short_will_do { short(file) } else { file.path.clone() };
        file.host = name.to_string_lossy().into_owned();
    }
}

/// Whether the files lie together, have the same columns and GPUs, and follow each other in time.
fn are_one_machine(mut files: Vec<&LogFile>) -> bool {
    files.sort_by_key(|file| file.earliest);
    files.windows(2).all(|pair| {
        let surveys = pair[0].survey.as_ref().zip(pair[1].survey.as_ref());
        surveys.is_some_and(|(first, second)| {
            pair[0].path.parent() == pair[1].path.parent()
                && first.local_gpus == second.local_gpus
                && first.latest.is_some()
                && first.latest < second.earliest
        })
    })
}
