//! Totals by slice of time, in bounded memory. The slices double in width as the span grows.

use std::iter;

use model::periods::Period;

/// Room is made for this many slices at a time.
const GROWTH: usize = 8;

pub trait SliceTotal: Copy + Default {
    fn add(&mut self, other: Self);
}

impl SliceTotal for f32 {
    fn add(&mut self, other: Self) {
        *self += other;
    }
}

#[derive(Clone, Debug)]
pub struct Slices<T> {
    /// In milliseconds. Slice number `n` starts at `n * width`.
    width: i64,
    most: i64,
    first: i64,
    totals: Vec<T>,
}

impl<T: SliceTotal> Slices<T> {
    pub fn new(width: i64, most: i64) -> Self {
        Self { width, most, first: 0, totals: Vec::new() }
    }

    /// `total_for` is given the seconds of `period` that fall in one slice.
    #[inline]
    pub fn add(&mut self, period: Period, total_for: impl Fn(f32) -> T) {
        if period.millis() == 0 {
            return;
        }
        self.make_room(period);
        let (mut number, mut start) = (period.start.div_euclid(self.width), period.start);
        while start < period.end {
            let end = period.end.min((number + 1) * self.width);
            self.totals[(number - self.first) as usize].add(total_for((end - start) as f32 / 1e3));
            (number, start) = (number + 1, end);
        }
    }

    pub fn iter(&self) -> impl Iterator<Item = (Period, T)> {
        self.totals.iter().enumerate().map(|(position, total)| {
            let start = (self.first + position as i64) * self.width;
            (Period { start, end: start + self.width }, *total)
        })
    }

    /// The total of the slice that holds this instant.
    pub fn at(&self, instant: i64) -> Option<T> {
        let position = usize::try_from(instant.div_euclid(self.width) - self.first).ok()?;
        self.totals.get(position).copied()
    }

    #[inline]
    fn make_room(&mut self, period: Period) {
        loop {
            let after = self.first + self.totals.len() as i64;
            if self.first * self.width <= period.start && period.end <= after * self.width {
                return;
            }
            let mut first = period.start.div_euclid(self.width);
            let mut last = (period.end - 1).div_euclid(self.width);
            if self.totals.is_empty() {
                self.first = first;
            } else {
                (first, last) = (first.min(self.first), last.max(after - 1));
            }
            if last - first < self.most {
                // There are many of these, so they do not double their room as a `Vec` would.
                let room = ((last - first + 1) as usize).next_multiple_of(GROWTH);
                self.totals.reserve_exact(room - self.totals.len());
                let earlier = iter::repeat_n(T::default(), (self.first - first) as usize);
                self.totals.splice(..0, earlier);
                self.totals.resize((last - first + 1) as usize, T::default());
                self.first = first;
                return;
            }
            self.double_width();
        }
    }

    fn double_width(&mut self) {
        if self.first.rem_euclid(2) == 1 && !self.totals.is_empty() {
            self.totals.insert(0, T::default());
        }
        let add_up = |pair: &[T]| {
            let mut sum = T::default();
            pair.iter().for_each(|total| sum.add(*total));
            sum
        };
        self.totals = self.totals.chunks(2).map(add_up).collect();
        (self.first, self.width) = (self.first.div_euclid(2), self.width * 2);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn slices_double_in_width_and_lose_nothing() {
        let mut slices = Slices::<f32>::new(1000, 8);
        for second in 7..50 {
            slices.add(Period { start: second * 1000, end: second * 1000 + 1000 }, |s| s);
        }
        let totals: Vec<_> = slices.iter().map(|(_, total)| total).collect();
        assert_eq!(totals, [1.0, 8.0, 8.0, 8.0, 8.0, 8.0, 2.0]);
    }
}
