//! NVIDIA's management library. Only the probe process calls it.

mod activity;
mod counters;
mod failure;
mod gauges;
mod gpu;
mod health;
mod identity;
mod lists;
mod meter;
mod mig;
mod pacing;
#[allow(unsafe_code)]
mod raw;
mod work;

use std::path::Path;

use nvml_wrapper::Nvml;
use nvml_wrapper::error::NvmlError;

pub use failure::Failure;
pub use gpu::{GpuReader, Notes};
pub use meter::Meter;
pub use raw::flush_c_stdio;

use crate::probe::driver_version::is_before;
use model::query::Query;
use model::text;

/// An initialised library. It is never unloaded, since a stalled thread may still be inside it.
#[derive(Clone, Copy)]
pub struct Library {
    nvml: &'static Nvml,
    /// Before driver 575, these counters' field numbers are those of power smoothing.
    has_slowdown_counters: bool,
}

impl Library {
    /// The error gives the cause and the remedy. `is_stub` is asked once loading has failed.
    pub fn open(path: &Path, is_stub: impl FnOnce() -> bool) -> Result<Self, String> {
        match Nvml::builder().lib_path(path.as_os_str()).init() {
            Ok(nvml) => {
                let has_slowdown_counters =
                    nvml.sys_driver_version().is_ok_and(|version| !is_before(&version, 575, 0));
                Ok(Self { nvml: Box::leak(Box::new(nvml)), has_slowdown_counters })
            }
            Err(_) if is_stub() => Err(format!(
                "{} is the CUDA toolkit's stub, not the driver's library: take the stubs \
                 directory out of LD_LIBRARY_PATH, or name the real one with --nvml-library",
                path.display()
            )),
            Err(error) => Err(explain(path, error)),
        }
    }

    pub fn driver_version(self) -> String {
        self.nvml.sys_driver_version().map(|version| text::clean(&version)).unwrap_or_default()
    }

    pub fn count(self, meter: &mut Meter) -> Result<u32, Failure> {
        /// More than any machine holds, so it is a corrupt answer.
        const TOO_MANY: u32 = 4096;
        let count = meter.time(Query::Count, || Ok(self.nvml.device_count()?))?;
        if count < TOO_MANY { Ok(count) } else { Err(Failure::UNKNOWN) }
    }

    pub fn shut_down(self) {
        raw::shut_down(self.nvml);
    }
}

fn explain(path: &Path, error: NvmlError) -> String {
    let path = path.display();
    match error {
        NvmlError::LibloadingError(error) => {
            let cause = std::error::Error::source(&error).unwrap_or(&error);
            format!(
                "cannot load {path} ({cause}): install the NVIDIA driver, name its library with \
                 --nvml-library, or try gpulogd --demo"
            )
        }
        NvmlError::FailedToLoadSymbol(_) => {
            format!("{path} is not NVIDIA's management library: check --nvml-library")
        }
        error => Failure::from(error).explain_for_driver(),
    }
}
