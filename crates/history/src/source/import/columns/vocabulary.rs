//! The names that other tools and people give their columns.

use crate::source::import::series::observation::Measure::{self, *};
use model::throttle::Reasons;

/// What a column holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Content {
    Time,
    Date,
    /// A number of seconds since some start.
    Elapsed,
    Host,
    /// An index, a UUID or a bus ID, whichever the cell looks like.
    Gpu,
    GpuName,
    Serial,
    Driver,
    Pid,
    ProcessName,
    ProcessKind,
    User,
    Value(Measure),
    ReasonMask,
    Reason(Reasons),
    /// One of the tool's own that has no column here.
    Unused,
}

impl Content {
    /// Rather than a time or a name.
    pub fn is_reading(self) -> bool {
        match self {
            Self::Value(measure) => !measure.is_only_a_check(),
            other => matches!(other, Self::Pid | Self::Reason(_) | Self::ReasonMask),
        }
    }
}

/// Each content with its names, the preferred one first.
pub type Vocabulary = &'static [(Content, &'static str)];

/// `--query-gpu` and `--query-compute-apps`, as typed and as printed, without punctuation.
pub const QUERY: Vocabulary = &[
    (Content::Gpu, "gpuuuid gpubusid pcibusid"),
    (Content::Driver, "driverversion"),
    (Content::Serial, "gpuserial"),
    (Content::Value(MemoryUsed), "memory.used"),
    (Content::Value(MemoryReserved), "memory.reserved"),
    (Content::Value(MemoryTotal), "memory.total"),
    (Content::Value(Util), "utilizationgpu"),
    (Content::Value(MemoryUtil), "utilizationmemory"),
    (Content::Value(Encoder), "utilizationencoder"),
    (Content::Value(Decoder), "utilizationdecoder"),
    (Content::Value(Power), "powerdraw powerdrawaverage powerdrawinstant"),
    (Content::Value(PowerLimit), "enforcedpowerlimit powerlimit"),
    (Content::Value(Temperature), "temperaturegpu"),
    (Content::Value(MemoryTemperature), "temperaturememory"),
    (Content::Value(Fan), "fan.speed"),
    (Content::Value(SmClock), "clockscurrentsm clockssm clockscurrentgraphics clocksgr"),
    (Content::Value(MemoryClock), "clockscurrentmemory clocksmem"),
    (Content::Value(Pstate), "pstate"),
    (Content::Value(ProcessMemory), "usedgpumemory"),
];

/// The first words of the fields of `--query-gpu`, and whole names, that have no column here.
pub const UNUSED: &str = "accounting addressing_mode c2c clocks clocks_event_reasons \
    clocks_event_reasons_counters clocks_throttle_reasons compute_cap compute_mode count \
    display_active display_attached display_mode driver_model ecc encoder fabric gom \
    gpu_operation_mode gpu_recovery_action gsp inforom memory mig module pci pcie \
    persistence_mode platform power power_smoothing protected_memory remapped_rows reset_status \
    retired_pages temperature total_energy_consumption utilization vbios_version \
    vgpu_device_capability vgpu_driver_capability";

/// `dmon` and `pmon`. Their other columns are unused.
pub const MONITOR: Vocabulary = &[
    (Content::Date, "date"),
    (Content::Time, "time"),
    (Content::Gpu, "gpu"),
    (Content::Pid, "pid"),
    (Content::ProcessKind, "type"),
    (Content::ProcessName, "command"),
    (Content::Value(Power), "pwr"),
    (Content::Value(Temperature), "gtemp temp"),
    (Content::Value(MemoryTemperature), "mtemp"),
    (Content::Value(Util), "sm"),
    (Content::Value(MemoryUtil), "mem"),
    (Content::Value(Encoder), "enc"),
    (Content::Value(Decoder), "dec"),
    (Content::Value(MemoryUsed), "fb"),
    (Content::Value(MemoryClock), "mclk"),
    (Content::Value(SmClock), "pclk"),
    (Content::Value(PowerCapped), "pviol"),
    (Content::Reason(Reasons::SW_THERMAL), "tviol"),
    (Content::Unused, "jpg ofa bar1 ccpm sbecc dbecc pci rxpci txpci"),
];

/// People's own headers, once the unit and any `gpu` are taken away and `memory` is `mem`.
pub const OBVIOUS: Vocabulary = &[
    (
        Content::Time,
        "timestamp datetime time ts epoch unixtime unixts timestamputc timeutc utc isotime timeiso timestampiso walltime",
    ),
    (Content::Date, "date"),
    (Content::Elapsed, "elapsed elapsedtime timeelapsed relativetime reltime t seconds"),
    (Content::Host, "host hostname node nodename machine server"),
    (Content::Gpu, "index idx uuid busid device deviceid deviceindex card"),
    (Content::GpuName, "name model"),
    (Content::Serial, "serial"),
    (Content::Pid, "pid"),
    (Content::ProcessName, "processname process command cmd"),
    (Content::User, "user username"),
    (Content::Value(MemoryUsed), "memused usedmem fbused"),
    (Content::Value(MemoryTotal), "memtotal totalmem fbtotal"),
    (Content::Value(Util), "util smutil load usage busy"),
    (Content::Value(MemoryUtil), "memutil utilmem"),
    (Content::Value(Encoder), "encutil encoderutil"),
    (Content::Value(Decoder), "decutil decoderutil"),
    (
        Content::Value(Power),
        "power powerdraw usedpower powerused powerusage powerconsumption pwr watts",
    ),
    (Content::Value(PowerLimit), "powerlimit powercap"),
    (Content::Value(Temperature), "temp temperature"),
    (Content::Value(MemoryTemperature), "memtemp memtemperature"),
    (Content::Value(Fan), "fan fanspeed"),
    (Content::Value(SmClock), "smclock clocksm smclk graphicsclock"),
    (Content::Value(MemoryClock), "memclock clockmem memclk"),
    (Content::Value(Pstate), "performancestate perfstate"),
    (Content::Value(MemoryFree), "memfree freemem"),
    (Content::Value(MemoryMax), "memmax maxmem"),
    (Content::Value(PowerMax), "powermax maxpower"),
];

/// The names of NVML's reasons, lowest bit first.
pub const REASONS: &str = "gpuidle applicationsclockssetting swpowercap hwslowdown syncboost \
    swthermalslowdown hwthermalslowdown hwpowerbrakeslowdown displayclockssetting";
