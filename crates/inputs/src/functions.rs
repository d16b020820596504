//! A table of functions and how long they run.

use std::collections::HashSet;
use std::ops::RangeInclusive;

use tailfit_core::naming::listed;
use tailfit_core::{FunctionConfig, Mebibytes, Millis, Rps, Warning};

use crate::Source;
use crate::error::{Fault, InputError};
use crate::pool::{FRACTIONS, MEMORY, MOST_FUNCTIONS, TIMES, percentiles, share_of};
use crate::table::{Row, Table};

const NAMES: [&str; 3] = ["function", "name", "action"];
const MEANS: [&str; 2] = ["duration_mean_ms", "duration_ms"];
const OTHERS: [&str; 4] = ["objective_ms", "cpu_fraction", "cold_start_ms", "day_invocations"];
/// The first that a row has is taken.
const MEMORIES: [&str; 5] =
    ["memory_mib", "memory_mb", "memory_p99_mb", "memory_mean_mb", "memory_p50_mb"];

/// One row.
#[derive(Clone, Debug, PartialEq)]
pub struct FunctionRow {
    /// With the usual figures for what the table does not say.
    pub function: FunctionConfig,
    /// Its mean rate, if the table says.
    pub rate: Option<Rps>,
}

/// Reads the table, and adds to `warnings` what it leaves to be assumed.
pub fn read_functions(
    source: &Source,
    warnings: &mut Vec<Warning>,
) -> Result<Vec<FunctionRow>, InputError> {
    source.parse_text(|text| {
        let table = Table::parse_any(text, &NAMES)?;
        let named = |(at, header): (usize, &String)| {
            let letters = header.to_lowercase().replace([' ', '_', '-'], "");
            let name = letters.strip_prefix("duration")?.strip_suffix("ms")?;
            share_of(name).map(|_| (name.to_owned(), at))
        };
        let columns: Vec<(String, usize)> = table.headers.iter().enumerate().filter_map(named).collect();
        if columns.is_empty() && MEANS.iter().all(|it| table.column(it).is_none()) {
            return Err(Fault::new("needs columns such as duration_p50_ms and duration_p99_ms"));
        }
        let (mut rows, mut names) = (Vec::new(), HashSet::new());
        for row in table.rows() {
            let read = parse_row(&table, &row, &columns)?;
            if !names.insert(read.function.name.clone()) {
                return Err(row.fault(format!("{:?} is listed twice", read.function.name)));
            }
            rows.push(read);
        }
        if rows.len() > MOST_FUNCTIONS {
            return Err(Fault::new(format!("has {} functions, and a pool may have {MOST_FUNCTIONS}", rows.len())));
        }
        let has_tail = |it: &FunctionConfig| it.durations.iter().any(|(share, _)| *share >= 0.9);
        let flat = listed(rows.iter().map(|it| &it.function).filter(|it| !has_tail(it)).map(|it| &it.name));
        let message = format!("{source}: has no high percentile for {flat}, so no run is taken to be slow. Add duration_p99_ms.");
        warnings.extend((!flat.is_empty()).then(|| Warning::new("durations-no-tail", message)));
        let known: Vec<_> = [&NAMES[..], &MEANS, &MEMORIES, &OTHERS].concat().iter().filter_map(|it| table.column(it)).collect();
        let is_used = |at: &usize| known.contains(at) || columns.iter().any(|it| it.1 == *at);
        let unused = listed((0..table.headers.len()).filter(|at| !is_used(at)).map(|at| &table.headers[at]).filter(|it| !it.is_empty()));
        let message = format!("{source}: ignored {unused}. Beside durations it reads {}, {}.", MEMORIES[0], OTHERS.join(", "));
        warnings.extend((!unused.is_empty()).then(|| Warning::new("columns-ignored", message)));
        Ok(rows)
    })
}

fn parse_row(
    table: &Table,
    row: &Row<'_>,
    columns: &[(String, usize)],
) -> Result<FunctionRow, Fault> {
    let first = |names: &[&str]| {
        names.iter().filter_map(|it| table.column(it)).find(|it| row.text(Some(*it)).is_some())
    };
    let number = |names: &[&str], range: RangeInclusive<f64>| {
        let Some(column) = first(names) else { return Ok(None) };
        let outside =
            || row.cell_fault(column, format!("must be from {} to {}", range.start(), range.end()));
        row.amount(Some(column))?.filter(|it| range.contains(it)).ok_or_else(outside).map(Some)
    };
    let name = row.text(first(&NAMES)).ok_or_else(|| row.fault("names no function"))?;
    let mut points = Vec::new();
    for (name, column) in columns {
        points.extend(row.amount(Some(*column))?.map(|time| (name.as_str(), Some(time))));
    }
    if points.iter().all(|(name, _)| !name.starts_with('p')) {
        points.extend(number(&MEANS, TIMES)?.map(|mean| ("p50", Some(mean))));
    }
    let durations =
        percentiles(points).map_err(|cause| row.fault(format!("the duration {cause}")))?;
    let usual = FunctionConfig::new(name.into(), durations);
    let function = FunctionConfig {
        objective: number(&["objective_ms"], 0.1..=*TIMES.end())?.map(Millis),
        cpu_fraction: number(&["cpu_fraction"], FRACTIONS)?.unwrap_or(usual.cpu_fraction),
        memory: number(&MEMORIES, MEMORY)?.map_or(usual.memory, Mebibytes),
        cold_start: number(&["cold_start_ms"], TIMES)?.map_or(usual.cold_start, Millis),
        ..usual
    };
    let rate = row.amount(table.column("day_invocations"))?.map(|it| Rps(it / 86_400.0));
    Ok(FunctionRow { function, rate })
}
