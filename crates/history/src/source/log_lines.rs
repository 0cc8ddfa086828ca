//! Cuts text into lines in bounded memory, passing over what a crash leaves behind.

use std::fmt;
use std::io::{self, ErrorKind, Read};
use std::ops::Range;

use memchr::{memchr, memchr2, memrchr};

/// The damage of a last line that was torn.
pub const CUT_SHORT: &str = "the last line is cut short";

const LONGEST_LINE: usize = 1 << 20;
/// Small enough to stay in the core's cache, and large beside gzip's window, which each read copies.
const BUFFER: usize = 128 << 10;

pub struct LogLines<'a> {
    text: Box<dyn Read + 'a>,
    buffer: Vec<u8>,
    unread: Range<usize>,
    line: Range<usize>,
    /// LF, or CR in a file that has nothing else. `None` until the first line has ended.
    terminator: Option<u8>,
    at_end: bool,
    /// The current line's, from 1.
    pub number: u64,
    /// Whether the current line is the last and has no line end.
    pub unterminated: bool,
    /// Whether a line that is too long ends the file, rather than being read to its end.
    pub impatient: bool,
    pub gave_up: bool,
    pub damage: Damage,
}

impl<'a> LogLines<'a> {
    pub fn new(text: Box<dyn Read + 'a>) -> Self {
        Self {
            text,
            buffer: vec![0; BUFFER],
            unread: 0..0,
            line: 0..0,
            terminator: None,
            at_end: false,
            number: 0,
            unterminated: false,
            impatient: true,
            gave_up: false,
            damage: Damage::default(),
        }
    }

    #[inline]
    pub fn line(&self) -> &[u8] {
        &self.buffer[self.line.clone()]
    }

    /// What has been read ahead. It may end anywhere.
    #[inline]
    pub fn ahead(&self) -> &[u8] {
        &self.buffer[self.unread.clone()]
    }

    /// Moves to the next line if it is the first `length` bytes ahead, which must have no NUL or LF.
    #[inline]
    pub fn advance_by(&mut self, length: usize) -> bool {
        let line_end = match self.ahead().split_at(length) {
            _ if self.terminator != Some(b'\n') => return false,
            ([.., b' '..=u8::MAX], [b'\n', ..]) => 1,
            ([.., b' '..=u8::MAX], [b'\r', b'\n', ..]) => 2,
            _ => return false,
        };
        self.line = self.unread.start..self.unread.start + length;
        self.unread.start += length + line_end;
        self.number += 1;
        true
    }

    /// Moves to the next line that is not empty. False at the end.
    #[inline]
    pub fn advance(&mut self) -> io::Result<bool> {
        // Nearly every line is whole in the buffer, and has nothing to trim.
        if memchr2(b'\n', 0, self.ahead()).is_some_and(|length| self.advance_by(length)) {
            return Ok(true);
        }
        self.advance_with_care()
    }

    fn advance_with_care(&mut self) -> io::Result<bool> {
        while self.next_line()? {
            while self.line().last().is_some_and(|byte| matches!(byte, b'\r' | 0x1a)) {
                self.line.end -= 1;
            }
            if !self.line.is_empty() {
                return Ok(true);
            }
        }
        Ok(false)
    }

    fn next_line(&mut self) -> io::Result<bool> {
        self.number += 1;
        let (mut holed, mut too_long, mut searched) = (false, false, 0);
        loop {
            let unread = &self.buffer[self.unread.clone()];
            let terminator = self.terminator.or_else(|| terminator_of(unread, self.at_end));
            self.terminator = terminator;
            let stop = memchr2(terminator.unwrap_or(b'\n'), 0, &unread[searched..]);
            match stop.map(|stop| searched + stop) {
                // What comes before a run of NULs is torn, and what follows may be a whole row.
                Some(stop) if unread[stop] == 0 => {
                    let end = memchr(terminator.unwrap_or(b'\n'), unread).unwrap_or(unread.len());
                    self.unread.start += memrchr(0, &unread[..end]).unwrap_or(stop) + 1;
                    if !holed && !too_long {
                        self.damage.add(self.number, "a run of NUL bytes");
                        self.damage.holes += 1;
                    }
                    (holed, too_long, searched) = (true, false, 0);
                }
                Some(stop) => {
                    let start = self.unread.start;
                    self.line = start..if too_long { start } else { start + stop };
                    self.unread.start += stop + 1;
                    return Ok(true);
                }
                None if self.at_end => return Ok(self.last_line(too_long)),
                None => {
                    searched = unread.len();
                    if searched > LONGEST_LINE || too_long {
                        if !too_long {
                            self.damage.add(self.number, "a line over 1 MiB");
                        }
                        (self.unread, too_long, searched) = (0..0, true, 0);
                        if self.impatient {
                            (self.at_end, self.gave_up) = (true, true);
                            continue;
                        }
                    }
                    if terminator.is_none() {
                        searched = 0;
                    }
                    self.refill()?;
                }
            }
        }
    }

    fn last_line(&mut self, too_long: bool) -> bool {
        self.line = std::mem::take(&mut self.unread);
        self.unterminated = true;
        !self.line.is_empty() && !too_long && self.damage.cut_short.is_none()
    }

    fn refill(&mut self) -> io::Result<()> {
        if self.unread.start > 0 {
            self.buffer.copy_within(self.unread.clone(), 0);
            self.unread = 0..self.unread.len();
        }
        if self.unread.end == self.buffer.len() {
            self.buffer.resize((self.buffer.len() * 2).min(LONGEST_LINE + 1), 0);
        }
        match self.text.read(&mut self.buffer[self.unread.end..]) {
            Ok(0) => self.at_end = true,
            Ok(count) => self.unread.end += count,
            Err(error) if error.kind() == ErrorKind::Interrupted => {}
            Err(error) if error.raw_os_error().is_some() => return Err(error),
            Err(error) => {
                let cause = match error.kind() {
                    ErrorKind::UnexpectedEof => "the gzip file is truncated, and the rest is lost",
                    _ => "the gzip file is corrupt: the rest is lost, and rows before may be wrong",
                };
                self.damage.add(self.number, cause);
                self.damage.cut_short = Some(cause.to_owned());
                self.at_end = true;
            }
        }
        Ok(())
    }
}

fn terminator_of(text: &[u8], at_end: bool) -> Option<u8> {
    let has_seen_enough = at_end || text.len() >= BUFFER;
    if memchr(b'\n', text).is_some() {
        Some(b'\n')
    } else if has_seen_enough && memchr(b'\r', text).is_some() {
        Some(b'\r')
    } else {
        None
    }
}

/// The lines of one file that gave no row.
#[derive(Clone, Debug, Default)]
pub struct Damage {
    pub count: u64,
    /// Those of them that had NUL bytes.
    pub holes: u64,
    first: Option<(u64, String)>,
    /// Why the rest of the file could not be unpacked.
    pub cut_short: Option<String>,
}

impl Damage {
    pub fn add(&mut self, line: u64, reason: impl fmt::Display) {
        self.count += 1;
        if self.first.as_ref().is_none_or(|(first, _)| line < *first) {
            self.first = Some((line, reason.to_string()));
        }
    }

    /// With its lines counted from the start of a file that has so many before them.
    pub fn after(self, lines: u64) -> Self {
        Self { first: self.first.map(|(line, reason)| (lines + line, reason)), ..self }
    }

    pub fn merge(&mut self, other: Self) {
        self.count += other.count;
        self.holes += other.holes;
        self.first = self.first.take().into_iter().chain(other.first).min();
        self.cut_short = self.cut_short.take().or(other.cut_short);
    }

    pub fn message(&self) -> Option<String> {
        let (line, reason) = self.first.as_ref()?;
        let skipped = match self.count {
            1 => format!("skipped 1 damaged row, at line {line} ({reason})"),
            count => format!("skipped {count} damaged rows, the first at line {line} ({reason})"),
        };
        Some(match &self.cut_short {
            Some(cause) if cause != reason => format!("{skipped}; {cause}"),
            _ => skipped,
        })
    }
}
