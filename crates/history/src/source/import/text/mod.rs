//! Lines of text: their cells, and the ones that are headers, dates, noise or torn.

pub mod cells;
pub mod clock;
pub mod encoding;
pub mod header;
pub mod noise;
pub mod quotes;
pub mod torn;

#[derive(Clone, Copy)]
pub struct TextLine<'a> {
    pub text: &'a str,
    /// From 1.
    pub number: u64,
    /// Whether it is the last and has no line end.
    pub unterminated: bool,
}
