//! Results as text, pages and files.

pub mod doctor;
mod live;
pub mod metrics;
pub mod status;
pub mod time;
pub mod time_csv;
pub mod top;
pub mod watch;
