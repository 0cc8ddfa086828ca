//! Reads the rows of any log that has a column for each reading.

use crate::source::import::cell::spelling::Spelling;
use crate::source::import::cell::time::{self, Stamp};
use crate::source::import::cell::{self, Unreadable};
use crate::source::import::columns::cell_value::read_cell;
use crate::source::import::columns::map::{ColumnMap, Dialect, MappedColumn};
use crate::source::import::columns::own_time::own_time;
use crate::source::import::columns::vocabulary::Content;
use crate::source::import::format::{FileState, Format, OtherLine, Parsed};
use crate::source::import::series::observation::{Draft, LineTime, Observation};
use crate::source::import::text::TextLine;
use crate::source::import::text::cells::{LineCells, Separator};
use crate::source::import::text::header::Header;
use crate::source::import::text::noise;
use crate::source::import::text::torn::LastCells;
use crate::source::log_lines::CUT_SHORT;
use model::rows::Table;
use model::text::clean;

pub struct ColumnLog {
    map: ColumnMap,
    /// `--columns`, where it names more or fewer cells than the header. It wins if the rows fit it.
    given: Option<ColumnMap>,
    /// Told once the header proves to have rows.
    pub notes: Vec<String>,
    header_line: u64,
    cells: LineCells,
    last_cells: LastCells,
}

/// How a line's cells lie against the header's columns.
enum Alignment {
    Exact,
    /// A script put this many cells of a time before the line.
    AfterTime(usize, Option<LineTime>),
    /// `echo "$(date), $(nvidia-smi …)"` gives a time to the first GPU's line only.
    WithoutTime,
}

impl ColumnLog {
    pub fn under(header: &Header, mut map: ColumnMap, file: &mut FileState<'_>) -> Self {
        let (names, mut given) = (file.hints.columns.clone(), None);
        if names.len() == header.names.len() {
            let renamed = Header { names, ..header.clone() };
            let header_map = map;
            map = ColumnMap::new(&renamed, Dialect::Given, &mut file.tallies);
            map.take_units_from(&header_map);
        } else if !names.is_empty() {
            given = Some(Self::of_given(header.separator, file).map);
        }
        file.spelling.heed(header.separator);
        Self { given, ..Self::new(map, file) }
    }

    pub fn of_given(separator: Separator, file: &mut FileState<'_>) -> Self {
        let header = Header::new(file.hints.columns.clone(), separator);
        Self::new(ColumnMap::new(&header, Dialect::Given, &mut file.tallies), file)
    }

    fn new(mut map: ColumnMap, file: &FileState<'_>) -> Self {
        map.leave_out(&file.tallies);
        let (cells, last_cells) = (LineCells::new(map.separator), LastCells::default());
        Self { map, given: None, notes: Vec::new(), header_line: 0, cells, last_cells }
    }

    pub fn cells_in_last_line(&self) -> usize {
        self.cells.len()
    }

    fn observe(
        &mut self,
        line: TextLine<'_>,
        file: &mut FileState<'_>,
    ) -> Result<Observation, String> {
        let (alignment, cell_count) = (self.align(file), self.cells.len());
        let Self { map, cells, .. } = self;
        match alignment {
            Alignment::Exact => {}
            Alignment::AfterTime(count, _) => cells.remove_first(count),
            Alignment::WithoutTime => cells.insert_empty_first(),
        }
        // Nothing quotes a process's name, which may hold separators.
        if let Some(name) = map.column(Content::ProcessName)
            && !cells.fit(0, map.width)
        {
            cells.join(name.cell, cells.len() - map.width);
        }
        if !cells.fit(map.least, map.width) {
            file.tallies.has_miscounts = true;
            return Err(cell::miscount(cell_count, map.width));
        }
        let mut draft = Draft::default();
        if map.labelled
            && let Some(source) = cells.take_label()
            && !source.contains(' ')
        {
            draft.gpu.host.offer(|| clean(source));
        }
        let readings = self.read_columns(&mut draft, line, file);
        let time = match alignment {
            Alignment::WithoutTime => file.clock.inherited(),
            _ if self.map.has_times() => own_time(&self.map, &self.cells, file)?,
            Alignment::AfterTime(_, time) => time,
            Alignment::Exact => file.clock.inherited(),
        };
        readings?;
        file.clock.remember(time);
        Ok(draft.finish(self.map.about, time, line.number, file.clock.block, &mut file.texts))
    }

    /// Reads on after a bad cell, so that a column that is always bad can be told from damage.
    fn read_columns(
        &self,
        draft: &mut Draft,
        line: TextLine<'_>,
        file: &mut FileState<'_>,
    ) -> Result<(), String> {
        let mut outcome = Ok(());
        for column in &self.map.columns {
            let cell = self.cells.get(column.cell).trim();
            // Without the one cell that names its GPU, a row would make a further one.
            let names_gpu = |it: &&MappedColumn| it.meaning.content == Content::Gpu;
            let is_torn = cell.is_empty()
                && names_gpu(&column)
                && self.map.columns.iter().filter(names_gpu).count() == 1;
            match if is_torn {
                Err(Unreadable)
            } else {
                read_cell(draft, column, cell, &mut file.spelling)
            } {
                Ok(()) => file.tallies.count_good(column.tally),
                Err(Unreadable) => {
                    if !line.unterminated && self.cells.have_numbers() {
                        file.tallies.count_bad(column.tally, cell);
                    }
                    if outcome.is_ok() {
                        outcome = Err(cell::flaw(&column.name, cell));
                    }
                }
            }
        }
        outcome
    }

    fn align(&self, file: &mut FileState<'_>) -> Alignment {
        let Self { map, cells, .. } = self;
        if map.has_times() {
            let mut starts_with_a_time = || leading_time(cells, 1, &mut file.spelling).is_some();
            if cells.len() == map.width + 1 && map.prefix == 1 && starts_with_a_time() {
                return Alignment::AfterTime(1, None);
            }
            let lacks_the_first = cells.len() + 1 == map.width
                && map.column(Content::Time).is_some_and(|time| time.cell == 0)
                && !cells.get(0).contains(':')
                && !starts_with_a_time();
            if lacks_the_first && file.clock.inherited().is_some() {
                return Alignment::WithoutTime;
            }
            return Alignment::Exact;
        }
        let extra = cells.len().saturating_sub(map.width);
        let count = match map.separator {
            Separator::Blanks if map.prefix > 0 => map.prefix,
            Separator::Blanks => extra,
            Separator::Byte(_) => extra.min(1),
        };
        let Some(stamp) = leading_time(cells, count, &mut file.spelling) else {
            return Alignment::Exact;
        };
        match file.clock.time(stamp, file.hints.zone) {
            Some(time) => Alignment::AfterTime(count, Some(time)),
            None => Alignment::Exact,
        }
    }

    fn tell_notes(&mut self, file: &mut FileState<'_>) {
        if let Some(given) = self.given.take() {
            let (named, cells) = (given.width, self.map.width);
            file.note(format!("--columns names {named} cells of {cells}, so its header was used"));
        }
        if !self.map.ignored.is_empty() {
            let ignored = std::mem::take(&mut self.map.ignored);
            file.note(format!("ignored columns: {}", ignored.join(", ")));
        }
        self.notes.drain(..).for_each(|note| file.note(note));
    }
}

impl Format for ColumnLog {
    fn tables(&self) -> Vec<Table> {
        let maps = self.given.iter().chain([&self.map]);
        maps.flat_map(|map| map.about.tables()).collect()
    }

    fn read(&mut self, line: TextLine<'_>, file: &mut FileState<'_>) -> Result<(), String> {
        self.cells.cut(line.text)?;
        if noise::is_total(line.text) || noise::is_decoration(line.text) {
            return Err(String::new());
        }
        if let Some(given) = self.given.take_if(|given| given.width == self.cells.len()) {
            self.map = given;
        }
        let observation = match self.observe(line, file) {
            Err(_) if line.unterminated => return Err(CUT_SHORT.to_owned()),
            observed => observed?,
        };
        self.last_cells.check(self.cells.last(), line, file)?;
        self.tell_notes(file);
        (file.out)(Parsed::Observation(observation));
        Ok(())
    }

    /// `echo "$(date), $(nvidia-smi …)"` puts the time of a whole block on its header.
    fn start(&mut self, header: TextLine<'_>, file: &mut FileState<'_>) {
        self.header_line = header.number;
        if self.map.prefix > 0 && self.cells.cut(header.text).is_ok() {
            file.clock.take_date_line(&self.cells.first(self.map.prefix), &mut file.spelling);
        }
    }

    fn judge(&mut self, line: TextLine<'_>) -> OtherLine {
        if self.cells.cut(line.text).is_err() || self.cells.have_numbers() {
            return OtherLine::Unexplained;
        }
        let is_aligned = self.cells.len() == self.map.width;
        let is_below_header = self.header_line > 0 && line.number == self.header_line + 1;
        if is_below_header && is_aligned {
            self.map.take_units(&self.cells);
            OtherLine::Harmless
        } else if is_below_header && line.text.contains('#') {
            OtherLine::Harmless
        } else if self.cells.look_like_a_header(self.map.width) {
            OtherLine::EndsTheFormat
        } else {
            OtherLine::Unexplained
        }
    }
}

/// The time in the first `count` cells. A bare number there is more likely a reading.
fn leading_time(cells: &LineCells, count: usize, spelling: &mut Spelling) -> Option<Stamp> {
    if count == 0 {
        return None;
    }
    match time::read(&cells.first(count), &mut spelling.date_order)? {
        Stamp::Number(_) => None,
        stamp => Some(stamp),
    }
}
