//! A workload as a table, such as Grafana exports.

use tailfit_core::prose::listed;
use tailfit_core::{LoadProfile, Rps, Warning};

use super::rows::{RateRows, check_size};
use crate::Source;
use crate::error::Fault;
use crate::numbers::is_gap;
use crate::table::{Row, Table};
use crate::time_column::TimeColumn;

const TIME_COLUMNS: [&str; 5] = ["time_s", "timestamp", "time", "datetime", "date"];
/// Results of a division by zero requests.
const INFINITIES: [&str; 3] = ["inf", "+inf", "-inf"];
/// Grafana's units of throughput, each with its length in seconds.
const UNITS: [(&str, f64); 8] = [
    ("req/s", 1.0),
    ("rps", 1.0),
    ("ops/s", 1.0),
    ("c/s", 1.0),
    ("req/m", 60.0),
    ("rpm", 60.0),
    ("ops/m", 60.0),
    ("c/m", 60.0),
];
const FACTORS: [(&str, f64); 4] = [("K", 1e3), ("k", 1e3), ("Mil", 1e6), ("M", 1e6)];

pub(super) fn parse(
    text: &str,
    source: &Source,
    warnings: &mut Vec<Warning>,
) -> Result<RateRows, Fault> {
    let table = Table::parse(text, &TIME_COLUMNS)?;
    let time_columns: Vec<usize> =
        TIME_COLUMNS.iter().filter_map(|name| table.column(name)).collect();
    let is_rate = |at: &usize| !time_columns.contains(at) && !table.headers[*at].is_empty();
    let mut columns: Vec<usize> = (0..table.headers.len()).filter(is_rate).collect();
    let total = table.column(LoadProfile::TOTAL);
    let is_remark = |at: &usize| is_text(&table, *at) && total != Some(*at);
    let text_columns: Vec<usize> = columns.iter().copied().filter(is_remark).collect();
    // If every column is text, keep them all, since the error for the first bad cell is clearer.
    if (1..columns.len()).contains(&text_columns.len()) {
        let names = listed(text_columns.iter().map(|at| &table.headers[*at]));
        let message = format!("{source}: ignored the column(s) {names}, which hold no numbers.");
        warnings.push(Warning::new("columns-ignored", message));
        columns.retain(|at| text_columns.binary_search(at).is_err());
    }
    if let Some(total) = total.filter(|_| columns.len() > 1) {
        let others = columns.iter().filter(|at| **at != total).map(|at| &table.headers[*at]);
        let message = format!(
            "{source}: ignored the column(s) {}, because the column rps gives the whole load.",
            listed(others)
        );
        warnings.push(Warning::new("columns-ignored", message));
        columns = vec![total];
    }
    let time_column = time_columns.first().filter(|_| !columns.is_empty());
    let cause = "needs a column rps, or one for each API or function";
    let time_column = TimeColumn::of(&table, *time_column.ok_or(Fault::new(cause))?)?;
    check_size(table.rows().count(), columns.len())?;
    let row = |row: Row<'_>| {
        let rates = columns.iter().map(|at| rate(&row, *at)).collect::<Result<_, _>>()?;
        Ok((time_column.read(&row)?, rates, row.place()))
    };
    let rows = table.rows().map(row).collect::<Result<_, Fault>>()?;
    let columns = columns.iter().map(|at| unlabelled(&table.headers[*at]).into()).collect();
    Ok(RateRows { columns, rows })
}

/// Unless a panel has a legend, Grafana names a series as `{route="/cart"}`.
fn unlabelled(header: &str) -> &str {
    let value = header.strip_prefix('{').and_then(|it| it.split_once("=\"")?.1.strip_suffix("\"}"));
    value.filter(|it| !it.contains('"')).unwrap_or(header)
}

/// Whether the column holds words only. A number, or a spreadsheet's error such as `#DIV/0!`, is no
/// word.
fn is_text(table: &Table, column: usize) -> bool {
    let cells =
        || table.rows().filter_map(|row| row.text(Some(column))).filter(|it| !has_no_value(it));
    cells().next().is_some() && cells().all(|it| it.starts_with(char::is_alphabetic))
}

fn has_no_value(text: &str) -> bool {
    is_gap(text) || INFINITIES.iter().any(|it| it.eq_ignore_ascii_case(text))
}

fn rate(row: &Row<'_>, column: usize) -> Result<Option<Rps>, Fault> {
    if row.text(Some(column)).is_some_and(has_no_value) {
        return Ok(None);
    }
    Ok(row.amount_by(Some(column), formatted)?.map(Rps))
}

/// Parses a rate as a Grafana panel shows it, such as `1.2Kreq/s`, with its spaces already removed.
fn formatted(text: &str) -> Option<f64> {
    fn without<'a>(text: &'a str, suffixes: &[(&str, f64)]) -> (&'a str, f64) {
        let found = suffixes.iter().find_map(|it| Some((text.strip_suffix(it.0)?, it.1)));
        found.unwrap_or((text, 1.0))
    }
    let (text, seconds) = without(text, &UNITS);
    let (text, factor) = without(text, &FACTORS);
    Some(text.parse::<f64>().ok()? * factor / seconds)
}
