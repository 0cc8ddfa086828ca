use std::fs::{self, File};
use std::io::Write;

use flate2::Compression;
use flate2::write::GzEncoder;
use model::csv_line;
use model::rows::EventRow;
use serde_json::{Value, json};

use super::scene::*;
use crate::support::*;

fn site() -> Site {
    let mut scene = Scene::of(&[TRAINING, Program { gpu: 4, job: 8, minutes: 0..300, ..TRAINING }]);
    scene.add_xid(0, 20, 13).severity = "warning".into();
    scene.add_xid(0, 150, 48).message = format!("{}\x1b[2J the end", "long ".repeat(150));
    scene.add_xid(4, 100, 79);
    scene.add_xid(4, 160, 45).severity = "info".into();
    scene.write()
}

fn codes(site: &Site, flags: &str) -> Value {
    let json = run(site.command("events", flags).arg("--format=json")).expect_code(0).json();
    json["rows"].as_array().unwrap().iter().map(|row| row["code"].clone()).collect()
}

#[test]
fn events_are_listed_in_time_order_under_the_usual_filters() {
    let site = site();
    assert_eq!(codes(&site, ""), json!([13, 79, 48, 45]));
    assert_eq!(codes(&site, "--severity warning"), json!([13, 79, 48]));
    assert_eq!(codes(&site, "--severity error --host node-07"), json!([48]));
    assert_eq!(codes(&site, "--job 4242"), json!([48]));
    assert_eq!(codes(&site, "--since 2026-03-02"), json!([]));
}

#[test]
fn the_table_and_the_csv_keep_each_message_whole() {
    let site = site();
    let whole = format!("{}\\x1b[2J the end", "long ".repeat(150));
    let table = run(&mut site.command("events", "")).expect_code(0).stdout;
    assert_mentions(&table, &["2026-03-01 02:30:00  node-07  0    error", &whole]);
    let csv = run(&mut site.command("events", "--format csv")).expect_code(0).stdout;
    assert!(csv.starts_with(&csv_line::header::<EventRow>()) && csv.contains(&whole), "{csv}");
    assert_eq!([table.lines().count(), csv.lines().count()], [5, 5]);
}

#[test]
fn the_overview_points_to_events_when_it_cuts_its_list() {
    let mut scene = Scene::of(&[TRAINING]);
    let overview =
        |scene: &Scene| run(&mut scene.write().command("report", "")).expect_code(0).stdout;
    scene.add_xid(0, 1, 13).message = "short".into();
    assert!(!overview(&scene).contains("gpulogd events"));
    (40..46).for_each(|code| scene.add_xid(0, 2, code).message = "short".into());
    assert_mentions(&overview(&scene), &["gpulogd events"]);
}

fn line(event: &EventRow) -> Vec<u8> {
    let mut line = Vec::new();
    csv_line::push_row(&mut line, event);
    line
}

#[test]
fn follow_goes_on_across_a_rotation_and_a_compression_and_repeats_nothing() {
    let site = site();
    // Job 8 is in the last row, so it is taken to be on its GPU still.
    let follower = Running::start(&mut site.command("events", "--follow --job 8 --format json"));
    follower.wait_for_stdout("Xid 45");

    let old = site.0.path().join("events-node-08-20260301T000000Z.csv");
    let mut file = File::options().append(true).open(&old).unwrap();
    let torn = line(&xid(4, 302, 62));
    file.write_all(&[&line(&xid(5, 301, 8))[..], &line(&xid(4, 301, 61)), &torn[..90]].concat())
        .unwrap();
    follower.wait_for_stdout("Xid 61");
    file.write_all(&torn[90..]).unwrap();

    let temporary = site.0.path().join(".packing");
    let mut packer = GzEncoder::new(File::create(&temporary).unwrap(), Compression::fast());
    packer.write_all(&fs::read(&old).unwrap()).unwrap();
    packer.finish().unwrap();
    fs::rename(&temporary, old.with_extension("csv.gz")).unwrap();
    fs::remove_file(&old).unwrap();
    let new = [csv_line::header::<EventRow>().into_bytes(), line(&xid(4, 303, 63))].concat();
    fs::write(&temporary, new).unwrap();
    fs::rename(&temporary, site.0.path().join("events-node-08-20260301T050300Z.csv")).unwrap();

    let printed = follower.wait_for_stdout("Xid 63");
    let code = |line| serde_json::from_str::<Value>(line).unwrap()["code"].clone();
    assert_eq!(printed.lines().map(code).collect::<Value>(), json!([79, 45, 61, 62, 63]));
}
