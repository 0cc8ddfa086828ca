//! Values by step of time, in bounded memory although the length of the history is not known.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;

use crate::plot::drawing::{Millis, Span};

const SECOND: Millis = 1000;
const MINUTE: Millis = 60 * SECOND;
const HOUR: Millis = 60 * MINUTE;

/// Each divides the next, so that bins can be merged without splitting any. Later ones double.
const WIDTHS: [Millis; 14] = [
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

pub const NARROWEST: Millis = WIDTHS[0];

pub fn wider_than(width: Millis) -> Millis {
    WIDTHS.into_iter().find(|&wider| wider > width).unwrap_or(width * 2)
}

/// What a bin holds.
pub trait Absorb: Clone {
    fn absorb(&mut self, other: Self);
}

/// Keyed by the start of the bin.
#[derive(Clone)]
pub struct Bins<T>(BTreeMap<Millis, T>);

impl<T> Default for Bins<T> {
    fn default() -> Self {
        Self(BTreeMap::new())
    }
}

impl<T: Absorb> Bins<T> {
    pub fn add(&mut self, at: Millis, width: Millis, value: T) {
        match self.0.entry(at - at.rem_euclid(width)) {
            Entry::Occupied(bin) => bin.into_mut().absorb(value),
            Entry::Vacant(bin) => drop(bin.insert(value)),
        }
    }

    /// Cuts `span` at the bins' edges. `value` gets each piece and its fraction of the whole.
    pub fn spread(&mut self, span: Span, width: Millis, value: impl Fn(Span, f32) -> T) {
        // Rows end a moment after the edge that they aim for, which must not widen their peaks.
        let sliver = span.length().min(width) / 50;
        let mut from = span.from;
        loop {
            let inside = (from + sliver).min(span.to);
            let edge = inside - inside.rem_euclid(width) + width;
            let piece = Span { from, to: if edge + sliver >= span.to { span.to } else { edge } };
            let fraction = piece.length().max(1) as f32 / span.length().max(1) as f32;
            self.add(inside, width, value(piece, fraction));
            if piece.to == span.to {
                return;
            }
            from = edge;
        }
    }

    /// Adds another's bins, of a width that divides `width`.
    pub fn gather(&mut self, other: &Self, width: Millis) {
        other.0.iter().for_each(|(&at, value)| self.add(at, width, value.clone()));
    }

    pub fn widened(&self, width: Millis) -> Self {
        let mut wide = Self::default();
        wide.gather(self, width);
        wide
    }

    /// In time order.
    pub fn values(&self) -> impl Iterator<Item = &T> {
        self.0.values()
    }
}

/// Some seconds of something, between its first and its last instant.
#[derive(Clone, Copy)]
pub struct Spell {
    pub span: Span,
    pub seconds: f32,
}

impl Spell {
    pub fn throughout(span: Span) -> Self {
        Self { span, seconds: span.length() as f32 / 1000.0 }
    }

    /// The part of its span that it leaves out.
    pub fn missing(self) -> Millis {
        self.span.length() - (self.seconds * 1000.0) as Millis
    }
}

impl Absorb for Spell {
    fn absorb(&mut self, other: Self) {
        *self = Self { span: self.span.joined(other.span), seconds: self.seconds + other.seconds };
    }
}

/// The longest pause that is too short to draw among bins of `width`.
pub fn unseen_pause(width: Millis) -> Millis {
    width / 4
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn spreading_and_widening_lose_nothing(from in -9000..9000i64, length in 0..9000i64) {
            let span = Span { from, to: from + length };
            let mut bins = Bins::default();
            bins.spread(span, 500, |span, fraction| Spell { span, seconds: 7.0 * fraction });
            let wide = bins.widened(wider_than(500));
            let seconds: f32 = wide.values().map(|spell| spell.seconds).sum();
            prop_assert!((seconds - 7.0).abs() < 1e-3);
            prop_assert_eq!(wide.values().map(|spell| spell.span).reduce(Span::joined), Some(span));
        }
    }
}
