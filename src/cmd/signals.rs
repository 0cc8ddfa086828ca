//! Signals as something to await.

use std::ffi::c_int;
use std::future::poll_fn;
use std::io;
use std::pin::Pin;

use futures_core::Stream;
use signal_hook::consts::SIGTERM;

pub struct Signals(signal_hook_tokio::Signals);

impl Signals {
    pub fn new(signals: impl IntoIterator<Item = c_int>) -> io::Result<Self> {
        signal_hook_tokio::Signals::new(signals).map(Self)
    }

    /// Cancel-safe.
    pub async fn next(&mut self) -> c_int {
        poll_fn(|context| Pin::new(&mut self.0).poll_next(context)).await.unwrap_or(SIGTERM)
    }
}
