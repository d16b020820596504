//! Lines and dots on two axes, as inline SVG. Colours come from the style sheet.

use maud::{Markup, html};

const WIDTH: f64 = 500.0;
const HEIGHT: f64 = 200.0;
/// The edges of the plot area.
const LEFT: f64 = 46.0;
const TOP: f64 = 22.0;
const RIGHT: f64 = 486.0;
const BOTTOM: f64 = 166.0;
const TICKS: f64 = 5.0;

pub(super) struct Axis {
    unit: String,
    low: f64,
    high: f64,
    step: f64,
}

impl Axis {
    /// An axis with exactly these ends, and round ticks.
    pub fn exactly(unit: &str, low: f64, high: f64) -> Self {
        let high = if high > low { high } else { low + 1.0 };
        let rough = (high - low) / TICKS;
        let power = 10_f64.powf(rough.log10().floor());
        let is_enough = |factor: &f64| factor * power >= rough * 0.8;
        let factor = [1.0, 2.0, 5.0].into_iter().find(is_enough).unwrap_or(10.0);
        Self { unit: unit.into(), low, high, step: factor * power }
    }

    /// An axis that is widened to start and end on a tick.
    pub fn reaching(unit: &str, low: f64, high: f64) -> Self {
        let axis = Self::exactly(unit, low, high);
        let (low, high) = ((axis.low / axis.step).floor(), (axis.high / axis.step - 1e-9).ceil());
        Self { low: low * axis.step, high: high * axis.step, ..axis }
    }

    fn ticks(&self) -> impl Iterator<Item = (f64, String)> {
        let (first, last) =
            ((self.low / self.step - 1e-9).ceil(), (self.high / self.step + 1e-9).floor());
        let decimals = -self.step.log10().floor().min(0.0) as usize;
        (first as i64..=last as i64)
            .map(move |tick| tick as f64 * self.step)
            .map(move |value| (value, format!("{value:.decimals$}")))
    }

    /// Where `value` lies between two coordinates, to a tenth.
    fn place(&self, value: f64, from: f64, to: f64) -> f64 {
        let along = ((value - self.low) / (self.high - self.low)).clamp(0.0, 1.0);
        ((from + (to - from) * along) * 10.0).round() / 10.0
    }
}

pub(super) struct Chart {
    x_axis: Axis,
    y_axis: Axis,
    marks: Vec<Markup>,
}

impl Chart {
    pub fn new(x_axis: Axis, y_axis: Axis) -> Self {
        Self { x_axis, y_axis, marks: Vec::new() }
    }

    fn x(&self, value: f64) -> f64 {
        self.x_axis.place(value, LEFT, RIGHT)
    }

    fn y(&self, value: f64) -> f64 {
        self.y_axis.place(value, BOTTOM, TOP)
    }

    /// Draws a value for each step of `step_s` seconds, on an axis of minutes. A missing value breaks the line.
    pub fn line(&mut self, class: &str, step_s: f64, values: impl Iterator<Item = Option<f64>>) {
        let point = |(index, value): (usize, Option<f64>)| {
            let minute = (index as f64 + 0.5) * step_s / 60.0;
            Some(format!("{},{}", self.x(minute), self.y(value?)))
        };
        let points = Vec::from_iter(values.enumerate().map(point));
        let run = |points: &[Option<String>]| {
            format!("M{}", Vec::from_iter(points.iter().flatten().cloned()).join(" "))
        };
        let path: String =
            points.split(Option::is_none).filter(|it| !it.is_empty()).map(run).collect();
        self.marks.push(html! { path class={ "line " (class) } d=(path) {} });
    }

    pub fn dot(&mut self, class: &str, [x, y]: [f64; 2], is_large: bool, note: &str) {
        let radius = if is_large { 6 } else { 3 };
        self.marks.push(html! { circle class=(class) cx=(self.x(x)) cy=(self.y(y)) r=(radius) { title { (note) } } });
    }

    pub fn limit(&mut self, value: f64) {
        let y = self.y(value);
        self.marks.push(html! { line.limit x1=(LEFT) x2=(RIGHT) y1=(y) y2=(y) {} });
    }

    pub fn divider(&mut self, value: f64) {
        let x = self.x(value);
        self.marks.push(html! { line.rule x1=(x) x2=(x) y1=(TOP) y2=(BOTTOM) {} });
    }

    pub fn render(&self, description: &str) -> Markup {
        html! {
            svg viewBox={ "0 0 " (WIDTH) " " (HEIGHT) } role="img" aria-label=(description) {
                @for (value, label) in self.y_axis.ticks() {
                    line.rule x1=(LEFT) x2=(RIGHT) y1=(self.y(value)) y2=(self.y(value)) {}
                    text x=(LEFT - 6.0) y=(self.y(value) + 4.0) text-anchor="end" { (label) }
                }
                @for (value, label) in self.x_axis.ticks() {
                    text x=(self.x(value)) y=(BOTTOM + 16.0) text-anchor="middle" { (label) }
                }
                text x="4" y="11" { (self.y_axis.unit) }
                text x=(RIGHT) y=(HEIGHT - 3.0) text-anchor="end" { (self.x_axis.unit) }
                @for mark in &self.marks { (mark) }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ticks_are_round_and_hold_the_range() {
        let labels = |low, high| {
            Axis::reaching("", low, high).ticks().map(|it| it.1).collect::<Vec<_>>().join(" ")
        };
        assert_eq!(labels(0.0, 387.0), "0 100 200 300 400");
        assert_eq!(labels(0.0, 0.73), "0.0 0.2 0.4 0.6 0.8");
        assert_eq!(labels(91.0, 100.0), "90 92 94 96 98 100");
        assert_eq!(labels(0.0, 0.0), "0.0 0.2 0.4 0.6 0.8 1.0");
    }
}
