//! Why the driver lowered a GPU's clocks.

use std::fmt;
use std::ops::BitOrAssign;

use serde::{Deserialize, Serialize};

/// The names of NVML's bits, lowest first.
pub const REASON_NAMES: [&str; 11] = [
    "idle",
    "app_clocks",
    "sw_power_cap",
    "hw_slowdown",
    "sync_boost",
    "sw_thermal",
    "hw_thermal",
    "hw_power_brake",
    "display_clocks",
    "board_limit",
    "reliability",
];

/// NVML's bit mask. It displays as the `throttle_reasons` cell.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Reasons(pub u64);

impl Reasons {
    pub const IDLE: Self = Self(0x1);
    pub const SW_POWER_CAP: Self = Self(0x4);
    pub const HW_SLOWDOWN: Self = Self(0x8);
    pub const SW_THERMAL: Self = Self(0x20);
    pub const HW_THERMAL: Self = Self(0x40);
    pub const HW_POWER_BRAKE: Self = Self(0x80);

    /// The reasons that count as throttling, in the order of their `throttle_*_s` columns.
    pub const TIMED: [Self; 5] = [
        Self::SW_POWER_CAP,
        Self::HW_SLOWDOWN,
        Self::SW_THERMAL,
        Self::HW_THERMAL,
        Self::HW_POWER_BRAKE,
    ];

    pub fn contains(self, other: Self) -> bool {
        self.0 & other.0 == other.0
    }

    pub fn without(self, other: Self) -> Self {
        Self(self.0 & !other.0)
    }

    pub fn is_empty(self) -> bool {
        self.0 == 0
    }

    /// Only the reasons that cost performance: being idle, for one, does not.
    pub fn throttling(self) -> Self {
        Self(Self::TIMED.iter().map(|reason| self.0 & reason.0).sum())
    }
}

impl BitOrAssign for Reasons {
    fn bitor_assign(&mut self, other: Self) {
        self.0 |= other.0;
    }
}

impl fmt::Display for Reasons {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.is_empty() {
            return f.write_str("none");
        }
        let mut rest = self.0;
        while rest != 0 {
            let bit = rest.trailing_zeros() as usize;
            match REASON_NAMES.get(bit) {
                Some(name) => f.write_str(name)?,
                None => write!(f, "bit_{bit}")?,
            }
            rest &= rest - 1;
            if rest != 0 {
                f.write_str("|")?;
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn unknown_bits_are_named_by_number() {
        assert_eq!(Reasons(0).to_string(), "none");
        assert_eq!(Reasons(0xa05).to_string(), "idle|sw_power_cap|board_limit|bit_11");
        assert_eq!(Reasons(0xa05).throttling(), Reasons::SW_POWER_CAP);
    }
}
