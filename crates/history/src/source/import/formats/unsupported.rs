//! Logs that are known and not read. Naming them spares the user advice that cannot work.

use std::collections::BTreeSet;

use crate::source::import::format::{FileState, Recognition, Refusal};
use crate::source::import::text::cells::Separator;
use crate::source::import::text::header::{Header, squash};

/// Headers whose rows would otherwise be misread. `--columns` overrules this.
pub fn recognise(headers: &[Header], file: &mut FileState<'_>) -> Recognition {
    for header in headers {
        if header.separator == Separator::Blanks || header.has_numbers() || header.is_prose() {
            continue;
        }
        if header.names.len() == file.hints.columns.len() {
            return Recognition::No;
        }
        if let Some(reason) = reason_against(&header.names) {
            return Recognition::Refused(Refusal::Because(reason.to_owned()));
        }
    }
    Recognition::No
}

fn reason_against(names: &[String]) -> Option<&'static str> {
    let squashed: Vec<_> = names.iter().map(|name| squash(name)).collect();
    let any = |part: &str| squashed.iter().any(|name| name.contains(part));
    let gpus: BTreeSet<_> = squashed.iter().filter_map(|name| gpu_number_in(name)).collect();
    // A line of figures, such as "GPU 0: 55%, GPU 1: 60%", is no header.
    let has_figures = names.iter().any(|name| name.contains([':', '=', '{']));
    if has_figures || names.len() < 2 {
        None
    } else if any("duration") && any("emissions") && any("energyconsumed") {
        Some("it is from codecarbon, whose rows are whole runs and not samples")
    } else if any("duration") && any("energy") && (any("gpu") || any("power")) {
        Some("each row has its own duration and energy, so its rows are whole runs and not samples")
    } else if any("maxmemoryusage") && any("pid") {
        Some("it is from --query-accounted-apps, whose rows are whole processes and not samples")
    } else if gpus.len() > 1 {
        Some("it has columns for each GPU, and only logs with a row for each GPU are read")
    } else {
        None
    }
}

/// The 1 in `gpu1power` or `utilgpu1`.
fn gpu_number_in(name: &str) -> Option<u32> {
    let (_, rest) = name.split_once("gpu")?;
    rest.split(|c: char| !c.is_ascii_digit()).next()?.parse().ok()
}

/// Why a file that starts with such a line is not read, if nothing else in it is.
pub fn refusal_of_text(line: &str) -> Option<Refusal> {
    let line = line.trim();
    let starts_with_any = |starts: &[&str]| starts.iter().any(|start| line.starts_with(start));
    let what = if line.contains("\"_wandb\"") || line.contains("\"system.gpu.") {
        "a Weights & Biases log"
    } else if starts_with_any(&["{\"", "[{", "{'"]) || line == "{" {
        "JSON"
    } else if starts_with_any(&["<?xml", "<nvidia_smi_log"]) {
        "XML"
    } else if line.starts_with("Attached GPUs") {
        "the output of nvidia-smi -q"
    } else if line.starts_with('[') && line.contains(" | ") && line.contains("C, ") {
        "the output of gpustat"
    } else if line.contains("RAM ") && line.contains("GR3D") {
        "the output of tegrastats"
    } else if is_from_dcgmi(line) {
        "the output of dcgmi dmon"
    } else {
        return None;
    };
    Some(Refusal::Because(format!("it is {what}, which gpulogd does not read")))
}

/// Its rows have `GPU 0` or `GPU-I 3` as two words, with only figures after them.
fn is_from_dcgmi(line: &str) -> bool {
    let words: Vec<_> = line.split_whitespace().collect();
    let Some(entity) = words.iter().position(|word| matches!(*word, "GPU" | "GPU-I")) else {
        return line.contains("#Entity");
    };
    let figures = &words[entity + 1..];
    figures.len() > 1 && figures.iter().all(|word| *word == "N/A" || word.parse::<f64>().is_ok())
}
