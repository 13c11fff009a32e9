//! SVG plots. Each method writes one file and returns the Markdown that shows it.

use std::path::Path;

use anyhow::Result;
use plotters::coord::Shift;
use plotters::prelude::*;
use plotters::style::text_anchor::{HPos, Pos, VPos};

use crate::allocators::{ALLOCATORS, COREHEAP};
use crate::binaries::Profile;

/// One for each of `ALLOCATORS` but the control. The first seven are distinct to colour-blind readers.
const COLOURS: [RGBColor; ALLOCATORS.len() - 1] = [
    RGBColor(213, 60, 0),
    RGBColor(0, 90, 170),
    RGBColor(130, 130, 130),
    RGBColor(0, 158, 115),
    RGBColor(204, 121, 167),
    RGBColor(225, 185, 0),
    RGBColor(86, 180, 233),
    RGBColor(100, 50, 160),
    RGBColor(245, 165, 125),
    RGBColor(160, 0, 60),
    RGBColor(255, 120, 0),
    RGBColor(120, 60, 20),
    RGBColor(0, 0, 0),
    RGBColor(130, 215, 170),
    RGBColor(0, 85, 60),
    RGBColor(150, 130, 0),
];
const WIDTH: u32 = 960;
const GRID: RGBColor = RGBColor(225, 225, 225);
const TITLE: (&str, u32) = ("sans-serif", 22);
const TEXT: (&str, u32) = ("sans-serif", 17);

/// Labelled rows with a value for each series, on a logarithmic axis.
pub struct Dots {
    pub title: String,
    pub series: Vec<&'static str>,
    pub rows: Vec<(String, Vec<Option<f64>>)>,
}

/// A value for each allocator.
pub struct Bars {
    pub title: &'static str,
    pub values: Vec<(&'static str, f64)>,
}

/// Where the plots of one profile go.
pub struct Folder<'a> {
    pub path: &'a Path,
    pub profile: Profile,
}

fn dot(allocator: &str) -> (u32, ShapeStyle) {
    let index = ALLOCATORS.iter().position(|known| known.name == allocator).unwrap_or_default();
    (if allocator == COREHEAP { 7 } else { 5 }, COLOURS[index].filled())
}

fn text(side: HPos) -> TextStyle<'static> {
    TextStyle::from(TEXT).pos(Pos::new(side, VPos::Center))
}

impl Folder<'_> {
    fn draw(
        &self,
        name: &str,
        size: (u32, u32),
        draw: impl FnOnce(&DrawingArea<SVGBackend, Shift>) -> Result<()>,
    ) -> Result<String> {
        let file = format!("{name}-{}.svg", self.profile.name());
        let path = self.path.join(&file);
        let area = SVGBackend::new(&path, size).into_drawing_area();
        area.fill(&WHITE)?;
        draw(&area)?;
        area.present()?;
        Ok(format!("![{name}]({file})\n\n"))
    }

    pub fn dots(&self, name: &str, dots: &Dots) -> Result<String> {
        // Zero has no logarithm, so whatever is under 1/16 is drawn there.
        let place = |value: f64| value.log2().max(-4.0);
        let places = || dots.rows.iter().flat_map(|row| &row.1).flatten().copied().map(place);
        let (low, high) = (places().fold(-1.0, f64::min), places().fold(1.0, f64::max));
        let rows = dots.rows.len() as f64;
        let longest_label = dots.rows.iter().map(|row| row.0.len()).max().unwrap_or_default();
        self.draw(name, (WIDTH, 140 + 32 * dots.rows.len() as u32), |area| {
            let (legend, area) = area.titled(&dots.title, TITLE)?.split_vertically(64);
            let mut chart = ChartBuilder::on(&area)
                .margin_left(24 + 8 * longest_label as u32)
                .margin_right(30)
                .margin_bottom(40)
                .build_cartesian_2d(low - 0.2..high + 0.2, rows..0.0)?;
            for power in low.ceil() as i32..=high.floor() as i32 {
                let (x, label) = (f64::from(power), 2f64.powi(power).to_string());
                chart.draw_series([PathElement::new([(x, 0.0), (x, rows)], GRID)])?;
                let label = Text::new(label, (0, 18), text(HPos::Center));
                chart.draw_series([EmptyElement::at((x, rows)) + label])?;
            }
            for ((label, values), top) in dots.rows.iter().zip(0..) {
                let (top, left) = (f64::from(top), low - 0.2);
                let label = Text::new(label.clone(), (-10, 0), text(HPos::Right));
                chart.draw_series([EmptyElement::at((left, top + 0.5)) + label])?;
                let rule = [(left, top + 1.0), (high + 0.2, top + 1.0)];
                chart.draw_series([PathElement::new(rule, GRID)])?;
                // Each series has its own height in the row, so that equal values stay visible.
                for (index, (series, value)) in dots.series.iter().zip(values).enumerate().rev() {
                    let y = top + 0.25 + 0.6 * index as f64 / values.len() as f64;
                    let (radius, style) = dot(series);
                    chart.draw_series(value.map(|x| Circle::new((place(x), y), radius, style)))?;
                }
            }
            let (mut x, mut y) = (40, 20);
            for series in &dots.series {
                let ((radius, style), width) = (dot(series), 34 + 8 * series.len() as i32);
                if x + width > WIDTH as i32 {
                    (x, y) = (40, y + 24);
                }
                legend.draw(&Circle::new((x, y), radius, style))?;
                legend.draw(&Text::new(*series, (x + 12, y), text(HPos::Left)))?;
                x += width;
            }
            Ok(())
        })
    }

    /// Panels side by side, each with its shortest bar first.
    pub fn bars(&self, name: &str, title: &str, panels: &[Bars]) -> Result<String> {
        let rows = panels.iter().map(|panel| panel.values.len()).max().unwrap_or_default();
        self.draw(name, (WIDTH, 90 + 32 * rows as u32), |area| {
            let areas = area.titled(title, TITLE)?.split_evenly((1, panels.len()));
            for (area, panel) in areas.iter().zip(panels) {
                let mut values = panel.values.clone();
                values.sort_by(|a, b| a.1.total_cmp(&b.1));
                let longest = values.last().map_or(1.0, |bar| bar.1);
                let mut chart = ChartBuilder::on(area)
                    .caption(panel.title, TEXT)
                    .margin(14)
                    .margin_left(150)
                    .margin_right(50)
                    .build_cartesian_2d(0.0..longest, rows as f64..0.0)?;
                for ((allocator, value), top) in values.into_iter().zip(0..) {
                    let (middle, style) = (f64::from(top) + 0.5, dot(allocator).1);
                    let corners = [(0.0, middle - 0.36), (value, middle + 0.36)];
                    chart.draw_series([Rectangle::new(corners, style)])?;
                    chart.draw_series([
                        EmptyElement::at((0.0, middle))
                            + Text::new(allocator.to_owned(), (-8, 0), text(HPos::Right)),
                        EmptyElement::at((value, middle))
                            + Text::new(format!("{value:.2}"), (8, 0), text(HPos::Left)),
                    ])?;
                }
            }
            Ok(())
        })
    }
}
