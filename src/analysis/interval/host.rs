//! The machine as a whole over an interval.

use super::Gain;
use model::event::Event;
use model::event::problem::Problem;
use model::machine::{CpuTicks, MachineRam, MachineReading, Transfers};
use model::rows::HostRow;
use model::units::Bytes;

#[derive(Default)]
pub struct HostFold {
    seconds: f64,
    ram: MachineRam,
    ram_used_max: Option<Bytes>,
    /// At the end of the previous row, and since.
    cpu: [Option<CpuTicks>; 2],
    waits: [Gain; 2],
    oom_kills: Gain,
    /// Of the disks, the network cards and the InfiniBand ports.
    transfers: [[Gain; 2]; 3],
}

impl HostFold {
    pub fn add(&mut self, reading: &MachineReading, seconds: f64) -> Vec<Event> {
        self.seconds += seconds;
        self.ram = reading.ram.unwrap_or(self.ram);
        self.ram_used_max = self.ram_used_max.max(self.ram.used);
        if let Some(counters) = &reading.counters {
            self.cpu = [self.cpu[0].or(counters.cpu), counters.cpu];
            for (gain, total) in self.waits.iter_mut().zip([counters.cpu_wait, counters.io_wait]) {
                gain.add(total.map(|time| time.as_secs_f64()));
            }
            self.oom_kills.add(counters.oom_kills.map(|count| count as f64));
            add_transfers(&mut self.transfers[0], counters.disks);
            add_transfers(&mut self.transfers[1], counters.network);
        }
        let Some(ports) = &reading.infiniband else { return Vec::new() };
        add_transfers(&mut self.transfers[2], ports.transfers);
        let event = |(port, is_up): &(String, bool)| match (Problem::PortDown(port.clone()), is_up)
        {
            (problem, true) => Event::HealthRecovered { problem },
            (problem, false) => Event::LinkDegraded { problem },
        };
        ports.changes.iter().map(event).collect()
    }

    /// `place` has the interval and the host.
    pub fn take_row(&mut self, place: HostRow) -> HostRow {
        let [before, now] = self.cpu;
        self.cpu[0] = now.or(before);
        let [cpu_wait_s, io_wait_s] = self.waits.each_mut().map(Gain::take);
        let [
            [disk_read_mib, disk_write_mib],
            [net_rx_mib, net_tx_mib],
            [infiniband_rx_mib, infiniband_tx_mib],
        ] = self.transfers.each_mut().map(|ways| ways.each_mut().map(Gain::take));
        HostRow {
            duration_s: Some(std::mem::take(&mut self.seconds)),
            cpu_count: now.and_then(|ticks| ticks.cpu_count).map(i64::from),
            cpu_util_pct: now.zip(before).and_then(|(now, before)| now.util_pct_since(before)),
            cpu_wait_s,
            io_wait_s,
            ram_used_mib: self.ram.used.map(Bytes::mib),
            ram_used_max_mib: self.ram_used_max.take().map(Bytes::mib),
            ram_total_mib: self.ram.total.map(Bytes::mib),
            swap_used_mib: self.ram.swap_used.map(Bytes::mib),
            oom_kill_count: self.oom_kills.take().map(|count| count as i64),
            disk_read_mib,
            disk_write_mib,
            net_rx_mib,
            net_tx_mib,
            infiniband_rx_mib,
            infiniband_tx_mib,
            ..place
        }
    }
}

fn add_transfers(gains: &mut [Gain; 2], totals: Option<Transfers>) {
    for (way, gain) in gains.iter_mut().enumerate() {
        gain.add(totals.map(|bytes| bytes[way].mib()));
    }
}
