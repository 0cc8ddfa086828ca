//! The lines that are not rows under the current header.

use super::{Parser, Record};
use crate::store::read::cell::DecimalMark;
use crate::store::read::cell::number::is_numeric;
use crate::store::read::foreign::ForeignLayout;
use crate::store::read::parse::layout::{Columns, Layout};
use crate::store::read::parse::noise;
use crate::store::read::parse::torn::LastCells;
use crate::store::read::text::split::Separator;

impl Parser<'_> {
    #[cold]
    pub(super) fn other(
        &mut self,
        line: &[u8],
        number: u64,
        flaw: String,
    ) -> Result<Option<Record>, String> {
        let repeated = self.layout.is_some() && line == self.header;
        let recognised = || Layout::recognise(line, &self.context.options.columns);
        if let Some(layout) = if repeated { None } else { recognised() } {
            line.clone_into(&mut self.header);
            self.adopt(layout);
        } else if !repeated {
            return self.not_a_header(line, number, flaw);
        }
        self.header_line = number;
        self.sampler.start_block();
        self.take_time_before_header(line);
        Ok(None)
    }

    /// `echo "$(date), $(nvidia-smi …)"` puts the time of a whole block on its header.
    fn take_time_before_header(&mut self, line: &[u8]) {
        let Some(Layout { columns: Columns::Foreign(foreign), separator, .. }) = &self.layout
        else {
            return;
        };
        self.cuts.find(line, *separator);
        let time = self.cuts.texts(line).take(foreign.prefix).collect::<Vec<_>>().join(" ");
        self.sampler.take_date_line(time.as_bytes(), false, &mut self.context.spelling);
    }

    fn not_a_header(
        &mut self,
        line: &[u8],
        number: u64,
        flaw: String,
    ) -> Result<Option<Record>, String> {
        let spelling = &mut self.context.spelling;
        let is_date = match self.layout.as_ref().map(|layout| &layout.columns) {
            Some(Columns::Own(_)) => false,
            Some(Columns::Foreign(foreign)) => {
                self.sampler.take_date_line(line, foreign.has_times(), spelling)
            }
            None => self.sampler.take_date_line(line, false, spelling),
        };
        if is_date
            || self.take_words(line, number)
            || noise::is_decoration(line)
            || noise::is_total(line)
        {
            return Ok(None);
        }
        if self.knows_the_format() {
            return Err(flaw);
        }
        let Some(cells) = noise::cells_of_data(line) else { return Ok(None) };
        let read = self.by_given_columns(line, number, cells);
        if let (Err(flaw), None) = (&read, &self.headless) {
            self.headless = Some((number, flaw.clone()));
        }
        read.map(Some)
    }

    /// Takes a line that has a word in each column: the units below a header. Further down it is a
    /// header that we cannot read, and its rows must not pass for the old one's.
    fn take_words(&mut self, line: &[u8], number: u64) -> bool {
        let Some(layout) = &mut self.layout else { return false };
        let cells: Vec<_> = self.cuts.texts(line).collect();
        if cells.iter().any(|cell| is_numeric(cell)) {
            return false;
        }
        let aligned = cells.len() == layout.width;
        if number == self.header_line + 1 && (aligned || line.contains(&b'#')) {
            if let Columns::Foreign(foreign) = &mut layout.columns {
                foreign.take_units(&cells);
            }
            return true;
        }
        let is_name = |cell: &str| cell.starts_with(char::is_alphabetic);
        let delimited = layout.separator != Separator::Blanks && cells.len() > 1;
        // A job's own output, such as "epoch 1, loss=0.4", may share the file.
        let figures = cells.iter().filter_map(|cell| cell.trim().rsplit([' ', '=', ':']).next());
        let is_output = figures.filter(|word| is_numeric(word)).count() * 2 >= cells.len();
        if aligned && delimited && !is_output && cells.iter().all(|cell| is_name(cell)) {
            self.layout = None;
        }
        false
    }

    /// Reads the first row of a file that has no header, with whichever separator fits `--columns`.
    fn by_given_columns(
        &mut self,
        line: &[u8],
        number: u64,
        cells: usize,
    ) -> Result<Record, String> {
        let names = &self.context.options.columns;
        let mut flaw = match names.len() {
            0 => return Err("a row before any header".to_owned()),
            count => format!("{cells} cells, where --columns names {count}"),
        };
        for separator in Separator::ALL {
            let columns = Columns::Foreign(ForeignLayout::of_given(names, separator));
            self.layout = Some(Layout { separator, columns, width: names.len() });
            match self.row(line, number, false) {
                Ok(record) => {
                    let layout = self.layout.take();
                    layout.into_iter().for_each(|layout| self.adopt(layout));
                    return Ok(record);
                }
                Err(reason) if self.cuts.len() == names.len() => flaw = reason,
                Err(_) => {}
            }
        }
        self.layout = None;
        Err(flaw)
    }

    fn adopt(&mut self, mut layout: Layout) {
        let listed = |what: &str, names: Vec<&str>| {
            (!names.is_empty()).then(|| format!("{what}: {}", names.join(", ")))
        };
        self.header_note = match &mut layout.columns {
            Columns::Own(own) => {
                listed("missing columns", own.bind(&self.context, &mut self.latest))
            }
            Columns::Foreign(foreign) => {
                if self.context.ignores_indexes {
                    foreign.ignore_indexes();
                }
                listed("ignored columns", foreign.ignored())
            }
        };
        if matches!(layout.separator, Separator::Byte(b',') | Separator::Blanks) {
            self.context.spelling.decimal_mark.fallback.get_or_insert(DecimalMark::Point);
        }
        self.tables.extend(layout.tables());
        self.tables.sort();
        self.tables.dedup();
        self.last_cells = LastCells::default();
        self.layout = Some(layout);
    }
}
