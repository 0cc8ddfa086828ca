//! Which ancestor is the launcher, on a stand-in for `/proc`.

use super::*;

/// A process as `NAME|ARGUMENTS`, with its parent and UID.
fn process(pid: u32, parent: u32, uid: u32, line: &str) -> FakeProcess {
    let (name, arguments) = line.split_once('|').unwrap();
    let cmdline = format!("{}\0", arguments.replace(' ', "\0")).into_bytes();
    FakeProcess { parent, uid, name: name.into(), cmdline, ..FakeProcess::new(pid) }
}

/// Each case is a line of descent. Its last process is on the GPU, and `*` marks the launcher.
const CASES: &[&[&str]] = &[
    &[
        "sshd|sshd:",
        "bash|-bash",
        "*pt_elastic|/usr/bin/python3 /v/bin/torchrun train.py",
        "python|python -u train.py",
    ],
    &["zsh|zsh", "*accelerate|python3 /v/bin/accelerate launch t.py", "python|python t.py"],
    &["bash|bash", "*mpirun|mpirun -np 8 gmx", "prted|prted", "gmx|gmx mdrun"],
    &[
        "bash|bash",
        "*python|python main.py",
        "python|python -c from multiprocessing.forkserver",
        "python|python -c x",
    ],
    &["bash|bash", "sweep.sh|/bin/bash ./sweep.sh", "*python|python train.py 1"],
    &["*python|python train.py --nohup"],
    &["tmux: server|tmux new -d python", "*python|python train.py"],
    &["screen|SCREEN -dm python", "*python|python train.py"],
    &[
        "jupyter-lab|/v/bin/python /v/bin/jupyter-lab",
        "*python|python -m ipykernel_launcher -f a.json",
    ],
    &["python|python -m jupyter lab", "*R|R --slave -e IRkernel::main()"],
    &[
        "python|python my_hub.py",
        "*python|python -Xfrozen_modules=off -m ipykernel_launcher -f b.json",
    ],
    &[
        "node|/h/.vscode-server/cli/servers/x/node bootstrap-fork",
        "bash|/bin/bash --init-file x",
        "*python|python t.py",
    ],
    &["node|/h/.vscode-server/cli/servers/x/node extensionHost", "*python|python t.py"],
    &[
        "systemd|/usr/lib/systemd/systemd --user",
        "*vllm|python /v/bin/vllm serve",
        "VLLM::EngineCor|VLLM::EngineCore",
    ],
    &[
        "gpulogd|gpulogd time --label bs8 bash --label no",
        "*bash|bash --label no",
        "python|python train.py",
    ],
];

#[test]
fn the_launcher_is_the_highest_ancestor_below_whatever_starts_one_run_after_another() {
    let machine = Machine::with_gpus(1);
    let proc_root = machine.proc_root();
    let mut expected = Vec::new();
    for (case, first) in CASES.iter().zip((100..).step_by(10)) {
        for (line, pid) in case.iter().zip(first..) {
            proc_root.add(&process(
                pid,
                if pid == first { 1 } else { pid - 1 },
                1000,
                line.trim_start_matches('*'),
            ));
        }
        let launcher = case.iter().position(|line| line.starts_with('*')).unwrap();
        let command = case[launcher].split_once('|').unwrap().1;
        expected.push((first + case.len() as u32 - 1, first + launcher as u32, command));
    }
    // Two kernels of one server, and a process of another user than its parent.
    proc_root.add(&process(189, 180, 1000, "python|python -m ipykernel_launcher -f c.json"));
    proc_root.add(&process(109, 102, 1001, "python|python as_another.py"));
    expected.extend([
        (189, 189, "python -m ipykernel_launcher -f c.json"),
        (109, 109, "python as_another.py"),
    ]);
    put_on_gpu(&machine, 0, &expected.iter().map(|(pid, ..)| *pid).collect::<Vec<_>>());

    let recorder = machine.record(&["--proc-root", "proc"]);
    for (pid, launcher, command) in expected {
        let row = recorder
            .wait_for("its run", |logs| logs.runs.iter().find(|row| has_pid(row, pid)).cloned());
        let name = if command.starts_with("bash") { "bs8" } else { "" };
        let (run_id, pids) = (format!("run:0b007a1d-{launcher}-500"), format!("pid:{pid}"));
        row.expect(&[("run_id", &run_id), ("pids", &pids), ("command", command), ("name", name)]);
    }
}

#[test]
fn where_sharing_cannot_be_read_the_ram_is_that_of_the_largest_process() {
    let machine = Machine::with_gpus(1);
    let proc_root = machine.proc_root();
    for (pid, parent, rss_mib) in [(100, 1, 20), (101, 100, 300), (102, 101, 290)] {
        proc_root.add(&FakeProcess {
            rss_mib,
            ..process(pid, parent, 1000, "python|python t.py --token hunter22")
        });
    }
    put_on_gpu(&machine, 0, &[101]);
    let recorder = machine.record(&["--proc-root", "proc"]);
    let row = next_run(&recorder, |row| row.is("process_count", 3));
    row.expect(&[("ram_mib", "300.0"), ("ram_source", "largest"), ("uid", "1000")]);
    row.expect_empty(&["cpu_wait_s", "io_wait_s", "cpu_limit_pct", "ram_limit_mib"]);
    assert!(!row.text("command").contains("hunter22"), "{row:?}");

    // No one can say how a stand-in ended.
    [102, 101, 100].into_iter().for_each(|pid| proc_root.remove(pid));
    let last = rows_once_ended(&recorder, row.text("run_id")).pop().unwrap();
    last.expect(&[("running", "0"), ("ending", ""), ("exit_code", "")]);
}
