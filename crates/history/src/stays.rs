//! Finds where and when the processes that pass a filter were.

use std::collections::HashMap;

use crate::filter::{GpuStay, Stays};
use crate::fold::{ColumnSet, Fold};
use model::periods::{Period, Periods};
use model::rows::{AnyRow, ProcessRow};

/// A fault that ends a process can be noticed some polls after it has gone.
const MILLIS_AFTER_LEAVING: i64 = 15_000;

/// Host, index, UUID and MIG instance.
type StayKey = (String, Option<i64>, String, String);

#[derive(Default)]
pub struct StaysFold {
    gpus: HashMap<StayKey, Presence>,
    /// Reused, so that a row allocates nothing.
    key: StayKey,
}

#[derive(Default)]
struct Presence {
    /// The intervals at whose end a process was there.
    running: Periods,
    /// The intervals in which one left, and for how many milliseconds of each it was there.
    leaving: Vec<(Period, i64)>,
}

impl Presence {
    fn finish(self) -> Periods {
        let mut periods = self.running.clone();
        for (mut interval, millis) in self.leaving {
            // Otherwise it also came during the interval, and there is no telling when.
            if self.running.meet(Period { end: interval.start, ..interval }) {
                let left = interval.start.saturating_add(millis);
                interval.end = interval.end.min(left.saturating_add(MILLIS_AFTER_LEAVING));
            }
            periods.add(interval);
        }
        periods
    }
}

impl StaysFold {
    pub fn finish(self) -> Stays {
        let mut stays = Stays::default();
        for ((host, gpu_index, gpu_uuid, mig_uuid), presence) in self.gpus {
            let stay = GpuStay { gpu_index, gpu_uuid, mig_uuid, periods: presence.finish() };
            stays.by_host.entry(host).or_default().push(stay);
        }
        stays
    }

    fn presence(&mut self, row: &ProcessRow) -> &mut Presence {
        let (host, index, uuid, mig_uuid) = &mut self.key;
        host.clone_from(&row.host);
        *index = row.gpu_index;
        uuid.clone_from(&row.gpu_uuid);
        mig_uuid.clone_from(&row.mig_uuid);
        if !self.gpus.contains_key(&self.key) {
            self.gpus.insert(self.key.clone(), Presence::default());
        }
        self.gpus.get_mut(&self.key).expect("it was just inserted")
    }
}

impl Fold for StaysFold {
    fn wanted(&self) -> ColumnSet {
        ColumnSet::default()
            .with::<ProcessRow>(&["host", "gpu_index", "gpu_uuid", "mig_uuid"])
            .with::<ProcessRow>(&["running", "duration_s", "process_start"])
    }

    fn add(&mut self, row: AnyRow<'_>) {
        let AnyRow::Process(process) = row else { return };
        let Some(mut interval) = Period::of(row.place()) else { return };
        if let Some(started) = process.process_start.map(|time| time.timestamp_millis())
            && (interval.start..interval.end).contains(&started)
        {
            interval.start = started;
        }
        let presence = self.presence(process);
        match (process.running, process.duration_s) {
            (Some(0), Some(seconds)) => {
                presence.leaving.push((interval, (seconds.max(0.0) * 1e3) as i64));
            }
            _ => presence.running.add(interval),
        }
    }

    fn merge(&mut self, other: Self) {
        for (key, theirs) in other.gpus {
            let ours = self.gpus.entry(key).or_default();
            ours.running.add_all(&theirs.running);
            ours.leaving.extend(theirs.leaving);
        }
    }
}
