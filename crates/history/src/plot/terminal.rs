//! A picture in a terminal's characters. A character of Braille is two dots wide and four high, and
//! plotters draws on those dots as it would on pixels.

use std::convert::Infallible;

use plotters::prelude::IntoDrawingArea;
use plotters_backend::text_anchor::{HPos, VPos};
use plotters_backend::{
    BackendColor, BackendCoord, BackendStyle, BackendTextStyle, DrawingBackend, DrawingErrorKind,
};
use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};

use super::Curve;
use super::chart::{Ink, Look};
use super::drawing::Shade;
use super::picture::{Line, Picture, labels};
use crate::words::shortened;
use model::periods::Period;

/// The columns of the upright axis and its labels.
const LEFT: usize = 7;
const NARROWEST: usize = 30;
const WIDEST: usize = 1000;
const COLUMNS_FOR_A_TICK: usize = 10;
/// The rows of a chart: the fewest, where the height is unknown, and the most.
const ROWS: [usize; 3] = [4, 6, 12];
/// Of the 256, those nearest the colours of the lines that show on both dark and light screens.
const COLOURS: [u8; 8] = [32, 166, 36, 175, 74, 137, 98, 100];

#[derive(Clone, Copy)]
pub struct Screen {
    pub width: usize,
    /// `None` if it is no terminal.
    pub height: Option<usize>,
    pub has_colour: bool,
}

impl Screen {
    /// The most points in a line.
    pub fn points(self) -> usize {
        2 * (self.width() - LEFT)
    }

    fn width(self) -> usize {
        self.width.clamp(NARROWEST, WIDEST)
    }

    fn paint(self, text: &str, ink: Ink) -> String {
        let code = match ink {
            _ if !self.has_colour || text.trim().is_empty() => return text.to_owned(),
            Ink::Text => return text.to_owned(),
            Ink::Line(colour) => format!("38;5;{}", COLOURS[colour]),
            Ink::Band(colour) => format!("2;38;5;{}", COLOURS[colour]),
            Ink::Fault => "31".to_owned(),
            Ink::Shade(Shade::Throttled | Shade::PartlyThrottled) => "33".to_owned(),
            _ => "2".to_owned(),
        };
        format!("\x1b[{code}m{text}\x1b[0m")
    }

    fn bold(self, text: &str) -> String {
        if self.has_colour { format!("\x1b[1m{text}\x1b[0m") } else { text.to_owned() }
    }
}

impl Picture {
    pub fn text(&self, screen: Screen) -> String {
        let width = screen.width();
        let wrapped =
            |text: &str| Vec::from_iter(textwrap::wrap(text, width).into_iter().map(String::from));
        let has_rows = self.has_rows;
        let name_width = self.named_lines().iter().map(|line| line.name.width()).max();
        let left =
            if has_rows { (name_width.unwrap_or(0) + 2).clamp(LEFT, width / 3) } else { LEFT };
        let frame = Frame { screen, left, right: if has_rows { width - 10 } else { width } };

        let mut head: Vec<_> = wrapped(&self.title).iter().map(|line| screen.bold(line)).collect();
        head.extend(wrapped(&self.subtitle));
        head.extend(self.legend_lines(screen));
        let mut foot = self.mark_rows(&frame);
        foot.extend(self.notes.iter().flat_map(|note| wrapped(note)));
        // The axis takes two lines, and the next prompt one.
        let room = screen.height.map(|height| height.saturating_sub(head.len() + foot.len() + 3));
        let rows = room.map_or(ROWS[1], |room| (room / self.curves.len().max(1)).saturating_sub(1));

        let mut lines = head;
        for (number, &curve) in self.curves.iter().enumerate() {
            let style = curve.style();
            let title = format!("{} ({})", style.title, style.unit);
            let room = width.saturating_sub(title.width() + 2);
            let is_in_rows = self.is_in_rows(curve);
            let caption = match is_in_rows {
                true => format!(
                    "▁ to █ is {:.0} to {}; peaks at the right",
                    style.least[0],
                    curve.amount(self.top(curve))
                ),
                false => self.caption(curve, room),
            };
            let caption = shortened(&caption, room.max(1));
            lines.push(format!("{}  {}", screen.bold(&title), screen.paint(&caption, Ink::Limit)));
            let has_axis = number + 1 == self.curves.len();
            if is_in_rows {
                lines.extend(
                    self.lines_of(curve).map(|line| self.row_of_blocks(line, curve, &frame)),
                );
                lines.extend(
                    self.plotted(curve, &frame, 1, true).into_iter().skip(1).filter(|_| has_axis),
                );
            } else {
                lines.extend(self.plotted(curve, &frame, rows.clamp(ROWS[0], ROWS[2]), has_axis));
            }
        }
        lines
            .iter()
            .chain(&foot)
            .map(|line| line.trim_end().replace('\u{a0}', " ") + "\n")
            .collect()
    }

    fn legend_lines(&self, screen: Screen) -> Vec<String> {
        let named = if self.has_rows { Vec::new() } else { self.named_lines() };
        let lines = named.into_iter().map(|line| {
            let sign =
                if screen.has_colour { "━".to_owned() } else { self.key(line).to_string() + ":" };
            (sign, Ink::Line(line.colour), line.name.clone())
        });
        let shades = self.shades().map(|(shade, meaning)| {
            (sign_of(shade).to_string(), Ink::Shade(shade), meaning.to_owned())
        });
        let (mut rows, mut used) = (Vec::<String>::new(), screen.width());
        for (sign, ink, text) in lines.chain(shades) {
            let text = shortened(&text, screen.width() - 4);
            let width = sign.width() + 1 + text.width();
            if used + width > screen.width() {
                rows.push(String::new());
                used = 0;
            }
            let entry = format!("{} {text}  ", screen.paint(&sign, ink));
            rows.last_mut().into_iter().for_each(|row| row.push_str(&entry));
            used += width + 2;
        }
        rows
    }

    /// Without colours, this character is written on a line to say which it is.
    fn key(&self, line: &Line) -> char {
        let digit = |line: &Line| line.name.strip_prefix("GPU ")?.parse::<char>().ok();
        match self.named_lines().into_iter().all(|line| digit(line).is_some()) {
            true => digit(line).unwrap_or('?'),
            false => char::from(b'a' + line.colour as u8),
        }
    }

    fn plotted(&self, curve: Curve, frame: &Frame, rows: usize, has_axis: bool) -> Vec<String> {
        let axis_rows = if has_axis { 2 } else { 0 };
        let look = Look {
            left: 2 * frame.left as u32,
            bottom: 4 * axis_rows as u32,
            x_ticks: (frame.right - frame.left) / COLUMNS_FOR_A_TICK,
            y_ticks: (rows * 2 / 3 + 1).min(5),
            tick_length: 1,
            zooms: true,
            ..Look::BARE
        };
        let mut grid = Grid::new(frame.right, rows + axis_rows);
        let area = Dots(&mut grid).into_drawing_area();
        self.chart(curve)
            .draw(&area, (&self.axis, &self.marks), "", &look)
            .expect("the dots are infallible and have one borrower");
        drop(area);
        if has_axis {
            grid.write(rows, frame.left as i32 - 1, "└", Ink::Axis);
        }
        let keyed: Vec<_> = self.lines_of(curve).filter(|line| !line.name.is_empty()).collect();
        if !frame.screen.has_colour && keyed.len() > 1 {
            for (number, line) in keyed.iter().enumerate() {
                grid.stamp(line.colour, self.key(line), (number + 1, keyed.len() + 1));
            }
        }
        grid.lines(frame.screen)
    }

    /// The reading that a full block stands for.
    fn top(&self, curve: Curve) -> f32 {
        let (chart, style) = (self.chart(curve), curve.style());
        chart.peak().unwrap_or(0.0).max(style.least[1] * style.scale)
    }

    fn row_of_blocks(&self, line: &Line, curve: Curve, frame: &Frame) -> String {
        let (series, style) = (line.timeline.series(curve), curve.style());
        let mut levels = vec![None::<f32>; frame.right - frame.left];
        for point in series.lines.iter().flatten() {
            let value = style.value(point);
            for column in frame.columns(self, point.span) {
                let level = &mut levels[column - frame.left];
                *level = Some(level.map_or(value, |level| level.max(value)));
            }
        }
        let (bottom, top) = (style.least[0] * style.scale, self.top(curve));
        let block = |level: f32| block(((level - bottom) / (top - bottom)).into());
        let mut grid = Grid::new(frame.screen.width(), 1);
        let mut inks = vec![Ink::Line(0); frame.right];
        for (span, shade) in &line.timeline.shades {
            inks[frame.columns(self, *span)].fill(Ink::Shade(*shade));
        }
        for (column, level) in (frame.left..).zip(levels) {
            grid.write(0, column as i32, &level.map_or(' ', block).to_string(), inks[column]);
        }
        let name = shortened(&line.name, frame.left - 2);
        let peak = series.peak().map(|peak| curve.amount(peak)).unwrap_or_default();
        grid.write(0, frame.left as i32 - 2 - name.width() as i32, &name, Ink::Text);
        grid.write(0, frame.left as i32 - 1, "│", Ink::Axis);
        grid.write(0, grid.width as i32 - peak.width() as i32, &peak, Ink::Text);
        grid.lines(frame.screen).concat()
    }

    /// Under the axis: a row of shades, and then the names of faults and phases.
    fn mark_rows(&self, frame: &Frame) -> Vec<String> {
        let mut grid = Grid::new(frame.screen.width(), 3);
        for (span, shade) in &self.marks.shades {
            for column in frame.columns(self, *span) {
                grid.write(0, column as i32, &sign_of(*shade).to_string(), Ink::Shade(*shade));
            }
        }
        let column = |at| frame.columns(self, Period::at(at)).start as i32;
        for (at, _) in &self.marks.phases {
            grid.write(0, column(*at), "┊", Ink::Phase);
        }
        for fault in &self.marks.faults {
            grid.write(0, column(fault.at), "▲", Ink::Fault);
        }
        let width_of = |text: &str| text.width() as i32;
        for label in labels(&self.marks, column, width_of, grid.width as i32) {
            grid.write(1 + label.row, label.start, &label.text, label.ink);
        }
        let mut rows = grid.lines(frame.screen);
        rows.retain(|row| !row.trim().is_empty());
        rows
    }
}

/// A character that is filled to this share of its height, and never empty.
pub fn block(share: f64) -> char {
    ['▁', '▂', '▃', '▄', '▅', '▆', '▇', '█'][((share * 8.0) as usize).min(7)]
}

fn sign_of(shade: Shade) -> char {
    match shade {
        Shade::Throttled => '▓',
        Shade::PartlyThrottled | Shade::Marked => '░',
        Shade::Down => '×',
    }
}

/// The columns between which time runs.
struct Frame {
    screen: Screen,
    left: usize,
    right: usize,
}

impl Frame {
    /// At least one.
    fn columns(&self, picture: &Picture, span: Period) -> std::ops::Range<usize> {
        let count = self.right - self.left;
        let column = |at| picture.axis.percent(at) / 100.0 * count as f64;
        let first = (column(span.start) as usize).min(count - 1);
        self.left + first..self.left + (column(span.end).round() as usize).clamp(first + 1, count)
    }
}

#[derive(Clone, Default)]
struct Cell {
    /// It hides the dots. Empty for the second half of a wide character.
    text: Option<(String, Ink)>,
    dots: u8,
    ink: Option<Ink>,
    /// A bit for the colour of each line that passes.
    lines: u8,
    /// Shows where there are no dots.
    behind: Option<(char, Ink)>,
}

struct Grid {
    width: usize,
    rows: Vec<Vec<Cell>>,
}

impl Grid {
    fn new(width: usize, height: usize) -> Self {
        Self { width, rows: vec![vec![Cell::default(); width]; height] }
    }

    fn cell(&mut self, row: i32, column: i32) -> Option<&mut Cell> {
        self.rows.get_mut(usize::try_from(row).ok()?)?.get_mut(usize::try_from(column).ok()?)
    }

    fn write(&mut self, row: usize, mut column: i32, text: &str, ink: Ink) {
        for letter in text.chars() {
            for part in 0..letter.width().unwrap_or(0) {
                if let Some(cell) = self.cell(row as i32, column) {
                    cell.text = Some((if part == 0 { letter.into() } else { String::new() }, ink));
                }
                column += 1;
            }
        }
    }

    /// Writes `key` on a line, this fraction of the way along it, and if it can where no other is.
    fn stamp(&mut self, colour: usize, key: char, (part, whole): (usize, usize)) {
        let cells = self.rows.iter_mut().flat_map(|row| row.iter_mut().enumerate());
        let cells: Vec<_> =
            cells.filter(|(_, it)| it.lines & 1 << colour != 0 && it.text.is_none()).collect();
        let columns = || cells.iter().map(|(column, _)| *column);
        let (first, last) = (columns().min().unwrap_or(0), columns().max().unwrap_or(0));
        let wanted = first + (last - first) * part / whole;
        let rank = |(column, cell): &(usize, &mut Cell)| {
            (cell.lines.count_ones() > 1, column.abs_diff(wanted))
        };
        if let Some((_, cell)) = cells.into_iter().min_by_key(rank) {
            cell.text = Some((key.into(), Ink::Text));
        }
    }

    fn lines(self, screen: Screen) -> Vec<String> {
        let shown = |cell: Cell| match (cell.text, cell.ink, cell.behind) {
            (Some(text), ..) => text,
            (_, Some(ink), _) => {
                (char::from_u32(0x2800 + u32::from(cell.dots)).into_iter().collect(), ink)
            }
            (.., Some((letter, ink))) => (letter.into(), ink),
            _ => (" ".to_owned(), Ink::Text),
        };
        let line = |row: Vec<Cell>| {
            let cells: Vec<_> = row.into_iter().map(shown).collect();
            let painted = |alike: &[(String, Ink)]| {
                screen.paint(&String::from_iter(alike.iter().map(|(text, _)| &**text)), alike[0].1)
            };
            cells.chunk_by(|one, next| one.1 == next.1).map(painted).collect()
        };
        self.rows.into_iter().map(line).collect()
    }
}

/// The plotters backend.
struct Dots<'a>(&'a mut Grid);

type Drawn = Result<(), DrawingErrorKind<Infallible>>;

impl Dots<'_> {
    fn mark(&mut self, (x, y): BackendCoord, ink: Ink, is_upright: bool) {
        /// By column and row within a character.
        const BITS: [[u8; 4]; 2] = [[0x01, 0x02, 0x04, 0x40], [0x08, 0x10, 0x20, 0x80]];
        let Some(cell) = self.0.cell(y.div_euclid(4), x.div_euclid(2)) else { return };
        match ink {
            Ink::Line(_) | Ink::Band(_) => {
                cell.dots |= BITS[(x % 2) as usize][(y % 4) as usize];
                cell.ink = Some(ink);
                if let Ink::Line(colour) = ink {
                    cell.lines |= 1 << colour;
                }
            }
            // A tick crosses its axis.
            Ink::Axis => {
                let letter = match (cell.behind.map(|(letter, _)| letter), is_upright) {
                    (Some('│' | '┤'), false) => '┤',
                    (Some('─' | '┬'), true) => '┬',
                    (_, true) => '│',
                    (_, false) => '─',
                };
                cell.behind = Some((letter, ink));
            }
            Ink::Limit => cell.behind = Some(('╌', ink)),
            Ink::Phase => cell.behind = Some(('┊', ink)),
            Ink::Fault => cell.behind = Some(('│', ink)),
            _ => {}
        }
    }
}

impl DrawingBackend for Dots<'_> {
    type ErrorType = Infallible;

    fn get_size(&self) -> (u32, u32) {
        (2 * self.0.width as u32, 4 * self.0.rows.len() as u32)
    }

    fn ensure_prepared(&mut self) -> Drawn {
        Ok(())
    }

    fn present(&mut self) -> Drawn {
        Ok(())
    }

    fn draw_pixel(&mut self, point: BackendCoord, colour: BackendColor) -> Drawn {
        self.mark(point, Ink::of(colour), false);
        Ok(())
    }

    /// plotters' own would blend its edges, which dots cannot show.
    fn draw_line<S: BackendStyle>(
        &mut self,
        from: BackendCoord,
        to: BackendCoord,
        style: &S,
    ) -> Drawn {
        let (ink, across, down) = (Ink::of(style.color()), to.0 - from.0, to.1 - from.1);
        let steps = across.abs().max(down.abs()).max(1);
        for step in 0..=steps {
            let along = |length: i32| (2 * length * step + steps).div_euclid(2 * steps);
            self.mark((from.0 + along(across), from.1 + along(down)), ink, across == 0);
        }
        Ok(())
    }

    /// Shades have a row of their own.
    fn draw_rect<S: BackendStyle>(
        &mut self,
        _: BackendCoord,
        _: BackendCoord,
        _: &S,
        _: bool,
    ) -> Drawn {
        Ok(())
    }

    fn draw_text<S: BackendTextStyle>(
        &mut self,
        text: &str,
        style: &S,
        (x, y): BackendCoord,
    ) -> Drawn {
        let (width, anchor) = (text.width() as i32, style.anchor());
        let row = y / 4 + i32::from(matches!(anchor.v_pos, VPos::Top));
        let column = match anchor.h_pos {
            HPos::Right => x / 2 - width - 1,
            _ => (x / 2 - (width - 1) / 2).min(self.0.width as i32 - width),
        };
        let is_taken =
            |grid: &mut Grid, column| grid.cell(row, column).is_some_and(|it| it.text.is_some());
        if !(column - 1..column + width).any(|column| is_taken(self.0, column)) {
            self.0.write(row as usize, column.max(0), text, Ink::Text);
        }
        Ok(())
    }
}
