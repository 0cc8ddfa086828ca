//! Someone's share of a GPU over time. Its size depends on how often the share changes.

use model::periods::Period;

/// Shares are counted in this many parts, so that nearly equal ones join.
const WHOLE: i64 = 10_000;
/// A row's times are in whole milliseconds, and from another clock than its seconds.
const ROUNDING_S: f64 = 0.003;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct ShareRun {
    pub period: Period,
    parts: i64,
}

impl ShareRun {
    fn of(period: Period, seconds: f64) -> Option<Self> {
        if seconds <= 0.0 || period.millis() == 0 {
            return None;
        }
        let length = period.seconds();
        let share = if seconds + ROUNDING_S >= length { 1.0 } else { seconds / length };
        Some(Self { period, parts: ((share * WHOLE as f64).round() as i64).max(1) })
    }

    /// The rounded shares of a GPU's processes seldom add up to just the whole, and would not join.
    fn whole_if_nearly(self) -> Self {
        if self.parts >= WHOLE - WHOLE / 200 { Self { parts: WHOLE, ..self } } else { self }
    }

    /// The seconds of the share that fall within `period`.
    pub fn seconds_within(&self, period: Period) -> f64 {
        let millis = self.period.end.min(period.end) - self.period.start.max(period.start);
        millis.max(0) as f64 / 1e3 * self.parts as f64 / WHOLE as f64
    }
}

/// Joins it to the last run if it goes on from that with the same share.
fn push_run(runs: &mut Vec<ShareRun>, run: ShareRun) {
    match runs.last_mut() {
        Some(last) if last.period.end == run.period.start && last.parts == run.parts => {
            last.period.end = run.period.end;
        }
        _ => runs.push(run),
    }
}

/// Takes rows in any order. Runs may overlap, and then their shares add up.
#[derive(Clone, Debug, Default)]
pub struct ShareLog {
    runs: Vec<ShareRun>,
    /// The latest row's interval and its seconds so far. More rows of it may follow.
    open: Option<(Period, f64)>,
}

impl ShareLog {
    pub fn add(&mut self, period: Period, seconds: f64) {
        match &mut self.open {
            Some((open, sum)) if *open == period => *sum += seconds,
            _ => {
                self.close();
                self.open = Some((period, seconds));
            }
        }
    }

    /// Rounds each row by itself. That is less exact, but their order cannot change a digit.
    pub fn add_rounded(&mut self, period: Period, seconds: f64) {
        let Some(run) = ShareRun::of(period, seconds) else { return };
        match self.runs.pop() {
            Some(last) if last.period == period => {
                self.runs.push(ShareRun { period, parts: last.parts + run.parts });
            }
            Some(last) => {
                push_run(&mut self.runs, last.whole_if_nearly());
                self.runs.push(run);
            }
            None => self.runs.push(run),
        }
    }

    pub fn merge(&mut self, other: Self) {
        self.runs.extend(other.into_runs());
    }

    /// What [`Self::add_rounded`] was given, in the fewest runs.
    pub fn into_rounded_runs(self) -> Vec<ShareRun> {
        let mut runs = Vec::new();
        for run in ShareCurve::from(self).0 {
            push_run(&mut runs, run.whole_if_nearly());
        }
        runs
    }

    fn into_runs(mut self) -> Vec<ShareRun> {
        self.close();
        self.runs
    }

    fn close(&mut self) {
        let Some((period, seconds)) = self.open.take() else { return };
        if let Some(run) = ShareRun::of(period, seconds) {
            push_run(&mut self.runs, run);
        }
    }
}

/// Runs in order and apart from each other, none with more than the whole.
#[derive(Debug, Default)]
pub struct ShareCurve(Vec<ShareRun>);

impl From<ShareLog> for ShareCurve {
    fn from(log: ShareLog) -> Self {
        let ends = |run: ShareRun| [(run.period.start, run.parts), (run.period.end, -run.parts)];
        let mut changes: Vec<_> = log.into_runs().into_iter().flat_map(ends).collect();
        changes.sort_unstable();
        let (mut runs, mut parts, mut start) = (Vec::new(), 0, i64::MIN);
        for (end, change) in changes {
            if parts > 0 && end > start {
                push_run(
                    &mut runs,
                    ShareRun { period: Period { start, end }, parts: WHOLE.min(parts) },
                );
            }
            (parts, start) = (parts + change, end);
        }
        Self(runs)
    }
}

impl ShareCurve {
    pub fn seconds_within(&self, period: Period) -> f64 {
        let first = self.0.partition_point(|run| run.period.end <= period.start);
        let runs = self.0[first..].iter().take_while(|run| run.period.start < period.end);
        runs.map(|run| run.seconds_within(period)).sum()
    }
}

/// A log for each MIG instance of one GPU. The empty name stands for the whole GPU.
#[derive(Clone, Debug, Default)]
pub struct InstanceLogs(pub Vec<(Box<str>, ShareLog)>);

impl InstanceLogs {
    pub fn of(&mut self, mig_uuid: &str) -> &mut ShareLog {
        let known = self.0.iter().position(|(uuid, _)| **uuid == *mig_uuid);
        let position = known.unwrap_or_else(|| {
            self.0.reserve_exact(1);
            self.0.push((mig_uuid.into(), ShareLog::default()));
            self.0.len() - 1
        });
        &mut self.0[position].1
    }

    pub fn merge(&mut self, other: Self) {
        for (mig_uuid, log) in other.0 {
            self.of(&mig_uuid).merge(log);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn steady_shares_take_one_run_and_any_order_gives_the_same_seconds() {
        let minute = |n: i64| Period { start: n * 60_000, end: (n + 1) * 60_000 };
        let (mut in_order, mut by_holder) = (ShareLog::default(), ShareLog::default());
        (0..200).for_each(|row| in_order.add(minute(row / 2), 15.0));
        (0..200).rev().for_each(|row| by_holder.add(minute(row % 100), 15.0));
        assert_eq!(in_order.clone().into_runs().len(), 1);
        for log in [in_order, by_holder] {
            let asked = Period { start: 30_000, end: 7_000_000 };
            assert_eq!(ShareCurve::from(log).seconds_within(asked), 2985.0);
        }
    }
}
