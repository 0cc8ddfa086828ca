use std::sync::Arc;
use std::time::Duration;

use proptest::collection::{btree_map, vec};
use proptest::option;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;
use crate::analysis::step::Stepper;
use model::poll::HostProcess;
use model::reading::{
    GpuProcess, GpuReading, InstanceId, Kinds, MigInstance, ProcessList, Sample, Work,
};
use model::throttle::Reasons;
use model::units::Bytes;

const SECOND: Duration = Duration::from_secs(1);

#[derive(Default)]
struct Recorder {
    stepper: Stepper,
    interval: Interval,
    latest: Poll,
}

impl Recorder {
    fn poll(&mut self, step: Option<Duration>, sample: Sample) -> &mut Self {
        let pids = sample.processes.entries.iter().map(|entry| (entry.pid, HostProcess::default()));
        self.latest = Poll {
            at: self.latest.at + step.unwrap_or(SECOND * 3600),
            step,
            processes: pids.collect(),
            gpus: vec![GpuReading::new(0, Arc::default(), Ok(sample))],
            ..Poll::default()
        };
        self.interval.add(&self.latest, &self.stepper.advance(&self.latest));
        self
    }

    fn close(&mut self) -> Rows {
        self.interval.close(&self.latest, "host")
    }

    fn row(&mut self) -> GpuRow {
        self.close().gpus.remove(0)
    }
}

fn drawing(watts: f64, counter_j: Option<u64>) -> Sample {
    Sample {
        power_w: Some(watts),
        energy_counter_mj: counter_j.map(|j| j * 1000),
        ..Sample::default()
    }
}

#[test]
fn the_first_row_has_its_reading_and_empty_sums() {
    let row = Recorder::default().poll(None, drawing(350.0, Some(9))).row();
    assert_eq!((row.duration_s, row.power_w, row.energy_j), (Some(0.0), Some(350.0), Some(0.0)));
    assert_eq!(
        (row.interval_start, row.gpu_util_pct, row.throttled_s),
        (row.timestamp, None, None)
    );
}

#[test]
fn means_are_weighted_by_time() {
    let mut recorder = Recorder::default();
    recorder.poll(None, drawing(999.0, None)).close();
    let row = recorder
        .poll(Some(SECOND), drawing(400.0, None))
        .poll(Some(SECOND * 3), drawing(100.0, None))
        .row();
    assert_eq!(
        (row.power_w, row.power_max_w, row.energy_j),
        (Some(175.0), Some(400.0), Some(700.0))
    );
}

#[test]
fn a_reset_or_leaping_counter_falls_back_on_power() {
    let mut recorder = Recorder::default();
    recorder.poll(None, drawing(100.0, Some(5000))).close();
    for (counter_j, joules, source) in [
        (5120, 120.0, "counter"),
        (7, 100.0, "power"),
        (97, 90.0, "counter"),
        (1 << 40, 100.0, "power"),
    ] {
        let row = recorder.poll(Some(SECOND), drawing(100.0, Some(counter_j))).row();
        assert_eq!((row.energy_j, row.energy_source.as_str()), (Some(joules), source));
    }
}

#[test]
fn counters_that_never_move_give_way_to_the_readings() {
    let frozen = || Sample {
        reasons: Some(Reasons::SW_THERMAL),
        throttle_counters: [Some(Duration::ZERO); 5],
        ..drawing(100.0, Some(5000))
    };
    let mut recorder = Recorder::default();
    recorder.poll(None, frozen()).poll(Some(SECOND * 6), frozen()).close();
    let row = recorder.poll(Some(SECOND), frozen()).row();
    assert_eq!((row.energy_j, row.energy_source.as_str()), (Some(100.0), "power"));
    assert_eq!(row.throttle_sw_thermal_s, Some(1.0));
}

#[test]
fn a_suspend_adds_neither_time_nor_energy() {
    let mut recorder = Recorder::default();
    recorder.poll(None, drawing(100.0, Some(0))).close();
    let row = recorder
        .poll(None, drawing(100.0, Some(9000)))
        .poll(Some(SECOND), drawing(100.0, Some(9100)))
        .row();
    assert_eq!((row.duration_s, row.energy_j), (Some(1.0), Some(100.0)));
}

#[test]
fn a_clock_step_in_either_direction_leaves_the_duration_alone() {
    for hours in [-5, 5] {
        let mut recorder = Recorder::default();
        let first = recorder.poll(None, drawing(100.0, None)).row();
        recorder.latest.at.wall += TimeDelta::hours(hours);
        let row = recorder.poll(Some(SECOND), drawing(100.0, None)).row();
        assert_eq!((row.duration_s, row.energy_j), (Some(1.0), Some(100.0)));
        assert!(row.interval_start < row.timestamp);
        assert_eq!(row.interval_start == first.timestamp, hours > 0);
    }
}

#[test]
fn consecutive_rows_never_share_a_timestamp() {
    let mut recorder = Recorder::default();
    let first = recorder.poll(None, Sample::default()).row();
    let second = recorder.poll(Some(Duration::ZERO), Sample::default()).row();
    assert!(second.timestamp > first.timestamp);
}

#[test]
fn a_burst_of_throttling_between_polls_shows_through_its_counter() {
    let capped_for = |ms| Sample {
        reasons: Some(Reasons::default()),
        throttle_counters: [Some(Duration::from_millis(ms)), None, None, None, None],
        ..Sample::default()
    };
    let row =
        Recorder::default().poll(None, capped_for(1000)).poll(Some(SECOND), capped_for(1250)).row();
    assert_eq!((row.throttled_s, row.throttle_hw_slowdown_s), (Some(0.25), Some(0.0)));
    assert_eq!(row.throttle_reasons, "sw_power_cap");
}

#[test]
fn a_bursts_time_at_the_cap_counts_whole_unless_the_card_also_counts_at_rest() {
    for (at_rest_ms, expected_s) in [(0, 1.5), (1000, 1.0)] {
        let mut recorder = Recorder::default();
        let mut total_ms = 0;
        for (util_pct, gained_ms) in [(0, 0), (0, at_rest_ms), (100, 300), (100, 1000), (0, 200)] {
            total_ms += gained_ms;
            let sample = Sample {
                gpu_util_pct: Some(util_pct),
                reasons: Some(Reasons::default()),
                throttle_counters: [Some(Duration::from_millis(total_ms)), None, None, None, None],
                ..Sample::default()
            };
            recorder.poll(Some(SECOND), sample);
        }
        assert_eq!(recorder.row().throttled_s, Some(expected_s));
    }
}

#[test]
fn a_counter_that_was_read_early_in_a_slow_sweep_is_brought_up_to_its_end() {
    let mut recorder = Recorder::default();
    let read_at = |recorder: &Recorder, after_s: u32, counter_j| Sample {
        energy_read_at: Some(recorder.latest.at.steady + SECOND * after_s),
        ..drawing(100.0, Some(counter_j))
    };
    recorder.poll(None, drawing(100.0, Some(1000))).close();
    let early = read_at(&recorder, 1, 1100);
    assert_eq!(recorder.poll(Some(SECOND * 5), early).row().energy_j, Some(500.0));
    let on_time = read_at(&recorder, 1, 1600);
    assert_eq!(recorder.poll(Some(SECOND), on_time).row().energy_j, Some(100.0));
}

fn any_sample(
    kinds: Vec<Kinds>,
    least_processes: usize,
    in_mig_mode: bool,
) -> impl Strategy<Value = Sample> {
    let id = |gpu_instance| InstanceId { gpu_instance, compute_instance: 0 };
    let process = (
        prop::sample::select(kinds),
        option::of(0..80_000u64),
        option::of(prop_oneof![Just(0u32), 0..=100u32]),
    );
    let processes = btree_map(1..9u32, process, least_processes..7);
    (processes, option::of(prop_oneof![Just(0u32), 0..=100u32]), 0.0..700.0).prop_map(
        move |(processes, util, watts)| {
            let entry =
                |(pid, (kinds, mib, sm)): (u32, (Kinds, Option<u64>, Option<u32>))| GpuProcess {
                    pid,
                    instance: in_mig_mode.then_some(id(pid % 3)),
                    kinds,
                    memory: mib.map(Bytes::from_mib),
                    work: sm.map(|sm| Work {
                        sm_pct: sm.into(),
                        credited_sm_pct: (100 - sm).into(),
                        ..Work::default()
                    }),
                };
            let instance = |number: u32| MigInstance {
                id: id(number),
                uuid: number.to_string(),
                profile: String::new(),
                fraction: Some(f64::from(1 << number) / 7.0),
                memory: None,
                list_complete: true,
            };
            let entries = processes.into_iter().map(entry).collect();
            Sample {
                gpu_util_pct: util,
                credit_window: util.filter(|pct| pct % 2 == 1).map(|_| SECOND),
                processes: ProcessList { entries, complete: true, unlisted_work: false },
                instances: in_mig_mode.then(|| (0..3).map(instance).collect()),
                ..drawing(watts, None)
            }
        },
    )
}

/// The processes' time and energy and then the GPU's, in units of the files' last decimal.
fn written_sums(polls: Vec<(u64, Sample)>) -> ([i64; 2], [i64; 2]) {
    let mut recorder = Recorder::default();
    recorder.poll(None, drawing(0.0, None)).close();
    for (tenths_of_ms, sample) in polls {
        recorder.poll(Some(Duration::from_micros(tenths_of_ms * 100)), sample);
    }
    let rows = recorder.close();
    let units = |value: Option<f64>| (value.unwrap_or(0.0) * 1e4).round() as i64;
    let mut sums = [0, 0];
    for row in &rows.processes {
        assert!(
            units(row.idle_time_s) <= units(row.gpu_time_s)
                && units(row.gpu_time_s) <= units(row.duration_s)
        );
        sums = [sums[0] + units(row.gpu_time_s), sums[1] + units(row.energy_j)];
    }
    (sums, [units(rows.gpus[0].duration_s), units(rows.gpus[0].energy_j)])
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

    #[test]
    fn shares_never_exceed_the_gpus_own(polls in any::<bool>().prop_flat_map(|mig| {
        vec((1..20_000u64, any_sample(vec![Kinds::COMPUTE, Kinds::GRAPHICS, Kinds::MPS], 0, mig)), 1..12)
    })) {
        let (shares, whole) = written_sums(polls);
        prop_assert!(shares[0] <= whole[0] && shares[1] <= whole[1], "{shares:?} of {whole:?}");
    }

    #[test]
    fn shares_equal_the_gpus_own_while_it_is_held(
        polls in vec((1..20_000u64, any_sample(vec![Kinds::COMPUTE, Kinds::MPS], 1, false)), 1..12)
    ) {
        let (shares, whole) = written_sums(polls);
        prop_assert_eq!(shares, whole);
    }
}
