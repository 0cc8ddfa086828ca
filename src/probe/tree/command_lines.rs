//! Reads command lines, which can block, away from the thread that polls, and matches keywords.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::mpsc::{Receiver, channel};
use std::time::{Duration, Instant};

use crate::probe::child;
use crate::probe::host::CommandLine;
use crate::probe::host::lookups::MOST_COMMAND_THREADS;
use crate::probe::host::pool::{Pool, Urgency};
use crate::probe::host::procfs::ProcFs;

/// Slower readings join a later census.
const PATIENCE: Duration = Duration::from_millis(20);

pub struct FoundCommand {
    pub command: String,
    pub is_match: bool,
}

pub struct CommandLines {
    matcher: Arc<KeywordMatcher>,
    pool: Pool<u32, (u32, Option<FoundCommand>)>,
    answers: Receiver<(u32, Option<FoundCommand>)>,
    /// Those asked for since the last collection.
    awaited: BTreeSet<u32>,
}

struct KeywordMatcher {
    proc: ProcFs,
    keywords: Vec<String>,
    mode: CommandLine,
    own_name: String,
}

impl CommandLines {
    pub fn new(proc: ProcFs, keywords: Vec<String>, mode: CommandLine) -> Self {
        let own_path = std::env::args_os().next().unwrap_or_default();
        let own_name = file_name(&own_path.to_string_lossy()).to_owned();
        let (sender, answers) = channel();
        Self {
            matcher: Arc::new(KeywordMatcher { proc, keywords, mode, own_name }),
            pool: Pool::new(MOST_COMMAND_THREADS, sender),
            answers,
            awaited: BTreeSet::new(),
        }
    }

    pub fn has_keywords(&self) -> bool {
        !self.matcher.keywords.is_empty()
    }

    /// A process that is not followed yields its command only if it matches.
    pub fn ask(&mut self, pid: u32, is_followed: bool, urgency: Urgency) {
        let matcher = Arc::clone(&self.matcher);
        if self.pool.ask(pid, urgency, move || (pid, matcher.read(pid, is_followed))) {
            self.awaited.insert(pid);
        }
    }

    /// Waits a moment for what has been asked. `pids` are those that exist, in order.
    pub fn collect(&mut self, pids: &[u32]) -> Vec<(u32, FoundCommand)> {
        let (deadline, mut commands) = (Instant::now() + PATIENCE, Vec::new());
        let mut awaited = std::mem::take(&mut self.awaited);
        self.pool.retain(|pid| pids.binary_search(&pid).is_ok());
        self.pool.set_going();
        loop {
            let left = deadline.saturating_duration_since(Instant::now());
            let wait = if awaited.is_empty() { Duration::ZERO } else { left };
            let Ok((pid, found)) = self.answers.recv_timeout(wait) else { return commands };
            awaited.remove(&pid);
            if let Some(found) = found {
                commands.push((pid, found));
            }
        }
    }
}

impl KeywordMatcher {
    fn read(&self, pid: u32, is_followed: bool) -> Option<FoundCommand> {
        let cmdline = self.proc.cmdline(pid)?;
        let is_match = self.matches(&String::from_utf8_lossy(&cmdline));
        if !is_followed && !is_match {
            return None;
        }
        Some(FoundCommand { command: self.mode.render(&cmdline), is_match })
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
