//! Xids from NVML and from the kernel log, each reported once.
//!
//! NVML gives only the number, before or after the kernel's line or without one.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use super::processes::ListedProcess;
use super::sighting::{GpuAtXid, Sighting, XidSource};
use model::event::Severity;
use model::event::xid::{self, KernelXid};
use model::poll::Poll;
use model::reading::{GpuReading, XidCode};

/// How long after one source the other may still deliver the same Xid.
const ECHO: Duration = Duration::from_secs(30);
/// How long a bare number waits for the kernel's line, unless it is an error whatever that says.
const WAIT_FOR_LINE: Duration = Duration::from_secs(1);
/// With polls further apart, the two sources hardly ever fall in different ones.
const SLOWEST_POLL_TO_WAIT_FOR: Duration = Duration::from_secs(3);

/// The two sources' counts of one code on one device.
#[derive(Default)]
struct Tally {
    /// How many more the kernel has given than NVML.
    kernel_lead: i64,
    changed_at: Duration,
}

struct Queued {
    sighting: Sighting,
    due: Duration,
    has_both_sources: bool,
    /// Its bare number has been logged and counted already.
    is_correction: bool,
}

#[derive(Default)]
pub struct Xids {
    tallies: BTreeMap<(DeviceKey, XidCode), Tally>,
    /// In the order that they came, which is kept.
    queue: Vec<Queued>,
    previous_poll: Duration,
    /// The GPU's key and the number of each fault among those last taken.
    pub latest: Vec<(Option<u32>, Option<u32>)>,
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
enum DeviceKey {
    Gpu(u32),
    Other(String),
}

fn device_key(sighting: &Sighting) -> DeviceKey {
    match &sighting.device {
        XidSource::Gpu(gpu) => DeviceKey::Gpu(gpu.reading.key),
        XidSource::Other(pci_device) => DeviceKey::Other(pci_device.clone()),
    }
}

impl Xids {
    /// Takes in a poll's Xids from both sources, and gives those that are ready to be logged.
    pub fn add(
        &mut self,
        poll: &Poll,
        lines: Vec<KernelXid>,
        processes_on: impl Fn(&GpuReading) -> Vec<ListedProcess>,
    ) -> Vec<Sighting> {
        let now = poll.at.steady;
        let since_poll = now.saturating_sub(std::mem::replace(&mut self.previous_poll, now));
        let wait =
            if since_poll > SLOWEST_POLL_TO_WAIT_FOR { Duration::ZERO } else { WAIT_FOR_LINE };
        for sighting in sightings(poll, lines, processes_on) {
            self.merge(sighting, now, wait);
        }
        let due = self.queue.iter().rposition(|queued| queued.due <= now);
        let ready = self.take(due.map_or(0, |last| last + 1));
        self.tallies.retain(|_, tally| now < tally.changed_at + ECHO);
        ready
    }

    /// Those that still wait for their line.
    pub fn finish(&mut self) -> Vec<Sighting> {
        self.take(self.queue.len())
    }

    fn merge(&mut self, sighting: Sighting, now: Duration, wait: Duration) {
        let (device, code) = (device_key(&sighting), sighting.xid.code);
        let has_line = sighting.line.is_some();
        let tally = self.tallies.entry((device.clone(), code)).or_default();
        let is_echo = if has_line { tally.kernel_lead < 0 } else { tally.kernel_lead > 0 };
        tally.kernel_lead += if has_line { 1 } else { -1 };
        tally.changed_at = now;

        let (bare, told) = (xid::meaning(code, None), sighting.meaning());
        if !is_echo {
            let due = if has_line || bare.severity() == Severity::Error { now } else { now + wait };
            self.queue.push(Queued {
                sighting,
                due,
                has_both_sources: false,
                is_correction: false,
            });
            return;
        }
        let other_half = self.queue.iter_mut().find(|queued| {
            let first = &queued.sighting;
            !queued.has_both_sources
                && first.line.is_some() != has_line
                && first.xid.code == code
                && device_key(first) == device
        });
        if let Some(queued) = other_half {
            queued.sighting.complete_with(sighting);
            queued.has_both_sources = true;
            queued.due = now;
        } else if told.severity() != bare.severity()
            || told.needs_attention() != bare.needs_attention()
        {
            // The line came too late, and the bare number made it look better or worse than it is.
            self.queue.push(Queued {
                sighting,
                due: now,
                has_both_sources: true,
                is_correction: true,
            });
        }
    }

    fn take(&mut self, count: usize) -> Vec<Sighting> {
        let mut ready = Vec::new();
        self.latest.clear();
        for Queued { sighting, is_correction, .. } in self.queue.drain(..count).collect::<Vec<_>>()
        {
            if self.is_explained(&sighting) {
                continue;
            }
            let is_xid = matches!(sighting.xid.code, XidCode::Number(_) | XidCode::UnknownNumber);
            if is_xid && !is_correction && sighting.meaning().severity() > Severity::Info {
                self.latest.push((sighting.gpu_key(), sighting.xid.code.number()));
            }
            ready.push(sighting);
        }
        ready
    }

    /// The reports that have no number add nothing to a recent Xid that caused them.
    fn is_explained(&self, sighting: &Sighting) -> bool {
        use XidCode::{GpuUnavailable, Number, OffTheBus};
        let causes: &[XidCode] = match sighting.xid.code {
            OffTheBus => &[Number(79)],
            GpuUnavailable => &[Number(79), Number(119), Number(120), Number(175), OffTheBus],
            _ => &[],
        };
        causes.iter().any(|&cause| self.tallies.contains_key(&(device_key(sighting), cause)))
    }
}

/// The kernel's come first, as they usually do in time.
fn sightings(
    poll: &Poll,
    lines: Vec<KernelXid>,
    processes_on: impl Fn(&GpuReading) -> Vec<ListedProcess>,
) -> Vec<Sighting> {
    let mut snapshots = BTreeMap::new();
    let mut device_of = |gpu: &GpuReading| {
        let snapshot = snapshots.entry(gpu.key).or_insert_with(|| {
            Arc::new(GpuAtXid { reading: gpu.clone(), processes: processes_on(gpu) })
        });
        XidSource::Gpu(Arc::clone(snapshot))
    };
    let mut sightings = Vec::new();
    for line in lines {
        let is_at_address =
            |gpu: &&GpuReading| gpu.identity.pci_address.starts_with(&line.pci_device);
        let device = match poll.gpus.iter().find(is_at_address) {
            // NVML has found it since.
            Some(_) if line.is_old => continue,
            Some(gpu) => device_of(gpu),
            None => XidSource::Other(line.pci_device.clone()),
        };
        sightings.push(Sighting { device, xid: line.xid, line: Some(line) });
    }
    for gpu in &poll.gpus {
        for &xid in &gpu.xids {
            sightings.push(Sighting { device: device_of(gpu), xid, line: None });
        }
    }
    sightings
}

#[cfg(test)]
mod tests {
    use super::*;
    use model::event::xid::{DriverText, DriverVerdict};
    use model::moment::Moment;
    use model::reading::{Fault, Identity, Status, Xid};

    const RECOVERY: Xid = Xid::of_whole_gpu(XidCode::Number(154));

    /// What is logged at the poll at `millis`, where each source gives an Xid 154 or none.
    fn logged(xids: &mut Xids, millis: u64, from_nvml: bool, from_kernel: bool) -> Vec<Severity> {
        let identity = Identity { pci_address: "0000:3b:00.0".into(), ..Identity::default() };
        let mut gpu = GpuReading::new(0, identity.into(), Err(Fault::new(Status::Error, "")));
        gpu.xids = vec![RECOVERY; usize::from(from_nvml)];
        let line = KernelXid {
            pci_device: "0000:3b:00".into(),
            xid: RECOVERY,
            pid: None,
            text: DriverText { words: "".into(), verdict: Some(DriverVerdict::RecoveryAction(0)) },
            is_old: false,
        };
        let at = Moment::default() + Duration::from_millis(millis);
        let poll = Poll { at, gpus: vec![gpu], ..Poll::default() };
        let ready = xids.add(&poll, vec![line; usize::from(from_kernel)], |_| Vec::new());
        ready.iter().map(|sighting| sighting.meaning().severity()).collect()
    }

    #[test]
    fn the_line_decides_whichever_source_is_first() {
        for is_nvml_first in [true, false] {
            let mut xids = Xids::default();
            let mut all = logged(&mut xids, 100, is_nvml_first, !is_nvml_first);
            all.extend(logged(&mut xids, 900, !is_nvml_first, is_nvml_first));
            assert_eq!(all, [Severity::Info]);
            assert!(xids.finish().is_empty());
        }
    }

    #[test]
    fn a_bare_number_waits_only_briefly_and_not_at_all_between_slow_polls() {
        let mut xids = Xids::default();
        assert_eq!(logged(&mut xids, 100, true, false), []);
        assert_eq!(logged(&mut xids, 1100, false, false), [Severity::Warning]);
        assert_eq!(logged(&mut xids, 61_100, true, false), [Severity::Warning]);
        assert_eq!(logged(&mut xids, 61_200, true, false), []);
        assert_eq!(xids.finish().len(), 1);
    }
}
