//! One GPU's reservations over an interval.

use std::collections::BTreeMap;

use super::rounder::Rounder;
use crate::analysis::step::{ReservedShare, Step};
use model::mean::accumulate;
use model::reservation::ReservationKey;
use model::rows::{AnyRow, GpuRow, ReservationRow, Row};

#[derive(Default)]
pub struct ReservationFolds {
    sums: BTreeMap<ReservationKey, ReservedShare>,
    /// The time in which the GPU had any reservation.
    seconds: f64,
}

impl ReservationFolds {
    pub fn add(&mut self, step: &Step) {
        self.seconds += step.reserved.first().map_or(0.0, |share| share.seconds);
        for share in &step.reserved {
            let key = share.reservation.key();
            let Some(sum) = self.sums.get_mut(&key) else {
                self.sums.insert(key, share.clone());
                continue;
            };
            // A user's or a pod's name may be learnt late.
            sum.reservation.holder.clone_from(&share.reservation.holder);
            sum.seconds += share.seconds;
            accumulate(&mut sum.reserved_time_s, share.reserved_time_s);
            accumulate(&mut sum.unused_time_s, share.unused_time_s);
            accumulate(&mut sum.energy_j, share.energy_j);
        }
    }

    pub fn emit_rows(&mut self, gpu: &GpuRow, emit: &mut impl FnMut(AnyRow<'_>)) {
        let mut time = Rounder::within(Some(std::mem::take(&mut self.seconds)));
        let mut energy = Rounder::within(gpu.energy_j);
        while let Some((_, sum)) = self.sums.pop_first() {
            let holder = &sum.reservation.holder;
            let reserved_time_s = time.round(sum.reserved_time_s);
            let unused_time_s = match (sum.unused_time_s, reserved_time_s) {
                // Rounding must not leave a sliver that looks used.
                (Some(_), Some(_)) if sum.unused_time_s == sum.reserved_time_s => reserved_time_s,
                (Some(unused), Some(reserved)) => Some(unused.min(reserved)),
                _ => None,
            };
            let row = ReservationRow {
                timestamp: gpu.timestamp,
                interval_start: gpu.interval_start,
                host: gpu.host.clone(),
                gpu_index: gpu.gpu_index,
                gpu_uuid: gpu.gpu_uuid.clone(),
                mig_uuid: sum.reservation.mig_uuid().to_owned(),
                owner: holder.user_label(),
                uid: holder.uid.map(i64::from),
                job: holder.job.clone(),
                pod: holder.pod.clone(),
                pod_name: holder.pod_name.clone(),
                account: holder.account.clone(),
                partition: holder.partition.clone(),
                duration_s: Some(sum.seconds),
                reserved_time_s,
                unused_time_s,
                reserved_energy_j: energy.round(sum.energy_j),
            };
            emit(row.as_any());
        }
    }
}
