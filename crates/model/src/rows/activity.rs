use crate::column::table;

table! {
    /// One row per GPU, or per MIG GPU instance, per interval, where the driver has these figures.
    ActivityRow, ActivityColumn {
        /// As in `gpus`.
        timestamp: Time, Last;
        /// As in `gpus`, or an earlier row's if a span of under 1 s has joined this one.
        interval_start: Time, First;
        /// As in `gpus`.
        host: Text, Key;
        /// As in `gpus`.
        gpu_index: Integer, Last;
        /// The physical GPU, also under MIG.
        gpu_uuid: Text, Key;
        /// Under MIG, the GPU instance's first compute instance.
        mig_uuid: Text, Key;
        /// Seconds that these readings cover.
        duration_s: Decimal, Sum;
        /// Mean share of the time with any work. Under MIG this is the instance's utilization.
        active_pct: Decimal, Mean;
        /// Mean share of the SMs (the GPU's cores) that were busy.
        sm_active_pct: Decimal, Mean;
        /// Mean share of the warps that the SMs could hold.
        sm_occupancy_pct: Decimal, Mean;
        /// Mean share of the tensor cores' cycles.
        tensor_active_pct: Decimal, Mean;
        /// Mean share of the FP64 pipe's cycles, without tensor work.
        fp64_active_pct: Decimal, Mean;
        /// Mean share of the FP32 pipe's cycles, without tensor work.
        fp32_active_pct: Decimal, Mean;
        /// Mean share of the FP16 pipe's cycles, without tensor work.
        fp16_active_pct: Decimal, Mean;
        /// Mean share of the memory bandwidth.
        dram_active_pct: Decimal, Mean;
        /// MiB that the GPU received over PCIe.
        pcie_rx_mib: Decimal, Sum;
        /// MiB that it sent over PCIe.
        pcie_tx_mib: Decimal, Sum;
        /// MiB that it received over NVLink.
        nvlink_rx_mib: Decimal, Sum;
        /// MiB that it sent over NVLink.
        nvlink_tx_mib: Decimal, Sum;
    }
}
