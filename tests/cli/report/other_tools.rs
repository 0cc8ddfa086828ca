//! The fixtures tell of one GPU: samples 10 s apart, then a gap of nine and a half minutes.

use serde_json::json;

use super::scratch::*;
use crate::support::assert_mentions;

fn report(name: &str, flags: &str) -> Report {
    Scratch::with(name, fixture(name)).report(&format!("{name} {flags}"))
}

#[test]
fn each_format_gives_the_same_gpu() {
    for (name, flags, peak, throttled) in [
        ("query-gpu.csv", "--gpus 0", 12_000.0, 20.0),
        ("dmon.log", "", 12_000.0, 5.0),
        ("nvml-py.csv", "", UNKNOWN, 10.0),
    ] {
        let report = report(name, flags);
        report.expect("samples", AS_IS, &[6.0]);
        report.expect("hours", SECONDS, &[40.0]);
        report.expect("mean_util_pct", AS_IS, &[75.0]);
        report.expect("energy_kwh", JOULES, &[8500.0]);
        report.expect("peak_memory_mib", AS_IS, &[peak]);
        report.expect("throttled_hours", SECONDS, &[throttled]);
        assert_eq!(report.warnings, [""; 0]);
    }
}

#[test]
fn what_the_driver_could_not_say_is_unknown() {
    let report = report("query-gpu.csv", "--gpus 1");
    for figure in ["mean_util_pct", "mean_power_w", "energy_kwh"] {
        report.expect(figure, AS_IS, &[UNKNOWN]);
    }
}

#[test]
fn processes_share_their_gpu_by_memory() {
    let report = report("nvml-py.csv", "--by process");
    assert_eq!(report.column("pid"), json!([4001, 4002]));
    report.expect("gpu_hours", SECONDS, &[30.0, 10.0]);
    report.expect("energy_kwh", JOULES, &[6375.0, 2125.0]);
}

#[test]
fn compute_apps_take_their_times_from_date_lines() {
    let report = report("compute-apps.csv", "--timezone Asia/Tokyo");
    assert_eq!(report.json["from"], "2026-03-14T12:00:00.000Z");
    assert_eq!(
        report.column("command"),
        json!(["/opt/demo/train", "/opt/demo/serve --features=a,b"])
    );
    report.expect("gpu_hours", SECONDS, &[25.0, 5.0]);
    report.expect("peak_process_memory_mib", AS_IS, &[3000.0, 1000.0]);
    report.expect("idle_gpu_hours", AS_IS, &[UNKNOWN, UNKNOWN]);
    assert_mentions(self::report("compute-apps.csv", "--by gpu").only_warning(), &["--by process"]);
}

#[test]
fn pmon_shows_idle_holding_over_midnight_without_dates() {
    let report = report("pmon.log", "");
    assert_eq!(report.column("command"), json!(["train", "Demo Desktop"]));
    report.expect("gpu_hours", SECONDS, &[20.0, 0.0]);
    report.expect("idle_gpu_hours", SECONDS, &[10.0, UNKNOWN]);
    assert_eq!(report.json["from"], json!(null));
}

#[test]
fn with_no_times_hours_take_a_flag() {
    let logs = Scratch::with(
        "log",
        "# gpu pwr temp sm\n# Idx W C %\n 0 100 40 30\n 0 300 41 60\n 0 100 41 90\n",
    );
    let report = logs.report("log");
    report.expect("mean_util_pct", AS_IS, &[60.0]);
    report.expect("hours", AS_IS, &[UNKNOWN]);
    report.expect("energy_kwh", AS_IS, &[UNKNOWN]);
    assert_mentions(report.only_warning(), &["--assume-interval"]);
    logs.report("log --assume-interval 5s").expect("energy_kwh", JOULES, &[2000.0]);
}

#[test]
fn local_times_run_on_through_the_hour_that_autumn_repeats() {
    let rows = ["01:50", "02:20", "02:50", "02:20", "02:50", "03:20"]
        .map(|time| format!("2026/10/25 {time}:00.000, 0, 100 W\n"));
    let logs = Scratch::with("log", format!("timestamp, index, power.draw [W]\n{}", rows.concat()));
    let report = logs.report("log --timezone Europe/Paris");
    report.expect("hours", AS_IS, &[2.5]);
    assert_eq!(report.json["from"], "2026-10-24T23:50:00.000Z");
}

#[test]
fn a_header_may_change_or_become_unreadable() {
    let logs = Scratch::with(
        "log",
        "timestamp, index, memory.used [MiB], power.draw [W]\n2026/03/14 12:00:00.000, 0, 500, 100\n\
         timestamp, power.draw [W], uuid, index\n2026/03/14 12:00:10.000, 300, GPU-a, 0\n\
         when, which, what, other\n2026/03/14 12:00:20.000, 9, GPU-a, 0\n",
    );
    let report = logs.report("log");
    report.expect("energy_kwh", JOULES, &[2000.0]);
    assert_eq!(report.column("gpu_uuid"), json!(["GPU-a"]));
    assert_mentions(report.only_warning(), &["2 damaged rows", "line 5"]);
}

#[test]
fn scripts_put_times_before_lines() {
    for text in [
        "index, power.draw [W]\n@0,0, 100 W\n@0,1, 50 W\n@1,0, 300 W\n@1,1, 50 W\n",
        "@0, index, power.draw [W]\n0, 100 W\n1, 50 W\n@1, index, power.draw [W]\n0, 300 W\n1, 50 W\n",
        "time,gpu,power_w\n@0,0, 100\n1, 50\n@1,0, 300\n1, 50\n",
        "@0 # gpu pwr\n@0 # Idx W\n@0 0 100\n@0 1 50\n@1 0 300\n@1 1 50\n",
        "# gpu pwr\n# Idx W\n@0 0 100\n@0 1 50\n@1 0 300\n@1 1 50\n",
        "#gpu, pwr\n#Idx, W\n=== @0 ===\n0, 100\n1, 50\n=== @1 ===\n0, 300\n1, 50\n",
    ] {
        let text = text.replace("@0", "2026-03-14 12:00:00").replace("@1", "2026-03-14 12:00:10");
        let report = Scratch::with("log", &text).report("log");
        assert_eq!(report.warnings, [""; 0], "{text}");
        report.expect("energy_kwh", JOULES, &[2000.0, 500.0]);
    }
}
