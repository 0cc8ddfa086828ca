//! What the columns of other tools' logs mean, and how their cells are read.

pub mod cell_value;
pub mod map;
pub mod meaning;
pub mod own_time;
pub mod tally;
pub mod vocabulary;
