//! The calls that nvml-wrapper lacks or gets wrong for some drivers.
//!
//! Each call passes a live handle, and pointers to zeroed buffers at least as large as `nvml.h`
//! asks for.

use std::ffi::c_uint;
use std::mem::zeroed;

use nvml_wrapper::{Device, FieldIdScheme, Nvml};
use nvml_wrapper_sys::bindings as sys;

use super::Failure;
use model::reading::{GpuProcess, InstanceId, Kinds, Memory, Xid, XidCode};
use model::units::Bytes;

const NO_INSTANCE: c_uint = c_uint::MAX;
/// Far more than a GPU can host; it bounds what a corrupt count can allocate.
const MOST_ENTRIES: usize = 1 << 16;

/// Calls `$function` in the device's library, if it is there.
macro_rules! call {
    ($nvml:expr, $function:ident($($argument:expr),*)) => {
        match &$nvml.lib().$function {
            // SAFETY: see the module's note.
            Ok(function) => check(unsafe { function($($argument),*) }),
            Err(_) => Err(Failure::FUNCTION_NOT_FOUND),
        }
    };
}

// After the macro, which it uses.
pub mod gpm;
pub mod health;

fn check(code: sys::nvmlReturn_t) -> Result<(), Failure> {
    if code == sys::nvmlReturn_enum_NVML_SUCCESS { Ok(()) } else { Err(Failure(code)) }
}

/// A C struct of numbers and raw pointers, for which all zeroes are valid.
trait Plain: Copy {
    fn zeroed() -> Self {
        // SAFETY: the trait is private, and is only for such structs.
        unsafe { zeroed() }
    }
}

impl Plain for sys::nvmlMemory_t {}
impl Plain for sys::nvmlFieldValue_t {}
impl Plain for sys::nvmlEventData_t {}
impl Plain for sys::nvmlProcessInfo_t {}
impl Plain for sys::nvmlProcessUtilizationSample_t {}

pub fn shut_down(nvml: &Nvml) {
    let _ = call!(nvml, nvmlShutdown());
}

/// Pushes out what a library has printed through C's buffered streams.
pub fn flush_c_stdio() {
    // SAFETY: a null stream stands for all streams.
    unsafe { libc::fflush(std::ptr::null_mut()) };
}

/// Before driver 510, `used` includes the reserve.
pub fn memory_v1(device: &Device<'_>) -> Result<Memory, Failure> {
    let mut memory = sys::nvmlMemory_t::zeroed();
    call!(device.nvml(), nvmlDeviceGetMemoryInfo(device.handle(), &mut memory))?;
    Ok(Memory { used: Bytes(memory.used), reserved: None, total: Bytes(memory.total) })
}

/// The whole mask: the wrapper drops the bits that it does not know.
pub fn reasons(device: &Device<'_>) -> Result<u64, Failure> {
    let (nvml, mut mask) = (device.nvml(), 0);
    match call!(nvml, nvmlDeviceGetCurrentClocksEventReasons(device.handle(), &mut mask)) {
        Err(failure) if failure.is_unsupported() => {
            call!(nvml, nvmlDeviceGetCurrentClocksThrottleReasons(device.handle(), &mut mask))
        }
        result => result,
    }?;
    Ok(mask)
}

pub fn temperature_v1(device: &Device<'_>) -> Result<u32, Failure> {
    let mut reading = sys::nvmlTemperature_t {
        version: size_of::<sys::nvmlTemperature_t>() as u32 | 1 << 24,
        sensorType: sys::nvmlTemperatureSensors_enum_NVML_TEMPERATURE_GPU,
        temperature: 0,
    };
    call!(device.nvml(), nvmlDeviceGetTemperatureV(device.handle(), &mut reading))?;
    Ok(reading.temperature.cast_unsigned())
}

pub fn fan_v1(device: &Device<'_>) -> Result<u32, Failure> {
    let mut speed = 0;
    call!(device.nvml(), nvmlDeviceGetFanSpeed(device.handle(), &mut speed))?;
    Ok(speed)
}

/// Reads fields by the sys crate's IDs, in one call. The wrapper cuts some types to 32 bits.
pub fn fields(device: &Device<'_>, ids: &[u32]) -> Result<Vec<Result<u64, Failure>>, Failure> {
    scoped_fields(device, &ids.iter().map(|&id| (id, 0)).collect::<Vec<_>>())
}

/// As [`fields`], for IDs that each have a scope, such as the number of a link.
pub fn scoped_fields(
    device: &Device<'_>,
    ids: &[(u32, u32)],
) -> Result<Vec<Result<u64, Failure>>, Failure> {
    let renumbered = device.nvml().field_id_scheme() == FieldIdScheme::V13Update1;
    let request = |&(id, scope): &(u32, u32)| sys::nvmlFieldValue_t {
        scopeId: scope,
        fieldId: if renumbered && (251..=255).contains(&id) { id + 18 } else { id },
        // An entry that the driver skips must not read as a zero.
        valueType: sys::nvmlValueType_enum_NVML_VALUE_TYPE_COUNT,
        ..Plain::zeroed()
    };
    let mut values: Vec<_> = ids.iter().map(request).collect();
    let count = values.len() as i32;
    call!(device.nvml(), nvmlDeviceGetFieldValues(device.handle(), count, values.as_mut_ptr()))?;
    Ok(values.iter().map(field_value).collect())
}

fn field_value(field: &sys::nvmlFieldValue_t) -> Result<u64, Failure> {
    check(field.nvmlReturn)?;
    // SAFETY: every member is a number, and the union was zeroed.
    let value = unsafe {
        match field.valueType {
            sys::nvmlValueType_enum_NVML_VALUE_TYPE_DOUBLE => {
                (field.value.dVal >= 0.0).then_some(field.value.dVal as u64)
            }
            sys::nvmlValueType_enum_NVML_VALUE_TYPE_UNSIGNED_INT => Some(field.value.uiVal.into()),
            sys::nvmlValueType_enum_NVML_VALUE_TYPE_UNSIGNED_LONG
            | sys::nvmlValueType_enum_NVML_VALUE_TYPE_UNSIGNED_LONG_LONG => {
                Some(field.value.ullVal)
            }
            sys::nvmlValueType_enum_NVML_VALUE_TYPE_SIGNED_LONG_LONG => {
                field.value.sllVal.try_into().ok()
            }
            sys::nvmlValueType_enum_NVML_VALUE_TYPE_SIGNED_INT => field.value.siVal.try_into().ok(),
            sys::nvmlValueType_enum_NVML_VALUE_TYPE_UNSIGNED_SHORT => {
                Some(field.value.usVal.into())
            }
            _ => None,
        }
    };
    value.ok_or(Failure::NOT_SUPPORTED)
}

/// Fills a list in one call where `room` suffices, and remembers more room where it did not.
fn fill_list<T: Plain>(
    room: &mut usize,
    mut fill: impl FnMut(&mut c_uint, *mut T) -> Result<(), Failure>,
) -> Result<Vec<T>, Failure> {
    for _ in 0..5 {
        // Spare entries, so that a driver with larger ones than it declares overruns nothing.
        let mut entries = vec![T::zeroed(); *room + *room / 2];
        let mut count = *room as c_uint;
        match fill(&mut count, entries.as_mut_ptr()) {
            Ok(()) if count as usize <= *room => {
                entries.truncate(count as usize);
                return Ok(entries);
            }
            Ok(()) | Err(Failure::INSUFFICIENT_SIZE) => {
                *room = ((count as usize).max(*room) * 2).min(MOST_ENTRIES);
            }
            Err(failure) => return Err(failure),
        }
    }
    Err(Failure::INSUFFICIENT_SIZE)
}

/// One of the three process lists.
pub fn processes(
    device: &Device<'_>,
    kind: Kinds,
    room: &mut usize,
) -> Result<Vec<GpuProcess>, Failure> {
    let lib = device.nvml().lib();
    let (v3, v2) = match kind {
        Kinds::COMPUTE => (
            &lib.nvmlDeviceGetComputeRunningProcesses_v3,
            &lib.nvmlDeviceGetComputeRunningProcesses_v2,
        ),
        Kinds::GRAPHICS => (
            &lib.nvmlDeviceGetGraphicsRunningProcesses_v3,
            &lib.nvmlDeviceGetGraphicsRunningProcesses_v2,
        ),
        _ => (
            &lib.nvmlDeviceGetMPSComputeRunningProcesses_v3,
            &lib.nvmlDeviceGetMPSComputeRunningProcesses_v2,
        ),
    };
    // Early 535 drivers fill `_v3` with 32-byte entries. This symbol came with the return to 24.
    let v3_is_safe = lib.nvmlDeviceGetRunningProcessDetailList.is_ok();
    let function = match (v3, v2) {
        (Ok(v3), _) if v3_is_safe => v3,
        (_, Ok(v2)) => v2,
        (Ok(v3), _) => v3,
        _ => return Err(Failure::FUNCTION_NOT_FOUND),
    };
    // SAFETY: see the module's note.
    let entries =
        fill_list(room, |count, out| check(unsafe { function(device.handle(), count, out) }))?;
    let process = |entry: &sys::nvmlProcessInfo_t| GpuProcess {
        pid: entry.pid,
        instance: (entry.gpuInstanceId != NO_INSTANCE).then_some(InstanceId {
            gpu_instance: entry.gpuInstanceId,
            compute_instance: entry.computeInstanceId,
        }),
        kinds: kind,
        memory: (entry.usedGpuMemory != u64::MAX).then_some(Bytes(entry.usedGpuMemory)),
        work: None,
    };
    Ok(entries.iter().filter(|entry| entry.pid != 0).map(process).collect())
}

pub type WorkSample = sys::nvmlProcessUtilizationSample_t;

/// What each process did after `since_us`. Having no samples is not a failure.
pub fn work_samples(
    device: &Device<'_>,
    since_us: u64,
    room: &mut usize,
) -> Result<Vec<WorkSample>, Failure> {
    let samples = fill_list(room, |count, out| {
        call!(device.nvml(), nvmlDeviceGetProcessUtilization(device.handle(), out, count, since_us))
    });
    samples.or_else(
        |failure| if failure == Failure::NOT_FOUND { Ok(Vec::new()) } else { Err(failure) },
    )
}

pub fn instance_id(device: &Device<'_>) -> Result<InstanceId, Failure> {
    let (mut gpu_instance, mut compute_instance) = (0, 0);
    call!(device.nvml(), nvmlDeviceGetGpuInstanceId(device.handle(), &mut gpu_instance))?;
    call!(device.nvml(), nvmlDeviceGetComputeInstanceId(device.handle(), &mut compute_instance))?;
    Ok(InstanceId { gpu_instance, compute_instance })
}

/// One GPU's Xids. The wrapper's event set drops MIG IDs, and panics if a symbol is missing.
pub struct XidQueue {
    nvml: &'static Nvml,
    set: sys::nvmlEventSet_t,
}

// SAFETY: NVML is thread-safe, and the set is only used through `&mut self`.
unsafe impl Send for XidQueue {}

impl XidQueue {
    const XID_EVENT: u64 = sys::nvmlEventTypeXidCriticalError as u64;
    const UNAVAILABLE_EVENT: u64 = sys::nvmlEventTypeGpuUnavailableError as u64;
    const UNKNOWN_XID: u32 = 999;

    /// Asking for an event that the driver lacks registers none, so Xids alone are the fallback.
    pub fn register(device: &Device<'static>) -> Result<Self, Failure> {
        let mut supported = 0;
        let asked =
            call!(device.nvml(), nvmlDeviceGetSupportedEventTypes(device.handle(), &mut supported));
        if asked.is_ok() && supported & Self::UNAVAILABLE_EVENT != 0 {
            let events = supported & (Self::XID_EVENT | Self::UNAVAILABLE_EVENT);
            if let Ok(queue) = Self::register_for(device, events) {
                return Ok(queue);
            }
        }
        Self::register_for(device, Self::XID_EVENT)
    }

    fn register_for(device: &Device<'static>, events: u64) -> Result<Self, Failure> {
        let (nvml, mut set) = (device.nvml(), std::ptr::null_mut());
        call!(nvml, nvmlEventSetCreate(&mut set))?;
        let queue = Self { nvml, set };
        call!(nvml, nvmlDeviceRegisterEvents(device.handle(), events, set))?;
        Ok(queue)
    }

    /// The next Xid, without waiting for one.
    pub fn pop(&mut self) -> Result<Option<Xid>, Failure> {
        let mut event = sys::nvmlEventData_t::zeroed();
        match call!(self.nvml, nvmlEventSetWait_v2(self.set, &mut event, 0)) {
            Err(Failure::TIMEOUT) => return Ok(None),
            result => result?,
        }
        if event.eventType & Self::XID_EVENT != 0 {
            let code = match u32::try_from(event.eventData) {
                Ok(Self::UNKNOWN_XID) | Err(_) => XidCode::UnknownNumber,
                Ok(number) => XidCode::Number(number),
            };
            let known = |id| if id == NO_INSTANCE { None } else { Some(id) };
            let (gpu_instance, compute_instance) =
                (known(event.gpuInstanceId), known(event.computeInstanceId));
            return Ok(Some(Xid { code, gpu_instance, compute_instance }));
        }
        if event.eventType & Self::UNAVAILABLE_EVENT != 0 {
            return Ok(Some(Xid::of_whole_gpu(XidCode::GpuUnavailable)));
        }
        Ok(None)
    }
}

impl Drop for XidQueue {
    fn drop(&mut self) {
        let _ = call!(self.nvml, nvmlEventSetFree(self.set));
    }
}
