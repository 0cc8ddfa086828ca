//! What a chart can be of, and how each is named and scaled.

use clap::ValueEnum;

use super::drawing::Point;

/// In the order in which charts are drawn, where no one has chosen another.
#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub enum Curve {
    #[value(name = "util", alias = "utilization")]
    Utilization,
    Sm,
    Tensor,
    #[value(alias = "mem")]
    Memory,
    Power,
    #[value(alias = "temp")]
    Temperature,
    Clock,
    Cpu,
    Ram,
}

pub struct Style {
    pub title: &'static str,
    pub unit: &'static str,
    /// Readings per unit.
    pub scale: f32,
    pub decimals: usize,
    /// The axis covers at least this.
    pub least: [f32; 2],
    /// What its dashed line is.
    pub limit: &'static str,
    /// The line is the mean, in a band from low to peak. Otherwise it is the peak.
    pub is_mean: bool,
}

impl Style {
    /// Where its line passes.
    pub fn value(&self, point: &Point) -> f32 {
        if self.is_mean { point.mean } else { point.peak }
    }
}

impl Curve {
    pub const ALL: [Self; 9] = {
        use Curve::*;
        [Utilization, Sm, Tensor, Memory, Power, Temperature, Clock, Cpu, Ram]
    };

    /// Among the readings of its table.
    pub(super) fn position(self) -> usize {
        match self {
            Self::Utilization | Self::Sm | Self::Cpu => 0,
            Self::Memory | Self::Tensor | Self::Ram => 1,
            Self::Power => 2,
            Self::Temperature => 3,
            Self::Clock => 4,
        }
    }

    pub fn style(self) -> Style {
        let mean = |title, unit, top| Style {
            title,
            unit,
            scale: 1.0,
            decimals: 0,
            least: [0.0, top],
            limit: "limit",
            is_mean: true,
        };
        let size = |title, limit| Style {
            scale: 1024.0,
            decimals: 1,
            limit,
            is_mean: false,
            ..mean(title, "GiB", 1.0)
        };
        match self {
            Self::Utilization => mean("Utilization", "%", 100.0),
            Self::Sm => mean("SM activity", "%", 100.0),
            Self::Tensor => mean("Tensor activity", "%", 100.0),
            Self::Memory => size("Memory", "total"),
            Self::Power => mean("Power", "W", 10.0),
            Self::Temperature => {
                Style { least: [20.0, 85.0], is_mean: false, ..mean("Temperature", "°C", 0.0) }
            }
            Self::Clock => mean("SM clock", "MHz", 100.0),
            Self::Cpu => Style { scale: 100.0, decimals: 1, ..mean("CPU", "cores", 1.0) },
            Self::Ram => size("RAM", "limit"),
        }
    }

    /// A reading, in the chart's unit unless that would round it to nothing.
    pub fn amount(self, reading: f32) -> String {
        let Style { unit, scale, decimals, .. } = self.style();
        if matches!(self, Self::Memory | Self::Ram) && reading < 500.0 {
            return format!("{reading:.0}\u{a0}MiB");
        }
        format!("{:.decimals$}\u{a0}{unit}", reading / scale)
    }
}
