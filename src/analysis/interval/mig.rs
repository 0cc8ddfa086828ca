//! One GPU's MIG instances over an interval.

use super::process::ProcessFolds;
use crate::analysis::step::Step;
use model::reading::{MigInstance, Sample};
use model::rows::{AnyRow, GpuRow, MigRow, Row};
use model::units::Bytes;

struct MigFold {
    /// With its last known memory, and whether its list was ever read whole.
    instance: MigInstance,
    seconds: f64,
    memory_max: Option<Bytes>,
}

#[derive(Default)]
pub struct MigFolds(Vec<MigFold>);

impl MigFolds {
    pub fn add(&mut self, sample: &Sample, step: &Step) {
        for instance in sample.instances.iter().flatten() {
            let position =
                self.0.iter().position(|fold| fold.instance.uuid == instance.uuid).unwrap_or_else(
                    || {
                        self.0.push(MigFold {
                            instance: instance.clone(),
                            seconds: 0.0,
                            memory_max: None,
                        });
                        self.0.len() - 1
                    },
                );
            let fold = &mut self.0[position];
            fold.seconds += step.seconds;
            fold.instance.memory = instance.memory.or(fold.instance.memory);
            fold.instance.list_complete |= instance.list_complete;
            fold.memory_max = fold.memory_max.max(instance.memory.map(|memory| memory.used));
        }
    }

    pub fn emit_rows(
        &mut self,
        gpu: &GpuRow,
        processes: &ProcessFolds,
        emit: &mut impl FnMut(AnyRow<'_>),
    ) {
        for MigFold { instance, seconds, memory_max } in self.0.drain(..) {
            let row = MigRow {
                timestamp: gpu.timestamp,
                interval_start: gpu.interval_start,
                host: gpu.host.clone(),
                gpu_index: gpu.gpu_index,
                gpu_uuid: gpu.gpu_uuid.clone(),
                process_count: instance.list_complete.then(|| processes.count_in(&instance.uuid)),
                mig_uuid: instance.uuid,
                profile: instance.profile,
                gpu_instance: Some(instance.id.gpu_instance.into()),
                compute_instance: Some(instance.id.compute_instance.into()),
                duration_s: Some(seconds),
                memory_used_mib: instance.memory.map(|memory| memory.used.mib()),
                memory_used_max_mib: memory_max.map(Bytes::mib),
                memory_total_mib: instance.memory.map(|memory| memory.total.mib()),
            };
            emit(row.as_any());
        }
    }
}
