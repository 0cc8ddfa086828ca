//! The words of each event: what its `message` cell says.

use std::fmt::{Display, Formatter, Result};

use super::details::{
    Deletion, GapCause, HookFailure, Implausibility, ProcessLabel, Repair, RowLoss, StopReason,
    ViewLimit, WriteFailure,
};
use super::holding_message;
use super::list::Event;
use super::public_message::xid_headline;
use super::xid::{SwitchError, XidReport, XidScene};
use crate::query::{CallFailure, DisabledCall};
use crate::rows::LOG_FORMAT;
use crate::text;
use crate::units::show_duration;

const UNKNOWN: &str = "unknown";
const MOST_NAMED_PROCESSES: usize = 12;

impl Display for Event {
    fn fmt(&self, f: &mut Formatter<'_>) -> Result {
        match self {
            Self::Started { driver, settings } => {
                let (version, driver) = (env!("CARGO_PKG_VERSION"), or_unknown(driver));
                write!(f, "gpulogd {version}, log format {LOG_FORMAT}, driver {driver}; {settings}")
            }
            Self::Stopped { reason } => reason.fmt(f),
            Self::Reloaded { settings } => f.write_str(settings),
            Self::ReloadFailed { error } => write!(f, "the old settings stay in force: {error}"),
            Self::LimitedView { limit } => limit.fmt(f),
            Self::GpuFound { identity } => write!(
                f,
                "model {}, PCI address {}, serial {}",
                or_unknown(&identity.name),
                or_unknown(&identity.pci_address),
                or_unknown(&identity.serial)
            ),
            Self::GpuLost { index: None, cause } => {
                write!(f, "a GPU gives no readings, and another has its index now: {cause}")
            }
            Self::GpuLost { index: Some(index), cause } | Self::GpuStalled { index, cause } => {
                write!(f, "GPU {index} gives no readings: {cause}")
            }
            Self::GpuRecovered { index, after } => {
                write!(f, "GPU {index} answers again after {}", show_duration(*after))
            }
            Self::DriverLost { cause } => f.write_str(cause),
            Self::DriverRecovered { version, after } => {
                write!(f, "driver {version} answers after {}", show_duration(*after))
            }
            Self::Xid { report } => report.fmt(f),
            Self::SwitchError { error } => error.fmt(f),
            Self::EccError { count, were_corrected } => {
                let kind = if *were_corrected { "corrected" } else { "uncorrected" };
                write!(f, "{kind} memory errors: {count} new")
            }
            Self::RecoveryNeeded { problem }
            | Self::MemoryDegraded { problem }
            | Self::LinkDegraded { problem } => write!(f, "{problem}: {}", problem.remedy()),
            Self::HealthRecovered { problem } => write!(f, "this has cleared: {problem}"),
            Self::LinkLimited { best, max } => write!(
                f,
                "the PCIe link has never been better than {best}, of a possible {max}: that is \
                 normal on cloud machines, with risers and in slots that share lanes"
            ),
            Self::ImplausibleReading { column, why } => write!(f, "{column}: {why}"),
            Self::ReadingFailed { failure } => {
                let (function, columns) = (failure.query.function(), failure.query.columns());
                write!(f, "{function}: {}; no reading for {}", failure.cause, columns.join(", "))
            }
            Self::ReadingDisabled { call } => call.fmt(f),
            Self::ProcessStarted { process } => match process.owner.command.as_str() {
                "" => write!(f, "{process} is on the GPU"),
                command => write!(f, "{process} is on the GPU: {command}"),
            },
            Self::ProcessEnded { process, lifetime, peak, energy_j } => write!(
                f,
                "{process} left the GPU after {}; peak memory {}, energy {}",
                show_duration(*lifetime),
                peak.map_or(UNKNOWN.into(), |peak| format!("{:.0} MiB", peak.mib())),
                energy_j.map_or(UNKNOWN.into(), |joules| format!("{joules:.1} J")),
            ),
            Self::OomKill { kills } => kills.fmt(f),
            Self::RunEnded { summary } => summary.fmt(f),
            Self::Phase { name, .. } => f.write_str(name),
            Self::HangSuspected { process, lasted } => holding_message::hang(f, process, *lasted),
            Self::HeldIdle { holder, lasted } => holding_message::held_idle(f, holder, *lasted),
            Self::UnreservedUse { process } => holding_message::unreserved_use(f, process),
            Self::ReservationIgnored { problem } => {
                write!(
                    f,
                    "{}: {}",
                    text::clean(&problem.path.to_string_lossy()),
                    problem.explanation
                )
            }
            Self::Gap { cause } => cause.fmt(f),
            Self::UncleanShutdown { last_row } => {
                f.write_str("the previous run was killed or lost power")?;
                match last_row {
                    Some(at) => write!(f, ", at or after {}", at.format("%FT%TZ")),
                    None => Ok(()),
                }
            }
            Self::FileRepaired { file, repair: repair @ Repair::StartedAnew } => {
                write!(f, "{file} {repair}")
            }
            Self::FileRepaired { file, repair } => write!(f, "{file}: {repair}"),
            Self::WriteFailed { failure } => failure.fmt(f),
            Self::WriteRecovered => f.write_str("the rows that waited have been written"),
            Self::RowsDropped { rows, loss } => write!(f, "{rows} rows {loss}"),
            Self::FilesDeleted { deletion } => deletion.fmt(f),
            Self::HookFailed { program, failure } => {
                write!(f, "--on-event {} {failure}", text::clean(&program.to_string_lossy()))
            }
        }
    }
}

impl Event {
    /// Whether its message says by itself which GPU it is about.
    pub fn names_its_gpu(&self) -> bool {
        matches!(self, Self::GpuLost { .. } | Self::GpuStalled { .. } | Self::GpuRecovered { .. })
    }
}

fn or_unknown(text: &str) -> &str {
    if text.is_empty() { UNKNOWN } else { text }
}

impl Display for ProcessLabel {
    fn fmt(&self, f: &mut Formatter<'_>) -> Result {
        let name = if self.owner.name.is_empty() { "a process" } else { &self.owner.name };
        write!(f, "{name} (PID {})", self.pid)
    }
}

impl Display for StopReason {
    fn fmt(&self, f: &mut Formatter<'_>) -> Result {
        match self {
            Self::Ended(how) => write!(f, "stopped {how}"),
            Self::Moved { host, dir } => {
                write!(f, "recording moves to host {host} in {}", dir.display())
            }
        }
    }
}

impl Display for ViewLimit {
    fn fmt(&self, f: &mut Formatter<'_>) -> Result {
        match self {
            Self::KernelLog { path, error } => write!(
                f,
                "cannot read the kernel log {} ({error}), so only the Xids that NVML delivers are \
                 seen: it takes CAP_SYSLOG, which the service has",
                path.display()
            ),
            Self::NoFileLocks { dir } => write!(
                f,
                "{} has no file locks, so a second recorder there would go unnoticed",
                dir.display()
            ),
            Self::ProcessListUnreadable => {
                f.write_str("the process list cannot be read; gpulogd doctor says why")
            }
            Self::ProcessListReadableAgain => f.write_str("the process list can be read again"),
            Self::ActivityDenied => f.write_str(
                "the driver gives this user no permission to read GPM, so the activity table lacks its \
                 figures: record as root, or set --activity off",
            ),
            Self::Host { explanation, .. } => f.write_str(explanation),
        }
    }
}

impl Display for XidReport {
    fn fmt(&self, f: &mut Formatter<'_>) -> Result {
        write!(f, "{}. ", xid_headline(self.code, self.meaning()))?;
        if let Some(text) = &self.text
            && !text.words.is_empty()
        {
            write!(f, "The driver says: {}. ", text.words.trim_end_matches('.'))?;
        }
        self.scene.fmt(f)
    }
}

impl Display for SwitchError {
    fn fmt(&self, f: &mut Formatter<'_>) -> Result {
        let Self { pci_device, code, is_fatal, words } = self;
        let advice = match is_fatal {
            true => "end the jobs that use NVLink, then reset the GPUs or reboot",
            false => "no action is needed unless it recurs",
        };
        write!(
            f,
            "SXid {code} from the NVSwitch at {pci_device}; {advice}. The driver says: {words}"
        )
    }
}

impl Display for DisabledCall {
    fn fmt(&self, f: &mut Formatter<'_>) -> Result {
        let failure = match self.cause {
            CallFailure::Hang => "hanging",
            CallFailure::Crash => "crashing",
        };
        write!(
            f,
            "{} keeps {failure}, so it is switched off for this GPU until gpulogd is reloaded or \
             restarted",
            self.query.function()
        )?;
        match self.query.columns() {
            [] => Ok(()),
            columns => write!(f, "; no reading for {}", columns.join(", ")),
        }
    }
}

impl Display for XidScene {
    fn fmt(&self, f: &mut Formatter<'_>) -> Result {
        let (place, processes) = match self {
            Self::Gpu { gpu_instance: None, processes } => ("the GPU".to_owned(), processes),
            Self::Gpu { gpu_instance: Some(id), processes } => {
                (format!("its MIG instance (GPU instance {id})"), processes)
            }
            Self::OtherDevice { pci_device, is_old } => {
                let when = if *is_old { ", and was logged before this run began" } else { "" };
                return write!(f, "It is from PCI device {pci_device}{when}");
            }
        };
        if processes.is_empty() {
            return write!(f, "No process was seen on {place}");
        }
        let mut names = Vec::new();
        for process in processes.iter().take(MOST_NAMED_PROCESSES) {
            names.push(format!("{process} of {}", process.owner.user_label()));
        }
        if processes.len() > names.len() {
            names.push(format!("{} more", processes.len() - names.len()));
        }
        write!(f, "On {place}: {}", names.join(", "))
    }
}

impl Display for Implausibility {
    fn fmt(&self, f: &mut Formatter<'_>) -> Result {
        match self {
            Self::Value(value) => {
                write!(f, "the driver gave {value}, which cannot be true and was left out")
            }
            Self::BrokenCounter => f.write_str(
                "the driver's counter was reset or leapt, and was not used for one poll",
            ),
        }
    }
}

impl Display for GapCause {
    fn fmt(&self, f: &mut Formatter<'_>) -> Result {
        match self {
            Self::Paused(pause) => write!(
                f,
                "no readings for {}: gpulogd was stopped or starved, or the machine was suspended",
                show_duration(*pause)
            ),
            Self::Stalled(missing) => write!(
                f,
                "no readings for {}: the poll waited for a driver call that stalled",
                show_duration(*missing)
            ),
            Self::Abandoned(missing) => write!(
                f,
                "no readings for {}: recording ended before the driver had answered its last poll",
                show_duration(*missing)
            ),
            Self::Unknown(missing) => write!(
                f,
                "no readings for {}, for no reason that gpulogd knows",
                show_duration(*missing)
            ),
            Self::ClockStepped(step) => {
                let direction = if step.num_seconds() > 0 { "forward" } else { "back" };
                let size = show_duration(step.abs().to_std().unwrap_or_default());
                write!(f, "the clock stepped {direction} by {size}; durations are not affected")
            }
        }
    }
}

impl Display for Repair {
    fn fmt(&self, f: &mut Formatter<'_>) -> Result {
        match self {
            Self::StartedAnew => {
                f.write_str("was deleted, moved or changed while in use; starting a new file")
            }
            Self::DiscardedTemporary => f.write_str("discarded a half-made temporary file"),
            Self::FinishedCompression => f.write_str("finished its compression"),
            Self::DiscardedGzip => f.write_str("discarded its half-made gzip"),
            Self::DiffersFromGzip => {
                f.write_str("differs from its gzip, so both were left; remove one")
            }
            Self::DeletedEmpty => f.write_str("deleted, since it held no whole row"),
            Self::Trimmed(size) => write!(f, "trimmed {} bytes after the last whole row", size.0),
            Self::Failed { error } => write!(f, "cannot be repaired: {error}"),
        }
    }
}

impl Display for WriteFailure {
    fn fmt(&self, f: &mut Formatter<'_>) -> Result {
        match self {
            Self::RowsWait { cause, room } => {
                write!(f, "{cause}; up to {} MiB of rows wait in memory", room.mib())
            }
            Self::Sync { dir, error } => write!(
                f,
                "cannot sync {} ({error}): recent rows may not be on the disk",
                dir.display()
            ),
            Self::Retention { dir, error } => {
                write!(f, "cannot compress or delete old files in {}: {error}", dir.display())
            }
        }
    }
}

impl Display for RowLoss {
    fn fmt(&self, f: &mut Formatter<'_>) -> Result {
        match self {
            Self::Overflow { from, to, room } => {
                let [from, to] = [from, to].map(|at| at.format("%FT%T%.3fZ"));
                write!(
                    f,
                    "from {from} to {to} were dropped: more than {} MiB waited to be written",
                    room.mib()
                )
            }
            Self::LeftBehind { dir } => write!(f, "could not be written to {}", dir.display()),
        }
    }
}

impl Display for Deletion {
    fn fmt(&self, f: &mut Formatter<'_>) -> Result {
        let Self { setting, count, first, last, size } = self;
        match count {
            1 => write!(f, "{setting} deleted {first} ({size})"),
            _ => write!(f, "{setting} deleted {count} files from {first} to {last} ({size})"),
        }
    }
}

impl Display for HookFailure {
    fn fmt(&self, f: &mut Formatter<'_>) -> Result {
        match self {
            Self::CannotRun { error } => {
                write!(f, "cannot be run ({error}): name one executable file, without arguments")
            }
            Self::Failed { event, status } => write!(f, "failed on the event {event} ({status})"),
            Self::TimedOut { event, after } => {
                write!(f, "was ended after {} on the event {event}", show_duration(*after))
            }
            Self::FellBehind { events } => write!(f, "fell behind; events not delivered: {events}"),
            Self::CutOffByStop { events } => {
                write!(f, "was still busy at the stop; events that may be undelivered: {events}")
            }
        }
    }
}
