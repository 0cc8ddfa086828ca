//! The time in a row's own cells.

use super::map::ColumnMap;
use super::meaning::Origin;
use super::vocabulary::Content;
use crate::source::import::cell;
use crate::source::import::cell::time::{self, Stamp};
use crate::source::import::format::FileState;
use crate::source::import::series::observation::{LineTime, TimeSource};
use crate::source::import::text::cells::LineCells;
use model::zone::Zone;

pub fn own_time(
    map: &ColumnMap,
    cells: &LineCells,
    FileState { clock, spelling, .. }: &mut FileState<'_>,
) -> Result<Option<LineTime>, String> {
    let preferred = [Content::Time, Content::Date, Content::Elapsed];
    let Some(column) = preferred.into_iter().find_map(|content| map.column(content)) else {
        return Ok(None);
    };
    let text = cells.get(column.cell).trim();
    let flaw = || cell::flaw(&column.name, text);
    let mut stamp = time::read(text, &mut spelling.date_order).ok_or_else(flaw)?;
    let mut source = TimeSource::Stated;
    match stamp {
        Stamp::TimeOfDay(_) => {
            if let Some(date) = map.column(Content::Date)
                && date.cell != column.cell
            {
                let both = format!("{} {text}", cells.get(date.cell));
                stamp = time::read(&both, &mut spelling.date_order).ok_or_else(flaw)?;
            }
        }
        Stamp::Number(number) if column.meaning.content == Content::Elapsed => {
            stamp = Stamp::Number(number * column.meaning.scale.unwrap_or(1.0));
        }
        Stamp::Number(number) => {
            // Where nvidia-smi wrote a date, a number is a spreadsheet's count of days.
            let had_a_date = column.name.eq_ignore_ascii_case("timestamp")
                && map.columns.iter().any(|other| other.meaning.origin == Origin::Nvidia);
            match time::from_serial(number) {
                Some(day_and_time) if had_a_date => stamp = Stamp::Zoneless(day_and_time),
                _ => source = TimeSource::BareNumber,
            }
        }
        _ => {}
    }
    let says_utc = column.name.as_bytes().windows(3).any(|part| part.eq_ignore_ascii_case(b"utc"));
    let time = clock.time(stamp, if says_utc { Zone::UTC } else { clock.zone }).ok_or_else(flaw)?;
    Ok(Some(LineTime { source, ..time }))
}
