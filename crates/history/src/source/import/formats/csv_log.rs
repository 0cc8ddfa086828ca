//! A CSV of samples: from `nvidia-smi --query-gpu` or `--query-compute-apps`, from `nvml.py`, or
//! under a header that someone wrote.

use super::column_log::ColumnLog;
use crate::source::import::columns::map::{ColumnMap, Dialect};
use crate::source::import::columns::meaning::Origin;
use crate::source::import::columns::vocabulary::Content;
use crate::source::import::format::{FileState, Recognition};
use crate::source::import::series::observation::Measure;
use crate::source::import::text::cells::Separator;
use crate::source::import::text::header::Header;

pub fn recognise(headers: &[Header], file: &mut FileState<'_>) -> Recognition {
    let mut best: Option<(Header, ColumnMap)> = None;
    for header in headers {
        let Some(header) = header.clone().without_prefix() else { continue };
        if header.separator == Separator::Blanks {
            continue;
        }
        let map = ColumnMap::new(&header, Dialect::Csv, &mut file.tallies);
        let is_log = is_about_gpus(&header, &map) || file.input.named && may_be_about_gpus(&map);
        if is_log && best.as_ref().is_none_or(|(_, best)| map.columns.len() > best.columns.len()) {
            best = Some((header, map));
        }
    }
    let Some((header, map)) = best else { return Recognition::No };
    let is_assumed = !is_about_gpus(&header, &map) && file.hints.columns.is_empty();
    let mut log = ColumnLog::under(&header, map, file);
    if is_assumed {
        log.notes
            .push("its header does not say GPU, but its readings were taken for a GPU's".into());
    }
    Recognition::Yes(Box::new(log))
}

/// A weather station has times and temperatures too.
fn is_about_gpus(header: &Header, map: &ColumnMap) -> bool {
    let readings = map.readings().count();
    let says_gpu = map.columns.iter().any(|column| column.meaning.origin != Origin::Generic);
    if let [name] = &header.names[..] {
        // Alone on its line, "GPU utilization" is a title.
        return readings == 1 && says_gpu && name.contains(['.', '_']);
    }
    let has = |measure| map.has(Content::Value(measure));
    let only_gpus_have = [Measure::Pstate, Measure::SmClock, Measure::Encoder, Measure::Decoder];
    let lists_processes = map.has(Content::Pid)
        && header.names.iter().any(|name| name == "process_name" || name == "used_memory");
    says_gpu && readings > 0
        || has(Measure::Util) && readings > 1
        || map.has_times() && only_gpus_have.into_iter().any(has)
        || lists_processes
}

/// A time and a reading will do for a file that the user named, if the reading has its unit or
/// stands alone.
fn may_be_about_gpus(map: &ColumnMap) -> bool {
    let has_unit = map.readings().any(|column| column.meaning.scale.is_some());
    map.has_times() && !map.has(Content::Pid) && (has_unit || map.readings().count() == 1)
}
