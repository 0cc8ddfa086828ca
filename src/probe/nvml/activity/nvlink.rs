//! NVLink traffic from the field counters, for a GPU without GPM.
//!
//! PCIe has such counters too, but they are 32 bits wide and wrap within a second under load.

use std::time::Duration;

use nvml_wrapper::Device;
use nvml_wrapper_sys::bindings::field_id::{
    NVML_FI_DEV_NVLINK_COUNT_RCV_BYTES, NVML_FI_DEV_NVLINK_COUNT_XMIT_BYTES,
    NVML_FI_DEV_NVLINK_LINK_COUNT, NVML_FI_DEV_NVLINK_THROUGHPUT_DATA_RX,
    NVML_FI_DEV_NVLINK_THROUGHPUT_DATA_TX,
};

use super::gpm::FASTEST_MIB_PER_S;
use crate::probe::nvml::meter::{Refusals, Visit};
use crate::probe::nvml::{Failure, raw};
use model::activity::{ActivitySpan, Traffic};
use model::query::Query;
use model::units::Bytes;

const ALL_LINKS: u32 = u32::MAX;
const MOST_LINKS: u64 = 128;
const DIRECTIONS: [Traffic; 2] = [Traffic::NvLinkReceived, Traffic::NvLinkSent];

/// Bytes so far in each of [`DIRECTIONS`], and how many counters they are the sum of.
#[derive(Clone, Copy)]
struct LinkTotals {
    bytes: [u64; 2],
    counters: usize,
}

#[derive(Default)]
pub struct NvLinkSeries {
    refusals: Refusals,
    latest: Option<(LinkTotals, Duration)>,
}

impl NvLinkSeries {
    pub fn forget_refusals(&mut self) {
        self.refusals.clear();
    }

    pub fn start_afresh(&mut self) {
        self.latest = None;
    }

    pub fn sample(
        &mut self,
        visit: &mut Visit<'_>,
        device: &Device<'_>,
        now: Duration,
    ) -> Option<ActivitySpan> {
        let previous = self.latest.take();
        let totals = visit.ask(&mut self.refusals, Query::NvLinkTraffic, || read(device)).ok()?;
        self.latest = Some((totals, now));
        let (before, started) = previous?;
        if before.counters != totals.counters {
            return None;
        }
        let mut span =
            ActivitySpan { length: now.saturating_sub(started), ..ActivitySpan::default() };
        let most_mib = FASTEST_MIB_PER_S * span.length.as_secs_f64();
        for (position, traffic) in DIRECTIONS.into_iter().enumerate() {
            // A counter that went back was reset.
            if let Some(moved) = totals.bytes[position].checked_sub(before.bytes[position]) {
                span.traffic_mib[traffic as usize] =
                    visit.at_most(traffic.column(), Bytes(moved).mib(), most_mib);
            }
        }
        Some(span)
    }
}

fn read(device: &Device<'_>) -> Result<LinkTotals, Failure> {
    let fields = [
        (NVML_FI_DEV_NVLINK_LINK_COUNT, 0),
        (NVML_FI_DEV_NVLINK_THROUGHPUT_DATA_RX, ALL_LINKS),
        (NVML_FI_DEV_NVLINK_THROUGHPUT_DATA_TX, ALL_LINKS),
    ];
    match raw::scoped_fields(device, &fields)?[..] {
        // A card without links may answer with zeros.
        [Ok(0), ..] => Err(Failure::NOT_SUPPORTED),
        [_, Ok(received_kib), Ok(sent_kib)] => {
            let bytes = [received_kib, sent_kib].map(|kib| kib.wrapping_mul(1024));
            Ok(LinkTotals { bytes, counters: 1 })
        }
        [Ok(links @ ..=MOST_LINKS), ..] => read_each_link(device, links as u32),
        _ => Err(Failure::NOT_SUPPORTED),
    }
}

/// NVLink 5 has other fields, in bytes and with no sum over the links.
fn read_each_link(device: &Device<'_>, links: u32) -> Result<LinkTotals, Failure> {
    let ids = [NVML_FI_DEV_NVLINK_COUNT_RCV_BYTES, NVML_FI_DEV_NVLINK_COUNT_XMIT_BYTES];
    let fields: Vec<_> = (0..links).flat_map(|link| ids.map(|id| (id, link))).collect();
    let mut totals = LinkTotals { bytes: [0; 2], counters: 0 };
    for link in raw::scoped_fields(device, &fields)?.chunks(ids.len()) {
        if let [Ok(received), Ok(sent)] = *link {
            totals.bytes[0] = totals.bytes[0].wrapping_add(received);
            totals.bytes[1] = totals.bytes[1].wrapping_add(sent);
            totals.counters += 1;
        }
    }
    if totals.counters == 0 { Err(Failure::NOT_SUPPORTED) } else { Ok(totals) }
}
