//! Rounds shares to the files' decimals by their running total, so that they still add up.

use model::csv_line::DECIMAL_SCALE;

pub struct Rounder {
    /// In units of the last decimal. None if the whole is unknown, as its parts then are.
    whole: Option<f64>,
    exact: f64,
    given: f64,
}

impl Rounder {
    pub fn within(whole: Option<f64>) -> Self {
        Self { whole: whole.map(|whole| (whole * DECIMAL_SCALE).round()), exact: 0.0, given: 0.0 }
    }

    pub fn round(&mut self, share: Option<f64>) -> Option<f64> {
        let (whole, share) = (self.whole?, share? * DECIMAL_SCALE);
        self.exact += share;
        // A total that lies on a half can round either way, so it is nudged.
        let due = (self.exact + 1e-3).round().min(whole) - self.given;
        let due = due.min((share - 1e-6).ceil()).max(0.0);
        self.given += due;
        Some(due / DECIMAL_SCALE)
    }
}
