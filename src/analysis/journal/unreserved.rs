//! Notices a job or a pod on a GPU that it did not reserve.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use model::event::details::ProcessLabel;
use model::event::{Event, Occurrence};
use model::moment::Moment;
use model::poll::{Placement, Poll};
use model::reading::GpuReading;
use model::reservation::ReservationHolder;

/// The scheduler's files and the driver's lists are not read at the same instant.
const GRACE: Duration = Duration::from_secs(2);

#[derive(Clone, Copy)]
struct UnreservedUse {
    since: Moment,
    is_reported: bool,
}

/// Those of one GPU, by job, pod and MIG instance.
#[derive(Default)]
pub struct UnreservedUses(BTreeMap<(String, String, String), UnreservedUse>);

impl UnreservedUses {
    pub fn add(&mut self, poll: &Poll, gpu: &GpuReading) -> Vec<Occurrence> {
        let mut events = Vec::new();
        let Some(sample) = gpu.sample() else { return events };
        let mut earlier = std::mem::take(&mut self.0);
        for entry in &sample.processes.entries {
            let Some(process) = poll.processes.get(&entry.pid) else { continue };
            let placement = &process.owner.placement;
            let mig_uuid = sample.instance(entry.instance).map_or("", |mig| &mig.uuid);
            if !is_unreserved(poll, gpu, mig_uuid, placement) {
                continue;
            }
            let key = (placement.job.clone(), placement.pod.clone(), mig_uuid.to_owned());
            let new = UnreservedUse { since: poll.at, is_reported: false };
            let so_far = earlier.remove(&key).unwrap_or(new);
            let found = self.0.entry(key).or_insert(so_far);
            if !found.is_reported && poll.at.since(found.since) >= GRACE {
                found.is_reported = true;
                let process = ProcessLabel { pid: entry.pid, owner: Arc::clone(&process.owner) };
                let occurrence = Event::UnreservedUse { process: process.clone() }.at(poll.at.wall);
                events.push(occurrence.on_gpu(gpu).in_instance(mig_uuid).of_process(process));
            }
        }
        if !sample.processes.complete {
            self.0.append(&mut earlier);
        }
        events
    }
}

/// It takes evidence that the scheduler's reservations are being recorded: the job has others, or
/// another job has this GPU.
fn is_unreserved(poll: &Poll, gpu: &GpuReading, mig_uuid: &str, process: &Placement) -> bool {
    if process.job.is_empty() && process.pod.is_empty() {
        return false;
    }
    let reservations = &poll.reservations;
    let is_own = |holder: &ReservationHolder| holder.owns(&process.job, &process.pod);
    let here = || reservations.covering(gpu.key, mig_uuid);
    if here().any(|it| is_own(&it.holder))
        || reservations.partly_known.iter().any(|holder| is_own(holder))
    {
        return false;
    }
    let is_taken =
        here().next().is_some() && here().all(|it| it.holder.disowns(&process.job, &process.pod));
    is_taken || reservations.current.iter().any(|it| is_own(&it.holder))
}
