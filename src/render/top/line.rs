//! One line of the screen: cells in colour, never wider than the terminal.

use crossterm::style::Stylize;
use unicode_width::UnicodeWidthChar;

use model::text::escape_controls;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Tone {
    Plain,
    Heading,
    Faint,
    Gauge,
    Good,
    Warning,
    Bad,
}

/// Its cells are a space apart, and hold no control characters.
#[derive(Clone, Debug, Default)]
pub struct ScreenLine(Vec<(Tone, String)>);

impl ScreenLine {
    pub fn of(tone: Tone, text: &str) -> Self {
        let mut line = Self::default();
        line.push(tone, text);
        line
    }

    pub fn push(&mut self, tone: Tone, text: &str) {
        self.0.push((tone, escape_controls(text).into_owned()));
    }

    /// Pads or cuts `text` to `width`.
    pub fn push_left(&mut self, tone: Tone, text: &str, width: usize) {
        let text = cut(&escape_controls(text), width);
        let padding = " ".repeat(width.saturating_sub(width_of(&text)));
        self.0.push((tone, text + &padding));
    }

    /// For a figure, which is never cut.
    pub fn push_right(&mut self, tone: Tone, text: &str, width: usize) {
        self.push(tone, &format!("{text:>width$}"));
    }

    /// The columns that are left for another cell.
    pub fn room(&self, width: usize) -> usize {
        width.saturating_sub(self.0.iter().map(|(_, text)| width_of(text) + 1).sum())
    }

    pub fn to_text(&self, width: usize, with_colour: bool) -> String {
        let (mut cells, mut room) = (Vec::new(), width);
        for (tone, text) in &self.0 {
            if room == 0 {
                break;
            }
            let text = cut(text, room);
            room = room.saturating_sub(width_of(&text) + 1);
            cells.push(if with_colour { paint(*tone, text) } else { text });
        }
        cells.join(" ").trim_end().to_owned()
    }
}

fn paint(tone: Tone, text: String) -> String {
    match tone {
        Tone::Plain => text,
        Tone::Heading => text.bold().to_string(),
        Tone::Faint => text.dim().to_string(),
        Tone::Gauge => text.dark_cyan().to_string(),
        Tone::Good => text.dark_green().bold().to_string(),
        Tone::Warning => text.dark_yellow().to_string(),
        Tone::Bad => text.dark_red().bold().to_string(),
    }
}

pub fn width_of(text: &str) -> usize {
    text.chars().map(character_width).sum()
}

fn character_width(character: char) -> usize {
    /// It has no width of its own, but makes the symbol before it a wide emoji.
    const EMOJI_SELECTOR: char = '\u{fe0f}';
    if character == EMOJI_SELECTOR { 1 } else { character.width().unwrap_or(0) }
}

fn cut(text: &str, width: usize) -> String {
    if width_of(text) <= width {
        return text.to_owned();
    }
    let (mut kept, mut used) = (String::new(), 0);
    for character in text.chars() {
        used += character_width(character);
        if used >= width {
            break;
        }
        kept.push(character);
    }
    kept + "…"
}
