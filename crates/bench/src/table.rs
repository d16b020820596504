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
/// A header with a column for each of `more`, after the `first` ones.
pub fn print_header_with(first: &[&str], more: impl IntoIterator<Item = impl ToString>) {
    let more: Vec<String> = more.into_iter().map(|it| it.to_string()).collect();
    print_header(&[first, &more.iter().map(String::as_str).collect::<Vec<_>>()].concat());
}

/// A share as a percentage with its sign.
pub fn signed(share: f64) -> String {
    format!("{:+.1}%", 100.0 * share)
}
