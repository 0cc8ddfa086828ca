//! What gpulogd's recorder and the readers of its logs share. It touches no driver and no log.
//!
//! - **Tables.** Each is declared once in [`rows`], by the `table!` macro of [`column`]. That gives
//!   a struct such as `GpuRow`, which the recorder fills and [`csv_line`] writes; an enum of its
//!   columns' names such as `GpuColumn`; and a method for each column on a [`block::View`], which
//!   is how a reader sees one row of a [`block::Block`].
//! - **Readings.** A [`poll::Poll`] is what the probe saw at one moment, made of the types in
//!   [`reading`], [`health`], [`activity`], [`reservation`], [`run`] and [`machine`].
//! - **Events.** An [`event::Event`] keeps its facts typed until it is written as a row.
//! - **Rules.** The few that are judged both live and from the logs are in [`rules`].
//! - **Time.** A [`moment::Moment`] is a reading of two clocks, for the recorder. A
//!   [`periods::Period`] is a span of milliseconds, for the readers.
//!
//! Unknown is `None` or empty text throughout, and never 0.

pub mod activity;
pub mod attention;
pub mod block;
pub mod calendar;
pub mod census;
pub mod column;
pub mod csv_line;
pub mod event;
pub mod file_name;
pub mod health;
pub mod host_pattern;
pub mod json_line;
pub mod machine;
pub mod mean;
pub mod moment;
pub mod periods;
pub mod poll;
pub mod query;
pub mod range;
pub mod reading;
pub mod reservation;
pub mod rows;
pub mod rules;
pub mod run;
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
