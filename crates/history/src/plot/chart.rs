//! The one drawing of a chart. plotters lays it out and draws it on any backend: its own for an SVG
//! file, and ours for a page and for a terminal.

use std::cmp::Ordering;
use std::iter;
use std::ops::Range;

use plotters::coord::Shift;
use plotters::coord::ranged1d::{DefaultFormatting, KeyPointHint, Ranged};
use plotters::coord::types::{RangedCoordf32, RangedCoordi64};
use plotters::prelude::*;
use plotters_backend::BackendColor;

use super::Curve;
use super::axis::Axis;
use super::drawing::{FaultMark, GpuTimeline, Point, Series, Shade};
use model::periods::Period;

/// Mostly Okabe and Ito's, which readers of any colour vision can tell apart.
pub const LINE_COLOURS: [RGBColor; 8] = [
    RGBColor(0x00, 0x72, 0xb2),
    RGBColor(0xd5, 0x5e, 0x00),
    RGBColor(0x00, 0x9e, 0x73),
    RGBColor(0xcc, 0x79, 0xa7),
    RGBColor(0x56, 0xb4, 0xe9),
    RGBColor(0x8c, 0x51, 0x0a),
    RGBColor(0x8a, 0x63, 0xd2),
    RGBColor(0x8c, 0x8c, 0x2e),
];

/// No axis could be computed for the largest numbers that a cell can hold.
const LARGEST: f32 = 1e9;
/// A dot for a peak that is nearer its mean than this part of the axis would only blur the line.
const NOTABLE_PEAK: f32 = 0.1;

pub type Xy = (i64, f32);
pub type Drawn<E, T = ()> = Result<T, DrawingAreaErrorKind<E>>;
pub type Plane<'a, B> = ChartContext<'a, B, Cartesian2d<TimeScale, RangedCoordf32>>;

/// One curve of one or more GPUs or runs, laid over each other.
pub struct Chart<'a> {
    pub curve: Curve,
    /// Each with the number of its colour.
    pub lines: Vec<(usize, &'a Series)>,
}

/// What lies behind the lines of every chart in a set.
#[derive(Default)]
pub struct Marks {
    pub shades: Vec<(Period, Shade)>,
    pub faults: Vec<FaultMark>,
    /// The start of each, with its name.
    pub phases: Vec<(i64, String)>,
}

/// What differs between backends. Lengths are in the backend's pixels.
pub struct Look {
    /// The room for the labels of each axis.
    pub left: u32,
    pub bottom: u32,
    /// The most ticks.
    pub x_ticks: usize,
    pub y_ticks: usize,
    pub tick_length: u32,
    pub font_size: u32,
    /// The width of a rule. A line has twice that, less a pixel.
    pub stroke: u32,
    /// The length of a dash, or 0 for none.
    pub dash: u32,
    /// Without areas, there are dots for the peaks above a mean.
    pub has_areas: bool,
    /// Whether the axis leaves out a limit that is far above every reading.
    pub zooms: bool,
    /// The axis reaches at least this reading, so that several charts can share a scale.
    pub least_peak: f32,
}

impl Look {
    pub const BARE: Self = Self {
        left: 0,
        bottom: 0,
        x_ticks: 0,
        y_ticks: 0,
        tick_length: 0,
        font_size: 1,
        stroke: 1,
        dash: 0,
        has_areas: false,
        zooms: false,
        least_peak: 0.0,
    };

    pub fn font(&self) -> TextStyle<'static> {
        ("Helvetica, Arial, sans-serif", self.font_size).into_font().color(&Ink::Text.colour())
    }

    pub fn pen(&self, ink: Ink) -> ShapeStyle {
        let is_line = matches!(ink, Ink::Line(_));
        ink.colour().stroke_width(if is_line { 2 * self.stroke - 1 } else { self.stroke })
    }
}

/// What a shape stands for. Each has a colour of its own, by which a backend can know it again.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Ink {
    Text,
    Axis,
    Grid,
    Limit,
    Phase,
    Fault,
    Shade(Shade),
    /// By position in [`LINE_COLOURS`].
    Line(usize),
    Band(usize),
    /// One of stacked areas.
    Part(usize),
}

impl Ink {
    pub fn colour(self) -> RGBAColor {
        let line = |number: usize| LINE_COLOURS[number % LINE_COLOURS.len()];
        match self {
            Self::Text => RGBAColor(0x1b, 0x21, 0x29, 1.0),
            Self::Axis => RGBAColor(0x44, 0x4b, 0x55, 1.0),
            Self::Grid => RGBAColor(0xe3, 0xe6, 0xea, 1.0),
            Self::Limit => RGBAColor(0x58, 0x62, 0x70, 1.0),
            Self::Phase => RGBAColor(0x8d, 0x96, 0xa3, 1.0),
            Self::Fault => RGBAColor(0xb0, 0x10, 0x20, 1.0),
            Self::Shade(Shade::PartlyThrottled) => RGBAColor(0xf0, 0xb4, 0x20, 0.13),
            Self::Shade(Shade::Throttled) => RGBAColor(0xf0, 0xb4, 0x20, 0.35),
            Self::Shade(Shade::Down) => RGBAColor(0x58, 0x62, 0x70, 0.3),
            Self::Shade(Shade::Marked) => RGBAColor(0xb0, 0x10, 0x20, 0.1),
            Self::Line(number) => line(number).mix(1.0),
            Self::Band(number) => line(number).mix(0.17),
            Self::Part(number) => line(number).mix(0.9),
        }
    }

    pub fn of(colour: BackendColor) -> Self {
        use Shade::{Down, Marked, PartlyThrottled, Throttled};
        let plain = [Self::Axis, Self::Grid, Self::Limit, Self::Phase, Self::Fault];
        let shades = [PartlyThrottled, Throttled, Down, Marked].map(Self::Shade);
        let numbered =
            (0..LINE_COLOURS.len()).flat_map(|n| [Self::Line(n), Self::Band(n), Self::Part(n)]);
        let is_it = |ink: &Self| (ink.colour().rgb(), ink.colour().3) == (colour.rgb, colour.alpha);
        plain.into_iter().chain(shades).chain(numbered).find(is_it).unwrap_or(Self::Text)
    }
}

impl Marks {
    /// Those of all the GPUs. Where their shades overlap, they are drawn once.
    pub fn of<'a>(gpus: impl IntoIterator<Item = &'a GpuTimeline>) -> Self {
        let mut marks = Self::default();
        for gpu in gpus {
            marks.shades.extend(&gpu.shades);
            marks.faults.extend(gpu.faults.iter().cloned());
        }
        join_alike(&mut marks.shades);
        marks.faults.sort_by_key(|fault| fault.at);
        marks.faults.dedup();
        marks
    }
}

impl Chart<'_> {
    fn points(&self) -> impl Iterator<Item = &Point> {
        self.lines.iter().flat_map(|(_, series)| series.lines.iter().flatten())
    }

    /// `None` if it has no readings.
    pub fn peak(&self) -> Option<f32> {
        self.lines.iter().filter_map(|(_, series)| series.peak()).reduce(f32::max)
    }

    /// Whether any point stands for readings that differ.
    pub fn has_band(&self) -> bool {
        self.points().any(|point| point.peak > point.low)
    }

    fn limit(&self) -> Option<f32> {
        let limits = self.lines.iter().flat_map(|(_, series)| &series.limits);
        limits.map(|(_, limit)| *limit).reduce(f32::max)
    }

    pub fn limit_in_words(&self) -> Option<String> {
        Some(format!("{} {}", self.curve.style().limit, self.curve.amount(self.limit()?)))
    }

    /// Its peak and its limit.
    pub fn caption(&self) -> String {
        let peak = self.peak().map(|peak| format!("peak {}", self.curve.amount(peak)));
        [peak, self.limit_in_words()].into_iter().flatten().collect::<Vec<_>>().join(", ")
    }

    /// The range of its upright axis, in its unit.
    fn values(&self, look: &Look) -> Range<f32> {
        let style = self.curve.style();
        let peak = self.peak().unwrap_or(0.0).max(look.least_peak);
        let limit = self.limit().filter(|limit| !look.zooms || *limit <= 2.0 * peak);
        let low = self.points().map(|point| point.low).fold(f32::MAX, f32::min);
        let bottom = (low / style.scale).clamp(-LARGEST, style.least[0]);
        let top = (peak.max(limit.unwrap_or(0.0)) / style.scale).clamp(style.least[1], LARGEST);
        bottom..top + (top - bottom) * 0.08
    }

    /// `title` goes beside the upright axis.
    pub fn draw<B: DrawingBackend>(
        &self,
        area: &DrawingArea<B, Shift>,
        (axis, marks): (&Axis, &Marks),
        title: &str,
        look: &Look,
    ) -> Drawn<B::ErrorType> {
        let (style, values) = (self.curve.style(), self.values(look));
        let mut plane = axes(area, axis, values.clone(), title, look)?;
        let shown = |reading: f32| (reading / style.scale).clamp(values.start, values.end);
        let upright = |at: i64| vec![(at, values.start), (at, values.end)];

        plane.draw_series(marks.shades.iter().map(|(span, shade)| {
            let corners = [(span.start, values.end), (span.end, values.start)];
            Rectangle::new(corners, Ink::Shade(*shade).colour().filled())
        }))?;
        for (at, _) in &marks.phases {
            plane.draw_series(LineSeries::new(upright(*at), look.pen(Ink::Phase)))?;
        }
        for fault in &marks.faults {
            plane.draw_series(LineSeries::new(upright(fault.at), look.pen(Ink::Fault)))?;
        }
        let mut limits: Vec<_> = self.lines.iter().flat_map(|(_, it)| it.limits.clone()).collect();
        limits.retain(|(_, limit)| limit / style.scale < values.end);
        join_alike(&mut limits);
        for (span, limit) in limits {
            let (level, pen) =
                ([(span.start, shown(limit)), (span.end, shown(limit))], look.pen(Ink::Limit));
            match look.dash {
                0 => plane.draw_series(LineSeries::new(level, pen))?,
                dash => plane.draw_series(DashedLineSeries::new(level, dash, dash, pen))?,
            };
        }

        let stretches =
            || self.lines.iter().flat_map(|(colour, it)| iter::repeat(*colour).zip(&it.lines));
        for (colour, points) in stretches() {
            let fill = Ink::Band(colour).colour();
            let peaks = trace(points, |point| shown(point.peak));
            if style.is_mean && look.has_areas {
                let lows = trace(points, |point| shown(point.low));
                let outline: Vec<_> = peaks.into_iter().chain(lows.into_iter().rev()).collect();
                plane.draw_series([Polygon::new(outline, fill)])?;
            } else if style.is_mean {
                let stands_out =
                    |it: &&Point| shown(it.peak) - shown(it.mean) > values.end * NOTABLE_PEAK;
                let dot = |it: &Point| {
                    Pixel::new((it.span.start.midpoint(it.span.end), shown(it.peak)), fill)
                };
                plane.draw_series(points.iter().filter(stands_out).map(dot))?;
            } else if look.has_areas && self.lines.len() == 1 && values.start == 0.0 {
                plane.draw_series(AreaSeries::new(peaks, 0.0, fill))?;
            }
        }
        for (colour, points) in stretches() {
            let line = trace(points, |it| shown(style.value(it)));
            plane.draw_series(LineSeries::new(line, look.pen(Ink::Line(colour))))?;
        }
        Ok(())
    }
}

/// Makes one of the spans that meet and have the same value, and sorts them by that.
fn join_alike<T: PartialOrd>(spans: &mut Vec<(Period, T)>) {
    spans.sort_by(|a, b| a.1.partial_cmp(&b.1).unwrap_or(Ordering::Equal).then(a.0.cmp(&b.0)));
    spans.dedup_by(|(next, next_value), (span, value)| {
        let is_one = value == next_value && next.start <= span.end;
        if is_one {
            *span = span.joined(*next);
        }
        is_one
    });
}

/// Draws the grid, the axes and their labels, and returns the plane inside them.
pub fn axes<'a, B: DrawingBackend>(
    area: &'a DrawingArea<B, Shift>,
    axis: &Axis,
    values: Range<f32>,
    title: &str,
    look: &Look,
) -> Drawn<B::ErrorType, Plane<'a, B>> {
    let ticks = axis.ticks(look.x_ticks);
    let time = TimeScale {
        range: (axis.span.start..axis.span.end).into(),
        ticks: ticks.iter().map(|(at, _)| *at).collect(),
    };
    let mut plane = ChartBuilder::on(area)
        .y_label_area_size(look.left)
        .x_label_area_size(look.bottom)
        .build_cartesian_2d(time, values)?;
    let time_label = |at: &i64| {
        let tick = ticks.iter().find(|(tick, _)| tick == at);
        tick.map(|(_, label)| label.clone()).unwrap_or_default()
    };
    // Rounded, since a tick such as 0.6 is a sum of steps.
    let value_label = |value: &f32| ((value * 100.0).round() / 100.0 + 0.0).to_string();
    let mut mesh = plane.configure_mesh();
    if !title.is_empty() {
        mesh.y_desc(title);
    }
    mesh.y_labels(look.y_ticks)
        .max_light_lines(0)
        .light_line_style(TRANSPARENT)
        .bold_line_style(look.pen(Ink::Grid))
        .axis_style(look.pen(Ink::Axis))
        .set_all_tick_mark_size(look.tick_length)
        .label_style(look.font())
        .x_label_formatter(&time_label)
        .y_label_formatter(&value_label)
        .draw()?;
    Ok(plane)
}

/// Milliseconds, with ticks where an [`Axis`] has them.
pub struct TimeScale {
    range: RangedCoordi64,
    ticks: Vec<i64>,
}

impl Ranged for TimeScale {
    type FormatOption = DefaultFormatting;
    type ValueType = i64;

    fn map(&self, at: &i64, pixels: (i32, i32)) -> i32 {
        self.range.map(at, pixels)
    }

    fn key_points<H: KeyPointHint>(&self, hint: H) -> Vec<i64> {
        if hint.weight().allow_light_points() { Vec::new() } else { self.ticks.clone() }
    }

    fn range(&self) -> Range<i64> {
        self.range.range()
    }
}

/// Through the middle of each point, and level out to both ends.
fn trace(line: &[Point], value: impl Fn(&Point) -> f32) -> Vec<Xy> {
    let (first, last) = (&line[0], &line[line.len() - 1]);
    let middles =
        line.iter().map(|point| (point.span.start.midpoint(point.span.end), value(point)));
    let start = iter::once((first.span.start, value(first)));
    start.chain(middles).chain([(last.span.end, value(last))]).collect()
}
