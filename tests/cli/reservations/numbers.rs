//! What a bare number in a job file means.

use nvml_sim::{Effect, Instance, code};

use super::*;

/// Minor numbers 0, 2 and 1, and a job on each of the numbers 0 and 1.
fn shuffled() -> Machine {
    let machine = Machine::with_gpus(3);
    machine.change_gpu(1, |gpu| gpu.minor = Some(2));
    machine.change_gpu(2, |gpu| gpu.minor = Some(1));
    machine.proc_root();
    machine.write_job_file("10", "job=slurm:10\ngpus=0");
    machine.write_job_file("11", "job=slurm:11\ngpus=1");
    machine
}

#[test]
fn a_setting_says_which_number_is_meant() {
    for (numbers, holder) in [("index", "slurm:11 1"), ("minor", "slurm:11 2")] {
        let machine = shuffled();
        let recorder =
            machine.record(&[&WITH_JOBS[..], &["--reservation-numbers", numbers]].concat());
        wait_for_holders(&recorder, &["slurm:10 0", holder]);
    }
    let refused = run(&mut shuffled().record_command(&["--reservation-numbers", "pci"]));
    assert_mentions(&refused.expect_code(2).stderr, &["auto, index or minor"]);
}

#[test]
fn without_it_a_number_that_could_mean_two_gpus_is_refused() {
    let machine = shuffled();
    let recorder = machine.record(&WITH_JOBS);
    wait_for_holders(&recorder, &["slurm:10 0"]);
    let messages = messages(&recorder.stop(), "reservation_ignored");
    assert_eq!(messages.len(), 1, "{messages:#?}");
    assert_mentions(&messages[0], &["slurm:11", "--reservation-numbers"]);
}

#[test]
fn so_is_any_number_under_mig_or_where_minor_numbers_are_unknown() {
    for is_mig in [true, false] {
        let machine = shuffled();
        machine.change(|scenario| match is_mig {
            true => scenario.gpus[2].mig = Some(vec![Instance::new(1, 3)]),
            false => scenario.faults.push(Effect::Error(code::NOT_SUPPORTED).on("MinorNumber")),
        });
        let recorder = machine.record(&WITH_JOBS);
        recorder
            .wait_for("two refusals", |logs| messages(logs, "reservation_ignored").get(1).cloned());
        assert!(recorder.stop().reservations.is_empty());
    }
}

#[test]
fn a_number_keeps_its_gpu_when_indexes_shift() {
    let machine = Machine::with_gpus(3);
    let uuid = machine.gpu(1).uuid;
    machine.proc_root();
    machine.write_job_file("1", "job=slurm:1\ngpus=1");
    let recorder = machine.record(&WITH_JOBS);
    wait_for_holders(&recorder, &["slurm:1 1"]);
    machine.change(|scenario| drop(scenario.gpus.remove(0)));
    next_row_of(&recorder, "slurm:1", 0);
    assert!(recorder.stop().reservations.iter().all(|row| row.is("gpu_uuid", &uuid)));
}

#[test]
fn a_gpu_that_is_not_recorded_is_no_mistake() {
    let machine = Machine::with_gpus(3);
    machine.proc_root();
    machine.write_job_file("1", &format!("job=slurm:1\ngpus=0,1,{}", machine.gpu(2).uuid));
    let recorder = machine.record(&[&WITH_JOBS[..], &["--gpus", "1"]].concat());
    wait_for_holders(&recorder, &["slurm:1 1"]);
    assert!(messages(&recorder.stop(), "reservation_ignored").is_empty());
}

#[test]
fn a_range_names_each_of_its_gpus() {
    let machine = Machine::with_gpus(4);
    machine.proc_root();
    machine.write_job_file("1", "job=pbs:1\ngpus=0,2-3");
    let recorder = machine.record(&[&WITH_JOBS[..], &["--reservation-numbers", "index"]].concat());
    wait_for_holders(&recorder, &["pbs:1 0", "pbs:1 2", "pbs:1 3"]);
}
