//! A table of functions and how long they run.

use std::collections::HashSet;
use std::ops::RangeInclusive;

use tailfit_core::prose::listed;
use tailfit_core::{FunctionConfig, Language, Mebibytes, Millis, Rps, Runtime, Warning};

use crate::Source;
use crate::error::{Fault, InputError};
use crate::pool::{
    FRACTIONS, MAX_FUNCTIONS, MEMORY, PRIORITIES, SLOTS, TIMES, percentiles, share_of,
};
use crate::table::{Row, Table, letters};

const NAMES: [&str; 3] = ["function", "name", "action"];
const MEANS: [&str; 2] = ["duration_mean_ms", "duration_ms"];
const OTHERS: [&str; 9] = [
    "objective_ms",
    "cpu_fraction",
    "cold_start_ms",
    "day_invocations",
    "priority",
    "runtime",
    "concurrency",
    "cores",
    "start_cpu_ms",
];
/// Memory columns, in order of preference.
const MEMORIES: [&str; 5] =
    ["memory_mib", "memory_mb", "memory_p99_mb", "memory_mean_mb", "memory_p50_mb"];

/// One row.
#[derive(Clone, Debug, PartialEq)]
pub struct FunctionRow {
    /// The function, with defaults for what the table does not say.
    pub function: FunctionConfig,
    /// Its mean rate, if the table says.
    pub rate: Option<Rps>,
}

/// Reads the table, and warns of missing percentiles and ignored columns.
pub fn read_functions(
    source: &Source,
    warnings: &mut Vec<Warning>,
) -> Result<Vec<FunctionRow>, InputError> {
    source.parse_text(|text| {
        let table = Table::parse(text, &NAMES)?;
        let columns = duration_columns(&table);
        let rows = parse_rows(&table, &columns)?;
        warnings.extend(no_tail_warning(source, &rows));
        warnings.extend(ignored_columns_warning(source, &table, &columns));
        Ok(rows)
    })
}

/// The columns of durations, each with the name of its percentile.
fn duration_columns(table: &Table) -> Vec<(String, usize)> {
    let named = |(at, header): (usize, &String)| {
        let letters: String = letters(header).collect();
        let name = letters.strip_prefix("duration")?.strip_suffix("ms")?;
        share_of(name).map(|_| (name.to_owned(), at))
    };
    table.headers.iter().enumerate().filter_map(named).collect()
}

fn parse_rows(table: &Table, columns: &[(String, usize)]) -> Result<Vec<FunctionRow>, Fault> {
    if columns.is_empty() && MEANS.iter().all(|it| table.column(it).is_none()) {
        return Err(Fault::new("needs columns such as duration_p50_ms and duration_p99_ms"));
    }
    let count = table.rows().count();
    if count > MAX_FUNCTIONS {
        let cause = format!("has {count} functions, and a pool may have {MAX_FUNCTIONS}");
        return Err(Fault::new(cause));
    }
    let mut names = HashSet::new();
    let parse = |row: Row<'_>| {
        let read = parse_row(table, &row, columns)?;
        match names.insert(read.function.name.clone()) {
            true => Ok(read),
            false => Err(row.fault(format!("{:?} is listed twice", read.function.name))),
        }
    };
    table.rows().map(parse).collect()
}

fn no_tail_warning(source: &Source, rows: &[FunctionRow]) -> Option<Warning> {
    let is_flat = |it: &&FunctionRow| it.function.durations.iter().all(|(share, _)| *share < 0.9);
    let flat = listed(rows.iter().filter(is_flat).map(|it| &it.function.name));
    let message = format!(
        "{source}: has no p90 or higher for {flat}, so tailfit assumes that there are no slow runs. Add the column duration_p99_ms."
    );
    (!flat.is_empty()).then(|| Warning::new("durations-no-tail", message))
}

fn ignored_columns_warning(
    source: &Source,
    table: &Table,
    durations: &[(String, usize)],
) -> Option<Warning> {
    let named = [&NAMES[..], &MEANS, &MEMORIES, &OTHERS].concat();
    let mut used: Vec<usize> = named.iter().filter_map(|it| table.column(it)).collect();
    used.extend(durations.iter().map(|(_, at)| at));
    let unused =
        table.headers.iter().enumerate().filter(|(at, it)| !used.contains(at) && !it.is_empty());
    let unused = listed(unused.map(|(_, it)| it));
    let (memory, others) = (MEMORIES[0], OTHERS.join(", "));
    let message = format!(
        "{source}: ignored the column(s) {unused}. Besides names and durations, tailfit reads {memory}, {others}."
    );
    (!unused.is_empty()).then(|| Warning::new("columns-ignored", message))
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
    let whole = |name: &str, range: RangeInclusive<f64>| {
        let Some(column) = first(&[name]) else { return Ok(None) };
        let (least, most) = (range.start(), range.end());
        let wrong =
            || row.cell_fault(column, format!("must be a whole number from {least} to {most}"));
        let stated = f64::from(row.measurement(column)?);
        Some(stated)
            .filter(|it| it.fract() == 0.0 && range.contains(it))
            .ok_or_else(wrong)
            .map(Some)
    };
    let language = |column| {
        let name = row.text(Some(column)).unwrap_or_default();
        Language::named(name).map_err(|cause| row.cell_fault(column, cause))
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
    let defaults = FunctionConfig::new(name.into(), durations);
    let function = FunctionConfig {
        objective: number(&["objective_ms"], 0.1..=*TIMES.end())?.map(Millis),
        cpu_fraction: number(&["cpu_fraction"], FRACTIONS)?.unwrap_or(defaults.cpu_fraction),
        memory: number(&MEMORIES, MEMORY)?.map_or(defaults.memory, Mebibytes),
        cold_start: number(&["cold_start_ms"], TIMES)?.map_or(defaults.cold_start, Millis),
        priority: whole("priority", PRIORITIES)?.map_or(defaults.priority, |it| it as i32),
        runtime: Runtime {
            language: first(&["runtime"]).map(language).transpose()?,
            slots: whole("concurrency", SLOTS)?.map(|it| it as u32),
            cores: whole("cores", SLOTS)?.map(|it| it as u32),
            start_cpu: number(&["start_cpu_ms"], TIMES)?.map(Millis),
            ..Runtime::default()
        },
        ..defaults
    };
    let rate = row.amount(table.column("day_invocations"))?.map(|it| Rps(it / 86_400.0));
    Ok(FunctionRow { function, rate })
}
