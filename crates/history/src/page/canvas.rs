//! A plotters backend that makes one compact SVG path.
//!
//! plotters' own SVG has a fixed size, fixed colours and a long element for every shape. A bare
//! path stretches to any width, takes its colours from the style sheet, and is several times
//! smaller.

use std::convert::Infallible;
use std::fmt::Write;
use std::ops::Range;

use maud::{Markup, html};
use plotters::coord::types::{RangedCoordf32, RangedCoordi64};
use plotters::prelude::*;
use plotters_backend::{BackendColor, BackendCoord, BackendStyle, DrawingErrorKind};

use model::periods::Period;

const VIEW_BOX: &str = "0 0 1000 100";
const SIZE: (u32, u32) = (1001, 101);

pub type Xy = (i64, f32);
type Chart<'a, 'p> = ChartContext<'a, Canvas<'p>, Cartesian2d<RangedCoordi64, RangedCoordf32>>;
type Drawn = Result<(), DrawingErrorKind<Infallible>>;

/// Stretches to fill its parent.
pub fn drawing(content: Markup) -> Markup {
    html! { svg viewBox=(VIEW_BOX) preserveAspectRatio="none" { (content) } }
}

/// Each layer is a class of the style sheet and a path.
pub fn paths(layers: &[(&str, String)]) -> Markup {
    html! { @for (class, d) in layers { @if !d.is_empty() { path class=(class) d=(d) {} } } }
}

/// The ranges of a drawing's axes. Each method returns the `d` of a path.
pub struct Plane {
    pub time: Period,
    pub values: Range<f32>,
}

impl Plane {
    pub fn lines(&self, lines: impl Iterator<Item = Vec<Xy>>) -> String {
        self.draw(|chart| {
            for line in lines {
                chart.draw_series(LineSeries::new(line, BLACK))?;
            }
            Ok(())
        })
    }

    pub fn polygons(&self, outlines: impl Iterator<Item = Vec<Xy>>) -> String {
        let polygons = outlines.map(|outline| Polygon::new(outline, BLACK));
        self.draw(|chart| chart.draw_series(polygons).map(drop))
    }

    /// Spans at full height.
    pub fn bands(&self, spans: impl Iterator<Item = Period>) -> String {
        let corners = |span: Period| [(span.start, self.values.end), (span.end, self.values.start)];
        let bands = spans.map(|span| Rectangle::new(corners(span), BLACK.filled()));
        self.draw(|chart| chart.draw_series(bands).map(drop))
    }

    /// Instants as upright lines.
    pub fn rules(&self, instants: impl Iterator<Item = i64>) -> String {
        self.lines(instants.map(|at| vec![(at, self.values.start), (at, self.values.end)]))
    }

    fn draw(
        &self,
        draw: impl FnOnce(&mut Chart<'_, '_>) -> Result<(), DrawingAreaErrorKind<Infallible>>,
    ) -> String {
        let mut path = String::new();
        let area = Canvas(&mut path).into_drawing_area();
        ChartBuilder::on(&area)
            .build_cartesian_2d(self.time.start..self.time.end, self.values.clone())
            .and_then(|mut chart| draw(&mut chart))
            .expect("the canvas is infallible and has one borrower");
        drop(area);
        path
    }
}

struct Canvas<'a>(&'a mut String);

impl Canvas<'_> {
    /// In relative steps, with level stretches as one step.
    fn trace(&mut self, points: impl IntoIterator<Item = BackendCoord>) -> Drawn {
        let mut points = points.into_iter().peekable();
        let Some(first) = points.next() else { return Ok(()) };
        let _ = write!(self.0, "M{} {}l0 0", first.0, first.1);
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
                let _ = write!(self.0, "{}{step}", if step < 0 { "" } else { " " });
            }
            last = point;
        }
        Ok(())
    }
}

impl DrawingBackend for Canvas<'_> {
    type ErrorType = Infallible;

    fn get_size(&self) -> (u32, u32) {
        SIZE
    }

    fn ensure_prepared(&mut self) -> Drawn {
        Ok(())
    }

    fn present(&mut self) -> Drawn {
        Ok(())
    }

    fn draw_pixel(&mut self, point: BackendCoord, _: BackendColor) -> Drawn {
        self.trace([point])
    }

    fn draw_path<S: BackendStyle, I: IntoIterator<Item = BackendCoord>>(
        &mut self,
        points: I,
        _: &S,
    ) -> Drawn {
        self.trace(points)
    }

    fn fill_polygon<S: BackendStyle, I: IntoIterator<Item = BackendCoord>>(
        &mut self,
        outline: I,
        _: &S,
    ) -> Drawn {
        self.trace(outline)
    }

    fn draw_rect<S: BackendStyle>(
        &mut self,
        (left, top): BackendCoord,
        (right, bottom): BackendCoord,
        _: &S,
        _: bool,
    ) -> Drawn {
        // However brief, it is seen.
        let width = (right - left).max(1);
        let _ = write!(self.0, "M{left} {top}h{width}V{bottom}H{left}");
        Ok(())
    }
}
