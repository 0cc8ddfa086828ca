//! Reads a line of another tool's log as a sample.

use std::borrow::Cow;
use std::collections::HashSet;
use std::hash::Hash;
use std::sync::Arc;

use super::clock::Clock;
use super::draft::Draft;
use super::fields::{Field, Origin};
use super::layout::ForeignLayout;
use super::sample::{GpuId, Names, Sample, Time};
use crate::model::text::clean;
use crate::model::zone::Zone;
use crate::store::read::cell::time::{self, Stamp};
use crate::store::read::cell::{self, Spelling, Unreadable};
use crate::store::read::text::split::{Cuts, Separator, unquote};

pub struct Sampler {
    clock: Clock,
    block: u32,
    /// From the last line that gave one, for the lines that do not.
    time: Option<Time>,
    gpus: HashSet<Arc<GpuId>>,
    names: HashSet<Arc<Names>>,
}

impl Sampler {
    pub fn new(zone: Zone) -> Self {
        Self {
            clock: Clock::new(zone),
            block: 0,
            time: None,
            gpus: HashSet::new(),
            names: HashSet::new(),
        }
    }

    pub fn start_block(&mut self) {
        self.block = self.block.wrapping_add(1);
    }

    /// Takes a line that holds only a time, as `date` in a loop writes them.
    pub fn take_date_line(
        &mut self,
        line: &[u8],
        rows_have_times: bool,
        spelling: &mut Spelling,
    ) -> bool {
        let text = String::from_utf8_lossy(line);
        let text = text.trim_matches(|c| " \t,;\"#".contains(c));
        // Under a column of times, a bare one is what is left of a torn row.
        let has_words = text.split(|c: char| !c.is_alphabetic()).any(|word| word.len() >= 3);
        if rows_have_times && !has_words {
            return false;
        }
        let stamp = time::read(text, &mut spelling.date_order)
            .filter(|stamp| !matches!(stamp, Stamp::Number(_)));
        let Some(time) = stamp.and_then(|stamp| self.clock.time(stamp, self.clock.zone)) else {
            return false;
        };
        self.time = Some(Time { inherited: true, ..time });
        self.start_block();
        true
    }

    pub fn read(
        &mut self,
        layout: &ForeignLayout,
        line: &[u8],
        number: u64,
        cuts: &mut Cuts,
        spelling: &mut Spelling,
    ) -> Result<Box<Sample>, String> {
        let (shift, mut time) = self.align(layout, line, cuts, spelling);
        let shifted = |cell: usize| cell.checked_add_signed(shift);
        let (least, width) =
            (shifted(layout.least).unwrap_or(0), shifted(layout.width).unwrap_or(0));
        // Nothing quotes a process's name, which may hold separators.
        if let Some(cell) = layout
            .cell_of(Field::ProcessName)
            .and_then(shifted)
            .filter(|_| !cuts.fits(line, 0, width))
        {
            cuts.join(cell, cuts.len() - width);
        }
        if !cuts.fits(line, least, width) {
            return Err(cell::miscount(cuts.len(), layout.width));
        }
        let whole = |cell: usize| {
            shifted(cell).map_or(Cow::Borrowed(""), |cell| unquote(cuts.raw(line, cell)))
        };
        let first = layout.labelled.then(|| whole(0));
        let labelled = first.as_ref().and_then(|first| first.rsplit_once(": "));
        let text = |cell: usize| match labelled {
            Some((_, rest)) if cell == 0 => Cow::Borrowed(rest),
            _ => whole(cell),
        };
        let mut draft = Draft::default();
        if let Some((source, _)) = labelled.filter(|(source, _)| !source.contains(' ')) {
            draft.gpu.host.offer(|| clean(source));
        }
        for column in &layout.columns {
            let cell = text(column.cell);
            draft
                .take(column, cell.trim(), spelling)
                .map_err(|Unreadable| cell::flaw(&column.name, &cell))?;
        }
        if shift >= 0 && layout.has_times() {
            time = self.own_time(layout, text, spelling)?;
        }
        let inherited = self
            .time
            .filter(|_| shift < 0 || !layout.has_times())
            .map(|time| Time { inherited: true, ..time });
        self.time = time.or(self.time);
        let Draft { gpu, names, pid, reasons, known_reasons, values } = draft;
        Ok(Box::new(Sample {
            line: number,
            block: self.block,
            subject: layout.subject,
            time: time.or(inherited),
            gpu: shared(&mut self.gpus, gpu),
            names: shared(&mut self.names, names),
            pid,
            reasons,
            known_reasons,
            values,
        }))
    }

    /// How far the cells lie from their columns. Scripts put a time before lines whose header has
    /// none, and `echo "$(date), $(nvidia-smi …)"` gives one to the first GPU only.
    fn align(
        &mut self,
        layout: &ForeignLayout,
        line: &[u8],
        cuts: &Cuts,
        spelling: &mut Spelling,
    ) -> (isize, Option<Time>) {
        let mut leading = |count: usize| {
            let words: Vec<_> = cuts.texts(line).take(count).collect();
            time::read(&words.join(" "), &mut spelling.date_order)
                .filter(|stamp| !matches!(stamp, Stamp::Number(_)))
        };
        if layout.has_times() {
            if cuts.len() == layout.width + 1 && layout.prefix == 1 && leading(1).is_some() {
                return (1, None);
            }
            let follows = layout.cell_of(Field::Time) == Some(0)
                && self.time.is_some()
                && cuts.len() + 1 == layout.width;
            let is_gpu_line = follows && !cuts.raw(line, 0).contains(&b':') && leading(1).is_none();
            return (-isize::from(is_gpu_line), None);
        }
        let extra = cuts.len().saturating_sub(layout.width);
        let count = match layout.separator {
            Separator::Blanks if layout.prefix > 0 => layout.prefix,
            Separator::Blanks => extra,
            Separator::Byte(_) => extra.min(1),
        };
        let stamp = (count > 0).then(|| leading(count)).flatten();
        let time = stamp.and_then(|stamp| self.clock.time(stamp, self.clock.zone));
        (if time.is_some() { count as isize } else { 0 }, time)
    }

    fn own_time<'a>(
        &mut self,
        layout: &ForeignLayout,
        text: impl Fn(usize) -> Cow<'a, str>,
        spelling: &mut Spelling,
    ) -> Result<Option<Time>, String> {
        let column = |field| layout.columns.iter().find(|column| column.meaning.field == field);
        let Some(main) = column(Field::Time).or(column(Field::Date)).or(column(Field::Elapsed))
        else {
            return Ok(None);
        };
        let cell = text(main.cell);
        let mut stamp = time::read(cell.trim(), &mut spelling.date_order);
        if let (Some(Stamp::TimeOfDay(_)), Some(date)) =
            (stamp, layout.cell_of(Field::Date).filter(|&date| date != main.cell))
        {
            stamp = time::read(&format!("{} {cell}", text(date)), &mut spelling.date_order);
        }
        if let Some(Stamp::Number(number)) = stamp {
            let from_nvidia =
                layout.columns.iter().any(|column| column.meaning.origin == Origin::Nvidia);
            stamp = match time::from_serial(number) {
                _ if main.meaning.field == Field::Elapsed => {
                    Some(Stamp::Number(number * main.meaning.scale))
                }
                Some(clock) if from_nvidia && main.name.eq_ignore_ascii_case("timestamp") => {
                    Some(Stamp::Zoneless(clock))
                }
                // Seconds, milliseconds or just a count: there is no telling.
                _ => return Ok(None),
            };
        }
        let zone =
            if main.name.to_lowercase().contains("utc") { Zone::UTC } else { self.clock.zone };
        stamp
            .and_then(|stamp| self.clock.time(stamp, zone))
            .map(Some)
            .ok_or_else(|| cell::flaw(&main.name, &cell))
    }
}

fn shared<T: Eq + Hash>(known: &mut HashSet<Arc<T>>, value: T) -> Arc<T> {
    const MOST: usize = 4096;
    if let Some(known) = known.get(&value) {
        return Arc::clone(known);
    }
    if known.len() >= MOST {
        known.clear();
    }
    let value = Arc::new(value);
    known.insert(Arc::clone(&value));
    value
}
