//! The shipped binary, run as a user would run it.

mod archive;
mod cards;
mod choosing;
mod explain;
mod export;
mod faults;
mod fleet;
mod free;
mod generate;
mod html;
mod interface;
mod manual;
mod metrics;
mod plot;
mod record;
mod report;
mod researcher;
mod reservations;
mod run_table;
mod service;
mod stop;
mod support;
mod time;
mod top;
mod watch;
