//! What someone with no scheduler, and no wish to read the manual, meets.

use std::fs;
use std::os::unix::fs::symlink;
use std::process::Command;

use nvml_sim::Process;

use crate::choosing::sweep;
use crate::explain::scene::{Scene, TRAINING};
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
    let first = machine.record(&["--host", "twice"]);
    let second = machine.start_recorder(&["--host", "twice", "--log-dir", "other"]);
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
