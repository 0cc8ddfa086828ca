//! A GPU's own health: what it asks for, its memory's repairs, and its links.

use std::time::Duration;

use nvml_wrapper::Device;
use nvml_wrapper::enum_wrappers::device::GpuVirtualizationMode;
use nvml_wrapper::error::NvmlError;
use nvml_wrapper_sys::bindings as sys;
use nvml_wrapper_sys::bindings::field_id::*;

use super::meter::{Refusals, Visit};
use super::{Failure, raw};
use crate::probe::wire::PollOptions;
use model::health::{
    FabricState, HealthReading, NvLinkReading, PcieLink, PcieReading, RemappedRows, RetiredPages,
};
use model::query::Query;
use model::reading::Sample;

/// The least time between two readings: for rows, and in a storm of Xids.
const ROW_PAUSE: Duration = Duration::from_secs(5);
const XID_PAUSE: Duration = Duration::from_secs(1);
/// More than any GPU has.
const MOST_NVLINKS: u64 = 128;
/// No count is this high, so it is a corrupt answer or a marker for "not available".
const IMPOSSIBLE_COUNT: u64 = u32::MAX as u64;

const GPU_FIELDS: [u32; 10] = [
    NVML_FI_DEV_GET_GPU_RECOVERY_ACTION,
    NVML_FI_DEV_REMAPPED_UNC,
    NVML_FI_DEV_REMAPPED_PENDING,
    NVML_FI_DEV_REMAPPED_FAILURE,
    NVML_FI_DEV_RETIRED_SBE,
    NVML_FI_DEV_RETIRED_DBE,
    NVML_FI_DEV_RETIRED_PENDING,
    NVML_FI_DEV_PCIE_REPLAY_COUNTER,
    NVML_FI_DEV_C2C_LINK_COUNT,
    NVML_FI_DEV_NVLINK_LINK_COUNT,
];
const NVLINK_FIELDS: [u32; 4] = [
    NVML_FI_DEV_NVLINK_GET_STATE,
    NVML_FI_DEV_NVLINK_ERROR_DL_RECOVERY,
    NVML_FI_DEV_NVLINK_COUNT_LINK_RECOVERY_SUCCESSFUL_EVENTS,
    NVML_FI_DEV_NVLINK_COUNT_LINK_RECOVERY_FAILED_EVENTS,
];

#[derive(Default)]
pub struct HealthReader {
    read_at: Option<Duration>,
    /// Set while a reading is owed: how long after the last one it may be taken.
    owed_after: Option<Duration>,
    refusals: Refusals,
}

impl HealthReader {
    pub fn forget_refusals(&mut self) {
        self.refusals.clear();
    }

    pub fn note_xid(&mut self) {
        // Only those who ask for rows use the readings.
        if self.read_at.is_some() {
            self.owed_after = Some(XID_PAUSE);
        }
    }

    /// None unless one is due. A row that comes too soon gets its reading a little later.
    pub fn read(
        &mut self,
        visit: &mut Visit<'_>,
        device: &Device<'_>,
        sample: &Sample,
        options: &PollOptions,
        now: Duration,
    ) -> Option<HealthReading> {
        if options.closing {
            self.owed_after.get_or_insert(ROW_PAUSE);
        }
        let pause = self.owed_after?;
        if !options.trace && self.read_at.is_some_and(|at| now < at + pause) {
            return None;
        }
        self.read_at = Some(now);
        self.owed_after = None;
        Some(read_all(visit, &mut self.refusals, device, sample))
    }
}

fn read_all(
    visit: &mut Visit<'_>,
    refusals: &mut Refusals,
    device: &Device<'_>,
    sample: &Sample,
) -> HealthReading {
    let fields = visit.ask(refusals, Query::HealthFields, || raw::fields(device, &GPU_FIELDS));
    let [action, rows, rows_pending, rows_failed, sbe, dbe, pages_pending, replays, c2c, nvlinks] =
        counts(&fields.unwrap_or_default());
    let mut reading = HealthReading {
        recovery_action: action,
        remapped_rows: RemappedRows {
            uncorrectable: rows,
            is_pending: flag(rows_pending),
            has_failed: flag(rows_failed),
        },
        retired_pages: RetiredPages {
            correctable: sbe,
            uncorrectable: dbe,
            is_pending: flag(pages_pending),
        },
        ..HealthReading::default()
    };
    let repair = visit.ask(refusals, Query::Repair, || raw::health::is_repair_pending(device));
    reading.is_repair_pending = repair.ok();
    if let Ok(info) = visit.ask(refusals, Query::Fabric, || raw::health::fabric(device)) {
        reading.fabric = fabric_state(&info);
    }
    if reading.fabric == Some(FabricState::NotProbed) {
        // A vGPU host leaves the fabric to its guests, so only other machines are judged.
        let mode = visit.ask(refusals, Query::Virtualization, || device.virtualization_mode());
        if !matches!(mode, Ok(GpuVirtualizationMode::Bare | GpuVirtualizationMode::PassThrough)) {
            reading.fabric = None;
        }
    }
    // A GPU that is joined to its CPU, or uses the CPU's memory, has a PCIe link only for show.
    let is_in_mig_mode = sample.instances.is_some();
    if c2c.unwrap_or(0) == 0 && (sample.memory.is_some() || is_in_mig_mode) {
        reading.pcie = pcie(visit, refusals, device, replays);
    }
    if let (Some(count @ 1..=MOST_NVLINKS), false) = (nvlinks, is_in_mig_mode) {
        reading.nvlinks = read_nvlinks(visit, refusals, device, count as u32);
    }
    reading
}

fn counts<const N: usize>(fields: &[Result<u64, Failure>]) -> [Option<u64>; N] {
    std::array::from_fn(|position| match fields.get(position) {
        Some(&Ok(count @ ..IMPOSSIBLE_COUNT)) => Some(count),
        _ => None,
    })
}

fn flag(value: Option<u64>) -> Option<bool> {
    match value? {
        0 => Some(false),
        1 => Some(true),
        _ => None,
    }
}

fn fabric_state(info: &raw::health::FabricInfo) -> Option<FabricState> {
    // Each question has two bits: 1 for yes, 2 for no and 0 for unknown.
    let says_yes = |shift: u32| info.healthMask >> shift & 0b11 == 1;
    let is_degraded = says_yes(sys::NVML_GPU_FABRIC_HEALTH_MASK_SHIFT_DEGRADED_BW)
        || says_yes(sys::NVML_GPU_FABRIC_HEALTH_MASK_SHIFT_ROUTE_UNHEALTHY);
    // These four bits are 0 for unknown, 1 for none, and otherwise a cause.
    let misconfiguration =
        info.healthMask >> sys::NVML_GPU_FABRIC_HEALTH_MASK_SHIFT_INCORRECT_CONFIGURATION & 0b1111;
    match u32::from(info.state) {
        sys::NVML_GPU_FABRIC_STATE_NOT_SUPPORTED => Some(FabricState::Absent),
        sys::NVML_GPU_FABRIC_STATE_NOT_STARTED | sys::NVML_GPU_FABRIC_STATE_IN_PROGRESS => {
            Some(FabricState::Joining)
        }
        sys::NVML_GPU_FABRIC_STATE_COMPLETED => match info.status {
            sys::nvmlReturn_enum_NVML_SUCCESS if misconfiguration >= 2 => {
                Some(FabricState::Misconfigured(misconfiguration))
            }
            sys::nvmlReturn_enum_NVML_SUCCESS if is_degraded => Some(FabricState::Degraded),
            sys::nvmlReturn_enum_NVML_SUCCESS => Some(FabricState::Sound),
            // The driver says this of a degraded GPU. A machine without a fabric gives state 0.
            sys::nvmlReturn_enum_NVML_ERROR_NOT_SUPPORTED => Some(FabricState::NotProbed),
            status => Some(FabricState::Failed(status)),
        },
        _ => None,
    }
}

fn pcie(
    visit: &mut Visit<'_>,
    refusals: &mut Refusals,
    device: &Device<'_>,
    replays: Option<u64>,
) -> Option<PcieReading> {
    let mut ask = |query, call: &dyn Fn() -> Result<u32, NvmlError>, most| {
        visit.ask(refusals, query, call).ok().filter(|value| (1..=most).contains(value))
    };
    let link = PcieLink {
        generation: ask(Query::PcieGeneration, &|| device.current_pcie_link_gen(), 10)?,
        width: ask(Query::PcieWidth, &|| device.current_pcie_link_width(), 32)?,
    };
    let generation = ask(Query::PcieMaxGeneration, &|| device.max_pcie_link_gen(), 10);
    let width = ask(Query::PcieMaxWidth, &|| device.max_pcie_link_width(), 32);
    let max_link = generation.zip(width).map(|(generation, width)| PcieLink { generation, width });
    Some(PcieReading { link, max_link, replays })
}

/// In a call of their own: asked for together with memory fields, both have come back blank.
fn read_nvlinks(
    visit: &mut Visit<'_>,
    refusals: &mut Refusals,
    device: &Device<'_>,
    count: u32,
) -> Vec<NvLinkReading> {
    let requests: Vec<_> = (0..count).flat_map(|link| NVLINK_FIELDS.map(|id| (id, link))).collect();
    let fields = visit.ask(refusals, Query::NvLinkHealth, || raw::scoped_fields(device, &requests));
    let mut links = Vec::new();
    for fields in fields.unwrap_or_default().chunks(NVLINK_FIELDS.len()) {
        let [state, older_recoveries, recoveries, failed_recoveries] = counts(fields);
        let is_up = match state {
            Some(0) => Some(false),
            // Active, asleep, or active without traffic.
            Some(1..=3) => Some(true),
            _ => None,
        };
        let recoveries = recoveries.or(older_recoveries);
        links.push(NvLinkReading { is_up, recoveries, failed_recoveries });
    }
    // The older call cannot tell sleep from down, but GPUs that lack the field do not sleep.
    if links.iter().all(|link| link.is_up.is_none()) {
        for (link, number) in links.iter_mut().zip(0..) {
            let is_active = || device.link_wrapper_for(number).is_active();
            link.is_up = visit.ask(refusals, Query::NvLinkState, is_active).ok();
        }
    }
    links
}
