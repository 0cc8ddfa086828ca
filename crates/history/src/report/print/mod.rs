//! A report as a table for people, or as CSV or JSON for programs.

pub(crate) mod columns;
mod commands;
mod cost_notes;
mod data;
pub(crate) mod grid;
mod overview;
mod table;

pub(crate) use cost_notes::cost_notes;
pub use data::{csv, json};
pub use overview::{Screen, overview};
pub(crate) use table::shortfall;
pub use table::table;
