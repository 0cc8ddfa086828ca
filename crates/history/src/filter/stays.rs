//! Which GPUs some processes were on, and when.

use std::collections::HashMap;

use model::periods::{Period, Periods};
use model::rows::{AnyRow, Place, Row, column, with_row};

#[derive(Debug, Default, PartialEq)]
pub struct Stays {
    pub by_host: HashMap<String, Vec<GpuStay>>,
}

/// All their time on one GPU, or on one MIG instance.
#[derive(Debug, Default, PartialEq)]
pub struct GpuStay {
    pub gpu_index: Option<i64>,
    pub gpu_uuid: String,
    pub mig_uuid: String,
    pub periods: Periods,
}

impl Stays {
    /// Whether a row of any table is from a time when they were on its GPU or, if it names none,
    /// on its host.
    pub fn include(&self, row: AnyRow<'_>) -> bool {
        let place = row.place();
        let mig_uuid = with_row!(row, row => row.get(const { column("mig_uuid") }).text());
        let (Some(period), Some(gpus)) = (Period::of(place), self.by_host.get(place.host)) else {
            return false;
        };
        gpus.iter().any(|stay| stay.is_concerned_by(place, mig_uuid) && stay.periods.meet(period))
    }
}

impl GpuStay {
    fn is_concerned_by(&self, place: Place<'_>, mig_uuid: &str) -> bool {
        if !self.mig_uuid.is_empty() && !mig_uuid.is_empty() {
            return self.mig_uuid == mig_uuid;
        }
        if !self.gpu_uuid.is_empty() && !place.gpu_uuid.is_empty() {
            return self.gpu_uuid == place.gpu_uuid;
        }
        let names_no_gpu = place.gpu_uuid.is_empty() && place.gpu_index.is_none();
        names_no_gpu || place.gpu_index.is_some() && place.gpu_index == self.gpu_index
    }
}
