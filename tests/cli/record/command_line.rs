//! Other people's command lines: secrets are masked, and the rest stays one inert cell.

use std::fs;

use nvml_sim::Process;

use crate::support::*;

/// The tokens are put together so that no scanner takes this file for a leak.
const SECRETS: [&str; 6] = [
    "s3cr3tA",
    "s3cr3tB",
    "s3cr3tC",
    "s3cr3tD",
    concat!("hf_", "s3cr3tEabcdefghijklmnopqrstuvwxyz01"),
    concat!("sk-", "s3cr3tFabcdefghijklmnopqrstuvwx"),
];

/// The `command` cell of a real process with secrets, and all that the recorder left anywhere.
fn record_secrets(flags: &[&str]) -> (String, String) {
    let [a, b, c, d, e, f] = SECRETS;
    let line = format!(
        "serve --api-key {a} --token={b} PASSWORD={c} postgres://ann:{d}@db/x {e} {f} \
         --max-tokens 512 --tokenizer gpt2"
    );
    let workload = Workload::with_args(&line.split(' ').collect::<Vec<_>>());
    let machine = Machine::with_gpu(|gpu| gpu.processes.push(Process::new(workload.pid(), 1)));
    let recorder = machine.record(flags);
    let wanted = |row: &Row| flags.contains(&"off") || !row.is("command", "");
    let row = recorder.next_process_row(|row| row.is("process_name", "sh") && wanted(row));
    machine.change_gpu(0, |gpu| gpu.xids.push(31));
    recorder.wait_for_event("xid");
    machine.change_gpu(0, |gpu| gpu.processes.clear());
    recorder.wait_for_event("process_ended");
    let mut everything = recorder.stderr();
    recorder.stop();
    for file in fs::read_dir(machine.log_dir()).unwrap() {
        everything += &String::from_utf8_lossy(&fs::read(file.unwrap().path()).unwrap());
    }
    (row.text("command").into(), everything)
}

#[test]
fn secrets_are_masked_by_default_and_the_rest_stays_readable() {
    let (command, everything) = record_secrets(&[]);
    assert_mentions(
        &command,
        &["--api-key", "postgres://ann:", "--max-tokens 512 --tokenizer gpt2"],
    );
    assert!(!everything.contains("s3cr3t"), "{everything}");
}

#[test]
fn rows_and_events_mask_a_secret_in_any_syntax() {
    // Arguments are parted by `|`, and `X` is the secret.
    let lines = [
        "curl|-H|Authorization: token X|-H|Cookie: X|-u|me:X",
        "python|-c|os.environ['WANDB_API_KEY']='X'; run([\"--token\", \"X\"])",
        "sh|-c|wandb login X && mysql -pX && pip install git+https://X@host/a",
        "vllm|--api-key|X|X|--max-tokens|512",
        "sign|--pin|X|--db|ann/X@db|--pin-memory|org/model@revision",
        "retitled --wandbKey X AccountKey=X --tokenizer gpt2",
    ];
    let machine = Machine::with_gpus(1);
    let proc_root = machine.proc_root();
    for (pid, line) in (100..).zip(lines) {
        let cmdline = line.replace('X', "s3cr3t").replace('|', "\0").into();
        proc_root.add(&FakeProcess { cmdline, ..FakeProcess::new(pid) });
        machine.change_gpu(0, |gpu| gpu.processes.push(Process::new(pid, 1)));
    }
    let recorder = machine.record(&["--proc-root", "proc"]);
    for (pid, line) in (100..).zip(lines) {
        let masked = line.replace('X', "***").replace('|', " ");
        let row = recorder.next_process_row(|row| row.is("pid", pid) && !row.is("command", ""));
        row.expect(&[("command", &masked)]);
    }
    machine.change_gpu(0, |gpu| gpu.processes.clear());
    recorder.wait_for_event("process_ended");
    let events = recorder.stop().events;
    let messages: String = events.iter().map(|row| row.text("message")).collect();
    assert_mentions(&messages, &["--api-key *** *** --max-tokens 512"]);
    assert!(!messages.contains("s3cr3t"), "{messages}");
}

#[test]
fn full_keeps_everything() {
    assert_mentions(&record_secrets(&["--command-line", "full"]).0, &SECRETS);
}

#[test]
fn off_keeps_arguments_out_of_rows_and_events() {
    let (command, everything) = record_secrets(&["--command-line", "off"]);
    assert_eq!(command, "");
    assert!(!everything.contains("gpt2") && !everything.contains("s3cr3t"), "{everything}");
}

#[test]
fn a_hostile_command_line_stays_one_inert_cell() {
    let long = "é\"\n".repeat(500_000);
    let cases: [(&[u8], &str); 8] = [
        (b"say\0\"a,b\"\0", "say \"a,b\""),
        (b"one\ntwo\0", "one\\ntwo"),
        (b"\x1b[2Jgone\0", "\\x1b[2Jgone"),
        (b"caf\xe9\0", "caf\u{fffd}"),
        (b"=1+1\0", "'=1+1"),
        (b"-bash\0", "'-bash"),
        (b"@SUM(A1)\0", "'@SUM(A1)"),
        (long.as_bytes(), "é\"\\né\"\\n"),
    ];
    let machine = Machine::with_gpus(1);
    let proc_root = machine.proc_root();
    for (pid, (cmdline, _)) in (100..).zip(cases) {
        let name = "=A1,\"\x07".into();
        proc_root.add(&FakeProcess { name, cmdline: cmdline.into(), ..FakeProcess::new(pid) });
        machine.change_gpu(0, |gpu| gpu.processes.push(Process::new(pid, 1)));
    }
    let recorder = machine.record(&["--proc-root", "proc"]);
    for (pid, (_, start)) in (100..).zip(cases) {
        let row = recorder.next_process_row(|row| row.is("pid", pid) && !row.is("command", ""));
        let command = row.text("command");
        assert!(command.starts_with(start) && command.len() <= 1024, "{command}");
        row.expect(&[("process_name", "'=A1,\"\\x07")]);
    }
    // Stopping checks that each line is one row, free of control codes.
    let events = recorder.stop().events;
    assert!(events.iter().all(|row| !row.text("message").starts_with(['=', '+', '-', '@'])));
}
