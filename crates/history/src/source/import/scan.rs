//! One pass over a file: finds its headers, and tells rows from titles, dates and damage.

use std::borrow::Cow;

use anyhow::{Context, Result};
use encoding_rs::Encoding;

use super::Hints;
use super::cell::spelling::Spelling;
use super::columns::tally::{LeftOut, Tallies};
use super::format::{FileState, Format, OtherLine, ParsedSink, Recognition, Refusal};
use super::formats::{self, boxed, headless, unsupported, which_table};
use super::text::TextLine;
use super::text::clock::LineClock;
use super::text::encoding::EncodingClues;
use super::text::header::HeaderCutter;
use super::text::noise;
use super::text::quotes::OpenQuote;
use crate::source::log_lines::{Damage, LogLines};
use crate::source::{ColumnSet, LogFile};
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
#[derive(Default)]
pub struct Scanned {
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
    // These three are the [`FileState`]'s at the end.
    pub spelling: Spelling,
    pub tallies: Tallies,
    pub notes: Vec<String>,
}

impl Scanned {
    pub fn is_empty(&self) -> bool {
        self.lines <= 1 && self.damage.count == 0
    }
}

struct Scan<'a> {
    file: FileState<'a>,
    found: Scanned,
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

/// Gives `out` each row and observation in the `lines` of `input`.
pub fn scan<'a>(
    input: &'a LogFile,
    mut lines: LogLines<'_>,
    hints: &'a Hints,
    plan: &TextPlan,
    wanted: ColumnSet,
    out: &'a mut ParsedSink<'a>,
) -> Result<Scanned> {
    let mut scan = Scan {
        file: FileState {
            input,
            hints,
            wanted,
            out,
            spelling: plan.spelling.clone(),
            clock: LineClock::new(hints.zone),
            tallies: Tallies::new(plan.left_out.clone()),
            texts: Default::default(),
            notes: Vec::new(),
        },
        found: Scanned::default(),
        reads_boxed: plan.boxed,
        cutter: HeaderCutter::default(),
        format: None,
        under_unknown_table: false,
    };
    let mut open_quote = OpenQuote::default();
    let most_lines = if input.named { MOST_LINES_IF_NAMED } else { MOST_LINES_BEFORE_HEADER };
    while lines.advance().with_context(|| format!("cannot read {}", input.path.display()))? {
        scan.found.clues.add(lines.line());
        let (text, _) = plan.encoding.decode_without_bom_handling(lines.line());
        let (number, unterminated) = (lines.number, lines.unterminated);
        let line = TextLine { text: &text, number, unterminated };
        if open_quote.may_end_in(line.text) {
            scan.join(&mut open_quote, line);
            continue;
        }
        match scan.take(line) {
            Ok(LineKind::Row) => open_quote.give_up(&mut scan.found.damage),
            Ok(LineKind::Other) => {}
            Err(_) if open_quote.takes(line.text) => scan.join(&mut open_quote, line),
            Err(flaw) => scan.found.damage.add(number, flaw),
        }
        lines.impatient = scan.found.tables.is_empty();
        if lines.impatient && number >= most_lines && !scan.may_be_joined() && !plan.boxed {
            break;
        }
    }
    scan.end_format();
    let Scan { file: FileState { spelling, tallies, notes, .. }, mut found, .. } = scan;
    open_quote.give_up(&mut found.damage);
    found.damage.merge(lines.damage);
    Ok(Scanned { lines: lines.number, gave_up: lines.gave_up, spelling, tallies, notes, ..found })
}

impl Scan<'_> {
    /// `cat *.csv` may put a later release's table before the known ones.
    fn may_be_joined(&self) -> bool {
        self.found.refusal == Some(Refusal::UnknownTable)
            && which_table::unknown_in_name(&self.file.input.path).is_none()
    }

    /// Takes a line as part of a cell with a line break, as a spreadsheet may save one.
    fn join(&mut self, open_quote: &mut OpenQuote, line: TextLine<'_>) {
        let Some(text) = open_quote.push(line.text, line.number, &mut self.found.damage) else {
            return;
        };
        if self.take(TextLine { text, ..line }) == Ok(LineKind::Row) {
            *open_quote = OpenQuote::default();
        } else {
            open_quote.give_up(&mut self.found.damage);
        }
    }

    /// Tries the line as a row, then again after each repair, and last as anything else.
    fn take(&mut self, line: TextLine<'_>) -> Result<LineKind, String> {
        let mut text = Cow::Borrowed(line.text);
        loop {
            let attempt = TextLine { text: &text, ..line };
            let flaw = match self.take_row(attempt) {
                Ok(kind) => return Ok(kind),
                Err(flaw) => flaw,
            };
            match noise::tidy(&text).or_else(|| noise::part_time(&text)) {
                Some(repaired) => text = Cow::Owned(repaired),
                None => return self.take_other_line(attempt, flaw),
            }
        }
    }

    fn take_row(&mut self, line: TextLine<'_>) -> Result<LineKind, String> {
        if let Some(format) = &mut self.format {
            format.read(line, &mut self.file)?;
            return Ok(LineKind::Row);
        }
        if self.under_unknown_table && noise::starts_with_a_digit(line.text) {
            return Ok(LineKind::Other);
        }
        Err("it is under no header that gpulogd knows".to_owned())
    }

    /// `flaw` is why the line is no row, and is returned if it is nothing else either.
    fn take_other_line(&mut self, line: TextLine<'_>, flaw: String) -> Result<LineKind, String> {
        if self.format.as_ref().is_some_and(|format| format.claims(line)) {
            return Err(flaw);
        }
        if !self.reads_boxed {
            let has_table = &mut self.found.has_boxed_table;
            *has_table = *has_table || boxed::starts_a_table(line.text);
            if *has_table && boxed::is_in_a_box(line.text) {
                return Ok(LineKind::Other);
            }
        }
        if self.take_header(line) || self.take_date(line) {
            return Ok(LineKind::Other);
        }
        match self.format.as_mut().map(|format| format.judge(line)) {
            Some(OtherLine::Harmless) => return Ok(LineKind::Other),
            Some(OtherLine::EndsTheFormat) => self.end_format(),
            Some(OtherLine::Unexplained) | None => {}
        }
        if self.under_unknown_table || noise::is_decoration(line.text) || noise::is_total(line.text)
        {
            return Ok(LineKind::Other);
        }
        match (self.found.tables.is_empty(), self.reads_boxed) {
            (true, true) => Ok(LineKind::Other),
            (true, false) => self.take_before_any_header(line),
            (false, _) => Err(flaw),
        }
    }

    fn take_header(&mut self, line: TextLine<'_>) -> bool {
        if self.format.is_none() || line.text != self.found.header {
            let recognition = if self.reads_boxed {
                boxed::recognise(line.text)
            } else {
                formats::recognise(line.text, &mut self.cutter, &mut self.file)
            };
            match recognition {
                Recognition::No => return false,
                Recognition::Yes(format) => self.adopt(format),
                Recognition::Refused(Refusal::UnknownTable) => {
                    self.end_format();
                    self.under_unknown_table = true;
                    self.found.refusal = Some(Refusal::UnknownTable);
                    return true;
                }
                // It may be a stray line in a log that can be read.
                Recognition::Refused(refusal) => {
                    self.found.refusal.get_or_insert(refusal);
                    return false;
                }
            }
            line.text.clone_into(&mut self.found.header);
        }
        self.file.clock.start_block();
        if let Some(format) = &mut self.format {
            format.start(line, &mut self.file);
        }
        true
    }

    fn take_date(&mut self, line: TextLine<'_>) -> bool {
        // At the very end, a bare time is what is left of a torn row.
        let may_be_torn = line.unterminated && !noise::has_words(line.text);
        !may_be_torn && self.file.clock.take_date_line(line.text, &mut self.file.spelling)
    }

    /// A title, or the first row of a file that `--columns` describes.
    fn take_before_any_header(&mut self, line: TextLine<'_>) -> Result<LineKind, String> {
        if self.found.refusal.is_none() {
            self.found.refusal = unsupported::refusal_of_text(line.text);
        }
        let Some(cells) = noise::cells_of_data(line.text, &mut self.cutter) else {
            return Ok(LineKind::Other);
        };
        match headless::read_first_row(line, cells, &mut self.file) {
            Ok(format) => {
                self.adopt(format);
                Ok(LineKind::Row)
            }
            Err(flaw) => {
                self.found.headless.get_or_insert_with(|| (line.number, flaw.clone()));
                Err(flaw)
            }
        }
    }

    fn adopt(&mut self, format: Box<dyn Format>) {
        self.end_format();
        self.found.tables.extend(format.tables());
        self.found.tables.sort();
        self.found.tables.dedup();
        self.format = Some(format);
        self.under_unknown_table = false;
    }

    fn end_format(&mut self) {
        if let Some(mut format) = self.format.take() {
            format.finish(&mut self.file);
        }
    }
}
