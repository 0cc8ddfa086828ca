use crate::column::table;

table! {
    /// One row per MIG instance per interval.
    MigRow, MigColumn {
        /// As in `gpus`.
        timestamp: Time, Last;
        /// As in `gpus`.
        interval_start: Time, First;
        /// As in `gpus`.
        host: Text, Key;
        /// The parent GPU's index.
        gpu_index: Integer, Last;
        /// The parent GPU.
        gpu_uuid: Text, Key;
        /// The instance's identity.
        mig_uuid: Text, Key;
        /// Its size, as `1g.10gb`, or `1c.3g.40gb` for a part of a GPU instance.
        profile: Text, Last;
        /// The GPU instance ID.
        gpu_instance: Integer, Key;
        /// The compute instance ID.
        compute_instance: Integer, Key;
        /// Seconds of the interval that readings of it cover.
        duration_s: Decimal, Sum;
        /// Distinct processes seen. Empty if the list could not be read.
        process_count: Integer, Max;
        /// Its GPU instance's memory in use at the last poll.
        memory_used_mib: Decimal, Last;
        /// Its GPU instance's highest memory in use at any poll.
        memory_used_max_mib: Decimal, Max;
        /// All its GPU instance's memory.
        memory_total_mib: Decimal, Last;
    }
}
