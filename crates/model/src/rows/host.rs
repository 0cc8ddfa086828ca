use crate::column::table;

table! {
    /// One row per interval, about the machine as a whole.
    HostRow, HostColumn {
        /// As in `gpus`.
        timestamp: Time, Last;
        /// As in `gpus`.
        interval_start: Time, First;
        /// As in `gpus`.
        host: Text, Key;
        /// Seconds of the interval that readings cover.
        duration_s: Decimal, Sum;
        /// Its hardware threads that are online.
        cpu_count: Integer, Last;
        /// Their mean use; 100 is all of them.
        cpu_util_pct: Decimal, Mean;
        /// The time in which some process waited for a CPU.
        cpu_wait_s: Decimal, Sum;
        /// The same for a disk.
        io_wait_s: Decimal, Sum;
        /// The RAM that was not available to programs at the last poll.
        ram_used_mib: Decimal, Last;
        /// The highest of that at any poll.
        ram_used_max_mib: Decimal, Max;
        /// All its RAM.
        ram_total_mib: Decimal, Last;
        /// Swap in use at the last poll.
        swap_used_mib: Decimal, Last;
        /// The processes that the kernel killed for memory, anyone's.
        oom_kill_count: Integer, Sum;
        /// Read from its disks. Network file systems count as network.
        disk_read_mib: Decimal, Sum;
        /// Written to its disks.
        disk_write_mib: Decimal, Sum;
        /// Received by its network cards, without RDMA.
        net_rx_mib: Decimal, Sum;
        /// Sent by its network cards, without RDMA.
        net_tx_mib: Decimal, Sum;
        /// Received by its InfiniBand and RoCE ports.
        infiniband_rx_mib: Decimal, Sum;
        /// Sent by its InfiniBand and RoCE ports.
        infiniband_tx_mib: Decimal, Sum;
    }
}
