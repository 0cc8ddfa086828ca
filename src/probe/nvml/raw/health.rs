//! The health calls that nvml-wrapper lacks.

use nvml_wrapper::Device;
use nvml_wrapper_sys::bindings as sys;

use super::{Failure, Plain, check};

impl Plain for sys::nvmlRepairStatus_t {}
impl Plain for sys::nvmlGpuFabricInfo_v3_t {}

pub type FabricInfo = sys::nvmlGpuFabricInfo_v3_t;

pub fn is_repair_pending(device: &Device<'_>) -> Result<bool, Failure> {
    let version = size_of::<sys::nvmlRepairStatus_t>() as u32 | 1 << 24;
    let mut status = sys::nvmlRepairStatus_t { version, ..Plain::zeroed() };
    call!(device.nvml(), nvmlDeviceGetRepairStatus(device.handle(), &mut status))?;
    Ok(status.bChannelRepairPending == 1 || status.bTpcRepairPending == 1)
}

/// Version 3 only extends version 2, which is all that drivers before 580 know. The newer is asked
/// for first, since the bits of an incorrect configuration came with it.
pub fn fabric(device: &Device<'_>) -> Result<FabricInfo, Failure> {
    let ask = |size: usize, number: u32| {
        let mut info = FabricInfo { version: size as u32 | number << 24, ..Plain::zeroed() };
        call!(device.nvml(), nvmlDeviceGetGpuFabricInfoV(device.handle(), &mut info)).map(|()| info)
    };
    ask(size_of::<FabricInfo>(), 3).or_else(|_| ask(size_of::<sys::nvmlGpuFabricInfo_v2_t>(), 2))
}
