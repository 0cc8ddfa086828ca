//! `gpulogd plot`.

use std::fs;

use crate::choosing::sweep;
use crate::explain::scene::{Program, Scene, Site, TRAINING, at};
use crate::support::*;
use crate::top::terminal::Terminal;

const OTHER_LOGS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/other-logs");
/// The axis and its labels take the columns before this one.
const LEFT: usize = 7;

#[track_caller]
fn text(site: &Site, flags: &str) -> String {
    run(site.command("plot", flags).env_remove("COLUMNS")).expect_code(0).stdout
}

#[track_caller]
fn svg(site: &Site, flags: &str) -> String {
    let file = tempfile::Builder::new().suffix(".svg").tempfile().unwrap();
    assert_eq!(
        run(site.command("plot", flags).arg("-o").arg(file.path())).expect_code(0).stdout,
        ""
    );
    fs::read_to_string(file.path()).unwrap()
}

fn widest(text: &str) -> usize {
    text.lines().map(|line| line.chars().count()).max().unwrap()
}

/// For each column of a single chart: the first line of the text that has a dot there.
fn outline(text: &str) -> Vec<Option<usize>> {
    let has_dot =
        |line: &str, column| matches!(line.chars().nth(column), Some('\u{2801}'..='\u{28ff}'));
    (LEFT..80).map(|column| text.lines().position(|line| has_dot(line, column))).collect()
}

/// The lines of this colour, each as its points.
fn polylines(svg: &str, colour: &str) -> Vec<Vec<(i32, i32)>> {
    let lines = svg.lines().filter(|line| line.starts_with("<polyline") && line.contains(colour));
    let point =
        |text: &str| text.split_once(',').map(|(x, y)| (x.parse().unwrap(), y.parse().unwrap()));
    let points =
        |line: &str| line.split("points=\"").nth(1).unwrap().split(' ').filter_map(point).collect();
    lines.map(points).collect()
}

#[test]
fn a_run_has_three_charts_with_axes_and_units_in_80_columns_or_in_more() {
    let site = sweep().write();
    let drawn = text(&site, "--last");
    let parts =
        ["Run bs16", "1h from 2026-03-01 00:40:00", "Memory (GiB)  peak 20.0 GiB, total 79.6 GiB"];
    assert_mentions(&drawn, &parts);
    assert_mentions(
        &drawn,
        &["Utilization (%)  peak 97 %", "Power (W)", "  600 ┤", " 0 ", " 30m "],
    );
    assert!(widest(&drawn) == 80 && !drawn.contains('\x1b'), "{drawn}");
    for columns in [40, 200] {
        let done = run(site.command("plot", "--last").env("COLUMNS", columns.to_string()));
        assert_eq!(widest(&done.stdout), columns, "{}", done.stdout);
    }
}

#[test]
fn it_fits_a_terminals_screen() {
    let site = sweep().write();
    let mut terminal = Terminal::run(&mut site.command("plot", "--run bs8,bs16"));
    assert!(terminal.wait_for_exit().success());
    let screen = terminal.wait_for_text(&["Runs bs8, bs16", "━ bs8  ━ bs16", "Power (W)", " 30m "]);
    assert_eq!(widest(&screen), 80);
}

#[test]
fn runs_are_laid_over_each_other_by_elapsed_time() {
    let site = sweep().write();
    let drawn = text(&site, "--run bs8,bs16");
    assert_mentions(&drawn, &["a: bs8  b: bs16", "peaks: bs8 10.0 GiB, bs16 20.0 GiB"]);
    let picture = svg(&site, "--run bs8,bs16 --figures memory");
    let [short, long] = ["#0072B2", "#D55E00"].map(|colour| polylines(&picture, colour).remove(0));
    let length = |line: &[(i32, i32)]| f64::from(line[line.len() - 1].0 - line[0].0);
    assert!(short[0].0 == long[0].0 && short[0].1 > long[0].1);
    assert_near(length(&long) / length(&short), 2.0, 0.01);
    assert_mentions(&picture, &["xmlns=", "\nMemory (GiB)\n", "\nElapsed time\n", "\nbs16\n"]);
    assert!(!["href", "<script", "<style", "url("].iter().any(|part| picture.contains(part)));
}

#[test]
fn on_a_shared_gpu_the_memory_is_the_runs_own() {
    let neighbour = Program { user: "ben", job: 7, pid: 7, mib: |_| 30_720.0, ..TRAINING };
    let site = Scene::of(&[TRAINING, neighbour]).write();
    assert_mentions(&text(&site, "--job 4242"), &["peak 40.0 GiB", "memory is the run's own"]);
    assert_mentions(&text(&site, "--gpus 0"), &["peak 70.0 GiB"]);
    assert!(!text(&sweep().write(), "--last").contains("shared"));
}

#[test]
fn a_minutes_peak_survives_and_a_gap_stays_a_gap() {
    let mut scene = Scene::of(&[Program { minutes: 0..300, util_pct: |_| 10.0, ..TRAINING }]);
    scene.change_gpu(0, 60..61, |row| {
        (row.memory_used_max_mib, row.gpu_util_max_pct) = (Some(80_000.0), Some(100.0))
    });
    scene.rows.gpus.retain(|row| !(at(150)..at(180)).contains(&row.interval_start));
    let site = scene.write();
    for figure in ["memory", "util"] {
        let drawn = text(&site, &format!("--figures {figure}"));
        let outline = outline(&drawn);
        assert!(outline[14] < outline[5] && outline[14].is_some(), "{drawn}");
        assert!(outline[38..43] == [None; 5] && outline[35].and(outline[45]).is_some(), "{drawn}");
    }
    assert_eq!(polylines(&svg(&site, "--figures memory"), "#0072B2").len(), 2);
}

#[test]
fn its_own_phases_throttling_and_faults_are_marked() {
    let mut scene = sweep();
    scene.overheat(0, 70..80);
    scene.add_xid(0, 90, 48);
    scene.add_xid(1, 90, 79);
    for (launcher, name) in [(199, "eval <1>"), (299, "secret")] {
        let phase = scene.add_event(0, 65, "info", "phase");
        (phase.gpu_index, phase.gpu_uuid) = (None, String::new());
        (phase.process_id, phase.message) = (format!("0a1b2c3d-{launcher}-7"), name.into());
    }
    let site = scene.write();
    let drawn = text(&site, "--last");
    let column_of =
        |part| drawn.lines().rev().find_map(|line| Some(line[..line.find(part)?].chars().count()));
    let minute_of = |part| (column_of(part).expect(&drawn) - LEFT) as f64 * 60.0 / 73.0;
    for (part, minute) in [("eval <1>", 25.0), ("▓", 30.0), ("▲", 50.0), ("Xid 48", 50.0)] {
        assert_near(minute_of(part), minute, 1.0);
    }
    let picture = svg(&site, "--last");
    assert_mentions(&picture, &["eval &lt;1&gt;", "throttled", "Xid 48"]);
    assert!(
        !["secret", "Xid 79"].iter().any(|part| drawn.contains(part) || picture.contains(part))
    );
}

#[test]
fn a_jobs_gpus_are_laid_over_each_other_and_unrelated_ones_get_a_row_each() {
    let rank = |gpu| Program { gpu, pid: 100 + gpu, ..TRAINING };
    let site = Scene::of(&Vec::from_iter((0..8).map(rank))).write();
    let job = text(&site, "--job 4242");
    assert_mentions(&job, &["8 × NVIDIA H100 80GB HBM3 on 2 hosts", "h: node-08 GPU 3"]);
    let host = text(&site, "--host node-07");
    assert_eq!(host.lines().filter(|line| line.starts_with("GPU 3 │▁")).count(), 2, "{host}");
    assert!(widest(&job).max(widest(&host)) <= 80);
    assert_eq!(polylines(&svg(&site, "--host node-07"), "#0072B2").len(), 3 * 4);
}

#[test]
fn a_run_of_three_seconds_has_its_own_figures_and_not_its_rows() {
    let brief = Program { job: 0, minutes: 10..11, util_pct: |_| 88.0, ..TRAINING };
    let mut scene = Scene::of(std::slice::from_ref(&brief));
    let start = at(10).map(|time| time + chrono::TimeDelta::seconds(30));
    scene.add_run(&[brief], |_, row| (row.run_start, row.duration_s) = (start, Some(3.0)));
    scene.change_gpu(0, 10..11, |row| (row.gpu_util_pct, row.power_w) = (Some(4.4), Some(90.0)));
    let row = &mut scene.rows.processes[0];
    (row.process_start, row.running, row.duration_s) = (start, Some(0), Some(3.0));
    (row.gpu_time_s, row.energy_j) = (Some(3.0), Some(1500.0));
    let drawn = text(&scene.write(), "--user ada");
    assert_mentions(
        &drawn,
        &["3s from 2026-03-01 00:10:30", "peak 88 %", "peak 500 W", " 2s ", "less than one row"],
    );
    assert!(outline(&drawn).iter().all(Option::is_some), "{drawn}");
}

#[test]
fn figures_are_chosen_and_those_without_readings_are_named() {
    let site = sweep().write();
    let done = run(&mut site.command("plot", "--last --figures ram,cpu,clock,temperature,sm"))
        .expect_code(0);
    let captions =
        ["RAM (GiB)  peak 8.0 GiB", "CPU (cores)  peak 2.0 cores", "peak 1980 MHz", "peak 60 °C"];
    assert!(captions.map(|part| done.stdout.find(part).expect(&done.stdout)).is_sorted());
    assert_mentions(&done.stderr, &["no readings of: SM activity"]);
    for (flags, code, cause) in [
        ("--figures tensor", 1, "no readings of: Tensor activity"),
        ("--figures fan", 2, "temperature"),
        ("--run bs9", 1, "no rows match --run bs9"),
        ("--since 2027-01-01", 1, "the logs cover 2026-03-01"),
        ("-o run.png", 2, ".svg"),
    ] {
        assert_mentions(&run(&mut site.command("plot", flags)).expect_code(code).stderr, &[cause]);
    }
}

#[test]
fn other_tools_logs_are_drawn_with_times_or_without() {
    for (name, peak) in [
        ("query-gpu.csv", "GPU 0 11.7 GiB, GPU 1 3 MiB"),
        ("dmon.log", "11.7 GiB"),
        ("boxed.log", "11.7 GiB"),
        ("compute-apps.csv", "3.9 GiB"),
        ("nvml-py.csv", "3.9 GiB"),
    ] {
        let done = run(gpulogd().args(["plot", name]).current_dir(OTHER_LOGS)).expect_code(0);
        assert_mentions(&done.stdout, &[peak, "12:00"]);
    }
    let machine = Machine::with_gpus(0);
    let log = machine.write("smi.csv", "utilization.gpu [%]\n10 %\n90 %\n1e30 %\n50 %\n");
    let done = run(gpulogd().arg("plot").arg(log)).expect_code(0);
    assert_mentions(&done.stdout, &["peak 90 %", "counts its readings"]);
}

#[test]
fn a_name_cannot_move_the_cursor_or_break_the_file() {
    let mut scene = sweep();
    let name = "\x1b[2J</svg>日本語\u{ffff}".repeat(20);
    scene.rows.runs.iter_mut().for_each(|row| row.name = name.clone());
    let site = scene.write();
    let drawn = text(&site, "--run 99,199");
    assert!(!drawn.contains('\x1b') && widest(&drawn) <= 80, "{drawn}");
    let picture = svg(&site, "--run 99,199");
    assert!(picture.matches("</svg>").count() == 1 && !picture.contains(['\x1b', '\u{ffff}']));
}

#[test]
fn a_brief_run_that_had_its_gpu_alone_keeps_the_rows_peaks() {
    let brief = Program { job: 0, minutes: 10..11, util_pct: |_| 49.0, ..TRAINING };
    for (neighbour_s, peaks) in
        [(None, ["peak 93 %", "peak 620 W"]), (Some(20.0), ["peak 49 %", "peak 440 W"])]
    {
        let mut scene = Scene::of(std::slice::from_ref(&brief));
        scene.change_gpu(0, 10..11, |row| {
            (row.gpu_util_pct, row.gpu_util_max_pct) = (Some(4.5), Some(93.0));
            (row.power_w, row.power_max_w) = (Some(97.0), Some(620.0));
        });
        let row = &mut scene.rows.processes[0];
        (row.running, row.duration_s, row.gpu_time_s) = (Some(0), Some(3.0), Some(3.0));
        (row.device_util_pct, row.energy_j) = (Some(4.5), Some(1320.0));
        row.command = "/opt/conda/envs/vision/bin/python fit.py".into();
        if neighbour_s.is_some() {
            let mut later = row.clone();
            (later.user, later.pid, later.running) = ("ben".into(), Some(7), Some(1));
            (later.duration_s, later.gpu_time_s) = (neighbour_s, neighbour_s);
            scene.rows.processes.push(later);
        }
        let drawn = text(&scene.write(), "--user ada");
        assert_mentions(&drawn, &peaks);
        assert_mentions(&drawn, &["Run 100: python fit.py\n"]);
    }
}
