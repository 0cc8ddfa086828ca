//! What events from before and after a run say about it: a problem that its GPU already had, and a
//! crash that cut its rows off.

use anyhow::Result;
use chrono::TimeDelta;
use foldhash::HashMap;

use super::alarm::{Alarm, AlarmCause};
use super::devices::Device;
use crate::filter::Filter;
use crate::frames::{Fold, Frame};
use crate::runs::GpuList;
use crate::source::ColumnSet;
use model::block::Name;
use model::periods::{MINUTE, Period};
use model::range::Range;
use model::rows::{EventRow, Table};

const LOOK_BACK: TimeDelta = TimeDelta::days(30);
/// The events with which a recorder starts lie this close together.
const START_UP: i64 = MINUTE;

const KEPT_EVENTS: [&str; 8] = [
    "recovery_needed",
    "memory_degraded",
    "link_degraded",
    "health_recovered",
    "started",
    "unclean_shutdown",
    "gap",
    "rows_dropped",
];

#[derive(Default)]
pub struct EventHistory(Vec<EventRow>);

impl EventHistory {
    /// The hosts and GPUs of the rows that are `read`, from well before them to the end of `asked`.
    pub fn filter(read: &Filter, asked: &Filter) -> Filter {
        let since = read.range.since.and_then(|since| since.checked_sub_signed(LOOK_BACK));
        read.of_everyone(Range { since, until: asked.range.until })
    }

    pub fn in_time_order(mut self) -> Vec<EventRow> {
        // A recorder tells of the problems that it finds after it has started.
        self.0.sort_by_key(|event| (event.timestamp, !is_restart(event)));
        self.0
    }
}

impl Fold for EventHistory {
    fn wanted(&self) -> ColumnSet {
        ColumnSet::default().with_all(Table::Events)
    }

    fn add(&mut self, frame: &Frame<'_>) -> Result<()> {
        let kept = frame.rows::<EventRow>().filter(|event| KEPT_EVENTS.contains(&&**event.event()));
        self.0.extend(kept.map(|event| event.to_row()));
        Ok(())
    }

    fn merge(&mut self, other: Self) -> Result<()> {
        self.0.extend(other.0);
        Ok(())
    }
}

fn is_restart(event: &EventRow) -> bool {
    matches!(event.event.as_str(), "started" | "unclean_shutdown")
}

/// Gives each GPU its `crashes`. `events` are in time order.
pub fn note_crashes<'a>(
    gpus: &GpuList,
    devices: &mut [Device],
    events: impl Iterator<Item = &'a EventRow>,
) {
    let mut times_by_host: HashMap<&str, Vec<i64>> = HashMap::default();
    for event in events {
        let Some(at) = event.timestamp.map(|time| time.timestamp_millis()) else { continue };
        let times = times_by_host.entry(&event.host).or_default();
        if event.event == "unclean_shutdown" {
            let last_alive = times.iter().copied().rfind(|time| *time < at - START_UP);
            let crash = Period { start: last_alive.unwrap_or(0), end: at };
            for gpu in gpus.of_host(&Name::new(&event.host)) {
                devices[gpu].crashes.push(crash);
            }
        }
        times.push(at);
    }
}

pub struct HealthProblem<'a> {
    pub gpu: usize,
    pub alarm: Alarm,
    /// When it cleared or the recorder started anew.
    pub until: Option<i64>,
    message: &'a str,
}

/// `events` are in time order.
pub fn health_problems<'a>(gpus: &GpuList, events: &'a [EventRow]) -> Vec<HealthProblem<'a>> {
    let (mut open, mut ended) = (Vec::new(), Vec::new());
    for event in events {
        let Some(at) = event.timestamp.map(|time| time.timestamp_millis()) else { continue };
        for gpu in gpus.concerned_by(event) {
            if let Some(alarm) = Alarm::of(event) {
                open.push(HealthProblem { gpu, alarm, until: None, message: &event.message });
            } else if is_restart(event) || event.event == "health_recovered" {
                let cleared = if is_restart(event) { None } else { cleared_cause(&open, event) };
                let ends = |problem: &mut HealthProblem| {
                    problem.gpu == gpu && cleared.is_none_or(|cause| cause == problem.alarm.cause)
                };
                for problem in open.extract_if(.., ends) {
                    ended.push(HealthProblem { until: Some(at), ..problem });
                }
            }
        }
    }
    ended.extend(open);
    ended
}

/// Only its message says which problem has cleared. One that names none is taken to clear all.
fn cleared_cause(open: &[HealthProblem], event: &EventRow) -> Option<AlarmCause> {
    let (_, words) = event.message.split_once(": ")?;
    let named = open.iter().find(|problem| problem.message.starts_with(words))?;
    Some(named.alarm.cause)
}
