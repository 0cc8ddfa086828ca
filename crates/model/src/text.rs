//! Makes other people's text inert in a file or on a terminal.

use std::borrow::Cow;
use std::fmt::Write;

/// The most bytes that a text cell takes in a file, quotes included.
pub const MAX_CELL_BYTES: usize = 1024;

/// Spreadsheets read text that starts with one of these as a formula, or drop the apostrophe.
pub fn needs_formula_guard(text: &str) -> bool {
    text.starts_with(['=', '+', '-', '@', '\''])
}

/// Undoes the leading apostrophe that the writer adds.
pub fn strip_formula_guard(cell: &str) -> &str {
    match cell.strip_prefix('\'') {
        Some(text) if needs_formula_guard(text) => text,
        _ => cell,
    }
}

/// Spells out whatever could end a line, move a cursor or reverse the reading direction.
pub fn escape_controls(text: &str) -> Cow<'_, str> {
    if !text.chars().any(is_active) {
        return Cow::Borrowed(text);
    }
    let mut escaped = String::with_capacity(text.len() + 8);
    text.chars().for_each(|c| push_escaped(&mut escaped, c));
    Cow::Owned(escaped)
}

/// Escapes `text`, and cuts it with an ellipsis so that its cell fits [`MAX_CELL_BYTES`].
pub fn clean(text: &str) -> String {
    const ELLIPSIS: char = '…';
    let mut cleaned = String::new();
    let mut cell_bytes = "\"\"".len() + usize::from(needs_formula_guard(text));
    let mut cut_at = 0;
    for c in text.chars() {
        let before = cleaned.len();
        push_escaped(&mut cleaned, c);
        cell_bytes += cleaned.len() - before + usize::from(c == '"');
        if cell_bytes > MAX_CELL_BYTES {
            cleaned.truncate(cut_at);
            cleaned.push(ELLIPSIS);
            break;
        }
        if cell_bytes + ELLIPSIS.len_utf8() <= MAX_CELL_BYTES {
            cut_at = cleaned.len();
        }
    }
    cleaned
}

/// The first `most` items, and how many more there are.
pub fn list_some(items: impl ExactSizeIterator<Item = String>, most: usize) -> String {
    let more = items.len().saturating_sub(most);
    let listed = items.take(most).collect::<Vec<_>>().join(", ");
    if more == 0 { listed } else { format!("{listed} and {more} more") }
}

/// Empty text is unknown.
pub fn known(text: &str) -> Option<String> {
    (!text.is_empty()).then(|| text.to_owned())
}

fn is_active(c: char) -> bool {
    c.is_control() || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

fn push_escaped(out: &mut String, c: char) {
    let _ = match c {
        c if !is_active(c) => out.write_char(c),
        '\n' => out.write_str("\\n"),
        '\r' => out.write_str("\\r"),
        '\t' => out.write_str("\\t"),
        '\0'..='\u{ff}' => write!(out, "\\x{:02x}", u32::from(c)),
        _ => write!(out, "\\u{:04x}", u32::from(c)),
    };
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn controls_are_spelled_out() {
        assert_eq!(
            clean(&String::from_utf8_lossy(b"a\nb\x1b[2J\xff\xc2\x9b\xe2\x80\xae")),
            "a\\nb\\x1b[2J\u{fffd}\\x9b\\u202e"
        );
    }

    #[test]
    fn long_text_is_cut_between_escapes_and_only_once() {
        let cut = clean(&"\x1b".repeat(2000));
        assert_eq!(cut, "\\x1b".repeat(254) + "…");
        assert_eq!(clean(&cut), cut);
    }

    #[test]
    fn only_the_writers_own_apostrophe_is_stripped() {
        assert_eq!(strip_formula_guard("'=1+1"), "=1+1");
        assert_eq!(strip_formula_guard("''quoted'"), "'quoted'");
        assert_eq!(strip_formula_guard("'tis"), "'tis");
    }
}
