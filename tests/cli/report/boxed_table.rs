//! The table of plain `nvidia-smi`.

use serde_json::json;

use super::scratch::*;
use crate::support::assert_mentions;

#[track_caller]
fn assert_is_the_fixture(text: impl AsRef<[u8]>) {
    let logs = Scratch::with("log", text);
    let report = logs.report("log --by gpu --strict");
    assert_eq!(report.warnings, [""; 0]);
    assert_eq!(report.column("gpu_name"), json!(["Simulated GPU", null]));
    report.expect("samples", AS_IS, &[3.0, 3.0]);
    report.expect("hours", SECONDS, &[20.0, 20.0]);
    report.expect("mean_util_pct", AS_IS, &[75.0, UNKNOWN]);
    report.expect("energy_kwh", JOULES, &[4500.0, UNKNOWN]);
    report.expect("peak_memory_mib", AS_IS, &[12_000.0, 3.0]);
    let report = logs.report("log --by process");
    assert_eq!(report.column("pid"), json!([4001, 4002, 900, null]));
    assert_eq!(report.rows[0]["command"], "/opt/demo/train");
    report.expect("gpu_hours", SECONDS, &[17.5, 2.5, 0.0, 20.0]);
    report.expect("energy_kwh", JOULES, &[3875.0, 625.0, 0.0, UNKNOWN]);
    report.expect("peak_process_memory_mib", AS_IS, &[3000.0, 1000.0, 40.0, UNKNOWN]);
}

fn with_each_line(change: impl Fn(&str) -> String) -> String {
    fixture("boxed.log").lines().map(|line| change(line) + "\n").collect()
}

#[test]
fn a_loop_gives_gpus_and_processes() {
    assert_is_the_fixture(fixture("boxed.log"));
}

#[test]
fn what_surrounds_the_table_is_no_damage() {
    let output = "Epoch 1, step 5, loss=0.4\n| epoch 1 | loss 2.5 | 5 \" |\nGPU0 ok, GPU1 ok\n";
    let preamble = "Collecting demo\n".repeat(600);
    assert_is_the_fixture(preamble + &with_each_line(|line| format!("{line}\n{output}")));
    assert_is_the_fixture(with_each_line(|line| format!("\t{line}   \r")));
    assert_is_the_fixture(with_each_line(|line| format!("\x1b[36m(worker)\x1b[0m {line}")));
    assert_is_the_fixture(with_each_line(|line| format!("2026-03-14T12:00:30.5Z {line}")));
    assert_is_the_fixture(with_each_line(|line| line.replace(' ', "\u{a0}")));
}

#[test]
fn a_prefix_may_have_bars() {
    for prefix in ["trainer-1  | ", "2026-03-14 12:00:30,123 | INFO | ", "a | 0 | b | c | d | e | "]
    {
        assert_is_the_fixture(with_each_line(|line| format!("{prefix}{line}")));
    }
}

#[test]
fn a_label_before_each_line_is_its_host() {
    let text = with_each_line(|line| format!("node1: {line}\nnode2: {line}"));
    let report = Scratch::with("log", text).report("log --by gpu --gpus 0");
    assert_eq!(report.column("host"), json!(["node1", "node2"]));
    report.expect("energy_kwh", JOULES, &[4500.0; 2]);
}

/// Two tables a minute apart, with these lines below their banners.
fn tables(lines: &[&str]) -> Scratch {
    let table = |minute| {
        let banner = "| NVIDIA-SMI 1.00   Driver Version: 1.00 |";
        format!("Sat Mar  7 12:0{minute}:00 2026\n{banner}\n{}\n", lines.join("\n"))
    };
    Scratch::with("log", table(0) + &table(1))
}

#[test]
fn every_drivers_layout_is_read() {
    for lines in [
        [
            "| 0.  Demo 80                   | 0000:01:00.0  Off    |         0          0 |",
            "|  30%   62 C  P0   60W / 225W  |  17%  420MB / 2550MB |   40%     Default    |",
            "| Compute processes:                                               GPU Memory |",
            "|  0.  4001     ./demo run                                             400MB  |",
        ],
        [
            "|   0  Demo 80             Off  | 0000:01:00.0     Off |                    0 |",
            "| N/A   35C    P0    60W / 125W |    420MiB /  4095MiB |     40%   E. Process |",
            "| Processes:                                                       GPU Memory |",
            "|    0      4001    C   ./demo run                                     400MiB |",
        ],
        [
            "|   0  Demo 80            WDDM  | 00000000:01:00.0  On |                  N/A |",
            "|100%  100C   P12    60W /  N/A |    420MiB /  4096MiB |     40%      Default |",
            "| Processes:                                                                  |",
            "|    0   N/A  N/A      4001    C+G   ./demo run                        400MiB |",
        ],
    ] {
        let logs = tables(&lines);
        let report = logs.report("log --by gpu");
        assert_eq!(report.column("gpu_name"), json!(["Demo 80"]));
        report.expect("energy_kwh", JOULES, &[3600.0]);
        report.expect("mean_util_pct", AS_IS, &[40.0]);
        report.expect("peak_memory_mib", AS_IS, &[420.0]);
        let report = logs.report("log --by process");
        assert_eq!(report.column("command"), json!(["./demo run"]));
        report.expect("peak_process_memory_mib", AS_IS, &[400.0]);
    }
}

#[test]
fn the_windows_on_a_desktop_are_not_charged() {
    let logs = tables(&[
        "|   0  Demo 80            WDDM  | 00000000:01:00.0  On |                  N/A |",
        "| 30%   40C    P8    60W / 200W |    420MiB /  4096MiB |      0%      Default |",
        "| Processes:                                                                  |",
        "|    0   N/A  N/A       900    C+G   desktop.exe                        N/A   |",
        "|    0   N/A  N/A      4001      C   demo.exe                           N/A   |",
    ]);
    let report = logs.report("log --by process");
    assert_eq!(report.column("pid"), json!([4001, 900]));
    report.expect("gpu_hours", SECONDS, &[60.0, 0.0]);
}

#[test]
fn mig_instances_are_neither_gpus_nor_processes() {
    let logs = tables(&[
        "|   3  Demo 80             On   | 00000000:01:00.0 Off |                   On |",
        "| N/A   30C    P0    60W / 400W |                  N/A |     N/A      Default |",
        "|                               |                      |              Enabled |",
        "| MIG devices:                                                                |",
        "|  3   13   0   0  |    300MiB /  4864MiB | 14      0 |  1   0    0    0    0 |",
        "|                  |      0MiB /  8191MiB |           |                       |",
        "| Processes:                                                                  |",
        "|    3   13    0       4001      C   ./demo                             N/A   |",
    ]);
    let report = logs.report("log --by gpu");
    assert_eq!(report.column("gpu_index"), json!([3]));
    report.expect("mean_util_pct", AS_IS, &[UNKNOWN]);
    report.expect("peak_memory_mib", AS_IS, &[UNKNOWN]);
    let report = logs.report("log --by process");
    assert_eq!(report.column("pid"), json!([4001]));
    report.expect("peak_process_memory_mib", AS_IS, &[UNKNOWN]);
    report.expect("idle_gpu_hours", AS_IS, &[UNKNOWN]);
}

#[test]
fn one_table_alone_has_readings_and_no_hours() {
    let text = fixture("boxed.log");
    let last = &text[text.rfind("Sat Mar").unwrap()..];
    for table in [last, last.split_once('\n').unwrap().1] {
        let report = Scratch::with("log", table).report("log --by gpu --gpus 0");
        report.expect("peak_memory_mib", AS_IS, &[12_000.0]);
        report.expect("mean_util_pct", AS_IS, &[50.0]);
        report.expect("energy_kwh", AS_IS, &[UNKNOWN]);
    }
}

#[test]
fn the_lines_that_grep_left_are_read() {
    let text = fixture("boxed.log");
    let kept = text.lines().filter(|line| line.contains("2026") || line.contains("Default"));
    let report = Scratch::with("log", kept.collect::<Vec<_>>().join("\n")).report("log --by gpu");
    report.expect("energy_kwh", JOULES, &[4500.0, UNKNOWN]);
    assert_mentions(report.only_warning(), &["inferred 2 GPUs"]);
}

#[test]
fn a_lost_or_torn_line_costs_one_sample_and_is_reported() {
    let text = fixture("boxed.log");
    let name = text.rfind("|   0  Simulated").unwrap();
    let without_name = format!("{}x{}", &text[..name], &text[name + 6..]);
    let torn = &text[..text.rfind("12000MiB").unwrap() + 3];
    for text in [&without_name, torn] {
        let report = Scratch::with("log", text).report("log --by gpu --gpus 0");
        report.expect("samples", AS_IS, &[2.0]);
        assert_mentions(report.only_warning(), &["1 damaged row"]);
    }
}

#[test]
fn power_far_above_the_limit_is_unknown() {
    let text = fixture("boxed.log").replace("100W /", "793W /");
    let report = Scratch::with("log", text).report("log --by gpu --gpus 0");
    report.expect("energy_kwh", JOULES, &[2500.0]);
    assert_mentions(report.only_warning(), &["line 10", "power limit"]);
}

#[test]
fn of_tables_and_rows_in_one_file_the_kind_with_more_samples_is_read() {
    let text = fixture("boxed.log");
    let (header, table) = ("timestamp, power.draw [W]\n", &text[text.rfind("Sat Mar").unwrap()..]);
    let row = |second| format!("2026/03/14 12:01:{second}.000, 100.00 W\n");
    let rows = [row(10), row(20), table.to_owned(), row(30), row(40), row(50)].concat();
    let logs = Scratch::with("headed", format!("{table}{header}{rows}"));
    logs.write("bare", format!("{table}{rows}"));
    for args in ["headed", "bare --columns timestamp,power.draw"] {
        logs.report(&format!("{args} --by gpu --strict")).expect("energy_kwh", JOULES, &[4000.0]);
    }
    assert_is_the_fixture(format!("{header}{}{text}", row(10)));
}
