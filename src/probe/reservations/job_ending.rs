//! The exit status that a scheduler's hook leaves for a job, in `.ID.ended` beside the jobs' files.

use super::{ReservationSources, trusted_file};
use model::run::{Exit, ExitNews};
use model::units::Bytes;

const LARGEST_FILE: Bytes = Bytes(1 << 10);

/// The hook writes it before it removes the job's file. It can block.
pub fn read(sources: &ReservationSources, job: &str) -> ExitNews {
    let (Some(directory), Some((_, id))) = (&sources.jobs_dir, job.split_once(':')) else {
        return ExitNews::Unknown;
    };
    let is_hook_to_come = directory.join(id).exists();
    let file = trusted_file::read(&directory.join(format!(".{id}.ended")), LARGEST_FILE);
    match file.ok().flatten().and_then(|file| parse(&String::from_utf8_lossy(&file.bytes))) {
        Some(exit) => ExitNews::Known(exit),
        None if is_hook_to_come => ExitNews::Awaited,
        None => ExitNews::Unknown,
    }
}

/// `STATUS:SIGNAL`, as Slurm gives it.
fn parse(text: &str) -> Option<Exit> {
    let (status, signal) = text.trim().split_once(':')?;
    match signal.parse().ok()? {
        0 => status.parse().ok().map(Exit::Status),
        signal => Some(Exit::Signal(signal)),
    }
}
