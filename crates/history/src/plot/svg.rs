//! A picture as an SVG file that needs nothing else.

use std::collections::BTreeSet;
use std::io;

use maud::html;
use plotters::coord::Shift;
use plotters::prelude::*;
use plotters::style::text_anchor::{HPos, Pos, VPos};
use unicode_width::UnicodeWidthStr;

use super::Curve;
use super::chart::{Chart, Drawn, Ink, Look, Marks};
use super::picture::{Picture, labels};
use crate::words::shortened;

/// The most points in a line.
pub const POINTS: usize = 700;

/// plotters counts in whole pixels, so it is given this many to each of the picture's.
const SCALE: i32 = 4;
/// At 96 to the inch, this is the width of a page's text.
const WIDTH: i32 = 680 * SCALE;
const CHART_HEIGHT: i32 = 112 * SCALE;
/// Of a chart that is one of a row for each GPU.
const ROW_HEIGHT: i32 = 30 * SCALE;
const LINE_HEIGHT: i32 = 17 * SCALE;
const MARGIN: i32 = 6 * SCALE;
/// Leaves room for half of the last label of time.
const RIGHT: i32 = WIDTH - 26 * SCALE;
/// The room for those labels.
const BOTTOM: i32 = 21 * SCALE;
const SWATCH: i32 = 16 * SCALE;
/// The font is the reader's, so this is a generous guess.
const LETTER_WIDTH: i32 = 6 * SCALE + 1;

const LOOK: Look = Look {
    left: 52 * SCALE as u32,
    bottom: 0,
    x_ticks: 8,
    y_ticks: 5,
    tick_length: 3 * SCALE as u32,
    font_size: 14 * SCALE as u32,
    stroke: 3,
    dash: 4 * SCALE as u32,
    has_areas: true,
    zooms: true,
    least_peak: 0.0,
};

type Area<'a> = DrawingArea<SVGBackend<'a>, Shift>;

impl Picture {
    pub fn svg(&self) -> io::Result<String> {
        // It is drawn downwards on a sheet that is long enough, which is then cut to fit.
        let mut drawn = String::new();
        let area = SVGBackend::with_string(&mut drawn, (WIDTH as u32, 1 << 20)).into_drawing_area();
        let names = self.named_lines().into_iter().filter(|_| self.has_rows);
        let name_width = names.map(|line| width_of(&line.name) + 32 * SCALE).max();
        let left = MARGIN + name_width.unwrap_or(0).max(LOOK.left as i32);
        let mut sheet = Sheet { picture: self, area, left, y: MARGIN };
        sheet.draw().map_err(io::Error::other)?;
        let height = sheet.y + MARGIN;
        drop(sheet);
        // The first line is plotters' own `svg` tag.
        let shapes = drawn.split_once('\n').map_or("", |(_, shapes)| shapes);
        let svg = format!(
            "<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"{}\" height=\"{}\" \
             viewBox=\"0 0 {WIDTH} {height}\" stroke-linejoin=\"round\" role=\"img\">\n{}\n\
             <rect width=\"{WIDTH}\" height=\"{height}\" fill=\"#FFFFFF\"/>\n{shapes}",
            WIDTH / SCALE,
            height / SCALE,
            html! { title { (self.title) } }.into_string(),
        );
        // XML has no way to write these.
        Ok(svg.replace(['\u{fffe}', '\u{ffff}'], "\u{fffd}"))
    }
}

struct Sheet<'a> {
    picture: &'a Picture,
    area: Area<'a>,
    /// Where time starts.
    left: i32,
    /// The top of what is drawn next.
    y: i32,
}

impl Sheet<'_> {
    fn draw(&mut self) -> Drawn<io::Error> {
        let picture = self.picture;
        let bold = LOOK.font().font.resize(16.0 * f64::from(SCALE)).style(FontStyle::Bold);
        let title =
            shortened(&picture.title, ((WIDTH - self.left) / (LETTER_WIDTH + SCALE)) as usize);
        self.area.draw_text(&title, &bold.color(&Ink::Text.colour()), (self.left, self.y))?;
        self.y += LINE_HEIGHT;
        self.text(&picture.subtitle, self.left, Ink::Limit, HPos::Left)?;
        self.y += LINE_HEIGHT;
        self.legend()?;
        for (number, &curve) in picture.curves.iter().enumerate() {
            self.y += MARGIN;
            let title = format!("{} ({})", curve.style().title, curve.style().unit);
            if picture.has_rows {
                self.text(&title, self.left, Ink::Text, HPos::Left)?;
            }
            let room = ((RIGHT - self.left) / LETTER_WIDTH) as usize;
            self.text(&picture.caption(curve, room), RIGHT, Ink::Limit, HPos::Right)?;
            self.y += LINE_HEIGHT;
            if number == 0 {
                self.labels()?;
            }
            let has_axis = number + 1 == picture.curves.len();
            if picture.is_in_rows(curve) {
                self.rows(curve, has_axis)?;
            } else {
                let title = if picture.has_rows { "" } else { &title };
                self.chart(
                    &picture.chart(curve),
                    &picture.marks,
                    title,
                    (CHART_HEIGHT, has_axis),
                    LOOK,
                )?;
            }
        }
        self.text(&picture.axis.title(), self.left.midpoint(RIGHT), Ink::Text, HPos::Center)?;
        self.y += LINE_HEIGHT;
        for note in &picture.notes {
            self.text(note, self.left, Ink::Limit, HPos::Left)?;
            self.y += LINE_HEIGHT;
        }
        self.area.present()
    }

    /// On the line that starts at `y`.
    fn text(&self, text: &str, x: i32, ink: Ink, side: HPos) -> Drawn<io::Error> {
        let style = LOOK.font().font.color(&ink.colour()).pos(Pos::new(side, VPos::Center));
        self.area.draw_text(text, &style, (x, self.y + LINE_HEIGHT / 2))
    }

    fn legend(&mut self) -> Drawn<io::Error> {
        let picture = self.picture;
        let lines = picture.named_lines().into_iter().filter(|_| !picture.has_rows);
        let mut entries: Vec<_> = lines.map(|line| (Ink::Line(line.colour), &*line.name)).collect();
        if picture
            .curves
            .iter()
            .any(|curve| curve.style().is_mean && picture.chart(*curve).has_band())
        {
            entries.push((Ink::Band(0), "range around the mean"));
        }
        entries.extend(picture.shades().map(|(shade, meaning)| (Ink::Shade(shade), meaning)));
        let mut x = self.left;
        for &(ink, meaning) in &entries {
            let width = SWATCH + MARGIN + width_of(meaning);
            if x + width > WIDTH {
                (x, self.y) = (self.left, self.y + LINE_HEIGHT);
            }
            let half = if matches!(ink, Ink::Line(_)) { SCALE } else { 5 * SCALE };
            let middle = self.y + LINE_HEIGHT / 2;
            let corners = [(x, middle - half), (x + SWATCH, middle + half)];
            self.area.draw(&Rectangle::new(corners, ink.colour().filled()))?;
            self.text(meaning, x + SWATCH + MARGIN, Ink::Text, HPos::Left)?;
            x += width + 2 * MARGIN;
        }
        self.y += if entries.is_empty() { 0 } else { LINE_HEIGHT };
        Ok(())
    }

    fn labels(&mut self) -> Drawn<io::Error> {
        let Picture { axis, marks, .. } = self.picture;
        let x = |at| self.left + (axis.percent(at) * f64::from(RIGHT - self.left) / 100.0) as i32;
        let labels = labels(marks, x, width_of, WIDTH);
        for row in labels.iter().map(|label| label.row).collect::<BTreeSet<_>>().into_iter().rev() {
            for label in labels.iter().filter(|label| label.row == row) {
                self.text(&label.text, label.start, label.ink, HPos::Left)?;
            }
            self.y += LINE_HEIGHT;
        }
        Ok(())
    }

    /// A low chart for each line, all to one scale.
    fn rows(&mut self, curve: Curve, has_axis: bool) -> Drawn<io::Error> {
        let picture = self.picture;
        let least_peak = picture.chart(curve).peak().unwrap_or(0.0);
        let count = picture.lines_of(curve).count();
        for (number, line) in picture.lines_of(curve).enumerate() {
            self.y += SCALE * 7;
            self.text(&line.name, MARGIN, Ink::Text, HPos::Left)?;
            let chart = Chart { curve, lines: vec![(0, line.timeline.series(curve))] };
            let marks =
                Marks { phases: picture.marks.phases.clone(), ..Marks::of([&line.timeline]) };
            let size = (ROW_HEIGHT, has_axis && number + 1 == count);
            self.chart(&chart, &marks, "", size, Look { y_ticks: 2, least_peak, ..LOOK })?;
        }
        Ok(())
    }

    fn chart(
        &mut self,
        chart: &Chart<'_>,
        marks: &Marks,
        title: &str,
        (height, has_axis): (i32, bool),
        look: Look,
    ) -> Drawn<io::Error> {
        let bottom = if has_axis { BOTTOM } else { 0 };
        let frame = self.area.clone().shrink((MARGIN, self.y), (RIGHT - MARGIN, height + bottom));
        let look = Look { left: (self.left - MARGIN) as u32, bottom: bottom as u32, ..look };
        self.y += height + bottom;
        chart.draw(&frame, (&self.picture.axis, marks), title, &look)
    }
}

fn width_of(text: &str) -> i32 {
    text.width() as i32 * LETTER_WIDTH
}
