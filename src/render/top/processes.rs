//! The line of a process.

use super::line::{ScreenLine, Tone, width_of};
use crate::analysis::top::snapshot::{GpuSnapshot, ProcessSnapshot, RunUse};
use crate::render::live::{brief, whole};

/// A pause between two steps of a job is not worth a colour.
const NOTABLE_IDLE_S: f64 = 60.0;

/// A narrower screen needs the room for the command.
const NARROWEST_WITH_RUNS: usize = 100;

/// The widths of the columns. The command has the rest of the line.
pub struct ProcessColumns {
    screen: usize,
    user: usize,
    /// `None` if no process is in a job or a pod.
    job: Option<usize>,
}

impl ProcessColumns {
    pub fn new(gpus: &[GpuSnapshot], screen: usize) -> Self {
        let widest = |cell: fn(&ProcessSnapshot) -> &str| {
            let processes = gpus.iter().flat_map(|gpu| &gpu.processes);
            let widest = processes.map(|process| width_of(cell(process))).max().unwrap_or(0);
            widest.clamp(4, (screen / 6).max(4))
        };
        let mut processes = gpus.iter().flat_map(|gpu| &gpu.processes);
        let has_jobs = processes.any(|process| process.job.is_some() || process.pod.is_some());
        Self { screen, user: widest(user), job: has_jobs.then(|| widest(job)) }
    }

    pub fn header(&self) -> ScreenLine {
        let mut line = ScreenLine::default();
        line.push_right(Tone::Faint, "PID", 11);
        line.push_left(Tone::Faint, "User", self.user);
        if let Some(width) = self.job {
            line.push_left(Tone::Faint, "Job", width);
        }
        line.push(Tone::Faint, " Age    MiB Util  Idle");
        if self.screen >= NARROWEST_WITH_RUNS {
            line.push(Tone::Faint, "Run CPU Run RAM");
        }
        line.push(Tone::Faint, "Command");
        line
    }

    pub fn process(&self, process: &ProcessSnapshot) -> ScreenLine {
        let mut line = ScreenLine::default();
        line.push_right(Tone::Faint, &process.pid.to_string(), 11);
        line.push_left(Tone::Heading, user(process), self.user);
        if let Some(width) = self.job {
            line.push_left(Tone::Plain, job(process), width);
        }
        line.push_right(Tone::Plain, &process.age_s.map_or("-".to_owned(), brief), 4);
        line.push_right(Tone::Plain, &whole(process.gpu_memory_mib, ""), 6);
        line.push_right(Tone::Plain, &whole(process.sm_util_pct, "%"), 4);
        let idle = match process.idle_s {
            None => "-".to_owned(),
            Some(0.0) => String::new(),
            Some(seconds) if process.may_be_idle_longer => format!(">{}", brief(seconds)),
            Some(seconds) => brief(seconds),
        };
        let is_notable = process.idle_s.is_some_and(|seconds| seconds >= NOTABLE_IDLE_S);
        line.push_right(if is_notable { Tone::Warning } else { Tone::Plain }, &idle, 5);
        if self.screen >= NARROWEST_WITH_RUNS {
            line.push_right(Tone::Plain, &whole(process.run.run_cpu_pct, "%"), 7);
            line.push_right(Tone::Plain, &ram(&process.run), 7);
        }
        let command = process.command.as_deref().or(process.name.as_deref()).unwrap_or("-");
        let fits = width_of(command) <= line.room(self.screen);
        line.push(Tone::Plain, if fits { command } else { without_directory(command) });
        line
    }
}

fn user(process: &ProcessSnapshot) -> &str {
    process.user.as_deref().unwrap_or("-")
}

fn job(process: &ProcessSnapshot) -> &str {
    process.job.as_deref().or(process.pod.as_deref()).unwrap_or("-")
}

fn ram(run: &RunUse) -> String {
    let at_least = if run.is_lower_bound { ">" } else { "" };
    match run.run_ram_mib {
        None => "-".to_owned(),
        Some(mib @ ..1000.0) => format!("{at_least}{mib:.0}M"),
        Some(mib) => format!("{at_least}{:.1}G", mib / 1024.0),
    }
}

/// `/opt/conda/bin/python train.py` as `python train.py`.
fn without_directory(command: &str) -> &str {
    let program = command.split(' ').next().unwrap_or_default();
    match program.rfind('/') {
        Some(slash) if program.starts_with(['/', '.']) => &command[slash + 1..],
        _ => command,
    }
}
