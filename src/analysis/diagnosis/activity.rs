//! Which of the `activity` table's figures a GPU gives, and why not the others.

use std::collections::BTreeMap;

use super::checks::ActivityCheck;
use model::activity::{ActivitySpan, Load, Traffic};
use model::query::{Call, Query};
use model::reading::GpuReading;

pub fn check(readings: &[&GpuReading], calls: &BTreeMap<Query, Vec<&Call>>) -> ActivityCheck {
    let activities = || readings.iter().filter_map(|gpu| Some(&gpu.sample()?.activity));
    let spans: Vec<&ActivitySpan> = activities().flat_map(|activity| &activity.spans).collect();
    let mut check = ActivityCheck {
        gpm_streaming: activities().filter_map(|activity| activity.is_streaming).next_back(),
        ..ActivityCheck::default()
    };
    let mut note = |column, is_filled, is_nvlink| match is_filled {
        true => check.filled_columns.push(column),
        false => drop(check.empty_columns.insert(column, why_empty(calls, is_nvlink))),
    };
    for load in Load::ALL {
        note(load.column(), spans.iter().any(|span| span.pct(load).is_some()), false);
    }
    for traffic in Traffic::ALL {
        let is_filled = spans.iter().any(|span| span.traffic_mib[traffic as usize].is_some());
        let is_nvlink = matches!(traffic, Traffic::NvLinkReceived | Traffic::NvLinkSent);
        note(traffic.column(), is_filled, is_nvlink);
    }
    check
}

fn why_empty(calls: &BTreeMap<Query, Vec<&Call>>, is_nvlink: bool) -> String {
    let failure = |query: Query| {
        let error = calls.get(&query)?.last()?.error.as_ref()?;
        Some(format!("{}: {error}", query.function()))
    };
    let gpm_failure = match failure(Query::GpmSupport) {
        Some(failure) => Some(format!("no GPM, which came with Hopper; {failure}")),
        None => {
            [Query::GpmAllocate, Query::GpmSample, Query::GpmMetrics].into_iter().find_map(failure)
        }
    };
    match (gpm_failure, failure(Query::NvLinkTraffic)) {
        (Some(gpm), Some(counters)) if is_nvlink => format!("{gpm}; {counters}"),
        (Some(gpm), _) => gpm,
        (None, _) => "the driver gave no value".to_owned(),
    }
}
