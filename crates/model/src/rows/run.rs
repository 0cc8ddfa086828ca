use crate::column::table;

table! {
    /// One row per run per interval, from its first GPU process or reservation until it ends. Its
    /// name is a key, so that a job which is named anew keeps each name's total when rows merge.
    RunRow, RunColumn {
        /// As in `gpus`.
        timestamp: Time, Last;
        /// As in `gpus`.
        interval_start: Time, First;
        /// As in `gpus`.
        host: Text, Key;
        /// Its `job`, `pod` or `container`, or else `run:` and the `process_id` of its launcher.
        run_id: Text, Key;
        /// As in `processes`.
        user: Text, Key;
        /// As in `processes`.
        uid: Integer, Last;
        /// As in `processes`.
        job: Text, Key;
        /// As in `processes`.
        pod: Text, Key;
        /// As in `processes`. Of a job or a pod, that of its latest GPU process.
        container: Text, Last;
        /// A pod's namespace and name, joined by `/`. Otherwise the `--label` of the `gpulogd time`
        /// that started it, or the name that the scheduler gives.
        name: FreeText, Key;
        /// When it started.
        run_start: Time, First;
        /// 1 if it was still running at the end of the interval, else 0.
        running: Integer, Last;
        /// Seconds of the interval that it ran.
        duration_s: Decimal, Sum;
        /// Its GPU processes in the interval, as `pid:41207`, joined by `|`. They join it to
        /// `processes`.
        pids: Text, Union;
        /// The most processes that it had at once, on a GPU or not.
        process_count: Integer, Max;
        /// The CPU time of all of them, those that have ended included. Its first row also has what
        /// it took before it had a GPU, unless it is older than the recorder.
        cpu_time_s: Decimal, Sum;
        /// The CPU that it may use, where a quota or a set of CPUs confines it; 100 is one core.
        cpu_limit_pct: Decimal, Last;
        /// The time that it was held at its quota, summed over CPUs.
        cpu_throttled_s: Decimal, Sum;
        /// The time in which some of it waited for a CPU. Only a cgroup gives this.
        cpu_wait_s: Decimal, Sum;
        /// The same for a disk. Waiting for a network file system may not show.
        io_wait_s: Decimal, Sum;
        /// The RAM that it needed when last read: shared pages once, shared memory included, the
        /// page cache left out.
        ram_mib: Decimal, Last;
        /// The highest reading of that.
        ram_max_mib: Decimal, Max;
        /// The RAM that its cgroup allows, where that is limited.
        ram_limit_mib: Decimal, Last;
        /// `cgroup`, `pss`, or `largest`: a lower bound, for when only each process's own size can be read.
        ram_source: Text, Last;
        /// Its processes that the kernel killed for memory.
        oom_kill_count: Integer, Sum;
        /// On its last row, if known: `completed`, `failed`, `signal` or `oom_kill`.
        ending: Text, Last;
        /// On its last row, if known: its exit status, which is 128 + N after signal N.
        exit_code: Integer, Last;
        /// Its launcher's arguments, as in `processes`.
        command: FreeText, Last;
        /// Of a task of a Slurm array: the array's ID and the task's number, as `slurm:1234_2`.
        array_task: Text, Last;
    }
}
