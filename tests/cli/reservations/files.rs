//! Which job files are believed.

use std::fs::Permissions;
use std::os::unix::fs::{PermissionsExt, symlink};

use super::*;

#[test]
fn a_bad_file_costs_only_itself_with_one_event() {
    let machine = Machine::with_gpus(2);
    machine.proc_root();
    machine.write_job_file("good", "job=slurm:1\ngpus=0");
    let padded = |job: &str, length: usize| {
        let lines = format!("job={job}\ngpus=1\n");
        "\n".repeat(length - lines.len()) + &lines
    };
    machine.write_job_file("largest", &padded("slurm:2", 65_536));
    machine.write_job_file(".draft", "job=slurm:3\ngpus=0");
    let bad = [
        ("large", &*padded("slurm:4", 65_537), "larger than 64 KiB"),
        ("no-job", "gpus=0", "gives no job"),
        ("no-gpus", "job=slurm:5\ngpus=,", "gives no gpus"),
        ("bare", "job=6\ngpus=0", "as slurm:42"),
        ("uid", "job=slurm:7\ngpus=0\nuid=alice", "uid 'alice'"),
        ("until", "job=slurm:8\ngpus=0\nuntil=2999-01-01 10:00", "such as 2026-03-01T18:00:00Z"),
        ("twice", "job=slurm:9\ngpus=0\ngpus=1", "gpus twice"),
        ("noise", "\x1b[2J\0", "'\\x1b[2J\\x00' is not key=value"),
        ("unknown", "job=slurm:10\ngpus=GPU-0000,9", "'GPU-0000', '9': no such GPU"),
        ("partly", "job=slurm:11\ngpus=MIG-0000,0", "'MIG-0000': no such GPU"),
        ("writable", "job=slurm:12\ngpus=0", "may write it"),
    ];
    for (name, content, _) in bad {
        machine.write_job_file(name, content);
    }
    fs::set_permissions(machine.path("jobs/writable"), Permissions::from_mode(0o666)).unwrap();
    symlink(".draft", machine.path("jobs/link")).unwrap();
    rustix::fs::mkfifoat(rustix::fs::CWD, machine.path("jobs/pipe"), rustix::fs::Mode::RUSR)
        .unwrap();
    let recorder = machine.record(&WITH_JOBS);
    wait_for_holders(&recorder, &["slurm:1 0", "slurm:11 0", "slurm:2 1"]);
    recorder.wait_for_intervals(6);

    let messages = messages(&recorder.stop(), "reservation_ignored");
    let irregular = ["link", "pipe"].map(|name| (name, "", "not a regular file"));
    assert_eq!(messages.len(), bad.len() + irregular.len(), "{messages:#?}");
    for (name, _, cause) in bad.into_iter().chain(irregular) {
        let message = messages.iter().find(|it| it.starts_with(&format!("jobs/{name}: ")));
        assert_mentions(message.expect(name), &[cause]);
    }
}

#[test]
fn a_file_as_people_type_it_reads_the_same_and_its_text_stays_text() {
    let machine = Machine::with_gpus(2);
    machine.proc_root();
    let uuid = machine.gpu(1).uuid.to_uppercase();
    let file = format!(
        "\u{feff}# by hand\r\n\r\nJob = pbs:4101\r\naccount=\"=a,b\x07\"\r\nuid=\r\ngpus = 0, {uuid},"
    );
    machine.write_job_file("4101", &file);
    let recorder = machine.record(&WITH_JOBS);
    wait_for_holders(&recorder, &["pbs:4101 0", "pbs:4101 1"]);
    let logs = recorder.stop();
    logs.reservations[0].expect(&[("account", "'=a,b\\x07"), ("uid", "")]);
    assert!(messages(&logs, "reservation_ignored").is_empty());
}

#[test]
fn the_directory_may_come_later_or_by_a_reload_and_can_be_turned_off() {
    let machine = Machine::with_gpus(1);
    let configure = |dir| {
        machine.write("config.toml", format!("interval = '100ms'\nreservations_dir = '{dir}'"))
    };
    configure("jobs");
    let recorder = machine.record(&["--config", "config.toml"]);
    machine.write_job_file("1", "job=lsf:1\ngpus=0");
    wait_for_holders(&recorder, &["lsf:1 0"]);
    for (dir, holders) in [("off", &[][..]), ("jobs", &["lsf:1 0"]), ("kmsg", &[])] {
        configure(dir);
        recorder.signal(Signal::HUP);
        wait_for_holders(&recorder, holders);
    }
    let messages = messages(&recorder.stop(), "reservation_ignored");
    assert_eq!(messages.len(), 1, "{messages:#?}");
    assert_mentions(&messages[0], &["kmsg: it cannot be listed"]);
}

#[test]
fn of_two_files_for_one_job_one_counts_and_a_conflict_gets_an_event() {
    let machine = Machine::with_gpus(3);
    machine.proc_root();
    machine.write_job_file("1", "job=slurm:1\ngpus=0\naccount=physics");
    machine.write_job_file("1.bak", "job=slurm:1\ngpus=1\naccount=biology");
    for name in ["2", "copy-of-2"] {
        machine.write_job_file(name, "job=slurm:2\ngpus=2");
    }
    let recorder = machine.record(&WITH_JOBS);
    wait_for_holders(&recorder, &["slurm:1 0", "slurm:2 2"]);
    next_row_of(&recorder, "slurm:1", 0).expect(&[("account", "physics")]);
    let messages = messages(&recorder.stop(), "reservation_ignored");
    assert_eq!(messages.len(), 1, "{messages:#?}");
    assert_mentions(&messages[0], &["jobs/1.bak: ", "slurm:1", "jobs/1 "]);
}
