use crate::column::table;

table! {
    /// One row per physical GPU per interval, idle or not.
    GpuRow, GpuColumn {
        /// The measured end of the interval, the same in every table.
        timestamp: Time, Last;
        /// The previous row's `timestamp`, or this row's own if it is the first. It decides the
        /// row's file, day and range.
        interval_start: Time, First;
        /// The machine's name, or `--host`.
        host: Text, Key;
        /// NVML's index, which can change at boot. Empty for a lost GPU whose index the driver has
        /// given to another.
        gpu_index: Integer, Last;
        /// The GPU's identity. Empty for a GPU that has never answered.
        gpu_uuid: Text, Key;
        /// The model. Empty for a GPU that has never answered.
        gpu_name: Text, Last;
        /// At the interval's end: `ok`, `stalled`, `lost` or `error`.
        status: Text, Last;
        /// Seconds of the interval that readings cover. Stalls and suspends are left out.
        duration_s: Decimal, Sum;
        /// Distinct processes seen. Empty if the list could not be read.
        process_count: Integer, Max;
        /// Device memory in use at the last poll, without the driver's reserve where the driver
        /// separates it.
        memory_used_mib: Decimal, Last;
        /// The highest device memory in use at any poll.
        memory_used_max_mib: Decimal, Max;
        /// Memory that the driver keeps for itself.
        memory_reserved_mib: Decimal, Last;
        /// All device memory, the reserve included.
        memory_total_mib: Decimal, Last;
        /// Mean share of the time in which any kernel ran.
        gpu_util_pct: Decimal, Mean;
        /// The highest utilization at any poll.
        gpu_util_max_pct: Decimal, Max;
        /// Mean share of the time in which memory was read or written; not how full it is.
        memory_util_pct: Decimal, Mean;
        /// The video encoder's last utilization.
        encoder_util_pct: Decimal, Last;
        /// The video decoder's last utilization.
        decoder_util_pct: Decimal, Last;
        /// Mean of the power readings.
        power_w: Decimal, Mean;
        /// The highest power reading.
        power_max_w: Decimal, Max;
        /// The enforced power limit.
        power_limit_w: Decimal, Last;
        /// Energy used in the interval.
        energy_j: Decimal, Sum;
        /// `counter` (the hardware's), or `power` (integrated, where the counter is absent or was
        /// reset).
        energy_source: Text, Last;
        /// The highest core temperature.
        temperature_c: Integer, Max;
        /// The last memory temperature.
        memory_temperature_c: Integer, Last;
        /// The first fan's last target speed, which may exceed 100.
        fan_pct: Integer, Last;
        /// The mean SM clock.
        sm_clock_mhz: Integer, Mean;
        /// The last memory clock.
        memory_clock_mhz: Integer, Last;
        /// The last performance state, from 0 (fastest) to 15.
        pstate: Integer, Last;
        /// Every reason seen for lowered clocks, joined by `|`, or `none`.
        throttle_reasons: Text, Union;
        /// Time under any of the next five: at least their largest, at most `duration_s`.
        throttled_s: Decimal, Sum;
        /// Time held at the power limit.
        throttle_sw_power_cap_s: Decimal, Sum;
        /// Time slowed by the hardware, for heat or power.
        throttle_hw_slowdown_s: Decimal, Sum;
        /// Time slowed by the driver for heat.
        throttle_sw_thermal_s: Decimal, Sum;
        /// Time slowed by the hardware for heat.
        throttle_hw_thermal_s: Decimal, Sum;
        /// Time slowed by the power supply's brake signal.
        throttle_hw_power_brake_s: Decimal, Sum;
        /// New corrected memory errors in the interval.
        ecc_corrected: Integer, Sum;
        /// New uncorrected memory errors in the interval.
        ecc_uncorrected: Integer, Sum;
        /// The PCI address, as `pci:0000:3b:00.0`.
        pci_bus_id: Text, Last;
        /// The driver, as `v550.120`.
        driver_version: Text, Last;
    }
}
