//! The Slurm jobs that have been seen with a cgroup. Without one, such a job is over, while any
//! other may have yet to start a step. A file carries them across a restart.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::sync::mpsc::channel;

use crate::probe::host::pool::{Pool, Urgency};

pub struct StartedJobs {
    file: Option<PathBuf>,
    runs: BTreeSet<String>,
    pub is_saved: bool,
    /// The file is among the logs, whose disk may hang.
    writer: Pool<(), ()>,
}

impl StartedJobs {
    pub fn load(file: Option<PathBuf>) -> Self {
        let saved = file.as_ref().and_then(|file| fs::read_to_string(file).ok());
        let runs = saved.unwrap_or_default().lines().map(str::to_owned).collect();
        Self { file, runs, is_saved: true, writer: Pool::new(1, channel().0) }
    }

    pub fn contains(&self, run: &str) -> bool {
        self.runs.contains(run)
    }

    pub fn replace(&mut self, runs: BTreeSet<String>) {
        if runs != self.runs {
            (self.runs, self.is_saved) = (runs, false);
        }
        if !self.is_saved
            && let Some(file) = self.file.clone()
        {
            let lines: String = self.runs.iter().map(|run| format!("{run}\n")).collect();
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
