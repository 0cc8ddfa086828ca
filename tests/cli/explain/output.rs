//! One job that was slow and then crashed, in each format.

use std::fs;

use serde_json::json;

use super::scene::*;
use crate::support::*;

fn slow_then_crashed() -> Site {
    let rank = |gpu| Program { gpu, pid: 100 + gpu, ..TRAINING };
    let ben =
        Program { user: "ben", job: 7, pid: 77, minutes: 120..150, mib: |_| 19_456.0, ..rank(1) };
    let mut scene = Scene::of(&[rank(0), rank(1), rank(2), rank(3), ben]);
    scene.overheat(2, 115..190);
    scene.add_xid(2, 192, 48);
    let held = scene.add_xid(1, 140, 0);
    (held.event, held.severity, held.code) = ("held_idle".into(), "warning".into(), None);
    (held.user, held.job) = ("ben".into(), "slurm:7".into());
    scene.write()
}

#[test]
fn the_text_leads_with_the_worst_and_is_the_readmes_example() {
    let text = slow_then_crashed().text("--job 4242 --hide-others");
    let order =
        ["Xid 48", "690 MHz for 75 minutes", "shared node-07 GPU 1", "\nGPUs", "\nWho shared"];
    assert!(order.map(|part| text.find(part).expect(&text)).is_sorted(), "{text}");
    assert!(text.lines().count() <= 32, "{text}");
    let readme = fs::read_to_string(concat!(env!("CARGO_MANIFEST_DIR"), "/README.md")).unwrap();
    let (example, _) = text.split_once("\nNeighbour").unwrap();
    assert!(readme.contains(example), "the README's example should be:\n{example}");
}

#[test]
fn the_json_has_the_jobs_figures_and_every_kind_that_applies() {
    let site = slow_then_crashed();
    assert_eq!(site.kinds("--job 4242"), "fault 2, neighbour 1, straggler 2, throttled 2");
    let json = site.json("--job 4242");
    let whole = [&json["subject"], &json["from"], &json["to"]];
    assert_eq!(whole, ["job slurm:4242", "2026-03-01T01:40:00.000Z", "2026-03-01T03:12:00.000Z"]);
    let gpu = &json["gpus"][2];
    let figure = |key: &str| gpu[key].as_f64().expect(key);
    assert_near(figure("hours"), 92.0 / 60.0, 1e-5);
    assert_near(figure("mean_sm_clock_mhz"), (75.0 * 690.0 + 17.0 * 1980.0) / 92.0, 1e-5);
    assert_near(figure("energy_kwh"), 0.92, 1e-5);
    assert_eq!([figure("throttled_hours"), figure("mean_util_pct")], [1.25, 97.0]);
    assert_eq!(gpu["mean_sm_active_pct"], json!(null));
    let ben = &json["neighbours"][0];
    assert_eq!(
        json!([ben["user"], ben["pid"], ben["peak_gpu_memory_mib"]]),
        json!(["ben", 77, 19456.0])
    );
}

#[test]
fn hide_others_names_no_one_else_in_any_format() {
    let site = slow_then_crashed();
    for format in ["text", "json", "html"] {
        let flags = format!("--job 4242 --format {format}");
        assert_mentions(&site.text(&flags), &["of ben", "slurm:7"]);
        let hidden = site.text(&format!("{flags} --hide-others"));
        assert_mentions(&hidden, &["another process", "19.0 GiB", "Xid 48"]);
        assert!(!["ben", "slurm:7", "PID 77"].iter().any(|name| hidden.contains(name)), "{hidden}");
    }
    assert_mentions(
        &run(&mut site.command("explain", "--hide-others")).expect_code(2).stderr,
        &["--job"],
    );
}

#[test]
fn the_page_is_titled_after_its_subject_and_keeps_text_as_text() {
    let mut scene = Scene::of(&[Program { user: "<b>\x1b[2J", util_pct: |_| 0.0, ..TRAINING }]);
    scene.overheat(0, 120..150);
    let site = scene.write();
    site.text("--job 4242 -o job.html");
    let page = fs::read_to_string(site.0.path().join("job.html")).unwrap();
    assert_mentions(&page, &["<title>Job slurm:4242</title>", "What to do", "<b>SM clock</b>"]);
    assert_mentions(&site.text("--format html"), &["&lt;b&gt;\\x1b[2J: "]);
    assert_mentions(&site.text(""), &["<b>\\x1b[2J: "]);
}

#[test]
fn a_healthy_job_gets_a_line_that_says_so_and_an_unknown_one_a_warning() {
    let site = Scene::of(&[TRAINING]).write();
    let text = site.text("--job 4242");
    let verdict = "Job slurm:4242: no problems found. 1 GPU, 2026-03-01 01:40 to 03:12 (UTC)\n\
         Not checked: no CPU or RAM figures, and its ending is unknown.\n\nGPUs";
    assert!(text.starts_with(verdict), "{text}");
    let unknown = run(&mut site.command("explain", "--job 1")).expect_code(0);
    assert_eq!(unknown.stdout, "");
    assert_mentions(&unknown.stderr, &["no rows match --job 1", "the logs cover"]);
    assert_eq!(site.json("--job 1")["findings"], json!([]));
}

#[test]
fn the_review_groups_by_user_with_the_most_hours_first() {
    let idle = Program { util_pct: |_| 0.0, minutes: 0..60, ..TRAINING };
    let notebook =
        Program { user: "ben", job: 0, pid: 77, gpu: 2, minutes: 0..240, ..idle.clone() };
    let text = Scene::of(&[idle.clone(), Program { gpu: 1, ..idle }, notebook]).write().text("");
    let order = ["6.00 GPU-hours at stake.", "ben: 4.00", "Process 77", "ada: 2.00", "Likewise"];
    assert!(order.map(|part| text.find(part).expect(&text)).is_sorted(), "{text}");
}

#[test]
fn the_demo_soon_has_a_finding() {
    let machine = Machine::with_gpus(0);
    let mut command = gpulogd();
    command.args(["--demo", "--interval", "1s"]).current_dir(machine.path(""));
    let recorder = Recorder::start(&mut command, machine.path("gpulogd-demo"));
    recorder.wait_for("some seconds of heat", |logs| {
        if total(&logs.gpus, "throttle_sw_thermal_s") > 3.0 { Some(()) } else { None }
    });
    recorder.stop();
    let text =
        run(gpulogd().arg("explain").arg(machine.path("gpulogd-demo"))).expect_code(0).stdout;
    assert_mentions(&text, &["job slurm:4100", "Heat", "demo GPU 1"]);
}

#[test]
fn hide_others_does_not_quote_a_damaged_row() {
    let ben = Program { user: "ben", job: 7, pid: 77, ..TRAINING };
    let site = Scene::of(&[TRAINING, ben]).write();
    let path = site.0.path().join("processes-node-07-20260301T000000Z.csv");
    fs::write(&path, fs::read_to_string(&path).unwrap().replacen(",77,", ",ben-secret,", 1))
        .unwrap();
    let stderr = |flags| run(&mut site.command("explain", flags)).stderr;
    assert_mentions(&stderr("--job 4242"), &["ben-secret"]);
    let hidden = stderr("--job 4242 --hide-others --strict");
    assert_mentions(&hidden, &["unusable rows", "--strict"]);
    assert!(!hidden.contains("ben"), "{hidden}");
}
