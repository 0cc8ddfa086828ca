//! The figures that a report can show, each declared once.

use model::rows::{ActivityColumn, GpuColumn, MigColumn, ProcessColumn, ReservationColumn};

use super::charges::Ledger;
use super::prices::{Bill, Prices};
use super::run_shares::RunShares;
use super::sums::Sums;
use crate::source::ColumnSet;

macro_rules! figures {
    ($($figure:ident: $name:literal, $title:literal, $decimals:literal, $value:expr;)+) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
        pub enum Figure {
            $(#[value(name = $name)] $figure,)+
        }

        impl Figure {
            /// In CSV and JSON.
            pub fn name(self) -> &'static str {
                match self {
                    $(Self::$figure => $name,)+
                }
            }

            /// For people.
            pub fn title(self) -> &'static str {
                match self {
                    $(Self::$figure => $title,)+
                }
            }

            /// The decimals that people are shown.
            pub fn decimals(self) -> usize {
                match self {
                    $(Self::$figure => $decimals,)+
                }
            }

            pub fn value(self, sums: &Sums, prices: &Prices) -> Option<f64> {
                let value: fn(&Sums, &Prices) -> Option<f64> = match self {
                    $(Self::$figure => $value,)+
                };
                value(sums, prices)
            }
        }
    };
}

figures! {
    Samples: "samples", "Rows", 0, |it, _| Some(it.rows as f64);
    Hours: "hours", "Hours", 1, |it, _| it.hours();
    GpuHours: "gpu_hours", "GPU-hours", 1, |it, _| it.hours();
    Held: "held_gpu_hours", "Held", 1, |it, _| it.held.hours();
    Idle: "idle_gpu_hours", "Idle", 1, |it, _| it.idle.hours();
    Util: "mean_util_pct", "Util %", 1, |it, _| it.util_pct.value();
    SmActive: "mean_sm_active_pct", "SM %", 1, |it, _| it.sm_active_pct.value();
    TensorActive: "mean_tensor_active_pct", "Tensor %", 1, |it, _| it.tensor_active_pct.value();
    PeakMemory: "peak_memory_mib", "Peak MiB", 0, |it, _| it.memory_mib.0;
    Power: "mean_power_w", "Mean W", 0, |it, _| it.power_w.value();
    Energy: "energy_kwh", "kWh", 1, |it, _| it.used.kwh();
    Throttled: "throttled_hours", "Throttled h", 1, |it, _| it.throttled.hours();
    PeakProcessMemory: "peak_process_memory_mib", "Peak MiB", 0, |it, _| it.memory_mib.0;
    PeakGpuMemory: "peak_gpu_memory_mib", "Joint MiB", 0, |it, _| it.joint_memory_mib.0;
    PeakGpus: "peak_gpus_in_use", "Peak GPUs", 0, |it, _| it.gpus_in_use.0;
    Coverage: "coverage_pct", "Covered %", 1, |it, _| it.coverage_pct();
    FullHours: "full_hours", "Full h", 1, |it, _| it.full_hours();
    CpuHours: "cpu_hours", "CPU-hours", 1, |it, _| it.cpu_time.hours();
    PeakRam: "peak_ram_mib", "RAM MiB", 0, |it, _| it.ram_mib.0;
    Reserved: "reserved_gpu_hours", "Reserved", 1, |it, _| it.reserved.hours();
    Unused: "unused_gpu_hours", "Unused", 1, |it, _| it.unused.hours();
    Down: "down_gpu_hours", "Down", 1, |it, _| it.down.hours();
    BilledHours: "billed_gpu_hours", "Billed h", 1, |it, prices| prices.billed_hours(it);
    BilledEnergy: "billed_energy_kwh", "Billed kWh", 1, |it, prices| prices.billed_kwh(it);
    Co2: "co2_kg", "CO2 kg", 1, |it, prices| prices.co2_kg(it);
    EnergyCost: "energy_cost", "Energy cost", 2, |it, prices| prices.of_energy(it);
    TimeCost: "gpu_hours_cost", "Hours' cost", 2, |it, prices| prices.of_time(it);
    Cost: "cost", "Cost", 2, |it, prices| prices.cost(it);
}

impl Figure {
    /// The columns that some figures need. Those of the basic ones are always read, or at least
    /// checked, so that the same rows count as damaged in any report.
    pub fn columns(figures: &[Self], of_processes: bool, bill: Bill) -> ColumnSet {
        use {ActivityColumn as A, GpuColumn as G, ProcessColumn as P, ReservationColumn as R};
        let readings = [G::memory_used_mib, G::memory_used_max_mib, G::gpu_util_pct, G::power_w];
        let throttling = [
            G::throttled_s,
            G::throttle_sw_power_cap_s,
            G::throttle_hw_slowdown_s,
            G::throttle_sw_thermal_s,
            G::throttle_hw_thermal_s,
            G::throttle_hw_power_brake_s,
        ];
        let shares = [P::gpu_time_s, P::idle_time_s, P::energy_j, P::gpu_memory_max_mib];
        let mut wanted = ColumnSet::default()
            .with(&[G::duration_s, G::energy_j])
            .with_spare(&[P::gpu_memory_mib]);
        wanted = match of_processes {
            true => wanted.checking(&readings).checking(&throttling).with(&shares),
            false => wanted.with(&readings).with(&throttling),
        };
        for figure in figures {
            wanted = match figure {
                Self::Held | Self::Idle | Self::PeakGpus => wanted.with(&shares),
                Self::PeakGpuMemory => wanted.with(&shares).with(&[P::running, P::gpu_memory_mib]),
                Self::CpuHours | Self::PeakRam => RunShares::with_columns(wanted.with(&shares)),
                Self::FullHours => {
                    let wanted =
                        wanted.with(&shares).with(&[G::process_count, G::memory_total_mib]);
                    wanted.with(&[P::duration_s]).with(&[R::duration_s, R::reserved_time_s])
                }
                Self::Util if of_processes => wanted.with(&[P::device_util_pct]),
                Self::SmActive | Self::TensorActive => {
                    let wanted =
                        wanted.with(&[A::duration_s, A::sm_active_pct, A::tensor_active_pct]);
                    let wanted =
                        if of_processes { wanted } else { wanted.with(&[MigColumn::profile]) };
                    wanted.with_common(|at| [at.mig_uuid])
                }
                Self::Reserved | Self::Unused => {
                    wanted.with(&[R::reserved_time_s, R::unused_time_s])
                }
                _ => wanted,
            };
        }
        if bill == Bill::Reserved || figures.contains(&Self::Down) {
            wanted = Ledger::with_reservation_columns(wanted);
        }
        wanted
    }

    /// Those of a report without flags. Scripts depend on them.
    pub fn basic(of_processes: bool) -> Vec<Self> {
        use Figure::*;
        if of_processes {
            vec![GpuHours, Idle, Energy, PeakProcessMemory]
        } else {
            vec![Samples, Hours, Util, PeakMemory, Power, Energy, Throttled]
        }
    }

    /// Those that the flags about prices add.
    pub fn implied_by(prices: &Prices) -> Vec<Self> {
        let mut figures = Vec::new();
        if prices.bill == Bill::Reserved {
            figures.extend([Self::Reserved, Self::Unused, Self::Down, Self::BilledHours]);
        }
        if prices.uses_energy() && (prices.bill == Bill::Reserved || prices.pue.is_some()) {
            figures.push(Self::BilledEnergy);
        }
        if prices.co2_grams_per_kwh.is_some() {
            figures.push(Self::Co2);
        }
        if prices.per_kwh.is_some() && prices.prices_time() {
            figures.extend([Self::EnergyCost, Self::TimeCost]);
        }
        if prices.is_set() {
            figures.push(Self::Cost);
        }
        figures
    }

    pub fn is_count(self) -> bool {
        matches!(self, Self::Samples | Self::PeakGpus)
    }

    /// Why a report cannot have it, to follow its name.
    pub fn obstacle(self, of_processes: bool, prices: &Prices) -> Option<&'static str> {
        match self {
            Self::Held
            | Self::PeakMemory
            | Self::Power
            | Self::Throttled
            | Self::Coverage
            | Self::FullHours
                if of_processes =>
            {
                Some(
                    "is a figure of whole GPUs: leave out the keys and filters that concern processes",
                )
            }
            Self::PeakProcessMemory if !of_processes => Some(
                "is a figure of processes: add a key such as user, or ask for peak_gpu_memory_mib",
            ),
            Self::Co2 if prices.co2_grams_per_kwh.is_none() => Some("needs --co2-per-kwh"),
            Self::EnergyCost if prices.per_kwh.is_none() => Some("needs --price-per-kwh"),
            Self::TimeCost if !prices.prices_time() => Some("needs --price-per-gpu-hour"),
            Self::Cost if !prices.is_set() => Some("needs --price-per-gpu-hour or --price-per-kwh"),
            _ => None,
        }
    }
}
