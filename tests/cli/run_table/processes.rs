//! Runs of real processes, which no cgroup holds together.

use super::*;

/// From the second line of `times`: `0m1.234s 0m0.056s`.
fn children_cpu_s(times: &str) -> f64 {
    let seconds =
        |word: &str| word.trim_start_matches("0m").trim_end_matches('s').parse::<f64>().unwrap();
    times.lines().nth(1).unwrap().split(' ').map(seconds).sum()
}

pub fn kernel_gives_exits(machine: &Machine) -> bool {
    let doctor = run(&mut machine.command(&["doctor", "--json"])).expect_code(0).stdout;
    serde_json::from_str::<serde_json::Value>(&doctor).unwrap()["host_stats"]["exit_status"] == true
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
