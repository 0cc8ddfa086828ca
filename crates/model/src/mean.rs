//! A mean weighted by time.

#[derive(Clone, Copy, Debug, Default)]
pub struct Mean {
    weighted_sum: f64,
    seconds: f64,
    latest: Option<f64>,
}

impl Mean {
    /// An unknown value leaves its time out.
    pub fn add(&mut self, value: Option<impl Into<f64>>, seconds: f64) {
        if let Some(value) = value.map(Into::into) {
            self.weighted_sum += value * seconds;
            self.seconds += seconds;
            self.latest = Some(value);
        }
    }

    pub fn merge(&mut self, later: Self) {
        self.weighted_sum += later.weighted_sum;
        self.seconds += later.seconds;
        self.latest = later.latest.or(self.latest);
    }

    /// The time that its known values cover.
    pub fn seconds(self) -> f64 {
        self.seconds
    }

    /// Where the readings cover no time, as in the first row, it is the latest of them.
    pub fn get(self) -> Option<f64> {
        if self.seconds > 0.0 { Some(self.weighted_sum / self.seconds) } else { self.latest }
    }

    /// For a percentage, which rounding must not take past 100.
    pub fn get_pct(self) -> Option<f64> {
        self.get().map(|pct| pct.min(100.0))
    }
}

/// Adds to a sum that is unknown until one of its terms is known.
pub fn accumulate<T: std::ops::Add<Output = T> + Default + Copy>(
    sum: &mut Option<T>,
    term: Option<T>,
) {
    if let Some(term) = term {
        *sum = Some(sum.unwrap_or_default() + term);
    }
}
