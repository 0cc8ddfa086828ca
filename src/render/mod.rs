//! Results as text, pages and files.

pub mod report;
