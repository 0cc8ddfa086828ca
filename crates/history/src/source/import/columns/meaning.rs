//! What the names in other tools' headers mean.

use super::vocabulary::{Content, MONITOR, OBVIOUS, QUERY, REASONS, UNUSED, Vocabulary};
use crate::source::import::cell::unit::{self, Quantity};
use crate::source::import::series::observation::Measure::{MemoryTotal, MemoryUsed, Util};
use crate::source::import::text::header::squash;
use model::UsageError;
use model::throttle::Reasons;

/// Whose word a name is, the surest first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Origin {
    Nvidia,
    /// Someone's own, with `gpu` or `vram` in it.
    NamesGpu,
    /// It could be of a CPU too.
    Generic,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Meaning {
    pub content: Content,
    pub origin: Origin,
    /// Of several columns for one content, the lowest is preferred.
    pub rank: usize,
    /// From the unit in the name.
    pub scale: Option<f64>,
}

impl Meaning {
    pub fn could_be_of_a_cpu(&self) -> bool {
        self.origin == Origin::Generic && matches!(self.content, Content::Value(_))
    }
}

fn look_up(vocabulary: Vocabulary, key: &str) -> Option<(Content, usize)> {
    let find = |(content, names): &(Content, &str)| {
        Some((*content, names.split(' ').position(|name| name == key)?))
    };
    vocabulary.iter().find_map(find)
}

pub fn of_monitor(name: &str) -> Option<Meaning> {
    let (content, rank) = look_up(MONITOR, &squash(name))?;
    Some(Meaning { content, origin: Origin::Nvidia, rank, scale: None })
}

pub fn are_the_monitors(names: &[String]) -> bool {
    let has = |wanted: &[&str]| names.iter().any(|name| wanted.contains(&squash(name).as_str()));
    let known = names.iter().filter(|name| of_monitor(name).is_some()).count();
    has(&["gpu"])
        && has(&["pwr", "sm", "fb", "mclk", "pviol", "gtemp"])
        && (known >= 5 || known * 2 > names.len())
}

/// `None` for a name that is not obvious, or whose unit does not fit it.
pub fn of_name(name: &str) -> Option<Meaning> {
    of_spaced_name(name).or_else(|| of_spaced_name(&part_camel_case(name)))
}

/// `MemUsedMB` as `Mem Used MB`.
fn part_camel_case(name: &str) -> String {
    let mut parted = String::new();
    for c in name.chars() {
        if c.is_uppercase() && parted.ends_with(char::is_lowercase) {
            parted.push(' ');
        }
        parted.push(c);
    }
    parted
}

fn of_spaced_name(name: &str) -> Option<Meaning> {
    let lower = name.to_lowercase().replace('%', " % ").replace("i b", "ib").replace("m hz", "mhz");
    let mut words: Vec<&str> =
        lower.split(|c: char| !c.is_alphanumeric() && c != '%').filter(|w| !w.is_empty()).collect();
    let unit = match words[..] {
        [_, .., last] => unit::parse(last),
        _ => None,
    };
    if unit.is_some() {
        words.pop();
    }
    let quantity = unit.map(|(quantity, _)| quantity);
    let (content, origin, rank) = match of_query(&lower, &words.concat()) {
        Some((content, rank)) => (content, Origin::Nvidia, rank),
        None => match of_own_words(&words, quantity) {
            Some(found) => found,
            None if is_unused(&lower) => (Content::Unused, Origin::Generic, 0),
            None => return None,
        },
    };
    let fits = match content {
        Content::Value(measure) => quantity.is_none_or(|quantity| quantity == measure.quantity()),
        Content::Time | Content::Elapsed => {
            quantity.is_none_or(|quantity| quantity == Quantity::Seconds)
        }
        _ => quantity.is_none() || content == Content::Unused,
    };
    if !fits {
        return None;
    }
    // `time_s` may count from 1970 or from the start; the cell tells.
    let content =
        if content == Content::Time && unit.is_some() { Content::Elapsed } else { content };
    Some(Meaning { content, origin, rank, scale: unit.map(|(_, scale)| scale) })
}

fn of_query(lower: &str, key: &str) -> Option<(Content, usize)> {
    let prefixed =
        ["clocksthrottlereasons", "clockseventreasons"].iter().find_map(|p| key.strip_prefix(p));
    if let Some(bit) = REASONS.split(' ').position(|name| name == prefixed.unwrap_or(key)) {
        return Some((Content::Reason(Reasons(1 << bit)), 0));
    }
    if prefixed == Some("active") {
        return Some((Content::ReasonMask, 0));
    }
    // A few are only NVIDIA's with their dot.
    look_up(QUERY, key).or_else(|| look_up(QUERY, lower.split([' ', '[', '(']).next()?))
}

fn is_unused(lower: &str) -> bool {
    let (family, dotted) =
        lower.split_once('.').map_or((lower, false), |(family, _)| (family, true));
    let family = family.split([' ', '[']).next().unwrap_or_default();
    let is_a_word = ["memory", "power", "temperature", "utilization", "clocks"].contains(&family);
    UNUSED.split(' ').any(|name| name == family) && (dotted || !is_a_word)
}

fn of_own_words(words: &[&str], unit: Option<Quantity>) -> Option<(Content, Origin, usize)> {
    let key = words.concat();
    let names_gpu = key.contains("gpu") || key.contains("vram");
    let spellings = [
        ("gpu", ""),
        ("vram", "mem"),
        ("memory", "mem"),
        ("utilization", "util"),
        ("utilisation", "util"),
    ];
    let key = spellings.iter().fold(key, |key, (long, short)| key.replace(long, short));
    let (content, rank) = match (key.as_str(), unit) {
        ("" | "id" | "num" | "no", None) if names_gpu => (Content::Gpu, 0),
        ("", Some(Quantity::Percent)) if names_gpu => (Content::Value(Util), 0),
        ("mem" | "memusage" | "used", Some(Quantity::Memory)) => (Content::Value(MemoryUsed), 9),
        ("total", Some(Quantity::Memory)) => (Content::Value(MemoryTotal), 9),
        ("load" | "usage" | "busy", _) if !names_gpu => return None,
        (key, _) => look_up(OBVIOUS, key)?,
    };
    Some((content, if names_gpu { Origin::NamesGpu } else { Origin::Generic }, rank))
}

/// Refuses a `--columns` list with a name that means nothing, which is most likely a slip.
pub fn check_given(names: &[String]) -> Result<(), UsageError> {
    let is_allowed = |name: &str| {
        matches!(name.trim(), "" | "_" | "-") || of_name(name).or(of_monitor(name)).is_some()
    };
    match names.iter().find(|name| !is_allowed(name)) {
        None => Ok(()),
        Some(name) => Err(UsageError(format!(
            "--columns: \"{name}\" is not a field of nvidia-smi: use names such as timestamp, \
             index, utilization.gpu, memory.used and power.draw, or _ for a column to pass over"
        ))),
    }
}
