//! A report as a table for people, or as CSV or JSON for programs.

mod columns;
mod data;
mod grid;
mod overview;
mod table;

pub use data::{csv, json};
pub use overview::overview;
pub use table::table;
