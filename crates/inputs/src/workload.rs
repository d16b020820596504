//! The workload file: rates of requests over time.

use jiff::Timestamp;
use jiff::civil::DateTime;
use jiff::tz::TimeZone;
use tailfit_core::naming::{counted, listed};
use tailfit_core::{Millis, Rps, Warning, Workload, stats};

use crate::Source;
use crate::error::{Fault, InputError};
use crate::table::{Row, Table};

const TIME_COLUMNS: [&str; 5] = ["time_s", "timestamp", "time", "datetime", "date"];
/// What exports write where a series has no value.
const NO_VALUE: [&str; 8] = ["nan", "null", "none", "n/a", "undefined", "inf", "+inf", "-inf"];
const SHORTEST: Millis = Millis::from_seconds(60.0);
const LONGEST: Millis = Millis::from_seconds(400.0 * 86_400.0);
/// As seconds since 1970 this is three thousand years away, so from here on a number is milliseconds.
const MILLISECONDS_FROM: f64 = 1e11;

/// Reads a workload, whose rows may be in any order. The last row lasts as long as the usual one.
pub fn read_workload(source: &Source, warnings: &mut Vec<Warning>) -> Result<Workload, InputError> {
    source.parse_text(|text| {
        let table = Table::parse_any(text, &TIME_COLUMNS)?;
        let clocks: Vec<usize> =
            TIME_COLUMNS.iter().filter_map(|name| table.column(name)).collect();
        let is_rate = |at: &usize| !clocks.contains(at) && !table.headers[*at].is_empty();
        let mut columns: Vec<usize> = (0..table.headers.len()).filter(is_rate).collect();
        if let Some(total) = table.column(Workload::TOTAL).filter(|_| columns.len() > 1) {
            let others = columns.iter().filter(|at| **at != total).map(|at| &table.headers[*at]);
            let message =
                format!("{source}: has the column rps, so it does not use {}.", listed(others));
            warnings.push(Warning::new("columns-ignored", message));
            columns = vec![total];
        }
        let clock = clocks.first().filter(|_| !columns.is_empty());
        let clock =
            *clock.ok_or(Fault::new("needs a column rps, or one for each API or function"))?;

        let mut read = Vec::new();
        for row in table.rows() {
            let rates: Vec<_> =
                columns.iter().map(|at| rate(&row, *at)).collect::<Result<_, _>>()?;
            read.push((time(&row, clock)?, rates, row));
        }
        read.sort_by(|a, b| a.0.0.total_cmp(&b.0.0));
        read.dedup_by(|a, b| (a.0, &a.1) == (b.0, &b.1));
        if let Some(pair) = read.windows(2).find(|pair| pair[0].0 == pair[1].0) {
            return Err(pair[1].2.fault("has the time of another row, with other rates"));
        }
        let mut steps: Vec<f64> = read.windows(2).map(|pair| (pair[1].0 - pair[0].0).0).collect();
        let step = stats::quantile(&mut steps, 0.5)
            .ok_or(Fault::new("has one row, and needs two to show how long it lasts"))?;

        // A gap is not zero: the rate before it holds, and before the first value that one does.
        let first = |(index, at): (usize, &usize)| {
            let found = read.iter().find_map(|(_, rates, _)| rates[index]);
            found.ok_or_else(|| Fault::at(format!("column {}", table.headers[*at]), "has no rates"))
        };
        let mut held: Vec<Rps> = columns.iter().enumerate().map(first).collect::<Result<_, _>>()?;
        let row = |(time, rates, _): &(Millis, Vec<Option<Rps>>, Row<'_>)| {
            held.iter_mut().zip(rates).for_each(|(held, rate)| *held = rate.unwrap_or(*held));
            (*time - read[0].0, held.clone())
        };
        let rows: Vec<_> = read.iter().map(row).collect();
        let end = rows.last().map_or(Millis::ZERO, |(time, _)| *time) + Millis(step);
        if !(SHORTEST..=LONGEST).contains(&end) {
            return Err(Fault::new(format!(
                "lasts {end}, and must last from a minute to 400 days"
            )));
        }
        let gaps =
            read.iter().flat_map(|(_, rates, _)| rates).filter(|rate| rate.is_none()).count();
        let message = format!(
            "{source}: {} had no value, so the rate before each holds.",
            counted(gaps, "cell")
        );
        warnings.extend((gaps > 0).then(|| Warning::new("workload-gaps", message)));
        let columns = columns.iter().map(|at| table.headers[*at].clone()).collect();
        Ok(Workload { columns, rows, end })
    })
}

fn rate(row: &Row<'_>, column: usize) -> Result<Option<Rps>, Fault> {
    let is_gap =
        row.text(Some(column)).is_some_and(|text| NO_VALUE.contains(&&*text.to_lowercase()));
    Ok(if is_gap { None } else { row.amount(Some(column))?.map(Rps) })
}

/// A date with no zone is taken as UTC, since only the differences matter.
pub(crate) fn time(row: &Row<'_>, column: usize) -> Result<Millis, Fault> {
    let text = row.text(Some(column)).ok_or_else(|| row.cell_fault(column, "is empty"))?;
    if let Some(millis) =
        text.parse::<f64>().ok().filter(|it| (MILLISECONDS_FROM..1e14).contains(it))
    {
        return Ok(Millis(millis));
    }
    if !text.contains([':', '/']) && text.matches('-').count() < 2 {
        return row.required(column).map(Millis::from_seconds);
    }
    let unzoned = || TimeZone::UTC.to_timestamp(text.parse::<DateTime>()?);
    let time = text.parse::<Timestamp>().or_else(|_| unzoned()).map_err(|_| {
        row.cell_fault(
            column,
            format!("{text:?} is neither seconds nor a time such as 2025-03-01T09:30:00Z"),
        )
    })?;
    Ok(Millis(time.as_millisecond() as f64))
}

/// The file that [`read_workload`] reads.
pub fn write_workload(workload: &Workload) -> std::io::Result<Vec<u8>> {
    let mut writer = csv::Writer::from_writer(Vec::new());
    writer.write_record(
        std::iter::once("time_s").chain(workload.columns.iter().map(String::as_str)),
    )?;
    for (start, rates) in &workload.rows {
        let rates = rates.iter().map(|it| (it.0 * 1e5).round() / 1e5);
        writer
            .write_record(std::iter::once(start.seconds()).chain(rates).map(|it| it.to_string()))?;
    }
    writer.into_inner().map_err(|error| error.into_error())
}
