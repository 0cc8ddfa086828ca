//! One merged table in time order.

use std::io::Read;
use std::process::Command;

use flate2::read::GzDecoder;
use model::csv_line;
use model::rows::{EventRow, ProcessRow};

use super::site::{Site, gpu, minute, process};
use crate::support::{Row, assert_mentions, run};

#[test]
fn one_file_comes_back_byte_for_byte_plain_or_gzipped() {
    let site = Site::new();
    let row = |command: &str| ProcessRow { command: command.into(), ..process(&gpu("a", 0, 0), 7) };
    let log = site.log("a", 0, &[row("=1+1"), row("'quoted, \"twice\""), row("a\nb\x1b[2J é")]);
    site.run("export logs --table processes -o out.csv").expect_code(0);
    site.run("export logs --table processes -o OUT.CSV.GZ").expect_code(0);
    assert_eq!(site.read("out.csv"), site.read(&log));
    let mut unpacked = Vec::new();
    GzDecoder::new(&site.read("OUT.CSV.GZ")[..]).read_to_end(&mut unpacked).unwrap();
    assert_eq!(unpacked, site.read(&log));
}

#[test]
fn overlapping_and_shuffled_files_come_out_in_time_order() {
    let site = Site::new();
    site.log("b", 0, &[gpu("b", 1, 2), gpu("b", 0, 2), gpu("b", 0, 0)]);
    site.log("a", 0, &[gpu("a", 0, 0), gpu("a", 0, 3)]);
    site.log("a", 1, &[gpu("a", 0, 1)]);
    let rows = site.exported("");
    let seen = rows.iter().map(|row| (Some(row.time("timestamp")), row.text("gpu_uuid")));
    let expected = [(1, "GPU-a-0"), (1, "GPU-b-0"), (2, "GPU-a-0"), (3, "GPU-b-0"), (3, "GPU-b-1")];
    let expected = expected.into_iter().chain([(4, "GPU-a-0")]).map(|(at, gpu)| (minute(at), gpu));
    assert_eq!(seen.collect::<Vec<_>>(), expected.collect::<Vec<_>>());
}

#[test]
fn events_of_one_instant_keep_their_order() {
    let site = Site::new();
    let events = [("xid", Some(3)), ("gpu_lost", Some(1)), ("stopped", None)];
    let rows = events.map(|(event, gpu_index)| EventRow {
        timestamp: minute(0),
        host: "a".to_owned(),
        event: event.to_owned(),
        gpu_index,
        ..EventRow::default()
    });
    site.log("a", 0, &rows);
    let rows = site.exported("--table events");
    assert_eq!(rows.iter().map(|row| row.text("event")).collect::<Vec<_>>(), events.map(|e| e.0));
}

#[test]
fn a_thousand_hosts_need_few_descriptors() {
    let site = Site::new();
    for host in (0..1000).map(|number| format!("node{number}")) {
        site.log(&host, 0, &[gpu(&host, 0, 0), gpu(&host, 0, 1)]);
    }
    let script = r#"ulimit -n 32 && exec "$0" export logs -o -"#;
    let mut shell = Command::new("sh");
    shell.args(["-c", script, env!("CARGO_BIN_EXE_gpulogd")]).current_dir(site.path(""));
    let done = run(shell.env("RAYON_NUM_THREADS", "4")).expect_code(0);
    let rows = Row::parse_all(done.stdout.as_bytes());
    assert_eq!(rows.len(), 2000);
    assert!(rows.is_sorted_by_key(|row| row.time("timestamp")));
}

#[test]
fn filters_apply_and_an_empty_result_is_explained() {
    let site = Site::new();
    site.log("a", 0, &[gpu("a", 0, 0), gpu("a", 1, 0), gpu("a", 0, 1), gpu("a", 1, 1)]);
    let rows = site.exported("--gpus 1 --since 2026-03-01T00:01:00Z");
    assert_eq!(rows.len(), 1);
    rows[0].expect(&[("gpu_index", "1"), ("interval_start", "2026-03-01T00:01:00.000Z")]);
    for (flags, explanation) in [
        ("--since 2027-01-01", "the logs cover 2026-03-01"),
        ("--table mig", "no mig table, only gpus"),
        ("--user user-a", "--table processes"),
    ] {
        let done = site.run(&format!("export logs -o - {flags}")).expect_code(0);
        assert!(done.stdout.starts_with("timestamp,"));
        assert_mentions(&done.stderr, &[explanation]);
    }
}

#[test]
fn rows_keep_their_order_across_many_runs_and_batches() {
    let site = Site::new();
    let mut expected = Vec::new();
    for host in ["a", "b", "c"] {
        // Two days, with a minute that has more rows than a run.
        let rows = (0..1500).flat_map(|start| {
            let count = if start == 700 { 2500 } else { 2 };
            (0..count).map(move |pid| process(&gpu(host, (pid + 1) % 2, start), pid))
        });
        let rows: Vec<_> = rows.collect();
        site.log(host, 0, &rows);
        expected.extend(rows);
    }
    expected.sort_by_key(|row| (row.timestamp, row.host.clone(), row.gpu_index));
    let mut text = csv_line::header::<ProcessRow>().into_bytes();
    csv_line::push_rows(&mut text, &expected);
    site.run("export logs --table processes -o one.parquet").expect_code(0);
    site.run("export logs --partitioned -o tree").expect_code(0);
    for source in ["logs", "one.parquet", "tree"] {
        site.run(&format!("export {source} --table processes -o out.csv")).expect_code(0);
        assert!(site.read("out.csv") == text, "from {source}");
    }
}
