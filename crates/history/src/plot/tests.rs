use std::fs;

use chrono::{DateTime, Utc};
use model::csv_line;
use model::rows::Row;

use super::*;
use crate::plot::drawing::{Detail, GpuTimeline, Shade};
use crate::source::Logs;

const DETAIL: Detail = Detail { points: 100, holdings: 50, cells: 20 };
const START: i64 = 1_772_323_200_000;
const MINUTE: i64 = 60_000;

fn minute(minute: i64) -> Option<DateTime<Utc>> {
    DateTime::from_timestamp_millis(START + minute * MINUTE)
}

fn reading(at: i64, utilization: f64) -> GpuRow {
    GpuRow {
        interval_start: minute(at),
        timestamp: minute(at + 1),
        duration_s: Some(60.0),
        gpu_uuid: "GPU-a".to_owned(),
        gpu_util_pct: Some(utilization),
        ..GpuRow::default()
    }
}

fn holding(at: i64, pid: i64, idle_time_s: f64) -> ProcessRow {
    ProcessRow {
        interval_start: minute(at),
        timestamp: minute(at + 1),
        gpu_uuid: "GPU-a".to_owned(),
        pid: Some(pid),
        process_name: format!("task{pid}"),
        gpu_time_s: Some(60.0),
        idle_time_s: Some(idle_time_s),
        ..ProcessRow::default()
    }
}

fn text_of<R: Row>(rows: impl Iterator<Item = R>) -> Vec<u8> {
    let mut text = csv_line::header::<R>().into_bytes();
    csv_line::push_rows(&mut text, &rows.collect::<Vec<_>>());
    text
}

fn drawn(
    gpus: impl Iterator<Item = GpuRow>,
    processes: impl Iterator<Item = ProcessRow>,
) -> GpuTimeline {
    let directory = tempfile::tempdir().unwrap();
    fs::write(directory.path().join("gpus.csv"), text_of(gpus)).unwrap();
    fs::write(directory.path().join("processes.csv"), text_of(processes)).unwrap();
    let logs = Logs::find(&[directory.path().into()], Default::default()).unwrap();
    let history = logs.fold(|| History::new(false, None)).unwrap();
    history.view(DETAIL).unwrap().hosts.remove(0).gpus.remove(0)
}

fn minutes(span: Period) -> (i64, i64) {
    ((span.start - START) / MINUTE, (span.end - START) / MINUTE)
}

#[test]
fn one_minutes_peak_survives_a_month_read_backwards() {
    let rows = (0..43_200).rev().map(|at| reading(at, if at == 20_000 { 99.0 } else { 10.0 }));
    let lines = drawn(rows, [].into_iter()).series(Curve::Utilization).lines.clone();
    assert_eq!(lines.len(), 1);
    assert!(lines[0].len() <= DETAIL.points);
    let peaks: Vec<_> = lines[0].iter().filter(|point| point.peak == 99.0).collect();
    assert_eq!(peaks.len(), 1);
    assert!((peaks[0].span.start..peaks[0].span.end).contains(&(START + 20_000 * MINUTE)));
    assert!(peaks[0].mean < 11.0);
}

#[test]
fn missing_rows_unknown_values_and_suspends_all_break_the_line() {
    let rows = (0..90).filter(|at| !(10..20).contains(at) && !(60..70).contains(at));
    let rows = rows.map(|at| match at {
        30..40 => GpuRow { gpu_util_pct: None, ..reading(at, 0.0) },
        70 => GpuRow { interval_start: minute(60), ..reading(at, 5.0) },
        _ => reading(at, 5.0),
    });
    let lines = drawn(rows, [].into_iter()).series(Curve::Utilization).lines.clone();
    let spans = lines.iter().map(|line| minutes(line[0].span.joined(line[line.len() - 1].span)));
    assert_eq!(spans.collect::<Vec<_>>(), [(0, 10), (20, 30), (40, 60), (70, 90)]);
}

#[test]
fn throttling_and_loss_are_shaded_where_they_were() {
    let rows = (0..60).map(|at| match at {
        5..10 => GpuRow { throttled_s: Some(55.0), ..reading(at, 90.0) },
        10..12 => GpuRow { throttled_s: Some(1.0), ..reading(at, 90.0) },
        50.. => GpuRow { status: "lost".to_owned(), duration_s: Some(0.0), ..reading(at, 0.0) },
        _ => reading(at, 90.0),
    });
    let shades = drawn(rows, [].into_iter()).shades;
    let shades: Vec<_> = shades.into_iter().map(|(span, shade)| (minutes(span), shade)).collect();
    let expected =
        [((5, 10), Shade::Throttled), ((10, 12), Shade::PartlyThrottled), ((50, 60), Shade::Down)];
    assert_eq!(shades, expected);
}

#[test]
fn holders_share_the_height_only_while_they_overlap() {
    let first = (0..30).map(|at| holding(at, 1, if at < 20 { 0.0 } else { 60.0 }));
    let rows = first.chain((5..10).map(|at| holding(at, 2, 0.0)));
    let bars = drawn([].into_iter(), rows).holdings;
    let bars = bars.iter().map(|bar| (minutes(bar.span), bar.idle, bar.lane, bar.lanes));
    let expected = [((0, 20), false, 0, 2), ((5, 10), false, 1, 2), ((20, 30), true, 0, 1)];
    assert_eq!(bars.collect::<Vec<_>>(), expected);
}

#[test]
fn a_jobs_workers_are_one_bar_but_an_idle_one_stands_out() {
    let worker = |at, pid| ProcessRow {
        process_name: "python".to_owned(),
        ..holding(at, pid, if pid == 3 { 60.0 } else { 0.0 })
    };
    let rows = (0..10).flat_map(|at| (0..4).map(move |pid| worker(at, pid)));
    let bars = drawn([].into_iter(), rows).holdings;
    let bars = bars.iter().map(|bar| (minutes(bar.span), bar.idle, bar.several));
    assert_eq!(bars.collect::<Vec<_>>(), [((0, 10), false, true), ((0, 10), true, false)]);
}

#[test]
fn a_crowd_of_short_processes_leaves_no_holes() {
    let bars = drawn([].into_iter(), (0..5000).map(|at| holding(at, at, 0.0))).holdings;
    assert!(bars.len() <= DETAIL.holdings && bars.iter().all(|bar| bar.with_others));
    assert_eq!(bars.iter().map(|bar| bar.span.millis()).sum::<i64>(), 5000 * MINUTE);
}
