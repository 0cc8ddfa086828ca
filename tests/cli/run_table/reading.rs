//! What the commands that read logs make of `runs`.

use super::*;

const HOUR: &str = "2026-03-01T01:00:00.000Z,2026-03-01T00:00:00.000Z,n1";
const NEXT_HOUR: &str = "2026-03-01T02:00:00.000Z,2026-03-01T01:00:00.000Z,n1";

/// Two tasks of an array, a job of its own and a launcher with two ranks, which outlives them.
fn history() -> Machine {
    let machine = Machine::with_gpus(0);
    fs::create_dir(machine.log_dir()).unwrap();
    let write = |table: &str, header: &str, rows: &[String]| {
        let text = format!("timestamp,interval_start,host,{header}\n{}\n", rows.join("\n"));
        machine.write(&format!("logs/{table}.csv"), text);
    };
    let gpu = |hour, index| format!("{hour},{index},GPU-{index},H100,3600,1000");
    let gpus: Vec<_> =
        [HOUR, NEXT_HOUR].iter().flat_map(|hour| (0..5).map(move |it| gpu(hour, it))).collect();
    write("gpus", "gpu_index,gpu_uuid,gpu_name,duration_s,energy_j", &gpus);
    let owners =
        [("ada", "slurm:10"), ("ada", "slurm:11"), ("ada", "slurm:12"), ("ben", ""), ("ben", "")];
    let process = |(index, (user, job)): (usize, (&str, &str))| {
        format!("{HOUR},{index},GPU-{index},4{index},{user},{job},3600,3600,100")
    };
    let processes: Vec<_> = owners.into_iter().enumerate().map(process).collect();
    write(
        "processes",
        "gpu_index,gpu_uuid,pid,user,job,duration_s,gpu_time_s,gpu_memory_mib",
        &processes,
    );
    write(
        "runs",
        "run_id,user,job,name,duration_s,pids,process_count,cpu_time_s,ram_max_mib,ram_source,array_task",
        &[
            format!("{HOUR},slurm:10,ada,slurm:10,,3600,pid:40,1,3600,100,cgroup,slurm:10_3"),
            format!("{HOUR},slurm:11,ada,slurm:11,,3600,pid:41,1,3600,200,cgroup,slurm:10_2"),
            format!("{HOUR},slurm:12,ada,slurm:12,,3600,pid:42,1,3600,300,cgroup,"),
            format!("{HOUR},run:b-39-1,ben,,bs8,3600,pid:43|pid:44,9,28800,900,pss,"),
            format!("{NEXT_HOUR},run:b-39-1,ben,,bs8,3600,,1,3600,50,pss,"),
        ],
    );
    machine
}

#[track_caller]
fn ask(machine: &Machine, line: &str) -> (Vec<Row>, String) {
    let (command, flags) = line.split_once(' ').unwrap();
    let done = run(gpulogd()
        .arg(command)
        .arg(machine.log_dir())
        .args(flags.split(' '))
        .args(["--format", "csv"]))
    .expect_code(0);
    (Row::parse_all(done.stdout.as_bytes()), done.stderr)
}

#[test]
fn a_runs_cpu_time_counts_once_whatever_the_keys_also_after_a_resampling() {
    let machine = history();
    for by in [
        "run",
        "user",
        "job",
        "gpu",
        "host",
        "model",
        "day",
        "process",
        "container",
        "account",
        "user,gpu",
    ] {
        let (rows, _) =
            ask(&machine, &format!("report --by {by} --figures cpu_hours,peak_ram_mib"));
        assert_eq!(
            (total(&rows, "cpu_hours"), highest(&rows, "peak_ram_mib")),
            (12.0, Some(900.0)),
            "{by}"
        );
    }
    let (rows, _) = ask(&machine, "report --by run --user ben --figures gpu_hours,cpu_hours");
    rows[0].expect(&[
        ("run_id", "run:b-39-1"),
        ("name", "bs8"),
        ("gpu_hours", "2.0"),
        ("cpu_hours", "9.0"),
    ]);
    let (rows, _) = ask(&machine, "report --gpus 0 --by host --figures cpu_hours");
    assert_eq!(total(&rows, "cpu_hours"), 1.0);

    let (rows, _) = ask(&machine, "export --table runs --resample 1d --timezone UTC --pid 44 -o -");
    assert_eq!(rows.len(), 1);
    let (rows, _) =
        ask(&machine, "export --table runs --resample 1d --timezone UTC --user ben -o -");
    rows[0].expect(&[
        ("cpu_time_s", "32400.0"),
        ("ram_max_mib", "900.0"),
        ("pids", "pid:43|pid:44"),
    ]);
}

#[test]
fn cpu_time_that_the_logs_lack_is_unknown_or_said_to_be_left_out() {
    let machine = history();
    let runs = fs::read_to_string(machine.path("logs/runs.csv")).unwrap();
    machine.write(
        "logs/runs.csv",
        runs.lines()
            .filter(|line| !line.contains("ben"))
            .map(|line| format!("{line}\n"))
            .collect::<String>(),
    );
    let (rows, warnings) = ask(&machine, "report --by user --figures cpu_hours");
    rows.iter().find(|row| row.is("user", "ben")).unwrap().expect_empty(&["cpu_hours"]);
    assert_mentions(&warnings, &["left out for 2.00 GPU-hours"]);
}

#[test]
fn an_arrays_id_means_all_its_tasks_and_a_task_goes_by_its_number() {
    let machine = history();
    for (job, expected) in [
        ("10", "slurm:10 slurm:11"),
        ("10_2", "slurm:11"),
        ("slurm:10_3", "slurm:10"),
        ("11", "slurm:11"),
        ("1", ""),
    ] {
        let (rows, _) = ask(&machine, &format!("report --by job --job {job}"));
        assert_eq!(
            rows.iter().map(|row| row.text("job")).collect::<Vec<_>>().join(" "),
            expected,
            "{job}"
        );
    }
}

#[test]
fn a_kill_in_a_neighbours_run_is_not_among_a_jobs_events() {
    let machine = history();
    let kill = |user, job| {
        format!("2026-03-01T00:30:00.000Z,n1,warning,oom_kill,,,,,,{user},{job},3,\"of {user}\"\n")
    };
    let header = "timestamp,host,severity,event,gpu_index,gpu_uuid,mig_uuid,pid,process_id,user,job,code,message\n";
    machine.write("logs/events.csv", [header, &kill("ada", "slurm:12"), &kill("ben", "")].concat());
    let (rows, _) = ask(&machine, "events --job 12");
    assert_eq!(rows.iter().map(|row| row.text("message")).collect::<Vec<_>>(), ["of ada"]);
}
