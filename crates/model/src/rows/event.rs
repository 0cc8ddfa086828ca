use crate::column::table;

table! {
    /// Something that happened, written when it did. Events are never merged.
    EventRow, EventColumn {
        /// When it was noticed.
        timestamp: Time, Key;
        /// As in `gpus`.
        host: Text, Key;
        /// `info`, `warning` or `error`.
        severity: Text, Key;
        /// What happened.
        event: Text, Key;
        /// The GPU concerned, if any.
        gpu_index: Integer, Key;
        /// The GPU concerned, if any.
        gpu_uuid: Text, Key;
        /// The MIG instance concerned, if any.
        mig_uuid: Text, Key;
        /// The process concerned, if any.
        pid: Integer, Key;
        /// As in `processes`. Of an event about a run, that of its launcher, or the `run_id` of a
        /// pod or a container.
        process_id: Text, Key;
        /// As in `processes`.
        user: Text, Key;
        /// As in `processes`.
        job: Text, Key;
        /// The Xid's number, or what its event says.
        code: Integer, Key;
        /// The event in plain words.
        message: FreeText, Key;
    }
}
