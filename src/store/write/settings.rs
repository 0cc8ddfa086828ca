//! Who may read the files, when they are closed, and what becomes of them afterwards.

use super::file_mode::FileMode;
use super::retention::Retention;
use model::calendar::Calendar;
use model::units::Bytes;

#[derive(Clone, Debug, PartialEq)]
pub struct StoreSettings {
    pub file_mode: FileMode,
    pub rotate: Calendar,
    pub max_file_size: Bytes,
    pub retention: Retention,
}
