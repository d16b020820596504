//! Parsers that several flags share.

use std::ops::RangeInclusive;

use tailfit_core::Rps;
use tailfit_pipeline::RATES;

pub fn rate(text: &str) -> Result<Rps, String> {
    within(text.parse().ok(), RATES).map(Rps)
}

pub fn within(number: Option<f64>, range: RangeInclusive<f64>) -> Result<f64, String> {
    let problem = || format!("it must be a number from {} to {}", range.start(), range.end());
    number.filter(|number| range.contains(number)).ok_or_else(problem)
}

pub fn count(text: &str, most: u32) -> Result<u32, String> {
    let number = text.parse().ok().filter(|number| (1..=most).contains(number));
    number.ok_or_else(|| format!("it must be a whole number from 1 to {most}"))
}

/// Each value once, in the order given.
pub fn distinct<'a, T: Copy + PartialEq + 'a>(all: impl Iterator<Item = &'a T>) -> Vec<T> {
    let mut seen = Vec::new();
    all.for_each(|it| seen.extend((!seen.contains(it)).then_some(*it)));
    seen
}
