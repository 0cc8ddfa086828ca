//! The events that say a GPU, its driver or a program on it has failed.

use crate::frames::Gpu;
use model::event::Severity;
use model::event::xid::meaning;
use model::event::xid_catalog::{XidMeaning, XidOrigin};
use model::reading::XidCode;
use model::rows::EventRow;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Alarm {
    pub at: i64,
    pub cause: AlarmCause,
    pub severity: Severity,
    /// It came before the run that it is told of, and had not cleared.
    pub is_standing: bool,
    /// It was there in the first row that was read, and no event says when it came.
    pub may_be_older: bool,
}

/// Of two alarms of one severity, the cause that is listed first says more.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum AlarmCause {
    Xid(u32),
    GpuLost,
    /// With its SXid, and whether it was fatal.
    SwitchError(Option<i64>, bool),
    UncorrectedMemoryError,
    GpuStalled,
    DriverLost,
    RecoveryNeeded,
    XidWithoutNumber,
    MemoryDegraded,
    LinkDegraded,
    /// An InfiniBand port of the host.
    PortDown,
    CorrectedMemoryError,
    /// No event says so: the host's rows stop.
    HostLost,
}

impl AlarmCause {
    pub fn xid_meaning(self) -> Option<XidMeaning> {
        let Self::Xid(number) = self else { return None };
        Some(meaning(XidCode::Number(number), None))
    }

    pub fn can_end_a_run(self) -> bool {
        let is_notice = self.xid_meaning().is_some_and(|xid| xid.origin == XidOrigin::Notice);
        !is_notice
            && !matches!(
                self,
                Self::CorrectedMemoryError
                    | Self::MemoryDegraded
                    | Self::LinkDegraded
                    | Self::PortDown
                    | Self::SwitchError(_, false)
            )
    }

    /// Whether the GPU gives no readings while it lasts.
    pub fn is_a_loss(self) -> bool {
        matches!(self, Self::GpuLost | Self::GpuStalled | Self::DriverLost)
    }

    pub fn is_a_programs_own(self) -> bool {
        self.xid_meaning().is_some_and(|meaning| meaning.origin == XidOrigin::Program)
    }
}

impl Alarm {
    pub fn new(at: i64, cause: AlarmCause, severity: Severity) -> Self {
        Self { at, cause, severity, is_standing: false, may_be_older: false }
    }

    pub fn of(event: &EventRow) -> Option<Self> {
        let mut severity = Severity::of_cell(&event.severity);
        let cause = match event.event.as_str() {
            "xid" => match event.code.map(u32::try_from) {
                Some(Ok(number)) => AlarmCause::Xid(number),
                _ => AlarmCause::XidWithoutNumber,
            },
            "switch_error" => AlarmCause::SwitchError(event.code, severity == Severity::Error),
            "gpu_lost" => AlarmCause::GpuLost,
            "gpu_stalled" => AlarmCause::GpuStalled,
            "driver_lost" => AlarmCause::DriverLost,
            "ecc_error" if severity == Severity::Error => AlarmCause::UncorrectedMemoryError,
            "ecc_error" => AlarmCause::CorrectedMemoryError,
            "recovery_needed" => AlarmCause::RecoveryNeeded,
            "memory_degraded" => AlarmCause::MemoryDegraded,
            "link_degraded" if Gpu::named_by(event).is_whole_host() => AlarmCause::PortDown,
            "link_degraded" => AlarmCause::LinkDegraded,
            _ => return None,
        };
        // Release 0.1.0 graded fewer Xids, and called the rest errors.
        if let Some(meaning) = cause.xid_meaning()
            && matches!(meaning.origin, XidOrigin::Program | XidOrigin::Notice)
        {
            severity = meaning.severity();
        }
        if severity == Severity::Info {
            return None;
        }
        Some(Self::new(event.timestamp?.timestamp_millis(), cause, severity))
    }
}
