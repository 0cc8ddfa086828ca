//! `gpulogd status`: reads the recorder's lock file. It needs no socket and signals no one.

mod all;

use std::io;
use std::path::Path;
use std::process::ExitCode;

use anyhow::{Context, Result, bail};
use chrono::Utc;

use super::fleet::Fleet;
use super::lock_holder;
use super::log_dir::{self, Sought};
use crate::cli::health::{SilenceArgs, StatusArgs, WhichRecorderArgs};
use crate::render;
use crate::store::listing;
use crate::store::lock::{self, Inspection};
use history::filter::HostPattern;
use model::UsageError;
use model::attention;
use model::reading::Status;
use model::state::{RecorderState, StatusReport};

pub fn run(args: StatusArgs) -> Result<ExitCode> {
    let WhichRecorderArgs { dir, log_dir, host, .. } = &args.which;
    let usual_dir = || log_dir::find(dir.as_deref().or(log_dir.as_deref()));
    if args.all {
        let patterns = host.as_ref().map(|list| HostPattern::parse_list(&list.to_string_lossy()));
        let patterns = patterns.transpose();
        let patterns =
            patterns.map_err(|why| UsageError(format!("invalid value for --host: {why}")))?;
        let fleet = Fleet::new(usual_dir()?, patterns.unwrap_or_default(), &args.silence)?;
        return all::run(fleet, &args);
    }
    let mut sought = Sought::new(&args.which)?;
    if let Ok(dir) = usual_dir()
        && !sought.is_host_named
        && !is_a_recorders(&sought.own_part_of(&dir), &sought.host)
        && (sought.named_dir.is_some() || sought.own_recorders().is_empty())
    {
        let mut fleet = Fleet::new(dir, Vec::new(), &args.silence)?;
        if let Ok(hosts) = fleet.files() {
            let own = hosts.iter().find(|host| host.name == sought.host);
            match own.and_then(|host| host.lock_dirs().next()) {
                Some(dir) => sought.named_dir = Some(dir.to_owned()),
                None => return all::run(fleet, &args),
            }
        }
    }
    let report = find(&sought, &args.silence)?;
    super::print(args.json, &report, render::status::text)?;
    let has_failed = !report.healthy || args.strict && !report.attention.is_empty();
    Ok(ExitCode::from(u8::from(has_failed)))
}

/// Whether `dir` is where this machine records, or where one recorder does under whatever name.
fn is_a_recorders(dir: &Path, own_host: &str) -> bool {
    let hosts = lock::hosts(dir).unwrap_or_default();
    if hosts.iter().any(|host| host == own_host) || dir.ends_with(own_host) {
        return true;
    }
    let locks: Vec<_> =
        hosts.iter().map(|host| lock::inspect(dir, host).unwrap_or_default()).collect();
    let (here, others): (Vec<_>, Vec<_>) = locks.iter().partition(|lock| lock.locker.is_some());
    let time = |lock: &Inspection, of: fn(&RecorderState) -> _| lock.state.as_ref().and_then(of);
    match (&here[..], &others[..]) {
        ([], [only]) => !only.is_copy,
        // A container's volume keeps the locks of the names that it had before.
        ([only], _) => others
            .iter()
            .all(|other| time(other, |state| state.last_row) <= time(only, |state| state.started)),
        _ => false,
    }
}

fn find(sought: &Sought, silence: &SilenceArgs) -> Result<StatusReport> {
    let usual = log_dir::find(sought.named_dir.as_deref()).and_then(|dir| {
        let dir = sought.own_part_of(&dir);
        inspect(&dir, &choose_host(&dir, sought)?, silence)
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
            inspect(&only.dir, &only.host, silence)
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

fn inspect(dir: &Path, host: &str, silence: &SilenceArgs) -> Result<StatusReport> {
    let found = match lock::inspect(dir, host) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => {
            Inspection { is_running: Some(false), ..Default::default() }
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
    let mut trouble =
        state.write_health().trouble(now).or(state.stopped.map(|_| "no row has been written yet"));
    let mut running = found.is_running.unwrap_or(trouble.is_none());
    let is_judged_by_rows = found.is_copy && state.stopped.is_none();
    if is_judged_by_rows {
        let mut fleet = Fleet::new(dir.to_owned(), vec![HostPattern::exactly(host)], silence)?;
        let copy = fleet.hosts(None, all::INTERVALS)?.pop();
        state.last_row = copy.as_ref().and_then(|copy| copy.last_row());
        running = state.last_row.is_some() && copy.is_some_and(|copy| !copy.is_silent);
        trouble = None;
    }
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
    } else if is_judged_by_rows {
        problems.push("no rows are arriving".to_owned());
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
            pid: if running && !found.is_copy { found.pid } else { None },
            pcie_links: Vec::new(),
            ports_down: Vec::new(),
            ..state
        },
    })
}
