//! Whether a GPU is free, idle or busy, be that judged from a poll or from rows.

use super::snapshot::DeviceUse;
use model::rules::spin::VIDEO_WORK_PCT;
use model::state::GpuUsage;

/// The driver and a desktop leave less memory than this unexplained.
const HIDDEN_PROCESS_MIB: f64 = 1024.0;
/// With that much memory unexplained, this utilization is someone's work.
const HIDDEN_PROCESS_UTIL_PCT: u32 = 10;
/// A lower mean shows as 0%.
const LEAST_BUSY_PCT: f64 = 0.5;

/// A process that the driver lists.
pub struct Holder {
    /// False if it only draws, as a display server does.
    pub computes: bool,
    pub memory_mib: Option<f64>,
}

impl DeviceUse {
    pub(super) fn is_free_with(&self, listed: &[Holder]) -> bool {
        let only_draws = listed.iter().all(|holder| !holder.computes);
        only_draws && !self.processes_unknown && self.reserved_by.is_empty()
    }

    /// Whether memory that no listed process holds shows that there is another process.
    ///
    /// Utilization alone shows nothing: an idle L40S has read 100%. Nor does a few GiB alone, which
    /// on a GPU that shares its memory with the host can be the page cache.
    pub(super) fn has_hidden_holder(&self, listed: &[Holder], is_list_partial: bool) -> bool {
        let Some((used, total)) = self.memory_used_mib.zip(self.memory_total_mib) else {
            return false;
        };
        if listed.iter().any(|holder| holder.computes && holder.memory_mib.is_none()) {
            return false;
        }
        let unexplained = used - listed.iter().filter_map(|it| it.memory_mib).sum::<f64>();
        if unexplained < HIDDEN_PROCESS_MIB {
            return false;
        }
        let has_known_user = listed.iter().any(|holder| holder.computes);
        let is_busy = self.gpu_util_pct.is_some_and(|pct| pct >= HIDDEN_PROCESS_UTIL_PCT);
        is_list_partial || !has_known_user && (is_busy || unexplained >= total / 2.0)
    }
}

/// Of a whole GPU that answers. One whose utilization is unknown, as under MIG, is not called idle
/// while it has a process.
pub fn usage(is_used: bool, is_reserved: bool, util_pct: Option<f64>, video_pct: f64) -> GpuUsage {
    let may_work = util_pct.is_none_or(|pct| pct >= LEAST_BUSY_PCT) || video_pct >= VIDEO_WORK_PCT;
    match (is_used, is_reserved) {
        (false, false) => GpuUsage::Free,
        (true, _) if may_work => GpuUsage::Busy,
        _ => GpuUsage::Idle,
    }
}
