//! Counts an event that keeps recurring, instead of listing it.

use std::collections::BTreeMap;
use std::time::Duration;

use model::event::details::HookFailure;
use model::event::xid::{SwitchError, XidReport, XidScene};
use model::event::{Event, EventKind, Occurrence, RepeatCount, Severity};
use model::moment::Moment;
use model::reading::XidCode;

/// Counts are given after this long, and then less and less often while the repeats go on.
const FIRST_WINDOW: Duration = Duration::from_secs(60);
const LONGEST_WINDOW: Duration = Duration::from_secs(3600);
/// A change of state explains a hole in the data, so only flapping is cut short.
const MOST_LISTED_CHANGES: u32 = 20;

/// What two events of one kind on one GPU must share for the second to be a repeat.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Topic {
    ChangeOfState,
    /// Xid 154, whose latest one is the GPU's state.
    RecoveryAction,
    /// With its severity, so that a fatal one never hides behind a harmless one of its number.
    Xid {
        code: XidCode,
        severity: Severity,
        needs_attention: bool,
        place: XidPlace,
    },
    SwitchError {
        pci_device: String,
        code: u32,
        is_fatal: bool,
    },
    MemoryErrors(Severity),
    Column(String),
    Function(&'static str),
    HookFailure(&'static str),
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum XidPlace {
    GpuInstance(Option<u32>),
    PciDevice(String),
}

impl Topic {
    /// None for the events that are always listed.
    fn of(event: &Event) -> Option<Self> {
        Some(match event {
            Event::ProcessStarted { .. } | Event::ProcessEnded { .. } | Event::GpuFound { .. } => {
                return None;
            }
            // Each names someone who is to be told.
            Event::HeldIdle { .. } | Event::HangSuspected { .. } => return None,
            Event::HookFailed { failure, .. } => Self::HookFailure(match failure {
                HookFailure::CannotRun { .. } => "cannot run",
                HookFailure::Failed { .. } => "failed",
                HookFailure::TimedOut { .. } => "timed out",
                HookFailure::FellBehind { .. } => "fell behind",
                HookFailure::CutOffByStop { .. } => return None,
            }),
            Event::Xid { report } => Self::of_xid(report),
            Event::SwitchError { error: SwitchError { pci_device, code, is_fatal, .. } } => {
                Self::SwitchError {
                    pci_device: pci_device.clone(),
                    code: *code,
                    is_fatal: *is_fatal,
                }
            }
            Event::EccError { .. } => Self::MemoryErrors(event.severity()),
            Event::ImplausibleReading { column, .. } => Self::Column(column.clone()),
            Event::ReadingFailed { failure } => Self::Function(failure.query.function()),
            _ => Self::ChangeOfState,
        })
    }

    fn of_xid(report: &XidReport) -> Self {
        let place = match &report.scene {
            XidScene::Gpu { .. } if report.code == XidCode::Number(154) => {
                return Self::RecoveryAction;
            }
            XidScene::Gpu { gpu_instance, .. } => XidPlace::GpuInstance(*gpu_instance),
            XidScene::OtherDevice { pci_device, .. } => XidPlace::PciDevice(pci_device.clone()),
        };
        let meaning = report.meaning();
        let (severity, needs_attention) = (meaning.severity(), meaning.needs_attention());
        Self::Xid { code: report.code, severity, needs_attention, place }
    }

    /// How many in a run are listed before the rest are only counted.
    fn most_listed(&self) -> u32 {
        match self {
            Self::ChangeOfState | Self::RecoveryAction | Self::HookFailure(_) => {
                MOST_LISTED_CHANGES
            }
            _ => 1,
        }
    }
}

struct RepeatedEvent {
    started: Moment,
    window: Duration,
    may_list: u32,
    counted: u64,
    /// The latest that was only counted, and its place in the order of events.
    latest: Option<(u64, Occurrence)>,
}

#[derive(Default)]
pub struct Repeats {
    /// By kind, GPU index and topic.
    runs: BTreeMap<(EventKind, Option<u32>, Topic), RepeatedEvent>,
    sequence: u64,
}

impl Repeats {
    /// The counts that are due, and then those of `events` that are to be listed.
    pub fn filter(&mut self, events: Vec<Occurrence>, now: Moment) -> Vec<Occurrence> {
        let mut listed = self.summarise(now, |run| now.since(run.started) >= run.window);
        for occurrence in events {
            self.list_or_count(occurrence, now, &mut listed);
        }
        listed
    }

    pub fn finish(&mut self, now: Moment) -> Vec<Occurrence> {
        self.summarise(now, |_| true)
    }

    fn list_or_count(
        &mut self,
        mut occurrence: Occurrence,
        now: Moment,
        listed: &mut Vec<Occurrence>,
    ) {
        let Some(topic) = Topic::of(&occurrence.event) else { return listed.push(occurrence) };
        let may_list = topic.most_listed();
        let key = (occurrence.event.kind(), occurrence.gpu_index, topic);
        let run = self.runs.entry(key).or_insert(RepeatedEvent {
            started: now,
            window: FIRST_WINDOW,
            may_list,
            counted: 0,
            latest: None,
        });
        if run.may_list > 0 {
            run.may_list -= 1;
            listed.push(occurrence);
        } else {
            self.sequence += 1;
            run.counted += 1;
            if let Event::EccError { count, .. } = &mut occurrence.event
                && let Some((_, Occurrence { event: Event::EccError { count: earlier, .. }, .. })) =
                    &run.latest
            {
                *count = count.saturating_add(*earlier);
            }
            run.latest = Some((self.sequence, occurrence));
        }
    }

    fn summarise(
        &mut self,
        now: Moment,
        is_over: impl Fn(&RepeatedEvent) -> bool,
    ) -> Vec<Occurrence> {
        let mut summaries = Vec::new();
        self.runs.retain(|_, run| {
            if !is_over(run) {
                return true;
            }
            let Some((sequence, latest)) = run.latest.take() else { return false };
            let repeats = Some(RepeatCount { count: run.counted, within: now.since(run.started) });
            summaries.push((sequence, Occurrence { at: now.wall, repeats, ..latest }));
            run.started = now;
            run.counted = 0;
            run.window = (run.window * 4).min(LONGEST_WINDOW);
            true
        });
        summaries.sort_by_key(|(sequence, _)| *sequence);
        summaries.into_iter().map(|(_, summary)| summary).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_storm_is_listed_once_and_then_counted_in_full() {
        let (mut repeats, mut now) = (Repeats::default(), Moment::default());
        let mut listed = Vec::new();
        for _ in 0..400 {
            let error = Event::EccError { count: 1, were_corrected: true };
            listed.extend(repeats.filter(vec![error.at(now.wall)], now));
            now = now + Duration::from_secs(1);
        }
        listed.extend(repeats.finish(now));
        let messages: Vec<_> = listed.iter().map(Occurrence::message).collect();
        assert_eq!(
            messages,
            [
                "corrected memory errors: 1 new",
                "repeats in the last 1m: 59. In all: corrected memory errors: 59 new",
                "repeats in the last 4m: 240. In all: corrected memory errors: 240 new",
                "repeats in the last 1m40s: 100. In all: corrected memory errors: 100 new",
            ]
        );
    }
}
