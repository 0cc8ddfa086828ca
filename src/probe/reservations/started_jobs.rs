//! The Slurm jobs that have been seen with a cgroup. Without one, such a job is over, while any
//! other may have yet to start a step. A file carries them across a restart, and with them the
//! [`Disproof`] of bare numbers.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::sync::mpsc::channel;

use super::scanner::Disproof;
use crate::probe::host::pool::{Pool, Urgency};

/// Starts the line that holds the disproof. Each other line is a job's run.
const DISPROOF_MARK: &str = "numbers disproved: ";

pub struct StartedJobs {
    file: Option<PathBuf>,
    lines: BTreeSet<String>,
    disproof: Disproof,
    pub is_saved: bool,
    /// The file is among the logs, whose disk may hang.
    writer: Pool<(), ()>,
}

impl StartedJobs {
    pub fn load(file: Option<PathBuf>, disproof: Disproof) -> Self {
        let saved = file.as_ref().and_then(|file| fs::read_to_string(file).ok());
        let lines: BTreeSet<_> = saved.unwrap_or_default().lines().map(str::to_owned).collect();
        if let Some(evidence) = lines.iter().find_map(|line| line.strip_prefix(DISPROOF_MARK)) {
            disproof.get_or_init(|| evidence.to_owned());
        }
        Self { file, lines, disproof, is_saved: true, writer: Pool::new(1, channel().0) }
    }

    pub fn contains(&self, run: &str) -> bool {
        self.lines.contains(run)
    }

    pub fn replace(&mut self, runs: BTreeSet<String>) {
        let mut lines = runs;
        lines.extend(self.disproof.get().map(|evidence| format!("{DISPROOF_MARK}{evidence}")));
        if lines != self.lines {
            (self.lines, self.is_saved) = (lines, false);
        }
        if !self.is_saved
            && let Some(file) = self.file.clone()
        {
            let lines: String = self.lines.iter().map(|line| format!("{line}\n")).collect();
            self.is_saved = self.writer.ask((), Urgency::Last, move || save(&file, &lines));
        }
    }
}

fn save(file: &Path, lines: &str) {
    if let Err(error) = replace_privately(file, lines) {
        tracing::warn!(
            "cannot write {} ({error}), so a job whose epilog is missed may stay reserved after a \
             restart",
            file.display()
        );
    }
}

/// Other users need not learn which jobs ran.
fn replace_privately(file: &Path, lines: &str) -> io::Result<()> {
    let draft = file.with_extension("jobs-draft");
    let _ = fs::remove_file(&draft);
    let mut created = File::options().write(true).create_new(true).mode(0o600).open(&draft)?;
    created.write_all(lines.as_bytes())?;
    fs::rename(draft, file)
}
