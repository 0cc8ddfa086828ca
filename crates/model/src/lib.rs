//! Readings, rows, the column tables and units. Pure: it imports nothing else of ours.

pub mod activity;
pub mod attention;
pub mod calendar;
pub mod census;
pub mod column;
pub mod csv_line;
pub mod event;
pub mod file_name;
pub mod health;
pub mod host_pattern;
pub mod json_line;
pub mod mean;
pub mod moment;
pub mod periods;
pub mod poll;
pub mod query;
pub mod range;
pub mod reading;
pub mod reservation;
pub mod rows;
pub mod selection;
pub mod state;
pub mod text;
pub mod throttle;
pub mod units;
pub mod zone;

/// A bad flag or setting, which exits with status 2.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct UsageError(pub String);
