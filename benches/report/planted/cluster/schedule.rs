//! Fills a host with jobs, one round after another. A round has at most one problem.

use std::ops::Range;

use fastrand::Rng;

use super::job::{Habit, Job, Problem, Seat, Shape};

const MINUTE: i64 = 60;
const USERS: [&str; 6] = ["demo-ada", "demo-ben", "demo-cho", "demo-dev", "demo-eli", "demo-fay"];

#[rustfmt::skip]
const ROUNDS: [Option<Problem>; 27] = {
    use Problem::*;
    [
        Some(Xid), Some(Heat), None, Some(LockedClock), Some(UnusedGpu), Some(Hang), Some(Stall),
        Some(Light), None, Some(FewCores), Some(Tiny), Some(OneCore), Some(NearlyFull), Some(Leak),
        None, Some(Intruder), Some(Outage), Some(OutOfMemory), Some(Quota), Some(HostCrash), None,
        Some(OomKill), Some(RamLeak), Some(Crash), Some(CrowdedOut), Some(SlowDisk), None,
    ]
};
const LONGEST_ROUND: i64 = 300 * MINUTE;
/// Real ranks have been seen to wait this long for a checkpoint.
const LONGEST_SAVE: i64 = 14 * MINUTE;

/// In the order of their rounds. `interval` is the length of a row.
pub fn jobs(host: i64, has_mig: bool, seconds: i64, interval: i64, random: &mut Rng) -> Vec<Job> {
    let (mut jobs, mut start) = (Vec::new(), random.i64(0..10 * MINUTE));
    for mut problem in ROUNDS.into_iter().cycle().skip(host as usize * 9) {
        let mut round = start..start + random.i64(150 * MINUTE..LONGEST_ROUND);
        // A host that dies in the last minutes is not yet known to have.
        if round.end + 30 * MINUTE > seconds {
            break;
        }
        // One host in twelve dies for good, some hours before the end.
        let is_last = host % 12 == 1 && round.end + 2 * LONGEST_ROUND > seconds;
        let mut restart = round.end;
        if is_last || problem == Some(Problem::HostCrash) {
            problem = Some(Problem::HostCrash);
            round.end -= round.end % interval;
            restart = if is_last {
                seconds
            } else {
                round.end + random.i64(20 * MINUTE..90 * MINUTE) / interval * interval
            };
        }
        for (position, seats) in groups(has_mig, problem, random).into_iter().enumerate() {
            let number = (host + 1) * 100_000 + jobs.len() as i64;
            // Some end early, and a few within minutes.
            let end = match random.u8(..10) {
                _ if position == 0 => round.end,
                0 => round.start + random.i64(MINUTE..15 * MINUTE),
                1..5 => random.i64(round.start + 15 * MINUTE..round.end),
                _ => round.end,
            };
            let is_hit = position == 0 || problem == Some(Problem::HostCrash) && end == round.end;
            let mut job = job(number, seats, round.start..end, problem.filter(|_| is_hit), random);
            if job.problem == Some(Problem::HostCrash) {
                job.spell = round.end..restart;
            }
            if job.shape == Shape::LongSaves {
                job.checkpoint = Habit { every: 80 * MINUTE, lasts: LONGEST_SAVE - interval };
            }
            jobs.push(job);
        }
        // Often the next job starts within the same row.
        start = restart + if random.bool() { 5 } else { random.i64(MINUTE..40 * MINUTE) };
    }
    jobs
}

/// The seats of each of a round's jobs.
fn groups(has_mig: bool, problem: Option<Problem>, random: &mut Rng) -> Vec<Vec<Seat>> {
    let whole_gpus = if has_mig { 3 } else { 4 };
    let mut free: Vec<_> = (0..whole_gpus).map(|gpu| Seat { gpu, instance: None }).collect();
    random.shuffle(&mut free);
    let mut least =
        if matches!(problem, Some(Problem::LockedClock | Problem::UnusedGpu)) { 2 } else { 1 };
    let mut groups = Vec::new();
    while !free.is_empty() {
        groups.push(free.drain(..random.usize(least..=free.len())).collect());
        least = 1;
    }
    if has_mig {
        groups.extend([0, 1].map(|instance| vec![Seat { gpu: 3, instance: Some(instance) }]));
    }
    groups
}

fn job(
    number: i64,
    seats: Vec<Seat>,
    time: Range<i64>,
    problem: Option<Problem>,
    random: &mut Rng,
) -> Job {
    let spell_start = time.start + random.i64(20 * MINUTE..60 * MINUTE);
    let spell_end = spell_start + random.i64(30 * MINUTE..80 * MINUTE);
    // Some need little memory, but keep the GPU busy.
    let is_shared = matches!(problem, Some(Problem::Intruder | Problem::CrowdedOut));
    let most_mib = if seats[0].instance.is_some() || is_shared { 32_000 } else { 64_000 };
    let shape = match random.u8(..6) {
        _ if problem.is_some() || seats[0].instance.is_some() => Shape::Plain,
        0 => Shape::FullCache,
        1 => Shape::LowPower,
        2 | 3 if seats.len() > 1 => Shape::LongSaves,
        _ => Shape::Plain,
    };
    let least_mib = if problem.is_some() { 16_000 } else { 3000 };
    Job {
        number,
        user: USERS[random.usize(..USERS.len())],
        seats,
        ranks: [1, 1, 1, 4][random.usize(..4)],
        time,
        loading_s: random.i64(MINUTE..9 * MINUTE),
        util_pct: [55.0, 75.0, 90.0, 99.0][random.usize(..4)],
        memory_mib: random.i64(least_mib..most_mib) as f64,
        checkpoint: Habit { every: random.i64(25..70) * MINUTE, lasts: random.i64(20..4 * MINUTE) },
        evaluation: Habit {
            every: random.i64(60..120) * MINUTE,
            lasts: random.i64(3..12) * MINUTE,
        },
        shape,
        problem,
        spell: spell_start..spell_end,
        gravity: random.f64(),
    }
}
