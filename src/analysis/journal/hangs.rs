//! Notices a GPU that has spun for so long that its run has probably hung.

use std::sync::Arc;
use std::time::Duration;

use crate::analysis::step::Step;
use model::event::details::ProcessLabel;
use model::event::{Event, Occurrence};
use model::poll::Poll;
use model::reading::{GpuReading, Kinds};
use model::rules::spin::HANG_S;

/// One GPU's.
#[derive(Default)]
pub struct Hangs {
    /// The length of the present stretch when it was reported.
    reported_s: Option<f64>,
}

impl Hangs {
    /// A shorter `idle_alert` also shortens the wait for this.
    pub fn add(
        &mut self,
        poll: &Poll,
        gpu: &GpuReading,
        step: &Step,
        idle_alert: Option<Duration>,
    ) -> Option<Occurrence> {
        let spun_s = step.spinning_s?;
        self.reported_s = self.reported_s.filter(|reported_s| spun_s >= *reported_s);
        let limit_s = idle_alert.map_or(HANG_S, |limit| limit.as_secs_f64().min(HANG_S));
        if spun_s < limit_s || self.reported_s.is_some() {
            return None;
        }
        // Others on the GPU may only be idle.
        let listed = gpu.processes().iter().zip(&step.shares);
        let (entry, _) = listed
            .filter(|(entry, _)| entry.kinds != Kinds::GRAPHICS)
            .max_by_key(|(entry, share)| (share.sm_pct.unwrap_or(0.0) as u32, entry.memory))?;
        let owner = Arc::clone(&poll.processes.get(&entry.pid)?.owner);
        let process = ProcessLabel { pid: entry.pid, owner };
        self.reported_s = Some(spun_s);
        let event = Event::HangSuspected {
            process: process.clone(),
            lasted: Duration::from_secs_f64(spun_s),
        };
        Some(event.at(poll.at.wall).on_gpu(gpu).of_process(process))
    }
}
