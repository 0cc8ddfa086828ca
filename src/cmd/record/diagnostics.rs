//! What the recorder says on stderr: what it found at start-up, and then only trouble.

use std::fmt;
use std::io::{self, Write};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, Receiver, SyncSender};
use std::time::Duration;

use tracing::{Level, Subscriber};
use tracing_subscriber::fmt::format::Writer;
use tracing_subscriber::fmt::{FmtContext, FormatEvent, FormatFields};
use tracing_subscriber::registry::LookupSpan;

use crate::cmd::lock_holder;
use crate::config::Config;
use crate::probe::host::procfs::ProcFs;
use model::calendar::Calendar;
use model::poll::Poll;
use model::text::escape_controls;

const MOST_QUEUED_LINES: usize = 256;

static IS_QUIET: AtomicBool = AtomicBool::new(false);

/// Whether only errors are printed from now on.
pub fn set_quiet(is_quiet: bool) {
    IS_QUIET.store(is_quiet, Ordering::Relaxed);
}

/// Waits briefly for the queued lines when dropped.
pub struct Diagnostics {
    lines: Queue,
    drained: Receiver<()>,
}

/// A terminal can be paused and a pipe can fill, so lines go out on a thread of their own.
#[derive(Clone)]
struct Queue(SyncSender<Option<Vec<u8>>>);

impl Write for Queue {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        let _ = self.0.try_send(Some(line.to_vec()));
        Ok(line.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

pub fn start() -> io::Result<Diagnostics> {
    let (sender, lines) = mpsc::sync_channel::<Option<Vec<u8>>>(MOST_QUEUED_LINES);
    let (done, drained) = mpsc::channel();
    std::thread::Builder::new().name("stderr".into()).spawn(move || {
        // The terminal may be gone, which is no reason to stop.
        lines.iter().map_while(|line| line).for_each(|line| drop(io::stderr().write_all(&line)));
        done.send(())
    })?;
    let lines = Queue(sender);
    let writer = lines.clone();
    let format = LineFormat { is_journal: stderr_is_journal() };
    let subscriber =
        tracing_subscriber::fmt().with_writer(move || writer.clone()).event_format(format).finish();
    tracing::subscriber::set_global_default(subscriber).map_err(io::Error::other)?;
    Ok(Diagnostics { lines, drained })
}

impl Drop for Diagnostics {
    fn drop(&mut self) {
        let _ = self.lines.0.try_send(None);
        let _ = self.drained.recv_timeout(Duration::from_millis(300));
    }
}

pub fn stderr_is_journal() -> bool {
    let stderr =
        rustix::fs::fstat(io::stderr()).map(|stat| format!("{}:{}", stat.st_dev, stat.st_ino));
    stderr
        .is_ok_and(|stderr| std::env::var("JOURNAL_STREAM").is_ok_and(|journal| journal == stderr))
}

struct LineFormat {
    /// The journal adds the time itself, and takes a priority.
    is_journal: bool,
}

impl<S: Subscriber + for<'a> LookupSpan<'a>, N: for<'a> FormatFields<'a> + 'static>
    FormatEvent<S, N> for LineFormat
{
    fn format_event(
        &self,
        context: &FmtContext<'_, S, N>,
        mut line: Writer<'_>,
        event: &tracing::Event<'_>,
    ) -> fmt::Result {
        // The scheduler reports its own shutdown as errors.
        if !event.metadata().target().starts_with(env!("CARGO_PKG_NAME")) {
            return Ok(());
        }
        let (priority, label) = match *event.metadata().level() {
            Level::ERROR => (3, "error: "),
            _ if IS_QUIET.load(Ordering::Relaxed) => return Ok(()),
            Level::WARN => (4, "warning: "),
            _ => (6, ""),
        };
        let mut message = String::new();
        context.format_fields(Writer::new(&mut message), event)?;
        let message = escape_controls(&message);
        match self.is_journal {
            true => writeln!(line, "<{priority}>{message}"),
            false => {
                writeln!(line, "{} gpulogd: {label}{message}", chrono::Utc::now().format("%FT%TZ"))
            }
        }
    }
}

/// Someone who starts it again from another directory may have forgotten the first.
pub fn mention_other_recorders(config: &Config) {
    if config.stdout.is_some() || config.monitor.demo || config.quiet {
        return;
    }
    let own_dir = std::fs::canonicalize(&config.log_dir).unwrap_or_default();
    let mut others = lock_holder::open_lock_files(&ProcFs::new(&config.monitor.proc_root));
    others.retain(|(_, dir, host)| *host == config.host && *dir != own_dir);
    if let Some((pid, dir, _)) = others.first() {
        tracing::info!(
            "another gpulogd of yours, PID {pid}, is already recording in {}",
            dir.display()
        );
    }
}

pub fn announce(config: &Config, first: &Poll) {
    let mut models: Vec<_> = first
        .gpus
        .iter()
        .map(|gpu| gpu.identity.name.as_str())
        .filter(|name| !name.is_empty())
        .collect();
    models.sort_unstable();
    models.dedup();
    let gpus = format!(
        "{} GPU{} ({})",
        first.gpus.len(),
        if first.gpus.len() == 1 { "" } else { "s" },
        models.join(", ")
    );
    match config.monitor.demo {
        true => tracing::info!("demo: simulating {gpus}; nothing here is measured"),
        false => tracing::info!("found {gpus} on driver {}", first.driver_version),
    }
    tracing::info!(
        "writing rows {} to {} as host {}",
        config.rows,
        config.destination(),
        config.host
    );
    for (what, calendar) in [("row", &config.rows), ("rotation", &config.store.rotate)] {
        if matches!(calendar, Calendar::Cron(_)) {
            tracing::info!(
                "the next scheduled {what} is at {}",
                calendar.next_after(first.at.wall).format("%FT%TZ")
            );
        }
    }
}
