//! What schedulers have reserved, from files that they leave on the node. It needs no privilege,
//! asks no controller and never blocks for long.

mod assignment;
mod background;
mod cgroup_tree;
mod directory_watch;
mod entry;
mod job_ending;
mod job_file;
mod kubelet;
mod layout;
mod leftovers;
mod numbering;
mod scanner;
mod slurm_config;
mod started_jobs;
mod trusted_file;

use std::collections::BTreeSet;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use self::assignment::Assigner;
use self::background::BackgroundScanner;
use self::entry::SchedulerEntry;
pub use self::job_ending::read as job_ending;
pub use self::kubelet::pod_name;
use self::leftovers::Leftovers;
use self::numbering::GpuNumbering;
pub use self::scanner::ReservationSources;
use self::scanner::SchedulerListing;
use super::host::lookups::{LookupResult, Lookups};
use super::host::pool::Urgency;
use super::host::procfs::ProcFs;
use super::host::users::UserNames;
use model::poll::Poll;
use model::reservation::{ReservationProblem, Reservations};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ReservationSettings {
    pub sources: ReservationSources,
    pub numbering: GpuNumbering,
}

impl std::fmt::Display for ReservationSettings {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let [jobs, kubelet] = [&self.sources.jobs_dir, &self.sources.kubelet_dir]
            .map(|dir| dir.as_deref().unwrap_or(Path::new("off")).display());
        let numbers = &self.numbering;
        write!(f, "reservations_dir {jobs}, reservation_numbers {numbers}, kubelet_dir {kubelet}")
    }
}

pub struct ReservationReader {
    scanner: BackgroundScanner,
    listing: SchedulerListing,
    assigner: Assigner,
    /// None once the listing, its users' names or the settings have changed.
    assigned: Option<Assigned>,
    leftovers: Leftovers,
    is_name_awaited: bool,
    users: UserNames,
    lookups: Lookups,
    /// Those of the previous poll, which have had their event.
    problems: BTreeSet<ReservationProblem>,
}

/// What the listing comes to. It stands until an entry expires or the GPUs change.
struct Assigned {
    current_entries: usize,
    reservations: Reservations,
    problems: BTreeSet<ReservationProblem>,
}

impl ReservationReader {
    pub fn new(settings: &ReservationSettings, proc_root: &Path) -> Self {
        let mut assigner = Assigner::default();
        assigner.set_numbering(&settings.numbering);
        let disproof = Arc::clone(&assigner.disproof);
        Self {
            scanner: BackgroundScanner::new(settings.sources.clone(), proc_root, disproof),
            listing: SchedulerListing::default(),
            assigner,
            assigned: None,
            leftovers: Leftovers::default(),
            is_name_awaited: false,
            users: UserNames::default(),
            lookups: Lookups::new(ProcFs::new(proc_root)),
            problems: BTreeSet::new(),
        }
    }

    pub fn configure(&mut self, settings: &ReservationSettings, proc_root: &Path) {
        self.assigner.set_numbering(&settings.numbering);
        self.assigned = None;
        if !self.scanner.reads(&settings.sources, proc_root) {
            let disproof = Arc::clone(&self.assigner.disproof);
            self.scanner = BackgroundScanner::new(settings.sources.clone(), proc_root, disproof);
        }
    }

    /// Starts reading the files, which goes on while the driver is asked.
    pub fn request(&mut self) {
        self.scanner.request();
    }

    /// Fills in `poll.reservations`. `unselected` are the GPUs that the poll leaves out.
    pub fn add_to(&mut self, poll: &mut Poll, unselected: &[(u32, String)]) {
        if let Some(listing) = self.scanner.take_listing() {
            self.listing = listing;
            self.name_users(poll.at.steady);
        } else if self.is_name_awaited {
            self.name_users(poll.at.steady);
        }
        if !self.assigner.layout.matches(&poll.gpus, unselected) {
            self.assigner.layout.update(&poll.gpus, unselected);
            self.assigned = None;
        }
        let mut problems = self.assign(poll);
        if self.assigner.disprove_guesses(&poll.reservations, poll) {
            // The next scan saves that for later runs.
            self.scanner.unsettle();
            self.assigned = None;
            problems = self.assign(poll);
        }
        self.leftovers.remove_from(poll, &self.listing.entries, &mut problems);
        problems.extend(self.scanner.problem());
        poll.reservations.new_problems = problems.difference(&self.problems).cloned().collect();
        poll.reservations.are_unread = !self.scanner.has_answered;
        self.problems = problems;
    }

    /// Gives the poll what the listing comes to, and says what is wrong with that.
    fn assign(&mut self, poll: &mut Poll) -> BTreeSet<ReservationProblem> {
        let entries = self.listing.entries.iter().filter(|entry| entry.is_current(poll.at.wall));
        let current_entries = entries.clone().count();
        self.assigned.take_if(|assigned| assigned.current_entries != current_entries);
        let assigned = self.assigned.get_or_insert_with(|| {
            let mut problems = self.listing.problems.iter().cloned().collect();
            let reservations = self.assigner.assign(entries, &mut problems);
            Assigned { current_entries, reservations, problems }
        });
        poll.reservations = assigned.reservations.clone();
        assigned.problems.clone()
    }

    fn name_users(&mut self, now: Duration) {
        for uid in self.listing.entries.iter().filter_map(|entry| entry.holder.uid) {
            if self.users.is_due(uid, now) {
                let is_new = self.users.get(uid).is_none();
                self.lookups.name_user(uid, if is_new { Urgency::First } else { Urgency::Last });
            }
        }
        self.lookups.begin_waiting();
        while let Some(LookupResult::User { uid, name }) = self.lookups.next() {
            self.users.learn(uid, &name, now);
        }
        (self.assigned, self.is_name_awaited) = (None, false);
        for SchedulerEntry { holder, .. } in &mut self.listing.entries {
            let name = holder.uid.and_then(|uid| self.users.get(uid));
            self.is_name_awaited |= holder.uid.is_some() && name.is_none();
            name.unwrap_or_default().clone_into(&mut holder.user);
        }
    }
}
