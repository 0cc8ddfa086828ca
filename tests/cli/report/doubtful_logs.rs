//! Logs whose columns are not what they seem, and logs that are not read at all.

use super::scratch::*;
use crate::support::assert_mentions;

/// Four rows 10 s apart. `N` in `cells` counts from 1.
fn log(header: &str, cells: &str) -> Scratch {
    let row =
        |n: u32| format!("{},{}\n", 1_773_489_590 + n * 10, cells.replace('N', &n.to_string()));
    Scratch::with("log", format!("{header}\n{}", (1..=4).map(row).collect::<String>()))
}

#[test]
fn a_bad_column_costs_only_itself() {
    for (column, cells) in [("PowerCap", "250000"), ("gpu_temp", "warm"), ("gpu_util", "N00")] {
        let logs = log(&format!("time,gpu_power_w,{column}"), &format!("100,{cells}"));
        let report = logs.report("log --strict");
        report.expect("energy_kwh", JOULES, &[3000.0]);
        report.expect("mean_util_pct", AS_IS, &[UNKNOWN]);
        assert_mentions(report.only_warning(), &["ignored the column", column]);
    }
}

#[test]
fn a_utilization_that_is_the_share_of_memory_is_unknown() {
    let logs = log("time,memory_used_mb,memory_total_mb,utilization_pct", "N000,10000,N0.0");
    for path in ["log", "."] {
        let report = logs.report(path);
        report.expect("mean_util_pct", AS_IS, &[UNKNOWN]);
        report.expect("peak_memory_mib", AS_IS, &[4000.0]);
        assert_mentions(report.only_warning(), &["utilization_pct", "used over total"]);
    }
    let insisted = logs.report("log --columns timestamp,memory.used,memory.total,utilization.gpu");
    insisted.expect("mean_util_pct", AS_IS, &[30.0]);
    let full = log("time,memory_used_mb,memory_total_mb,utilization_pct", "9990,10000,100");
    full.report("log").expect("mean_util_pct", AS_IS, &[100.0]);
}

#[test]
fn a_time_and_one_reading_are_enough() {
    let report = log("Timestamp (s),Power (W),Performance State", "100,P0").report(".");
    report.expect("energy_kwh", JOULES, &[3000.0]);
    assert_eq!(report.warnings, [""; 0]);
    // It might be an electricity meter's, so it has to be named.
    let logs = log("time,power_w", "100");
    assert_mentions(&logs.refusal(".", 1), &["no logs"]);
    logs.report("log").expect("energy_kwh", JOULES, &[3000.0]);
    assert_mentions(logs.report("log").only_warning(), &["does not say GPU"]);
}

#[test]
fn bare_numbers_are_seconds_unless_they_may_be_milliseconds() {
    let logs = Scratch::with("log", "timestamp,gpu_power_w\n0.5,100\n10.5,100\n20.5,100\n");
    logs.report("log").expect("hours", SECONDS, &[20.0]);
    assert_mentions(logs.report("log").only_warning(), &["taken for seconds"]);
    logs.report("log --assume-interval 1s").expect("hours", SECONDS, &[2.0]);
    let logs = Scratch::with("log", "timestamp,gpu_power_w\n0,100\n500,100\n1000,100\n");
    logs.report("log").expect("hours", AS_IS, &[UNKNOWN]);
}

#[test]
fn given_columns_win_over_a_header() {
    let report =
        log("time,gpu_util,gpu_power_w", "40,100").report("log --columns timestamp,power.draw,_");
    report.expect("energy_kwh", JOULES, &[1200.0]);

    let in_milliwatts =
        log("time,Power (mW)", "100000").report("log --columns timestamp,power.draw");
    in_milliwatts.expect("energy_kwh", JOULES, &[3000.0]);

    let one_more = log("time,gpu_power_w", "7,100");
    assert_mentions(&one_more.refusal("log", 1), &["3 cells", "--columns"]);
    let report = one_more.report("log --columns timestamp,_,power.draw --strict");
    report.expect("energy_kwh", JOULES, &[3000.0]);
}

#[test]
fn given_columns_leave_our_own_logs_and_those_they_cannot_fit() {
    let names = ["_"; 39].join(",");
    let own = Scratch::with("a.csv", csv(&gpu_rows()).replace('Z', ""));
    own.report(&format!("a.csv --columns {names},power.draw")).expect("hours", AS_IS, &[3.5, 2.0]);
    let report = log("time,gpu_power_w", "100").report("log --columns timestamp,index,memory.used");
    report.expect("energy_kwh", JOULES, &[3000.0]);
    assert_mentions(report.only_warning(), &["its header was used"]);
}

#[test]
fn dates_and_rules_between_rows_are_no_damage() {
    for between in [
        "2026-03-14 12:00:SS\n----",
        "=== Checked at Sat Mar 14 12:00:SS UTC 2026 ===",
        "1773489600",
    ] {
        let block =
            |second| format!("{between}\n2026/03/14 12:00:SS.100, 100\n").replace("SS", second);
        let rows = block("00") + &block("30");
        let logs = Scratch::with("bare", &rows);
        logs.write("headed", format!("timestamp, power.draw [W]\n{rows}"));
        for args in ["bare --columns timestamp,power.draw", "headed"] {
            let report = logs.report(args);
            report.expect("energy_kwh", JOULES, &[3000.0]);
            assert_eq!(report.warnings, [""; 0], "{between}");
        }
    }
}

#[test]
fn what_is_not_read_is_refused_by_name_and_without_advice() {
    for (what, text) in [
        (
            "codecarbon",
            "timestamp,duration,emissions,gpu_power,energy_consumed\n1773489600,9,1,90,1\n",
        ),
        ("whole runs", "time,duration_ms,gpu_power_w,energy_j\n1773489600,900,100,90\n"),
        ("for each GPU", "time,gpu0_util,gpu1_util\n1773489600,10,20\n"),
        ("gpustat", "node1  Sat Mar 14 12:00:00 2026\n[0] Demo | 40'C,  5 % | 9 / 80 MB |\n"),
        ("dcgmi", "#Entity  GPUTL  POWER\nID\nGPU 0    5  90.1\nGPU 1    7  80.2\n"),
        ("JSON", "{\"time\": 1773489600, \"gpu\": [1, 2, 3, 4]}\n"),
        ("nvidia-smi -q", "Driver Version : 1.0\nAttached GPUs : 1\n    Gpu : 5 %\n"),
        ("known format", "Loading\nthe\ndata\nof\nshape\n3, 224, 224\nDone\n"),
        ("known format", "2026-03-14 12:00:00 gpu=0 util=5% power=90W\n"),
    ] {
        let refusal = Scratch::with("log", text).refusal("log", 1);
        assert_mentions(&refusal, &[what]);
        assert!(!refusal.contains("--columns"), "{refusal}");
    }
}

#[test]
fn samples_that_lie_far_apart_need_a_schedule() {
    let at_hours = |hours: &[i64]| {
        let rows = |at| format!("{0},0,1000\n{0},1,1000\n", 1_773_489_600 + at * 3600);
        let rows: String = hours.iter().map(rows).collect();
        Scratch::with("log", format!("time,gpu,gpu_power_w\n{rows}"))
    };
    for hours in [&[0, 740][..], &[0, 26, 103], &[0, 2, 7, 8, 11, 20]] {
        let report = at_hours(hours).report("log");
        report.expect("energy_kwh", AS_IS, &[UNKNOWN; 2]);
        report.expect("mean_power_w", AS_IS, &[1000.0; 2]);
        assert_mentions(report.only_warning(), &["no schedule", "--assume-interval"]);
    }
    let assumed = at_hours(&[0, 740]).report("log --assume-interval 1h");
    assumed.expect("energy_kwh", AS_IS, &[1.0; 2]);
    assert_eq!(assumed.warnings, [""; 0]);
    at_hours(&[0, 2, 4]).report("log").expect("energy_kwh", AS_IS, &[4.0; 2]);
}

#[test]
fn a_maximum_or_the_free_memory_can_contradict_a_reading() {
    for (column, cell) in [("Memory Max", "10000"), ("memory_free_mb", "1000")] {
        let rows = format!("1773489600,90.0,9000,{cell}\n1773489610,90.0,9000,{cell}\n");
        let last = if column == "Memory Max" { "10000" } else { "7500" };
        let text =
            format!("time,gpu_util,Memory Used,{column}\n{rows}1773489620,25.0,2500,{last}\n");
        let report = Scratch::with("log", text).report("log");
        report.expect("mean_util_pct", AS_IS, &[UNKNOWN]);
        assert_mentions(report.only_warning(), &["gpu_util", "used over total"]);
    }
    let report = log("time,gpu_power_w,Power Max", "N00,150").report("log");
    report.expect("energy_kwh", JOULES, &[4000.0]);
    assert_mentions(report.only_warning(), &["line 5", "power limit"]);
}

#[test]
fn numbers_that_no_gpu_has_are_not_taken_in_silence() {
    let report = log("time,gpu_memory_used,memory_total", "N,24").report("log");
    assert_mentions(report.only_warning(), &["looks like GiB"]);
    let logs = log("time,gpu_power_w", "6000");
    logs.report("log").expect("energy_kwh", AS_IS, &[UNKNOWN]);
    assert_mentions(logs.report("log").only_warning(), &["gpu_power_w", "power_mw"]);
    logs.report("log --columns timestamp,power_mw").expect("energy_kwh", JOULES, &[180.0]);
}

#[test]
fn a_date_on_its_own_line_belongs_to_the_times_below_it() {
    let query = |time: &str| {
        format!("C:\\demo>time /T\r\n{time}\r\nC:\\demo>nvidia-smi\r\npower.draw [W]\r\n100 W\r\n")
    };
    let queries = ["11:58 PM", "11:59 PM", "12:00 AM"].map(query).concat();
    let report =
        Scratch::with("log", format!("Sat 03/14/2026 \r\n{queries}")).report("log --strict");
    assert_eq!(report.json["to"], "2026-03-15T00:00:00.000Z");
    report.expect("energy_kwh", JOULES, &[12_000.0]);
    assert_eq!(report.warnings, [""; 0]);
}

#[test]
fn a_flag_that_the_log_has_no_use_for_is_named() {
    let logs = Scratch::with("log", fixture("boxed.log"));
    for (flag, value) in
        [("--columns", "timestamp,index"), ("--assume-interval", "1s"), ("--assume-gpus", "2")]
    {
        let report = logs.report(&format!("log {flag} {value}"));
        assert_mentions(report.only_warning(), &[flag, "has no effect"]);
    }
}

#[test]
fn one_row_out_of_order_in_a_long_log_costs_no_time() {
    let mut seconds: Vec<_> = (0..=100_800).collect();
    seconds.swap(500, 50_000);
    let rows: String = seconds.iter().map(|it| format!("{},0,100\n", 1_773_489_600 + it)).collect();
    let report = Scratch::with("log", format!("time,index,gpu_power_w\n{rows}")).report("log");
    report.expect("hours", AS_IS, &[28.0]);
    assert_mentions(report.only_warning(), &["put in order"]);
}
