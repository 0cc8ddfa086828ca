//! The words of the events about who holds a GPU. They are sent to people, so they name the user
//! and the job, and quote no command line.

use std::fmt::{Formatter, Result};
use std::time::Duration;

use super::details::{IdleHolder, ProcessLabel};
use crate::poll::Placement;
use crate::reservation::ReservationHolder;
use crate::units::show_duration;

fn rounded(lasted: Duration) -> String {
    let whole_seconds = Duration::from_secs(lasted.as_secs());
    show_duration(if whole_seconds.is_zero() { lasted } else { whole_seconds })
}

pub fn hang(f: &mut Formatter<'_>, process: &ProcessLabel, lasted: Duration) -> Result {
    let (process, lasted) = (with_owner(process), rounded(lasted));
    write!(
        f,
        "{process} may have hung: for {lasted} the GPU has looked busy and done no work, as it does \
         while it waits for another rank"
    )
}

pub fn held_idle(f: &mut Formatter<'_>, holder: &IdleHolder, lasted: Duration) -> Result {
    let lasted = rounded(lasted);
    match holder {
        IdleHolder::Process { process, memory } => {
            write!(f, "{} has held ", with_owner(process))?;
            if let Some(memory) = memory {
                write!(f, "{:.0} MiB of ", memory.mib())?;
            }
            write!(f, "the GPU for {lasted} without doing any work")
        }
        IdleHolder::Reservation(holder) => {
            write!(f, "{} has reserved the GPU for {lasted} without a process on it", name(holder))
        }
    }
}

pub fn unreserved_use(f: &mut Formatter<'_>, process: &ProcessLabel) -> Result {
    write!(f, "{} is on a GPU that it did not reserve", with_owner(process))
}

fn with_owner(process: &ProcessLabel) -> String {
    let (user, Placement { job, pod, .. }) = (process.owner.user_label(), &process.owner.placement);
    match (job.as_str(), pod.as_str()) {
        ("", "") => format!("{process} of {user}"),
        ("", pod) => format!("{process} of {user} in pod {pod}"),
        (job, _) => format!("{process} of {user} in job {job}"),
    }
}

fn name(holder: &ReservationHolder) -> String {
    match (holder.job.as_str(), holder.pod_name.as_str()) {
        ("", "") => format!("pod {}", holder.pod),
        ("", name) => format!("pod {name} ({})", holder.pod),
        (job, _) => format!("job {job} of {}", holder.user_label()),
    }
}
