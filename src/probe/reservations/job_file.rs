//! The files that a scheduler's hook writes, one for each job.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::io::ErrorKind;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use chrono::DateTime;

use super::entry::{DeviceName, SchedulerEntry, excerpt};
use super::slurm_config::SlurmNode;
use super::trusted_file;
use model::reservation::{ReservationHolder, ReservationProblem};
use model::text;
use model::units::Bytes;

const LARGEST_FILE: Bytes = Bytes(64 << 10);
const MOST_FILES: usize = 4096;
const KEYS: [&str; 12] = [
    "job",
    "name",
    "array_task",
    "gpus",
    "uid",
    "account",
    "partition",
    "until",
    "sluid",
    "start_by",
    "slurm_conf",
    "node",
];

pub struct JobFile {
    pub entry: SchedulerEntry,
    pub slurm_node: SlurmNode,
    /// Differs between two runs of a job that was requeued.
    pub run: String,
}

pub fn read_all(directory: &Path, problems: &mut Vec<ReservationProblem>) -> Vec<JobFile> {
    let mut files = Vec::new();
    for path in list(directory, problems) {
        match read(&path) {
            Ok(file) => files.extend(file),
            Err(cause) => {
                let explanation = format!("{cause}, so the file is ignored");
                problems.push(ReservationProblem { path, explanation });
            }
        }
    }
    files
}

fn list(directory: &Path, problems: &mut Vec<ReservationProblem>) -> Vec<PathBuf> {
    let mut note =
        |explanation| problems.push(ReservationProblem { path: directory.into(), explanation });
    let entries = match std::fs::read_dir(directory) {
        Ok(entries) => entries,
        // Most machines have no scheduler.
        Err(error) if error.kind() == ErrorKind::NotFound => return Vec::new(),
        Err(error) => {
            note(format!("it cannot be listed ({error}), so no job's reservation is recorded"));
            return Vec::new();
        }
    };
    // A hook writes its draft under a name that starts with a dot.
    let finished =
        entries.flatten().filter(|entry| !entry.file_name().as_bytes().starts_with(b"."));
    let mut paths: Vec<_> = finished.take(MOST_FILES + 1).map(|entry| entry.path()).collect();
    if paths.len() > MOST_FILES {
        paths.truncate(MOST_FILES);
        note(format!("only {MOST_FILES} of its files are read: remove those of finished jobs"));
    }
    paths.sort();
    paths
}

/// None if the job has ended since the directory was listed.
fn read(path: &Path) -> Result<Option<JobFile>, String> {
    let Some(file) = trusted_file::read(path, LARGEST_FILE)? else { return Ok(None) };
    let (content, ..) = encoding_rs::UTF_8.decode(&file.bytes);
    let values = values(&content)?;
    let required = |key| values.get(key).copied().ok_or_else(|| format!("it gives no {key}"));
    let optional = |key| values.get(key).map(|value| text::clean(value)).unwrap_or_default();

    let job = job_name(required("job")?)?;
    let run = format!("{job} {}.{:09}", file.modified.0, file.modified.1);
    let holder = ReservationHolder {
        job,
        job_name: optional("name"),
        array_task: optional("array_task"),
        job_by_sluid: match optional("sluid").as_str() {
            "" => String::new(),
            sluid => format!("slurm:{sluid}"),
        },
        uid: parsed(&values, "uid", "a number")?,
        account: optional("account"),
        partition: optional("partition"),
        ..ReservationHolder::default()
    };
    let names = required("gpus")?.split([',', ' ', '\t']).filter(|name| !name.is_empty());
    let devices: Vec<_> = names.flat_map(devices_named).collect();
    if devices.is_empty() {
        return Err("it gives no gpus".to_owned());
    }
    let time = |key| parsed(&values, key, "a time such as 2026-03-01T18:00:00Z");
    let entry = SchedulerEntry {
        path: path.to_owned(),
        holder,
        devices,
        until: time("until")?,
        start_by: time("start_by")?,
        written: DateTime::from_timestamp(file.modified.0, file.modified.1 as u32),
        ..SchedulerEntry::default()
    };
    let slurm_node = SlurmNode {
        slurm_conf: values.get("slurm_conf").map(PathBuf::from),
        name: values.get("node").map(|name| name.to_string()),
    };
    Ok(Some(JobFile { entry, slurm_node, run }))
}

/// Keeps one entry for each job: that of the file named for its ID, or else of the newest file.
pub fn drop_rivals(entries: &mut Vec<SchedulerEntry>, problems: &mut Vec<ReservationProblem>) {
    let rank = |entry: &SchedulerEntry| {
        let id = entry.holder.job.split_once(':').map(|(_, id)| id);
        let is_named_for_id = entry.path.file_name().and_then(|name| name.to_str()) == id;
        Reverse((is_named_for_id, entry.written))
    };
    entries.sort_by(|a, b| (&a.holder.job, rank(a)).cmp(&(&b.holder.job, rank(b))));
    entries.dedup_by(|rival, kept| {
        if rival.holder.job != kept.holder.job {
            return false;
        }
        let has_same_gpus = BTreeSet::from_iter(&rival.devices) == BTreeSet::from_iter(&kept.devices);
        if rival.holder != kept.holder || !has_same_gpus {
            let explanation = format!(
                "{} gives {} other GPUs or another owner, so this file is ignored: keep one file for \
                 each job",
                text::clean(&kept.path.to_string_lossy()),
                kept.holder.job
            );
            problems.push(ReservationProblem { path: rival.path.clone(), explanation });
        }
        true
    });
}

/// A range of numbers, as `--gpus` takes them, or one name.
fn devices_named(name: &str) -> Vec<DeviceName> {
    match name.split_once('-').map(|(first, last)| (first.parse::<u8>(), last.parse::<u8>())) {
        Some((Ok(first), Ok(last))) if first <= last => {
            (first..=last).map(|number| DeviceName::Number(number.into())).collect()
        }
        _ => vec![DeviceName::parse(name)],
    }
}

type JobFields<'a> = BTreeMap<&'static str, &'a str>;

/// Those of the known keys that have a value.
fn values(content: &str) -> Result<JobFields<'_>, String> {
    let mut values = JobFields::new();
    for line in content.split(['\n', '\r']).map(str::trim) {
        if line.is_empty() || line.starts_with('#') {
            continue;
        }
        let Some((key, value)) = line.split_once('=') else {
            return Err(format!("the line '{}' is not key=value", excerpt(line)));
        };
        let known = KEYS.into_iter().find(|known| known.eq_ignore_ascii_case(key.trim()));
        let value = value.trim().trim_matches(['"', '\'']);
        if let Some(key) = known
            && !value.is_empty()
            && values.insert(key, value).is_some_and(|earlier| earlier != value)
        {
            return Err(format!("it gives {key} twice"));
        }
    }
    Ok(values)
}

fn parsed<T: std::str::FromStr>(
    values: &JobFields<'_>,
    key: &str,
    expected: &str,
) -> Result<Option<T>, String> {
    let Some(value) = values.get(key) else { return Ok(None) };
    match value.parse() {
        Ok(parsed) => Ok(Some(parsed)),
        Err(_) => Err(format!("its {key} '{}' is not {expected}", excerpt(value))),
    }
}

/// A job that is spelled otherwise than its processes' would look unused.
fn job_name(value: &str) -> Result<String, String> {
    let is_word = |word: &str| {
        !word.is_empty() && word.chars().all(|c| c.is_ascii_alphanumeric() || "._-+[]".contains(c))
    };
    match value.split_once(':') {
        Some((scheduler, id)) if is_word(scheduler) && is_word(id) => {
            Ok(text::clean(&format!("{}:{id}", scheduler.to_ascii_lowercase())))
        }
        _ => Err(format!("its job '{}' is not a scheduler and an ID, as slurm:42", excerpt(value))),
    }
}
