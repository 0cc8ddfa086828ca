//! Units, in a cell or in a column's name.

/// What a column measures. Values are held in the unit that gpulogd's own columns use.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Quantity {
    Count,
    Percent,
    Memory,
    Power,
    Energy,
    Temperature,
    Frequency,
    Seconds,
}

/// The quantity that a unit measures, and what one of it is in gpulogd's unit.
pub fn parse(unit: &str) -> Option<(Quantity, f64)> {
    Some(match unit.to_lowercase().as_str() {
        "%" | "pct" | "percent" | "percentage" | "perc" => (Quantity::Percent, 1.0),
        // These tools' MB is MiB.
        "mib" | "mb" => (Quantity::Memory, 1.0),
        "gib" | "gb" => (Quantity::Memory, 1024.0),
        "kib" | "kb" => (Quantity::Memory, 1.0 / 1024.0),
        "b" | "bytes" => (Quantity::Memory, 1.0 / (1024.0 * 1024.0)),
        "w" | "watt" | "watts" => (Quantity::Power, 1.0),
        "mw" | "milliwatts" => (Quantity::Power, 1e-3),
        "kw" => (Quantity::Power, 1e3),
        "j" => (Quantity::Energy, 1.0),
        "c" | "°c" | "℃" | "degc" | "celsius" => (Quantity::Temperature, 1.0),
        "mhz" => (Quantity::Frequency, 1.0),
        "ghz" => (Quantity::Frequency, 1e3),
        "s" | "sec" | "secs" | "seconds" => (Quantity::Seconds, 1.0),
        "ms" => (Quantity::Seconds, 1e-3),
        _ => return None,
    })
}

impl Quantity {
    /// Of one of gpulogd's columns, whose names end in their unit.
    pub fn of_column(name: &str) -> Self {
        let unit = name.rsplit_once('_').and_then(|(_, unit)| parse(unit));
        unit.map_or(Self::Count, |(quantity, _)| quantity)
    }

    /// The factor for `unit`, unless it measures something else.
    pub fn scale(self, unit: &str) -> Option<f64> {
        parse(unit).filter(|(quantity, _)| *quantity == self).map(|(_, scale)| scale)
    }
}
