//! `gpulogd explain` and `gpulogd events`, on logs that the tests write.

mod events;
mod one_answer;
mod other_logs;
mod output;
pub mod planted;
mod runs;
pub mod scene;
mod surroundings;
mod waste;
