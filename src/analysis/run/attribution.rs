//! Whether the driver's lists show what the run did on the GPUs.

use std::collections::BTreeMap;

use super::newcomer::Newcomer;
use model::census::Census;
use model::poll::Poll;
use model::reading::{GpuProcess, Kinds};
use model::units::Bytes;

const UNMATCHED: &str = "the driver's PIDs cannot be matched to this machine's, as in a container, \
    so the processes' GPU figures are unknown; each GPU's own are not affected. Run in the host's \
    PID namespace (docker run --pid=host)";
const UNDER_PID_ONE: &str = "the driver lists PID 1 in place of the process on the GPU, as it does \
    under gVisor, so the processes' GPU figures are unknown; each GPU's own are not affected";

/// A process that grows by this much was given work. Less may be a cache that fills.
const LARGE_RISE: Bytes = Bytes::from_mib(1024);
/// Beside a newcomer that is this many times larger, the run may only have opened a context.
const MUCH_LARGER: u64 = 10;

/// Reasons to think that the run may be on a GPU under PIDs that are not followed.
#[derive(Default)]
pub struct AttributionDoubts {
    /// None of the driver's PIDs are this machine's.
    pub has_foreign_pids: bool,
    /// `/proc` hides other users' processes, which explains the PIDs that it lacks.
    pub hides_processes: bool,
    has_missing_pid: bool,
    has_foreign_pid_one: bool,
    /// By GPU, its first whole list.
    first_listed: BTreeMap<u32, Vec<GpuProcess>>,
    largest_newcomer: Option<Newcomer>,
}

impl AttributionDoubts {
    pub fn add_poll(&mut self, poll: &Poll, census: &Census, is_followed: impl Fn(u32) -> bool) {
        for (&pid, process) in &poll.processes {
            let exists = census.pids.binary_search(&pid).is_ok() || is_followed(pid);
            self.has_missing_pid |= !exists && process.owner.uid.is_none();
            self.has_foreign_pid_one |= pid == 1 && process.is_foreign;
        }
    }

    /// For the polls up to the run's end.
    pub fn look_for_newcomers(
        &mut self,
        poll: &Poll,
        census: &Census,
        is_followed: impl Fn(u32) -> bool,
    ) {
        for gpu in &poll.gpus {
            if !gpu.sample().is_some_and(|sample| sample.processes.complete) {
                continue;
            }
            let first_listed =
                self.first_listed.entry(gpu.key).or_insert_with(|| gpu.processes().to_vec());
            for entry in gpu.processes() {
                // A window that opens on the desktop is no one's job.
                if is_followed(entry.pid) || entry.kinds == Kinds::GRAPHICS {
                    continue;
                }
                let mut taken = entry.memory;
                let first = first_listed
                    .iter_mut()
                    .find(|first| first.pid == entry.pid && first.instance == entry.instance);
                // The first list can come well after the run's start.
                if let Some(first) = first
                    && census.pids_since_start.binary_search(&entry.pid).is_err()
                {
                    let Some(memory) = entry.memory else { continue };
                    taken = memory.checked_sub(*first.memory.get_or_insert(memory));
                    if taken < Some(LARGE_RISE) {
                        continue;
                    }
                }
                if self.largest_newcomer.as_ref().is_some_and(|other| other.taken >= taken) {
                    continue;
                }
                let owner = poll.processes.get(&entry.pid).map(|process| &process.owner);
                self.largest_newcomer = Some(Newcomer {
                    pid: entry.pid,
                    name: owner.map(|it| it.name.clone()).unwrap_or_default(),
                    command: owner.map(|it| it.command.clone()).unwrap_or_default(),
                    gpu_index: gpu.index,
                    taken,
                });
            }
        }
    }

    /// Why the followed processes' GPU figures cannot stand for the run's, if they cannot.
    pub fn warning(&self, is_run_listed: bool) -> Option<String> {
        if self.has_foreign_pids {
            Some(UNMATCHED.to_owned())
        } else if is_run_listed {
            None
        } else if self.has_foreign_pid_one {
            Some(UNDER_PID_ONE.to_owned())
        } else if self.has_missing_pid && !self.hides_processes {
            Some(UNMATCHED.to_owned())
        } else {
            let newcomer = self.largest_newcomer.as_ref()?.description();
            Some(format!(
                "the run's GPU figures are unknown: no followed process used a GPU, but {newcomer}"
            ))
        }
    }

    /// For a run whose figures stand, with this peak of GPU memory.
    pub fn larger_newcomer_warning(&self, peak: Bytes) -> Option<String> {
        let newcomer = self.largest_newcomer.as_ref()?;
        if newcomer.taken? < LARGE_RISE.max(Bytes(peak.0.saturating_mul(MUCH_LARGER))) {
            return None;
        }
        Some(format!("the run's GPU figures may be too low: {}", newcomer.description()))
    }
}
