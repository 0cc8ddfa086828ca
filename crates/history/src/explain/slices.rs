//! Totals by slice of time: a chart's bins, at the widths that the rules want.

use model::periods::{MINUTE, Period, SECOND};

use crate::frames::ROW_JITTER;
use crate::plot::bins::{Absorb, Bins, wider_than};

/// Slices are this wide, except in runs of under two hours or over three days.
pub const USUAL_WIDTH: i64 = 5 * MINUTE;
const MOST_NARROW: i64 = 120;
const MOST_WIDE: i64 = 1000;

#[derive(Clone)]
pub struct Slices<T> {
    bins: Bins<T>,
    width: i64,
    span: Option<Period>,
}

impl<T> Default for Slices<T> {
    fn default() -> Self {
        Self { bins: Bins::default(), width: 10 * SECOND, span: None }
    }
}

impl<T: Absorb> Slices<T> {
    /// `total_for` is given the seconds of `period` that fall in one slice.
    #[inline]
    pub fn add(&mut self, period: Period, total_for: impl Fn(f32) -> T) {
        if period.millis() == 0 {
            return;
        }
        let span = *self.span.insert(self.span.map_or(period, |span| span.joined(period)));
        let is_too_fine = |width: i64| match width < USUAL_WIDTH {
            true => span.millis() > width * MOST_NARROW || period.millis() > width + ROW_JITTER,
            false => span.millis() > width * MOST_WIDE,
        };
        if is_too_fine(self.width) {
            *self = self.widened(is_too_fine);
        }
        self.bins.spread(period, self.width, |piece, _| total_for(piece.seconds() as f32));
    }

    /// In the narrowest slices that are not too fine.
    pub fn widened(&self, is_too_fine: impl Fn(i64) -> bool) -> Self {
        let mut width = self.width;
        while is_too_fine(width) {
            width = wider_than(width);
        }
        Self { bins: self.bins.widened(width), width, span: self.span }
    }

    /// Gives back the room that was made for more.
    pub fn shrink(&mut self) {
        self.bins.shrink();
    }

    pub fn at_most(&self, count: i64) -> Self {
        self.widened(|width| self.span.unwrap_or_default().millis() > width * count)
    }

    pub fn width(&self) -> i64 {
        self.width
    }

    pub fn iter(&self) -> impl Iterator<Item = (Period, &T)> {
        self.bins.iter().map(|(start, total)| (Period { start, end: start + self.width }, total))
    }

    pub fn starting_at(&self, start: i64) -> Option<&T> {
        self.bins.get(start)
    }
}
