//! Trees that recorders write, with their lock files.

use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;

use nvml_sim::{Effect, Instance, Process, code};
use serde_json::json;

use super::*;
use crate::top::terminal::Terminal;

/// A user of no group.
const STRANGER: u32 = 3_777_777;

/// The first JSON of the command that `matches`.
#[track_caller]
fn wait_for_json(command: &mut Command, matches: impl Fn(&Value) -> bool) -> Value {
    let last = std::cell::RefCell::new(String::new());
    let check = || {
        let outcome = run(command);
        last.replace(format!("{outcome:?}"));
        serde_json::from_str(&outcome.stdout).ok().filter(&matches)
    };
    wait_or_explain("an answer", check, || last.take())
}

/// GPU 0 is busy, 1 is held idle and 2 is free.
fn machine() -> Machine {
    let machine = Machine::with_gpus(3).sampled_exactly();
    let proc_root = machine.proc_root();
    for (index, pid, util_pct) in [(0, 4_177_001, 90), (1, 4_177_002, 0)] {
        proc_root.add(&FakeProcess { uid: 3_999_999, ..FakeProcess::new(pid) });
        machine.change_gpu(index, |gpu| {
            gpu.util_pct = Some(util_pct);
            gpu.processes.push(Process::new(pid, 2000).busy(util_pct));
        });
    }
    machine
}

fn counts(host: &Value) -> Value {
    json!([
        host["gpu_count"],
        host["free_gpu_count"],
        host["idle_gpu_count"],
        host["busy_gpu_count"]
    ])
}

#[test]
fn three_recorders_show_up_and_one_that_is_killed_turns_silent() {
    let machine = machine();
    let start = |name| machine.start_recorder(&["--host", name, "--proc-root", "proc"]);
    let [_a, b, c] = ["a", "b", "c"].map(start);
    let status = &mut in_tree(&machine.log_dir(), "status --json");
    wait_for_json(&mut in_tree(&machine.log_dir(), "status --all --json"), |json| {
        states(json) == "a ok, b ok, c ok" && counts(host(json, "b")) == json!([3, 1, 1, 1])
    });
    let terminal = Terminal::run(&mut in_tree(&machine.log_dir(), "top --interval 200ms"));
    terminal.wait_for_text(&["3 busy, 3 idle, 3 free", "_uid:3999999"]);
    machine.change_gpu(1, |gpu| gpu.processes.clear());
    terminal.wait_for_text(&["3 busy, 0 idle, 6 free"]);

    b.signal(Signal::KILL);
    terminal.wait_for_text(&["b    silent since", "1 silent host", "4 free"]);
    c.signal(Signal::TERM);
    let json = wait_for_json(status, |json| states(json) == "b silent, c silent, a ok");
    assert!(host(&json, "b")["stopped"].is_null() && host(&json, "c")["stopped"].is_string());
    run(status).expect_code(1);
    // On one of its nodes, plain `status` is about that node.
    wait_for_json(status.env("GPULOGD_HOST", "a"), |json| json["healthy"] == true);
}

#[test]
fn a_host_from_its_rows_is_as_the_live_view_has_it() {
    let machine = machine();
    let instances = [
        Instance { processes: vec![Process::new(41, 3000)], ..Instance::new(1, 3) },
        Instance::new(9, 1),
    ];
    machine.change_gpu(2, |gpu| gpu.mig = Some(instances.to_vec()));
    let _recorder = machine.record(&["--proc-root", "proc"]);
    let live = run(&mut machine.command(&["top", "--json", "--proc-root", "proc"])).json();
    let logged = wait_for_json(&mut in_tree(&machine.log_dir(), "top --json"), |json| {
        json["hosts"][0]["silent"] == false
    });
    let logged = host(&logged, HOST);
    assert!(live.as_object().unwrap().keys().all(|key| logged.get(key).is_some()));
    let of_devices = ["free", "processes_unknown", "memory_used_mib", "memory_free_mib"];
    let places = ["0", "1", "2", "2/instances/0", "2/instances/1"];
    let mut pointers: Vec<_> = places
        .iter()
        .flat_map(|place| of_devices.map(|key| format!("/gpus/{place}/{key}")))
        .collect();
    pointers.extend(
        ["pid", "user", "command", "kind", "gpu_memory_mib"]
            .map(|key| format!("/gpus/0/processes/0/{key}")),
    );
    for pointer in pointers {
        assert_eq!(logged.pointer(&pointer), Some(live.pointer(&pointer).unwrap()), "{pointer}");
    }
}

#[test]
fn a_copy_of_a_live_recorders_directory_is_judged_by_its_rows() {
    let machine = machine();
    let recorder = machine.record(&["--proc-root", "proc"]);
    let copy = |args: &str| in_tree(&machine.path("copy"), args);
    wait_until("a whole copy", || {
        run(Command::new("cp").arg("-rT").args([machine.log_dir(), machine.path("copy")]));
        run(&mut copy("status --host node1 --silent-after 1h")).status.success()
    });
    assert_eq!(
        states(&run(&mut copy("status --json --silent-after 1h")).expect_code(0).json()),
        "node1 ok"
    );
    wait_for_json(&mut copy("status --all --json"), |json| states(json) == "node1 silent");
    let text = run(&mut copy("status --host node1")).expect_code(1).stdout;
    assert!(text.contains("this is a copy") && !text.contains("killed"), "{text}");

    recorder.signal(Signal::KILL);
    recorder.wait();
    assert_mentions(
        &run(&mut in_tree(&machine.log_dir(), "status")).expect_code(1).stdout,
        &["killed"],
    );
}

#[test]
fn a_user_who_may_not_read_the_logs_gets_the_same_from_the_lock_files() {
    let machine = machine();
    let set_mode =
        |path: &Path, mode| fs::set_permissions(path, fs::Permissions::from_mode(mode)).unwrap();
    // Root may read anything, and so asks as a stranger, with a binary that is within reach.
    let is_root = rustix::process::geteuid().is_root();
    let binary = machine.path("gpulogd");
    run(Command::new("cp").arg(gpulogd().get_program()).arg(&binary)).expect_code(0);
    let ask = |args: &str| {
        Logs::files(&machine.log_dir()).iter().for_each(|file| set_mode(file, 0o200));
        let mut command = Command::new(&binary);
        command.args(in_tree(&machine.log_dir(), args).get_args()).env_clear();
        if is_root {
            command.uid(STRANGER).gid(STRANGER);
        }
        command
    };
    let port = machine.path("sys/class/infiniband/mlx5_0/ports/1");
    fs::create_dir_all(port.join("counters")).unwrap();
    for (file, text) in
        [("state", "4: ACTIVE"), ("counters/port_rcv_data", "0"), ("counters/port_xmit_data", "0")]
    {
        fs::write(port.join(file), text).unwrap();
    }
    let recorder = machine.record(&["--proc-root", "proc"]);
    recorder.next_row(|logs| &logs.hosts, |row| row.is("infiniband_rx_mib", "0.0"));
    [&machine.path(""), &machine.log_dir(), &binary]
        .into_iter()
        .for_each(|path| set_mode(path, 0o755));
    let status = &mut ask("status --all --json");
    wait_for_json(status, |json| {
        states(json) == "node1 ok" && counts(host(json, HOST)) == json!([3, 1, 1, 1])
    });

    fs::write(port.join("state"), "1: DOWN").unwrap();
    machine.log_to_kernel("4,1,1,-;NVRM: Xid (PCI:0000:18:00): 48, pid=4177001, name=secret, x");
    machine.change_gpu(2, |gpu| gpu.faults.push(Effect::Error(code::GPU_IS_LOST).everywhere()));
    let json = wait_for_json(status, |json| {
        states(json) == "node1 faulty"
            && host(json, HOST)["attention"].as_array().unwrap().len() == 3
    });
    for (entry, event) in host(&json, HOST)["attention"].as_array().unwrap().iter().zip([
        "gpu_lost",
        "xid",
        "link_degraded",
    ]) {
        assert!(entry["event"] == event && entry["since"].is_string(), "{json:#}");
    }
    assert!(!["secret", "4177001", "3999999"].iter().any(|word| json.to_string().contains(word)));
    assert_mentions(&run(&mut ask("top")).expect_code(1).stderr, &["permission denied"]);

    // With nothing to go by, it is not called ok.
    drop(recorder);
    fs::remove_file(machine.log_dir().join(".gpulogd-node1.lock")).unwrap();
    let text = run(&mut ask("status --all")).expect_code(1).stdout;
    assert_mentions(&line(&text, HOST), &["unknown", "permission denied"]);
}
