//! Which processes count.

use std::process::Command;

use super::*;

fn start_worker<'a>(machine: &'a Machine, name: &'a str) -> (Running, Worker<'a>) {
    let mut command = Command::new(Worker::program());
    let running = Running::start(command.arg(name).current_dir(machine.path("")));
    (running, Worker::find(machine, name))
}

#[test]
fn an_orphan_is_followed_and_reaped() {
    let machine = Machine::with_gpus(1);
    let time = time_script(&machine, &[], "(setsid $WORKER orphan &); exec $WORKER root");
    let [orphan, root] = ["orphan", "root"].map(|name| Worker::find(&machine, name));
    hold_on_gpu(&machine, 0, &[(orphan.pid, 400)]);
    orphan.order("exit 0");
    wait_until("the orphan to be reaped", || !descendants(time.pid()).contains(&orphan.pid));
    let probes: Vec<_> = descendants(time.pid()).into_iter().filter(|&it| it != root.pid).collect();
    root.order("exit 0");
    let report = time.wait().json();
    assert_eq!(process(&report, orphan.pid)["peak_gpu_memory_mib"], 400.0);
    assert_eq!(probes.len(), 1);
    assert!(!pids(&report).contains(&probes[0]), "the probe was counted");
    wait_until("the probe to end", || !is_alive(probes[0]));
}

#[test]
fn a_keyword_adds_a_server_but_not_its_earlier_peak() {
    let machine = Machine::with_gpus(1);
    let [early, late] = ["early", "late"].map(|name| format!("{name}-{}", fastrand::u64(..)));
    let (_server, server) = start_worker(&machine, &early);
    let (_bystander, bystander) = start_worker(&machine, "bystander");
    server.order("spike 80");
    let time = time_script(&machine, &["-w", &early, "--keyword", &late], "exec $WORKER a");
    let root = Worker::find(&machine, "a");
    let (_latecomer, latecomer) = start_worker(&machine, &late);
    server.order("hold 30");
    hold_on_gpu(&machine, 0, &[(server.pid, 1000), (bystander.pid, 50), (latecomer.pid, 7)]);
    machine.wait_for_calls("GetMemoryInfo", 20);
    root.order("exit 0");
    let report = time.wait().json();
    assert_eq!(pids(&report).len(), 3, "{report:#}");
    assert_eq!(pids(&report)[0], root.pid);
    assert_eq!(report["peak_gpu_memory_mib"], 1007.0);
    assert_eq!(report["cpu_peak_source"], "sampled");
    assert_near(number(&process(&report, server.pid)["peak_cpu_memory_mib"]), 32.0, 4.0);
}

#[test]
fn a_keyword_follows_the_servers_children_whenever_they_started() {
    let machine = Machine::with_gpus(1);
    let word = format!("serve-{}", fastrand::u64(..));
    let mut server = Command::new("sh");
    server.args(["-c", "$0 early; $0 late; true", Worker::program(), &word]);
    let _server = Running::start(server.current_dir(machine.path("")));
    let early = Worker::find(&machine, "early");
    let time = time_script(&machine, &["-w", &word], "exec $WORKER a");
    let root = Worker::find(&machine, "a");
    hold_on_gpu(&machine, 0, &[(early.pid, 40_000)]);
    machine.wait_for_calls("GetMemoryInfo", 20);
    early.order("exit 0");
    let late = Worker::find(&machine, "late");
    hold_on_gpu(&machine, 0, &[(late.pid, 700)]);
    root.order("exit 0");
    let report = time.wait().expect_code(0).json();
    assert_eq!(report["peak_gpu_memory_mib"], 40_000.0);
    assert_eq!(process(&report, late.pid)["peak_gpu_memory_mib"], 700.0);
    assert_eq!(process(&report, early.pid)["command"], format!("{} early", Worker::program()));
}

#[test]
fn work_by_a_newcomer_that_is_no_descendant_is_unknown_rather_than_nothing() {
    // Whether it was on the GPU before the run, whether the run itself is, and the run's peak.
    for (is_earlier, is_run_listed, peak) in
        [(false, false, None), (true, false, Some(0.0)), (false, true, Some(5.0))]
    {
        let mut outsider_pid = 0;
        let mut measure = || {
            let machine = Machine::with_gpus(1);
            let (_outsider, outsider) = start_worker(&machine, "outsider");
            let mut held = vec![(outsider.pid, 45_000)];
            if is_earlier {
                machine.change_gpu(0, |gpu| gpu.processes.push(Process::new(outsider.pid, 45_000)));
            }
            let time = time_script(&machine, &[], "exec $WORKER a");
            let root = Worker::find(&machine, "a");
            machine.wait_for_poll();
            if is_run_listed {
                held.push((root.pid, 5));
            }
            hold_on_gpu(&machine, 0, &held);
            root.order("exit 0");
            outsider_pid = outsider.pid;
            time.wait().expect_code(0)
        };
        let done =
            if peak.is_some() { until_known("/peak_gpu_memory_mib", measure) } else { measure() };
        let report = done.json();
        assert_eq!(report["peak_gpu_memory_mib"].as_f64(), peak, "{report:#}");
        assert_eq!(done.stderr.contains("-w"), !is_earlier, "{}", done.stderr);
        assert_eq!(done.stderr.contains("may be too low"), is_run_listed, "{}", done.stderr);
        if peak.is_none() {
            assert!(report["energy_j"].is_null() && report["gpu_time_s"].is_null(), "{report:#}");
            let pid = format!("worker (PID {outsider_pid})");
            assert_mentions(&done.stderr, &["warning", &pid, "45000 MiB", "-w worker"]);
        }
    }
}

#[test]
fn a_server_that_grows_much_during_the_run_is_a_newcomer() {
    // What the server grows to, what the run holds, its peak, and whether the server is named.
    for (grown, own, peak, is_named) in [
        (45_000, None, None, true),
        (900, None, Some(0.0), false),
        (45_000, Some(500), Some(500.0), true),
        (45_000, Some(20_000), Some(20_000.0), false),
    ] {
        let mut server_pid = 0;
        let mut measure = || {
            let machine = Machine::with_gpus(1);
            let (_server, server) = start_worker(&machine, "server");
            machine.change_gpu(0, |gpu| gpu.processes.push(Process::new(server.pid, 500)));
            let time = time_script(&machine, &[], "exec $WORKER a");
            let root = Worker::find(&machine, "a");
            machine.wait_for_poll();
            let mut held = vec![(server.pid, grown)];
            held.extend(own.map(|mib| (root.pid, mib)));
            hold_on_gpu(&machine, 0, &held);
            root.order("exit 0");
            server_pid = server.pid;
            time.wait().expect_code(0)
        };
        let done =
            if peak.is_some() { until_known("/peak_gpu_memory_mib", measure) } else { measure() };
        assert_eq!(done.json()["peak_gpu_memory_mib"].as_f64(), peak, "{}", done.stderr);
        let named = format!("(PID {server_pid}), which is no descendant, took 44500 MiB");
        assert_eq!(done.stderr.contains(&named), is_named, "{}", done.stderr);
    }
}

#[test]
fn the_suggested_keyword_is_never_the_name_of_an_interpreter() {
    for (arguments, word) in
        [(["-u", "/srv/fit.py"], "fit.py"), (["-m", "my.api"], "my.api"), (["-c", "x"], "WORD")]
    {
        let machine = Machine::with_gpus(1);
        std::os::unix::fs::symlink("/bin/sh", machine.path("python3")).unwrap();
        let mut python = Command::new(machine.path("python3"));
        python.args(["-c", "$0 python; true", Worker::program()]).args(arguments);
        let python = Running::start(python.current_dir(machine.path("")));
        let child = Worker::find(&machine, "python");
        let time = time_script(&machine, &[], "exec $WORKER a");
        let root = Worker::find(&machine, "a");
        machine.wait_for_poll();
        hold_on_gpu(&machine, 0, &[(python.pid(), 45_000)]);
        root.order("exit 0");
        let stderr = time.wait().expect_code(0).stderr;
        assert_mentions(&stderr, &["python3 (PID", "--pid", &format!("-w {word}\n")]);
        child.order("exit 0");
    }
}

#[test]
fn several_pids_are_followed_until_the_last_has_ended() {
    let machine = Machine::with_gpus(1);
    let [(first, a), (_second, b)] = ["a", "b"].map(|name| start_worker(&machine, name));
    let [a_pid, b_pid] = [a.pid, b.pid].map(|pid| pid.to_string());
    let flags = ["time", "--json", "--pid", &a_pid, "--pid", &b_pid, "--pid", &a_pid];
    let time = Running::start(&mut machine.command(&flags));
    time.wait_for_stderr("measuring processes");
    hold_on_gpu(&machine, 0, &[(a.pid, 100), (b.pid, 200)]);
    a.order("exit 0");
    first.wait();
    hold_on_gpu(&machine, 0, &[(b.pid, 250)]);
    b.order("exit 0");
    let report = time.wait().expect_code(0).json();
    assert_eq!(pids(&report), [a.pid, b.pid]);
    assert_eq!(report["command"], format!("{} a", Worker::program()));
    assert_eq!(report["peak_gpu_memory_mib"], 300.0);
    assert_eq!(process(&report, b.pid)["peak_gpu_memory_mib"], 250.0);
}

#[test]
fn a_keyword_matches_neither_gpulogd_nor_the_shell_that_runs_it() {
    let machine = Machine::with_gpus(1);
    let word = format!("word-{}", fastrand::u64(..));
    let mut command = machine.command(&["time", "--json", "-w", &word, "-w", "gpulogd-probe"]);
    command.args([Worker::program(), "a"]);
    let time = Running::start(&mut through_shell("{ \"$@\"; exit; }", &command));
    let worker = Worker::find(&machine, "a");
    machine.wait_for_poll();
    worker.order("exit 0");
    let done = time.wait();
    assert_eq!(pids(&done.json()), [worker.pid]);
    assert_mentions(&done.stderr, &["no process matched"]);
}

#[test]
fn a_running_process_is_followed_with_its_descendants_until_it_ends() {
    let machine = Machine::with_gpus(1);
    let mut shell = Command::new("sh");
    shell.args(["-c", "$0 a; true", Worker::program()]).current_dir(machine.path(""));
    let shell = Running::start(&mut shell);
    let worker = Worker::find(&machine, "a");
    let pid = shell.pid().to_string();
    let time = Running::start(&mut machine.command(&["time", "--json", "--pid", &pid]));
    time.wait_for_stderr("measuring process");
    worker.order("spike 50");
    hold_on_gpu(&machine, 0, &[(worker.pid, 256)]);
    worker.order("exit 0");
    let report = time.wait().expect_code(0).json();
    assert_eq!(pids(&report), [shell.pid(), worker.pid]);
    assert_eq!(report["peak_gpu_memory_mib"], 256.0);
    assert_near(number(&report["processes"][1]["peak_cpu_memory_mib"]), 52.0, 4.0);
    assert!(report["exit_code"].is_null());
}

#[test]
fn a_signal_ends_the_measuring_and_never_reaches_the_process() {
    for signal in [Signal::INT, Signal::TERM] {
        let machine = Machine::with_gpus(1);
        let (running, worker) = start_worker(&machine, "a");
        let pid = worker.pid.to_string();
        let time = Running::start(&mut machine.command(&["time", "--json", "--pid", &pid]));
        time.wait_for_stderr("measuring process");
        time.signal(signal);
        assert_eq!(pids(&time.wait().expect_code(0).json()), [worker.pid]);
        worker.order("exit 0");
        assert_eq!(running.wait().expect_code(0).stdout, "");
    }
}

#[test]
fn a_pid_that_does_not_exist_is_refused() {
    let refused = run(&mut Machine::with_gpus(1).command(&["time", "--pid", "4999999"]));
    assert_mentions(&refused.expect_code(2).stderr, &["4999999", "--pid", "no such process"]);
}

#[test]
fn a_process_that_takes_on_the_keyword_is_followed_once_it_is_on_a_gpu() {
    let machine = Machine::with_gpus(1);
    let word = format!("turned-{}", fastrand::u64(..));
    // As a container's first process does, it is older than the program that it becomes.
    let mut waiting = Command::new("sh");
    waiting.args(["-c", "$0 gate; exec $0 $NAME", Worker::program()]).env("NAME", &word);
    let _waiting = Running::start(waiting.current_dir(machine.path("")));
    let gate = Worker::find(&machine, "gate");
    let time = time_script(&machine, &["-w", &word], "exec $WORKER a");
    let root = Worker::find(&machine, "a");
    machine.wait_for_poll();
    gate.order("exit 0");
    let newcomer = Worker::find(&machine, &word);
    hold_on_gpu(&machine, 0, &[(newcomer.pid, 5000)]);
    machine.wait_for_calls("GetMemoryInfo", 15);
    hold_on_gpu(&machine, 0, &[]);
    root.order("exit 0");
    assert_eq!(time.wait().expect_code(0).json()["peak_gpu_memory_mib"], 5000.0);
}
