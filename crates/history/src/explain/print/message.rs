//! What happened, where and when, with its figures.

use std::collections::BTreeSet;

use super::phrases::{self, length, listed, memory, percent};
use crate::explain::{
    Alarm, AlarmCause, Facts, Finding, HangEnd, Neighbour, SilenceCause, SlowdownCause,
};
use crate::runs::Label;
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
        Some(fault) => format!("{facts} That began with {fault}."),
        None => facts,
    }
}

fn facts(finding: &Finding, zone: Zone) -> String {
    let setting = setting(finding, zone);
    let Setting { who, gpu, under, lasted, when } = &setting;
    let host = phrases::host(&finding.gpu.host);
    let period = finding.when.unwrap_or_default();
    match &finding.facts {
        Facts::HostLost { cause, .. } => host_lost(&setting, *cause, finding, zone),
        Facts::OutOfRam { count, shortage, ended_then } => {
            let victims =
                if *count == 1 { "a process".to_owned() } else { format!("{count} processes") };
            let run = finding.run.as_ref().map(phrases::run).unwrap_or_default();
            let then = if *ended_then {
                format!("The run ended then, after {lasted}")
            } else {
                "The run went on".to_owned()
            };
            let at = phrases::instant(zone, period.end);
            format!("The kernel of {host} killed {victims} of {run} at {at}, {shortage}. {then}.")
        }
        Facts::OutOfMemory { memory: last, others, outcome } => {
            let (used, total) = (memory(last.used_mib.min(last.total_mib)), memory(last.total_mib));
            let ending = outcome
                .map_or("left the GPU".to_owned(), |outcome| format!("ended with {outcome}"));
            let mut message = format!(
                "{who} probably ran out of memory on {gpu}. Memory in use reached {used} of {total} in \
                 its last minutes, and the run {ending} at {}.",
                phrases::instant(zone, period.end)
            );
            if let (Some(others), Some(taken), Some(own)) =
                (others, last.crowding_mib(), last.own_mib)
            {
                let names: Vec<_> =
                    others.iter().map(|it| phrases::run_and_user(&it.run)).collect();
                let names = if names.is_empty() {
                    "something else".to_owned()
                } else {
                    listed(names, MOST_NAMED)
                };
                message += &format!(
                    " It had {} itself, and {names} had taken {}.",
                    memory(own),
                    memory(taken)
                );
            }
            message
        }
        Facts::Crashed { outcome, waited_s } => {
            let waited = waited_s.map(|seconds| {
                format!(
                    " Its GPUs had looked busy and done no work for the last {}.",
                    length(seconds)
                )
            });
            format!(
                "{who} ended with {outcome} at {}, after {lasted}.{}",
                phrases::instant(zone, period.end),
                waited.unwrap_or_default()
            )
        }
        Facts::Hang { stretches, power_w, is_from_the_start, end, awaited } => {
            if let Some(rank) = awaited.as_ref().filter(|rank| rank.gpu == finding.gpu) {
                let process = rank.run.pid.map(|pid| format!(" (PID {pid})")).unwrap_or_default();
                return format!(
                    "{gpu}{process} did next to nothing for {lasted}{under}{when}, while the run's other \
                     GPUs spun. It is probably the rank that they waited for."
                );
            }
            let power =
                power_w.map(|watts| format!(", and drew only {watts:.0} W")).unwrap_or_default();
            let stretches =
                if *stretches > 1 { format!(", in {stretches} stretches") } else { String::new() };
            let mut message = format!(
                "{gpu} looked busy and did no work for {lasted}{stretches}{under}{when}. It read full \
                 utilization, but moved no memory{power}."
            );
            if *is_from_the_start {
                message += " That began before its first step.";
            }
            message += match end {
                HangEnd::WentOn => " It came out of that later.",
                HangEnd::Left => " That lasted until it left the GPU.",
                HangEnd::Unseen => " It was still so in its last row.",
            };
            if let Some(rank) = awaited {
                let process = rank.run.pid.map(|pid| format!(" (PID {pid})")).unwrap_or_default();
                let how = if rank.when.end < period.start.midpoint(period.end) {
                    "had stopped"
                } else {
                    "did not spin"
                };
                message += &format!(
                    " The rank on {}{process} {how}, so the others probably waited for it.",
                    phrases::gpu(&rank.gpu)
                );
            }
            message
        }
        Facts::Starved { util_pct, bottleneck } => {
            let util = percent(*util_pct);
            format!(
                "{who} kept {gpu} at {util} utilization for {lasted}{when}. The GPU waited {bottleneck}."
            )
        }
        Facts::RamGrowth { from_mib, to_mib, limit_mib, has_ended, is_grave } => {
            let (from, to) = (memory(*from_mib), memory(*to_mib));
            let of_limit =
                limit_mib.map(|mib| format!(", of the {} that it could have", memory(mib)));
            let outlook = match limit_mib.filter(|limit| limit > to_mib) {
                _ if *has_ended && *is_grave => " Then it ended.".to_owned(),
                Some(limit) if !has_ended => {
                    let left = length((limit - to_mib) / (to_mib - from_mib) * finding.seconds);
                    format!(" At that rate it would run out in another {left}.")
                }
                _ => String::new(),
            };
            let of_limit = of_limit.unwrap_or_default();
            format!(
                "{who} grew steadily from {from} to {to} of RAM on {host}{of_limit}, in {lasted}{when}.{outlook}"
            )
        }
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
            let others = match finding.run.as_ref().filter(|of| !of.is_nameless()) {
                Some(run) if *is_among_processes => {
                    format!("the GPUs of the processes that started with {}", phrases::run(run))
                }
                Some(run) => format!("the other GPUs of {}", phrases::run(run)),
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
        Facts::LowActivity { util_pct, low_sm_active_pct, spinning_s, has_pauses } => {
            let util = percent(*util_pct);
            let worked = format!("{who} worked on {gpu} for {lasted}{when} at {util} utilization");
            match (spinning_s, low_sm_active_pct.map(percent)) {
                (Some(spun), _) => format!(
                    "{gpu} only spun for {} out of {lasted}{under}{when}, as a GPU does while it \
                     waits for another. That leaves {util} utilization.",
                    length(*spun)
                ),
                (None, Some(sm)) => format!("{worked}, with only {sm} of its cores (SMs) busy."),
                (None, None) if *has_pauses => format!("{worked}, its pauses included."),
                (None, None) => format!("{worked}."),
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
            let mut names: Vec<_> = others.iter().map(neighbour).collect();
            // Those past the first few are only counted.
            names.resize(*count, String::new());
            format!("{who} shared {gpu} for {lasted}{when} with {}.", listed(names, MOST_NAMED))
        }
        Facts::NoData { holes } => {
            let holes = if *holes > 1 { format!(", in {holes} holes") } else { String::new() };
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

fn host_lost(of: &Setting, cause: SilenceCause, finding: &Finding, zone: Zone) -> String {
    let (host, period) = (phrases::host(&finding.gpu.host), finding.when.unwrap_or_default());
    let (Setting { who, lasted, .. }, at) = (of, phrases::instant(zone, period.start));
    let what = match cause {
        SilenceCause::Stopped => format!(
            "The recorder of {host} was stopped at {at}, and has written nothing for {lasted}."
        ),
        SilenceCause::Crashed => {
            format!(
                "The rows of {host} stop at {at} for {lasted}, because its recorder was killed or lost power."
            )
        }
        SilenceCause::Unknown => {
            format!(
                "The rows of {host} stop at {at} with no word of why, and it has been silent for {lasted}."
            )
        }
    };
    match finding.run {
        Some(_) if matches!(finding.facts, Facts::HostLost { is_survived: true, .. }) => {
            format!(
                "{what} {who} went on working on its other hosts, so perhaps only the logs stopped."
            )
        }
        Some(_) => format!("{what} {who} was still on it, and probably died with it."),
        None => what,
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
    let (nameless, gpu) = (Label::default(), phrases::gpu(&finding.gpu));
    let run = finding.run.as_ref().unwrap_or(&nameless);
    let when = finding.when.map(|when| format!(" ({})", phrases::period(zone, when)));
    Setting {
        who: phrases::opening(run),
        gpu: if finding.mig_uuid.is_empty() { gpu } else { format!("{gpu} (a MIG instance)") },
        under: match run.is_nameless() {
            true => String::new(),
            false => format!(" under {}", phrases::run(run)),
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
    let place = if finding.is_open && finding.gpu.is_whole_host() {
        &phrases::host(&finding.gpu.host)
    } else {
        gpu
    };
    let earlier = if gravest.may_be_older { " or earlier" } else { "" };
    let mut message = match gravest.cause {
        AlarmCause::GpuLost if finding.is_open => {
            format!("{place} has been lost since {at}{earlier}")
        }
        _ if finding.is_open => format!("{place} has had {what} since {at}{earlier}"),
        _ => format!("{place} had {what} at {at}{earlier}{under}"),
    };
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
    let who = phrases::run_and_user(&neighbour.run);
    match neighbour.peak_memory_mib {
        Some(mib) => format!("{who}, which held up to {}", memory(mib)),
        None => who,
    }
}
