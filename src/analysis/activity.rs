//! Spans of activity added up: over a row, a run, or all time.

use model::activity::{ActivitySpan, Load, Traffic};
use model::mean::Mean;

#[derive(Clone, Debug, Default)]
pub struct ActivitySum {
    pub seconds: f64,
    loads: [Mean; Load::ALL.len()],
    traffic_mib: [f64; Traffic::ALL.len()],
    is_traffic_unknown: [bool; Traffic::ALL.len()],
}

impl ActivitySum {
    pub fn add(&mut self, span: &ActivitySpan) {
        let seconds = span.length.as_secs_f64();
        self.seconds += seconds;
        for (mean, pct) in self.loads.iter_mut().zip(span.load_pct) {
            mean.add(pct, seconds);
        }
        for (position, mib) in span.traffic_mib.into_iter().enumerate() {
            match mib {
                Some(mib) => self.traffic_mib[position] += mib,
                None => self.is_traffic_unknown[position] = true,
            }
        }
    }

    /// Over the spans in which it is known.
    pub fn mean_pct(&self, load: Load) -> Option<f64> {
        self.loads[load as usize].get()
    }

    /// Unknown if any span's is, since leaving that out would count it as 0.
    pub fn mib(&self, traffic: Traffic) -> Option<f64> {
        if self.seconds == 0.0 || self.is_traffic_unknown[traffic as usize] {
            return None;
        }
        Some(self.traffic_mib[traffic as usize])
    }
}
