//! The names that other tools and people give their columns.

use super::fields::Field;
use super::sample::Measure::*;
use crate::model::throttle::Reasons;

/// Each field with its names, the preferred one first.
pub type Vocabulary = &'static [(Field, &'static str)];

/// `--query-gpu` and `--query-compute-apps`, as typed and as printed, without punctuation.
pub const QUERY: Vocabulary = &[
    (Field::Gpu, "gpuuuid gpubusid pcibusid"),
    (Field::Driver, "driverversion"),
    (Field::Serial, "gpuserial"),
    (Field::Value(MemoryUsed), "memory.used"),
    (Field::Value(MemoryReserved), "memory.reserved"),
    (Field::Value(MemoryTotal), "memory.total"),
    (Field::Value(Util), "utilizationgpu"),
    (Field::Value(MemoryUtil), "utilizationmemory"),
    (Field::Value(Encoder), "utilizationencoder"),
    (Field::Value(Decoder), "utilizationdecoder"),
    (Field::Value(Power), "powerdraw powerdrawaverage powerdrawinstant"),
    (Field::Value(PowerLimit), "enforcedpowerlimit powerlimit"),
    (Field::Value(Temperature), "temperaturegpu"),
    (Field::Value(MemoryTemperature), "temperaturememory"),
    (Field::Value(Fan), "fan.speed"),
    (Field::Value(SmClock), "clockscurrentsm clockssm clockscurrentgraphics clocksgr"),
    (Field::Value(MemoryClock), "clockscurrentmemory clocksmem"),
    (Field::Value(Pstate), "pstate"),
    (Field::Value(ProcessMemory), "usedgpumemory"),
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
    (Field::Date, "date"),
    (Field::Time, "time"),
    (Field::Gpu, "gpu"),
    (Field::Pid, "pid"),
    (Field::ProcessKind, "type"),
    (Field::ProcessName, "command"),
    (Field::Value(Power), "pwr"),
    (Field::Value(Temperature), "gtemp temp"),
    (Field::Value(MemoryTemperature), "mtemp"),
    (Field::Value(Util), "sm"),
    (Field::Value(MemoryUtil), "mem"),
    (Field::Value(Encoder), "enc"),
    (Field::Value(Decoder), "dec"),
    (Field::Value(MemoryUsed), "fb"),
    (Field::Value(MemoryClock), "mclk"),
    (Field::Value(SmClock), "pclk"),
    (Field::Value(PowerCapped), "pviol"),
    (Field::Reason(Reasons::SW_THERMAL), "tviol"),
    (Field::Unused, "jpg ofa bar1 ccpm sbecc dbecc pci rxpci txpci"),
];

/// People's own headers, once the unit and any `gpu` are taken away and `memory` is `mem`.
pub const OBVIOUS: Vocabulary = &[
    (
        Field::Time,
        "timestamp datetime time ts epoch unixtime unixts timestamputc timeutc utc isotime timeiso timestampiso walltime",
    ),
    (Field::Date, "date"),
    (Field::Elapsed, "elapsed elapsedtime t seconds"),
    (Field::Host, "host hostname node nodename machine server"),
    (Field::Gpu, "index idx uuid busid device deviceid deviceindex card"),
    (Field::GpuName, "name model"),
    (Field::Serial, "serial"),
    (Field::Pid, "pid"),
    (Field::ProcessName, "processname process command cmd"),
    (Field::User, "user username"),
    (Field::Value(MemoryUsed), "memused usedmem fbused"),
    (Field::Value(MemoryTotal), "memtotal totalmem fbtotal"),
    (Field::Value(Util), "util smutil load usage busy"),
    (Field::Value(MemoryUtil), "memutil utilmem"),
    (Field::Value(Encoder), "encutil encoderutil"),
    (Field::Value(Decoder), "decutil decoderutil"),
    (
        Field::Value(Power),
        "power powerdraw usedpower powerused powerusage powerconsumption pwr watts",
    ),
    (Field::Value(PowerLimit), "powerlimit powercap"),
    (Field::Value(Temperature), "temp temperature"),
    (Field::Value(MemoryTemperature), "memtemp memtemperature"),
    (Field::Value(Fan), "fan fanspeed"),
    (Field::Value(SmClock), "smclock clocksm smclk graphicsclock"),
    (Field::Value(MemoryClock), "memclock clockmem memclk"),
    (Field::Unused, "memfree freemem"),
];

/// The names of NVML's reasons, lowest bit first.
pub const REASONS: &str = "gpuidle applicationsclockssetting swpowercap hwslowdown syncboost \
    swthermalslowdown hwthermalslowdown hwpowerbrakeslowdown displayclockssetting";
