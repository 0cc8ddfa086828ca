//! The signals that the recorder heeds.

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM, SIGUSR1, SIGXFSZ};

use crate::cmd::signals;

pub enum Signal {
    Stop(&'static str),
    Reload,
    CloseRow,
}

pub struct RecorderSignals {
    stream: signals::Signals,
    is_stopping: Arc<AtomicBool>,
}

impl RecorderSignals {
    pub fn new() -> io::Result<Self> {
        let is_stopping = Arc::default();
        // A second signal changes nothing: `timeout` sends two, and a stop is bounded anyway.
        for signal in [SIGTERM, SIGINT] {
            signal_hook::flag::register(signal, Arc::clone(&is_stopping))?;
        }
        // A write past `ulimit -f` must fail, not kill.
        signal_hook::flag::register(SIGXFSZ, Arc::default())?;
        Ok(Self { stream: signals::Signals::new([SIGTERM, SIGINT, SIGHUP, SIGUSR1])?, is_stopping })
    }

    /// Cancel-safe.
    pub async fn next(&mut self) -> Signal {
        match self.stream.next().await {
            SIGHUP => Signal::Reload,
            SIGUSR1 => Signal::CloseRow,
            SIGINT => Signal::Stop("on SIGINT"),
            _ => Signal::Stop("on SIGTERM"),
        }
    }

    pub fn is_stopping(&self) -> bool {
        self.is_stopping.load(Ordering::Relaxed)
    }
}
