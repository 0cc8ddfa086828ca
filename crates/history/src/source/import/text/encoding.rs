//! Which encoding a file without a byte-order mark has.

use chardetng::{EncodingDetector, Iso2022JpDetection, Utf8Detection};
use encoding_rs::{Encoding, UTF_8};

/// The detector is slow, and this much text is ample.
const MOST_BYTES: usize = 64 << 10;

/// Of the lines that are not ASCII.
#[derive(Default)]
pub struct EncodingClues {
    utf8_lines: u64,
    other_lines: u64,
    other_text: Vec<u8>,
}

impl EncodingClues {
    pub fn add(&mut self, line: &[u8]) {
        if str::from_utf8(line).is_ok() {
            self.utf8_lines += u64::from(!line.is_ascii());
            return;
        }
        self.other_lines += 1;
        if self.other_text.len() < MOST_BYTES {
            self.other_text.extend_from_slice(line);
            self.other_text.push(b'\n');
        }
    }

    pub fn guess(&self) -> &'static Encoding {
        // A row that was torn inside a letter must not garble the names in the others.
        if self.other_lines <= self.utf8_lines {
            return UTF_8;
        }
        let mut detector = EncodingDetector::new(Iso2022JpDetection::Deny);
        detector.feed(&self.other_text, true);
        // A log has few such letters to go by, and a Western domain leans to Windows-1252.
        detector.guess(Some(b"fr"), Utf8Detection::Deny)
    }
}
