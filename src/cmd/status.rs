//! `gpulogd status`: reads the recorder's lock file. It needs no socket and signals no one.

use std::io;
use std::path::Path;
use std::process::ExitCode;

use anyhow::{Context, Result, bail};
use chrono::Utc;

use super::lock_holder;
use super::log_dir::{self, Sought};
use crate::cli::health::StatusArgs;
use crate::render;
use crate::store::{listing, lock};
use model::attention;
use model::reading::Status;
use model::state::{RecorderState, StatusReport};

pub fn run(args: StatusArgs) -> Result<ExitCode> {
    let report = find(&Sought::new(&args.which)?)?;
    super::print(args.json, &report, render::status::text)?;
    let has_failed = !report.healthy || args.strict && !report.attention.is_empty();
    Ok(ExitCode::from(u8::from(has_failed)))
}

fn find(sought: &Sought) -> Result<StatusReport> {
    let usual = log_dir::find(sought.named_dir.as_deref()).and_then(|dir| {
        let dir = sought.own_part_of(&dir);
        inspect(&dir, &choose_host(&dir, sought)?)
    });
    if sought.named_dir.is_some() || usual.as_ref().is_ok_and(|report| report.running) {
        return usual;
    }
    match (&sought.own_recorders()[..], usual) {
        ([], usual) => usual,
        ([only], usual) => {
            if let Ok(report) = usual {
                super::say(format_args!("no recorder is running in {}", report.log_dir));
            }
            inspect(&only.dir, &only.host)
        }
        (several, Ok(report)) => {
            lock_holder::several(several).lines().for_each(super::say);
            Ok(report)
        }
        (several, Err(_)) => bail!(lock_holder::several(several)),
    }
}

pub fn choose_host(dir: &Path, sought: &Sought) -> Result<String> {
    let hosts = lock::hosts(dir).unwrap_or_default();
    // Even if it has stopped: another host's health must not pass for this one's.
    if hosts.contains(&sought.host) || sought.is_host_named || hosts.is_empty() {
        return Ok(sought.host.clone());
    }
    // A container's volume keeps the locks of the names that it had before.
    match (&hosts[..], &lock_holder::running_hosts(dir)[..]) {
        ([only], _) | (_, [only]) => Ok(only.clone()),
        _ => bail!(
            "{} has the recorders of {}: choose one with --host",
            dir.display(),
            hosts.join(", ")
        ),
    }
}

fn inspect(dir: &Path, host: &str) -> Result<StatusReport> {
    let found = match lock::inspect(dir, host) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => {
            lock::Inspection { is_running: Some(false), ..Default::default() }
        }
        found => found.with_context(|| {
            format!(
                "cannot look into {} (ask its owner for access, or name another --log-dir)",
                dir.display()
            )
        })?,
    };
    let (now, mut state) = (Utc::now(), found.state.unwrap_or_default());
    let mut concerns = std::mem::take(&mut state.concerns);
    concerns.iter_mut().for_each(|concerns| concerns.expire(now));
    let trouble =
        state.write_health().trouble(now).or(state.stopped.map(|_| "no row has been written yet"));
    let running = found.is_running.unwrap_or(trouble.is_none());
    let mut problems = Vec::new();
    if running {
        problems.extend(state.write_fault.clone().or(trouble.map(str::to_owned)));
        problems.extend(state.driver_fault.clone());
        let failing = state.gpus.iter().filter(|gpu| gpu.status != Status::Ok);
        problems.extend(failing.map(|gpu| {
            format!(
                "{} has the status {}",
                render::status::gpu_name(gpu.gpu_index, gpu.gpu_uuid.as_deref()),
                gpu.status
            )
        }));
    } else {
        problems.push("no recorder is running".to_owned());
    }
    let files = listing::list(dir, host).ok();
    Ok(StatusReport {
        healthy: problems.is_empty(),
        problems,
        attention: attention::list(&concerns),
        is_copy: found.is_copy,
        running,
        writing: running && trouble.is_none(),
        log_dir: dir.display().to_string(),
        last_row_age_s: state.last_row.map(|at| (now - at).as_seconds_f64().max(0.0)),
        files: files.as_ref().map(Vec::len),
        disk_bytes: files.map(|files| files.iter().map(|file| file.metadata.len()).sum()),
        disk_free_bytes: rustix::fs::statvfs(dir)
            .ok()
            .map(|fs| fs.f_bavail.saturating_mul(fs.f_frsize)),
        state: RecorderState {
            host: host.to_owned(),
            pid: if running { found.pid } else { None },
            pcie_links: Vec::new(),
            ..state
        },
    })
}
