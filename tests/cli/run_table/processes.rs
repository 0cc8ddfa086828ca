//! Runs of real processes, which no cgroup holds together.

use super::*;

/// From the second line of `times`: `0m1.234s 0m0.056s`.
fn children_cpu_s(times: &str) -> f64 {
    let seconds =
        |word: &str| word.trim_start_matches("0m").trim_end_matches('s').parse::<f64>().unwrap();
    times.lines().nth(1).unwrap().split(' ').map(seconds).sum()
}

/// Linux does from 6.15, and an older one may have been taught to.
pub fn kernel_gives_exits(machine: &Machine) -> bool {
    let doctor = run(&mut machine.command(&["doctor", "--json"])).expect_code(0).stdout;
    let doctor: serde_json::Value = serde_json::from_str(&doctor).unwrap();
    let release = fs::read_to_string("/proc/sys/kernel/osrelease").unwrap();
    let version: Vec<u32> = release.split(['.', '-']).map_while(|it| it.parse().ok()).collect();
    version >= vec![6, 15] || doctor["host_stats"]["exit_status"] == true
}

/// Waits for a worker, puts it on the GPU beside `others`, has it work, and gives its run's ID.
fn at_work<'a>(
    machine: &'a Machine,
    recorder: &Recorder,
    name: &'a str,
    others: &[u32],
) -> (Worker<'a>, String) {
    let worker = Worker::find(machine, name);
    worker.order("burn 600");
    put_on_gpu(machine, 0, &[others, &[worker.pid]].concat());
    let row =
        next_run(recorder, |row| has_pid(row, worker.pid) && row.number("cpu_time_s").is_some());
    (worker, row.text("run_id").to_owned())
}

fn in_bash(machine: &Machine, script: &str) -> Running {
    let script = script.replace("worker", Worker::program());
    Running::start(
        std::process::Command::new("bash").args(["-c", &script]).current_dir(machine.path("")),
    )
}

#[test]
fn runs_of_one_shell_do_not_get_each_others_cpu_time() {
    let machine = Machine::with_gpus(1);
    let recorder = machine.record(&["--poll", "500ms", "--interval", "500ms"]);
    let _shell = in_bash(&machine, "(worker a & worker b & wait; exec worker c); true");
    let (a, of_a) = at_work(&machine, &recorder, "a", &[]);
    let (b, of_b) = at_work(&machine, &recorder, "b", &[a.pid]);
    recorder.wait_for_intervals(2);
    [a, b].iter().for_each(|worker| worker.order("exit 0"));
    let together = [of_a, of_b].map(|id| rows_once_ended(&recorder, &id));
    // The shell has become this one, and keeps the CPU time of its children.
    let (c, of_c) = at_work(&machine, &recorder, "c", &[]);
    c.order("exit 0");
    let last = rows_once_ended(&recorder, &of_c);
    assert!(last[0].text("run_start") > together[1][0].text("timestamp"), "{last:#?}");
    for rows in together.iter().chain([&last]) {
        assert!((0.5..1.15).contains(&total(rows, "cpu_time_s")), "{rows:#?}");
    }
}

#[test]
fn the_cpu_time_of_a_run_that_another_started_through_a_shell_counts_once() {
    let machine = Machine::with_gpus(1);
    let recorder = machine.record(&["--poll", "500ms", "--interval", "500ms"]);
    // The second shell stays, with the CPU time of the child that it has waited for.
    let script = "(bash -c 'worker inner; exec worker rest' & exec worker outer); true";
    let _shell = in_bash(&machine, script);
    let (outer, of_outer) = at_work(&machine, &recorder, "outer", &[]);
    // Until it opens a GPU, it is one of the outer run's workers.
    let inner = Worker::find(&machine, "inner");
    inner.order("burn 600");
    recorder.wait_for("its start-up", |logs| {
        (total(&rows_of(logs, &of_outer), "cpu_time_s") > 1.1).then_some(())
    });
    put_on_gpu(&machine, 0, &[outer.pid, inner.pid]);
    let is_measured = |row: &Row| has_pid(row, inner.pid) && row.number("cpu_time_s").is_some();
    let of_inner = next_run(&recorder, is_measured).text("run_id").to_owned();
    assert_ne!(of_inner, of_outer);
    inner.order("burn 600");
    recorder.wait_for_intervals(2);
    inner.order("exit 0");
    let rest = Worker::find(&machine, "rest");
    let inner_rows = rows_once_ended(&recorder, &of_inner);
    [rest, outer].iter().for_each(|worker| worker.order("exit 0"));
    let outer_rows = rows_once_ended(&recorder, &of_outer);
    assert!((0.5..1.1).contains(&total(&inner_rows, "cpu_time_s")), "{inner_rows:#?}");
    assert!((1.1..1.7).contains(&total(&outer_rows, "cpu_time_s")), "{outer_rows:#?}");
}

#[test]
fn the_ram_of_a_rank_stays_when_its_workers_end() {
    let machine = Machine::with_gpus(1);
    let (_shell, launcher) = Worker::under_a_shell(&machine, "launcher");
    launcher.order("rank 2");
    let ranks = ["launcher-0", "launcher-1"].map(|name| Worker::find(&machine, name));
    ranks.iter().for_each(|rank| ["hold 60", "fork 3"].into_iter().for_each(|it| rank.order(it)));
    put_on_gpu(&machine, 0, &[ranks[0].pid, ranks[1].pid]);
    let recorder = machine.record(&[]);
    let seen = next_run(&recorder, |row| row.is("process_count", 9) && row.is("ram_source", "pss"));
    ranks.iter().for_each(|rank| ["unfork 3", "fork 2"].into_iter().for_each(|it| rank.order(it)));
    next_run(&recorder, |row| row.is("process_count", 7));
    for row in
        recorder.stop().runs.iter().filter(|it| it.text("timestamp") > seen.text("timestamp"))
    {
        assert!(row.number("ram_mib").is_none_or(|mib| mib > 110.0), "{row:?}");
    }
}

#[test]
fn a_launcher_that_leaves_its_rank_behind_has_not_completed_the_run() {
    let machine = Machine::with_gpus(1);
    let recorder = machine.record(&[]);
    let (_shell, launcher) = Worker::under_a_shell(&machine, "launcher");
    launcher.order("rank 1");
    let (rank, run_id) = at_work(&machine, &recorder, "launcher-0", &[]);
    launcher.order("exit 0");
    next_run(&recorder, |row| row.is("process_count", 1));
    rank.order("die 9");
    put_on_gpu(&machine, 0, &[]);
    rows_once_ended(&recorder, &run_id).last().unwrap().expect_empty(&["ending", "exit_code"]);
}

#[test]
fn a_launcher_with_eight_ranks_and_their_workers_is_one_run_with_all_their_cpu_and_ram() {
    let machine = Machine::with_gpus(8);
    let recorder = machine.record(&[]);
    let (shell, launcher) = Worker::under_a_shell(&machine, "launcher");
    launcher.order("rank 8");
    let names: Vec<_> = (0..8).map(|rank| format!("launcher-{rank}")).collect();
    let ranks: Vec<_> = names.iter().map(|name| Worker::find(&machine, name)).collect();
    for (gpu, rank) in ranks.iter().enumerate() {
        // The forks share the rank's pages, which count once.
        ["hold 30", "fork 3", "burn 100"].into_iter().for_each(|order| rank.order(order));
        put_on_gpu(&machine, gpu, &[rank.pid]);
    }
    let is_whole =
        |row: &Row| ranks.iter().all(|rank| has_pid(row, rank.pid)) && row.is("process_count", 33);
    let row = next_run(&recorder, |row| is_whole(row) && row.is("ram_source", "pss"));
    assert_near(row.known("ram_mib"), 240.0, 24.0);
    let run_id = row.text("run_id");
    assert!(
        run_id.starts_with("run:") && run_id.contains(&format!("-{}-", launcher.pid)),
        "{row:?}"
    );
    assert!(row.text("command").ends_with(" launcher"), "{row:?}");

    // What they take just before they end is seen by no census.
    ranks
        .iter()
        .for_each(|rank| ["burn 100", "exit 0"].into_iter().for_each(|order| rank.order(order)));
    ["wait 8", "burn 100", "exit 0"].into_iter().for_each(|order| launcher.order(order));
    let truth = children_cpu_s(&shell.wait().stdout);
    let rows = rows_once_ended(&recorder, run_id);
    assert_near(total(&rows, "cpu_time_s"), truth, truth * 0.05);
    assert_eq!(recorder.stop().runs.len(), rows.len(), "there is no other run");
    let (last, earlier) = rows.split_last().unwrap();
    assert!(last.is("running", 0) && earlier.iter().all(|row| row.is("ending", "")), "{rows:#?}");
}

#[test]
fn each_way_to_end_is_told_apart_or_else_unknown() {
    let machine = Machine::with_gpus(1);
    let (recorder, is_told) = (machine.record(&[]), kernel_gives_exits(&machine));
    for (order, ending, exit_code) in [
        ("exit 0", "completed", "0"),
        ("exit 3", "failed", "3"),
        ("die 11", "signal", "139"),
        ("die 9", "signal", "137"),
    ] {
        let name = order.replace(' ', "");
        let (_shell, worker) = Worker::under_a_shell(&machine, &name);
        put_on_gpu(&machine, 0, &[worker.pid]);
        let row = next_run(&recorder, |row| has_pid(row, worker.pid));
        worker.order(order);
        let last = rows_once_ended(&recorder, row.text("run_id")).pop().unwrap();
        let (ending, exit_code) = if is_told { (ending, exit_code) } else { ("", "") };
        last.expect(&[("running", "0"), ("ending", ending), ("exit_code", exit_code)]);
    }
    let events = recorder.stop().events_named("run_ended");
    assert_eq!(events.len(), 4);
    let ending = if is_told { "failed (exit status 3)" } else { "its ending is unknown" };
    assert_mentions(events[1].text("message"), &[ending, "peak RAM", "peak GPU memory 100 MiB"]);
}

#[test]
fn a_run_keeps_its_identity_when_it_is_orphaned_and_the_recorder_restarts_and_counts_nothing_twice()
{
    let machine = Machine::with_gpus(1);
    let recorder = machine.record(&[]);
    let (shell, launcher) = Worker::under_a_shell(&machine, "launcher");
    launcher.order("rank 1");
    let rank = Worker::find(&machine, "launcher-0");
    rank.order("burn 1000");
    put_on_gpu(&machine, 0, &[rank.pid]);
    let first = next_run(&recorder, |row| row.number("cpu_time_s").is_some());
    shell.signal(Signal::KILL);
    shell.wait();
    let before = recorder.stop().runs;
    assert!(total(&before, "cpu_time_s") >= 0.95, "{before:#?}");

    let recorder = machine.record(&[]);
    next_run(&recorder, |row| row.number("cpu_time_s").is_some());
    let all = recorder.stop().runs;
    assert!(
        all.iter()
            .all(|row| ["run_id", "run_start"].iter().all(|key| row.is(key, first.text(key)))),
        "{all:#?}"
    );
    assert!(total(&all[before.len()..], "cpu_time_s") < 0.9, "{all:#?}");
}

#[test]
fn the_kernel_log_tells_of_a_killed_worker_that_never_opened_a_gpu() {
    let machine = Machine::with_gpus(1);
    let recorder = machine.record(&[]);
    let (_shell, train) = Worker::under_a_shell(&machine, "train");
    train.order("rank 1");
    let loader = Worker::find(&machine, "train-0");
    put_on_gpu(&machine, 0, &[train.pid]);
    let row = next_run(&recorder, |row| row.is("process_count", 2));
    for pid in [5_000_001, loader.pid] {
        machine.log_to_kernel(&format!(
            "3,9,9,-;Out of memory: Killed process {pid} (pt_data) total-vm:1kB"
        ));
    }
    let event = recorder.wait_for_event("oom_kill");
    event.expect(&[
        ("severity", "warning"),
        ("pid", &loader.pid.to_string()),
        ("code", "0"),
        ("user", row.text("user")),
    ]);
    assert_mentions(
        event.text("message"),
        &["pt_data", row.text("run_id"), "the whole host ran out"],
    );
    loader.order("die 9");
    train.order("exit 1");
    let rows = rows_once_ended(&recorder, row.text("run_id"));
    assert_eq!(total(&rows, "oom_kill_count"), 1.0);
    rows.last().unwrap().expect(&[("ending", "oom_kill")]);
    let status = run(gpulogd().arg("status").arg(machine.log_dir()).args(["--host", HOST])).stdout;
    assert!(status.contains("oom_kill") && !status.contains("pt_data"), "{status}");
}

#[test]
fn top_shows_each_runs_cpu_and_ram_and_the_machines() {
    let machine = Machine::with_gpus(1);
    let (_shell, train) = Worker::under_a_shell(&machine, "train");
    train.order("hold 50");
    put_on_gpu(&machine, 0, &[train.pid]);
    // A loaded machine may not have read them in time for one look.
    let top = wait_for("the run's figures", || {
        let json = run(&mut machine.command(&["top", "--json"])).expect_code(0).stdout;
        let top: serde_json::Value = serde_json::from_str(&json).unwrap();
        let is_whole = top["gpus"][0]["processes"][0]["run_cpu_pct"].is_number()
            && top["cpu_util_pct"].is_number();
        is_whole.then_some(top)
    });
    assert_near(top["gpus"][0]["processes"][0]["run_ram_mib"].as_f64().unwrap(), 50.0, 5.0);
    assert!(top["ram_used_mib"].as_f64() < top["ram_total_mib"].as_f64(), "{top}");
    let text = run(&mut machine.command(&["top", "--demo", "--once"])).expect_code(0).stdout;
    assert_mentions(text.lines().next().unwrap(), &["CPU ", " of 256 GiB"]);
}

#[test]
fn with_host_stats_off_there_is_neither_table() {
    let (machine, workload) = (Machine::with_gpus(1), Workload::idle());
    put_on_gpu(&machine, 0, &[workload.pid()]);
    let logs = machine.record_rows(3, &["--host-stats", "off"]);
    assert!(logs.runs.is_empty() && logs.hosts.is_empty() && !logs.processes.is_empty());
}
