//! The same answer after a trip through Windows or a spreadsheet.

use chrono::{DateTime, NaiveDateTime};
use encoding_rs::WINDOWS_1252;
use serde_json::json;

use super::scratch::*;
use crate::support::assert_mentions;
use model::rows::ProcessRow;

#[derive(Clone)]
struct Sheet(Vec<Vec<String>>);

impl Sheet {
    fn of(text: &str) -> Self {
        let mut reader =
            ::csv::ReaderBuilder::new().has_headers(false).from_reader(text.as_bytes());
        Self(
            reader
                .records()
                .map(|row| row.unwrap().iter().map(|cell| cell.trim().to_owned()).collect())
                .collect(),
        )
    }

    fn with(&self, change: impl FnOnce(&mut Vec<Vec<String>>)) -> Self {
        let mut changed = self.clone();
        change(&mut changed.0);
        changed
    }

    fn with_cells(&self, change: impl Fn(&str) -> Option<String>) -> Self {
        let change = |cell: &mut String| *cell = change(cell).unwrap_or(cell.clone());
        self.with(|rows| rows[1..].iter_mut().flatten().for_each(change))
    }

    fn with_dates(&self, format: &str) -> Self {
        self.with_cells(|cell| {
            let ours = DateTime::parse_from_rfc3339(cell).map(|time| time.naive_utc());
            let theirs = || NaiveDateTime::parse_from_str(&cell.replace('/', "-"), "%F %T%.f");
            Some(ours.or_else(|_| theirs()).ok()?.format(format).to_string())
        })
    }

    fn with_decimal_commas(&self) -> Self {
        self.with_cells(|cell| {
            cell.parse::<f64>().is_ok().then(|| cell.replace('.', ",").replace("12345", "12.345"))
        })
    }

    fn saved(&self, separator: u8) -> String {
        let mut writer = ::csv::WriterBuilder::new().delimiter(separator).from_writer(Vec::new());
        self.0.iter().for_each(|row| writer.write_record(row).unwrap());
        String::from_utf8(writer.into_inner().unwrap()).unwrap()
    }
}

fn variants(text: &str) -> Vec<(&'static str, Vec<u8>)> {
    let sheet = Sheet::of(text);
    let utf16 = |bytes: fn(u16) -> [u8; 2]| -> Vec<u8> {
        format!("\u{feff}{text}").encode_utf16().flat_map(bytes).collect()
    };
    let remark = |rows: &mut Vec<Vec<String>>| {
        rows.iter_mut().for_each(|row| row.insert(1, String::new()));
        (rows[0][1], rows[2][1]) = ("Remarks".into(), "two\nlines".into());
    };
    let header = |name: &mut String| *name = name.replace('_', " ").to_uppercase();
    let saved = [
        ("BOM and CRLF", format!("\u{feff}{}", text.replace('\n', "\r\n"))),
        ("CR", text.replace('\n', "\r")),
        ("no last line end", text.trim_end().to_owned()),
        ("blank lines", text.replace('\n', "\n\n,,,\n")),
        ("title and total", format!("sep=,\nGPU use, March,,\n\n{text}Total,1,2\n")),
        ("tabs", sheet.saved(b'\t')),
        ("semicolons", sheet.with_decimal_commas().saved(b';')),
        ("quoted decimal commas", sheet.with_decimal_commas().saved(b',')),
        ("header in words", sheet.with(|rows| rows[0].iter_mut().for_each(header)).saved(b',')),
        (
            "columns reversed",
            sheet.with(|rows| rows.iter_mut().for_each(|row| row.reverse())).saved(b','),
        ),
        ("extra column", sheet.with(remark).saved(b',')),
        ("latest first", sheet.with(|rows| rows[1..].reverse()).saved(b',')),
        ("sorted", sheet.with(|rows| rows[1..].sort_by_key(|row| row[4..].to_vec())).saved(b',')),
        ("American dates", sheet.with_dates("%-m/%-d/%Y %-I:%M:%S%.f %p").saved(b',')),
        ("German dates", sheet.with_dates("%d.%m.%Y %T%.f").saved(b';')),
        ("named months", sheet.with_dates("%d %b %Y %T%.f").saved(b',')),
    ];
    let encoded = [
        ("UTF-16LE", utf16(u16::to_le_bytes)),
        ("UTF-16BE, gzipped", gzip(utf16(u16::to_be_bytes))),
    ];
    saved.into_iter().map(|(what, text)| (what, text.into_bytes())).chain(encoded).collect()
}

fn assert_survives(name: &str, text: &str, flags: &str) {
    let expected = Scratch::with(name, text).report(&format!("{name} {flags}"));
    assert!(!expected.rows.is_empty());
    for (what, content) in variants(text) {
        let report = Scratch::with(name, content).report(&format!("{name} {flags} --strict"));
        assert_eq!(report.rows, expected.rows, "{what}: {:?}", report.warnings);
    }
}

#[test]
fn the_gpus_table_survives_under_its_own_name() {
    assert_survives(GPUS, &csv(&gpu_rows()), "--by day,gpu");
}

/// From 8 MiB on, cores share a file.
#[test]
fn a_large_file_survives_too() {
    let long =
        |start| ProcessRow { command: "x".repeat(1000), ..process_row("demo-ada", 1, start, 1.0) };
    let text = csv(&(0..7400).map(long).collect::<Vec<_>>());
    assert!((8 << 20..9 << 20).contains(&text.len()));
    for name in [PROCESSES, "large.csv"] {
        assert_survives(name, &text, "--by user,month");
    }
}

#[test]
fn the_processes_table_survives_under_another() {
    assert_survives("Book1.CSV", &csv(&process_rows()), "--by day,process");
}

#[test]
fn nvidia_smi_survives() {
    assert_survives("log.csv", &fixture("query-gpu.csv"), "--by day,gpu");
}

#[test]
fn nvml_py_survives() {
    assert_survives("log.csv", &fixture("nvml-py.csv"), "--by day,process");
}

#[test]
fn a_missing_time_is_worked_out_and_a_missing_figure_is_unknown() {
    let without = |name: &str| {
        Sheet::of(&csv(&gpu_rows())).with(|rows| {
            let column = rows[0].iter().position(|found| found == name).unwrap();
            rows.iter_mut().for_each(|row| drop(row.remove(column)));
        })
    };
    let report = |name| Scratch::with(GPUS, without(name).saved(b',')).report(". --by day");
    report("interval_start").expect("hours", AS_IS, &[4.0, 1.5]);
    report("energy_j").expect("energy_kwh", AS_IS, &[UNKNOWN, UNKNOWN]);
    assert_mentions(report("energy_j").only_warning(), &["missing columns: energy_j"]);
}

#[test]
fn an_ambiguous_date_takes_a_flag_or_the_files_name() {
    let text = Sheet::of(&csv(&gpu_rows()[..1]).replace("03-13", "03-04"))
        .with_dates("%d/%m/%Y %R")
        .saved(b',');
    let logs = Scratch::with("log.csv", &text);
    assert_mentions(&logs.refusal("log.csv", 1), &["04/03/2026", "--date-order"]);
    assert_eq!(logs.report("log.csv --by day --date-order dmy").rows[0]["day"], "2026-03-04");
    assert_eq!(logs.report("log.csv --by day --date-order mdy").rows[0]["day"], "2026-04-03");
    let named = Scratch::with("gpus-node1-20260304T220000Z.csv", &text);
    assert_eq!(named.report(". --by day").rows[0]["day"], "2026-03-04");
}

#[test]
fn a_later_row_settles_the_dates_before_it() {
    let text = "timestamp,power.draw\n3/12/2026 23:59,1\n3/13/2026 0:00,1\n";
    assert_eq!(Scratch::with("log", text).report("log").json["from"], "2026-03-12T23:59:00.000Z");
}

#[test]
fn an_ambiguous_number_takes_a_flag() {
    let logs = Scratch::with("log", "index;memory.used\n0;1.234\n");
    assert_mentions(&logs.refusal("log", 1), &["1.234", "--decimal-mark"]);
    logs.report("log --decimal-mark comma").expect("peak_memory_mib", AS_IS, &[1234.0]);
}

#[test]
fn a_flag_beats_the_guess_that_dots_put_the_day_first() {
    let logs = Scratch::with("log", "timestamp;power.draw\n03.04.2026 10:00;1\n");
    assert_eq!(logs.report("log").json["from"], "2026-04-03T10:00:00.000Z");
    assert_eq!(logs.report("log --date-order mdy").json["from"], "2026-03-04T10:00:00.000Z");
}

#[test]
fn a_flag_that_the_dates_disprove_is_pointed_out() {
    let text = "timestamp;power.draw\n12.04.2026 23:59;1\n13.04.2026 00:00;1\n";
    let report = Scratch::with("log", text).report("log --date-order mdy");
    assert_eq!(report.json["from"], "2026-04-12T23:59:00.000Z");
    assert_mentions(report.only_warning(), &["--date-order was not followed"]);
}

#[test]
fn windows_1252_is_read_wherever_its_first_letter_comes() {
    for user in ["josé", "søren", "müller", "françois", "ñandú", "åsa", "þór"] {
        let rows = [process_row("demo-ada", 1, 0, 1.0), process_row(user, 2, 1, 0.5)];
        let text = csv(&rows);
        let report = Scratch::with(PROCESSES, WINDOWS_1252.encode(&text).0).report(". --by user");
        assert_eq!(report.column("user"), json!(["demo-ada", user]));
        report.expect("gpu_hours", AS_IS, &[1.0, 0.5]);
    }
    let text = "time,GPU Temp (°C),GPU Power (W)\n1773489600,50,100\n1773489610,51 °C,100\n";
    let report = Scratch::with("log", WINDOWS_1252.encode(text).0).report("log");
    report.expect("energy_kwh", JOULES, &[1000.0]);
    assert_eq!(report.warnings, [""; 0]);
}

#[test]
fn utf_16_without_its_mark_is_refused_by_that_name() {
    let text = fixture("query-gpu.csv");
    for to_bytes in [u16::to_le_bytes, u16::to_be_bytes] {
        let bytes: Vec<u8> = text.encode_utf16().flat_map(to_bytes).collect();
        assert_mentions(&Scratch::with("log", &bytes).refusal("log", 1), &["UTF-16", "UTF-8"]);
        assert_mentions(&Scratch::with("log", gzip(bytes)).refusal("log", 1), &["UTF-16", "UTF-8"]);
    }
}
