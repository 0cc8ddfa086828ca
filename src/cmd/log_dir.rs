//! Where the logs are, and their recorder, for commands that were not told.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};

use super::lock_holder::{self, LockHolder};
use crate::cli::health::WhichRecorderArgs;
use crate::cli::settings::RecordArgs;
use crate::config::{self, Config, DEMO_LOG_DIR};
use crate::probe::host::procfs::ProcFs;
use crate::store::lock;
use history::source::HOW_TO_START;

const USUAL_PLACES: [&str; 2] = ["./gpulogd-logs", "/var/log/gpulogd"];

/// `--log-dir`, else `GPULOGD_LOG_DIR`, else the first of the usual places that exists.
pub fn find(flag: Option<&Path>) -> Result<PathBuf> {
    named(flag).or_else(usual).with_context(|| {
        let demo = if Path::new(DEMO_LOG_DIR).is_dir() {
            format!(", as in --log-dir {DEMO_LOG_DIR}")
        } else {
            String::new()
        };
        format!(
            "no logs in {}: name their directory with --log-dir{demo}; {HOW_TO_START}",
            USUAL_PLACES.join(" or ")
        )
    })
}

/// As [`find`], but where no recorder runs in the usual place, this user's own goes before it.
pub fn for_reading(flag: Option<&Path>) -> Result<PathBuf> {
    if let Some(dir) = named(flag) {
        return Ok(dir);
    }
    let config = Config::load_for(&RecordArgs::default(), &["host", "proc_root"])?;
    let is_in_use = |dir: &Path| {
        [dir, &dir.join(&config.host)].iter().any(|dir| !lock_holder::running_hosts(dir).is_empty())
    };
    let usual = usual();
    if let Some(dir) = usual.as_ref().filter(|dir| is_in_use(dir)) {
        return Ok(dir.clone());
    }
    let mut own = lock_holder::own_recorders(&ProcFs::new(&config.monitor.proc_root), None);
    // Made-up figures must not take the place of real ones.
    let is_demo =
        |recorder: &LockHolder| recorder.dir.ends_with(DEMO_LOG_DIR.trim_start_matches("./"));
    if usual.is_some() || !own.iter().all(is_demo) {
        own.retain(|recorder| !is_demo(recorder));
    }
    match (own.first(), usual) {
        (Some(first), usual) if own.iter().all(|recorder| recorder.dir == first.dir) => {
            if let Some(usual) = usual {
                let usual = usual.display();
                super::say(format_args!("no recorder is running in {usual}: name it to read it"));
            }
            Ok(first.dir.clone())
        }
        (Some(_), None) => bail!(lock_holder::several(&own)),
        _ => find(None),
    }
}

/// The directory and the host name of the recorder that writes this machine's rows under `dir`.
pub fn recording_in(dir: &Path) -> Option<(PathBuf, String)> {
    /// A directory with more is a cluster's, and each look is a call to its file server.
    const MOST_HOSTS_TRIED: usize = 4;
    let own_host = Config::load_for(&RecordArgs::default(), &["host"]).ok()?.host;
    for dir in [dir.to_owned(), dir.join(&own_host)] {
        // Under another name, it is this machine's only if its process can be seen.
        let is_here = |host: &String| *host == own_host || LockHolder::of(&dir, host).is_some();
        let hosts = lock::hosts(&dir).unwrap_or_default();
        let hosts = if hosts.contains(&own_host) { vec![own_host.clone()] } else { hosts };
        if let Some(host) = hosts.into_iter().take(MOST_HOSTS_TRIED).find(is_here) {
            return Some((dir, host));
        }
    }
    None
}

fn named(flag: Option<&Path>) -> Option<PathBuf> {
    let variable = std::env::var_os("GPULOGD_LOG_DIR").filter(|dir| !dir.is_empty());
    flag.map(PathBuf::from).or(variable.map(PathBuf::from))
}

pub fn usual() -> Option<PathBuf> {
    USUAL_PLACES.iter().map(PathBuf::from).find(|dir| dir.is_dir())
}

/// The recorder that `status` or `stop` was asked about.
pub struct Sought {
    pub named_dir: Option<PathBuf>,
    /// This machine's, unless one is named.
    pub host: String,
    pub is_host_named: bool,
    proc: ProcFs,
}

impl Sought {
    pub fn new(args: &WhichRecorderArgs) -> Result<Self> {
        let (host, proc_root) = (args.host.clone(), args.proc_root.clone());
        let flags = RecordArgs { host, proc_root, ..RecordArgs::default() };
        let config = Config::load_for(&flags, &["host"])?;
        Ok(Self {
            named_dir: named(args.dir.as_deref().or(args.log_dir.as_deref())),
            host: config.host,
            is_host_named: args.host.is_some(),
            proc: ProcFs::new(&config.monitor.proc_root),
        })
    }

    /// `dir` in full or, in a tree with a directory for each host, this host's.
    pub fn own_part_of(&self, dir: &Path) -> PathBuf {
        let dir = config::with_host(dir, &self.host);
        let dir = std::path::absolute(&dir).unwrap_or(dir);
        let own = dir.join(&self.host);
        if own.is_dir() && !lock::path(&dir, &self.host).exists() { own } else { dir }
    }

    pub fn own_recorders(&self) -> Vec<LockHolder> {
        let host = if self.is_host_named { Some(self.host.as_str()) } else { None };
        lock_holder::own_recorders(&self.proc, host)
    }
}
