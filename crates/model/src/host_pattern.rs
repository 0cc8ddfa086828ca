//! A value of `--host`: a name, `node-0*` or Slurm's `node-[01-07,12]`.

use std::fmt;
use std::str::FromStr;

/// More digits than this are not a host's number.
const MOST_DIGITS: usize = 18;

#[derive(Clone, Debug, PartialEq)]
pub struct HostPattern {
    text: String,
    parts: Vec<Part>,
}

#[derive(Clone, Debug, PartialEq)]
enum Part {
    Literal(String),
    /// `*`
    AnyText,
    /// `?`
    AnyCharacter,
    Number(Vec<NumberRange>),
}

#[derive(Clone, Debug, PartialEq)]
struct NumberRange {
    first: u64,
    last: u64,
    /// Shorter numbers are padded with zeros to as many digits as the first was written with.
    width: usize,
}

impl HostPattern {
    /// This name alone, even if it has a `*` or a bracket.
    pub fn exactly(host: &str) -> Self {
        Self { text: host.to_owned(), parts: Vec::new() }
    }

    /// Cuts at the commas that are outside brackets.
    pub fn parse_list(list: &str) -> Result<Vec<Self>, String> {
        let mut is_in_brackets = false;
        let separates = |c| {
            match c {
                '[' => is_in_brackets = true,
                ']' => is_in_brackets = false,
                _ => {}
            }
            c == ',' && !is_in_brackets
        };
        list.split(separates).map(|pattern| pattern.trim().parse()).collect()
    }

    /// Whatever the case of its letters.
    #[inline]
    pub fn matches(&self, host: &str) -> bool {
        if self.text.eq_ignore_ascii_case(host) {
            return true;
        }
        if matches!(self.parts[..], [] | [Part::Literal(_)]) {
            return false;
        }
        // Every place in the name at which the parts so far can end.
        let mut ends = vec![0];
        for part in &self.parts {
            ends = part.ends(host.as_bytes(), &ends);
        }
        ends.contains(&host.len())
    }
}

impl Part {
    fn ends(&self, host: &[u8], starts: &[usize]) -> Vec<usize> {
        let is_end = |&end: &usize| {
            let mut earlier = starts.iter().filter(|&&start| start <= end);
            earlier.any(|&start| self.is(&host[start..end]))
        };
        (0..=host.len()).filter(is_end).collect()
    }

    fn is(&self, text: &[u8]) -> bool {
        match self {
            Self::Literal(literal) => literal.as_bytes().eq_ignore_ascii_case(text),
            Self::AnyText => true,
            Self::AnyCharacter => text.len() == 1,
            Self::Number(ranges) => ranges.iter().any(|range| range.has(text)),
        }
    }
}

impl NumberRange {
    fn parse(text: &str) -> Option<Self> {
        let (first, last) = text.split_once('-').unwrap_or((text, text));
        let (first, last) = (first.trim().as_bytes(), last.trim().as_bytes());
        let range = Self { first: number(first)?, last: number(last)?, width: first.len() };
        if range.first <= range.last { Some(range) } else { None }
    }

    fn has(&self, digits: &[u8]) -> bool {
        let is_padded_alike =
            digits.len() == self.width || digits.len() > self.width && digits[0] != b'0';
        is_padded_alike && number(digits).is_some_and(|n| (self.first..=self.last).contains(&n))
    }
}

fn number(digits: &[u8]) -> Option<u64> {
    if digits.len() > MOST_DIGITS || !digits.iter().all(u8::is_ascii_digit) {
        return None;
    }
    str::from_utf8(digits).ok()?.parse().ok()
}

impl FromStr for HostPattern {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let expected = || "expected rising numbers in brackets, as in node-[01-07,12]".to_owned();
        let (mut parts, mut rest) = (Vec::new(), text);
        while let Some(at) = rest.find(['*', '?', '[']) {
            parts.push(Part::Literal(rest[..at].to_owned()));
            let mark = rest.as_bytes()[at];
            rest = &rest[at + 1..];
            parts.push(match mark {
                b'*' => Part::AnyText,
                b'?' => Part::AnyCharacter,
                _ => {
                    let (ranges, after) = rest.split_once(']').ok_or_else(expected)?;
                    rest = after;
                    let ranges: Option<_> = ranges.split(',').map(NumberRange::parse).collect();
                    Part::Number(ranges.ok_or_else(expected)?)
                }
            });
        }
        if !rest.is_empty() {
            parts.push(Part::Literal(rest.to_owned()));
        }
        Ok(Self { text: text.to_owned(), parts })
    }
}

impl fmt::Display for HostPattern {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pattern_matches_whole_names_and_their_padding() {
        for (pattern, matched, unmatched) in [
            ("node-0*", "node-0 NODE-07", "node-10 a-node-01"),
            ("*-gpu?", "a-gpu1 -gpu2", "a-gpu a-gpu12"),
            ("node-[01-07,12]", "node-01 node-07 node-12", "node-1 node-08 node-012 node-01a"),
            ("n[8-11]", "n8 n10", "n08 n12 n"),
            ("r[1-2]n[1-3]0*", "r1n10 r2n30.lab", "r3n10 r1n1"),
        ] {
            let pattern: HostPattern = pattern.parse().unwrap();
            assert!(matched.split(' ').all(|host| pattern.matches(host)), "{pattern}");
            assert!(!unmatched.split(' ').any(|host| pattern.matches(host)), "{pattern}");
        }
        for bad in ["n[", "n[]", "n[3-1]", "n[a-c]", "n[1-]", "n[99999999999999999999]"] {
            assert!(bad.parse::<HostPattern>().is_err(), "{bad}");
        }
    }
}
