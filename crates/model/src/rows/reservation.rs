use crate::column::table;

table! {
    /// One row per job or pod per GPU (or MIG instance) that a scheduler gave it, per interval,
    /// whether or not a process opened it.
    ReservationRow, ReservationColumn {
        /// As in `gpus`.
        timestamp: Time, Last;
        /// As in `gpus`.
        interval_start: Time, First;
        /// As in `gpus`.
        host: Text, Key;
        /// As in `gpus`.
        gpu_index: Integer, Last;
        /// The physical GPU, also under MIG.
        gpu_uuid: Text, Key;
        /// The MIG instance, if any.
        mig_uuid: Text, Key;
        /// The user, spelled as `user` is in `processes`.
        owner: Text, Key;
        /// The user's UID.
        uid: Integer, Last;
        /// As in `processes`.
        job: Text, Key;
        /// As in `processes`.
        pod: Text, Key;
        /// The pod's namespace and name, joined by `/`.
        pod_name: Text, Last;
        /// The scheduler's account, or the pod's namespace.
        account: Text, Key;
        /// The scheduler's partition or queue.
        partition: Text, Key;
        /// Seconds of the interval that it was reserved.
        duration_s: Decimal, Sum;
        /// Its share of the GPU's time: `duration_s`, times a MIG instance's fraction of the GPU,
        /// split equally among reservations that overlap.
        reserved_time_s: Decimal, Sum;
        /// The part of `reserved_time_s` in which no process of the job or pod was on the GPU.
        /// Empty if that cannot be known.
        unused_time_s: Decimal, Sum;
        /// The same share of the GPU's energy.
        reserved_energy_j: Decimal, Sum;
    }
}
