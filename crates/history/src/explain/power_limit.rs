//! A GPU's power limits during one stay, and its time at the lowest of them.

use model::mean::Mean;
use model::periods::Period;

#[derive(Default)]
pub struct PowerLimits {
    pub highest_w: Option<f64>,
    /// At the lowest limit that held the GPU back.
    pub capped: Option<Box<Capped>>,
}

#[derive(Clone, Copy)]
pub struct Capped {
    pub limit_w: f64,
    pub span: Period,
    pub clock_mhz: Mean,
}

impl PowerLimits {
    #[inline]
    pub fn add_capped(&mut self, new: Capped) {
        match &mut self.capped {
            Some(known) if known.limit_w < new.limit_w => {}
            Some(known) if known.limit_w == new.limit_w => {
                known.span = known.span.joined(new.span);
                known.clock_mhz.merge(new.clock_mhz);
            }
            _ => self.capped = Some(Box::new(new)),
        }
    }

    pub fn lowest_w(&self) -> Option<f64> {
        self.capped.as_ref().map(|capped| capped.limit_w).or(self.highest_w)
    }
}
