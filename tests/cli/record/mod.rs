//! The recorder on a healthy machine.

mod activity;
mod attribution;
mod columns;
mod command_line;
mod daemon;
mod demo;
mod directory;
mod driver_calls;
mod file_mode;
mod format;
mod intervals;
mod on_event;
mod retention;
mod retention_spans;
mod rotation;
mod sampling;
mod settings;
mod shares;
mod start_up;
mod stdout;
mod throttling;
