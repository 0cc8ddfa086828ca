//! The flags of `free`.

use std::num::NonZeroUsize;

use super::top::ReservationArgs;
use super::watch::{LiveArgs, size};
use model::units::Bytes;

/// Print the UUIDs of free GPUs, joined by commas, for CUDA_VISIBLE_DEVICES
///
/// A GPU is free if top says so. If too few are, it prints nothing and exits 1. It reserves nothing,
/// but it passes over the GPUs that it has just named to someone else, if it can.
#[derive(Debug, clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct FreeArgs {
    /// How many GPUs
    #[arg(short = 'n', long, value_name = "N", default_value = "1", value_parser = count)]
    #[arg(allow_negative_numbers = true)]
    pub count: NonZeroUsize,
    /// The memory that each must have left, such as 20GiB; a bare number is MiB. A GPU that others
    /// use but have not reserved will then do, and free ones come first
    #[arg(long, value_name = "SIZE", value_parser = size)]
    pub min_memory: Option<Bytes>,
    /// Wait until there are that many
    #[arg(long)]
    pub wait: bool,
    #[command(flatten)]
    pub reservations: ReservationArgs,
    #[command(flatten)]
    pub live: LiveArgs,
}

const EXAMPLES: &str = "\
Examples:
  gpus=$(gpulogd free -n 2 --wait) && CUDA_VISIBLE_DEVICES=$gpus ./train.sh
  gpulogd free --min-memory 20GiB";

fn count(text: &str) -> Result<NonZeroUsize, String> {
    text.parse().map_err(|_| "expected a number of GPUs, 1 or more".to_owned())
}
