//! One pass over a file: finds its headers, and tells rows from titles, dates and damage.

use std::borrow::Cow;

use anyhow::{Context, Result};
use encoding_rs::Encoding;

use super::cell::spelling::Spelling;
use super::columns::tally::{LeftOut, Tallies};
use super::format::{FileState, Format, OtherLine, ParsedSink, Recognition, Refusal};
use super::formats::{self, boxed, headless, unsupported, which_table};
use super::input::{Hints, ImportFile};
use super::text::TextLine;
use super::text::clock::LineClock;
use super::text::encoding::EncodingClues;
use super::text::header::HeaderCutter;
use super::text::noise;
use super::text::quotes::OpenQuote;
use crate::source::ColumnSet;
use crate::source::log_lines::Damage;
use model::rows::Table;

/// A file whose first lines hold no header is not a log.
const MOST_LINES_BEFORE_HEADER: u64 = 500;
/// One that the user named may be a job's output, with a long preamble.
const MOST_LINES_IF_NAMED: u64 = 10_000;

/// What the passes before have settled about a file's text.
#[derive(Clone, Debug)]
pub struct TextPlan {
    /// Whether the boxed tables are read, or all else. A job's output may have both, of the same GPUs.
    pub boxed: bool,
    pub encoding: &'static Encoding,
    pub spelling: Spelling,
    pub left_out: Vec<LeftOut>,
}

/// What a pass found, besides the rows.
pub struct Scan<'a> {
    pub file: FileState<'a>,
    /// Those of every header.
    pub tables: Vec<Table>,
    /// The last header.
    pub header: String,
    /// The first sign of a format that is not read.
    pub refusal: Option<Refusal>,
    /// The first line before any header that looked like a row, and why it was not read as one.
    pub headless: Option<(u64, String)>,
    pub clues: EncodingClues,
    pub damage: Damage,
    /// How many were looked at.
    pub lines: u64,
    /// Whether a line was too long, before any header.
    pub gave_up: bool,
    /// Whether a boxed table was passed over.
    pub has_boxed_table: bool,
    reads_boxed: bool,
    cutter: HeaderCutter,
    format: Option<Box<dyn Format>>,
    under_unknown_table: bool,
}

#[derive(PartialEq)]
enum LineKind {
    Row,
    Other,
}

impl<'a> Scan<'a> {
    pub fn run(
        input: &'a ImportFile<'a>,
        hints: &'a Hints,
        plan: &TextPlan,
        wanted: ColumnSet,
        out: &mut ParsedSink<'_>,
    ) -> Result<Self> {
        let mut scan = Self::new(input, hints, plan, wanted);
        let mut lines = (input.open)()?;
        let mut open_quote = OpenQuote::default();
        let most_lines = if input.named { MOST_LINES_IF_NAMED } else { MOST_LINES_BEFORE_HEADER };
        while lines.advance().with_context(|| format!("cannot read {}", input.path.display()))? {
            scan.clues.add(lines.line());
            let (text, _) = plan.encoding.decode_without_bom_handling(lines.line());
            let (number, unterminated) = (lines.number, lines.unterminated);
            let line = TextLine { text: &text, number, unterminated };
            if open_quote.may_end_in(line.text) {
                scan.join(&mut open_quote, line, out);
                continue;
            }
            match scan.take(line, out) {
                Ok(LineKind::Row) => open_quote.give_up(&mut scan.damage),
                Ok(LineKind::Other) => {}
                Err(_) if open_quote.takes(line.text) => scan.join(&mut open_quote, line, out),
                Err(flaw) => scan.damage.add(number, flaw),
            }
            lines.impatient = scan.tables.is_empty();
            if lines.impatient && number >= most_lines && !scan.may_be_joined() && !plan.boxed {
                break;
            }
        }
        scan.end_format(out);
        open_quote.give_up(&mut scan.damage);
        scan.lines = lines.number;
        scan.gave_up = lines.gave_up;
        scan.damage.merge(lines.damage);
        Ok(scan)
    }

    fn new(
        input: &'a ImportFile<'a>,
        hints: &'a Hints,
        plan: &TextPlan,
        wanted: ColumnSet,
    ) -> Self {
        let file = FileState {
            input,
            hints,
            wanted,
            spelling: plan.spelling.clone(),
            clock: LineClock::new(hints.zone),
            tallies: Tallies::new(plan.left_out.clone()),
            texts: Default::default(),
            notes: Vec::new(),
        };
        Self {
            file,
            tables: Vec::new(),
            header: String::new(),
            refusal: None,
            headless: None,
            clues: EncodingClues::default(),
            damage: Damage::default(),
            lines: 0,
            gave_up: false,
            has_boxed_table: false,
            reads_boxed: plan.boxed,
            cutter: HeaderCutter::default(),
            format: None,
            under_unknown_table: false,
        }
    }

    pub fn is_empty(&self) -> bool {
        self.lines <= 1 && self.damage.count == 0
    }

    /// `cat *.csv` may put a later release's table before the known ones.
    fn may_be_joined(&self) -> bool {
        self.refusal == Some(Refusal::UnknownTable)
            && which_table::unknown_in_name(self.file.input.path).is_none()
    }

    /// Takes a line as part of a cell with a line break, as a spreadsheet may save one.
    fn join(&mut self, open_quote: &mut OpenQuote, line: TextLine<'_>, out: &mut ParsedSink<'_>) {
        let Some(text) = open_quote.push(line.text, line.number, &mut self.damage) else { return };
        if self.take(TextLine { text, ..line }, out) == Ok(LineKind::Row) {
            *open_quote = OpenQuote::default();
        } else {
            open_quote.give_up(&mut self.damage);
        }
    }

    /// Tries the line as a row, then again after each repair, and last as anything else.
    fn take(&mut self, line: TextLine<'_>, out: &mut ParsedSink<'_>) -> Result<LineKind, String> {
        let mut text = Cow::Borrowed(line.text);
        loop {
            let attempt = TextLine { text: &text, ..line };
            let flaw = match self.take_row(attempt, out) {
                Ok(kind) => return Ok(kind),
                Err(flaw) => flaw,
            };
            match noise::tidy(&text).or_else(|| noise::part_time(&text)) {
                Some(repaired) => text = Cow::Owned(repaired),
                None => return self.take_other_line(attempt, flaw, out),
            }
        }
    }

    fn take_row(
        &mut self,
        line: TextLine<'_>,
        out: &mut ParsedSink<'_>,
    ) -> Result<LineKind, String> {
        if let Some(format) = &mut self.format {
            format.read(line, &mut self.file, out)?;
            return Ok(LineKind::Row);
        }
        if self.under_unknown_table && noise::starts_with_a_digit(line.text) {
            return Ok(LineKind::Other);
        }
        Err("it is under no header that gpulogd knows".to_owned())
    }

    /// `flaw` is why the line is no row, and is returned if it is nothing else either.
    fn take_other_line(
        &mut self,
        line: TextLine<'_>,
        flaw: String,
        out: &mut ParsedSink<'_>,
    ) -> Result<LineKind, String> {
        if self.format.as_ref().is_some_and(|format| format.claims(line)) {
            return Err(flaw);
        }
        if !self.reads_boxed {
            self.has_boxed_table = self.has_boxed_table || boxed::starts_a_table(line.text);
            if self.has_boxed_table && boxed::is_in_a_box(line.text) {
                return Ok(LineKind::Other);
            }
        }
        if self.take_header(line, out) {
            return Ok(LineKind::Other);
        }
        if self.take_date(line) {
            return Ok(LineKind::Other);
        }
        match self.format.as_mut().map(|format| format.judge(line)) {
            Some(OtherLine::Harmless) => return Ok(LineKind::Other),
            Some(OtherLine::EndsTheFormat) => self.end_format(out),
            Some(OtherLine::Unexplained) | None => {}
        }
        if self.under_unknown_table || noise::is_decoration(line.text) || noise::is_total(line.text)
        {
            return Ok(LineKind::Other);
        }
        match (self.tables.is_empty(), self.reads_boxed) {
            (true, true) => Ok(LineKind::Other),
            (true, false) => self.take_before_any_header(line, out),
            (false, _) => Err(flaw),
        }
    }

    fn take_header(&mut self, line: TextLine<'_>, out: &mut ParsedSink<'_>) -> bool {
        if self.format.is_none() || line.text != self.header {
            let recognition = if self.reads_boxed {
                boxed::recognise(line.text)
            } else {
                formats::recognise(line.text, &mut self.cutter, &mut self.file)
            };
            match recognition {
                Recognition::No => return false,
                Recognition::Yes(format) => self.adopt(format, out),
                Recognition::Refused(Refusal::UnknownTable) => {
                    self.end_format(out);
                    self.under_unknown_table = true;
                    self.refusal = Some(Refusal::UnknownTable);
                    return true;
                }
                // It may be a stray line in a log that can be read.
                Recognition::Refused(refusal) => {
                    self.refusal.get_or_insert(refusal);
                    return false;
                }
            }
            line.text.clone_into(&mut self.header);
        }
        self.file.clock.start_block();
        if let Some(format) = &mut self.format {
            format.start(line, &mut self.file, out);
        }
        true
    }

    fn take_date(&mut self, line: TextLine<'_>) -> bool {
        // At the very end, a bare time is what is left of a torn row.
        let may_be_torn = line.unterminated && !noise::has_words(line.text);
        !may_be_torn && self.file.clock.take_date_line(line.text, &mut self.file.spelling)
    }

    /// A title, or the first row of a file that `--columns` describes.
    fn take_before_any_header(
        &mut self,
        line: TextLine<'_>,
        out: &mut ParsedSink<'_>,
    ) -> Result<LineKind, String> {
        if self.refusal.is_none() {
            self.refusal = unsupported::refusal_of_text(line.text);
        }
        let Some(cells) = noise::cells_of_data(line.text, &mut self.cutter) else {
            return Ok(LineKind::Other);
        };
        match headless::read_first_row(line, cells, &mut self.file, out) {
            Ok(format) => {
                self.adopt(format, out);
                Ok(LineKind::Row)
            }
            Err(flaw) => {
                self.headless.get_or_insert_with(|| (line.number, flaw.clone()));
                Err(flaw)
            }
        }
    }

    fn adopt(&mut self, format: Box<dyn Format>, out: &mut ParsedSink<'_>) {
        self.end_format(out);
        self.tables.extend(format.tables());
        self.tables.sort();
        self.tables.dedup();
        self.format = Some(format);
        self.under_unknown_table = false;
    }

    fn end_format(&mut self, out: &mut ParsedSink<'_>) {
        if let Some(mut format) = self.format.take() {
            format.finish(out);
        }
    }
}
