//! Where it listens, and clients that misbehave.

use std::fs;
use std::io::{Read, Write};
use std::net::{Ipv4Addr, TcpListener};

use super::client::{Client, LISTEN};
use crate::support::*;

/// How many TCP sockets the process holds.
fn tcp_sockets(pid: u32) -> usize {
    let table = |name| fs::read_to_string(format!("/proc/{pid}/net/{name}")).unwrap_or_default();
    let tables = table("tcp") + &table("tcp6");
    let inodes = tables.lines().filter_map(|line| line.split_whitespace().nth(9));
    let sockets: Vec<_> = inodes.map(|inode| format!("socket:[{inode}]")).collect();
    let descriptors = fs::read_dir(format!("/proc/{pid}/fd")).unwrap().flatten();
    let targets = descriptors.filter_map(|entry| fs::read_link(entry.path()).ok());
    targets.filter(|target| sockets.iter().any(|socket| target.as_os_str() == &**socket)).count()
}

#[test]
fn it_is_off_by_default_and_a_bare_port_means_loopback() {
    let machine = Machine::with_gpus(1);
    let recorder = machine.record(&[]);
    assert_eq!(tcp_sockets(recorder.pid()), 0);
    recorder.stop();
    let recorder = machine.record(&["--listen", "0"]);
    assert_ne!(tcp_sockets(recorder.pid()), 0);
    assert_eq!(Client::of(&recorder).0.ip(), Ipv4Addr::LOCALHOST);
}

#[test]
fn a_port_that_is_taken_is_an_error_that_names_it() {
    let taken = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = taken.local_addr().unwrap().to_string();
    let machine = Machine::with_gpus(1);
    let finished = run(&mut machine.record_command(&["--listen", &address])).expect_code(1);
    assert_mentions(&finished.stderr, &[&address, "in use", "--listen"]);
}

#[test]
fn scrapes_make_no_driver_calls() {
    let machine = Machine::with_gpus(1);
    let recorder = machine.record(&[&LISTEN[..], &["--interval", "24h", "--poll", "24h"]].concat());
    let client = Client::of(&recorder);
    client.scrape_until("the first poll", |it| it.own("polls_total") == 1.0);
    let calls = machine.calls("");
    (0..50).for_each(|_| assert_eq!(client.scrape().of_gpu(0, "power_watts"), Some(70.0)));
    assert_eq!(machine.calls(""), calls);
}

#[test]
fn other_requests_get_the_status_that_http_has_for_them() {
    let machine = Machine::with_gpus(1);
    let recorder = machine.record(&LISTEN);
    let client = Client::of(&recorder);
    assert_mentions(&client.get("/metrics?name=x").head, &["200 OK", "version=0.0.4"]);
    assert_eq!(client.get("/logs").status, 404);
    let head = client.send(b"HEAD /metrics HTTP/1.0\r\n\r\n").unwrap();
    assert_eq!((head.status, head.body.as_str()), (200, ""));
    let post = client.send(b"POST /metrics HTTP/1.0\r\n\r\n").unwrap();
    assert_mentions(&post.head, &["405", "allow: GET, HEAD"]);
    assert_eq!(client.send(b"\x16\x03\x01 hello\r\n\r\n").unwrap().status, 400);
}

#[test]
fn slow_huge_and_numerous_requests_hold_up_neither_a_row_nor_a_scrape() {
    let machine = Machine::with_gpus(1);
    let recorder = machine.record(&LISTEN);
    let client = Client::of(&recorder);
    let unfinished = |_| {
        let mut stream = client.connect().unwrap();
        stream.write_all(b"GET /metrics HTTP/1.1\r\nHost: loc").unwrap();
        stream
    };
    let mut slow: Vec<_> = (0..300).map(unfinished).collect();
    assert_eq!(client.scrape().of_gpu(0, "up"), Some(1.0));
    wait_until("the oldest to be dropped", || tcp_sockets(recorder.pid()) < 70);
    recorder.wait_for_intervals(2);

    let huge = format!("GET /metrics HTTP/1.1\r\nPadding: {}\r\n\r\n", "x".repeat(32 << 20));
    // The server closes with the rest unread, which may reset the connection before its answer.
    let refusal = client.send(huge.as_bytes()).map(|reply| reply.status);
    assert!(matches!(refusal, Ok(431) | Err(_)), "{refusal:?}");
    std::thread::scope(|scope| {
        for _ in 0..8 {
            scope.spawn(|| (0..50).for_each(|_| drop(client.scrape())));
        }
        recorder.wait_for_intervals(2);
    });
    let ending = slow.last_mut().unwrap().read_to_end(&mut Vec::new());
    assert_eq!(ending.unwrap(), 0, "a request that never ends is dropped");
    let logs = recorder.stop();
    assert_unbroken(&logs.gpus);
    assert!(logs.events_named("gap").is_empty(), "{}", logs.tail());
}

#[test]
fn a_reload_moves_the_server_with_its_counters_or_turns_it_off() {
    let machine = Machine::with_gpus(1);
    let set = |listen| machine.write("a.toml", format!("interval = 0.1\nlisten = \"{listen}\""));
    set("127.0.0.1:0");
    let recorder = machine.record(&["--config", "a.toml"]);
    let old = Client::of(&recorder);
    let polls = old.scrape_until("polls", |it| it.own("polls_total") > 20.0).own("polls_total");

    set("127.0.0.2:0");
    recorder.signal(Signal::HUP);
    recorder.wait_for_stderr("http://127.0.0.2");
    assert!(Client::of(&recorder).scrape().own("polls_total") >= polls);
    set("off");
    recorder.signal(Signal::HUP);
    wait_until("both servers to close", || tcp_sockets(recorder.pid()) == 0);
    recorder.wait_for_intervals(1);
}
