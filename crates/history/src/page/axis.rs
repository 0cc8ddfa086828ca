//! The time axis on a page. Its labels are HTML, so that they keep their size on a phone.

use maud::{Markup, html};

pub use crate::plot::axis::Axis;

pub const MOST_TICKS: usize = 9;

impl Axis {
    pub(super) fn labels(&self) -> Markup {
        let ticks = self.ticks(MOST_TICKS);
        // A phone has room for every other label, and dates say the most.
        let first_date = ticks.iter().position(|(_, label)| label.contains(' ')).unwrap_or(0);
        let is_minor = |number: usize| ticks.len() > 4 && number % 2 != first_date % 2;
        html! {
            .axis {
                @for (number, (at, label)) in ticks.iter().enumerate() {
                    @let left = self.percent(*at);
                    span.end[left > 97.0].minor[is_minor(number)] style=(format!("left:{left:.1}%")) { (label) }
                }
            }
        }
    }
}
