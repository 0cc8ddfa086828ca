use std::ops::Deref;
use std::path::PathBuf;
use std::process::Command;

use super::{Logs, Row, Running, Signal, wait_or_explain};

/// A running recorder and its log directory. It is killed on drop.
pub struct Recorder {
    process: Running,
    log_dir: PathBuf,
}

impl Deref for Recorder {
    type Target = Running;

    fn deref(&self) -> &Running {
        &self.process
    }
}

impl Recorder {
    pub fn start(command: &mut Command, log_dir: PathBuf) -> Self {
        Self { process: Running::start(command), log_dir }
    }

    pub fn logs(&self) -> Logs {
        Logs::read(&self.log_dir)
    }

    /// Reads the logs until `check` gives a value. Fails at once if the recorder ends first.
    #[track_caller]
    pub fn wait_for<T>(&self, what: &str, mut check: impl FnMut(&Logs) -> Option<T>) -> T {
        let explain = || format!("{}{}", self.logs().tail(), self.transcript());
        let attempt = || {
            let ended = self.exit_status();
            check(&self.logs()).map(Ok).or(ended.map(Err))
        };
        match wait_or_explain(what, attempt, explain) {
            Ok(value) => value,
            Err(status) => panic!("the recorder ended ({status}) before {what}\n{}", explain()),
        }
    }

    /// The first `gpus` row that matches, among those not yet written when this is called.
    #[track_caller]
    pub fn next_gpu_row(&self, matches: impl Fn(&Row) -> bool) -> Row {
        self.next_row(|logs| &logs.gpus, matches)
    }

    /// As `next_gpu_row`, for `processes`.
    #[track_caller]
    pub fn next_process_row(&self, matches: impl Fn(&Row) -> bool) -> Row {
        self.next_row(|logs| &logs.processes, matches)
    }

    #[track_caller]
    pub fn next_row(&self, table: fn(&Logs) -> &Vec<Row>, matches: impl Fn(&Row) -> bool) -> Row {
        let newest = table(&self.logs()).last().map(|row| row.time("timestamp"));
        self.wait_for("a matching row", |logs| {
            let mut new = table(logs).iter().filter(|row| Some(row.time("timestamp")) > newest);
            new.find(|row| matches(row)).cloned()
        })
    }

    /// Returns once `count` more intervals have been written.
    #[track_caller]
    pub fn wait_for_intervals(&self, count: usize) {
        for _ in 0..count {
            self.next_gpu_row(|_| true);
        }
    }

    /// The first event of this name, however long ago it was written.
    #[track_caller]
    pub fn wait_for_event(&self, name: &str) -> Row {
        self.wait_for(&format!("the event {name}"), |logs| logs.events_named(name).first().cloned())
    }

    /// Waits for it to end by itself, with status 0 and well-formed files.
    #[track_caller]
    pub fn finish(self) -> Logs {
        self.wait().expect_code(0);
        Logs::read_finished(&self.log_dir)
    }

    /// Sends SIGTERM, then as `finish`.
    #[track_caller]
    pub fn stop(self) -> Logs {
        self.signal(Signal::TERM);
        self.finish()
    }
}
