//! `--on-event`, with real programs.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use nvml_sim::Process;
use serde_json::Value;

use crate::support::*;

/// A name that a shell would split and expand.
const HOOK: &str = "./a hook; $HOME";

fn write_hook(machine: &Machine, script: &str) {
    let path = machine.write(HOOK, format!("#!/bin/sh\n{script}\n"));
    fs::set_permissions(path, fs::Permissions::from_mode(0o755)).unwrap();
}

fn lines(machine: &Machine, name: &str) -> Vec<String> {
    let text = fs::read_to_string(machine.path(name)).unwrap_or_default();
    text.split_inclusive('\n').filter_map(|line| line.strip_suffix('\n')).map(Into::into).collect()
}

fn received(machine: &Machine) -> Vec<Value> {
    lines(machine, "received").iter().map(|line| serde_json::from_str(line).unwrap()).collect()
}

#[test]
fn a_warning_comes_as_one_line_of_json_and_no_argument() {
    let machine = Machine::with_gpus(2);
    write_hook(&machine, "echo $# >>arguments; cat >>received");
    let recorder = machine.record(&["--on-event", HOOK]);
    machine.change_gpu(1, |gpu| gpu.xids.push(48));
    let is_xid = |event: &Value| event["event"] == "xid";
    let event = wait_for("the Xid", || received(&machine).into_iter().find(is_xid));
    let logged = recorder.wait_for_event("xid");
    recorder.stop();

    assert_eq!((&event["code"], &event["gpu_index"]), (&48.into(), &1.into()));
    assert_eq!(event["pid"], Value::Null);
    assert_eq!(event.as_object().unwrap().len(), logged.columns().count());
    for column in ["timestamp", "host", "severity", "gpu_uuid", "message"] {
        assert_eq!(event[column], logged.text(column));
    }
    assert!(received(&machine).iter().all(|event| event["severity"] != "info"));
    assert!(lines(&machine, "arguments").iter().all(|count| count == "0"));
}

#[test]
fn runs_do_not_overlap_and_keep_the_order_of_the_events() {
    let machine = Machine::with_gpus(4);
    write_hook(&machine, "mkdir running && cat >>received && sleep 0.05 && rmdir running");
    let recorder = machine.record(&["--on-event", HOOK, "--on-event-severity", "info"]);
    wait_until("five events", || received(&machine).len() >= 5);
    let logs = recorder.logs();
    assert!(logs.events_named("hook_failed").is_empty(), "{:#?}", logs.events);
    for (event, logged) in received(&machine).iter().zip(&logs.events) {
        assert_eq!(event["message"], logged.text("message"));
    }
}

#[test]
fn a_failure_is_logged_and_never_sent_to_the_program() {
    let machine = Machine::with_gpus(1);
    write_hook(&machine, "cat >>received; exit 3");
    let recorder = machine.record(&["--on-event", HOOK]);
    machine.change_gpu(0, |gpu| gpu.xids.push(48));
    assert_mentions(recorder.wait_for_event("hook_failed").text("message"), &["xid", "3"]);
    machine.change_gpu(0, |gpu| gpu.xids.push(64));
    wait_until("the next event", || received(&machine).iter().any(|event| event["code"] == 64));
    assert!(received(&machine).iter().all(|event| event["event"] != "hook_failed"));
}

#[test]
fn a_missing_program_is_told_of_before_any_event_needs_it() {
    for program in ["./absent", "absent --with arguments"] {
        let machine = Machine::with_gpus(1);
        let event = machine.record(&["--on-event", program]).wait_for_event("hook_failed");
        assert_mentions(event.text("message"), &[program, "without arguments"]);
    }
}

#[test]
fn one_that_hangs_is_ended_and_holds_up_neither_rows_nor_the_stop() {
    let machine = Machine::with_gpus(1);
    write_hook(&machine, "sleep 1000 & echo $! >>children; wait");
    let recorder = machine.record(&["--on-event", HOOK, "--on-event-severity", "info"]);
    let processes = (5_000_000..5_000_300).map(|pid| Process::new(pid, 1));
    machine.change_gpu(0, |gpu| gpu.processes = processes.collect());
    for words in ["fell behind", "was ended"] {
        recorder.wait_for(words, |logs| {
            logs.events_named("hook_failed")
                .into_iter()
                .find(|it| it.text("message").contains(words))
        });
    }
    wait_until("the next run", || lines(&machine, "children").len() >= 2);
    let logs = recorder.stop();
    assert_unbroken(&logs.gpus);
    assert_mentions(logs.events_named("hook_failed").last().unwrap().text("message"), &["stop"]);
    for child in lines(&machine, "children") {
        wait_until("its child to end", || !is_alive(child.parse().unwrap()));
    }
}

#[test]
fn a_reload_turns_it_on() {
    let machine = Machine::with_gpus(1);
    write_hook(&machine, "cat >>received");
    machine.write("a.toml", "interval = 0.1");
    let recorder = machine.record(&["--config", "a.toml"]);
    machine.write("a.toml", format!("on_event = \"{HOOK}\"\non_event_severity = \"info\""));
    recorder.signal(Signal::HUP);
    wait_until("the reload", || received(&machine).iter().any(|it| it["event"] == "reloaded"));
}

#[test]
fn an_error_goes_before_the_events_that_wait_even_if_they_fill_the_queue() {
    for waiting in [20, 300] {
        let machine = Machine::with_gpus(1);
        write_hook(&machine, "cat >>received; until [ -e go ]; do sleep 0.02; done");
        let recorder = machine.record(&["--on-event", HOOK, "--on-event-severity", "info"]);
        let processes = (0..waiting).map(|number| Process::new(5_000_000 + number, 1));
        machine.change_gpu(0, |gpu| gpu.processes = processes.collect());
        recorder.next_process_row(|_| true);
        machine.change_gpu(0, |gpu| gpu.xids.push(48));
        recorder.wait_for_event("xid");
        let begun = received(&machine).len();
        machine.write("go", "");
        let place =
            wait_for("the Xid", || received(&machine).iter().position(|it| it["code"] == 48));
        assert!(place <= begun + 1, "{place} events came first");
    }
}

/// One stays in the program's group, one has a group of its own, and one a session of its own.
const START_CHILDREN: &str = "for how in env 'timeout 100' setsid; do
    $how sh -c 'echo $$ >>children; exec sleep 100' &
done
until [ \"$(cat children | wc -l)\" -ge 3 ]; do sleep 0.02; done";

#[test]
fn its_children_end_with_it_and_with_a_recorder_that_is_killed() {
    for ending in ["exit 0", "exit 1", "wait"] {
        let machine = Machine::with_gpus(1);
        write_hook(&machine, &format!("{START_CHILDREN}\n{ending}"));
        let recorder = machine.record(&["--on-event", HOOK, "--on-event-severity", "error"]);
        machine.change_gpu(0, |gpu| gpu.xids.push(48));
        wait_until("its children", || lines(&machine, "children").len() >= 3);
        if ending == "wait" {
            recorder.signal(Signal::KILL);
        }
        for child in lines(&machine, "children") {
            wait_until("its child to end", || !is_alive(child.parse().unwrap()));
        }
    }
}
