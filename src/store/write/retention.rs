//! Which closed files to compress or delete. Time is passed in.

use std::time::Duration;

use chrono::{DateTime, Utc};

use model::units::Bytes;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Retention {
    pub compress_after: Option<Duration>,
    /// Not even to make room for `max_total_size`.
    pub never_compress: bool,
    pub keep: Option<Duration>,
    pub max_total_size: Option<Bytes>,
}

impl Retention {
    pub fn is_off(&self) -> bool {
        self.compress_after.is_none() && !self.may_delete()
    }

    pub fn may_delete(&self) -> bool {
        self.keep.is_some() || self.max_total_size.is_some()
    }

    /// How long until a file passes the next of the ages at which something is done to it.
    pub fn time_until_due(&self, closed: DateTime<Utc>, now: DateTime<Utc>) -> Option<Duration> {
        let ages = [self.compress_after, self.keep].into_iter().flatten();
        ages.filter_map(|age| (closed + age - now).to_std().ok()).min()
    }

    pub fn is_due_for_gzip(&self, closed: DateTime<Utc>, now: DateTime<Utc>) -> bool {
        // A file's time may be a moment ahead of `now`, or come from a file server's clock.
        self.compress_after.is_some_and(|after| after.is_zero() || closed + after <= now)
    }

    pub fn is_too_old(&self, closed: DateTime<Utc>, now: DateTime<Utc>) -> bool {
        self.keep.is_some_and(|keep| closed + keep < now)
    }

    /// How many spans of these sizes, given oldest first, must go to bring `total` within the limit.
    pub fn excess(&self, total: Bytes, spans: impl Iterator<Item = Bytes>) -> usize {
        let mut over = self.max_total_size.map_or(0, |limit| total.0.saturating_sub(limit.0));
        let mut count = 0;
        for size in spans {
            if over == 0 {
                break;
            }
            over = over.saturating_sub(size.0);
            count += 1;
        }
        count
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use model::calendar::DAY;

    #[test]
    fn ages_count_from_when_a_file_was_closed() {
        let retention =
            Retention { compress_after: Some(DAY), keep: Some(DAY * 7), ..Retention::default() };
        let closed = DateTime::UNIX_EPOCH;
        let verdict = |age| {
            (
                retention.is_due_for_gzip(closed, closed + age),
                retention.is_too_old(closed, closed + age),
            )
        };
        assert_eq!(
            [DAY / 2, DAY, DAY * 8].map(verdict),
            [(false, false), (true, false), (true, true)]
        );
        assert_eq!(
            [DAY / 4, DAY * 2, DAY * 8].map(|age| retention.time_until_due(closed, closed + age)),
            [Some(DAY * 3 / 4), Some(DAY * 5), None]
        );
        assert!(!Retention::default().is_too_old(closed, closed + DAY * 9999));
    }

    #[test]
    fn only_as_many_spans_go_as_the_size_limit_needs() {
        let retention = Retention { max_total_size: Some(Bytes(100)), ..Retention::default() };
        let excess = |total| retention.excess(Bytes(total), [30, 30, 30].into_iter().map(Bytes));
        assert_eq!([100, 101, 130, 131, 999].map(excess), [0, 1, 1, 2, 3]);
    }
}
