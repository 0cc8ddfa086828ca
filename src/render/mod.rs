//! Results as text, pages and files.

pub mod export;
pub mod html;
pub mod report;
