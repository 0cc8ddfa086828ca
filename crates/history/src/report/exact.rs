//! Running totals that keep unknown apart from 0.

use std::cmp::Ordering;

use model::periods::{Period, Periods};

pub const SECONDS_PER_HOUR: f64 = 3600.0;
const JOULES_PER_KWH: f64 = 3.6e6;

pub trait Total {
    fn merge(&mut self, other: &Self);
}

/// Declares a struct of totals, which merge field by field.
macro_rules! totals {
    ($(#[$outer:meta])* pub struct $struct:ident {
        $($(#[$doc:meta])* $visibility:vis $name:ident: $type:ty,)+
    }) => {
        $(#[$outer])*
        pub struct $struct {
            $($(#[$doc])* $visibility $name: $type,)+
        }

        impl Total for $struct {
            #[inline]
            fn merge(&mut self, other: &Self) {
                $(self.$name.merge(&other.$name);)+
            }
        }
    };
}
pub(super) use totals;

impl Total for u64 {
    fn merge(&mut self, other: &Self) {
        *self += other;
    }
}

impl Total for bool {
    fn merge(&mut self, other: &Self) {
        *self |= other;
    }
}

impl Total for Option<Period> {
    #[inline]
    fn merge(&mut self, other: &Self) {
        *self = Period::around(*self, *other);
    }
}

impl Total for Periods {
    fn merge(&mut self, other: &Self) {
        if !other.is_empty() {
            self.add_all(other);
        }
    }
}

impl<T: Total, const N: usize> Total for [T; N] {
    fn merge(&mut self, other: &Self) {
        self.iter_mut().zip(other).for_each(|(own, other)| own.merge(other));
    }
}

/// Whole millionths, never negative. They add up exactly as far as nine billion seconds or joules.
/// Larger sums are rounded to a float's 16 digits, so their terms are added in a fixed order.
///
/// Unknown is -0, since adding that changes nothing, while adding anything known makes it known. An
/// `Option` would double its size, and take a branch for each term.
#[derive(Clone, Copy, Debug)]
pub struct Sum(f64);

impl Total for Sum {
    #[inline]
    fn merge(&mut self, other: &Self) {
        self.0 += other.0;
    }
}

impl Sum {
    pub const UNKNOWN: Self = Self(-0.0);
    pub const ZERO: Self = Self(0.0);

    #[inline]
    pub fn of(value: Option<f64>) -> Self {
        /// From here up, floats are whole numbers. So adding this rounds, without a call.
        const WHOLE: f64 = (1_u64 << 52) as f64;
        value.map_or(Self::UNKNOWN, |value| Self(value * 1e6 + WHOLE - WHOLE))
    }

    #[inline]
    pub fn add(&mut self, value: Option<f64>) {
        self.merge(&Self::of(value));
    }

    /// What is left of this once `part` is taken, if anything.
    #[inline]
    pub fn less(self, part: Self) -> Self {
        // The product is 0, or -0 if this is unknown.
        Self(if self.0 > part.0 { self.0 - part.0 } else { self.0 * 0.0 })
    }

    #[inline]
    pub fn times(self, factor: f64) -> Self {
        if factor == 1.0 { self } else { Self::of(self.value().map(|value| value * factor)) }
    }

    #[inline]
    pub fn value(self) -> Option<f64> {
        if self == Self::UNKNOWN { None } else { Some(self.0 / 1e6) }
    }

    #[inline]
    pub fn or_zero(self) -> f64 {
        self.value().unwrap_or(0.0)
    }

    /// Whether it is more than the rounding of this many terms could have left.
    pub fn exceeds_rounding(self, terms: u64) -> bool {
        self.0 > terms as f64
    }

    #[inline]
    pub fn is_positive(self) -> bool {
        self.0 > 0.0
    }

    pub fn hours(self) -> Option<f64> {
        self.value().map(|seconds| seconds / SECONDS_PER_HOUR)
    }
}

impl Default for Sum {
    fn default() -> Self {
        Self::UNKNOWN
    }
}

/// Unknown is the least.
impl Ord for Sum {
    #[inline]
    fn cmp(&self, other: &Self) -> Ordering {
        self.0.total_cmp(&other.0)
    }
}

impl PartialOrd for Sum {
    #[inline]
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Sum {
    #[inline]
    fn eq(&self, other: &Self) -> bool {
        self.0.to_bits() == other.0.to_bits()
    }
}

impl Eq for Sum {}

totals! {
    /// Some of a GPU's time, and the energy that went with it.
    #[derive(Clone, Copy, Debug, Default)]
    pub struct Amount {
        pub seconds: Sum,
        pub joules: Sum,
        /// The part of `seconds` whose energy is unknown.
        pub unmetered: Sum,
    }
}

impl Amount {
    #[inline]
    pub fn new(seconds: Sum, joules: Sum) -> Self {
        let unmetered = if joules == Sum::UNKNOWN { seconds } else { Sum::UNKNOWN };
        Self { seconds, joules, unmetered }
    }

    #[inline]
    pub fn of(seconds: Option<f64>, joules: Option<f64>) -> Self {
        Self::new(Sum::of(seconds), Sum::of(joules))
    }

    #[inline]
    pub fn times(self, factor: f64) -> Self {
        Self::new(self.seconds.times(factor), self.joules.times(factor))
    }

    /// Rows that add 0 J for no time do not make the energy of the other rows known.
    pub fn kwh(self) -> Option<f64> {
        if self.joules == Sum::ZERO && self.unmetered.is_positive() {
            return None;
        }
        self.joules.value().map(|joules| joules / JOULES_PER_KWH)
    }
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Peak(pub Option<f64>);

impl Peak {
    #[inline]
    pub fn reach(&mut self, value: Option<f64>) {
        if let Some(value) = value
            && self.0.is_none_or(|peak| value > peak)
        {
            self.0 = Some(value);
        }
    }
}

impl Total for Peak {
    fn merge(&mut self, other: &Self) {
        self.reach(other.0);
    }
}

totals! {
    /// Weighted by time, or plain where no row has any.
    #[derive(Clone, Copy, Debug, Default)]
    pub struct ExactMean {
        weighted: Sum,
        seconds: Sum,
        plain: Sum,
        count: u64,
    }
}

impl ExactMean {
    #[inline]
    pub fn add(&mut self, value: Option<f64>, seconds: Option<f64>) {
        let Some(value) = value else { return };
        self.weighted.add(seconds.map(|seconds| seconds * value));
        self.seconds.add(seconds);
        self.plain.add(Some(value));
        self.count += 1;
    }

    pub fn value(self) -> Option<f64> {
        if self.seconds.is_positive() {
            return Some(self.weighted.0 / self.seconds.0);
        }
        Some(self.plain.value()? / self.count as f64)
    }
}

/// The minutes in which each GPU was in use, from which follows how many were at once.
#[derive(Clone, Debug, Default)]
pub struct MinutesInUse(Vec<(u64, Period)>);

impl MinutesInUse {
    /// `gpu` tells the GPU from those of all hosts.
    #[inline]
    pub fn add(&mut self, gpu: u64, minutes: Period) {
        match self.0.last_mut() {
            Some((own, last))
                if *own == gpu && (last.start..=last.end).contains(&minutes.start) =>
            {
                *last = last.joined(minutes);
            }
            _ => self.0.push((gpu, minutes)),
        }
    }

    /// Unknown if there are none, as in a log without times.
    pub fn most_at_once(mut self) -> Option<f64> {
        self.0.sort_unstable();
        let mut apart = Self::default();
        apart.merge(&self);
        let ends = apart.0.iter().flat_map(|(_, minutes)| [(minutes.start, 1), (minutes.end, -1)]);
        let mut changes: Vec<_> = ends.collect();
        changes.sort_unstable();
        let (mut count, mut most) = (0, None);
        for (_, change) in changes {
            count += change;
            most = most.max(Some(count));
        }
        most.map(f64::from)
    }
}

impl Total for MinutesInUse {
    fn merge(&mut self, other: &Self) {
        other.0.iter().for_each(|(gpu, minutes)| self.add(*gpu, *minutes));
    }
}
