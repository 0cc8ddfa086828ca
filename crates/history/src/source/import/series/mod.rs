//! From the observations in another tool's log to rows: which GPU each is of, in what order they
//! came, and how much time lies between them.

pub mod arrange;
mod bursts;
pub mod contradictions;
pub mod evidence;
pub mod intervals;
pub mod observation;
mod rows;
mod spacing;
