//! What the demo's Slurm has reserved.

use std::sync::Arc;

use super::jobs::{JOBS, uid_of};
use model::poll::Poll;
use model::reservation::{Reservation, ReservationHolder};

/// The Slurm account of each user who has jobs.
const ACCOUNTS: [(&str, &str); 2] =
    [("demo-trainer", "demo-research"), ("demo-student", "demo-teaching")];
/// A job's GPUs stay reserved for this many seconds after its processes end.
const WIND_DOWN_S: f64 = 12.0;
/// An interactive job that has a shard of a GPU and never opens it: its user, its job and the GPU.
const UNUSED_SHARD: (&str, &str, u32) = ("demo-student", "slurm:6001", 1);

/// `elapsed` is the seconds since the demo began.
pub fn add_to(poll: &mut Poll, elapsed: f64) {
    let mut add = |user: &str, job: &str, index: u32| {
        let Some((_, account)) = ACCOUNTS.into_iter().find(|(it, _)| *it == user) else {
            return;
        };
        let Some(gpu) = poll.gpus.iter().find(|gpu| gpu.index == index) else { return };
        let holder = Arc::new(ReservationHolder {
            job: job.into(),
            uid: uid_of(user),
            user: user.into(),
            account: account.into(),
            partition: "demo-gpu".into(),
            ..ReservationHolder::default()
        });
        poll.reservations.current.push(Reservation { holder, gpu_key: gpu.key, instance: None });
    };
    for job in &JOBS {
        let (run, age) = job.run_and_age(elapsed);
        if age < job.runs + WIND_DOWN_S {
            for &index in job.gpus {
                add(job.user, &(job.placement)(run).job, index);
            }
        }
    }
    let (user, job, index) = UNUSED_SHARD;
    add(user, job, index);
}
