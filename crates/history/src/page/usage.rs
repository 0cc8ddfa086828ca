//! How GPU-hours divide into used, idle, reserved but unused, and free.

use maud::{Markup, html};

use crate::report::totals::Sums;

/// Each part's classes in the style sheet, and its name.
pub const PARTS: [(&str, &str); 5] = [
    ("used", "used"),
    ("held", "held, used or idle"),
    ("held-idle", "held idle"),
    ("unused", "reserved but unused"),
    ("empty", "free"),
];

/// In the order of [`PARTS`].
#[derive(Clone, Copy, Default)]
pub struct HoursByUse(pub [f64; PARTS.len()]);

impl HoursByUse {
    pub fn of_gpus(sums: &Sums) -> Self {
        let held = sums.held.hours().unwrap_or(0.0);
        let vacant = (sums.hours().unwrap_or(0.0) - held).max(0.0);
        let mut hours = Self::of_held(held, sums);
        // Where someone else used a reserved GPU, that use has been counted already.
        hours.0[3] = hours.0[3].min(vacant);
        hours.0[4] = vacant - hours.0[3];
        hours
    }

    pub fn of_processes(sums: &Sums) -> Self {
        Self::of_held(sums.hours().unwrap_or(0.0), sums)
    }

    fn of_held(held: f64, sums: &Sums) -> Self {
        let (idle, undecided) = match sums.idle.hours() {
            Some(idle) => (idle, sums.undecided.hours().unwrap_or(0.0)),
            None => (0.0, held),
        };
        let unused = sums.unused.hours().unwrap_or(0.0);
        Self([(held - idle - undecided).max(0.0), undecided, idle, unused, 0.0])
    }

    pub fn add(&mut self, other: Self) {
        self.0.iter_mut().zip(other.0).for_each(|(hours, more)| *hours += more);
    }

    /// With the hours that may have been idle, as under MIG.
    pub fn used(self) -> f64 {
        self.0[0] + self.0[1]
    }

    pub fn total(self) -> f64 {
        self.0.iter().sum()
    }

    /// Its parts side by side, filling their parent.
    pub fn bar(self) -> Markup {
        html! {
            @for ((class, _), hours) in PARTS.into_iter().zip(self.0) {
                @if hours > 0.0 {
                    i class=(class) style=(format!("flex:{:.2}", hours / self.total() * 1000.0)) {}
                }
            }
        }
    }

    /// Of the parts that it has.
    pub fn legend(self, more: Markup) -> Markup {
        html! {
            ul.legend {
                @for ((class, name), hours) in PARTS.into_iter().zip(self.0) {
                    @if hours > 0.0 { li { i class=(class) {} (name) } }
                }
                (more)
            }
        }
    }
}
