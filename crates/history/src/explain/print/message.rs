//! What happened, where and when, with its figures.

use std::collections::BTreeSet;

use super::phrases::{self, length, listed, memory, percent};
use crate::explain::{Alarm, Facts, Finding, Neighbour, SlowdownCause, Workload};
use model::zone::Zone;

const MOST_NAMED: usize = 3;

/// The parts that every message is made of.
struct Setting {
    /// To start a sentence with.
    who: String,
    gpu: String,
    /// As in ` under job slurm:4242`, or nothing.
    under: String,
    lasted: String,
    /// In brackets after a space, or nothing.
    when: String,
}

pub fn message(finding: &Finding, zone: Zone) -> String {
    let facts = facts(finding, zone);
    match finding.after_fault.map(phrases::alarm) {
        Some(fault) => format!("{facts} That began when a GPU of the run had {fault}."),
        None => facts,
    }
}

fn facts(finding: &Finding, zone: Zone) -> String {
    let setting = setting(finding, zone);
    let Setting { who, gpu, under, lasted, when } = &setting;
    match &finding.facts {
        Facts::Fault { alarms, left_then } => fault(&setting, alarms, *left_then, finding, zone),
        Facts::Throttled { cause, mhz, usual_mhz, celsius } => {
            let cause = slowdown_cause(*cause, *celsius);
            let clocks = match (mhz, usual_mhz) {
                (Some(mhz), Some(usual)) if usual > mhz => {
                    format!(" from {usual:.0} to {mhz:.0} MHz")
                }
                (Some(mhz), _) => format!(" to {mhz:.0} MHz"),
                (None, _) => String::new(),
            };
            format!("{cause} slowed {gpu}{clocks} for {lasted}{under}{when}.")
        }
        Facts::Straggler { mhz, others_mhz, is_power_capped, is_among_processes } => {
            let others = match finding.workload.as_ref().filter(|of| !of.is_nameless()) {
                Some(workload) if *is_among_processes => {
                    format!(
                        "the GPUs of the processes that started with {}",
                        phrases::workload(workload)
                    )
                }
                Some(workload) => format!("the other GPUs of {}", phrases::workload(workload)),
                None => "the host's other busy GPUs".to_owned(),
            };
            let cause = if *is_power_capped { " It was at its power limit." } else { "" };
            format!(
                "{gpu} ran at {mhz:.0} MHz for {lasted}{when}, while {others} ran at \
                 {others_mhz:.0} MHz. GPUs that work in step wait for the slowest.{cause}"
            )
        }
        Facts::UnusedGpu { reserved_s, was_opened } => {
            let reserved = format!("{who} reserved {gpu} for {}", length(*reserved_s));
            if *was_opened || finding.seconds < 0.95 * reserved_s {
                format!("{reserved}, and had no process on it for {lasted}{when}.")
            } else {
                format!("{reserved}{when}, and no process of it opened that GPU.")
            }
        }
        Facts::Idle { held_s, stretches, memory_mib } => {
            let with = memory_mib.map(|mib| format!(", with {} allocated", memory(mib)));
            let part = match stretches {
                1 if finding.seconds >= 0.99 * held_s => String::new(),
                1 => format!(" for {lasted}"),
                _ => format!(" for {lasted}, in {stretches} stretches"),
            };
            let (held, with) = (length(*held_s), with.unwrap_or_default());
            format!("{who} held {gpu} for {held}, and did no work there{part}{when}{with}.")
        }
        Facts::LowActivity { util_pct, low_sm_active_pct } => {
            let util = percent(*util_pct);
            let worked = format!("{who} worked on {gpu} for {lasted}{when} at {util} utilization");
            match low_sm_active_pct.map(percent) {
                Some(sm) => format!("{worked}, with only {sm} of its cores (SMs) busy."),
                None => format!("{worked}."),
            }
        }
        Facts::Oversized { util_pct, sm_active_pct, peak_mib, total_mib } => {
            let load = match sm_active_pct {
                Some(sm_pct) => format!("with {} of its cores busy", percent(*sm_pct)),
                None => format!("at {} utilization", percent(*util_pct)),
            };
            let (peak, total) = (memory(*peak_mib), memory(*total_mib));
            format!(
                "{who} used at most {peak} of the {total} on {gpu}, {load}, for {lasted}{when}."
            )
        }
        Facts::MemoryFull { peak_mib, total_mib, own_mib } => {
            let (peak, total) = (memory(*peak_mib), memory(*total_mib));
            let own = match own_mib.filter(|own| *own < 0.9 * peak_mib) {
                Some(own) => format!(" {who} itself held at most {}.", memory(own)),
                None => String::new(),
            };
            format!("Memory on {gpu} reached {peak} of {total}{under}{when}.{own}")
        }
        Facts::MemoryGrowth { from_mib, to_mib, total_mib } => {
            let per_second = (to_mib - from_mib) / finding.seconds;
            let outlook = match total_mib.filter(|total| 0.95 * total > *to_mib) {
                Some(total) => {
                    let left = length((total - to_mib) / per_second);
                    format!(" At that rate it would fill {} in another {left}.", memory(total))
                }
                None => String::new(),
            };
            let (from, to) = (memory(*from_mib), memory(*to_mib));
            format!(
                "{who} grew steadily from {from} to {to} of memory on {gpu} in {lasted}{when}.\
                 {outlook}"
            )
        }
        Facts::Neighbour { others, count } => {
            let others = {
                let mut names: Vec<_> = others.iter().map(neighbour).collect();
                // Those past the first few are only counted.
                names.resize(*count, String::new());
                listed(names, MOST_NAMED)
            };
            format!("{who} shared {gpu} for {lasted}{when} with {others}.")
        }
        Facts::NoData { holes, ends_in_crash } => {
            let holes = if *holes > 1 { format!(", in {holes} holes") } else { String::new() };
            if *ends_in_crash {
                return format!(
                    "The logs have no readings of {gpu} for {lasted}{holes}{when}. {who} was still \
                     there when the recorder was killed or lost power, and was not seen again."
                );
            }
            format!("The logs have no readings of {gpu} for {lasted}{under}{holes}{when}.")
        }
    }
}

/// For a finding that follows another about the same GPU and time.
pub fn sequel(finding: &Finding, zone: Zone) -> String {
    match finding.facts {
        Facts::Throttled { cause, celsius, .. } => {
            format!("{} slowed it for {}.", slowdown_cause(cause, celsius), length(finding.seconds))
        }
        Facts::Oversized { peak_mib, total_mib, .. } => {
            format!("It used at most {} of {}.", memory(peak_mib), memory(total_mib))
        }
        _ => message(finding, zone),
    }
}

fn slowdown_cause(cause: SlowdownCause, celsius: Option<i64>) -> String {
    match (cause, celsius) {
        (SlowdownCause::Heat, Some(celsius)) => format!("Heat (up to {celsius} °C)"),
        (SlowdownCause::Heat, None) => "Heat".to_owned(),
        (SlowdownCause::PowerBrake, _) => "The power supply's brake signal".to_owned(),
        (SlowdownCause::LoweredPowerLimit { from_w, to_w }, _) => {
            format!("A power limit of {to_w} W in place of {from_w} W")
        }
        (SlowdownCause::Hardware, _) => "The hardware's own protection".to_owned(),
    }
}

fn setting(finding: &Finding, zone: Zone) -> Setting {
    let (nameless, gpu) = (Workload::default(), phrases::gpu(&finding.gpu));
    let workload = finding.workload.as_ref().unwrap_or(&nameless);
    let when = finding.when.map(|when| format!(" ({})", phrases::period(zone, when)));
    Setting {
        who: phrases::opening(workload),
        gpu: if finding.mig_uuid.is_empty() { gpu } else { format!("{gpu} (a MIG instance)") },
        under: match workload.is_nameless() {
            true => String::new(),
            false => format!(" under {}", phrases::workload(workload)),
        },
        lasted: length(finding.seconds),
        when: when.unwrap_or_default(),
    }
}

fn fault(of: &Setting, alarms: &[Alarm], left_then: bool, finding: &Finding, zone: Zone) -> String {
    let (Setting { who, gpu, under, .. }, gravest) = (of, alarms[0]);
    let mut what = phrases::alarm(gravest.cause);
    if let Some(meaning) = gravest.cause.xid_meaning() {
        what += &format!(" ({})", meaning.summary);
    }
    let at = phrases::instant(zone, gravest.at);
    let under = if left_then || gravest.is_standing { "" } else { under };
    let mut message = format!("{gpu} had {what} at {at}{under}");
    let times = alarms.iter().filter(|alarm| alarm.cause == gravest.cause).count();
    message += &match times {
        1 => ".".to_owned(),
        _ => format!(", the first of {times} in the logs."),
    };
    if gravest.is_standing {
        message += &format!(" {who} came later, and the logs do not say that it had cleared.");
    }
    let mut others: BTreeSet<_> = alarms.iter().map(|alarm| alarm.cause).collect();
    others.remove(&gravest.cause);
    if !others.is_empty() {
        let others = listed(others.into_iter().map(phrases::alarm).collect(), MOST_NAMED);
        message += &format!(" It also had {others}.");
    }
    if left_then {
        message += &format!(" {who} left it then, after {}.", length(finding.seconds));
    }
    message
}

fn neighbour(neighbour: &Neighbour) -> String {
    let who = phrases::workload_and_user(&neighbour.workload);
    match neighbour.peak_memory_mib {
        Some(mib) => format!("{who}, which held up to {}", memory(mib)),
        None => who,
    }
}
