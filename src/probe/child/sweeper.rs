//! The thread that answers requests, and its replacement when it stalls.

use std::io::{self, Write};
use std::os::unix::net::UnixStream;
use std::sync::{Arc, Condvar, Mutex, OnceLock};
use std::thread;
use std::time::Duration;

use super::all_gpus::AllGpus;
use super::stall_timer::StallTimer;
use crate::probe::awake;
use crate::probe::locked;
use crate::probe::nvml::{Library, Meter};
use crate::probe::unused_pages::UnusedPages;
use crate::probe::wire::{self, Inbox, Reply, Request};

pub struct Sweepers {
    socket: UnixStream,
    inbox: Mutex<Inbox>,
    gpus: OnceLock<AllGpus>,
    /// Also held to write, so that a stalled sweeper and its replacement never both answer.
    turn: Mutex<Turn>,
    idle: Condvar,
}

struct Turn {
    /// The current sweeper's, by which it knows that it is current.
    timer: Arc<StallTimer>,
    pending: Option<Arc<Request>>,
    stall_timeout: Duration,
}

impl Sweepers {
    pub fn new(socket: UnixStream, inbox: Inbox, stall_timeout: Duration) -> Arc<Self> {
        let turn = Mutex::new(Turn { timer: Arc::default(), pending: None, stall_timeout });
        Arc::new(Self {
            socket,
            inbox: inbox.into(),
            gpus: OnceLock::new(),
            turn,
            idle: Condvar::new(),
        })
    }

    pub fn start(
        self: &Arc<Self>,
        open: impl FnOnce() -> Result<Library, String> + Send + 'static,
    ) -> io::Result<()> {
        let timer = Arc::clone(&locked(&self.turn).timer);
        self.spawn(move |this| match open().and_then(|library| this.prepare(library)) {
            Ok(driver_version) => {
                this.send(&Reply::Ready { driver_version })?;
                this.serve(&timer, None)
            }
            Err(cause) => this.send(&Reply::Failed(cause)),
        })
    }

    fn prepare(&self, library: Library) -> Result<String, String> {
        self.send(&Reply::Opened).map_err(|error| error.to_string())?;
        let count =
            library.count(&mut Meter::default()).map_err(|failure| failure.explain_for_driver())?;
        self.gpus.get_or_init(|| AllGpus::new(library, count));
        Ok(library.driver_version())
    }

    fn spawn(
        self: &Arc<Self>,
        work: impl FnOnce(&Self) -> io::Result<()> + Send + 'static,
    ) -> io::Result<()> {
        let this = Arc::clone(self);
        thread::Builder::new().spawn(move || work(&this)).map(drop)
    }

    fn send(&self, reply: &Reply) -> io::Result<()> {
        (&self.socket).write_all(&wire::encode(reply, 4096)?)
    }

    /// Answers requests, starting with an inherited one, until another thread takes over.
    fn serve(
        &self,
        timer: &Arc<StallTimer>,
        mut inherited: Option<Arc<Request>>,
    ) -> io::Result<()> {
        let Some(gpus) = self.gpus.get() else { return Ok(()) };
        let is_current = |turn: &Turn| Arc::ptr_eq(&turn.timer, timer);
        let mut unused_pages = UnusedPages::default();
        loop {
            let after_stall = inherited.is_some();
            let request = match inherited.take() {
                Some(request) => request,
                None => Arc::new(locked(&self.inbox).receive::<Request>(&self.socket)?),
            };
            {
                let mut turn = locked(&self.turn);
                turn.pending = Some(Arc::clone(&request));
                turn.stall_timeout = request.stall_timeout;
            }
            let swept =
                gpus.sweep(&request, timer, after_stall, || is_current(&locked(&self.turn)));
            let mut turn = locked(&self.turn);
            if !is_current(&turn) {
                return Ok(());
            }
            turn.pending = None;
            let reply = match swept {
                Ok(sweep) => Reply::Swept(sweep),
                Err(failure) => Reply::Failed(failure.explain_for_driver()),
            };
            self.send(&reply).inspect_err(|_| self.idle.notify_all())?;
            drop(turn);
            unused_pages.release_if_due();
        }
    }

    /// Replaces the sweeper if it has stalled, and says how long it can now be left alone.
    pub fn supervise(self: &Arc<Self>) -> io::Result<Duration> {
        let mut turn = locked(&self.turn);
        let in_task = turn.timer.time_in_task();
        if in_task < turn.stall_timeout {
            return Ok((turn.stall_timeout - in_task).min(awake::TICK));
        }
        if let (Some(request), Some(gpus)) = (turn.pending.clone(), self.gpus.get()) {
            gpus.suspect_all();
            turn.timer = Arc::default();
            let timer = Arc::clone(&turn.timer);
            self.spawn(move |this| this.serve(&timer, Some(request)))?;
        }
        Ok(turn.stall_timeout.min(awake::TICK))
    }

    /// It calls the driver, so it can hang.
    pub fn release_gpus(&self) {
        if let Some(gpus) = self.gpus.get() {
            gpus.release();
        }
    }

    /// Gives a sweep in progress a moment to leave the driver, before that is shut down.
    pub fn retire(&self, patience: Duration) {
        let _ = self
            .idle
            .wait_timeout_while(locked(&self.turn), patience, |turn| turn.pending.is_some());
    }
}
