//! `gpulogd time`: starts or finds the target, measures until it ends, and reports.

mod append;
mod destination;
mod meters;
mod standby;
mod target;

use std::process::ExitCode;
use std::time::Duration;

use anyhow::Result;
use signal_hook::consts::SIGINT;

use self::destination::Destination;
use self::meters::Meters;
use self::target::{CannotRun, Target};
use crate::analysis::run::Run;
use crate::analysis::run::report::RunReport;
use crate::cli::settings::RecordArgs;
use crate::cli::time::TimeArgs;
use crate::config::Config;
use crate::probe::clock;
use crate::probe::host::procfs::ProcFs;
use crate::probe::runs::Enclosure;
use model::rules::ending::KILLED;

/// With `--pid`, the measuring is announced once the driver has answered, or after this long.
const LONGEST_SILENCE: Duration = Duration::from_secs(3);

struct Measurement {
    report: RunReport,
    /// A SIGINT ended the command, and gpulogd got it too.
    was_interrupted: bool,
}

pub fn run(args: TimeArgs) -> Result<ExitCode> {
    let config = configure(&args)?;
    let destination = Destination::open(&args)?;
    super::block_on(async {
        let mut meters = Meters::start(&config, &args)?;
        let measured = match measure(&args, &config, &mut meters).await {
            Ok(measured) => measured,
            Err(error) => {
                meters.stop();
                return error.downcast().map(CannotRun::explain);
            }
        };
        let status = deliver(&measured.report, destination);
        meters.stop();
        if measured.was_interrupted {
            // A shell leaves its loop or script only if its child died of the signal.
            signal_hook::low_level::emulate_default_handler(SIGINT)?;
        }
        status
    })
}

fn configure(args: &TimeArgs) -> Result<Config> {
    // The interval bounds the poll, which it should only do if there are rows.
    let interval = if args.log_dir.is_some() { "1s" } else { "24h" };
    let flags = RecordArgs {
        gpus: args.gpus.clone(),
        demo: if args.demo { Some("true".into()) } else { None },
        poll: args.poll.clone().or(Some("100ms".into())),
        interval: args.interval.clone().or(Some(interval.into())),
        log_dir: args.log_dir.clone(),
        file_mode: args.file_mode.clone(),
        host: args.host.clone(),
        command_line: args.command_line.clone(),
        ..(&args.driver).into()
    };
    let keys = [
        "nvml_library",
        "proc_root",
        "stall_timeout",
        "command_line",
        "activity",
        "host_stats",
        "host",
        "kmsg",
        "file_mode",
    ];
    Ok(Config::load_for(&flags, &keys)?)
}

async fn measure(args: &TimeArgs, config: &Config, meters: &mut Meters) -> Result<Measurement> {
    let baseline = meters.head_start().await?;
    let (started, mut target) = if args.pids.is_empty() {
        let marks_path = meters.open_marks();
        let (started, target) =
            (clock::now(), Target::spawn(&args.command, config, &marks_path, &mut meters.tree)?);
        meters.follow_command(target.pids[0]);
        (started, target)
    } else {
        (clock::now(), Target::attach(&args.pids, &mut meters.tree)?)
    };
    let mut run = Run::new(target.pids[0], &target.command, started);
    let enclosure = Enclosure::of(ProcFs::new(&config.monitor.proc_root), run.root());
    meters.add(&mut run, baseline);
    while !target.has_ended(&meters.tree) {
        if meters.has_answered() || clock::now().since(started) >= LONGEST_SILENCE {
            target.announce_once();
        }
        tokio::select! {
            biased;
            () = target.heed_signal() => {}
            polled = meters.advance(&mut run) => polled?,
        }
        target.reap_orphans(meters, &mut run);
    }
    run.end(clock::now());
    let (exit_code, signal) = target.reap(meters, &mut run);
    meters.finish(&mut run).await?;
    if config.monitor.demo {
        run.add_warning("the GPU figures are simulated (--demo)".to_owned());
    }
    let (label, host) = (args.label.clone(), config.host.clone());
    let mut report =
        RunReport { label, host, exit_code, signal, ..run.report(config.monitor.poll) };
    if let (Some(grams_per_kwh), Some(joules)) = (args.co2_per_kwh, report.energy_j) {
        report.co2_kg = Some(joules / 3.6e6 * grams_per_kwh / 1000.0);
    }
    report.notes = run.notes(&report, &enclosure.finish(exit_code == Some(KILLED)));
    if !args.keywords.is_empty() && !meters.tree.has_matched() {
        report.warnings.push(format!("no process matched '{}'", args.keywords.join("' or '")));
    }
    report.warnings.extend(meters.close_logs());
    Ok(Measurement { report, was_interrupted: signal == Some(SIGINT) && target.has_sigint() })
}

/// The command's own failure goes before a failure to write the report.
fn deliver(report: &RunReport, destination: Destination) -> Result<ExitCode> {
    let written = destination.write(report);
    report.warnings.iter().for_each(super::warn);
    let code = report.exit_code.unwrap_or(0);
    match written {
        Err(error) if code == 0 => return Err(error),
        Err(error) => super::warn(format!("{error:#}")),
        Ok(()) => {}
    }
    Ok(code.into())
}
