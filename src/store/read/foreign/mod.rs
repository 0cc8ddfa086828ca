//! Other tools' logs. They hold samples, which become rows once the time between them is known.

mod arrange;
mod bursts;
mod clock;
mod draft;
mod fields;
mod intervals;
mod layout;
mod plan;
mod rows;
mod sample;
mod sampler;
mod scales;
mod steps;
mod vocabulary;

pub use arrange::Arranged;
pub use fields::check_given;
pub use intervals::{Intervals, Made};
pub use layout::ForeignLayout;
pub use plan::{LocalGpu, Observations, Plan};
pub use sample::Sample;
pub use sampler::Sampler;
