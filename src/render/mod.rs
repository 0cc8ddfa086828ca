//! Results as text, pages and files.

pub mod doctor;
pub mod events;
pub mod explain;
pub mod export;
pub mod html;
mod live;
pub mod metrics;
pub mod report;
pub mod status;
pub mod time;
pub mod time_csv;
pub mod top;
pub mod watch;
mod words;
