//! Says what went wrong with a run, or with whatever ran somewhere.
//!
//! ```text
//! frames ──ExplainFold──> Evidence ──conclude──> rules ──> Explanation ──print──> text, JSON, page
//! ```
//!
//! [`ExplainFold`] reads the logs once and keeps no rows. It lets [`crate::runs`] say whose each row
//! is, and keeps figures beside that: for each run on each GPU (`stay`, `readings`), for each run on
//! each host (`usage`), and for each GPU (`device`).
//!
//! What lies outside the rows that were read is a [`Hindsight`]: earlier and later events, and where
//! other hosts' logs end. From that, `hosts` tells which hosts went silent and which faults are open.
//!
//! [`conclude`] puts each run's figures to the `rules`, which give typed [`Finding`]s. Their words
//! are made in [`print`].

mod alarm;
mod attribution;
mod conclude;
mod device;
mod evidence;
mod exemptions;
mod explanation;
mod failing;
mod finding;
mod fold;
mod gpu_use;
mod hosts;
pub mod print;
mod privacy;
mod readings;
mod rules;
mod slices;
mod stay;
mod unchecked;
mod usage;

pub use self::alarm::{Alarm, AlarmCause};
pub use self::conclude::conclude;
pub use self::evidence::Evidence;
pub use self::exemptions::{Exemption, Exemptions};
pub use self::explanation::{Explanation, HostUse, MOST_GPUS_CHARTED_IN_REVIEW, Scope};
pub use self::failing::FailingGpu;
pub use self::finding::{Facts, Finding, FindingKind, HangEnd, Neighbour, SlowdownCause};
pub use self::fold::ExplainFold;
pub use self::gpu_use::GpuUse;
pub use self::hosts::{Hindsight, HostEvents, SilenceCause};
pub use self::privacy::hide_others;
pub use self::unchecked::Blind;
