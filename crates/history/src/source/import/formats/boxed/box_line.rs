//! What one line of the boxed table says. Widths and captions differ from driver to driver, so a
//! line is known by its words.

use crate::source::import::series::observation::{Measure, Measurements};

/// What may follow a model's name: the persistence mode, or on Windows the driver model.
const MODES: [&str; 7] = ["On", "Off", "WDDM", "TCC", "MCDM", "N/A", "ERR!"];
const COMPUTE_MODES: [&str; 4] = ["Default", "Process", "Thread", "Prohibited"];
/// A larger number is not a GPU's index.
const MOST_GPUS: i64 = 256;
/// In a process's name. The limit keeps a line of nothing but bars quick.
const MOST_BARS: usize = 4;

pub enum BoxLine<'a> {
    /// `| NVIDIA-SMI 550.54.15   Driver Version: 550.54.15   CUDA Version: 12.4 |`
    Banner { driver: &'a str },
    /// `|   0  Tesla T4   Off | 00000000:00:04.0 Off |   0 |`
    Gpu { index: i64, name: String, bus: &'a str },
    /// `| N/A  38C  P8   9W / 70W |  3MiB / 15360MiB |  0%  Default |`
    Readings { values: Box<Measurements>, has_compute_mode: bool },
    /// `|   0  N/A  N/A   4001   C   python   1990MiB |`
    Process(ProcessLine<'a>),
    /// `| Processes: |`
    ListStarts,
    /// `|   0   Not Supported |`
    ListUnavailable { index: i64 },
    /// A caption, a rule or a MIG instance.
    Other,
}

pub struct ProcessLine<'a> {
    pub index: i64,
    pub pid: i64,
    /// `C`, `G`, `C+G` or `M+C`. Drivers before 346 leave it out.
    pub kind: &'a str,
    pub name: String,
    pub memory_mib: Option<f64>,
}

/// What precedes the box, and what the line says. `None` if it is not between two bars.
pub fn parse(line: &str) -> Option<(&str, BoxLine<'_>)> {
    let (before, rest) = line.split_once('|')?;
    let (inner, _) = rest.rsplit_once('|')?;
    // From the right, since a job's progress bar may have begun the line.
    let parsed = match inner.rsplit('|').take(3).collect::<Vec<_>>()[..] {
        [third, second, first] => readings(first, second, third).or_else(|| gpu(first, second)),
        _ => None,
    };
    Some((before, parsed.or_else(|| undivided_line(inner)).unwrap_or(BoxLine::Other)))
}

/// A prefix may have bars, as in `trainer-1 | | Processes: |`, and so may a process's name. The
/// box therefore starts at the last bar after which the line makes sense.
fn undivided_line(inner: &str) -> Option<BoxLine<'_>> {
    let after_bars = inner.rmatch_indices('|').take(MOST_BARS).map(|(at, _)| &inner[at + 1..]);
    after_bars.chain([inner]).find_map(|text| banner(text).or_else(|| list_line(text)))
}

fn banner(inner: &str) -> Option<BoxLine<'_>> {
    let rest = inner.trim_start().strip_prefix("NVIDIA-SMI ")?;
    let (_, versions) = rest.split_once("Version:")?;
    Some(BoxLine::Banner { driver: versions.split_whitespace().next().unwrap_or_default() })
}

fn gpu<'a>(first: &'a str, second: &'a str) -> Option<BoxLine<'a>> {
    let words: Vec<_> = first.split_whitespace().collect();
    let (index, mut name) = (index(words.first()?)?, &words[1..]);
    if let [model @ .., mode] = name
        && MODES.contains(mode)
    {
        name = model;
    }
    let bus = match second.split_whitespace().next()? {
        "N/A" | "ERR!" => "",
        bus if bus.matches(':').count() == 2 && bus.contains('.') => bus,
        _ => return None,
    };
    let name = if name == ["ERR!"] { String::new() } else { name.join(" ") };
    Some(BoxLine::Gpu { index, name, bus })
}

fn readings<'a>(first: &str, second: &str, third: &str) -> Option<BoxLine<'a>> {
    let first = first.replace(" C ", "C ");
    let words: Vec<_> = first.split_whitespace().collect();
    let [fan, temperature, ref state @ .., power, "/", limit] = words[..] else { return None };
    let is_power = |word: &str| matches!(word, "N/A" | "ERR!") || with_unit(word, "W").is_some();
    if !is_power(power) || !is_power(limit) {
        return None;
    }
    // Drivers before 319 put a percentage first. Under MIG there may be only `N/A`.
    let (used, total) = match second.split_whitespace().collect::<Vec<_>>()[..] {
        [.., used, "/", total] => (mebibytes(used), mebibytes(total)),
        _ => (None, None),
    };
    let mut values = Box::<Measurements>::default();
    for (measure, value) in [
        (Measure::Fan, with_unit(fan, "%")),
        (Measure::Temperature, with_unit(temperature, "C")),
        (Measure::Pstate, state.first().and_then(|state| with_unit(state.strip_prefix('P')?, ""))),
        (Measure::Power, with_unit(power, "W")),
        (Measure::PowerLimit, with_unit(limit, "W")),
        (Measure::MemoryUsed, used),
        (Measure::MemoryTotal, total),
        (Measure::Util, third.split_whitespace().next().and_then(|util| with_unit(util, "%"))),
    ] {
        if let Some(value) = value
            && value <= measure.most()
        {
            values.offer(measure, value);
        }
    }
    let has_compute_mode = COMPUTE_MODES.iter().any(|mode| third.contains(mode));
    Some(BoxLine::Readings { values, has_compute_mode })
}

fn list_line(inner: &str) -> Option<BoxLine<'_>> {
    let words: Vec<_> = inner.split_whitespace().collect();
    if let ["Processes:", ..] | ["Compute", "processes:", ..] = words[..] {
        return Some(BoxLine::ListStarts);
    }
    let index = index(words.first()?)?;
    let is_kind =
        |word: &str| word.split('+').all(|letter| matches!(letter, "C" | "G" | "M" | "O"));
    let (pid, kind, name, memory) = match words[1..] {
        [.., "Not", "Supported"] if words.len() <= 4 => {
            return Some(BoxLine::ListUnavailable { index });
        }
        // The first two are the IDs of a MIG instance.
        [_, _, pid, kind, ref name @ .., memory] if is_kind(kind) => (pid, kind, name, memory),
        [pid, kind, ref name @ .., memory] if is_kind(kind) => (pid, kind, name, memory),
        [pid, ref name @ .., memory] if !inner.contains('|') && mebibytes(memory).is_some() => {
            (pid, "", name, memory)
        }
        _ => return None,
    };
    let (pid, name) = (pid.parse::<u32>().ok()?.into(), name.join(" "));
    Some(BoxLine::Process(ProcessLine { index, pid, kind, name, memory_mib: mebibytes(memory) }))
}

/// The oldest drivers put a point after it.
fn index(word: &str) -> Option<i64> {
    let index = word.trim_end_matches('.').parse().ok()?;
    if (0..MOST_GPUS).contains(&index) { Some(index) } else { None }
}

fn mebibytes(word: &str) -> Option<f64> {
    with_unit(word, "MiB").or_else(|| with_unit(word, "MB"))
}

/// `None` for `N/A`, `ERR!` and anything else that is no whole number.
fn with_unit(word: &str, unit: &str) -> Option<f64> {
    word.strip_suffix(unit)?.parse::<u32>().ok().map(f64::from)
}
