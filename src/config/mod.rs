//! Defaults, the file, the environment and the flags, as one validated [`Config`].

mod sources;
#[cfg(test)]
mod tests;
mod values;

use std::ffi::OsString;
use std::net::SocketAddr;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};
use std::time::Duration;

use self::sources::Sources;
use self::values::duration_in;
use crate::cli::settings::{RecordArgs, SETTINGS};
use crate::probe::monitor;
use crate::probe::reservations::{ReservationSettings, ReservationSources};
use crate::store::write::Printed;
use crate::store::write::{self, Retention};
use model::UsageError;
use model::calendar::{Calendar, DAY};
use model::event::Severity;
use model::file_name::{is_host_character, is_host_name};
use model::units::{Bytes, parse_duration, show_duration};

const MILLISECOND: Duration = Duration::from_millis(1);
const SECOND: Duration = Duration::from_secs(1);

pub const DEMO_LOG_DIR: &str = "./gpulogd-demo";

#[derive(Clone, Debug, PartialEq)]
pub struct Config {
    /// When rows close.
    pub rows: Calendar,
    pub duration: Option<Duration>,
    pub count: Option<u64>,
    pub log_dir: PathBuf,
    /// The table that goes to standard output, in which case no file is written.
    pub stdout: Option<Printed>,
    pub quiet: bool,
    pub host: String,
    pub store: write::StoreSettings,
    pub monitor: monitor::MonitorSettings,
    /// Where `gpus` was set, for the error if it turns out to match nothing.
    pub gpus_origin: String,
    pub idle_alert: Option<Duration>,
    pub on_event: Option<HookSettings>,
    pub wait_for_driver: bool,
    pub listen: Option<SocketAddr>,
    pub kmsg: PathBuf,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct HookSettings {
    pub program: PathBuf,
    pub least_severity: Severity,
}

impl Config {
    pub fn load(args: &RecordArgs) -> Result<Self, UsageError> {
        Self::resolve(args, |name| std::env::var_os(name))
    }

    /// For the other commands, which heed the variables of `keys` and not the recorder's others.
    pub fn load_for(args: &RecordArgs, keys: &[&str]) -> Result<Self, UsageError> {
        let is_heeded = |name: &str| {
            SETTINGS.iter().any(|setting| keys.contains(&setting.key) && setting.variable() == name)
        };
        let variable = |name: &str| if is_heeded(name) { std::env::var_os(name) } else { None };
        let mut config = Self::resolve(args, variable)?;
        config.monitor.reservations.sources.started_jobs_file = None;
        config.monitor.host_stats &= keys.contains(&"host_stats");
        Ok(config)
    }

    fn resolve(
        args: &RecordArgs,
        variable: impl Fn(&str) -> Option<OsString>,
    ) -> Result<Self, UsageError> {
        let given = Sources::gather(args, &variable)?;
        let demo = given.get("demo", values::switch)?.unwrap_or(false);
        let interval = given.get("interval", duration_in(MILLISECOND * 50..=DAY))?;
        let interval = interval.unwrap_or(if demo { SECOND } else { SECOND * 60 });
        let mut schedule = given.optional("schedule", str::parse)?;
        if given.layer("interval") > given.layer("schedule") {
            schedule = None;
        }
        let poll = given.get("poll", duration_in(MILLISECOND * 10..=DAY))?.unwrap_or(SECOND);
        let host = given
            .get("host", values::host)?
            .unwrap_or_else(|| if demo { "demo".into() } else { host_name() });
        given.get("log_dir", values::not_a_dash)?;
        let stdout = given.optional("stdout", str::parse)?;
        let log_dir = given.path("log_dir")?.unwrap_or_else(|| match demo {
            true => DEMO_LOG_DIR.into(),
            // systemd joins several with colons.
            false => (variable("LOGS_DIRECTORY").filter(|dirs| !dirs.is_empty()))
                .and_then(|dirs| std::env::split_paths(&dirs).next())
                .unwrap_or_else(|| "./gpulogd-logs".into()),
        });
        let log_dir = with_host(&log_dir, &host);
        let sources = ReservationSources {
            jobs_dir: given.optional_path("reservations_dir", Some("/run/gpulogd-jobs"))?,
            kubelet_dir: given.optional_path("kubelet_dir", None)?,
            host: host.clone(),
            started_jobs_file: match stdout {
                None => Some(log_dir.join(format!(".gpulogd-{host}.jobs"))),
                Some(_) => None,
            },
        };
        let numbering = given.get("reservation_numbers", str::parse)?.unwrap_or_default();
        let idle_alert = match given.layer("idle_alert") {
            Some(_) => given.optional("idle_alert", duration_in(MILLISECOND..=Duration::MAX))?,
            None => Some(SECOND * 3600),
        };
        let least_severity =
            given.get("on_event_severity", values::severity)?.unwrap_or(Severity::Warning);
        let on_event = given.optional_path("on_event", None)?;
        let monitor = monitor::MonitorSettings {
            reservations: ReservationSettings { sources, numbering },
            demo,
            nvml_library: given.path("nvml_library")?.unwrap_or_else(|| "libnvidia-ml.so.1".into()),
            proc_root: given.path("proc_root")?.unwrap_or_else(|| "/proc".into()),
            gpus: given.get("gpus", str::parse)?.unwrap_or_default(),
            command_line: given.get("command_line", str::parse)?.unwrap_or_default(),
            activity: given.get("activity", values::switch)?.unwrap_or(true),
            host_stats: given.get("host_stats", values::switch)?.unwrap_or(true),
            stall_timeout: given
                .get("stall_timeout", duration_in(MILLISECOND * 10..=DAY))?
                .unwrap_or(SECOND * 10),
            poll: if schedule.is_some() { poll } else { poll.min(interval) },
        };
        let is_dir = |text: &str| {
            Path::new(text).is_dir().then_some(()).ok_or("expected a directory".to_owned())
        };
        given.get("proc_root", is_dir)?;
        let compress_after = given.optional("compress_after", parse_duration)?;
        let store = write::StoreSettings {
            file_mode: given.get("file_mode", str::parse)?.unwrap_or_default(),
            rotate: given.get("rotate", values::rotation)?.unwrap_or(Calendar::Every(DAY)),
            max_file_size: given
                .get("max_file_size", values::file_size)?
                .unwrap_or(Bytes::from_mib(128)),
            retention: Retention {
                compress_after,
                never_compress: compress_after.is_none() && given.layer("compress_after").is_some(),
                // People write 0 for "no limit", which must not delete everything.
                keep: given.optional("keep", duration_in(MILLISECOND..=Duration::MAX))?,
                max_total_size: given.optional("max_total_size", values::total_size)?,
            },
        };
        Ok(Self {
            rows: schedule.map_or(Calendar::Every(interval), Calendar::Cron),
            duration: given.optional("duration", duration_in(MILLISECOND..=Duration::MAX))?,
            count: given.optional("count", values::count)?,
            log_dir,
            stdout,
            quiet: given.get("quiet", values::switch)?.unwrap_or(false),
            host,
            store,
            monitor,
            gpus_origin: given.origin("gpus"),
            idle_alert,
            on_event: on_event.map(|program| HookSettings { program, least_severity }),
            wait_for_driver: given.get("wait_for_driver", values::switch)?.unwrap_or(false),
            listen: given.optional("listen", values::address)?,
            kmsg: given.optional_path("kmsg", Some("/dev/kmsg"))?.unwrap_or("/dev/null".into()),
        })
    }

    /// Where the rows go, in words.
    pub fn destination(&self) -> String {
        match self.stdout {
            Some(_) => "standard output".to_owned(),
            None => self.log_dir.display().to_string(),
        }
    }

    /// The settings that shape the logs, in words.
    pub fn describe(&self) -> String {
        let or = |value: Option<String>, default: &str| value.unwrap_or_else(|| default.to_owned());
        let switch = |is_on| if is_on { "on" } else { "off" };
        let Retention { compress_after, never_compress, keep, max_total_size } =
            self.store.retention;
        let compresses_for_room = max_total_size.is_some() && !never_compress;
        format!(
            "rows {}, poll {}, gpus {}, command_line {}, activity {}, host_stats {}, stall_timeout {}, rotate {}, \
             max_file_size {}, compress_after {}, keep {}, max_total_size {}, file_mode {}, idle_alert {}, {}",
            self.rows,
            show_duration(self.monitor.poll),
            self.monitor.gpus,
            self.monitor.command_line.name(),
            switch(self.monitor.activity),
            switch(self.monitor.host_stats),
            show_duration(self.monitor.stall_timeout),
            self.store.rotate,
            self.store.max_file_size,
            or(
                compress_after.map(show_duration),
                if compresses_for_room { "as needed" } else { "never" }
            ),
            or(keep.map(show_duration), "off"),
            or(max_total_size.map(|size| size.to_string()), "off"),
            self.store.file_mode,
            or(self.idle_alert.map(show_duration), "off"),
            self.monitor.reservations,
        )
    }
}

fn host_name() -> String {
    let name = rustix::system::uname()
        .nodename()
        .to_string_lossy()
        .replace(|c| !is_host_character(c), "_");
    if is_host_name(&name) { name } else { "localhost".to_owned() }
}

/// Replaces each `{host}` in a path.
pub fn with_host(path: &Path, host: &str) -> PathBuf {
    const MARK: &[u8] = b"{host}";
    let (mut replaced, mut rest) = (Vec::new(), path.as_os_str().as_bytes());
    while let Some(position) = memchr::memmem::find(rest, MARK) {
        replaced.extend([&rest[..position], host.as_bytes()].concat());
        rest = &rest[position + MARK.len()..];
    }
    replaced.extend(rest);
    OsString::from_vec(replaced).into()
}
