//! `gpulogd export`. tests/system/exports reads the binary formats back with other programs.

mod layouts;
mod order;
mod output;
mod partitions;
mod resample;
pub mod site;
