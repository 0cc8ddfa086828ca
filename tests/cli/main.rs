//! The shipped binary, run as a user would run it.

mod export;
mod faults;
mod html;
mod record;
mod report;
mod support;
