//! A file that its epilog has missed must not bill for ever.

use std::os::unix::fs::MetadataExt;

use chrono::{TimeDelta, Utc};
use nvml_sim::Process;

use super::*;

#[test]
fn an_entry_ends_at_its_until() {
    let machine = Machine::with_gpus(1);
    machine.proc_root();
    machine.write_job_file("1", "job=pbs:1\ngpus=0\nuntil=2020-01-01T00:00:00Z");
    machine.write_job_file("2", "job=pbs:2\ngpus=0\nuntil=2999-01-01T00:00:00+02:00");
    machine.write_job_file("3", "job=pbs:3\ngpus=0");
    let recorder = machine.record(&WITH_JOBS);
    wait_for_holders(&recorder, &["pbs:2 0", "pbs:3 0"]);
    let until = Utc::now() + TimeDelta::seconds(1);
    machine.write_job_file("3", &format!("job=pbs:3\ngpus=0\nuntil={}", until.to_rfc3339()));
    wait_for_holders(&recorder, &["pbs:2 0"]);
    assert!(Utc::now() >= until);
    assert!(!recorder.stop().reservations.iter().any(|row| row.is("job", "pbs:1")));
}

#[test]
fn a_slurm_job_ends_with_its_cgroup_but_waits_for_its_first_step_across_restarts() {
    let machine = Machine::with_gpus(1);
    mount_cgroups(&machine, &machine.proc_root());
    let cgroups = [
        "cgroup/system.slice/slurmstepd.scope/job_1",
        "cgroup/slurm_node1/uid_1000/job_2",
        "cgroup/system.slice/slurmstepd.scope/sEKNKTV3WPV500",
    ]
    .map(|path| machine.path(path));
    cgroups.iter().for_each(|cgroup| fs::create_dir_all(cgroup.join("step_extern")).unwrap());
    // Users name the cgroups below their own slice.
    fs::create_dir_all(machine.path("cgroup/user.slice/slurm/job_1")).unwrap();
    let overdue = "start_by=2020-01-01T00:00:00Z";
    for (job, more) in [(1, ""), (2, ""), (3, "sluid=sEKNKTV3WPV500"), (4, ""), (5, overdue)] {
        machine.write_job_file(&job.to_string(), &format!("job=slurm:{job}\ngpus=0\n{more}"));
    }
    let recorder = machine.record(&WITH_JOBS);
    wait_for_holders(&recorder, &["slurm:1 0", "slurm:2 0", "slurm:3 0", "slurm:4 0"]);
    fs::remove_dir_all(&cgroups[0]).unwrap();
    wait_for_holders(&recorder, &["slurm:2 0", "slurm:3 0", "slurm:4 0"]);
    wait_until("the note of started jobs", || machine.path("logs/.gpulogd-node1.jobs").exists());
    let mode = machine.path("logs/.gpulogd-node1.jobs").metadata().unwrap().mode();
    assert_eq!(mode & 0o077, 0, "others can read which jobs ran");
    let earlier_rows = recorder.stop().reservations.len();

    fs::remove_dir_all(&cgroups[1]).unwrap();
    let recorder = machine.record(&WITH_JOBS);
    wait_for_holders(&recorder, &["slurm:3 0", "slurm:4 0"]);
    let is_over = |row: &Row| row.is("job", "slurm:1") || row.is("job", "slurm:2");
    assert!(!recorder.logs().reservations[earlier_rows..].iter().any(is_over));
    fs::remove_dir_all(&cgroups[2]).unwrap();
    // A job that is requeued has yet to start again.
    machine.write_job_file("1", "job=slurm:1\ngpus=0");
    wait_for_holders(&recorder, &["slurm:1 0", "slurm:4 0"]);
}

fn write_old_job_file(machine: &Machine, job: &str, gpu: usize, age: TimeDelta) {
    machine.write_job_file(job, &format!("job={job}\ngpus={gpu}"));
    let file = fs::File::open(machine.path(&format!("jobs/{job}"))).unwrap();
    file.set_modified((Utc::now() - age).into()).unwrap();
}

#[test]
fn an_old_file_gives_way_to_the_next_job_on_its_gpu_and_does_not_come_back() {
    for scheduler in ["slurm", "pbs"] {
        let machine = Machine::with_gpus(2);
        machine.proc_root();
        let [old, next, apart] = [1, 2, 3].map(|id| format!("{scheduler}:{id}"));
        write_old_job_file(&machine, &old, 0, TimeDelta::days(30));
        write_old_job_file(&machine, &next, 0, TimeDelta::zero());
        write_old_job_file(&machine, &apart, 1, TimeDelta::days(30));
        let recorder = machine.record(&WITH_JOBS);
        let row = next_row_of(&recorder, &next, 0);
        assert_near(row.known("reserved_time_s"), row.known("duration_s"), 2e-4);
        fs::remove_file(machine.path(&format!("jobs/{next}"))).unwrap();
        wait_for_holders(&recorder, &[&format!("{apart} 1")]);
        let logs = recorder.stop();
        assert!(!logs.reservations.iter().any(|row| row.is("job", &old)));
        let messages = messages(&logs, "reservation_ignored");
        assert_eq!(messages.len(), 1, "{messages:#?}");
        assert_mentions(&messages[0], &[&old, &next, "epilog"]);
    }
}

#[test]
fn cgroups_and_processes_tell_an_old_job_that_shares_a_gpu_from_one_that_is_over() {
    let machine = Machine::with_gpus(3);
    let proc_root = machine.proc_root();
    mount_cgroups(&machine, &proc_root);
    proc_root.add(&in_job(101, 2));
    machine.change_gpu(0, |gpu| gpu.processes.push(Process::new(101, 2048)));
    for job in [1, 4] {
        let cgroup = format!("cgroup/system.slice/slurmstepd.scope/job_{job}");
        fs::create_dir_all(machine.path(&cgroup)).unwrap();
    }
    // Job 1 has a cgroup and job 2 a process. Job 3 has neither, and job 4 has started since.
    // Nothing follows jobs 5 and 6, but only one of them can still be waiting for its first step.
    for (job, gpu, hours) in
        [(1, 0, 720), (2, 0, 720), (3, 0, 1), (4, 0, 0), (5, 1, 720), (6, 2, 5)]
    {
        write_old_job_file(&machine, &format!("slurm:{job}"), gpu, TimeDelta::hours(hours));
    }
    let recorder = machine.record(&WITH_JOBS);
    wait_for_holders(&recorder, &["slurm:1 0", "slurm:2 0", "slurm:4 0", "slurm:6 2"]);
}
