//! Jobs, pods and containers, on stand-ins for `/proc` and the cgroup tree.

use super::*;
use crate::reservations::slurm_hooks::run_hook;

const FLAGS: [&str; 4] = ["--proc-root", "proc", "--reservations-dir", "jobs"];
const JOB: &str = "/system.slice/slurmstepd.scope/job_7";
const MIB: u64 = 1 << 20;

/// A machine of 16 CPUs, with each hierarchy mounted at `cgroup/NAME`. The one without a name is v2.
fn machine_with(hierarchies: &[&str]) -> (Machine, ProcRoot) {
    let machine = Machine::with_gpus(2);
    let proc_root = machine.proc_root();
    let cpus: String = (0..16).map(|cpu| format!("cpu{cpu} 0 0 0 0 0\n")).collect();
    proc_root.write("stat", &format!("cpu  1 0 1 1 0\n{cpus}btime {}\n", ProcRoot::BOOT_TIME));
    let mount = |name: &&str| {
        let (place, kind) = (
            machine.path(&format!("cgroup/{name}")),
            if name.is_empty() { "cgroup2" } else { "cgroup" },
        );
        fs::create_dir_all(&place).unwrap();
        format!("cgroup {} {kind} rw,{name} 0 0\n", place.display())
    };
    proc_root.write("self/mounts", &hierarchies.iter().map(mount).collect::<String>());
    (machine, proc_root)
}

fn enter(machine: &Machine, proc_root: &ProcRoot, cgroup: &str) {
    proc_root.add(&FakeProcess { cgroup: cgroup.into(), ..FakeProcess::new(100) });
    put_on_gpu(machine, 0, &[100]);
}

#[track_caller]
fn wait_for_total(recorder: &Recorder, column: &str, expected: f64) {
    let is_there =
        |logs: &Logs| ((total(&logs.runs, column) - expected).abs() < 0.001).then_some(());
    recorder.wait_for(&format!("{expected} in {column}"), is_there);
}

#[test]
fn a_job_is_read_from_its_whole_cgroup_until_that_vanishes_and_its_epilog_gives_its_ending() {
    let (machine, proc_root) = machine_with(&[""]);
    let job = format!("cgroup{JOB}");
    let ram = format!("anon {}\nfile {}\nshmem {}\nanon_thp 0", 600 * MIB, 9000 * MIB, 400 * MIB);
    write_files(
        &machine,
        &job,
        &[
            ("cpu.stat", "usage_usec 50000000\nthrottled_usec 0"),
            ("cpu.pressure", "some avg10=0.00 total=1000000\nfull avg10=0.00 total=7"),
            ("cpuset.cpus.effective", "0-2,6"),
            ("memory.stat", &ram),
            ("memory.max", &(2048 * MIB).to_string()),
            ("memory.events", "oom 0\noom_kill 0\noom_group_kill 5"),
        ],
    );
    write_files(
        &machine,
        &format!("{job}/step_0/user/task_0"),
        &[("cgroup.procs", "100\n101\n102"), ("cpuset.cpus.effective", "0")],
    );
    let slurm = [
        ("SLURM_JOB_ID", "7"),
        ("SLURM_JOB_UID", "0"),
        ("SLURM_JOB_GPUS", "0"),
        ("SLURM_JOB_NAME", "=bert"),
    ];
    run_hook(
        &machine,
        "prolog",
        &[&slurm[..], &[("SLURM_ARRAY_JOB_ID", "5"), ("SLURM_ARRAY_TASK_ID", "2")]].concat(),
    );
    let recorder = machine.record(&FLAGS);

    // It is a run from its reservation on.
    let row = next_run(&recorder, |row| row.is("process_count", 3));
    row.expect(&[
        ("run_id", "slurm:7"),
        ("user", "root"),
        ("name", "'=bert"),
        ("array_task", "slurm:5_2"),
        ("pids", ""),
    ]);
    row.expect(&[
        ("ram_mib", "1000.0"),
        ("ram_source", "cgroup"),
        ("ram_limit_mib", "2048.0"),
        ("cpu_limit_pct", "400.0"),
    ]);
    row.expect_empty(&["io_wait_s", "ending"]);
    enter(&machine, &proc_root, &format!("0::{JOB}/step_0/user/task_0"));
    write_files(
        &machine,
        &job,
        &[
            ("cpu.pressure", "some avg10=0.00 total=3500000"),
            ("memory.events", "oom 1\noom_kill 1"),
            ("cpu.stat", "usage_usec 62500000\nthrottled_usec 0"),
        ],
    );
    wait_for_total(&recorder, "cpu_time_s", 12.5);
    wait_for_total(&recorder, "cpu_wait_s", 2.5);
    let kill = recorder.wait_for_event("oom_kill");
    kill.expect(&[("job", "slurm:7"), ("code", "3"), ("pid", "")]);
    assert_mentions(kill.text("message"), &["RAM limit of 2048 MiB"]);

    // Only the kernel log knows of the second kill, since the cgroup goes with the job.
    fs::rename(machine.path(&job), machine.path("gone")).unwrap();
    put_on_gpu(&machine, 0, &[]);
    for pid in [101, 555] {
        machine.log_to_kernel(&format!("6,1,1,-;oom-kill:constraint=CONSTRAINT_MEMCG,task_memcg={JOB}/step_0,task=a,pid={pid},uid=0"));
        machine.log_to_kernel(&format!(
            "3,2,1,-;Memory cgroup out of memory: Killed process {pid} (a) total-vm:1kB"
        ));
    }
    wait_for_total(&recorder, "oom_kill_count", 2.0);
    wait_for_cell(&recorder, "running", "0");
    run_hook(&machine, "epilog", &[&slurm[..], &[("SLURM_JOB_EXIT_CODE2", "0:9")]].concat());
    let rows = rows_once_ended(&recorder, "slurm:7");
    rows.last().unwrap().expect(&[("running", "0"), ("ending", "oom_kill"), ("exit_code", "137")]);
    assert_eq!(recorder.stop().runs.len(), rows.len());
}

#[track_caller]
fn wait_for_cell(recorder: &Recorder, column: &str, value: &str) {
    recorder.wait_for("such a row", |logs| {
        logs.runs.iter().any(|row| row.is(column, value)).then_some(())
    });
}

#[test]
fn under_cgroup_v1_each_controller_has_its_part_and_a_kill_counts_only_where_it_happened() {
    let (machine, proc_root) = machine_with(&["cpu,cpuacct", "cpuset", "memory", "freezer"]);
    let (job, task) = ("slurm/uid_0/job_7", "slurm/uid_0/job_7/step_0/task_0");
    let ram = format!(
        "rss 1\nshmem 1\ntotal_rss {}\ntotal_shmem {}\nhierarchical_memory_limit {}",
        70 * MIB,
        30 * MIB,
        1_u64 << 63
    );
    write_files(
        &machine,
        &format!("cgroup/memory/{job}"),
        &[("memory.stat", &ram), ("memory.oom_control", "oom_kill_disable 0\noom_kill 0")],
    );
    write_files(&machine, &format!("cgroup/cpuset/{job}"), &[("cpuset.cpus", "0-15")]);
    let cpu = format!("cgroup/cpu,cpuacct/{job}");
    write_files(
        &machine,
        &cpu,
        &[
            ("cpuacct.usage", "1000000000"),
            ("cpu.stat", "throttled_time 0"),
            ("cpu.cfs_quota_us", "-1"),
            ("cpu.cfs_period_us", "100000"),
        ],
    );
    let lines =
        ["cpu,cpuacct", "cpuset", "memory", "freezer"].map(|name| format!("1:{name}:/{task}"));
    enter(&machine, &proc_root, &lines.join("\n"));
    let recorder = machine.record(&FLAGS);
    let row = next_run(&recorder, |row| row.number("cpu_time_s").is_some());
    row.expect(&[("run_id", "slurm:7"), ("pids", "pid:100"), ("ram_mib", "100.0")]);
    // Neither the whole machine's CPUs nor 2^63 bytes are a limit.
    row.expect_empty(&["cpu_limit_pct", "ram_limit_mib", "cpu_wait_s"]);

    write_files(
        &machine,
        &format!("cgroup/memory/{task}"),
        &[("memory.oom_control", "oom_kill_disable 0\noom_kill 2")],
    );
    write_files(&machine, &cpu, &[("cpuacct.usage", "4000000000")]);
    wait_for_total(&recorder, "cpu_time_s", 3.0);
    wait_for_total(&recorder, "oom_kill_count", 2.0);
    recorder.wait_for_event("oom_kill").expect(&[("code", "")]);
}

#[test]
fn a_pod_has_its_containers_quotas_and_its_namespace_is_its_account_without_a_reservation() {
    let (machine, proc_root) = machine_with(&[""]);
    let (uid, id) = ("0f6e2b1c-1111-4222-8333-944455556666", "ab".repeat(32));
    let pod = format!("cgroup/kubepods/burstable/pod{uid}");
    write_files(
        &machine,
        &pod,
        &[("cpu.stat", "usage_usec 1\nthrottled_usec 0"), ("cpu.max", "max 100000")],
    );
    write_files(
        &machine,
        &format!("{pod}/{id}"),
        &[("cpu.stat", "throttled_usec 0"), ("cpu.max", "250000 100000")],
    );
    fs::create_dir_all(machine.path(&format!("var/log/pods/vision_train-0_{uid}"))).unwrap();
    let recorder = machine.record(&FLAGS);
    enter(&machine, &proc_root, &format!("0::/kubepods/burstable/pod{uid}/{id}"));
    let row = next_run(&recorder, |row| row.number("cpu_throttled_s").is_some());
    row.expect(&[
        ("run_id", &format!("k8s:{uid}")),
        ("name", "vision/train-0"),
        ("cpu_limit_pct", "250.0"),
    ]);
    row.expect_empty(&["ram_mib", "ram_source"]);
    write_files(&machine, &format!("{pod}/{id}"), &[("cpu.stat", "throttled_usec 1500000")]);
    wait_for_total(&recorder, "cpu_throttled_s", 1.5);
    recorder.stop();

    let report = run(gpulogd()
        .arg("report")
        .arg(machine.log_dir())
        .args(["--by", "account", "--format", "csv"]));
    let rows = Row::parse_all(report.expect_code(0).stdout.as_bytes());
    assert!(
        rows.iter().any(|row| row.is("account", "vision") && row.known("gpu_hours") > 0.0),
        "{rows:?}"
    );
}

#[test]
fn a_containers_old_kills_are_not_reported_when_it_opens_a_gpu() {
    let (machine, proc_root) = machine_with(&[""]);
    let path = format!("/system.slice/docker-{}.scope", "ab".repeat(32));
    let files = |kills| {
        let events = format!("oom {kills}\noom_kill {kills}");
        let files =
            [("cgroup.procs", "0"), ("cpu.stat", "usage_usec 9000000"), ("memory.events", &events)];
        write_files(&machine, &format!("cgroup{path}"), &files);
    };
    files(3);
    let recorder = machine.record(&FLAGS);
    recorder.wait_for_intervals(1);
    enter(&machine, &proc_root, &format!("0::{path}"));
    next_run(&recorder, |row| row.number("cpu_time_s").is_some());
    files(4);
    recorder.wait_for_event("oom_kill");
    let rows = recorder.stop().runs;
    assert_eq!((total(&rows, "oom_kill_count"), total(&rows, "cpu_time_s")), (1.0, 0.0));
}

#[test]
fn a_job_whose_cgroup_cannot_be_seen_has_unknown_figures_and_no_guessed_ending() {
    let (machine, proc_root) = machine_with(&[]);
    enter(&machine, &proc_root, &format!("0::{JOB}/step_0"));
    let recorder = machine.record(&FLAGS);
    next_run(&recorder, |row| has_pid(row, 100));
    put_on_gpu(&machine, 0, &[]);
    for row in rows_once_ended(&recorder, "slurm:7") {
        row.expect_empty(&["cpu_time_s", "ram_mib", "process_count", "ending", "exit_code"]);
    }
}

#[test]
fn a_cgroup_that_does_not_answer_holds_up_neither_the_rows_nor_other_runs() {
    let (machine, proc_root) = machine_with(&[""]);
    write_files(&machine, &format!("cgroup{JOB}"), &[("memory.stat", "anon 1")]);
    let stuck = machine.path(&format!("cgroup{JOB}/cpu.stat"));
    rustix::fs::mkfifoat(rustix::fs::CWD, &stuck, rustix::fs::Mode::RWXU).unwrap();
    enter(&machine, &proc_root, &format!("0::{JOB}/step_0"));
    proc_root.add(&FakeProcess::new(200));
    put_on_gpu(&machine, 1, &[200]);
    let recorder = machine.record(&FLAGS);
    recorder.wait_for_intervals(5);
    next_run(&recorder, |row| has_pid(row, 200) && row.number("cpu_time_s").is_some());
    next_run(&recorder, |row| has_pid(row, 100)).expect_empty(&["cpu_time_s"]);
    recorder.stop();
}
