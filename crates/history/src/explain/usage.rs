//! One run's CPU and RAM on one host. A CPU figure of 100 is one core.

use model::mean::{Mean, accumulate};
use model::periods::Period;
use model::rows::{HostRow, RunRow};
use model::rules::waiting::HostLoad;

use super::slices::Slices;
use super::stay::LOADING;
use crate::frames::Entry;
use crate::plot::bins::Absorb;
use crate::plot::{Track, Usage};
use crate::runs::raise;

#[derive(Default)]
pub struct RunUsage {
    /// Otherwise its figures are those of its GPU processes alone, and of the largest for RAM.
    pub is_from_runs: bool,
    pub is_ram_a_lower_bound: bool,
    /// Its account or its partition is.
    pub is_exempt: bool,
    first_seen: Option<i64>,
    pub cpu_pct: Mean,
    /// After loading, as are the shares of the time.
    loaded_cpu_pct: Mean,
    throttled_share: Mean,
    cpu_wait_share: Mean,
    io_wait_share: Mean,
    host_cpu_pct: Mean,
    pub cpu_limit_pct: Option<f64>,
    pub host_cpu_count: Option<i64>,
    pub ram: Slices<RamTotal>,
    pub peak_ram_mib: Option<f64>,
    pub ram_limit_mib: Option<f64>,
    pub host_ram_mib: Option<f64>,
    pub oom_kills: Option<i64>,
    /// The rows that count those, and the host's peak in them.
    pub killed: Option<Period>,
    pub host_peak_mib: Option<f64>,
    pub chart: Option<Box<Track>>,
}

#[derive(Clone)]
pub struct RamTotal {
    seconds: f32,
    mib_seconds: f32,
}

impl Absorb for RamTotal {
    fn absorb(&mut self, other: Self) {
        self.seconds += other.seconds;
        self.mib_seconds += other.mib_seconds;
    }
}

impl RunUsage {
    #[inline]
    pub fn add_run(&mut self, row: Entry<'_, RunRow>, host: Option<Entry<'_, HostRow>>) {
        let period = row.period.part(row.duration_s(), row.running() != Some(0));
        // The first row also has the CPU time from before the run had a GPU.
        let is_first = !std::mem::replace(&mut self.is_from_runs, true);
        let mut usage = Usage::of_run(row);
        if is_first && row.run_start().is_some_and(|at| at.timestamp_millis() < period.start) {
            usage.cpu_pct = None;
        }
        self.is_ram_a_lower_bound |= &**row.ram_source() == "largest";
        self.cpu_limit_pct = row.cpu_limit_pct().or(self.cpu_limit_pct);
        self.ram_limit_mib = row.ram_limit_mib().or(self.ram_limit_mib);
        accumulate(&mut self.oom_kills, row.oom_kill_count());
        if row.oom_kill_count() > Some(0) {
            self.killed = Period::around(self.killed, Some(row.period));
            raise(&mut self.host_peak_mib, host.and_then(|host| host.ram_used_max_mib()));
        }
        if let Some(host) = host {
            self.host_cpu_count = host.cpu_count().or(self.host_cpu_count);
            self.host_ram_mib = host.ram_total_mib().or(self.host_ram_mib);
        }
        if self.add(usage, period) {
            let seconds = period.seconds();
            let share = |part_s: Option<f64>| part_s.map(|part_s| part_s / seconds);
            self.throttled_share.add(share(row.cpu_throttled_s()), seconds);
            self.cpu_wait_share.add(share(row.cpu_wait_s()), seconds);
            self.io_wait_share.add(share(row.io_wait_s()), seconds);
            self.host_cpu_pct.add(host.and_then(|host| host.cpu_util_pct()), seconds);
        }
    }

    /// Returns whether `period` comes after loading.
    #[inline]
    pub fn add(&mut self, usage: Usage, period: Period) -> bool {
        let ram_mib = usage.ram_max_mib.or(usage.ram_mib);
        raise(&mut self.peak_ram_mib, ram_mib);
        if period.millis() == 0 {
            return false;
        }
        if let Some(mib) = ram_mib {
            self.ram.add(period, |seconds| RamTotal { seconds, mib_seconds: seconds * mib as f32 });
        }
        if let Some(chart) = &mut self.chart {
            chart.add_usage(usage, period);
        }
        self.cpu_pct.add(usage.cpu_pct, period.seconds());
        let is_loaded = period.end > *self.first_seen.get_or_insert(period.start) + LOADING;
        if is_loaded {
            self.loaded_cpu_pct.add(usage.cpu_pct, period.seconds());
        }
        is_loaded
    }

    /// `feeder_pct` is the CPU of the process on the GPU that is judged, if its rows say.
    pub fn load(&self, feeder_pct: Option<f64>, gpu_processes: usize) -> HostLoad {
        let cores = |pct: Option<f64>| pct.map(|pct| pct / 100.0);
        let each_pct = self.loaded_cpu_pct.get().map(|pct| pct / gpu_processes.max(1) as f64);
        HostLoad {
            cores: cores(self.loaded_cpu_pct.get()),
            limit_cores: cores(self.cpu_limit_pct),
            feeder_cores: cores(feeder_pct.or(each_pct.filter(|_| self.is_from_runs))),
            throttled_share: self.throttled_share.get(),
            cpu_wait_share: self.cpu_wait_share.get(),
            io_wait_share: self.io_wait_share.get(),
            host_cores: self.host_cpu_count.map(|count| count as f64),
            host_busy_share: cores(self.host_cpu_pct.get()),
        }
    }

    /// The mean MiB in each slice.
    pub fn ram_levels(&self, most: i64) -> Vec<(Period, f64)> {
        let level =
            |(slice, it): (Period, &RamTotal)| (slice, f64::from(it.mib_seconds / it.seconds));
        self.ram.at_most(most).iter().map(level).collect()
    }
}
