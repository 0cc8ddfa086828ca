//! Says what went wrong with a job, or with whatever ran somewhere.
//!
//! The logs are read in up to three steps, none of which keeps rows:
//!
//! 1. [`Whereabouts`], if a filter picks processes: the hosts and the time worth reading.
//! 2. [`HoldersFold`], over `processes` and `reservations`: who was on each GPU, and when.
//! 3. [`DevicesFold`], over the other tables: what each GPU did while each of them was there.
//!
//! With a subject, [`EventHistory`] also reads the events of its hosts from before and after it.
//! [`conclude`] then puts those figures to the rules.

mod alarm;
mod attribution;
mod chart;
mod conclude;
mod devices;
mod explanation;
mod failing;
mod finding;
mod gpu_list;
mod gpu_use;
mod history;
mod holders;
mod join_plan;
mod memory;
mod power_limit;
pub mod print;
mod privacy;
mod readings;
mod rules;
mod slices;
mod teams;
mod tenancy;
mod whereabouts;

pub use self::alarm::{Alarm, AlarmCause};
pub use self::chart::{ChartSlice, Level, Quantity};
pub use self::conclude::conclude;
pub use self::devices::DevicesFold;
pub use self::explanation::{Caveat, Explanation, MOST_GPUS_CHARTED_IN_REVIEW, Scope};
pub use self::failing::FailingGpu;
pub use self::finding::{Facts, Finding, FindingKind, Neighbour, SlowdownCause};
pub use self::gpu_list::GpuId;
pub use self::gpu_use::GpuUse;
pub use self::history::EventHistory;
pub use self::holders::{Holders, HoldersFold};
pub use self::join_plan::JoinPlan;
pub use self::privacy::hide_others;
pub use self::tenancy::Workload;
pub use self::whereabouts::Whereabouts;
