//! What the driver says about one GPU at one poll. Every value may be unknown.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::activity::ActivityReading;
use super::health::HealthReading;
use super::query::{Call, Query};
use super::throttle::Reasons;
use super::units::Bytes;

/// No GPU draws this much, so a reading or a counter that says so is wrong.
pub const IMPOSSIBLE_WATTS: f64 = 5000.0;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct GpuReading {
    /// Stays with a GPU while its index changes. The probe leaves it to the roster.
    pub key: u32,
    pub index: u32,
    /// Whether the driver has dropped it, and given `index` to another GPU.
    pub has_lost_index: bool,
    pub identity: Arc<Identity>,
    pub state: Result<Sample, Fault>,
    pub xids: Vec<Xid>,
    /// Each driver call, where the request asked for a trace.
    pub calls: Vec<Call>,
}

impl GpuReading {
    pub fn new(index: u32, identity: Arc<Identity>, state: Result<Sample, Fault>) -> Self {
        let (xids, calls) = Default::default();
        Self { key: 0, index, has_lost_index: false, identity, state, xids, calls }
    }

    /// The index to show. Under its old one, someone might reset the healthy GPU that has it now.
    pub fn own_index(&self) -> Option<u32> {
        (!self.has_lost_index).then_some(self.index)
    }

    pub fn sample(&self) -> Option<&Sample> {
        self.state.as_ref().ok()
    }

    pub fn status(&self) -> Status {
        self.state.as_ref().map_or_else(|fault| fault.status, |_| Status::Ok)
    }

    pub fn processes(&self) -> &[GpuProcess] {
        self.sample().map_or(&[], |sample| &sample.processes.entries)
    }
}

/// Empty text is unknown.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Identity {
    pub uuid: String,
    pub name: String,
    pub serial: String,
    /// As `0000:3b:00.0`.
    pub pci_address: String,
    /// The number of its device file, `/dev/nvidiaN`. It need not equal the index.
    pub minor: Option<u32>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Status {
    Ok,
    Stalled,
    Lost,
    Error,
}

impl Status {
    pub fn name(self) -> &'static str {
        match self {
            Self::Ok => "ok",
            Self::Stalled => "stalled",
            Self::Lost => "lost",
            Self::Error => "error",
        }
    }
}

/// Why a GPU, or the whole driver, gives no readings.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Fault {
    pub status: Status,
    pub cause: String,
    /// An optional call crashed the probe. It is switched off if it goes on, so readings will come.
    pub will_pass: bool,
}

impl Fault {
    pub fn new(status: Status, cause: impl Into<String>) -> Self {
        Self { status, cause: cause.into(), will_pass: false }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Sample {
    pub memory: Option<Memory>,
    pub gpu_util_pct: Option<u32>,
    pub memory_util_pct: Option<u32>,
    /// Read with the details, and whenever it decides whether a process is idle.
    pub encoder_util_pct: Option<u32>,
    pub decoder_util_pct: Option<u32>,
    pub power_w: Option<f64>,
    /// Since the driver was loaded.
    pub energy_counter_mj: Option<u64>,
    /// On the steady clock. In a slow sweep that is well before the poll's time.
    pub energy_read_at: Option<Duration>,
    pub temperature_c: Option<u32>,
    pub sm_clock_mhz: Option<u32>,
    pub reasons: Option<Reasons>,
    /// Running totals, in the order of [`Reasons::TIMED`].
    pub throttle_counters: [Option<Duration>; 5],
    pub skipped: SkippedCounters,
    pub details: Option<Details>,
    /// Read for rows and after an Xid.
    pub health: Option<HealthReading>,
    pub processes: ProcessList,
    /// Set if the driver credited work at this poll: the time since it last did.
    pub credit_window: Option<Duration>,
    pub activity: ActivityReading,
    /// Present in MIG mode.
    pub instances: Option<Vec<MigInstance>>,
    /// The driver's own record of each process's peak, where asked for and turned on.
    pub accounted_peaks: Option<Vec<AccountedPeak>>,
    pub implausible: Vec<Implausible>,
    pub failed: Vec<FailedReading>,
}

impl Sample {
    /// Whether the whole GPU does no SM, encoder or decoder work.
    pub fn is_idle(&self) -> Option<bool> {
        let video_pct = self.encoder_util_pct.unwrap_or(0) + self.decoder_util_pct.unwrap_or(0);
        Some(self.gpu_util_pct? == 0 && video_pct == 0)
    }

    pub fn instance(&self, id: Option<InstanceId>) -> Option<&MigInstance> {
        self.instances.as_ref()?.iter().find(|instance| Some(instance.id) == id)
    }
}

/// The counters that are slow to read here, and were not asked for at this poll.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct SkippedCounters {
    pub energy_counter: bool,
    pub throttle_counters: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Memory {
    pub used: Bytes,
    pub reserved: Option<Bytes>,
    pub total: Bytes,
}

/// Values that only matter once per row, and so are not read at every poll.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Details {
    pub power_limit_w: Option<f64>,
    pub memory_temperature_c: Option<u32>,
    pub fan_pct: Option<u32>,
    pub memory_clock_mhz: Option<u32>,
    pub pstate: Option<u32>,
    /// Running totals.
    pub ecc_corrected: Option<u64>,
    pub ecc_uncorrected: Option<u64>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ProcessList {
    pub entries: Vec<GpuProcess>,
    /// False if a list could not be read. A process that is missing then may still be there.
    pub complete: bool,
    /// The driver credited work to a process that it does not list.
    pub unlisted_work: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct GpuProcess {
    pub pid: u32,
    pub instance: Option<InstanceId>,
    pub kinds: Kinds,
    pub memory: Option<Bytes>,
    pub work: Option<Work>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Work {
    /// At this poll. Between the driver's answers it is an estimate.
    pub sm_pct: f64,
    /// It used the encoder or the decoder.
    pub video: bool,
    /// Its mean over the latest [`Sample::credit_window`].
    pub credited_sm_pct: f64,
    pub standing: Standing,
}

/// What the driver's samples show of a process. Each names only one, so missing a few says little.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Standing {
    /// It has had no sample yet, which may be chance.
    #[default]
    Undecided,
    Active,
    /// The GPU has worked for others for longer than chance can explain.
    Idle,
}

impl Work {
    pub fn is_any(self) -> bool {
        self.sm_pct > 0.0 || self.video
    }
}

/// The lists that a process is on. It displays as the `kind` cell.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Kinds(pub u8);

impl Kinds {
    pub const COMPUTE: Self = Self(1);
    pub const GRAPHICS: Self = Self(2);
    pub const MPS: Self = Self(4);

    pub fn with(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }

    pub fn contains(self, other: Self) -> bool {
        self.with(other) == self
    }

    pub fn name(self) -> &'static str {
        match self.0 {
            1 => "compute",
            2 => "graphics",
            3 => "compute|graphics",
            4 => "mps",
            5 => "compute|mps",
            6 => "graphics|mps",
            7 => "compute|graphics|mps",
            _ => "",
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct InstanceId {
    pub gpu_instance: u32,
    pub compute_instance: u32,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct MigInstance {
    pub id: InstanceId,
    pub uuid: String,
    pub profile: String,
    /// Its slices over the most that the GPU can have.
    pub fraction: Option<f64>,
    pub memory: Option<Memory>,
    pub list_complete: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct AccountedPeak {
    pub pid: u32,
    pub memory: Bytes,
    /// When it opened the GPU, in epoch microseconds. Records outlive processes, and PIDs recur.
    pub started_us: u64,
}

/// A call that failed on a GPU that otherwise answers, and not for lack of the feature.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct FailedReading {
    pub query: Query,
    pub cause: String,
}

/// A reading that cannot be true, and was left out.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Implausible {
    pub column: String,
    pub value: f64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Xid {
    pub code: XidCode,
    pub gpu_instance: Option<u32>,
    pub compute_instance: Option<u32>,
}

impl Xid {
    pub const fn of_whole_gpu(code: XidCode) -> Self {
        Self { code, gpu_instance: None, compute_instance: None }
    }
}

/// Which fault the driver reports. Two of the worst can come without a number.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum XidCode {
    Number(u32),
    /// NVML itself does not know the number.
    UnknownNumber,
    /// The kernel log says so in plain words.
    OffTheBus,
    /// NVML's sign of Xids 79, 119, 120 and 175.
    GpuUnavailable,
}

impl XidCode {
    pub fn number(self) -> Option<u32> {
        match self {
            Self::Number(number) => Some(number),
            _ => None,
        }
    }
}

impl fmt::Display for Status {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

impl GpuProcess {
    /// A display server is not, unless it is seen working.
    pub fn is_charged(&self) -> bool {
        self.kinds != Kinds::GRAPHICS || self.work.is_some_and(Work::is_any)
    }
}
