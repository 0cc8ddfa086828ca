//! All that reads logs.

pub mod accounts;
pub mod batch;
pub mod bookings;
pub mod events;
pub mod explain;
pub mod export;
pub mod filter;
pub mod fold;
pub mod output;
pub mod page;
mod panics;
mod parquet_notes;
pub mod plot;
pub mod report;
pub mod sort;
pub mod source;
pub mod stays;
mod words;
