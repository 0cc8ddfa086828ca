//! The lock file, which every user may read and so may take a shared lock on.

use std::fs::{self, File};
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;

use nvml_sim::{Driver, Process};
use rustix::fs::{FlockOperation, fcntl_lock};
use serde_json::json;

use super::status::{status, wait_for_status};
use crate::support::*;

const PRIVATE: [&str; 6] = ["secretprog", "4177123", "3999999", "3888888", "770077", "660066"];

fn lock_file(machine: &Machine) -> PathBuf {
    machine.log_dir().join(format!(".gpulogd-{HOST}.lock"))
}

#[track_caller]
fn assert_names_no_one(text: &str) {
    assert!(!PRIVATE.iter().any(|word| text.contains(word)), "{text}");
}

/// As any user can. It lasts until this process closes a descriptor of the file.
fn take_shared_lock(machine: &Machine) -> File {
    let file = File::open(lock_file(machine)).unwrap();
    fcntl_lock(&file, FlockOperation::NonBlockingLockShared).unwrap();
    file
}

#[test]
fn it_and_status_name_no_program_pid_user_or_job() {
    let machine = Machine::with_gpus(2);
    machine.proc_root().add(&FakeProcess {
        uid: 3_999_999,
        name: "secretprog".into(),
        cgroup: "0::/system.slice/slurmstepd.scope/job_770077/step_0/user/task_0".into(),
        ..FakeProcess::new(4_177_123)
    });
    machine.change_gpu(0, |gpu| gpu.processes.push(Process::new(4_177_123, 2000)));
    let job = format!("job=slurm:770077\nuid=3888888\ngpus={}\n", machine.gpu(1).uuid);
    machine.write_job_file("770077", &job);
    machine.write_job_file("660066", "job=slurm:660066\ngpus=GPU-absent\n");
    let recorder = machine.record(&[
        "--proc-root",
        "proc",
        "--reservations-dir",
        "jobs",
        "--idle-alert",
        "1s",
    ]);
    machine
        .log_to_kernel("4,1,1,-;NVRM: Xid (PCI:0000:18:00): 48, pid=4177123, name=secretprog, x");
    let events = ["held_idle", "unreserved_use", "reservation_ignored", "Xid 48"];
    let report = wait_for_status(&machine, 0, |report| {
        events.iter().all(|event| report["warnings"].to_string().contains(event))
    });
    assert_eq!(report["attention"][0]["code"], 48);
    assert_names_no_one(&report.to_string());
    assert_names_no_one(&fs::read_to_string(lock_file(&machine)).unwrap());
    assert_mentions(recorder.wait_for_event("xid").text("message"), &PRIVATE[..3]);
}

#[test]
fn what_release_0_2_0_left_in_it_is_not_shown_and_goes_at_the_next_start() {
    let machine = Machine::with_gpus(1);
    let (now, words) = (chrono::Utc::now().to_rfc3339(), PRIVATE.join(" "));
    let xid = |code| json!({"code": code, "since": now, "last_seen": now, "message": words});
    let link = |width| json!({"generation": 5, "width": width});
    let always_narrow = json!({"pcie_slow": {"best": link(8), "max": link(16)}});
    let state = json!({
        "host": HOST, "version": "0.2.0", "started": now, "stopped": now,
        "warnings": [{"timestamp": now, "severity": "warning", "event": "held_idle",
            "gpu_index": 0, "message": words}],
        "concerns": [{"gpu_index": 0, "gpu_uuid": machine.gpu(0).uuid,
            "problems": [{"problem": always_narrow, "since": now, "last_seen": now}],
            "xids": [xid(48), xid(94), xid(154)]}],
    });
    fs::create_dir(machine.log_dir()).unwrap();
    fs::write(lock_file(&machine), state.to_string()).unwrap();
    let report = status(&machine, &["--json"]).json();
    assert_names_no_one(&report.to_string());
    assert_eq!(report["warnings"][0]["event"], "held_idle");

    // Even a start that finds no driver.
    machine.change(|scenario| scenario.driver = Driver::Unloaded);
    run(&mut machine.record_command(&[])).expect_code(1);
    assert_names_no_one(&fs::read_to_string(lock_file(&machine)).unwrap());

    machine.change(|scenario| scenario.driver = Driver::Loaded);
    assert!(machine.record_rows(2, &[]).events_named("unclean_shutdown").is_empty());
    let listed = status(&machine, &["--json"]).json()["attention"].take();
    assert_eq!(listed.as_array().unwrap().len(), 1, "{listed}");
    assert_mentions(listed[0]["message"].as_str().unwrap(), &["Xid 48", "reset the GPU"]);
}

#[test]
fn a_shared_lock_is_no_recorder_and_keeps_none_from_starting() {
    let machine = Machine::with_gpus(1);
    let recorder = machine.record(&[]);
    machine.change_gpu(0, |gpu| gpu.xids.push(48));
    wait_for_status(&machine, 0, |report| report["attention"][0]["code"] == 48);
    recorder.stop();

    let _shared = take_shared_lock(&machine);
    assert_eq!(status(&machine, &["--json"]).expect_code(1).json()["running"], false);
    let stop = || run(gpulogd().arg("stop").arg(machine.log_dir()));
    assert_mentions(&stop().expect_code(1).stderr, &["no recorder is running"]);

    let recorder = machine.record(&[]);
    let report = wait_for_status(&machine, 0, |_| true);
    assert_eq!(report["pid"], recorder.pid());
    assert_eq!(report["attention"][0]["code"], 48);
    assert_eq!(fs::metadata(lock_file(&machine)).unwrap().permissions().mode() & 0o047, 0o044);
    run(&mut machine.record_command(&[])).expect_code(1);
    stop().expect_code(0);
    assert!(recorder.finish().events_named("unclean_shutdown").is_empty());
}

#[test]
fn of_recorders_that_start_together_beside_a_shared_lock_only_one_runs() {
    let machine = Machine::with_gpus(1);
    machine.record_rows(1, &[]);
    for _ in 0..3 {
        let _shared = take_shared_lock(&machine);
        let mut recorders: Vec<_> = (0..4).map(|_| machine.start_recorder(&[])).collect();
        wait_until("all but one to be refused", || {
            recorders.retain(|recorder| recorder.exit_status().is_none());
            recorders.len() <= 1
        });
        let only = recorders.pop().expect("all were refused");
        wait_for_status(&machine, 0, |report| report["pid"] == only.pid());
        only.stop();
    }
}

#[test]
fn no_umask_lets_others_write_it_or_keeps_them_from_reading_it() {
    for umask in ["000", "077"] {
        let machine = Machine::with_gpus(1);
        fs::create_dir(machine.log_dir()).unwrap();
        fs::set_permissions(machine.log_dir(), fs::Permissions::from_mode(0o755)).unwrap();
        let command = machine.record_command(&["--count", "1"]);
        run(&mut through_shell(&format!("umask {umask}"), &command)).expect_code(0);
        assert_eq!(fs::metadata(lock_file(&machine)).unwrap().permissions().mode() & 0o777, 0o644);
    }
}

#[test]
fn a_hard_link_to_it_keeps_no_recorder_from_starting_and_is_not_written_through() {
    let machine = Machine::with_gpus(1);
    machine.record_rows(1, &[]);
    fs::hard_link(lock_file(&machine), machine.path("link")).unwrap();
    let before = fs::read(machine.path("link")).unwrap();
    assert!(machine.record_rows(1, &[]).events_named("unclean_shutdown").is_empty());
    assert_eq!(fs::read(machine.path("link")).unwrap(), before);
}
