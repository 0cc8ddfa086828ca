//! Keeps the figures behind `/metrics` and `/healthz` up to date, for a server on another thread.

use std::net::SocketAddr;
use std::sync::{Arc, Mutex, PoisonError};

use anyhow::{Context, Result};

use super::http::{Document, Server};
use crate::analysis::running_totals;
use crate::analysis::running_totals::metrics::Metrics;
use crate::analysis::step::Step;
use crate::cmd::logbook::Logbook;
use crate::probe::clock;
use crate::render;
use model::attention;
use model::poll::Poll;

pub struct Exporter {
    metrics: Arc<Mutex<Metrics>>,
    server: Server,
}

impl Exporter {
    /// `replaced` hands over its counters and, if it is the same, its port.
    pub fn start(address: SocketAddr, replaced: Option<&Self>) -> Result<Self> {
        let metrics = replaced.map(|old| Arc::clone(&old.metrics)).unwrap_or_default();
        let shared = Arc::clone(&metrics);
        let server = Server::start(address, replaced.map(|old| &old.server), move |path| {
            // A copy, so that no client holds the lock that the recorder needs.
            let metrics = || shared.lock().unwrap_or_else(PoisonError::into_inner).clone();
            match path {
                "/metrics" => Some(Document {
                    is_ok: true,
                    content_type: render::metrics::CONTENT_TYPE,
                    body: render::metrics::text(&metrics(), clock::now()),
                }),
                "/healthz" => {
                    let trouble = metrics().health.trouble(clock::now().wall);
                    let is_ok = trouble.is_none();
                    let body = trouble.unwrap_or("rows are being written").to_owned() + "\n";
                    Some(Document { is_ok, content_type: "text/plain; charset=utf-8", body })
                }
                _ => None,
            }
        });
        let server = server.with_context(|| {
            format!("cannot listen on {address} (choose another address with --listen)")
        })?;
        tracing::info!("serving http://{}/metrics", server.address);
        Ok(Self { metrics, server })
    }

    pub fn add(&self, poll: &Poll, steps: &[Step], logbook: &Logbook) {
        let (health, fresh_for) = (logbook.health(), logbook.fresh_for());
        let mut metrics = self.metrics.lock().unwrap_or_else(PoisonError::into_inner);
        running_totals::add(&mut metrics, poll, steps, logbook.latest_xids());
        metrics.oom_kills = logbook.oom_kills();
        metrics.attention = attention::list(&logbook.concerns());
        (metrics.health, metrics.fresh_for) = (health, fresh_for);
    }
}
