//! The plotters backend of a page.
//!
//! plotters' own SVG has a fixed size, fixed colours and a long element for every shape. Here shapes
//! are bare paths, which stretch to any width, take their colours from the style sheet and are several
//! times smaller. Labels are HTML, so that they keep their size on a phone.

use std::convert::Infallible;
use std::fmt::Write;

use maud::{Markup, html};
use plotters::coord::Shift;
use plotters::prelude::{DrawingArea, IntoDrawingArea};
use plotters_backend::{
    BackendColor, BackendCoord, BackendStyle, BackendTextStyle, DrawingBackend, DrawingErrorKind,
};

use super::axis::{Axis, MOST_TICKS};
use super::usage::PARTS;
use crate::plot::chart::{self, Ink, Look};
use crate::plot::drawing::Shade;
use model::periods::Period;

const WIDTH: u32 = 1000;
const HEIGHT: u32 = 100;

/// The style sheet makes room for the labels, and dashes the limits.
pub const LOOK: Look =
    Look { left: 1, x_ticks: MOST_TICKS, y_ticks: 4, has_areas: true, ..Look::BARE };

type Drawn = Result<(), DrawingErrorKind<Infallible>>;

/// What `draw` draws, stretched to fill its parent.
pub fn canvas(
    draw: impl FnOnce(&DrawingArea<Canvas<'_>, Shift>) -> chart::Drawn<Infallible>,
) -> Markup {
    let (mut paths, mut labels) = (Vec::new(), Vec::new());
    draw(&Canvas { paths: &mut paths, labels: &mut labels }.into_drawing_area())
        .expect("the canvas is infallible and has one borrower");
    html! {
        (stretched(paths.into_iter().map(|(ink, d)| (class(ink), d))))
        @for (y, text) in labels { span style={ "bottom:" (HEIGHT as i32 - y) "%" } { (text) } }
    }
}

/// Spans at full height, in layers that each have a class of the style sheet.
pub fn strip<'a>(axis: &Axis, layers: impl IntoIterator<Item = (&'a str, &'a [Period])>) -> Markup {
    let x = |at| (axis.percent(at).clamp(0.0, 100.0) * f64::from(WIDTH) / 100.0) as i32;
    let band = |span: &Period| rectangle((x(span.start), 0), (x(span.end), HEIGHT as i32));
    let layer = |(class, spans): (&str, &[Period])| {
        (class.to_owned(), spans.iter().map(band).collect::<String>())
    };
    stretched(layers.into_iter().map(layer))
}

fn stretched(paths: impl Iterator<Item = (String, String)>) -> Markup {
    html! {
        svg viewBox={ "0 0 " (WIDTH) " " (HEIGHT) } preserveAspectRatio="none" {
            @for (class, d) in paths { @if !d.is_empty() { path class=(class) d=(d) {} } }
        }
    }
}

/// However brief, it is seen.
fn rectangle((left, top): BackendCoord, (right, bottom): BackendCoord) -> String {
    format!("M{left} {top}h{}V{bottom}H{left}", (right - left).max(1))
}

fn class(ink: Ink) -> String {
    let class = match ink {
        Ink::Line(0) => "line",
        Ink::Band(0) => "band",
        Ink::Line(colour) => return format!("line c{colour}"),
        Ink::Band(colour) => return format!("band c{colour}"),
        Ink::Part(part) => PARTS[part].0,
        Ink::Text => "peak",
        Ink::Axis | Ink::Grid => "grid",
        Ink::Limit | Ink::Phase => "limit",
        Ink::Fault => "fault",
        Ink::Shade(Shade::PartlyThrottled) => "partly",
        Ink::Shade(Shade::Throttled) => "throttled",
        Ink::Shade(Shade::Down) => "down",
        Ink::Shade(Shade::Marked) => "marked",
    };
    class.to_owned()
}

pub struct Canvas<'a> {
    paths: &'a mut Vec<(Ink, String)>,
    /// Of the values, each with its height.
    labels: &'a mut Vec<(i32, String)>,
}

impl Canvas<'_> {
    /// Shapes of one ink that follow each other share a path.
    fn path(&mut self, colour: BackendColor) -> &mut String {
        let ink = Ink::of(colour);
        if self.paths.last().is_none_or(|(last, _)| *last != ink) {
            self.paths.push((ink, String::new()));
        }
        let last = self.paths.len() - 1;
        &mut self.paths[last].1
    }

    /// In relative steps, with level stretches as one step.
    fn trace(
        &mut self,
        points: impl IntoIterator<Item = BackendCoord>,
        ink: BackendColor,
    ) -> Drawn {
        // plotters gives an area a transparent border.
        if ink.alpha == 0.0 {
            return Ok(());
        }
        let path = self.path(ink);
        let mut points = points.into_iter().map(inside).peekable();
        let Some(first) = points.next() else { return Ok(()) };
        let _ = write!(path, "M{} {}l0 0", first.0, first.1);
        let mut last = first;
        while let Some(point) = points.next() {
            let is_level = |other: &BackendCoord| other.1 == last.1;
            let goes_on = |next: &BackendCoord| (next.0 - point.0) * (point.0 - last.0) >= 0;
            if point == last
                || is_level(&point) && points.peek().is_some_and(|n| is_level(n) && goes_on(n))
            {
                continue;
            }
            for step in [point.0 - last.0, point.1 - last.1] {
                let _ = write!(path, "{}{step}", if step < 0 { "" } else { " " });
            }
            last = point;
        }
        Ok(())
    }
}

/// Leaves out the column that plotters keeps for labels.
fn inside((x, y): BackendCoord) -> BackendCoord {
    (x - LOOK.left as i32, y)
}

impl DrawingBackend for Canvas<'_> {
    type ErrorType = Infallible;

    fn get_size(&self) -> (u32, u32) {
        (LOOK.left + WIDTH + 1, HEIGHT + 1)
    }

    fn ensure_prepared(&mut self) -> Drawn {
        Ok(())
    }

    fn present(&mut self) -> Drawn {
        Ok(())
    }

    fn draw_pixel(&mut self, point: BackendCoord, colour: BackendColor) -> Drawn {
        self.trace([point], colour)
    }

    fn draw_line<S: BackendStyle>(
        &mut self,
        from: BackendCoord,
        to: BackendCoord,
        style: &S,
    ) -> Drawn {
        self.trace([from, to], style.color())
    }

    fn draw_path<S: BackendStyle, I: IntoIterator<Item = BackendCoord>>(
        &mut self,
        points: I,
        style: &S,
    ) -> Drawn {
        self.trace(points, style.color())
    }

    fn fill_polygon<S: BackendStyle, I: IntoIterator<Item = BackendCoord>>(
        &mut self,
        outline: I,
        style: &S,
    ) -> Drawn {
        self.trace(outline, style.color())
    }

    fn draw_rect<S: BackendStyle>(
        &mut self,
        from: BackendCoord,
        to: BackendCoord,
        style: &S,
        _fill: bool,
    ) -> Drawn {
        *self.path(style.color()) += &rectangle(inside(from), inside(to));
        Ok(())
    }

    fn draw_text<S: BackendTextStyle>(&mut self, text: &str, _: &S, (_, y): BackendCoord) -> Drawn {
        self.labels.push((y, text.to_owned()));
        Ok(())
    }
}
