//! Slurm numbers GPUs by their place in its own list of devices.

use nvml_sim::{Instance, Process};

use super::slurm_hooks::run_hook;
use super::*;

/// Four GPUs, whose minor numbers are 2, 3, 0 and 1.
fn shuffled() -> Machine {
    let machine = Machine::with_gpus(4);
    for (index, minor) in [2, 3, 0, 1].into_iter().enumerate() {
        machine.change_gpu(index, |gpu| gpu.minor = Some(minor));
    }
    machine.proc_root();
    machine
}

/// Has the prolog start job 10 on number 0, job 11 on number 1 and so on, on Slurm's node `gpu07`.
fn start_jobs(machine: &Machine, count: usize) {
    let slurm_conf = machine.path("slurm/slurm.conf");
    for number in 0..count {
        let variables = [
            ("SLURM_JOB_ID", &*format!("1{number}")),
            ("SLURM_JOB_GPUS", &number.to_string()),
            ("SLURM_CONF", slurm_conf.to_str().unwrap()),
            ("SLURMD_NODENAME", "gpu07"),
        ];
        run_hook(machine, "prolog", &variables);
    }
}

/// The index of the GPU that each of those jobs is charged for, and the instance if it has one.
fn charged(machine: &Machine, flags: &[&str]) -> Vec<String> {
    let recorder = machine.record(&[&WITH_JOBS, flags].concat());
    let row_or_refusal = |logs: &Logs| {
        (!logs.reservations.is_empty() || !messages(logs, "reservation_ignored").is_empty())
            .then_some(())
    };
    recorder.wait_for("the job files to be read", row_or_refusal);
    let rows = recorder.stop().reservations;
    let by_job: std::collections::BTreeMap<_, _> = rows
        .iter()
        .map(|row| (row.text("job"), [row.text("gpu_index"), row.text("mig_uuid")].concat()))
        .collect();
    by_job.into_values().collect()
}

#[test]
fn gres_conf_says_which_gpu_a_number_is() {
    let node = "NodeName=DEFAULT Gres=gpu:4\nNodeName=gpu[01-09] CPUs=8";
    let typed = "NodeName=gpu07 Gres=gpu:b:1(S:0),shard:8,gpu:a:2";
    for (gres_conf, slurm_conf, expected) in [
        ("Name=gpu File=/dev/nvidia[1-3]", "", &["3", "0", "1"][..]),
        ("Name=gpu File=/dev/nvidia[3,0-1]", "", &["1", "2", "3"]),
        (
            "# Name=gpu File=/dev/nvidia0\r\nname=GPU Type=a \\\r\n  file = \"/dev/nvidia2\" # A\r\n\
             Name=shard Count=8 File=/dev/nvidia1\r\nName=gpu Type=a File=/dev/nvidia0",
            "",
            &["0", "2"],
        ),
        (
            "NodeName=gpu[1-7],gpu[08-10] Name=gpu File=/dev/nvidia[0-3]\n\
             NodeName=cpu1,gpu[01,05-07] Name=gpu File=/dev/nvidia[2-3]",
            "",
            &["0", "1"],
        ),
        ("Name=gpu File=/dev/nvidia1\ninclude parts/more.conf", "", &["3", "1"]),
        ("AutoDetect=nvml", node, &["0", "1", "2", "3"]),
        ("AutoDetect=nvml", "NodeName=gpu07 Gres=gpu:3", &["0", "2", "3"]),
        ("AutoDetect=nvidia", node, &["2", "3", "0", "1"]),
        ("AutoDetect=nvml\nName=gpu File=/dev/nvidia[1-3]", "", &["0", "1", "3"]),
        (
            "AutoDetect=nvml\nNodeName=gpu07 AutoDetect=off Name=gpu File=/dev/nvidia[1-3]",
            "",
            &["3", "0", "1"],
        ),
        // Slurm takes the types in the order of slurm.conf.
        (
            "Name=gpu Type=a File=/dev/nvidia[0-1]\nName=gpu Type=b File=/dev/nvidia[2-3]",
            typed,
            &["0", "2", "3"],
        ),
        // One of Slurm's GPUs is gone, and nothing says which.
        ("AutoDetect=nvml", "NodeName=gpu07 Gres=gpu:5", &[]),
        // Half a list is no list, and here indexes and minor numbers disagree.
        ("Include absent.conf\nName=gpu File=/dev/nvidia1", "", &[]),
        ("Include gres.conf\nName=gpu File=/dev/nvidia1", "", &[]),
        ("Name=gpu File=/dev/nvidia[0-4000000000]", "", &[]),
    ] {
        let machine = shuffled();
        machine.write_as_scheduler("slurm/gres.conf", gres_conf);
        machine.write_as_scheduler("slurm/slurm.conf", slurm_conf);
        machine.write_as_scheduler("slurm/parts/more.conf", "Name=gpu File=/dev/nvidia3");
        start_jobs(&machine, 4);
        assert_eq!(charged(&machine, &[]), expected, "{gres_conf}");
    }
}

#[test]
fn a_file_that_does_not_name_slurms_config_gets_the_recorders_and_other_schedulers_none() {
    let machine = Machine::with_gpus(4);
    machine.proc_root();
    machine.write_as_scheduler("slurm/gres.conf", "NodeName=node1 Name=gpu File=/dev/nvidia[1-3]");
    machine.write_job_file("1", "job=slurm:1\ngpus=0\nnode=node1");
    machine.write_job_file("2", "job=pbs:2\ngpus=0");
    let mut command = machine.record_command(&WITH_JOBS);
    let recorder = machine.record_with(command.env("SLURM_CONF", "slurm/slurm.conf"));
    wait_for_holders(&recorder, &["pbs:2 0", "slurm:1 1"]);
}

#[test]
fn on_a_node_with_mig_each_instance_takes_a_place() {
    let instances = vec![Instance::new(1, 3), Instance::new(2, 3)];
    let [first, second] = [0, 1].map(|it| format!("0{}", instances[it].uuid));
    let by_files = "Name=gpu File=/dev/nvidia1\n\
        Name=gpu MultipleFiles=/dev/nvidia0,/dev/nvidia-caps/nvidia-cap[21-22]";
    let by_setting = format!("/dev/nvidia[1-2],{},nvidia0/gi1", instances[1].uuid);
    for (gres_conf, flags, expected) in [
        // Slurm sorts instances by their place on their GPU, among whole GPUs by their index.
        ("AutoDetect=nvml", &[][..], &["1", "2"][..]),
        (by_files, &[], &["1", &second]),
        ("AutoDetect=nvml", &["--reservation-numbers", &by_setting], &["1", "2", &second, &first]),
    ] {
        let machine = Machine::with_gpus(3);
        machine.change_gpu(0, |gpu| gpu.mig = Some(instances.clone()));
        machine.proc_root();
        let minors = "config 1\ngpu0/gi1/access 12\ngpu0/gi2/access 21\ngpu0/gi2/ci0/access 22\n";
        machine.write_as_scheduler("proc/driver/nvidia-caps/mig-minors", minors);
        machine.write_as_scheduler("slurm/gres.conf", gres_conf);
        start_jobs(&machine, 4);
        assert_eq!(charged(&machine, flags), expected, "{gres_conf} {flags:?}");
    }
}

#[test]
fn the_setting_gives_a_list_and_a_number_beyond_it_gets_an_event() {
    let machine = shuffled();
    start_jobs(&machine, 3);
    let list = format!("['/dev/nvidia1', '{}']", machine.gpu(0).uuid);
    machine.write("a.toml", format!("interval = 0.1\nreservation_numbers = {list}"));
    assert_eq!(charged(&machine, &["--config", "a.toml"]), ["3", "0"]);
    let messages = messages(&machine.logs(), "reservation_ignored");
    assert_eq!(messages.len(), 1, "{messages:#?}");
    assert_mentions(&messages[0], &["slurm:12", "'2'"]);

    for list in ["1,2", "/dev/nvidia1,/dev/nvidia1", "/dev/nvidia1,sda", "/dev/nvidia[3-1]", ","] {
        let refused = run(&mut machine.record_command(&["--reservation-numbers", list]));
        assert_mentions(&refused.expect_code(2).stderr, &[list, "--reservation-numbers"]);
    }
}

#[test]
fn without_a_list_a_job_on_another_gpu_ends_the_belief_in_numbers_across_restarts() {
    let machine = Machine::with_gpus(4);
    machine.proc_root().add(&in_job(101, 1));
    machine.write_job_file("1", "job=slurm:1\ngpus=0");
    machine.write_job_file("2", "job=slurm:2\ngpus=1");
    machine.write_job_file("3", &format!("job=slurm:3\ngpus={}", machine.gpu(3).uuid));
    let recorder = machine.record(&WITH_JOBS);
    wait_for_holders(&recorder, &["slurm:1 0", "slurm:2 1", "slurm:3 3"]);
    machine.change_gpu(1, |gpu| gpu.processes.push(Process::new(101, 2048)));
    wait_for_holders(&recorder, &["slurm:3 3"]);
    // Longer than `unreserved_use` waits.
    recorder.wait_for_intervals(25);
    let logs = recorder.stop();
    assert!(messages(&logs, "unreserved_use").is_empty());
    let messages = messages(&logs, "reservation_ignored");
    assert_eq!(messages.len(), 2, "{messages:#?}");
    assert_mentions(
        &messages[1],
        &["slurm:2", "slurm:1 was seen on GPU 1", "--reservation-numbers"],
    );

    machine.change_gpu(1, |gpu| gpu.processes.clear());
    let recorder = machine.record(&WITH_JOBS);
    wait_for_holders(&recorder, &["slurm:3 3"]);
    let later = recorder.stop().reservations.split_off(logs.reservations.len());
    assert!(later.iter().all(|row| row.is("job", "slurm:3")), "{later:#?}");
    let with_list = [&WITH_JOBS[..], &["--reservation-numbers", "/dev/nvidia[1-3]"]].concat();
    wait_for_holders(&machine.record(&with_list), &["slurm:1 1", "slurm:2 2", "slurm:3 3"]);
}

#[test]
fn with_a_list_it_is_the_job_that_has_strayed() {
    let machine = Machine::with_gpus(2);
    machine.proc_root().add(&in_job(101, 10));
    machine.change_gpu(1, |gpu| gpu.processes.push(Process::new(101, 2048)));
    machine.write_as_scheduler("slurm/gres.conf", "Name=gpu File=/dev/nvidia[0-1]");
    start_jobs(&machine, 1);
    let recorder = machine.record(&WITH_JOBS);
    recorder.wait_for_event("unreserved_use");
    wait_for_holders(&recorder, &["slurm:10 0"]);
}
