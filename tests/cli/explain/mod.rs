//! `gpulogd explain` and `gpulogd events`, on logs that the tests write.

mod endings;
mod events;
mod hangs;
mod hosts;
mod live;
mod one_answer;
mod other_logs;
mod output;
pub mod planted;
mod review;
mod runs;
pub mod scene;
mod starved;
mod surroundings;
mod waste;
