//! The workload file: rates of requests over time.

mod reply;
mod table;

use tailfit_core::prose::counted;
use tailfit_core::{LoadProfile, Millis, Rps, Warning, stats};

use crate::Source;
use crate::error::{Fault, InputError};
use crate::table::inert;

const SHORTEST: Millis = Millis::from_seconds(60.0);
const LONGEST: Millis = Millis::from_seconds(400.0 * 86_400.0);
/// Rows times columns. A few long rows among many short ones would otherwise fill memory.
const MOST_RATES: usize = 30_000_000;

/// What a file says, in its own order.
struct Stated {
    columns: Vec<String>,
    /// A time, each column's rate unless that is a gap, and the place to name in an error.
    rows: Vec<(Millis, Vec<Option<Rps>>, String)>,
}

fn check_size(rows: usize, columns: usize) -> Result<(), Fault> {
    let cause = format!(
        "has {rows} times for {columns} series, and a workload may have {MOST_RATES} rates"
    );
    if rows.saturating_mul(columns) > MOST_RATES { Err(Fault::new(cause)) } else { Ok(()) }
}

/// Reads a table, or a reply of Prometheus. The last row lasts as long as the usual one.
pub fn read_workload(
    source: &Source,
    warnings: &mut Vec<Warning>,
) -> Result<LoadProfile, InputError> {
    source.parse_text(|text| {
        let stated = if text.trim_start().starts_with('{') {
            reply::parse(text)?
        } else {
            table::parse(text, source, warnings)?
        };
        let gaps = stated.rows.iter().flat_map(|it| &it.1).filter(|rate| rate.is_none()).count();
        let message = format!(
            "{source}: {} had no value, so the rate before each holds.",
            counted(gaps, "cell")
        );
        warnings.extend((gaps > 0).then(|| Warning::new("workload-gaps", message)));
        stated.ordered()
    })
}

impl Stated {
    fn ordered(self) -> Result<LoadProfile, Fault> {
        let Self { columns, rows: mut read } = self;
        read.sort_by(|a, b| a.0.0.total_cmp(&b.0.0));
        read.dedup_by(|a, b| (a.0, &a.1) == (b.0, &b.1));
        if let Some(pair) = read.windows(2).find(|pair| pair[0].0 == pair[1].0) {
            return Err(Fault::at(&pair[1].2, "has the time of another row, with other rates"));
        }
        let mut steps: Vec<f64> = read.windows(2).map(|pair| (pair[1].0 - pair[0].0).0).collect();
        let step = stats::quantile(&mut steps, 0.5)
            .ok_or(Fault::new("has one row, and needs two to show how long it lasts"))?;

        // A gap is not zero: the rate before it holds, and before the first value that one does.
        let first = |(at, name): (usize, &String)| {
            read.iter()
                .find_map(|(_, rates, _)| rates[at])
                .ok_or_else(|| Fault::at(format!("column {name}"), "has no rates"))
        };
        let mut held: Vec<Rps> = columns.iter().enumerate().map(first).collect::<Result<_, _>>()?;
        let row = |(time, rates, _): &(Millis, Vec<Option<Rps>>, String)| {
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
        Ok(LoadProfile { columns, rows, end })
    }
}

/// The file that [`read_workload`] reads.
pub fn write_workload(workload: &LoadProfile) -> std::io::Result<Vec<u8>> {
    let mut writer = csv::Writer::from_writer(Vec::new());
    writer.write_record(
        std::iter::once("time_s").chain(workload.columns.iter().map(String::as_str)).map(inert),
    )?;
    for (start, rates) in &workload.rows {
        let rates = rates.iter().map(|it| (it.0 * 1e5).round() / 1e5);
        writer
            .write_record(std::iter::once(start.seconds()).chain(rates).map(|it| it.to_string()))?;
    }
    writer.into_inner().map_err(|error| error.into_error())
}
