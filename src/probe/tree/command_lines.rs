//! Reads command lines, which can block, away from the thread that polls, and matches keywords.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::mpsc::{Receiver, Sender, channel};
use std::time::{Duration, Instant};

use crate::probe::child;
use crate::probe::host::CommandLine;
use crate::probe::host::pool::Pool;
use crate::probe::host::procfs::ProcFs;

/// Slower readings join a later census.
const PATIENCE: Duration = Duration::from_millis(20);

pub struct Reading {
    pub command: String,
    pub is_match: bool,
}

type Message = (u32, Option<Reading>);

pub struct CommandLines {
    reader: Arc<Reader>,
    pool: Pool,
    messages: (Sender<Message>, Receiver<Message>),
    unanswered: BTreeSet<u32>,
    /// Those asked for since the last collection.
    awaited: BTreeSet<u32>,
}

struct Reader {
    proc: ProcFs,
    keywords: Vec<String>,
    mode: CommandLine,
    own_name: String,
}

impl CommandLines {
    pub fn new(proc: ProcFs, keywords: Vec<String>, mode: CommandLine) -> Self {
        let own_path = std::env::args_os().next().unwrap_or_default();
        let own_name = file_name(&own_path.to_string_lossy()).to_owned();
        Self {
            reader: Arc::new(Reader { proc, keywords, mode, own_name }),
            pool: Pool::default(),
            messages: channel(),
            unanswered: BTreeSet::new(),
            awaited: BTreeSet::new(),
        }
    }

    pub fn has_keywords(&self) -> bool {
        !self.reader.keywords.is_empty()
    }

    /// A process that is not followed yields a reading only if it matches.
    pub fn ask(&mut self, pid: u32, is_followed: bool) {
        if self.unanswered.insert(pid) {
            self.awaited.insert(pid);
            let (reader, sender) = (Arc::clone(&self.reader), self.messages.0.clone());
            self.pool.run(move || drop(sender.send((pid, reader.read(pid, is_followed)))));
        }
    }

    pub fn collect(&mut self) -> Vec<(u32, Reading)> {
        let (deadline, mut readings) = (Instant::now() + PATIENCE, Vec::new());
        let mut awaited = std::mem::take(&mut self.awaited);
        self.pool.unblock();
        loop {
            let left = deadline.saturating_duration_since(Instant::now());
            let wait = if awaited.is_empty() { Duration::ZERO } else { left };
            let Ok((pid, reading)) = self.messages.1.recv_timeout(wait) else { return readings };
            awaited.remove(&pid);
            self.unanswered.remove(&pid);
            readings.extend(reading.map(|reading| (pid, reading)));
        }
    }
}

impl Reader {
    fn read(&self, pid: u32, is_followed: bool) -> Option<Reading> {
        let cmdline = self.proc.cmdline(pid).filter(|bytes| !bytes.is_empty())?;
        let is_match = self.matches(&String::from_utf8_lossy(&cmdline));
        (is_followed || is_match).then(|| Reading { command: self.mode.render(&cmdline), is_match })
    }

    fn matches(&self, cmdline: &str) -> bool {
        let program = file_name(cmdline.split('\0').next().unwrap_or_default());
        let line = cmdline.replace('\0', " ");
        // A shell, `sudo` or `timeout` that runs gpulogd has the keyword in its command line too.
        let is_own = [self.own_name.as_str(), child::NAME].contains(&program)
            || line.contains(&format!("{} time ", self.own_name));
        !is_own && self.keywords.iter().any(|word| line.contains(word))
    }
}

fn file_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}
