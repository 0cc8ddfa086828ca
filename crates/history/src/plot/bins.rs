//! Values by step of time, in bounded memory although the length of the history is not known.

use model::periods::{HOUR, MINUTE, Period, SECOND};

/// Each divides the next, so that bins can be merged without splitting any. Later ones double.
const WIDTHS: [i64; 14] = [
    50,
    100,
    500,
    SECOND,
    5 * SECOND,
    10 * SECOND,
    30 * SECOND,
    MINUTE,
    5 * MINUTE,
    10 * MINUTE,
    30 * MINUTE,
    HOUR,
    3 * HOUR,
    6 * HOUR,
];

pub const NARROWEST: i64 = WIDTHS[0];

pub fn wider_than(width: i64) -> i64 {
    WIDTHS.into_iter().find(|&wider| wider > width).unwrap_or(width * 2)
}

/// What a bin holds.
pub trait Absorb<Other = Self>: Clone + From<Other> {
    fn absorb(&mut self, other: Other);
}

/// Each with its start, in time order.
#[derive(Clone)]
pub struct Bins<T>(Vec<(i64, T)>);

impl<T> Default for Bins<T> {
    fn default() -> Self {
        Self(Vec::new())
    }
}

impl<T: Absorb> Bins<T> {
    #[inline]
    pub fn add<V>(&mut self, at: i64, width: i64, value: V)
    where
        T: Absorb<V>,
    {
        let start = self.start_of(at, width);
        match self.0.last_mut() {
            Some((latest, bin)) if *latest == start => Absorb::<V>::absorb(bin, value),
            Some((latest, _)) if *latest > start => {
                match self.0.binary_search_by_key(&start, |(start, _)| *start) {
                    Ok(position) => Absorb::<V>::absorb(&mut self.0[position].1, value),
                    Err(position) => self.0.insert(position, (start, value.into())),
                }
            }
            _ => self.0.push((start, value.into())),
        }
    }

    /// Most values fall in the latest bin, which spares a division.
    #[inline]
    fn start_of(&self, at: i64, width: i64) -> i64 {
        match self.0.last() {
            Some(&(start, _)) if (start..start + width).contains(&at) => start,
            _ => at - at.rem_euclid(width),
        }
    }

    /// Cuts `span` at the bins' edges. `value` gets each piece and its fraction of the whole.
    #[inline]
    pub fn spread<V>(&mut self, span: Period, width: i64, value: impl Fn(Period, f32) -> V)
    where
        T: Absorb<V>,
    {
        // Rows end a moment after the edge that they aim for, which must not widen their peaks.
        let sliver = span.millis().min(width) / 50;
        let mut from = span.start;
        loop {
            let inside = (from + sliver).min(span.end);
            let edge = self.start_of(inside, width) + width;
            let piece = Period {
                start: from,
                end: if edge + sliver >= span.end { span.end } else { edge },
            };
            let fraction = piece.millis().max(1) as f32 / span.millis().max(1) as f32;
            self.add::<V>(inside, width, value(piece, fraction));
            if piece.end == span.end {
                return;
            }
            from = edge;
        }
    }

    /// Adds another's bins, of a width that divides `width`.
    pub fn gather(&mut self, other: &Self, width: i64) {
        other.0.iter().for_each(|(at, value)| self.add(*at, width, value.clone()));
    }

    pub fn widen(&mut self, width: i64) {
        std::mem::take(&mut self.0).into_iter().for_each(|(at, value)| self.add(at, width, value));
    }

    pub fn widened(&self, width: i64) -> Self {
        let mut wide = Self::default();
        wide.gather(self, width);
        wide.shrink();
        wide
    }

    /// Gives back the room that was made for more.
    pub fn shrink(&mut self) {
        self.0.shrink_to_fit();
    }

    /// Each with its start, in time order.
    pub fn iter(&self) -> impl Iterator<Item = (i64, &T)> {
        self.0.iter().map(|(start, value)| (*start, value))
    }

    pub fn get(&self, start: i64) -> Option<&T> {
        Some(&self.0[self.0.binary_search_by_key(&start, |(start, _)| *start).ok()?].1)
    }

    /// In time order.
    pub fn values(&self) -> impl Iterator<Item = &T> {
        self.0.iter().map(|(_, value)| value)
    }
}

/// Some seconds of something, between its first and its last instant.
#[derive(Clone, Copy)]
pub struct Spell {
    pub span: Period,
    pub seconds: f32,
}

impl Spell {
    pub fn throughout(span: Period) -> Self {
        Self { span, seconds: span.millis() as f32 / 1000.0 }
    }

    /// The part of its span that it leaves out.
    pub fn missing(self) -> i64 {
        self.span.millis() - (self.seconds * 1000.0) as i64
    }
}

impl Absorb for Spell {
    fn absorb(&mut self, other: Self) {
        *self = Self { span: self.span.joined(other.span), seconds: self.seconds + other.seconds };
    }
}

/// The longest pause that is too short to draw among bins of `width`.
pub fn unseen_pause(width: i64) -> i64 {
    width / 4
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn spreading_and_widening_lose_nothing(from in -9000..9000i64, length in 0..9000i64) {
            let span = Period { start: from, end: from + length };
            let mut bins = Bins::<Spell>::default();
            bins.spread(span, 500, |span, fraction| Spell { span, seconds: 7.0 * fraction });
            let wide = bins.widened(wider_than(500));
            let seconds: f32 = wide.values().map(|spell| spell.seconds).sum();
            prop_assert!((seconds - 7.0).abs() < 1e-3);
            prop_assert_eq!(wide.values().map(|spell| spell.span).reduce(Period::joined), Some(span));
        }
    }
}
