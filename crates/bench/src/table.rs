//! Prints Markdown tables.

use tailfit_core::stats;

pub fn print_header(titles: &[&str]) {
    println!("\n| {} |\n|{}", titles.join(" | "), "---|".repeat(titles.len()));
}

/// The mean and the standard deviation.
pub fn spread(values: impl IntoIterator<Item = f64>, decimals: usize) -> String {
    let values = Vec::from_iter(values);
    let (mean, deviation) = (stats::mean(values.iter().copied()), stats::deviation(&values));
    format!("{mean:.decimals$} ± {deviation:.decimals$}")
}
