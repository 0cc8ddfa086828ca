//! Five minutes of the simulator's ring, through to the rows, without waiting for them.

use std::sync::Arc;

use nvml_sim::{Bursts, Gpu, Process};

use super::*;
use crate::analysis::interval::Interval;
use crate::analysis::step::Stepper;
use model::moment::Moment;
use model::poll::{HostProcess, Poll};
use model::reading::{GpuProcess, GpuReading, Kinds, ProcessList};
use model::rows::ProcessRow;
use model::units::Bytes;

const FAST: Duration = Duration::from_micros(5);
const SLOW: Duration = Duration::from_micros(4500);
/// Each call's cost, and the milliseconds between polls and between rows.
const SET_UPS: [(Duration, u64, u64); 8] = [
    (FAST, 1000, 60_000),
    (FAST, 1000, 1000),
    (FAST, 100, 100),
    (FAST, 100, 10_000),
    (SLOW, 1000, 60_000),
    (SLOW, 1000, 10_000),
    (SLOW, 1000, 1000),
    (SLOW, 100, 1000),
];

fn gpu_with(sm_pcts: &[u32]) -> Gpu {
    let processes = (1..).zip(sm_pcts).map(|(pid, &sm)| Process::new(pid, 100).busy(sm)).collect();
    Gpu { processes, ..Gpu::numbered(0) }
}

/// Records one of eight GPUs, which is as `gpu_at` gives it at each millisecond.
fn record(set_up: (Duration, u64, u64), gpu_at: impl Fn(u64) -> Gpu) -> Vec<ProcessRow> {
    const START_MS: u64 = 1_000_037;
    let (cost, poll_ms, row_ms) = set_up;
    let (mut paced, mut budget) = (PacedCredits::default(), Budget::default());
    let (mut stepper, mut interval, mut rows) = (Stepper::default(), Interval::default(), vec![]);
    let (mut list_pace, mut cursor_us, mut ring) = (Pace::default(), 0, Vec::new());
    for ms in (0..=300_000).step_by(poll_ms as usize) {
        let (now, closing) = (Duration::from_millis(START_MS + ms), ms % row_ms == 0);
        let now_us = now.as_micros() as u64;
        let mut gpu = Gpu { ring, ..gpu_at(ms) };
        gpu.ring = gpu.ring_at(now_us, u64::MAX);
        budget.begin_poll(now, 8, closing, false);
        if budget.allows(&list_pace, Need::ListInUse { memory_changed: false }) {
            budget.charge(&mut list_pace, cost);
        }
        let mut sample = sample_of(&gpu, now_us);
        paced.update(&mut budget, &mut sample, |look_back| {
            let since_us = cursor_us.max(now_us - look_back.as_micros() as u64);
            let means = gpu.utilization_since(since_us, now_us, 0);
            cursor_us = means.iter().map(|mean| mean.at_us).fold(cursor_us, u64::max);
            let credits = means.iter().map(|mean| Credit {
                pid: mean.pid,
                sm_pct: Some(mean.percentages[0].into()),
                video_pct: 0.0,
            });
            (Some(credits.collect()), cost)
        });
        let poll = Poll {
            at: Moment::default() + now,
            step: Some(Duration::from_millis(poll_ms)),
            processes: gpu.processes.iter().map(|it| (it.pid, HostProcess::default())).collect(),
            gpus: vec![GpuReading::new(0, Arc::default(), Ok(sample))],
            ..Poll::default()
        };
        interval.add(&poll, &stepper.advance(&poll));
        if closing {
            rows.extend(interval.close(&poll, "host").processes);
        }
        ring = gpu.ring;
    }
    rows
}

fn sample_of(gpu: &Gpu, now_us: u64) -> Sample {
    let entry = |process: &Process| GpuProcess {
        pid: process.pid,
        instance: None,
        kinds: Kinds::COMPUTE,
        memory: Some(Bytes::from_mib(100)),
        work: None,
    };
    let load: u32 = gpu.processes.iter().map(|process| process.sm_util_pct).sum();
    let entries = gpu.processes.iter().map(entry).collect();
    Sample {
        gpu_util_pct: Some(gpu.with_pauses(load.min(100), now_us)),
        power_w: Some(300.0),
        processes: ProcessList { entries, complete: true, ..ProcessList::default() },
        ..Sample::default()
    }
}

fn sum(rows: &[ProcessRow], pid: i64, cell: fn(&ProcessRow) -> Option<f64>) -> f64 {
    rows.iter().filter(|row| row.pid == Some(pid)).filter_map(cell).sum()
}

fn idle_part(rows: &[ProcessRow], pid: i64) -> f64 {
    sum(rows, pid, |row| row.idle_time_s) / sum(rows, pid, |row| row.gpu_time_s)
}

#[test]
fn busy_sharers_are_not_called_idle() {
    for set_up in SET_UPS {
        for count in [2, 4, 8, 24] {
            let rows = record(set_up, |_| gpu_with(&vec![25; count]));
            let idle =
                (1..=count as i64).map(|pid| idle_part(&rows, pid)).sum::<f64>() / count as f64;
            assert!(idle < 0.03, "{idle} of {count} with {set_up:?}");
        }
    }
}

#[test]
fn idle_processes_beside_busy_ones_are_found() {
    for set_up in SET_UPS {
        for sm_pcts in [&[0, 100][..], &[0, 30], &[0, 0, 0, 0, 0, 0, 0, 100], &[0, 30, 30, 30]] {
            let idle = idle_part(&record(set_up, |_| gpu_with(sm_pcts)), 1);
            assert!(idle > 0.9, "{idle} of {sm_pcts:?} with {set_up:?}");
        }
    }
}

#[test]
fn an_idle_process_stays_idle_and_unbilled_while_its_busy_neighbours_come_and_go() {
    for set_up in SET_UPS {
        for lifetime_ms in [2300, 13_300] {
            let rows = record(set_up, |ms| {
                let mut gpu = gpu_with(&[0, 100]);
                gpu.processes[1].pid += (ms / lifetime_ms) as u32;
                gpu
            });
            let (idle, joules) = (idle_part(&rows, 1), sum(&rows, 1, |row| row.energy_j));
            assert!(idle > 0.9 && joules < 2700.0, "{idle}, {joules} J: {lifetime_ms}, {set_up:?}");
        }
    }
}

#[test]
fn a_lone_process_has_its_gpus_utilization() {
    for set_up in SET_UPS {
        for (on_ms, off_ms) in [(3000, 3200), (800, 1800), (300, 400), (20_000, 17_000)] {
            let bursts = Some(Bursts { on_ms, off_ms });
            let rows = record(set_up, |_| Gpu { bursts, ..gpu_with(&[100]) });
            let own = sum(&rows, 1, |row| Some(row.sm_util_pct? * row.duration_s?))
                / sum(&rows, 1, |row| row.sm_util_pct.and(row.duration_s));
            let gpus = sum(&rows, 1, |row| Some(row.device_util_pct? * row.duration_s?))
                / sum(&rows, 1, |row| row.duration_s);
            assert!((own - gpus).abs() < 5.0, "{own} of {gpus}: {bursts:?} with {set_up:?}");
        }
    }
}

#[test]
fn equally_busy_processes_halve_the_energy() {
    for set_up in SET_UPS {
        let rows = record(set_up, |_| gpu_with(&[50, 50]));
        let [first, second] = [1, 2].map(|pid| sum(&rows, pid, |row| row.energy_j));
        assert!((first / (first + second) - 0.5).abs() < 0.05, "{first}, {second}: {set_up:?}");
    }
}

#[test]
fn work_goes_to_the_window_in_which_it_was_done() {
    // The second process takes over half-way through the second row.
    let rows = record((SLOW, 1000, 60_000), |ms| match ms {
        ..=90_000 => gpu_with(&[100, 0]),
        _ => gpu_with(&[0, 100]),
    });
    let [first, second] = [&rows[4], &rows[5]];
    for row in [first, second] {
        assert!((row.sm_util_pct.unwrap() - 50.0).abs() < 1.0, "{row:?}");
        assert!((row.energy_j.unwrap() - 9000.0).abs() < 180.0, "{row:?}");
    }
    assert!(second.idle_time_s.unwrap() <= second.gpu_time_s.unwrap() / 2.0, "{second:?}");
}
