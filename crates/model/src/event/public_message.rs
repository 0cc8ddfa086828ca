//! What every user of the machine may read of an event, through `status` and the lock file.
//!
//! It names no one's program, PID, user or job. A kind of event keeps its own words only if it is
//! listed here as safe, so a new one leaks nothing.

use super::details::IdleHolder;
use super::list::Event;
use super::xid::{self, XidReport, XidScene};
use super::xid_catalog::XidMeaning;
use crate::reading::XidCode;

/// Stands in for whatever is left out.
pub const SEE_THE_LOGS: &str = "gpulogd events has the details";

impl Event {
    pub fn public_message(&self) -> String {
        let what = match self {
            Self::ReloadFailed { .. }
            | Self::LimitedView { .. }
            | Self::GpuLost { .. }
            | Self::GpuStalled { .. }
            | Self::DriverLost { .. }
            | Self::SwitchError { .. }
            | Self::EccError { .. }
            | Self::RecoveryNeeded { .. }
            | Self::MemoryDegraded { .. }
            | Self::LinkDegraded { .. }
            | Self::ImplausibleReading { .. }
            | Self::ReadingFailed { .. }
            | Self::ReadingDisabled { .. }
            | Self::Gap { .. }
            | Self::UncleanShutdown { .. }
            | Self::FileRepaired { .. }
            | Self::WriteFailed { .. }
            | Self::RowsDropped { .. } => return self.to_string(),
            Self::HookFailed { failure, .. } => return format!("the --on-event program {failure}"),
            Self::Xid { report } => return xid_without_names(report),
            Self::HeldIdle { holder: IdleHolder::Process { .. }, .. } => {
                "a process holds the GPU without doing any work"
            }
            Self::HeldIdle { .. } => "the GPU is reserved, with no process on it",
            Self::HangSuspected { .. } => {
                "the GPU looks busy and does no work, so its run may have hung"
            }
            Self::OomKill { .. } => "the kernel killed a process of a run for memory",
            Self::UnreservedUse { .. } => "a process is on a GPU that it did not reserve",
            Self::ReservationIgnored { .. } => "a scheduler's reservation could not be used",
            _ => return SEE_THE_LOGS.to_owned(),
        };
        format!("{what}; {SEE_THE_LOGS}")
    }
}

/// The driver's text is left out whole, since it can name a process anywhere.
fn xid_without_names(report: &XidReport) -> String {
    let headline = xid_headline(report.code, report.meaning());
    match &report.scene {
        XidScene::Gpu { processes, .. } if !processes.is_empty() => {
            format!("{headline}. {SEE_THE_LOGS}")
        }
        scene => format!("{headline}. {scene}"),
    }
}

/// What can be said of an Xid by its number alone.
pub fn bare_xid(number: u32) -> String {
    let code = XidCode::Number(number);
    xid_headline(code, xid::meaning(code, None))
}

pub(super) fn xid_headline(code: XidCode, meaning: XidMeaning) -> String {
    let name = match code {
        XidCode::Number(number) => format!("Xid {number}"),
        XidCode::UnknownNumber => "Xid of unknown number".to_owned(),
        XidCode::OffTheBus | XidCode::GpuUnavailable => "Fault without an Xid".to_owned(),
    };
    format!("{name}: {}; {}", meaning.summary, meaning.action.advice())
}
