//! Pure folds: polls into rows, and rows into totals.

pub mod activity;
pub mod cadence;
pub mod diagnosis;
pub mod health;
pub mod interval;
pub mod journal;
pub mod run;
pub mod running_totals;
pub mod shares;
pub mod step;
pub mod ticks;
pub mod top;
pub mod watch;
