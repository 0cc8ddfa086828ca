//! The words of the events about runs.

use std::fmt::{Display, Formatter, Result};

use super::details::{OomKills, RunSummary};
use crate::run::{Ending, Exit, OomCause};
use crate::units::show_duration;

impl Display for OomKills {
    fn fmt(&self, f: &mut Formatter<'_>) -> Result {
        f.write_str("the kernel killed ")?;
        match (&self.victim, self.count) {
            (Some((pid, name)), 1) => write!(f, "{name} (PID {pid})")?,
            (Some((pid, name)), count) => write!(f, "{name} (PID {pid}) and {} more", count - 1)?,
            (None, 1) => f.write_str("a process")?,
            (None, count) => write!(f, "{count} processes")?,
        }
        write!(f, " of {}, because ", self.run)?;
        match (self.cause, self.limit) {
            (Some(OomCause::Host), _) => f.write_str("the whole host ran out of RAM"),
            (Some(OomCause::Limit), Some(limit)) => {
                write!(f, "the run reached its RAM limit of {:.0} MiB", limit.mib())
            }
            (Some(OomCause::Limit), None) => f.write_str("the run reached its RAM limit"),
            (None, _) => f.write_str("RAM ran out; only the kernel log says where"),
        }
    }
}

impl Display for RunSummary {
    fn fmt(&self, f: &mut Formatter<'_>) -> Result {
        write!(f, "{} ended after {}: ", self.run, show_duration(self.length))?;
        f.write_str(self.ending.map_or("its ending is unknown", Ending::name))?;
        match self.exit {
            Some(Exit::Status(0)) | None => {}
            Some(Exit::Status(code)) => write!(f, " (exit status {code})")?,
            Some(Exit::Signal(number)) => write!(f, " (signal {number})")?,
        }
        let peaks = [("; peak RAM", self.peak_ram), (", peak GPU memory", self.peak_gpu_memory)];
        peaks.into_iter().try_for_each(|(what, peak)| match peak {
            Some(peak) => write!(f, "{what} {:.0} MiB", peak.mib()),
            None => write!(f, "{what} unknown"),
        })
    }
}
