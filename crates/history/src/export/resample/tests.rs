use super::*;
use model::column::Cell;
use model::rows::{ActivityRow, GpuRow, ProcessRow, Row};

fn time(text: &str) -> DateTime<Utc> {
    text.parse().unwrap()
}

fn merged<R: Row>(rows: impl IntoIterator<Item = R>) -> Vec<R> {
    let (mut resampler, now) = (hourly(), Cell::Time(DateTime::UNIX_EPOCH));
    for mut row in rows {
        row.set(R::TIMESTAMP, now);
        add(&mut resampler, &row);
    }
    let mut rows = taken::<R>(resampler);
    rows.iter_mut().for_each(|row| row.set(R::TIMESTAMP, Cell::Unknown));
    rows
}

fn hourly() -> Resampler {
    Resampler::new(TimeBins::new(Duration::from_secs(3600), Zone::UTC))
}

fn add<R: Row>(resampler: &mut Resampler, row: &R) {
    let mut block = BlockBuilder::new(R::TABLE);
    block.push_row(row, |_| true);
    let (block, period) = (block.take(), Default::default());
    resampler
        .add(Entry { row: block.row(0), period, gpu: 0, is_chosen: true, is_another_tools: false })
        .unwrap();
}

fn taken<R: Row>(mut resampler: Resampler) -> Vec<R> {
    resampler.take_bin(None).unwrap()[R::TABLE as usize].rows().map(View::to_row).collect()
}

fn lasting(seconds: f64) -> GpuRow {
    GpuRow { duration_s: Some(seconds), ..GpuRow::default() }
}

#[test]
fn a_mean_is_weighted_by_the_time_in_which_it_is_known() {
    let rows = [(0.0, Some(100.0)), (10.0, Some(20.0)), (500.0, None), (30.0, Some(60.0))];
    let rows = rows.map(|(seconds, gpu_util_pct)| GpuRow { gpu_util_pct, ..lasting(seconds) });
    assert_eq!(merged(rows.clone()), [GpuRow { gpu_util_pct: Some(50.0), ..lasting(540.0) }]);
    assert_eq!(merged([rows[0].clone()]), rows[..1]);
}

#[test]
fn none_gives_way_to_any_reason() {
    let reasons = |lists: &[&str]| {
        let row = |list: &&str| GpuRow { throttle_reasons: list.to_string(), ..lasting(1.0) };
        merged(lists.iter().map(row)).remove(0).throttle_reasons
    };
    assert_eq!(reasons(&["none", "", "none"]), "none");
    let mixed = ["none", "hw_thermal|bit_11", "idle|hw_thermal", "none"];
    assert_eq!(reasons(&mixed), "idle|hw_thermal|bit_11");
}

#[test]
fn energy_is_the_counters_only_if_all_of_it_is() {
    let source = |rows: &[(f64, &str)]| {
        let row =
            |&(s, source): &(f64, &str)| GpuRow { energy_source: source.into(), ..lasting(s) };
        merged(rows.iter().map(row)).remove(0).energy_source
    };
    assert_eq!(source(&[(1.0, "counter"), (1.0, "power"), (1.0, "counter")]), "power");
    assert_eq!(source(&[(0.0, "power"), (1.0, "counter"), (0.0, "power")]), "counter");
}

#[test]
fn a_process_that_changes_hands_keeps_each_owners_total() {
    let row = |user: &str, seconds| ProcessRow {
        user: user.to_owned(),
        gpu_time_s: Some(seconds),
        ..ProcessRow::default()
    };
    let rows = [row("root", 1.0), row("user-a", 2.0), row("user-a", 4.0)];
    assert_eq!(merged(rows), [row("root", 1.0), row("user-a", 6.0)]);
}

#[test]
fn only_a_process_in_the_gpus_last_row_is_still_running() {
    let minute = |minute: u32| Some(time(&format!("2026-03-01T00:0{minute}:00Z")));
    for (last_seen, running) in [(2, 0), (3, 1)] {
        let mut resampler = hourly();
        for start in 0..3 {
            let (interval_start, timestamp) = (minute(start), minute(start + 1));
            add(&mut resampler, &GpuRow { interval_start, timestamp, ..GpuRow::default() });
        }
        add(
            &mut resampler,
            &ProcessRow { timestamp: minute(last_seen), running: Some(1), ..ProcessRow::default() },
        );
        let row = taken::<ProcessRow>(resampler).remove(0);
        let expected = (minute(0), minute(3), Some(running));
        assert_eq!((row.interval_start, row.timestamp, row.running), expected);
    }
}

#[test]
fn bins_follow_the_clocks_of_the_zone() {
    // Paris repeats the hour from 02:00 on 25 October 2026, at 01:00 UTC.
    for (zone, hours, instant, start) in [
        ("Europe/Paris", 1, "2026-10-25T00:30:00Z", "2026-10-25T00:00:00Z"),
        ("Europe/Paris", 1, "2026-10-25T01:30:00Z", "2026-10-25T01:00:00Z"),
        ("Europe/Paris", 6, "2026-10-25T04:30:00Z", "2026-10-24T22:00:00Z"),
        ("Europe/Paris", 24, "2026-10-25T22:30:00Z", "2026-10-24T22:00:00Z"),
        ("Asia/Kolkata", 1, "2026-10-25T00:10:00Z", "2026-10-24T23:30:00Z"),
        ("UTC", 168, "2026-10-25T23:00:00Z", "2026-10-19T00:00:00Z"),
    ] {
        let steps = TimeBins::new(Duration::from_secs(hours * 3600), zone.parse().unwrap());
        assert_eq!(steps.start_of(time(instant)), time(start), "{zone} {hours}h {instant}");
    }
}

#[test]
fn traffic_that_is_unknown_for_part_of_the_time_is_unknown() {
    let row = |pcie_tx_mib| ActivityRow {
        duration_s: Some(10.0),
        pcie_rx_mib: Some(1.0),
        pcie_tx_mib,
        ..ActivityRow::default()
    };
    let sum = merged([row(Some(5.0)), row(None), row(Some(5.0))]).remove(0);
    assert_eq!((sum.pcie_rx_mib, sum.pcie_tx_mib), (Some(3.0), None));
}
