//! Reads the GPUs and the host at each tick. The host is read whatever the driver does.

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result};
use chrono::SubsecRound;

use super::standby::Standby;
use crate::analysis::run::Run;
use crate::analysis::ticks::Ticks;
use crate::cli::time::TimeArgs;
use crate::cmd::logbook::Logbook;
use crate::cmd::poll_loop::{Ending, PollLoop, Polled, Wake};
use crate::cmd::{say, warn};
use crate::config::Config;
use crate::probe::host::Limit;
use crate::probe::host::procfs::ProcFs;
use crate::probe::marks::MarksFile;
use crate::probe::monitor::MonitorSettings;
use crate::probe::tree::Tree;
use crate::probe::{PollOptions, clock};
use crate::store::lock::LockHeld;
use history::output::cannot_write;
use model::UsageError;
use model::census::PhaseMark;
use model::event::Event;
use model::poll::Poll;
use model::run::Exit;
use model::selection::GpuSelection;
use model::state::RecorderRole;

/// How long the command waits for a first reading, so that the counters cover all of it.
const HEAD_START: Duration = Duration::from_millis(25);
/// The same with `--gpus`, so that a mistake in it is refused before the run.
const HEAD_START_TO_CHECK_GPUS: Duration = Duration::from_secs(3);
/// How long the report waits for the last one.
const LAST_POLL_TIMEOUT: Duration = Duration::from_millis(500);
const RELEASE_TIMEOUT: Duration = Duration::from_millis(100);

pub struct Meters {
    pub tree: Tree,
    polls: PollLoop,
    logbook: Option<Logbook>,
    standby: Option<Standby>,
    marks: Option<MarksFile>,
    /// The phases that have yet to be logged.
    phases: Vec<PhaseMark>,
    /// `--gpus`, until a poll has been there to check it against.
    unchecked_selection: Option<GpuSelection>,
    is_demo: bool,
    has_answered: bool,
}

impl Meters {
    pub fn start(config: &Config, args: &TimeArgs) -> Result<Self> {
        let logbook = if args.log_dir.is_some() { open_logbook(config)? } else { None };
        let standby = (args.log_dir.is_some() && logbook.is_none()).then(|| Standby::new(config));
        let open = |path: &Path| MarksFile::open(path).with_context(|| cannot_write(path));
        let marks = args.marks.as_deref().map(open).transpose()?;
        // Runs are measured for the logs alone.
        let host_stats = config.monitor.host_stats && args.log_dir.is_some();
        let settings = &MonitorSettings { host_stats, ..config.monitor.clone() };
        let polls =
            PollLoop::start(settings.clone(), Ticks::for_rows(&config.rows, settings.poll))?;
        let proc = ProcFs::new(&settings.proc_root);
        Ok(Self {
            tree: Tree::new(proc, args.keywords.clone(), settings.command_line),
            polls,
            logbook,
            standby,
            marks,
            phases: Vec::new(),
            unchecked_selection: args.gpus.as_ref().map(|_| settings.gpus.clone()),
            is_demo: settings.demo,
            has_answered: false,
        })
    }

    /// Gives the path to tell the command, which can be written to even if there is no such file.
    pub fn open_marks(&mut self) -> PathBuf {
        match MarksFile::create() {
            Ok(marks) => self.marks.insert(marks).path().to_owned(),
            Err(error) => {
                warn(format!(
                    "phases are not recorded: {error}; set TMPDIR to a writable directory"
                ));
                "/dev/null".into()
            }
        }
    }

    pub async fn head_start(&mut self) -> Result<Option<Polled>> {
        self.request();
        let has_selection = self.unchecked_selection.is_some();
        let wait = if has_selection { HEAD_START_TO_CHECK_GPUS } else { HEAD_START };
        let first = self.polls.poll_by(clock::steady() + wait).await?;
        if let Some(polled) = &first {
            self.check_selection(&polled.poll)?;
        }
        Ok(first)
    }

    fn check_selection(&mut self, poll: &Poll) -> Result<(), UsageError> {
        if poll.driver_fault.is_none()
            && let Some(selection) = self.unchecked_selection.take()
        {
            return self.polls.monitor.check_selection(&selection, "--gpus", poll);
        }
        Ok(())
    }

    /// Has the logs follow the command that was just started, as a run.
    pub fn follow_command(&mut self, pid: u32) {
        self.polls.monitor.follow_command(pid);
    }

    pub fn end_command(&mut self, exit: Exit) {
        self.polls.monitor.end_command(exit);
    }

    pub fn has_answered(&self) -> bool {
        self.has_answered
    }

    pub fn probe_pids(&self) -> Vec<u32> {
        self.polls.monitor.probe_pids()
    }

    fn request(&mut self) {
        let is_row_due = |logbook: &Logbook| logbook.cadence.is_row_due(clock::now());
        let closing = self.logbook.as_ref().is_some_and(is_row_due)
            || self.standby.as_ref().is_some_and(|standby| standby.is_next);
        self.polls.request(options(closing, Vec::new()));
    }

    /// Waits for the next tick or poll, and deals with it. Cancel-safe.
    pub async fn advance(&mut self, run: &mut Run) -> Result<()> {
        match self.polls.next(Duration::MAX).await? {
            Wake::Polled(polled) => self.add(run, Some(*polled)),
            _ if self.polls.is_waiting() => self.add(run, None),
            _ => self.request(),
        }
        Ok(())
    }

    /// Takes a census after the poll, so that it knows every process that the poll lists.
    pub fn add(&mut self, run: &mut Run, polled: Option<Polled>) {
        let listed = polled.iter().flat_map(|polled| polled.poll.processes.keys().copied());
        let census = self.tree.census(&self.probe_pids(), &Vec::from_iter(listed));
        run.add_census(&census);
        self.read_marks(run, false);
        let Some(mut polled) = polled else { return };
        self.has_answered = true;
        self.log(&polled, run.root());
        if let Err(mistake) = self.check_selection(&polled.poll) {
            run.add_warning(mistake.to_string());
        }
        if self.is_demo {
            stand_in_for_demo_jobs(&mut polled.poll, run.root());
        }
        run.doubts.has_foreign_pids |= polled.limits.contains(&Limit::ForeignPids);
        run.doubts.hides_processes |= polled.limits.contains(&Limit::HiddenProcesses);
        run.add_poll(&polled.poll, &polled.steps, &census);
    }

    fn read_marks(&mut self, run: &mut Run, has_ended: bool) {
        let Some(file) = &mut self.marks else { return };
        match file.read(has_ended) {
            Ok(mut marks) => {
                let are_logged = self.logbook.is_some() || self.standby.is_some();
                marks.retain(|mark| run.add_mark(mark.clone()) && are_logged);
                self.phases.extend(marks);
            }
            Err(error) => {
                run.add_warning(format!(
                    "later phases are missing: cannot read the marks: {error}"
                ));
                self.marks = None;
            }
        }
    }

    fn log(&mut self, polled: &Polled, root: u32) {
        if let Some(logbook) = self.standby.as_mut().and_then(|standby| standby.add(polled)) {
            (self.logbook, self.standby) = (Some(logbook), None);
            return;
        }
        let Some(logbook) = &mut self.logbook else { return };
        let (now, mut runs) = (polled.poll.at, polled.poll.runs.iter().map(|run| &run.identity));
        let own = runs.find(|run| run.launcher.as_ref().is_some_and(|(pid, _)| *pid == root));
        // A poll from before the command's start does not have its run.
        for PhaseMark { name, at } in self.phases.extract_if(.., |mark| mark.at < now.steady) {
            let phase = Event::Phase { run: own.cloned().unwrap_or_default(), name };
            logbook.note_earlier(
                phase.at((now.wall - now.steady.saturating_sub(at)).trunc_subsecs(3)),
            );
        }
        logbook.add(polled);
    }

    /// A last poll, which also asks the driver's accounting about the processes that have left.
    pub async fn finish(&mut self, run: &mut Run) -> Result<()> {
        self.read_marks(run, true);
        if self.marks.take().is_some_and(|file| file.lacks_last_newline()) {
            run.add_warning(
                "the last mark has no newline, so its phase starts too late and may be several \
                 names run together: end each name in $GPULOGD_MARKS with a newline"
                    .to_owned(),
            );
        }
        let deadline = clock::steady() + LAST_POLL_TIMEOUT;
        loop {
            let usual = options(self.logbook.is_some(), run.pids_to_account());
            let last = PollOptions { ends_run: true, ..usual };
            match self.polls.end_by(deadline, last).await? {
                Ending::Earlier(polled) => self.add(run, Some(polled)),
                Ending::Last(polled) => {
                    self.add(run, Some(polled));
                    return Ok(());
                }
                Ending::GivenUp(polled) => {
                    self.add(run, None);
                    run.give_up(clock::now());
                    self.log(&polled, run.root());
                    return Ok(());
                }
            }
        }
    }

    /// Gives a warning if rows were lost.
    pub fn close_logs(&mut self) -> Option<String> {
        match self.logbook.take()?.finish("with the run that it measured", || true) {
            0 => None,
            unwritten => Some(format!("{unwritten} rows could not be written to --log-dir")),
        }
    }

    pub fn stop(mut self) {
        self.close_logs();
        self.polls.monitor.stop(RELEASE_TIMEOUT);
    }
}

/// None if another gpulogd records there already, as one of a parallel sweep does.
fn open_logbook(config: &Config) -> Result<Option<Logbook>> {
    match Logbook::open(config, RecorderRole::Time) {
        Ok(logbook) => Ok(Some(logbook)),
        Err(error) => {
            let held = error.downcast::<LockHeld>()?;
            say(format!("{}, so this run leaves the logs to it meanwhile", held.cause()));
            Ok(None)
        }
    }
}

/// No real process is on a simulated GPU, so the command is given the first one's.
fn stand_in_for_demo_jobs(poll: &mut Poll, root: u32) {
    if let Some(Ok(sample)) = poll.gpus.first_mut().map(|gpu| &mut gpu.state) {
        sample.processes.entries.iter_mut().for_each(|entry| entry.pid = root);
    }
}

/// `departed` may have left the lists, and still be in the driver's accounting.
fn options(closing: bool, departed: Vec<u32>) -> PollOptions {
    PollOptions { closing, unpaced: true, accounting: Some(departed), ..PollOptions::default() }
}
