//! The Slurm jobs that have been seen with a cgroup. Without one, such a job is over, while any
//! other may have yet to start a step. A file carries them across a restart.

use std::collections::BTreeSet;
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
        let saved = file.as_ref().and_then(|file| std::fs::read_to_string(file).ok());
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
    let draft = file.with_extension("jobs-draft");
    if let Err(error) = std::fs::write(&draft, lines).and_then(|()| std::fs::rename(&draft, file)) {
        tracing::warn!(
            "cannot write {} ({error}), so a job whose epilog is missed may stay reserved after a \
             restart",
            file.display()
        );
    }
}
