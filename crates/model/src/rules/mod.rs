//! The rules that are judged both live, by the recorder, `top` and `time`, and afterwards by `explain`.
//!
//! Each takes plain figures, so that it does not matter whether they come from polls or from rows.
//! What is said of a result, and the advice, is here too.

pub mod ending;
pub mod spin;
pub mod waiting;
