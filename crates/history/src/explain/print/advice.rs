//! What to do about a finding.

use std::collections::HashMap;

use super::entries::Entry;
use crate::explain::{AlarmCause, Facts, Finding, HangEnd, SilenceCause, SlowdownCause};
use crate::runs::Label;
use model::event::xid_catalog::{XidAction, XidOrigin};
use model::rules::ending::gpu_memory_advice;
use model::rules::spin::{HANG_ADVICE, TIMEOUT_ADVICE, WAITING_RANKS_ADVICE};
use model::rules::waiting::LOW_UTIL_ADVICE;

/// Has a text give each piece of advice once. One that applies again gets a number to refer to.
#[derive(Default)]
pub struct Adviser {
    uses: HashMap<String, usize>,
    numbers: HashMap<String, usize>,
}

/// What to say below one entry.
#[derive(Default)]
pub struct Advice {
    pub new: Vec<Piece>,
    pub given_before: Vec<usize>,
}

pub struct Piece {
    /// As in `What to do [2]`.
    pub label: String,
    pub number: Option<usize>,
    pub text: String,
}

impl Adviser {
    /// Takes all the entries that will be shown, before the first is.
    pub fn expect(&mut self, entries: &[Entry]) {
        for piece in entries.iter().flat_map(Entry::advice) {
            *self.uses.entry(piece).or_default() += 1;
        }
    }

    pub fn advise(&mut self, entry: &Entry) -> Advice {
        let mut advice = Advice::default();
        for text in entry.advice() {
            if let Some(number) = self.numbers.get(&text) {
                advice.given_before.push(*number);
                continue;
            }
            let mut label = if advice.new.is_empty() { "What to do" } else { "Also" }.to_owned();
            let number = Some(self.numbers.len() + 1).filter(|_| self.uses.get(&text) > Some(&1));
            if let Some(number) = number {
                self.numbers.insert(text.clone(), number);
                label += &format!(" [{number}]");
            }
            advice.new.push(Piece { label, number, text });
        }
        advice
    }
}

pub fn advice(finding: &Finding) -> String {
    let is_scheduled = finding.run.as_ref().is_some_and(Label::is_scheduled);
    let is_a_server = finding.run.as_ref().is_some_and(Label::is_a_server);
    let advice = match &finding.facts {
        Facts::Fault { alarms, .. } => return after_fault(alarms[0].cause, finding),
        _ if finding.after_fault.is_some() => {
            "The fault is the likely cause, not the program. If the run is still waiting, end it and \
             start it again."
        }
        Facts::HostLost { cause: SilenceCause::Stopped, .. } => {
            "Start gpulogd there again, unless the host was retired."
        }
        Facts::HostLost { is_survived: false, .. } if finding.run.is_some() => {
            "The program is not at fault. Run it again from its last checkpoint, and ask the \
             administrator to read that host's system log."
        }
        Facts::HostLost { cause: SilenceCause::Crashed, .. } => "Read that host's system log.",
        Facts::HostLost { .. } => {
            "Check whether the host is up, whether gpulogd runs there, and whether its logs still \
             arrive."
        }
        Facts::OutOfRam { shortage, .. } => shortage.advice(),
        Facts::OutOfMemory { others, .. } => gpu_memory_advice(others.is_some()),
        Facts::Crashed { waited_s: Some(_), .. } => TIMEOUT_ADVICE,
        Facts::Crashed { outcome, .. } => outcome.advice(),
        Facts::Hang { end: HangEnd::WentOn, .. }
        | Facts::LowActivity { spinning_s: Some(_), .. } => WAITING_RANKS_ADVICE,
        Facts::Hang { .. } => HANG_ADVICE,
        Facts::Starved { bottleneck, .. } => bottleneck.advice(),
        Facts::RamGrowth { is_grave: false, .. } => {
            "Nothing, unless a longer run would reach its limit."
        }
        Facts::RamGrowth { .. } => {
            "Look for something that is kept from each step, or that each loader worker copies. If \
             it needs that much, ask for more RAM."
        }
        Facts::Idle { .. } | Facts::LowActivity { .. } if is_a_server => {
            "A server waits for requests. If it is often this quiet, stop it or scale it down in \
             those hours, or let it share a GPU."
        }
        Facts::Throttled { cause: SlowdownCause::LoweredPowerLimit { .. }, .. } => {
            "Ask the administrator whether this GPU's power limit was meant to be lowered."
        }
        Facts::Throttled { cause: SlowdownCause::Heat, .. } => {
            "Ask the administrator to check this GPU's cooling. The program is not at fault."
        }
        Facts::Throttled { cause: SlowdownCause::PowerBrake, .. } => {
            "Ask the administrator to check the machine's power supply. The program is not at fault."
        }
        Facts::Throttled { cause: SlowdownCause::Hardware, .. } => {
            "Ask the administrator to check this GPU's cooling and power. The program is not at \
             fault."
        }
        Facts::Straggler { .. } => {
            "Ask the administrator to check this GPU's cooling, power limit and clock settings, and \
             avoid it until then."
        }
        Facts::UnusedGpu { was_opened: false, .. } => {
            "Ask for fewer GPUs, or check that the program starts a process on each one."
        }
        Facts::UnusedGpu { .. } => {
            "Run the steps that need no GPU in a job without one, and end the job when its work is \
             done."
        }
        Facts::Idle { .. } if is_scheduled => {
            "Check whether it hung or waited for input. End a job when its work is done, and run \
             long steps that need no GPU in a job without one."
        }
        Facts::Idle { .. } => {
            "End the process, or restart the notebook's kernel, when it is not in use."
        }
        Facts::LowActivity { low_sm_active_pct: Some(_), .. } => {
            "Its kernels are too small to fill this GPU, or wait on other GPUs. Try larger batches, \
             or fewer GPUs."
        }
        Facts::LowActivity { .. } => LOW_UTIL_ADVICE,
        Facts::Oversized { .. } => "It would fit a much smaller GPU or a MIG slice: ask for one.",
        Facts::MemoryFull { .. } => {
            "Nothing, for that alone: many frameworks take nearly all of it on purpose."
        }
        Facts::MemoryGrowth { .. } => {
            "Look for something that is kept from each step, such as tensors in a list, or a cache \
             with no limit."
        }
        Facts::Neighbour { .. } => {
            "Sharing takes time and memory from both. If the GPU was not meant to be shared, tell \
             the administrator."
        }
        Facts::NoData { .. } => {
            "Figures leave that time out, and a fault in it may have gone unseen. `gpulogd events` \
             for that host and time may say why."
        }
    };
    advice.to_owned()
}

fn after_fault(cause: AlarmCause, finding: &Finding) -> String {
    if cause.is_a_programs_own() {
        return "This is usually a bug in a program on that GPU, not the hardware. Run it under \
                compute-sanitizer to find the place."
            .to_owned();
    }
    let remedy = match (cause, cause.xid_meaning()) {
        (_, Some(meaning)) if meaning.action == XidAction::Nothing => {
            return "No action is needed unless it recurs.".to_owned();
        }
        (AlarmCause::CorrectedMemoryError, _) => {
            return "The results are not affected. No action is needed unless it recurs."
                .to_owned();
        }
        (_, Some(meaning)) if meaning.action == XidAction::RestartProgram => {
            return "Run the program again, and tell the administrator if it recurs.".to_owned();
        }
        (_, Some(meaning)) if meaning.action == XidAction::ReadKernelLog => "read the kernel log",
        (_, Some(meaning)) => meaning.action.advice(),
        (AlarmCause::SwitchError(_, false), _) => {
            return "It was not fatal. Tell the administrator if it recurs.".to_owned();
        }
        (AlarmCause::SwitchError(..), _) => {
            "read the kernel log, and reset the GPUs and NVSwitches"
        }
        (AlarmCause::PortDown, _) => "check the port's cable and its switch",
        (AlarmCause::LinkDegraded, _) => "check the card's seating and links",
        (AlarmCause::DriverLost | AlarmCause::XidWithoutNumber, _) => "read the kernel log",
        _ => "read the kernel log, and reset or drain the GPU",
    };
    if finding.is_open {
        return format!("{}.", super::phrases::capitalized(remedy));
    }
    let mut advice = format!("Ask the administrator to {remedy}.");
    if finding.run.is_some() {
        let may_be_the_programs =
            cause.xid_meaning().is_some_and(|meaning| meaning.origin != XidOrigin::Hardware);
        advice += match may_be_the_programs {
            true => " If the work failed, run it again on another GPU.",
            false => " The program is not at fault: if it failed, run it again on another GPU.",
        };
    }
    advice
}
