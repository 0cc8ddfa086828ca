//! Folds polls into the gauges and counters of `/metrics`.

pub mod activity;
pub mod metrics;

use std::collections::BTreeMap;
use std::sync::Arc;

use super::step::Step;
use crate::analysis::running_totals::metrics::{GpuMetrics, GpuTotals, Metrics};
use model::mean::accumulate;
use model::poll::Poll;
use model::reading::{ProcessList, Sample};

/// Bounds the `user` and `account` labels. Later ones are counted together.
const MOST_LABELS: usize = 256;
const OTHERS: &str = "(other)";
const NO_ACCOUNT: &str = "(none)";

/// `xids` are the poll's, each as its GPU's key and its code.
pub fn add(
    metrics: &mut Metrics,
    poll: &Poll,
    steps: &[Step],
    xids: &[(Option<u32>, Option<u32>)],
) {
    metrics.polled_at = Some(poll.at);
    metrics.polls += 1;
    metrics.driver_time += poll.driver_time;
    metrics.is_driver_up = poll.driver_fault.is_none();
    if metrics.is_driver_up {
        metrics.driver_version = Arc::clone(&poll.driver_version);
    }
    let mut before = std::mem::take(&mut metrics.gpus);
    for (gpu, step) in poll.gpus.iter().zip(steps) {
        let (mut totals, earlier) = match before.remove(&gpu.key) {
            Some(gpu) => (gpu.totals, gpu.sample.unwrap_or_default()),
            None => Default::default(),
        };
        add_step(&mut totals, step);
        if gpu
            .sample()
            .is_some_and(|sample| sample.gpu_util_pct.is_some() && sample.processes.complete)
        {
            totals.idle_held_s.get_or_insert_default();
        }
        for (_, code) in xids.iter().filter(|(key, _)| *key == Some(gpu.key)) {
            (totals.xids, totals.last_xid) = (totals.xids + 1, *code);
        }
        let listed = gpu.sample().map(|sample| &sample.processes).filter(|list| list.complete);
        let sample = gpu.sample().map(|sample| Sample {
            details: sample.details.or(earlier.details),
            health: sample.health.clone().or(earlier.health),
            processes: ProcessList::default(),
            ..sample.clone()
        });
        let process_count = listed.map(|list| list.entries.chunk_by(|a, b| a.pid == b.pid).count());
        let identity = Arc::clone(&gpu.identity);
        metrics.gpus.insert(
            gpu.key,
            GpuMetrics {
                index: gpu.own_index(),
                identity,
                status: gpu.status(),
                sample,
                process_count,
                spinning_s: step.spinning_s,
                totals,
            },
        );
        for (entry, share) in gpu.processes().iter().zip(&step.shares) {
            let Some(user) =
                poll.processes.get(&entry.pid).map(|process| process.owner.user_label())
            else {
                continue;
            };
            let totals = totals_of(&mut metrics.users, &user);
            accumulate(&mut totals.gpu_time_s, share.gpu_time_s);
            accumulate(&mut totals.idle_time_s, share.idle_time_s);
            accumulate(&mut totals.energy_j, share.energy_j);
        }
        for share in &step.reserved {
            let account = &share.reservation.holder.account;
            let label = if account.is_empty() { NO_ACCOUNT } else { account };
            let totals = totals_of(&mut metrics.accounts, label);
            accumulate(&mut totals.reserved_time_s, share.reserved_time_s);
            accumulate(&mut totals.unused_time_s, share.unused_time_s);
        }
    }
}

fn totals_of<'a, T: Default>(all: &'a mut BTreeMap<String, T>, label: &str) -> &'a mut T {
    let has_room = all.len() < MOST_LABELS || all.contains_key(label);
    all.entry(if has_room { label } else { OTHERS }.to_owned()).or_default()
}

fn add_step(totals: &mut GpuTotals, step: &Step) {
    totals.activity.add(step);
    accumulate(&mut totals.energy_j, step.energy_j);
    accumulate(&mut totals.throttled_s, step.throttled_s());
    for (total, seconds) in totals.throttle_s.iter_mut().zip(step.throttle_s) {
        accumulate(total, seconds);
    }
    step.shares.iter().for_each(|share| accumulate(&mut totals.idle_held_s, share.idle_time_s));
    accumulate(&mut totals.ecc_corrected, step.ecc_corrected);
    accumulate(&mut totals.ecc_uncorrected, step.ecc_uncorrected);
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::analysis::shares::Share;
    use model::poll::{Attribution, HostProcess};
    use model::reading::{GpuProcess, GpuReading, Kinds};

    #[test]
    fn users_beyond_the_bound_are_counted_together() {
        let mut metrics = Metrics::default();
        let entries = vec![GpuProcess {
            pid: 1,
            instance: None,
            kinds: Kinds::COMPUTE,
            memory: None,
            work: None,
        }];
        let sample = Sample {
            processes: ProcessList { entries, ..ProcessList::default() },
            ..Sample::default()
        };
        let steps = [Step {
            shares: vec![Share { gpu_time_s: Some(1.0), ..Share::default() }],
            ..Step::default()
        }];
        for uid in 0..300 {
            let owner = Arc::new(Attribution { uid: Some(uid), ..Attribution::default() });
            let processes =
                [(1, HostProcess { owner, ..HostProcess::default() })].into_iter().collect();
            let gpus = vec![GpuReading::new(0, Arc::default(), Ok(sample.clone()))];
            add(&mut metrics, &Poll { gpus, processes, ..Poll::default() }, &steps, &[]);
        }
        assert_eq!(metrics.users.len(), MOST_LABELS + 1);
        assert_eq!(metrics.users[OTHERS].gpu_time_s, Some(44.0));
    }
}
