//! The kinds of event, and how their rows are made.

use chrono::{DateTime, Utc};

use super::poll::Attribution;
use super::reading::GpuReading;
use super::rows::EventRow;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Severity {
    Info,
    Warning,
    Error,
}

impl Severity {
    pub fn name(self) -> &'static str {
        match self {
            Self::Info => "info",
            Self::Warning => "warning",
            Self::Error => "error",
        }
    }
}

macro_rules! events {
    ($($kind:ident $name:literal $severity:ident $help:literal)+) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
        pub enum Event { $($kind),+ }

        impl Event {
            pub const ALL: &[Self] = &[$(Self::$kind),+];

            pub fn name(self) -> &'static str {
                match self { $(Self::$kind => $name),+ }
            }

            /// Its usual severity.
            pub fn severity(self) -> Severity {
                match self { $(Self::$kind => Severity::$severity),+ }
            }

            pub fn help(self) -> &'static str {
                match self { $(Self::$kind => $help),+ }
            }
        }
    };
}

events! {
    Started "started" Info "Recording began. Gives the version, log format, driver and settings."
    Stopped "stopped" Info "Recording ended in good order."
    Reloaded "reloaded" Info "New settings are in force."
    ReloadFailed "reload_failed" Warning "The new settings were bad, so the old ones stay."
    LimitedView "limited_view" Info
        "Something cannot be seen from here: the kernel log, other users' processes, the host's \
         PIDs or a GPU's process list. A warning where it leaves cells empty."
    GpuFound "gpu_found" Info "A GPU answered for the first time. Gives its model, PCI address and serial."
    GpuLost "gpu_lost" Error "A GPU fell off the bus, vanished or answers only with errors."
    GpuStalled "gpu_stalled" Error "A call to a GPU has not returned within `--stall-timeout`."
    GpuRecovered "gpu_recovered" Info "A lost or stalled GPU answers again."
    DriverLost "driver_lost" Error "The driver went away, or crashed or hung the probe."
    DriverRecovered "driver_recovered" Info "The driver answers again."
    Xid "xid" Error
        "The driver reported a fault. `code` is the Xid; the message says what it means and who \
         was on the GPU. A warning where the cause is usually the application."
    EccError "ecc_error" Error "New memory errors. A warning if all were corrected."
    ImplausibleReading "implausible_reading" Warning
        "A reading that cannot be true, or a counter that went back, was left out."
    ReadingFailed "reading_failed" Warning
        "A call failed on a GPU that otherwise answers. Names the columns that it leaves without a reading."
    ProcessStarted "process_started" Info "A process was first seen on a GPU."
    ProcessEnded "process_ended" Info "A process left a GPU. Gives its lifetime, peak memory and energy."
    Gap "gap" Warning "gpulogd was stopped or the machine suspended, or the clock stepped."
    UncleanShutdown "unclean_shutdown" Warning "The previous run was killed, or the power was cut."
    FileRepaired "file_repaired" Warning
        "A torn row or a half-made gzip was cleaned up, or a file that vanished was started anew."
    WriteFailed "write_failed" Error "The disk refused or stalled a write, so rows waited in memory."
    WriteRecovered "write_recovered" Info "The disk takes rows again."
    RowsDropped "rows_dropped" Error "The oldest waiting rows were given up. Gives their number and span."
    FilesDeleted "files_deleted" Info "Retention deleted old files."
}

impl Event {
    /// A row without its host, which the store fills in.
    pub fn row(self, at: DateTime<Utc>, message: impl Into<String>) -> EventRow {
        EventRow {
            timestamp: Some(at),
            severity: self.severity().name().to_owned(),
            event: self.name().to_owned(),
            message: message.into(),
            ..EventRow::default()
        }
    }
}

impl EventRow {
    pub fn is(&self, event: Event) -> bool {
        self.event == event.name()
    }

    pub fn has_severity(&self, severity: Severity) -> bool {
        self.severity == severity.name()
    }

    pub fn with_severity(self, severity: Severity) -> Self {
        Self { severity: severity.name().to_owned(), ..self }
    }

    pub fn on_gpu(self, gpu: &GpuReading) -> Self {
        Self { gpu_index: Some(gpu.index.into()), gpu_uuid: gpu.identity.uuid.clone(), ..self }
    }

    pub fn of_process(self, pid: u32, owner: &Attribution) -> Self {
        Self {
            pid: Some(pid.into()),
            process_id: owner.process_id.clone(),
            user: owner.user_label(),
            job: owner.placement.job.clone(),
            ..self
        }
    }
}
