//! The recorder's settings. Each is declared once, as a flag, a TOML key and a variable.

use std::ffi::OsString;
use std::path::PathBuf;

macro_rules! settings {
    ($($(#[doc = $help:literal])+ $(#[arg($($extra:tt)+)])? $key:ident $value:literal $default:literal;)+) => {
        /// Values stay text here, so that one parser serves all three sources.
        #[derive(Clone, Debug, Default, clap::Args)]
        pub struct RecordArgs {
            /// Read settings from this TOML file, again on SIGHUP. No file is read otherwise
            #[arg(long, value_name = "FILE")]
            pub config: Option<PathBuf>,
            $(
                #[arg(
                    long,
                    value_name = $value,
                    allow_negative_numbers = true,
                    help = concat!($($help),+, " [default: ", $default, "]").trim_ascii(),
                    $($($extra)+)?
                )]
                pub $key: Option<OsString>,
            )+
        }

        pub const SETTINGS: &[Setting] = &[$(Setting {
            key: stringify!($key),
            default: $default,
            help: concat!($($help),+).trim_ascii(),
            flag_value: |args| args.$key.as_ref(),
        }),+];
    };
}

pub struct Setting {
    /// As in the TOML file.
    pub key: &'static str,
    /// In words.
    pub default: &'static str,
    pub help: &'static str,
    pub flag_value: fn(&RecordArgs) -> Option<&OsString>,
}

impl Setting {
    pub fn flag(&self) -> String {
        format!("--{}", self.key.replace('_', "-"))
    }

    pub fn variable(&self) -> String {
        format!("GPULOGD_{}", self.key.to_uppercase())
    }
}

settings! {
    /// Time between rows, from 50ms to 24h
    interval "DURATION" "60s";
    /// Time between readings, from 10ms up to the interval
    poll "DURATION" "1s, or the interval if shorter";
    /// Close rows at these times and at midnight instead of each interval; five or six fields, UTC
    schedule "CRON" "off";
    /// Stop after this long
    duration "DURATION" "off";
    /// Stop after this many rows per GPU, the first included
    count "ROWS" "off";
    /// Where to write; created if missing, and {host} in it is replaced
    #[arg(value_hint = clap::ValueHint::DirPath)]
    log_dir "DIR" "$LOGS_DIRECTORY, else ./gpulogd-logs";
    /// The log files' permissions, in octal; set as given, whatever the umask
    file_mode "MODE" "0640, less what the umask removes";
    /// Print CSV instead of writing files: a table such as gpus, or columns such as
    /// timestamp,gpu_index,power_w or processes:user,pid
    stdout "WHAT" "off";
    /// Print only errors on stderr
    #[arg(num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    quiet "BOOL" "false";
    /// When to start new files: hourly, daily, a duration or a cron expression; UTC
    rotate "WHEN" "daily";
    /// Start a new file earlier at this size, 4KiB or more
    max_file_size "SIZE" "128MiB";
    /// Gzip files that were closed this long ago, such as 0s or 7d; or never
    compress_after "DURATION" "only to stay within --max-total-size";
    /// Delete this host's files that were closed longer ago, from all tables together
    keep "DURATION" "off";
    /// While this host's files take more, gzip the oldest, and then delete from all tables together
    max_total_size "SIZE" "off";
    /// Record only these GPUs: indexes or UUIDs, comma-separated
    gpus "LIST" "all";
    /// How command lines are logged: redacted masks what looks like a secret; full; off
    command_line "MODE" "redacted";
    /// Record SM, tensor and link activity where the driver has it: on or off
    activity "MODE" "on";
    /// Record the CPU, the RAM and the ending of each run, and the machine as a whole: on or off
    host_stats "MODE" "on";
    /// A GPU that takes longer to read has stalled
    stall_timeout "DURATION" "10s";
    /// Log a held_idle event once a GPU has been held idle, or reserved and unused, for this long
    idle_alert "DURATION" "1h";
    /// Run this program for each event, with the event as a line of JSON on its stdin
    #[arg(value_hint = clap::ValueHint::CommandName)]
    on_event "PROGRAM" "off";
    /// The least severity that it is run for: info, warning or error
    on_event_severity "LEVEL" "warning";
    /// Where a scheduler's hook leaves a file for each job that has GPUs
    #[arg(value_hint = clap::ValueHint::DirPath)]
    reservations_dir "DIR" "/run/gpulogd-jobs";
    /// What a bare GPU number in those files is: auto asks Slurm's gres.conf; index; minor; or its
    /// place in a list such as /dev/nvidia1,/dev/nvidia2,MIG-…
    reservation_numbers "MODE" "auto";
    /// Also record the GPUs that this kubelet has given to pods, such as /var/lib/kubelet
    #[arg(value_hint = clap::ValueHint::DirPath)]
    kubelet_dir "DIR" "off";
    /// Keep trying at start-up instead of exiting when there is no driver
    #[arg(num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    wait_for_driver "BOOL" "false";
    /// Serve Prometheus /metrics and /healthz here; a bare port means loopback
    listen "ADDR" "off";
    /// The name in rows and file names: letters, digits, '.', '_' and '-'
    host "NAME" "the host name";
    /// Where the kernel's Xid messages are read, if it is readable
    #[arg(value_hint = clap::ValueHint::FilePath)]
    kmsg "PATH" "/dev/kmsg";
    /// The driver's management library
    #[arg(value_hint = clap::ValueHint::FilePath)]
    nvml_library "PATH" "libnvidia-ml.so.1";
    /// Where processes are looked up
    #[arg(value_hint = clap::ValueHint::DirPath)]
    proc_root "DIR" "/proc";
    /// Record simulated GPUs and jobs as host demo, each second, in ./gpulogd-demo
    #[arg(num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    demo "BOOL" "false";
}

/// The settings that every command with a probe takes.
#[derive(Clone, Debug, clap::Args)]
pub struct DriverArgs {
    /// The driver's management library [default: libnvidia-ml.so.1]
    #[arg(long, value_name = "PATH", value_hint = clap::ValueHint::FilePath)]
    pub nvml_library: Option<OsString>,
    /// Where processes are looked up [default: /proc]
    #[arg(long, value_name = "DIR", value_hint = clap::ValueHint::DirPath)]
    pub proc_root: Option<OsString>,
    /// A GPU that takes longer to read has stalled [default: 10s, and 1s for top and watch]
    #[arg(long, value_name = "DURATION")]
    pub stall_timeout: Option<OsString>,
}

impl From<&DriverArgs> for RecordArgs {
    fn from(args: &DriverArgs) -> Self {
        Self {
            nvml_library: args.nvml_library.clone(),
            proc_root: args.proc_root.clone(),
            stall_timeout: args.stall_timeout.clone(),
            ..Self::default()
        }
    }
}
