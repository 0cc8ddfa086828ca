//! `gpulogd doctor`: polls a few times with every call traced, and says what worked.

use std::process::ExitCode;
use std::time::Duration;

use anyhow::Result;

use crate::analysis;
use crate::analysis::diagnosis::checks::{AttributionCheck, Diagnosis, KernelLogCheck};
use crate::cli::health::DoctorArgs;
use crate::cli::settings::RecordArgs;
use crate::config::Config;
use crate::probe::host::Limit;
use crate::probe::kmsg::KernelLog;
use crate::probe::monitor::{Monitor, RELEASE_TIMEOUT};
use crate::probe::runs::kernel_gives_exits;
use crate::probe::{PollOptions, clock};
use crate::render;
use model::calendar::DAY;
use model::event::Severity;
use model::poll::Poll;
use model::text;

const POLLS: usize = 5;
/// Long enough in all for the driver to sample its processes.
const PAUSE: Duration = Duration::from_millis(100);

pub fn run(args: DoctorArgs) -> Result<ExitCode> {
    let flags = RecordArgs { kmsg: args.kmsg, ..(&args.driver).into() };
    let config = Config::load_for(
        &flags,
        &["nvml_library", "proc_root", "kmsg", "stall_timeout", "host_stats"],
    )?;
    let diagnosis = super::block_on(examine(&config))?;
    super::print(args.json, &diagnosis, render::doctor::text)?;
    diagnosis.driver_fault.map_or(Ok(ExitCode::SUCCESS), |cause| Err(anyhow::anyhow!(cause)))
}

async fn examine(config: &Config) -> Result<Diagnosis> {
    let started = clock::now();
    let mut monitor = Monitor::start(config.monitor.clone())?;
    let mut polls = Vec::<Poll>::new();
    while polls.len() < POLLS && polls.last().is_none_or(|poll| poll.driver_fault.is_none()) {
        let accounting = Some(Vec::new());
        monitor.request(PollOptions {
            closing: true,
            unpaced: true,
            accounting,
            trace: true,
            ..PollOptions::default()
        });
        // The monitor has its own limits on starting and on answering.
        polls.extend(monitor.next(clock::steady() + DAY).await?);
        tokio::time::sleep(PAUSE).await;
    }
    monitor.stop(RELEASE_TIMEOUT);
    let (first, last) = (&polls[0], &polls[polls.len() - 1]);
    let kernel_log = KernelLog::open(&config.kmsg).err().map(|error| error.to_string());
    Ok(Diagnosis {
        version: env!("CARGO_PKG_VERSION"),
        kernel: rustix::system::uname().release().to_string_lossy().into_owned(),
        nvml_library: config.monitor.nvml_library.display().to_string(),
        driver_version: text::known(&first.driver_version),
        driver_fault: last.driver_fault.as_ref().map(|fault| fault.cause.clone()),
        start_s: first.at.since(started).as_secs_f64(),
        gpus: analysis::diagnosis::gpus(&polls),
        attribution: attribution(last, monitor.take_limits()),
        host_stats: analysis::diagnosis::host::check(&polls, kernel_gives_exits()),
        kernel_log: KernelLogCheck {
            path: config.kmsg.display().to_string(),
            readable: kernel_log.is_none(),
            error: kernel_log,
        },
    })
}

fn attribution(poll: &Poll, mut limits: Vec<Limit>) -> AttributionCheck {
    let processes = poll.processes.len();
    let attributed = poll.processes.values().filter(|process| process.owner.uid.is_some()).count();
    if attributed < processes && limits.is_empty() {
        limits.push(Limit::MissingPid);
    }
    let is_blind =
        attributed < processes || limits.iter().any(|limit| limit.severity() > Severity::Info);
    let works = match (is_blind, processes) {
        (true, _) => Some(false),
        (false, 0) => None,
        (false, _) => Some(true),
    };
    AttributionCheck {
        works,
        processes,
        attributed,
        limits: limits.iter().map(Limit::to_string).collect(),
    }
}
