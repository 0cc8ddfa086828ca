//! A sum and a mean that come out the same in whatever order rows and threads arrive.

pub const SECONDS_PER_HOUR: f64 = 3600.0;
const JOULES_PER_KWH: f64 = 3.6e6;

/// In millionths, since sums of floats depend on their order. Unknown until a value is known.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Sum(i128);

impl Default for Sum {
    fn default() -> Self {
        Self::UNKNOWN
    }
}

impl Sum {
    /// An `Option` would double its size.
    const UNKNOWN: Self = Self(i128::MIN);

    #[inline]
    pub fn of(values: impl Iterator<Item = f64>) -> Self {
        let millionths = values.map(|value| i128::from(rounded(value * 1e6)));
        millionths.reduce(|sum, more| sum + more).map_or(Self::UNKNOWN, Self)
    }

    /// As [`Self::of`] for one value or more, without a branch. `None` if any is NaN or very large.
    #[inline]
    pub fn of_small(values: impl Iterator<Item = f64>) -> Option<Self> {
        let (mut sum, mut bits) = (0, 0);
        for value in values {
            let millionths = rounded_if_small(value * 1e6);
            sum += i128::from(millionths);
            bits |= millionths;
        }
        (bits < WHOLE as u64).then_some(Self(sum))
    }

    #[inline]
    pub fn add(&mut self, value: Option<f64>) {
        self.merge(Self::of(value.into_iter()));
    }

    #[inline]
    pub fn merge(&mut self, other: Self) {
        if let Some(more) = other.millionths() {
            self.0 = self.millionths().unwrap_or(0) + more;
        }
    }

    #[inline]
    fn millionths(self) -> Option<i128> {
        if self == Self::UNKNOWN { None } else { Some(self.0) }
    }

    /// What is left of this once `part` is taken, if anything.
    pub fn less(self, part: Self) -> Self {
        let Some(whole) = self.millionths() else { return self };
        Self((whole - part.millionths().unwrap_or(0)).max(0))
    }

    pub fn value(self) -> Option<f64> {
        self.millionths().map(|millionths| millionths as f64 / 1e6)
    }

    /// Whether it is more than the rounding of this many terms could have left.
    pub fn exceeds_rounding(self, terms: u64) -> bool {
        self.0 > terms.into()
    }

    pub fn is_positive(self) -> bool {
        self.0 > 0
    }

    pub fn hours(self) -> Option<f64> {
        self.value().map(|seconds| seconds / SECONDS_PER_HOUR)
    }

    pub fn kwh(self) -> Option<f64> {
        self.value().map(|joules| joules / JOULES_PER_KWH)
    }
}

/// From here up, floats are whole numbers that count in their lowest bits. So adding this rounds a
/// smaller one, more quickly than a cast, which has to check for every kind of overflow.
const WHOLE: f64 = (1_u64 << 52) as f64;

/// Not below 2^52 unless `value` is from 0 up to that.
#[inline]
fn rounded_if_small(value: f64) -> u64 {
    (value + WHOLE).to_bits() ^ WHOLE.to_bits()
}

#[inline]
fn rounded(value: f64) -> i64 {
    match rounded_if_small(value) {
        small if small < WHOLE as u64 => small as i64,
        _ => value as i64,
    }
}

/// Weighted by time, or plain where no row has any.
#[derive(Clone, Copy, Debug, Default)]
pub struct ExactMean {
    weighted: Sum,
    seconds: Sum,
    plain: Sum,
    count: u64,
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

    pub fn merge(&mut self, other: Self) {
        self.weighted.merge(other.weighted);
        self.seconds.merge(other.seconds);
        self.plain.merge(other.plain);
        self.count += other.count;
    }

    pub fn value(self) -> Option<f64> {
        if self.seconds.is_positive() {
            return Some(self.weighted.millionths()? as f64 / self.seconds.millionths()? as f64);
        }
        Some(self.plain.value()? / self.count as f64)
    }
}
