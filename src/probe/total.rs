//! Adds up counters that come, go and start again from 0, as those of devices and cgroups do.

use std::collections::BTreeMap;

pub struct Total<K> {
    latest: BTreeMap<K, u64>,
    sum: u64,
    /// Whether a counter's first reading counts, rather than only what it gains from then on.
    pub counts_from_zero: bool,
}

impl<K> Default for Total<K> {
    fn default() -> Self {
        Self { latest: BTreeMap::new(), sum: 0, counts_from_zero: false }
    }
}

impl<K: Ord> Total<K> {
    pub fn is_unread(&self) -> bool {
        self.latest.is_empty()
    }

    /// Takes every counter that there is now. None if there is none.
    pub fn add(&mut self, readings: impl IntoIterator<Item = (K, u64)>) -> Option<u64> {
        let readings: BTreeMap<_, _> = readings.into_iter().collect();
        if readings.is_empty() {
            return None;
        }
        for (key, &reading) in &readings {
            let gain = match self.latest.get(key) {
                Some(&before) => reading.checked_sub(before).unwrap_or(reading),
                None if self.counts_from_zero => reading,
                None => 0,
            };
            self.sum = self.sum.saturating_add(gain);
        }
        self.latest = readings;
        Some(self.sum)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_never_falls_and_a_newcomers_past_counts_only_if_asked() {
        let mut total = Total::default();
        assert_eq!(total.add([("a", 100), ("b", 50)]), Some(0));
        assert_eq!(total.add([("a", 110), ("c", 900)]), Some(10));
        assert_eq!(total.add([]), None);
        assert_eq!(total.add([("a", 3), ("c", 901)]), Some(14));
        total.counts_from_zero = true;
        assert_eq!(total.add([("d", 6)]), Some(20));
    }
}
