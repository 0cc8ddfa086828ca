//! What a scheduler has given to whom, whether or not a process has opened it.

use std::cmp::Ordering;
use std::path::PathBuf;
use std::sync::Arc;

use super::reading::MigInstance;
use super::rows::user_label;

/// What the scheduler's files say at one poll.
#[derive(Clone, Debug, Default)]
pub struct Reservations {
    /// A holder has at most one for each GPU or MIG instance.
    pub current: Vec<Reservation>,
    /// Those who also reserved a GPU that could not be identified.
    pub partly_known: Vec<Arc<ReservationHolder>>,
    /// Each is given at one poll only, however long it lasts.
    pub new_problems: Vec<ReservationProblem>,
    /// Whether the first reading of them has yet to end, so that there may be some.
    pub are_unread: bool,
}

impl Reservations {
    /// Those of a GPU and of its MIG instances.
    pub fn of_gpu(&self, gpu_key: u32) -> impl Iterator<Item = &Reservation> {
        self.current.iter().filter(move |reservation| reservation.gpu_key == gpu_key)
    }

    /// Those that cover a MIG instance or, if `mig_uuid` is empty, any part of the GPU.
    pub fn covering(&self, gpu_key: u32, mig_uuid: &str) -> impl Iterator<Item = &Reservation> {
        self.of_gpu(gpu_key).filter(move |reservation| reservation.covers(mig_uuid))
    }
}

#[derive(Clone, Debug)]
pub struct Reservation {
    pub holder: Arc<ReservationHolder>,
    /// As in [`GpuReading`](super::reading::GpuReading).
    pub gpu_key: u32,
    /// As it was when it was reserved. None for the whole GPU.
    pub instance: Option<MigInstance>,
}

/// What tells a reservation from the others of its GPU, from poll to poll.
#[derive(Clone, Debug)]
pub struct ReservationKey {
    /// Only its ID counts. It is shared so that a key costs no copy at each poll.
    holder: Arc<ReservationHolder>,
    mig_uuid: String,
}

impl Ord for ReservationKey {
    fn cmp(&self, other: &Self) -> Ordering {
        (self.holder.id(), &self.mig_uuid).cmp(&(other.holder.id(), &other.mig_uuid))
    }
}

impl PartialOrd for ReservationKey {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for ReservationKey {
    fn eq(&self, other: &Self) -> bool {
        self.cmp(other).is_eq()
    }
}

impl Eq for ReservationKey {}

impl Reservation {
    /// Empty for the whole GPU.
    pub fn mig_uuid(&self) -> &str {
        self.instance.as_ref().map_or("", |instance| &instance.uuid)
    }

    /// An empty `mig_uuid` stands for anywhere on the GPU.
    pub fn covers(&self, mig_uuid: &str) -> bool {
        self.instance.is_none() || mig_uuid.is_empty() || self.mig_uuid() == mig_uuid
    }

    pub fn key(&self) -> ReservationKey {
        ReservationKey { holder: Arc::clone(&self.holder), mig_uuid: self.mig_uuid().to_owned() }
    }
}

/// A job or a pod. Empty text is unknown, and all text is already [clean](super::text::clean).
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct ReservationHolder {
    pub job: String,
    /// The job as its cgroup names it, where that is by Slurm's SLUID rather than its number.
    pub job_by_sluid: String,
    pub job_name: String,
    /// As `slurm:1234_2`.
    pub array_task: String,
    pub pod: String,
    pub pod_name: String,
    pub uid: Option<u32>,
    pub user: String,
    pub account: String,
    pub partition: String,
}

impl ReservationHolder {
    /// Its job or its pod. It has one of the two.
    pub fn id(&self) -> &str {
        if self.job.is_empty() { &self.pod } else { &self.job }
    }

    /// Whether a process with these `job` and `pod` cells is its own.
    pub fn owns(&self, job: &str, pod: &str) -> bool {
        if self.job.is_empty() {
            return pod == self.pod;
        }
        !job.is_empty() && (job == self.job || job == self.job_by_sluid)
    }

    /// Whether such a process is known to be another's. Some are neither.
    pub fn disowns(&self, job: &str, pod: &str) -> bool {
        if self.owns(job, pod) {
            return false;
        }
        let Some((own_scheduler, own_id)) = self.job.split_once(':') else {
            return !pod.is_empty() || !job.is_empty();
        };
        let Some((scheduler, id)) = job.split_once(':') else { return false };
        // Some cgroups name a job by its SLUID, a whole array by one number, or leave out the server.
        let is_sluid = !id.starts_with(|c: char| c.is_ascii_digit());
        let is_own_shortened = own_id.strip_prefix(id).is_some_and(|it| it.starts_with(['[', '.']));
        let may_be_own = is_own_shortened || is_sluid && self.job_by_sluid.is_empty();
        scheduler == own_scheduler && !may_be_own
    }

    /// The `owner` cell, which is never empty.
    pub fn user_label(&self) -> String {
        user_label(&self.user, self.uid)
    }
}

/// Why something that a scheduler wrote is not recorded as it stands.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct ReservationProblem {
    pub path: PathBuf,
    /// The cause, what is left out and the remedy.
    pub explanation: String,
}
