//! A peak that the kernel or the driver keeps for a process's whole life.

use model::units::Bytes;

#[derive(Clone, Copy, Debug, Default)]
pub struct LifetimePeak {
    /// The first figure, for a process that is older than the run.
    inherited: Option<Bytes>,
    highest: Option<Bytes>,
}

impl LifetimePeak {
    pub fn add(&mut self, peak: Option<Bytes>, predates_run: bool) {
        if predates_run && self.inherited.is_none() {
            self.inherited = peak;
        }
        self.highest = self.highest.max(peak);
    }

    /// Whether an earlier peak stands above all that was `sampled`, so that spikes went unrecorded.
    pub fn is_hidden(self, sampled: Option<Bytes>) -> bool {
        let margin = Bytes::from_mib(1);
        self.get().is_none() && self.inherited > sampled.map(|size| size.saturating_add(margin))
    }

    /// None unless it was reached during the run.
    pub fn get(self) -> Option<Bytes> {
        if self.highest > self.inherited { self.highest } else { None }
    }
}
