//! What someone with no scheduler, and no wish to read the manual, meets.

use std::fs;
use std::os::unix::fs::symlink;
use std::process::Command;

use chrono::{SubsecRound, TimeDelta, Utc};
use nvml_sim::Process;
use serde_json::{Value, json};

use crate::choosing::sweep;
use crate::explain::scene::{Program, Scene, TRAINING};
use crate::run_table::processes::kernel_gives_exits;
use crate::support::*;

/// A stand-in for `/proc` with only these processes, so that no other test's recorder is found.
fn only(machine: &Machine, pids: &[u32]) -> std::path::PathBuf {
    let root = tempfile::tempdir_in(machine.path("")).unwrap().keep();
    pids.iter()
        .for_each(|pid| symlink(format!("/proc/{pid}"), root.join(pid.to_string())).unwrap());
    root
}

fn elsewhere(machine: &Machine, visible: &[u32], args: &str) -> Command {
    fs::create_dir_all(machine.path("elsewhere")).unwrap();
    let mut command = gpulogd();
    command.args(args.split(' ')).current_dir(machine.path("elsewhere"));
    command.env("GPULOGD_PROC_ROOT", only(machine, visible));
    command
}

#[test]
fn every_command_that_reads_logs_finds_the_users_recorder() {
    let machine = Machine::with_gpus(1);
    let recorder = machine.record(&[]);
    recorder.wait_for_intervals(1);
    let logs = fs::canonicalize(machine.log_dir()).unwrap();
    let reading = format!("reading {}\n", logs.display());
    for args in ["report", "runs", "explain", "events", "plot", "export -o -"] {
        let done = run(&mut elsewhere(&machine, &[recorder.pid()], args)).expect_code(0);
        assert_mentions(&done.stderr, &[&reading]);
    }
    // Logs that an earlier try left here do not hide those that are being written.
    fs::create_dir(machine.path("elsewhere/gpulogd-logs")).unwrap();
    let done = run(&mut elsewhere(&machine, &[recorder.pid()], "report")).expect_code(0);
    assert_mentions(&done.stderr, &["no recorder is running in ./gpulogd-logs", &reading]);
    let none = run(&mut elsewhere(&machine, &[], "runs")).expect_code(1);
    assert_mentions(&none.stderr, &["no logs", "nohup gpulogd --interval 60s &"]);
}

#[test]
fn a_second_recorder_elsewhere_mentions_the_first_and_both_keep_their_locks() {
    let machine = Machine::with_gpus(1);
    let host = format!("twice-{}", fastrand::u64(..));
    let first = machine.record(&["--host", &host]);
    let second = machine.start_recorder(&["--host", &host, "--log-dir", "other"]);
    let said = second.wait_for_stderr("writing rows");
    assert_mentions(
        &said,
        &[&format!("PID {}, is already recording in /", first.pid()), "/logs\n"],
    );
    assert!(!first.stderr().contains("already"));
    for dir in ["logs", "other"] {
        let status = run(gpulogd().args(["status", "--json"]).arg(machine.path(dir))).json();
        assert_eq!(status["running"], true);
    }
}

#[test]
fn short_help_fits_a_screen_and_long_help_has_the_rest() {
    let help = |args: String| {
        run(gpulogd().args(args.split_whitespace()).env("COLUMNS", "80")).expect_code(0).stdout
    };
    let commands = "time top watch free runs plot explain report events export status stop doctor";
    for command in commands.split(' ').chain(["", "accept-links"]) {
        let short = help(format!("{command} -h"));
        assert!(
            short.lines().count() <= 24 && short.lines().all(|line| line.chars().count() <= 80),
            "{short}"
        );
        assert!(!short.contains("--assume-gpus"));
        assert_eq!(
            help(format!("{command} --help")).contains("--assume-gpus <COUNT>"),
            command == "report"
        );
    }
    assert_mentions(&help("-h".into()), &Vec::from_iter(commands.split(' ')));
    assert_mentions(&help("plot --help".into()), &["--partition <", "report --help has --columns"]);
}

#[test]
fn a_command_that_does_not_exist_leads_to_the_one_that_was_meant() {
    for (typed, meant) in [
        ("history", "gpulogd runs"),
        ("graph", "gpulogd plot"),
        ("start", "nohup"),
        ("reprot", "'report'"),
    ] {
        let said = run(gpulogd().arg(typed)).expect_code(2).stderr;
        assert!(said.contains(meant) && !said.contains("stop"), "{said}");
    }
}

#[test]
fn without_a_scheduler_nothing_is_said_of_jobs_or_accounts() {
    for (mut scene, has_jobs) in [(sweep(), false), (Scene::of(&[TRAINING]), true)] {
        scene.add_xid(0, 120, 13).job = if has_jobs { "slurm:4242" } else { "" }.into();
        let site = scene.write();
        for (verb, flags) in [("report", "--command python"), ("events", "")] {
            let table = run(&mut site.command(verb, flags)).expect_code(0).stdout;
            assert_eq!(table.contains(" Job "), has_jobs, "{table}");
        }
        let sheets = |verb| {
            let done = run(&mut site.command(verb, "-o book.xlsx")).expect_code(0);
            assert!(!done.stderr.contains("account"), "{}", done.stderr);
            let book = fs::read(site.0.path().join("book.xlsx")).unwrap();
            fs::remove_file(site.0.path().join("book.xlsx")).unwrap();
            let names = String::from_utf8_lossy(&book).into_owned();
            (1..20)
                .filter(|number| names.contains(&format!("worksheets/sheet{number}.xml")))
                .count()
        };
        // Each has a summary. Then come users, any jobs and models; or the tables that have rows.
        assert_eq!([sheets("report"), sheets("export")], if has_jobs { [4, 4] } else { [3, 5] });
    }
    let machine = Machine::with_gpu(|gpu| gpu.processes.push(Process::new(41, 100)));
    machine.proc_root().add(&FakeProcess::new(41));
    let top = run(&mut machine.command(&["top", "--proc-root", "proc"])).expect_code(0).stdout;
    assert!(top.contains(" User ") && !top.contains("Job"), "{top}");
}

/// The researcher's guide. `$WORKER` stands in for the launcher and for the script.
const A_DAYS_WORK: &str = r#"set -e
    gpus=$(gpulogd free -n 2 --wait) && CUDA_VISIBLE_DEVICES=$gpus $WORKER ../torchrun
    for b in 8 16; do gpulogd time --label bs$b $WORKER ../bs$b; done
    gpulogd runs --format json > runs.json
    gpulogd explain --last > explained
    gpulogd plot --last > plotted
    gpulogd plot --run bs8,bs16 -o compare.svg
    gpulogd runs --gpus 3 --at "$(cat moment)" --format json > then.json"#;

#[test]
fn a_days_work_needs_no_path_no_job_number_and_no_wait_for_a_row() {
    let machine = Machine::with_gpus(4);
    let hold =
        |gpu, pid, mib| machine.change_gpu(gpu, |it| it.processes = vec![Process::new(pid, mib)]);
    let others = Workload::idle();
    (0..3).for_each(|gpu| hold(gpu, others.pid(), 500));
    let recorder = machine.record(&["--interval", "24h", "--poll", "50ms"]);
    let wait_for_event = |name: &str, pid: u32| {
        let is_its = |event: &Row| event.text("pid") == pid.to_string();
        recorder.wait_for(name, |logs| logs.events_named(name).into_iter().find(is_its));
    };
    // `time` has to see every process, and the others only this recorder.
    let gpulogd = format!(
        "gpulogd() {{ [ $1 = time ] && root=/proc || root={}; GPULOGD_PROC_ROOT=$root {} \"$@\"; }}\n",
        only(&machine, &[recorder.pid()]).display(),
        env!("CARGO_BIN_EXE_gpulogd"),
    );
    fs::create_dir(machine.path("project")).unwrap();
    let mut shell = through_shell(&(gpulogd + A_DAYS_WORK + "; exit"), &machine.command(&[]));
    shell.current_dir(machine.path("project")).env("WORKER", Worker::program()).env("TZ", "UTC");
    shell.env("GPULOGD_NVML_LIBRARY", machine.library()).env("TMPDIR", machine.path(""));
    let script = Running::start(&mut shell);

    script.wait_for_stderr("waiting");
    machine.change_gpu(2, |gpu| gpu.processes.clear());
    let launcher = Worker::find(&machine, "torchrun");
    let given = format!("CUDA_VISIBLE_DEVICES={},{}\0", machine.gpu(2).uuid, machine.gpu(3).uuid);
    assert_mentions(
        &fs::read_to_string(format!("/proc/{}/environ", launcher.pid)).unwrap(),
        &[&given],
    );
    launcher.order("fork 2");
    for (gpu, rank) in [2, 3].into_iter().zip(descendants(launcher.pid)) {
        hold(gpu, rank, 4096);
        wait_for_event("process_started", rank);
    }
    let moment = (Utc::now() + TimeDelta::seconds(1)).trunc_subsecs(0);
    machine.write("project/moment", moment.format("%A %T").to_string());
    wait_until("that moment", || Utc::now() > moment);
    (2..4).for_each(|gpu| machine.change_gpu(gpu, |it| it.processes.clear()));
    launcher.order("exit 0");
    for (name, mib) in [("bs8", 8192), ("bs16", 16_384)] {
        let worker = Worker::find(&machine, name);
        hold(2, worker.pid, mib);
        wait_for_event("process_started", worker.pid);
        machine.wait_for_calls("GetMemoryInfo", 40);
        machine.change_gpu(2, |gpu| gpu.processes.clear());
        worker.order("exit 0");
    }
    script.wait().expect_code(0);

    let read = |name: &str| fs::read_to_string(machine.path("project").join(name)).unwrap();
    let listed = |name: &str| {
        let json: Value = serde_json::from_str(&read(name)).unwrap();
        let mut runs = json["rows"].as_array().unwrap().clone();
        runs.retain(|run| run["command"].as_str().unwrap().contains("worker"));
        let figures = |run: &Value| {
            json!([run["name"], run["gpu_count"], run["peak_gpu_memory_mib"], run["running"]])
        };
        (Vec::from_iter(runs.iter().map(figures)), runs)
    };
    let expected = [
        json!([null, 2, 4096.0, 0]),
        json!(["bs8", 1, 8192.0, 0]),
        json!(["bs16", 1, 16_384.0, 0]),
    ];
    let (figures, runs) = listed("runs.json");
    assert_eq!(figures, expected);
    let ending = json!(kernel_gives_exits(&machine).then_some("completed"));
    assert_eq!([&runs[1]["ending"], &runs[2]["ending"]], [&ending; 2]);
    assert_eq!(listed("then.json").0, expected[..1]);
    assert_mentions(&read("explained"), &["bs16"]);
    assert_mentions(&read("plotted"), &["Run bs16", "peak 16.0 GiB"]);
    assert_mentions(&read("compare.svg"), &["bs8 8.0\u{a0}GiB, bs16 16.0\u{a0}GiB"]);
}

#[test]
fn a_question_about_runs_closes_a_row_only_if_a_process_has_come_or_gone() {
    let machine = Machine::with_gpus(1);
    let recorder = machine.record(&["--interval", "24h", "--poll", "50ms"]);
    let status = || run(gpulogd().arg("status").arg(machine.log_dir()));
    wait_until("a healthy status", || status().status.success());
    let runs = || {
        let json = run(gpulogd().args(["runs", "--format=json"]).arg(machine.log_dir())).json();
        (json["rows"][0]["running"].as_i64(), machine.logs().gpus.len())
    };
    let (_, rows) = runs();
    assert_eq!(runs(), (None, rows));
    let (shell, process) = Worker::under_a_shell(&machine, "train");
    machine.change_gpu(0, |gpu| gpu.processes.push(Process::new(process.pid, 100)));
    recorder.wait_for_event("process_started");
    assert_eq!([runs(), runs()], [(Some(1), rows + 1); 2]);
    machine.change_gpu(0, |gpu| gpu.processes.clear());
    process.order("exit 0");
    shell.wait();
    assert_eq!(runs(), (Some(0), rows + 2));
    assert_unbroken(&recorder.stop().gpus);
}

#[test]
fn a_run_that_is_shorter_than_a_row_has_the_utilization_of_its_own_time() {
    // The row's mean. Then each run's seconds on the GPU, its share of them, the driver's figure
    // for it, and what is listed.
    type Run = (f64, f64, Option<f64>, f64);
    let cases: [(f64, &[Run]); 5] = [
        // Alone, with a figure of its own that is rough or missing.
        (4.5, &[(3.0, 3.0, Some(49.0), 90.0)]),
        (4.5, &[(3.0, 3.0, None, 90.0)]),
        // One after the other, and side by side.
        (48.0, &[(20.0, 20.0, Some(48.0), 48.0), (20.0, 20.0, Some(96.0), 96.0)]),
        (40.0, &[(30.0, 15.0, Some(20.0), 80.0), (30.0, 15.0, Some(60.0), 80.0)]),
        // The GPU reads the same without it.
        (40.0, &[(30.0, 30.0, Some(40.0), 40.0)]),
    ];
    for (row_pct, runs) in cases {
        let program = |(user, pid)| Program { user, pid, job: 0, minutes: 10..11, ..TRAINING };
        let mut scene = Scene::of(&[("ada", 1), ("ben", 2)].map(program)[..runs.len()]);
        scene.change_gpu(0, 10..11, |row| row.gpu_util_pct = Some(row_pct));
        for (row, &(seconds, share_s, own_pct, _)) in scene.rows.processes.iter_mut().zip(runs) {
            (row.running, row.duration_s, row.gpu_time_s) = (Some(0), Some(seconds), Some(share_s));
            (row.sm_util_pct, row.device_util_pct) = (own_pct, Some(row_pct));
        }
        let listed = run(&mut scene.write().command("runs", "--format json")).json();
        for (position, (.., expected)) in runs.iter().enumerate() {
            assert_eq!(listed["rows"][position]["mean_util_pct"], *expected, "{listed:#}");
        }
    }
}
