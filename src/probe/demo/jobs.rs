//! Who runs what in the demo.

use model::poll::Placement;

/// A job that starts again every `period` seconds, as a new process on each of its GPUs.
pub struct DemoJob {
    pub user: &'static str,
    pub command: &'static str,
    pub gpus: &'static [u32],
    /// Where in its period the demo finds it.
    pub head_start: f64,
    pub runs: f64,
    pub period: f64,
    /// Its MiB and its SM percentage, so many seconds after its start.
    pub load: fn(f64) -> (f64, f64),
    pub placement: fn(u32) -> Placement,
}

impl DemoJob {
    /// Which run it is in, so many seconds into the demo, and how many seconds old that is.
    pub fn run_and_age(&self, elapsed: f64) -> (u32, f64) {
        let time = elapsed + self.head_start;
        ((time / self.period) as u32, time % self.period)
    }
}

fn slurm(run: u32) -> Placement {
    Placement { job: format!("slurm:{run}"), job_step: "step_0".into(), ..Placement::default() }
}

fn wave(seconds: f64, period: f64) -> f64 {
    (seconds * std::f64::consts::TAU / period).sin()
}

pub const JOBS: [DemoJob; 5] = [
    DemoJob {
        user: "demo-trainer",
        command: "python train.py --model demo-7b --max-tokens 4096 --api-key not-a-real-key",
        gpus: &[0, 1],
        head_start: 3.0,
        runs: 150.0,
        period: 170.0,
        load: |t| match t {
            ..3.0 => (9000.0 + 14_000.0 * t, 15.0),
            // It stops for a checkpoint.
            _ if t % 45.0 > 40.0 => (68_400.0, 4.0),
            _ => (61_200.0, 94.0 + 6.0 * wave(t, 17.0)),
        },
        placement: |run| slurm(4100 + run),
    },
    DemoJob {
        user: "demo-notebook",
        command: "python -m ipykernel_launcher -f kernel.json",
        gpus: &[2],
        head_start: 12.0,
        runs: 280.0,
        period: 300.0,
        load: |t| (31_500.0, if t % 110.0 < 14.0 { 55.0 } else { 0.0 }),
        placement: |_| Placement { unit: "jupyter.service".into(), ..Placement::default() },
    },
    DemoJob {
        user: "demo-server",
        command: "python -m serve --model demo-1b --port 8000",
        gpus: &[3],
        // Its GPU is free at first, so that `free` has one to name.
        head_start: 3596.0,
        runs: 3590.0,
        period: 3600.0,
        load: |t| (22_000.0, (22.0 + 18.0 * wave(t, 80.0) + 7.0 * wave(t, 11.0)).max(0.0)),
        placement: |_| Placement {
            container: "docker:de0000000001".into(),
            ..Placement::default()
        },
    },
    DemoJob {
        user: "demo-student",
        command: "python evaluate.py --batch-size 256",
        gpus: &[3],
        head_start: 36.0,
        runs: 5.0,
        period: 38.0,
        load: |t| (if t > 2.0 { 26_000.0 } else { 8000.0 }, 48.0),
        placement: |run| slurm(7300 + run),
    },
    DemoJob {
        user: "demo-student",
        command: "python finetune.py --epochs 3",
        gpus: &[2],
        head_start: 150.0,
        runs: 65.0,
        period: 190.0,
        load: |t| (18_000.0 + 150.0 * t, 40.0 + 4.0 * wave(t, 9.0)),
        placement: |run| slurm(9500 + run),
    },
];

pub fn uid_of(user: &str) -> Option<u32> {
    JOBS.iter().position(|job| job.user == user).map(|first| 60_001 + first as u32)
}
