//! NVML's error codes, by what they call for.

use std::fmt;

use nvml_wrapper::error::NvmlError;
use nvml_wrapper_sys::bindings::nvmlReturn_t;

/// One of `nvmlReturn_t`'s errors.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Failure(pub(super) nvmlReturn_t);

impl Failure {
    const UNINITIALIZED: Self = Self(1);
    pub const INVALID_ARGUMENT: Self = Self(2);
    pub const NOT_SUPPORTED: Self = Self(3);
    pub const NO_PERMISSION: Self = Self(4);
    pub const NOT_FOUND: Self = Self(6);
    pub const INSUFFICIENT_SIZE: Self = Self(7);
    const DRIVER_NOT_LOADED: Self = Self(9);
    pub const TIMEOUT: Self = Self(10);
    pub const FUNCTION_NOT_FOUND: Self = Self(13);
    pub const GPU_LOST: Self = Self(15);
    const VERSION_MISMATCH: Self = Self(18);
    const STRUCT_VERSION: Self = Self(25);
    const DEPRECATED: Self = Self(26);
    const NOT_READY: Self = Self(27);
    pub const GPU_NOT_FOUND: Self = Self(28);
    pub const UNKNOWN: Self = Self(999);

    /// This GPU or driver does not have the feature.
    pub fn is_unsupported(self) -> bool {
        [Self::NOT_SUPPORTED, Self::FUNCTION_NOT_FOUND, Self::STRUCT_VERSION, Self::DEPRECATED]
            .contains(&self)
    }

    /// Asking again soon would get the same answer.
    pub fn is_lasting(self) -> bool {
        self.is_unsupported() || self == Self::NO_PERMISSION
    }

    /// Only a new probe can get past it.
    pub fn is_driver_gone(self) -> bool {
        [Self::UNINITIALIZED, Self::DRIVER_NOT_LOADED, Self::VERSION_MISMATCH].contains(&self)
    }

    /// The GPU or the whole driver is gone.
    pub fn is_fatal(self) -> bool {
        self == Self::GPU_LOST || self.is_driver_gone()
    }

    /// The cause and the remedy, where it keeps the whole driver from being used.
    pub fn explain_for_driver(self) -> String {
        match self {
            Self::DRIVER_NOT_LOADED => "the NVIDIA driver is not loaded: check nvidia-smi, load \
                it with modprobe nvidia (and make sure the library is not the CUDA toolkit's \
                stub), or try gpulogd --demo"
                .to_owned(),
            Self::NO_PERMISSION => "no permission to use the NVIDIA driver: give this user \
                access to /dev/nvidia*, often through the video group"
                .to_owned(),
            Self::VERSION_MISMATCH => "the NVIDIA driver and its library have a version \
                mismatch, as after an upgrade: reboot, or reload the nvidia kernel modules"
                .to_owned(),
            Self::UNKNOWN => "the NVIDIA driver answers with an unknown error: check nvidia-smi \
                and dmesg; a container that lost its GPU access must be recreated"
                .to_owned(),
            _ => format!("the NVIDIA driver cannot be used ({self}): check nvidia-smi and dmesg"),
        }
    }
}

impl From<NvmlError> for Failure {
    fn from(error: NvmlError) -> Self {
        match error {
            NvmlError::FailedToLoadSymbol(_) => Self::FUNCTION_NOT_FOUND,
            // Text that is not UTF-8 will not become so.
            NvmlError::Utf8Error(_) => Self::NOT_SUPPORTED,
            error => Self(error.into()),
        }
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::NOT_SUPPORTED => f.write_str("not supported"),
            Self::NO_PERMISSION => f.write_str("no permission"),
            Self::FUNCTION_NOT_FOUND => f.write_str("not in this driver"),
            Self::GPU_LOST => f.write_str("it has fallen off the bus or is inaccessible"),
            Self::NOT_READY => f.write_str("not ready"),
            Self::UNKNOWN => f.write_str("unknown error"),
            Self(code) => match NvmlError::from(code) {
                NvmlError::UnexpectedVariant(_) => write!(f, "NVML error {code}"),
                error => write!(f, "{error} (NVML error {code})"),
            },
        }
    }
}
