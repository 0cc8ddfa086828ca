//! New settings on SIGHUP. Whatever can fail is tried first, so bad ones leave the old in force.

use std::time::Duration;

use anyhow::{Result, anyhow, ensure};
use tokio::sync::oneshot;

use super::background::Background;
use super::exporter::Exporter;
use super::scheduler::Scheduler;
use crate::cli::settings::RecordArgs;
use crate::cmd::logbook::Reopened;
use crate::config::Config;
use crate::probe::host::procfs::ProcFs;
use crate::probe::monitor::Monitor;
use model::poll::Poll;
use model::units::show_duration;

const FILES_TIMEOUT: Duration = Duration::from_secs(10);

/// New settings, with the files that they name opened.
pub struct NewSettings {
    pub config: Config,
    pub reopened: Reopened,
}

impl NewSettings {
    /// Any step of it can block.
    fn read(args: &RecordArgs, old: &Config) -> Result<Self> {
        let config = Config::load(args)?;
        ensure!(config.monitor.demo == old.monitor.demo, "demo cannot change without a restart");
        ensure!(config.stdout == old.stdout, "stdout cannot change without a restart");
        if config.monitor.proc_root != old.monitor.proc_root {
            // If it hangs, let it do so here.
            ProcFs::new(&config.monitor.proc_root).boot_time();
        }
        Ok(Self { reopened: Reopened::for_change(old, &config)?, config })
    }

    fn discard(read: Result<Self>) {
        if let Ok(settings) = read {
            settings.reopened.release();
        }
    }
}

/// Reads the settings on another thread, one reading at a time.
pub struct SettingsReader {
    args: RecordArgs,
    background: Background,
    under_way: Option<(oneshot::Receiver<Result<NewSettings>>, tokio::time::Instant)>,
}

impl SettingsReader {
    pub fn new(args: RecordArgs) -> Self {
        Self { args, background: Background::default(), under_way: None }
    }

    pub fn is_busy(&self) -> bool {
        self.under_way.is_some()
    }

    pub fn start(&mut self, old: &Config) -> Result<()> {
        let (args, old) = (self.args.clone(), old.clone());
        let read = move || NewSettings::read(&args, &old);
        let receiver = self.background.run(read, NewSettings::discard)?;
        self.under_way = Some((receiver, tokio::time::Instant::now() + FILES_TIMEOUT));
        Ok(())
    }

    /// Cancel-safe.
    pub async fn next(&mut self) -> Result<NewSettings> {
        let Some((receiver, deadline)) = &mut self.under_way else {
            return std::future::pending().await;
        };
        let read = tokio::time::timeout_at(*deadline, receiver).await;
        self.under_way = None;
        match read {
            Ok(read) => read?,
            Err(_) => Err(anyhow!(
                "the config file, or a directory or file that it names, has not answered for {}: \
                 check its file system, and reload again",
                show_duration(FILES_TIMEOUT)
            )),
        }
    }
}

/// New settings that can no longer fail, and wait for the poll under way.
pub struct Reload {
    pub settings: NewSettings,
    pub scheduler: Scheduler,
    /// Only if there is a new address.
    pub exporter: Option<Exporter>,
    /// The open row has to be closed under the old settings first.
    pub needs_row: bool,
}

/// What the recorder runs on until a reload replaces it.
pub struct InForce<'a> {
    pub config: &'a Config,
    pub monitor: &'a Monitor,
    pub latest: &'a Poll,
    pub exporter: Option<&'a Exporter>,
}

impl Reload {
    pub async fn prepare(settings: NewSettings, old: InForce<'_>) -> Result<Self> {
        let (scheduler, exporter) = match start_services(&settings.config, &old).await {
            Ok(services) => services,
            Err(error) => {
                settings.reopened.release();
                return Err(error);
            }
        };
        let (new, old) = (&settings.config.monitor, &old.config.monitor);
        let needs_row = settings.reopened.has_store()
            || new.gpus != old.gpus
            || new.command_line != old.command_line;
        Ok(Self { settings, scheduler, exporter, needs_row })
    }
}

async fn start_services(new: &Config, old: &InForce<'_>) -> Result<(Scheduler, Option<Exporter>)> {
    if new.monitor.gpus != old.config.monitor.gpus {
        old.monitor.check_selection(&new.monitor.gpus, &new.gpus_origin, old.latest)?;
    }
    let scheduler = Scheduler::start(new).await?;
    let exporter = match new.listen {
        Some(address) if new.listen != old.config.listen => {
            Some(Exporter::start(address, old.exporter)?)
        }
        _ => None,
    };
    Ok((scheduler, exporter))
}
