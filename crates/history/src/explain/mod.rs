//! Says what went wrong with a job, or with whatever ran somewhere.
//!
//! A job's GPUs are compared across hosts, so the logs are read in two steps, which keep no rows:
//!
//! 1. [`StaysFold`]: who was on each GPU and when, and the events that concern them.
//! 2. [`DevicesFold`]: what each GPU did while each of them was there.
//!
//! With a subject, [`EventHistory`] also reads the events of its hosts from before and after it.
//! [`conclude`] then puts those figures to the rules.

mod alarm;
mod attribution;
mod conclude;
mod devices;
mod explanation;
mod failing;
mod finding;
mod gpu_use;
mod history;
mod join_plan;
mod memory;
mod power_limit;
pub mod print;
mod privacy;
mod readings;
mod rules;
mod slices;
mod stay;
mod stays;
mod teams;

pub use self::alarm::{Alarm, AlarmCause};
pub use self::conclude::conclude;
pub use self::devices::DevicesFold;
pub use self::explanation::{Caveat, Explanation, MOST_GPUS_CHARTED_IN_REVIEW, Scope};
pub use self::failing::FailingGpu;
pub use self::finding::{Facts, Finding, FindingKind, Neighbour, SlowdownCause};
pub use self::gpu_use::GpuUse;
pub use self::history::EventHistory;
pub use self::join_plan::JoinPlan;
pub use self::privacy::hide_others;
pub use self::stay::Workload;
pub use self::stays::{Stays, StaysFold};
