//! Pure folds: polls into rows, and rows into totals.

pub mod summary;
