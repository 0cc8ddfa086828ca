//! Phases, which a command marks in `$GPULOGD_MARKS`.

use std::fs::File;
use std::io::Write;

use super::*;

fn names(report: &Value) -> Vec<&str> {
    let phases = report["phases"].as_array().unwrap().iter();
    phases.map(|phase| phase["name"].as_str().unwrap()).collect()
}

/// The test marks each phase itself, so that no time passes between the mark and the GPU's change.
fn load_train_and_eval() -> Finished {
    let machine = Machine::with_gpus(2);
    let time = time_script(&machine, &[], r#"ln -s "$GPULOGD_MARKS" marks; exec $WORKER a"#);
    let worker = Worker::find(&machine, "a");
    let mut marks = File::options().append(true).open(machine.path("marks")).unwrap();
    machine.wait_for_poll();
    for (name, mib, watts, util_pct) in [
        ("load\n", None, 100.0, 0),
        ("train\n", Some(8000), 400.0, 90),
        ("eval\n", Some(2000), 200.0, 40),
    ] {
        marks.write_all(name.as_bytes()).unwrap();
        machine.change_gpu(1, |gpu| {
            (gpu.power_w, gpu.util_pct) = (Some(watts), Some(util_pct));
            gpu.processes = mib.iter().map(|&mib| Process::new(worker.pid, mib)).collect();
        });
        machine.wait_for_calls("GetMemoryInfo", 100);
        hold_on_gpu(&machine, 1, &[]);
    }
    worker.order("exit 0");
    time.wait().expect_code(0)
}

#[test]
fn each_phase_has_its_own_figures_and_loading_counts_the_later_gpus_energy() {
    let report = until_known("/energy_j", load_train_and_eval).json();
    assert_eq!(names(&report), ["load", "train", "eval"]);
    let mut start_s = number(&report["phases"][0]["start_s"]);
    assert!(start_s > 0.0);
    let expected = [(0.0, 100.0, 0.0), (8000.0, 400.0, 90.0), (2000.0, 200.0, 40.0)];
    for (phase, (mib, watts, util_pct)) in report["phases"].as_array().unwrap().iter().zip(expected)
    {
        assert_near(number(&phase["start_s"]), start_s, 1e-6);
        let elapsed_s = number(&phase["elapsed_s"]);
        assert_eq!([&phase["start_gpu_memory_mib"], &phase["peak_gpu_memory_mib"]], [0.0, mib]);
        assert_near(number(&phase["device_energy_j"]) / elapsed_s, watts, watts / 5.0);
        assert_near(number(&phase["mean_util_pct"]), util_pct, 12.0);
        start_s += elapsed_s;
    }
    assert_near(start_s, number(&report["elapsed_time"]), 1e-6);
}

#[test]
fn a_phase_starts_with_the_memory_that_the_one_before_left() {
    let machine = Machine::with_gpus(1);
    let script = r#"$WORKER a & $WORKER go; echo train >> "$GPULOGD_MARKS"; $WORKER marked"#;
    let time = time_script(&machine, &[], script);
    let worker = Worker::find(&machine, "a");
    hold_on_gpu(&machine, 0, &[(worker.pid, 3000)]);
    Worker::find(&machine, "go").order("exit 0");
    let marked = Worker::find(&machine, "marked");
    hold_on_gpu(&machine, 0, &[(worker.pid, 7000)]);
    marked.order("exit 0");
    let phase = &time.wait().json()["phases"][0];
    assert_eq!([&phase["start_gpu_memory_mib"], &phase["peak_gpu_memory_mib"]], [3000.0, 7000.0]);
}

#[test]
fn repeats_and_blank_lines_start_nothing_and_an_unfinished_last_line_does() {
    let machine = Machine::with_gpus(1);
    let script = r#"echo "$GPULOGD_MARKS" > path; exec >> "$GPULOGD_MARKS"
        for rank in 1 2 3 4 5 6 7 8; do echo train & done; wait
        printf '\n eval \r\ntrain\n\033[2J\377\nsave'"#;
    let report = time_script(&machine, &[], script).wait().expect_code(0).json();
    assert_eq!(names(&report), ["train", "eval", "train", "\\x1b[2J\u{fffd}", "save"]);
    let path = std::fs::read_to_string(machine.path("path")).unwrap();
    assert!(!std::path::Path::new(path.trim_end()).exists(), "{path} was left behind");
}

#[test]
fn a_file_that_is_overwritten_still_gives_its_phases_and_the_text_shows_them() {
    let machine = Machine::with_gpus(1);
    let script = r#"echo first > "$GPULOGD_MARKS"; $0 a; echo other > "$GPULOGD_MARKS""#;
    let mut command = machine.command(&["time", "--poll", "20ms"]);
    let time = Running::start(command.args(["sh", "-c", script, Worker::program()]));
    let worker = Worker::find(&machine, "a");
    machine.wait_for_poll();
    worker.order("exit 0");
    assert_mentions(&time.wait().expect_code(0).stderr, &["  Phase\n", "  first\n", "  other\n"]);
}

#[test]
fn without_a_driver_phases_are_timed_and_a_flood_of_them_is_cut() {
    let machine = Machine::with_gpus(1);
    let time =
        time_script(&machine, &["--nvml-library", "missing.so"], "seq 10005 >> $GPULOGD_MARKS");
    let done = time.wait().expect_code(0);
    let report = done.json();
    assert_eq!(names(&report).len(), 10_000);
    for key in ["device_energy_j", "peak_gpu_memory_mib", "mean_util_pct"] {
        assert!(report["phases"][0][key].is_null(), "{key}");
    }
    assert_mentions(&done.stderr, &["first 10000 phases"]);
}

#[test]
fn marks_without_a_newline_get_a_warning() {
    let machine = Machine::with_gpus(1);
    for (writer, is_warned) in [("printf", true), ("echo", false)] {
        let script = format!("for name in load train; do {writer} $name >> $GPULOGD_MARKS; done");
        let stderr = time_script(&machine, &[], &script).wait().expect_code(0).stderr;
        assert_eq!(stderr.contains("no newline"), is_warned, "{stderr}");
    }
}

#[test]
fn a_mean_utilization_never_passes_100() {
    let machine = Machine::with_gpu(|gpu| gpu.util_pct = Some(100));
    let script =
        "$WORKER a; for name in $(seq 30); do echo $name >> $GPULOGD_MARKS; sleep 0.05; done";
    let time = time_script(&machine, &[], script);
    let worker = Worker::find(&machine, "a");
    hold_on_gpu(&machine, 0, &[(worker.pid, 100)]);
    worker.order("exit 0");
    let report = time.wait().expect_code(0).json();
    let all = report["phases"].as_array().unwrap().iter().chain([&report["gpus"][0]]);
    let means: Vec<_> = all.filter_map(|figures| figures["mean_util_pct"].as_f64()).collect();
    assert!(means.len() > 1 && means.iter().all(|pct| (99.9..=100.0).contains(pct)), "{means:?}");
}

#[test]
fn a_phase_that_is_shorter_than_a_poll_is_unknown_and_not_zero() {
    let machine = Machine::with_gpus(1);
    let time = time_script(&machine, &[], r#"printf 'a\nb\n' >> "$GPULOGD_MARKS"; exec $WORKER a"#);
    let worker = Worker::find(&machine, "a");
    hold_on_gpu(&machine, 0, &[(worker.pid, 100)]);
    machine.wait_for_calls("GetMemoryInfo", 10);
    worker.order("exit 0");
    let phases = &time.wait().expect_code(0).json()["phases"];
    for key in ["elapsed_s", "device_energy_j", "mean_util_pct", "peak_gpu_memory_mib"] {
        assert!(phases[0][key].is_null(), "{phases}");
    }
    assert!(number(&phases[1]["elapsed_s"]) > 0.0);
}
