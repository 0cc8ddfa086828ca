//! The CPU and the RAM of each run and of the machine, from their latest readings.

use std::collections::BTreeMap;
use std::time::Duration;

use super::snapshot::{MachineUse, RunUse};
use model::machine::CpuTicks;
use model::poll::Poll;
use model::run::RamSource;
use model::units::Bytes;

#[derive(Default)]
pub struct HostPast {
    pub machine: MachineUse,
    cpu: Option<CpuTicks>,
    /// By serial.
    runs: BTreeMap<u64, RunPast>,
}

#[derive(Default)]
struct RunPast {
    shown: RunUse,
    /// Its CPU time, and when that was read.
    cpu_time: Option<(Duration, Duration)>,
}

impl HostPast {
    pub fn add(&mut self, poll: &Poll) {
        if let Some(ram) = poll.machine.as_ref().and_then(|machine| machine.ram) {
            self.machine.ram_used_mib = ram.used.map(Bytes::mib);
            self.machine.ram_total_mib = ram.total.map(Bytes::mib);
        }
        if let Some(now) = poll.machine.as_ref().and_then(|machine| machine.counters?.cpu) {
            self.machine.cpu_util_pct =
                self.cpu.replace(now).and_then(|then| now.util_pct_since(then));
        }
        self.runs.retain(|serial, _| poll.runs.iter().any(|run| run.serial == *serial));
        for run in &poll.runs {
            let past = self.runs.entry(run.serial).or_default();
            past.shown.run_id = Some(run.identity.id.clone());
            let Some(usage) = &run.usage else { continue };
            past.shown.run_ram_mib = usage.ram.map(|(size, _)| size.mib());
            past.shown.run_ram_source = usage.ram.map(|(_, source)| source.name());
            past.shown.is_lower_bound =
                usage.ram.is_some_and(|(_, source)| source == RamSource::Largest)
                    && usage.pids.as_ref().is_some_and(|pids| pids.len() > 1);
            let now = usage.cpu_time.map(|cpu_time| (cpu_time, usage.at));
            past.shown.run_cpu_pct = match (std::mem::replace(&mut past.cpu_time, now), now) {
                (Some((before, then)), Some((cpu_time, at))) if at > then => {
                    Some(100.0 * cpu_time.saturating_sub(before).div_duration_f64(at - then))
                }
                _ => None,
            };
        }
    }

    pub fn run_of(&self, poll: &Poll, pid: u32) -> RunUse {
        let run = poll.runs.iter().find(|run| run.gpu_pids.contains(&pid));
        run.and_then(|run| self.runs.get(&run.serial))
            .map(|past| past.shown.clone())
            .unwrap_or_default()
    }
}
