use crate::column::table;

/// The `user` of a process whose UID is unknown. Not empty, since pandas drops empty group keys.
pub const UNKNOWN_USER: &str = "(unknown)";

/// A user as every table spells one.
pub fn user_label(name: &str, uid: Option<u32>) -> String {
    match uid {
        _ if !name.is_empty() => name.to_owned(),
        Some(uid) => format!("uid:{uid}"),
        None => UNKNOWN_USER.to_owned(),
    }
}

table! {
    /// One row per process per GPU (or MIG instance) seen at any poll of the interval. Its owners
    /// are keys, so that a process which changes hands keeps each one's total when rows merge.
    ProcessRow, ProcessColumn {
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
        /// The process ID that the driver gives.
        pid: Integer, Key;
        /// The owner: `uid:1234` if the name is unknown, `(unknown)` if the UID is. In a rootless
        /// container, the user who runs it.
        user: Text, Key;
        /// The kernel's name for the process, up to 15 bytes.
        process_name: FreeText, Last;
        /// `compute`, `graphics` or `mps`, joined by `|`.
        kind: Text, Union;
        /// 1 if it was there at the last poll that could list processes, else 0. Only running
        /// rows' memory may be summed at a timestamp.
        running: Integer, Last;
        /// Seconds of the interval that it was on this GPU.
        duration_s: Decimal, Sum;
        /// Its device memory when last seen.
        gpu_memory_mib: Decimal, Last;
        /// Its highest device memory.
        gpu_memory_max_mib: Decimal, Max;
        /// Its mean SM utilization.
        sm_util_pct: Decimal, Mean;
        /// Its share of the GPU's time.
        gpu_time_s: Decimal, Sum;
        /// The part of `gpu_time_s` in which it did no SM, encoder or decoder work.
        idle_time_s: Decimal, Sum;
        /// Its estimated share of the GPU's energy.
        energy_j: Decimal, Sum;
        /// The GPU's `gpu_util_pct`, repeated so that a spreadsheet needs no join.
        device_util_pct: Decimal, Mean;
        /// The GPU's `power_w`, repeated.
        device_power_w: Decimal, Mean;
        /// The GPU's `throttle_reasons`, repeated.
        device_throttle_reasons: Text, Union;
        /// The whole process's highest resident RAM, repeated on each of its GPUs.
        rss_mib: Decimal, Max;
        /// The whole process's mean CPU use, repeated on each of its GPUs; 100 is one core.
        cpu_pct: Decimal, Mean;
        /// The process's real UID. In a rootless container it may be one that `user` borrows.
        uid: Integer, Last;
        /// The job, as `slurm:12345`, `pbs:4101` or `lsf:4103`. A Slurm job whose number cannot be
        /// found has its SLUID.
        job: Text, Key;
        /// The Slurm step, as `step_0` or `step_batch`.
        job_step: Text, Last;
        /// `docker:`, `podman:`, `containerd:`, `crio:` or `oci:` (runtime unknown), then 12 hex
        /// digits; or `lxc:` and the name of an LXC or LXD container.
        container: Text, Key;
        /// `k8s:` and the pod's UID.
        pod: Text, Key;
        /// The systemd service or scope.
        unit: Text, Key;
        /// Its identity, which survives PID reuse, restarts and clock steps: 8 hex digits of the
        /// boot ID, the PID and its start in ticks (0 if unknown), joined by `-`.
        process_id: Text, Key;
        /// When the process started.
        process_start: Time, First;
        /// Its arguments joined by spaces, as `--command-line` allows.
        command: FreeText, Last;
    }
}
