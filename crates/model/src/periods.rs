//! Sets of time, in milliseconds since the epoch.

pub const SECOND: i64 = 1000;
pub const MINUTE: i64 = 60 * SECOND;
pub const HOUR: i64 = 60 * MINUTE;
pub const DAY: i64 = 24 * HOUR;

/// An instant if its ends are the same.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Period {
    pub start: i64,
    pub end: i64,
}

impl Period {
    #[inline]
    pub fn millis(self) -> i64 {
        self.end - self.start
    }

    pub fn at(instant: i64) -> Self {
        Self { start: instant, end: instant }
    }

    #[inline]
    pub fn seconds(self) -> f64 {
        self.millis() as f64 / 1e3
    }

    /// The shortest period that holds both.
    #[inline]
    pub fn joined(self, other: Self) -> Self {
        Self { start: self.start.min(other.start), end: self.end.max(other.end) }
    }

    /// [`Self::joined`], of those that are known.
    #[inline]
    pub fn around(one: Option<Self>, other: Option<Self>) -> Option<Self> {
        match (one, other) {
            (Some(one), Some(other)) => Some(one.joined(other)),
            _ => one.or(other),
        }
    }

    pub fn widened(self, millis: i64) -> Self {
        Self { start: self.start - millis, end: self.end + millis }
    }

    /// The milliseconds that it shares with `other`.
    #[inline]
    pub fn overlap(self, other: Self) -> i64 {
        (self.end.min(other.end) - self.start.max(other.start)).max(0)
    }

    /// The part of it that `seconds` cover, placed at its end or at its start.
    #[inline]
    pub fn part(self, seconds: Option<f64>, is_at_end: bool) -> Self {
        let Some(seconds) = seconds else { return self };
        let millis = ((seconds * 1e3 + 0.5) as i64).clamp(0, self.millis());
        if is_at_end {
            Self { start: self.end - millis, ..self }
        } else {
            Self { end: self.start + millis, ..self }
        }
    }
}

/// In order, and apart from each other.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Periods(Vec<Period>);

impl From<Period> for Periods {
    fn from(period: Period) -> Self {
        Self(vec![period])
    }
}

impl FromIterator<Period> for Periods {
    fn from_iter<I: IntoIterator<Item = Period>>(periods: I) -> Self {
        let mut all = Self::default();
        periods.into_iter().for_each(|period| all.add(period));
        all
    }
}

impl Periods {
    /// Joins it to those that it touches.
    pub fn add(&mut self, mut period: Period) {
        let touched = self.positions_touching(period);
        for other in &self.0[touched.clone()] {
            period = period.joined(*other);
        }
        self.0.splice(touched, [period]);
    }

    pub fn add_all(&mut self, other: &Self) {
        other.iter().for_each(|period| self.add(period));
    }

    /// Joins it to those that are at most `gap` away, and fills the time between.
    #[inline]
    pub fn add_bridging(&mut self, period: Period, gap: i64) {
        match self.0.last_mut() {
            // Rows mostly come in order.
            Some(last) if (last.start..=last.end + gap).contains(&period.start) => {
                last.end = last.end.max(period.end);
            }
            None => *self = period.into(),
            _ => {
                let near = self.touching(period.widened(gap));
                self.add(near.iter().copied().fold(period, Period::joined));
            }
        }
    }

    pub fn add_all_bridging(&mut self, other: &Self, gap: i64) {
        other.iter().for_each(|period| self.add_bridging(period, gap));
    }

    /// The time that is in these and not in `other`. Instants are dropped.
    pub fn without(&self, other: &Self) -> Self {
        let mut rest = Vec::new();
        for Period { mut start, end } in self.iter() {
            for cut in other.touching(Period { start, end }).iter().filter(|cut| cut.millis() > 0) {
                if cut.start > start {
                    rest.push(Period { start, end: cut.start });
                }
                start = cut.end;
            }
            if start < end {
                rest.push(Period { start, end });
            }
        }
        Self(rest)
    }

    /// The time that is in both.
    pub fn within(&self, other: &Self) -> Self {
        self.without(&self.without(other))
    }

    /// From the start of the first to the end of the last.
    pub fn span(&self) -> Option<Period> {
        Some(self.0.first()?.joined(*self.0.last()?))
    }

    pub fn millis(&self) -> i64 {
        self.iter().map(Period::millis).sum()
    }

    pub fn seconds(&self) -> f64 {
        self.millis() as f64 / 1e3
    }

    pub fn iter(&self) -> impl Iterator<Item = Period> {
        self.0.iter().copied()
    }

    /// Whether they share time with it. An instant also meets a period at either end.
    pub fn meet(&self, period: Period) -> bool {
        if period.millis() == 0 {
            return !self.touching(period).is_empty();
        }
        self.touching(period).iter().any(|own| own.end > period.start && own.start < period.end)
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// How much of it they cover.
    pub fn millis_within(&self, period: Period) -> i64 {
        self.touching(period).iter().map(|own| own.overlap(period)).sum()
    }

    /// Those that share at least an instant with it.
    pub fn touching(&self, period: Period) -> &[Period] {
        &self.0[self.positions_touching(period)]
    }

    fn positions_touching(&self, period: Period) -> std::ops::Range<usize> {
        let first = self.0.partition_point(|own| own.end < period.start);
        first..self.0.partition_point(|own| own.start <= period.end)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn periods_join_in_any_order_and_an_edge_is_met_only_by_an_instant() {
        let period = |(start, end)| Period { start, end };
        let mut periods = Periods::default();
        [(20, 30), (50, 60), (0, 10), (10, 20)]
            .map(period)
            .into_iter()
            .for_each(|p| periods.add(p));
        assert_eq!(periods.0, [(0, 30), (50, 60)].map(period));
        let met = [(30, 30), (30, 50), (29, 31), (31, 31)].map(|p| periods.meet(period(p)));
        assert_eq!(met, [true, false, true, false]);
    }
}
