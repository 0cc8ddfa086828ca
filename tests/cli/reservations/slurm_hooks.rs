//! The shipped prolog and epilog, with the variables that Slurm gives them.

use std::process::Command;

use super::*;

/// It must exit 0 whatever it is given.
#[track_caller]
pub fn run_hook(machine: &Machine, name: &str, variables: &[(&str, &str)]) {
    let script = format!("{}/packaging/slurm/slurm-{name}", env!("CARGO_MANIFEST_DIR"));
    let mut command = Command::new(script);
    command.env_clear().env("GPULOGD_RESERVATIONS_DIR", machine.path("jobs"));
    run(&mut through_shell("umask 077", command.envs(variables.iter().copied()))).expect_code(0);
}

#[test]
fn the_prolog_reserves_and_the_epilog_releases_one_job() {
    let machine = Machine::with_gpus(3);
    machine.proc_root();
    let recorder = machine.record(&WITH_JOBS);
    let mixed = format!("{},1", machine.gpu(0).uuid);
    let job = [
        ("SLURM_JOB_ID", "7"),
        ("SLURM_JOB_UID", "0"),
        ("SLURM_JOB_ACCOUNT", "physics\ngpus=2"),
        ("SLURM_JOB_PARTITION", "gpu"),
        ("SLURM_JOB_END_TIME", "4102444800"),
        ("CUDA_VISIBLE_DEVICES", &mixed),
        ("SLURM_JOB_GPUS", "2,1"),
    ];
    run_hook(&machine, "prolog", &job);
    run_hook(&machine, "prolog", &[("SLURM_JOB_ID", "8"), ("SLURM_JOB_GPUS", "2")]);
    run_hook(&machine, "prolog", &[("SLURM_JOB_ID", "9"), ("CUDA_VISIBLE_DEVICES", "NoDevFiles")]);
    wait_for_holders(&recorder, &["slurm:7 0", "slurm:7 1", "slurm:8 2"]);
    let row = next_row_of(&recorder, "slurm:7", 0);
    row.expect(&[("owner", "root"), ("account", "physicsgpus=2"), ("partition", "gpu")]);
    let file = machine.path("jobs/7");
    assert_mentions(&fs::read_to_string(&file).unwrap(), &["start_by=2100-01-01T00:00:00Z"]);
    // The recorder is another user than the prolog.
    assert_eq!(std::os::unix::fs::MetadataExt::mode(&file.metadata().unwrap()) & 0o777, 0o644);

    run_hook(&machine, "epilog", &job);
    wait_for_holders(&recorder, &["slurm:8 2"]);
    assert_eq!(fs::read_dir(machine.path("jobs")).unwrap().count(), 1);
    assert!(messages(&recorder.stop(), "reservation_ignored").is_empty());
}

#[test]
fn neither_fails_without_a_job_or_a_directory() {
    let machine = Machine::with_gpus(0);
    machine.write("jobs", "a file in the directory's place");
    for hook in ["prolog", "epilog"] {
        for id in ["", "7", "../kmsg"] {
            run_hook(&machine, hook, &[("SLURM_JOB_ID", id), ("SLURM_JOB_GPUS", "0")]);
        }
    }
    assert_eq!(fs::read(machine.path("kmsg")).unwrap(), b"");
}
