//! What the names in other tools' headers mean.

use super::sample::Measure::{self, MemoryTotal, MemoryUsed, Util};
use super::vocabulary::{MONITOR, OBVIOUS, QUERY, REASONS, UNUSED, Vocabulary};
use crate::model::UsageError;
use crate::model::throttle::Reasons;
use crate::store::read::cell::unit::{self, Quantity};
use crate::store::read::parse::squash;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Field {
    Time,
    Date,
    /// A number of seconds since some start.
    Elapsed,
    Host,
    /// An index, a UUID or a bus ID, whichever the cell looks like.
    Gpu,
    GpuName,
    Serial,
    Driver,
    Pid,
    ProcessName,
    ProcessKind,
    User,
    Value(Measure),
    ReasonMask,
    Reason(Reasons),
    /// One of the tool's own that has no column here.
    Unused,
}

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
    pub field: Field,
    pub origin: Origin,
    /// Of several columns for one field, the lowest is preferred.
    pub rank: usize,
    /// From the unit in the name.
    pub scale: f64,
}

fn look_up(vocabulary: Vocabulary, key: &str) -> Option<(Field, usize)> {
    let find = |(field, names): &(Field, &str)| {
        Some((*field, names.split(' ').position(|name| name == key)?))
    };
    vocabulary.iter().find_map(find)
}

pub fn of_monitor(name: &str) -> Option<Meaning> {
    let (field, rank) = look_up(MONITOR, &squash(name))?;
    Some(Meaning { field, origin: Origin::Nvidia, rank, scale: 1.0 })
}

/// `None` for a name that is not obvious, or whose unit does not fit it.
pub fn of_name(name: &str) -> Option<Meaning> {
    let lower = name.to_lowercase().replace('%', " % ").replace("i b", "ib").replace("m hz", "mhz");
    let mut words: Vec<&str> =
        lower.split(|c: char| !c.is_alphanumeric() && c != '%').filter(|w| !w.is_empty()).collect();
    let unit = words.last().filter(|_| words.len() > 1).and_then(|word| unit::parse(word));
    words.truncate(words.len() - usize::from(unit.is_some()));
    let quantity = unit.map(|(quantity, _)| quantity);
    let (field, origin, rank) = match of_query(&lower, &words.concat()) {
        Some((field, rank)) => (field, Origin::Nvidia, rank),
        None => of_own_words(&words, quantity)
            .or_else(|| is_unused(&lower).then_some((Field::Unused, Origin::Generic, 0)))?,
    };
    let fits = match field {
        Field::Value(measure) => quantity.is_none_or(|quantity| quantity == measure.quantity()),
        Field::Time | Field::Elapsed => {
            quantity.is_none_or(|quantity| quantity == Quantity::Seconds)
        }
        _ => quantity.is_none() || field == Field::Unused,
    };
    // `time_s` may count from 1970 or from the start; the cell tells.
    let field = if field == Field::Time && unit.is_some() { Field::Elapsed } else { field };
    fits.then_some(Meaning { field, origin, rank, scale: unit.map_or(1.0, |(_, scale)| scale) })
}

fn of_query(lower: &str, key: &str) -> Option<(Field, usize)> {
    let prefixed =
        ["clocksthrottlereasons", "clockseventreasons"].iter().find_map(|p| key.strip_prefix(p));
    if let Some(bit) = REASONS.split(' ').position(|name| name == prefixed.unwrap_or(key)) {
        return Some((Field::Reason(Reasons(1 << bit)), 0));
    }
    // A few are only NVIDIA's with their dot.
    let dotted = || look_up(QUERY, lower.split([' ', '[', '(']).next()?);
    (prefixed == Some("active"))
        .then_some((Field::ReasonMask, 0))
        .or_else(|| look_up(QUERY, key))
        .or_else(dotted)
}

fn is_unused(lower: &str) -> bool {
    let (family, dotted) =
        lower.split_once('.').map_or((lower, false), |(family, _)| (family, true));
    let family = family.split([' ', '[']).next().unwrap_or_default();
    let is_a_word = ["memory", "power", "temperature", "utilization", "clocks"].contains(&family);
    UNUSED.split(' ').any(|name| name == family) && (dotted || !is_a_word)
}

fn of_own_words(words: &[&str], unit: Option<Quantity>) -> Option<(Field, Origin, usize)> {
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
    let (field, rank) = match (key.as_str(), unit) {
        ("" | "id" | "num" | "no", None) if names_gpu => (Field::Gpu, 0),
        ("", Some(Quantity::Percent)) if names_gpu => (Field::Value(Util), 0),
        ("mem" | "memusage" | "used", Some(Quantity::Memory)) => (Field::Value(MemoryUsed), 9),
        ("total", Some(Quantity::Memory)) => (Field::Value(MemoryTotal), 9),
        ("load" | "usage" | "busy", _) if !names_gpu => return None,
        (key, _) => look_up(OBVIOUS, key)?,
    };
    Some((field, if names_gpu { Origin::NamesGpu } else { Origin::Generic }, rank))
}

/// Refuses a `--columns` list with a name that means nothing, which is most likely a slip.
pub fn check_given(names: &[String]) -> Result<(), UsageError> {
    let is_known = |name: &str| {
        matches!(name.trim(), "" | "_" | "-") || of_name(name).or(of_monitor(name)).is_some()
    };
    match names.iter().find(|name| !is_known(name)) {
        None => Ok(()),
        Some(name) => Err(UsageError(format!(
            "--columns: \"{name}\" is not a field of nvidia-smi: use names such as timestamp, \
             index, utilization.gpu, memory.used and power.draw, or _ for a column to pass over"
        ))),
    }
}
