//! When files are closed, and what becomes of them afterwards.

use super::retention::Retention;
use model::calendar::Calendar;
use model::units::Bytes;

#[derive(Clone, Debug, PartialEq)]
pub struct StoreSettings {
    pub rotate: Calendar,
    pub max_file_size: Bytes,
    pub retention: Retention,
}
