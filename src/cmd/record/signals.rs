//! The signals that the recorder heeds.

use std::future::poll_fn;
use std::io;
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use futures_core::Stream;
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM, SIGXFSZ};

pub enum Signal {
    Stop(&'static str),
    Reload,
}

pub struct Signals {
    stream: signal_hook_tokio::Signals,
    is_stopping: Arc<AtomicBool>,
}

impl Signals {
    pub fn new() -> io::Result<Self> {
        let is_stopping = Arc::default();
        // A second signal changes nothing: `timeout` sends two, and a stop is bounded anyway.
        for signal in [SIGTERM, SIGINT] {
            signal_hook::flag::register(signal, Arc::clone(&is_stopping))?;
        }
        // A write past `ulimit -f` must fail, not kill.
        signal_hook::flag::register(SIGXFSZ, Arc::default())?;
        Ok(Self {
            stream: signal_hook_tokio::Signals::new([SIGTERM, SIGINT, SIGHUP])?,
            is_stopping,
        })
    }

    /// Cancel-safe.
    pub async fn next(&mut self) -> Signal {
        match poll_fn(|context| Pin::new(&mut self.stream).poll_next(context)).await {
            Some(SIGHUP) => Signal::Reload,
            Some(SIGINT) => Signal::Stop("on SIGINT"),
            _ => Signal::Stop("on SIGTERM"),
        }
    }

    pub fn is_stopping(&self) -> bool {
        self.is_stopping.load(Ordering::Relaxed)
    }
}
