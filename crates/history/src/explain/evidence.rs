//! All that the reading keeps, and who was on a GPU at a given time.

use std::collections::BTreeSet;

use model::block::Name;
use model::periods::{Period, Periods};
use model::rows::EventRow;

use super::device::Device;
use super::hosts::HostEvents;
use super::stay::{StayFigures, Visit};
use super::usage::RunUsage;
use crate::frames::ROW_JITTER;
use crate::runs::Runs;

#[derive(Default)]
pub struct Evidence {
    pub runs: Runs,
    /// These three have the positions of the stays, the hosts and the GPUs in `runs`.
    #[allow(clippy::vec_box, reason = "they are large, and the list grows by doubling")]
    pub(super) stays: Vec<Box<StayFigures>>,
    pub(super) usages: Vec<RunUsage>,
    pub(super) devices: Vec<Device>,
    /// Those that concern what was asked about, each with whether it names that.
    pub(super) events: Vec<(EventRow, bool)>,
    /// Everyone's.
    pub(super) oom_kills: Vec<EventRow>,
    pub(super) host_events: HostEvents,
    pub(super) has_undated_gpus: bool,
    pub(super) longest_row: i64,
    /// Each stay's GPU, the bits of its length, its start and its position.
    pub(super) index: BTreeSet<(usize, u32, i64, usize)>,
}

pub struct Sharer<'a> {
    pub visit: Visit<'a>,
    /// When both held the GPU.
    pub together: Periods,
}

impl Evidence {
    pub(super) fn sorted(mut self) -> Self {
        self.events.sort_by(|(a, _), (b, _)| (a.timestamp, &a.host).cmp(&(b.timestamp, &b.host)));
        for (position, stay) in self.runs.stays.iter().enumerate() {
            let bits = i64::BITS - stay.span().millis().leading_zeros();
            self.index.insert((stay.gpu, bits, stay.span().start, position));
            self.longest_row = self.longest_row.max(self.stays[position].longest_row);
        }
        self
    }

    /// The hosts that have rows of GPUs.
    pub fn hosts(&self) -> BTreeSet<Name> {
        let gpus = self.runs.gpus.all.iter().zip(&self.devices);
        gpus.filter(|(_, device)| device.has_rows).map(|(gpu, _)| gpu.host.clone()).collect()
    }

    pub(super) fn visit(&self, position: usize) -> Visit<'_> {
        let stay = &self.runs.stays[position];
        Visit { stay, figures: &self.stays[position], label: &self.runs.all[stay.run].label }
    }

    /// The positions of the stays on a GPU whose spans touch `period`, earliest first.
    pub(super) fn touching(&self, gpu: usize, period: Period) -> Vec<usize> {
        let (mut found, mut bits) = (Vec::new(), 0);
        // Among stays of about one length, those that touch it start within a known time.
        while let Some(&(_, next, ..)) =
            self.index.range((gpu, bits, i64::MIN, 0)..(gpu + 1, 0, i64::MIN, 0)).next()
        {
            let near = self.index.range(
                (gpu, next, period.start - (1 << next), 0)..=(gpu, next, period.end, usize::MAX),
            );
            let touches = |it: &&(_, _, _, usize)| self.runs.stays[it.3].span().end >= period.start;
            found.extend(near.filter(touches).map(|it| (it.2, it.3)));
            bits = next + 1;
        }
        found.sort_unstable();
        found.into_iter().map(|(_, position)| position).collect()
    }

    /// The others that held a stay's GPU or instance while it did, if it or they are chosen.
    pub(super) fn sharers(&self, position: usize) -> Vec<Sharer<'_>> {
        let (own, mut sharers) = (self.visit(position), Vec::new());
        for other in self.touching(own.gpu, own.span()).into_iter().filter(|it| *it != position) {
            let visit = self.visit(other);
            if own.mig_uuid == visit.mig_uuid && (own.is_chosen || visit.is_chosen) {
                let together = visit.held.within(&own.held);
                if together.millis() > ROW_JITTER {
                    sharers.push(Sharer { visit, together });
                }
            }
        }
        sharers
    }
}
