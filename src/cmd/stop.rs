//! `gpulogd stop`: sends SIGTERM to the recorder that holds a directory, and waits for its end.

use std::io::{self, Write};
use std::path::Path;
use std::process::ExitCode;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, bail, ensure};
use rustix::process::{Pid, Signal, kill_process};

use super::lock_holder::{self, LockHolder};
use super::log_dir::{self, Sought};
use crate::cli::health::StopArgs;
use crate::probe::child;
use crate::probe::host::procfs::ProcFs;
use crate::store::lock;
use model::state::RecorderRole;
use model::text::escape_controls;
use model::units::show_duration;

/// A recorder takes at most 5 s, unless the machine is overloaded.
const PATIENCE: Duration = Duration::from_secs(30);

pub fn run(args: StopArgs) -> Result<ExitCode> {
    let recorder = find(&Sought::new(&args.which)?)?;
    stop(&recorder)?;
    writeln!(io::stdout(), "Stopped the recorder: {}", escape_controls(&recorder.to_string()))?;
    Ok(ExitCode::SUCCESS)
}

fn find(sought: &Sought) -> Result<LockHolder> {
    let dir = sought.named_dir.clone().or_else(log_dir::usual).map(|dir| sought.own_part_of(&dir));
    let holders = dir.as_deref().map(|dir| holders_in(dir, sought)).unwrap_or_default();
    let (mut recorders, time_runs): (Vec<_>, Vec<_>) =
        holders.into_iter().partition(|holder| holder.role == RecorderRole::Recorder);
    if recorders.is_empty() && sought.named_dir.is_none() {
        recorders = sought.own_recorders();
    }
    match (&recorders[..], time_runs.first(), dir) {
        ([only], ..) => Ok(only.clone()),
        ([_, ..], ..) => bail!(lock_holder::several(&recorders)),
        ([], Some(run), _) => bail!(
            "{run}, is a run of `gpulogd time`, which is left alone: it ends with its command"
        ),
        ([], None, Some(dir)) => Err(why_none(&dir, sought)),
        ([], None, None) => bail!("no recorder of yours is running on this machine"),
    }
}

fn holders_in(dir: &Path, sought: &Sought) -> Vec<LockHolder> {
    let mut hosts = lock::hosts(dir).unwrap_or_default();
    if sought.is_host_named {
        hosts.retain(|host| *host == sought.host);
    }
    hosts.iter().filter_map(|host| LockHolder::of(dir, host)).collect()
}

fn why_none(dir: &Path, sought: &Sought) -> anyhow::Error {
    let shown = dir.display();
    if let Err(error) = lock::hosts(dir) {
        return anyhow!(error).context(format!("no recorder was found: cannot look into {shown}"));
    }
    let running = lock_holder::running_hosts(dir);
    if running.is_empty() {
        let elsewhere =
            if sought.named_dir.is_some() { "" } else { ", and none of yours elsewhere" };
        return anyhow!("no recorder is running in {shown}{elsewhere}");
    }
    if sought.is_host_named && !running.contains(&sought.host) {
        let running = running.join(", ");
        return anyhow!(
            "no recorder of host {} is running in {shown}, only {running}",
            sought.host
        );
    }
    anyhow!(
        "the recorder of {} in {shown} is another user's, or runs on another machine or in \
         another container: stop it there as its user, or with `systemctl stop gpulogd` if it is \
         the service",
        running.join(", ")
    )
}

fn stop(recorder: &LockHolder) -> Result<()> {
    let proc = ProcFs::own();
    // Its probe is what holds the driver. Start times tell both from later owners of their PIDs.
    let mut awaited = Vec::new();
    for pid in proc.pids() {
        let Some(stat) = proc.stat(pid) else { continue };
        if pid == recorder.pid || stat.parent == recorder.pid && stat.name == child::NAME {
            awaited.push((pid, stat.start_ticks));
        }
    }
    let pid = Pid::from_raw(recorder.pid.try_into()?).context("the recorder has no PID")?;
    let is_unchanged = LockHolder::of(&recorder.dir, &recorder.host).as_ref() == Some(recorder);
    if is_unchanged {
        kill_process(pid, Signal::TERM).with_context(|| format!("cannot signal {recorder}"))?;
        // One that Ctrl-Z has stopped would not see the signal.
        let _ = kill_process(pid, Signal::CONT);
    }
    let started = Instant::now();
    for (pid, start_ticks) in awaited {
        while proc.stat(pid).is_some_and(|it| it.start_ticks == start_ticks && !it.has_ended()) {
            ensure!(
                started.elapsed() < PATIENCE,
                "PID {pid} has not ended after {}, and may still hold the driver: try kill -9 {pid}",
                show_duration(PATIENCE)
            );
            std::thread::sleep(Duration::from_millis(20));
        }
    }
    Ok(())
}
