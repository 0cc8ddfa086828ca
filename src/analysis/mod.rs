//! Pure folds: polls into rows, and rows into totals.

pub mod resample;
pub mod summary;
pub mod timeline;
