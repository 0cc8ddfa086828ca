//! Decides what each line is.

use super::layout::{Columns, Layout};
use super::noise;
use super::own::Latest;
use super::torn::{LastCells, Verdict};
use crate::model::file_name::Table;
use crate::model::filter::Filter;
use crate::model::fold::Wanted;
use crate::store::read::Options;
use crate::store::read::cell::number::is_numeric;
use crate::store::read::cell::{DecimalMark, Spelling};
use crate::store::read::foreign::{ForeignLayout, Sample, Sampler};
use crate::store::read::text::split::{Cuts, Separator};

/// What is known of a file before its first line.
pub struct Context<'a> {
    pub options: &'a Options,
    pub filter: &'a Filter,
    pub wanted: Wanted,
    pub spelling: Spelling,
    /// For rows that do not give theirs.
    pub host: String,
}

pub enum Record {
    /// It is in [`Parser::latest`].
    Row(Table),
    Sample(Box<Sample>),
}

pub struct Parser<'a> {
    pub context: Context<'a>,
    pub latest: Latest,
    /// The tables of every header so far.
    pub tables: Vec<Table>,
    /// What the reader of the report should know.
    pub notes: Vec<String>,
    /// The first line before any header that looked like a row, and why it was not read as one.
    pub headless: Option<(u64, String)>,
    pub header: Vec<u8>,
    layout: Option<Layout>,
    /// Told once the header proves to have rows.
    header_note: Option<String>,
    header_line: u64,
    sampler: Sampler,
    cuts: Cuts,
    open_quote: bool,
    last_cells: LastCells,
}

impl<'a> Parser<'a> {
    pub fn new(context: Context<'a>) -> Self {
        Self {
            sampler: Sampler::new(context.options.zone),
            context,
            latest: Latest::default(),
            tables: Vec::new(),
            notes: Vec::new(),
            headless: None,
            header: Vec::new(),
            layout: None,
            header_note: None,
            header_line: 0,
            cuts: Cuts::default(),
            open_quote: false,
            last_cells: LastCells::default(),
        }
    }

    pub fn knows_the_format(&self) -> bool {
        !self.tables.is_empty()
    }

    pub fn left_a_quote_open(&self) -> bool {
        self.open_quote
    }

    /// The line's record, nothing for a header or a title, or why it is damaged.
    #[inline]
    pub fn take(
        &mut self,
        line: &[u8],
        number: u64,
        unterminated: bool,
    ) -> Result<Option<Record>, String> {
        self.row(line, number, unterminated)
            .map(Some)
            .or_else(|flaw| self.other(line, number, flaw))
    }

    #[inline]
    fn row(&mut self, line: &[u8], number: u64, unterminated: bool) -> Result<Record, String> {
        let Self { layout, cuts, context, .. } = self;
        self.open_quote = false;
        let Some(layout) = layout else {
            return Err("it is under no header that gpulogd knows".to_owned());
        };
        self.open_quote = !cuts.find(line, layout.separator);
        if self.open_quote {
            return Err("a quote is not closed".to_owned());
        }
        let last = cuts.raw(line, cuts.len().saturating_sub(1));
        let verdict = if unterminated { self.last_cells.judge(last) } else { Verdict::Whole };
        let record = match &mut layout.columns {
            Columns::Own(own) if cuts.fits(line, own.least, layout.width) => own
                .read(line, cuts, &mut context.spelling, &mut self.latest)
                .map(|()| Record::Row(own.table)),
            Columns::Own(_) => {
                Err(format!("{} cells under a header of {}", cuts.len(), layout.width))
            }
            Columns::Foreign(_) if noise::is_total(line) || noise::is_decoration(line) => {
                Err(String::new())
            }
            Columns::Foreign(foreign) => self
                .sampler
                .read(foreign, line, number, cuts, &mut context.spelling)
                .map(Record::Sample),
        };
        match verdict {
            _ if unterminated && record.is_err() => return Err(CUT_SHORT.to_owned()),
            Verdict::Torn => return Err(CUT_SHORT.to_owned()),
            Verdict::Unsure => self.notes.push(format!(
                "line {number} has no line end, so its last number may be cut short"
            )),
            Verdict::Whole => {}
        }
        if record.is_ok() {
            self.last_cells.see(last);
            if let Some(note) = self
                .header_note
                .take()
                .filter(|note| !self.notes.contains(note) && self.notes.len() < MOST_NOTES)
            {
                self.notes.push(note);
            }
        }
        record
    }

    #[cold]
    fn other(&mut self, line: &[u8], number: u64, flaw: String) -> Result<Option<Record>, String> {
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
        Ok(None)
    }

    fn not_a_header(
        &mut self,
        line: &[u8],
        number: u64,
        flaw: String,
    ) -> Result<Option<Record>, String> {
        let foreign = match self.layout.as_ref().map(|layout| &layout.columns) {
            Some(Columns::Own(_)) => None,
            Some(Columns::Foreign(foreign)) => Some(Some(foreign)),
            None => Some(None),
        };
        let spelling = &mut self.context.spelling;
        if foreign.is_some_and(|layout| self.sampler.take_date_line(line, layout, spelling))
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
        if aligned && delimited && cells.iter().all(|cell| is_name(cell)) {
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
            Columns::Foreign(foreign) => listed("ignored columns", foreign.ignored()),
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

const CUT_SHORT: &str = "the last line is cut short";
const MOST_NOTES: usize = 4;
