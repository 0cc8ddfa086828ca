//! Whatever is reserved and whatever the driver does, the reservations' shares add up.

use std::sync::Arc;
use std::time::Duration;

use proptest::collection::{btree_set, vec};
use proptest::option;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::Interval;
use crate::analysis::step::Stepper;
use model::poll::Poll;
use model::reading::{Fault, GpuReading, InstanceId, MigInstance, Sample, Status};
use model::reservation::{Reservation, ReservationHolder};
use model::rows::{ReservationRow, Rows};

#[derive(Clone, Debug)]
struct PollPlan {
    after: Duration,
    /// None while the GPU is lost.
    watts: Option<f64>,
    was_paused: bool,
    /// Each is a job, and the slices of its MIG instance or 0 for the whole GPU.
    reserved: Vec<(u32, u32)>,
}

fn any_poll() -> impl Strategy<Value = PollPlan> {
    let reserved = btree_set((1..5u32, 0..5u32), 0..7);
    (1..3_000_000u64, option::weighted(0.8, 0.0..700.0), prop::bool::weighted(0.1), reserved)
        .prop_map(|(micros, watts, was_paused, reserved)| PollPlan {
            after: Duration::from_micros(micros),
            watts,
            was_paused,
            reserved: reserved.into_iter().collect(),
        })
}

/// Those of 1 to 4 slices come to more than a GPU has, as they do when it is divided anew.
fn instance(slices: u32) -> MigInstance {
    MigInstance {
        id: InstanceId { gpu_instance: slices, compute_instance: 0 },
        uuid: format!("MIG-{slices}"),
        profile: String::new(),
        fraction: Some(f64::from(slices) / 7.0),
        memory: None,
        list_complete: true,
    }
}

fn reservation(&(job, slices): &(u32, u32)) -> Reservation {
    let holder = ReservationHolder { job: format!("slurm:{job}"), ..ReservationHolder::default() };
    let instance = if slices == 0 { None } else { Some(instance(slices)) };
    Reservation { holder: Arc::new(holder), gpu_key: 0, instance }
}

/// The rows of one interval, and the seconds from its first poll to its last.
fn record(plans: &[PollPlan]) -> (Rows, f64) {
    let (mut stepper, mut interval) = (Stepper::default(), Interval::default());
    let mut poll = Poll::default();
    for plan in plans {
        let mut sample = Sample { power_w: plan.watts, ..Sample::default() };
        sample.processes.complete = true;
        sample.instances = Some((1..5).map(instance).collect());
        let state =
            if plan.watts.is_some() { Ok(sample) } else { Err(Fault::new(Status::Lost, "")) };
        poll.at = poll.at + plan.after;
        poll.step = if plan.was_paused { None } else { Some(plan.after) };
        poll.gpus = vec![GpuReading::new(0, Arc::default(), state)];
        poll.reservations.current = plan.reserved.iter().map(reservation).collect();
        interval.add(&poll, &stepper.advance(&poll));
    }
    (interval.close(&poll, "host"), (poll.at.steady - plans[0].after).as_secs_f64())
}

/// In units of the files' last decimal.
fn units(value: Option<f64>) -> i64 {
    (value.unwrap_or(0.0) * 1e4).round() as i64
}

fn sum(rows: &Rows, column: fn(&ReservationRow) -> Option<f64>) -> i64 {
    rows.reservations.iter().map(|row| units(column(row))).sum()
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

    #[test]
    fn reserved_time_never_exceeds_the_time_that_passed(plans in vec(any_poll(), 1..12)) {
        let (rows, passed) = record(&plans);
        prop_assert!(sum(&rows, |row| row.reserved_time_s) <= units(Some(passed + 1e-9)));
        prop_assert!(sum(&rows, |row| row.reserved_energy_j) <= units(rows.gpus[0].energy_j));
        for row in &rows.reservations {
            prop_assert!(units(row.unused_time_s) <= units(row.reserved_time_s));
            prop_assert!(units(row.reserved_time_s) <= units(row.duration_s) + 1);
        }
    }

    #[test]
    fn all_of_it_is_reserved_while_someone_has_the_whole_gpu(mut plans in vec(any_poll(), 1..12)) {
        plans.iter_mut().for_each(|plan| plan.reserved.push((9, 0)));
        let (rows, passed) = record(&plans);
        prop_assert!((sum(&rows, |row| row.reserved_time_s) - units(Some(passed))).abs() <= 1);
        prop_assert!((sum(&rows, |row| row.reserved_energy_j) - units(rows.gpus[0].energy_j)).abs() <= 1);
    }
}
