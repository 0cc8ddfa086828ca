//! The questions that the probe asks the driver, as `doctor` names them.

use std::time::Duration;

use serde::{Deserialize, Serialize};

macro_rules! queries {
    ($($query:ident $function:literal [$($column:literal)*])+) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
        pub enum Query { $($query),+ }

        impl Query {
            pub const ALL: &[Self] = &[$(Self::$query),+];
            const COUNT: usize = Self::ALL.len();

            /// NVML's name for it, without a version suffix.
            pub fn function(self) -> &'static str {
                match self { $(Self::$query => $function),+ }
            }

            /// The columns that its failure explains.
            pub fn columns(self) -> &'static [&'static str] {
                match self { $(Self::$query => &[$($column),*]),+ }
            }
        }
    };
}

queries! {
    Count "nvmlDeviceGetCount" []
    Handle "nvmlDeviceGetHandleByIndex" []
    Uuid "nvmlDeviceGetUUID" ["gpu_uuid"]
    Name "nvmlDeviceGetName" ["gpu_name"]
    Serial "nvmlDeviceGetSerial" []
    Minor "nvmlDeviceGetMinorNumber" []
    Pci "nvmlDeviceGetPciInfo" ["pci_bus_id"]
    Memory "nvmlDeviceGetMemoryInfo"
        ["memory_used_mib" "memory_used_max_mib" "memory_reserved_mib" "memory_total_mib"]
    Utilization "nvmlDeviceGetUtilizationRates"
        ["gpu_util_pct" "gpu_util_max_pct" "memory_util_pct" "idle_time_s"]
    Encoder "nvmlDeviceGetEncoderUtilization" ["encoder_util_pct"]
    Decoder "nvmlDeviceGetDecoderUtilization" ["decoder_util_pct"]
    Power "nvmlDeviceGetPowerUsage" ["power_w" "power_max_w" "energy_j" "energy_source"]
    PowerLimit "nvmlDeviceGetEnforcedPowerLimit" ["power_limit_w"]
    Energy "nvmlDeviceGetTotalEnergyConsumption" ["energy_j" "energy_source"]
    Temperature "nvmlDeviceGetTemperature" ["temperature_c"]
    Fan "nvmlDeviceGetFanSpeed" ["fan_pct"]
    SmClock "nvmlDeviceGetClockInfo (SM)" ["sm_clock_mhz"]
    MemoryClock "nvmlDeviceGetClockInfo (memory)" ["memory_clock_mhz"]
    Pstate "nvmlDeviceGetPerformanceState" ["pstate"]
    Reasons "nvmlDeviceGetCurrentClocksEventReasons"
        ["throttle_reasons" "throttled_s" "throttle_sw_power_cap_s" "throttle_hw_slowdown_s"
         "throttle_sw_thermal_s" "throttle_hw_thermal_s" "throttle_hw_power_brake_s"]
    Fields "nvmlDeviceGetFieldValues" ["memory_temperature_c"]
    PowerViolations "nvmlDeviceGetViolationStatus (power)" []
    ThermalViolations "nvmlDeviceGetViolationStatus (thermal)" []
    EccCorrected "nvmlDeviceGetTotalEccErrors (corrected)" ["ecc_corrected"]
    EccUncorrected "nvmlDeviceGetTotalEccErrors (uncorrected)" ["ecc_uncorrected"]
    ComputeList "nvmlDeviceGetComputeRunningProcesses" ["process_count"]
    GraphicsList "nvmlDeviceGetGraphicsRunningProcesses" ["process_count"]
    MpsList "nvmlDeviceGetMPSComputeRunningProcesses" ["process_count"]
    ProcessUtilization "nvmlDeviceGetProcessUtilization" ["sm_util_pct"]
    AccountingMode "nvmlDeviceGetAccountingMode" []
    AccountingStats "nvmlDeviceGetAccountingStats" []
    MigMode "nvmlDeviceGetMigMode" []
    MigSlots "nvmlDeviceGetMaxMigDeviceCount" []
    MigHandle "nvmlDeviceGetMigDeviceHandleByIndex" []
    MigIds "nvmlDeviceGetGpuInstanceId" []
    MigAttributes "nvmlDeviceGetAttributes" []
    HealthFields "nvmlDeviceGetFieldValues (health)" []
    NvLinkHealth "nvmlDeviceGetFieldValues (NVLink health)" []
    NvLinkState "nvmlDeviceGetNvLinkState" []
    Fabric "nvmlDeviceGetGpuFabricInfoV" []
    Virtualization "nvmlDeviceGetVirtualizationMode" []
    Repair "nvmlDeviceGetRepairStatus" []
    PcieGeneration "nvmlDeviceGetCurrPcieLinkGeneration" []
    PcieWidth "nvmlDeviceGetCurrPcieLinkWidth" []
    PcieMaxGeneration "nvmlDeviceGetMaxPcieLinkGeneration" []
    PcieMaxWidth "nvmlDeviceGetMaxPcieLinkWidth" []
    GpmSupport "nvmlGpmQueryDeviceSupport" ["the activity table"]
    GpmStreaming "nvmlGpmQueryIfStreamingEnabled" []
    GpmAllocate "nvmlGpmSampleAlloc" ["the activity table"]
    GpmSample "nvmlGpmSampleGet" ["the activity table"]
    GpmMetrics "nvmlGpmMetricsGet" ["the activity table"]
    NvLinkTraffic "nvmlDeviceGetFieldValues (NVLink traffic)" ["nvlink_rx_mib" "nvlink_tx_mib"]
    RegisterXids "nvmlDeviceRegisterEvents" []
    WaitForXid "nvmlEventSetWait" []
}

impl Query {
    /// Whether a GPU is still worth recording without it. The others say which GPU it is, who is
    /// on it and what it does, so a GPU on which one of those hangs counts as stalled.
    pub fn is_optional(self) -> bool {
        use Query::*;
        let finds_device =
            matches!(self, Count | Handle | Uuid | MigMode | MigSlots | MigHandle | MigIds);
        let shows_use =
            matches!(self, Memory | Utilization | Power | ComputeList | GraphicsList | MpsList);
        !finds_device && !shows_use
    }
}

/// An optional call that is no longer made on one GPU.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct DisabledCall {
    pub gpu_index: u32,
    pub query: Query,
    pub cause: CallFailure,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum CallFailure {
    Hang,
    Crash,
}

#[derive(Clone, Copy)]
pub struct QuerySet([bool; Query::COUNT]);

impl Default for QuerySet {
    fn default() -> Self {
        Self([false; Query::COUNT])
    }
}

impl QuerySet {
    pub fn insert(&mut self, query: Query) {
        self.0[query as usize] = true;
    }

    pub fn contains(&self, query: Query) -> bool {
        self.0[query as usize]
    }
}

/// One call to the driver.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Call {
    pub query: Query,
    pub took: Duration,
    pub error: Option<String>,
}
