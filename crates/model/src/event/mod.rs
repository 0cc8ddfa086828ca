//! Things that happen, as typed values. Their rows and messages are made only to be shown.

pub mod details;
mod holding_message;
mod list;
mod message;
mod occurrence;
pub mod problem;
mod public_message;
mod run_message;
mod severity;
pub mod xid;
pub mod xid_catalog;

pub use self::list::{Event, EventKind};
pub use self::occurrence::{Occurrence, RepeatCount};
pub use self::public_message::{SEE_THE_LOGS, bare_xid};
pub use self::severity::Severity;
