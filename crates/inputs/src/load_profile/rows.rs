//! The rows of a workload file as they were read, and how they become a load profile.

use tailfit_core::{LoadProfile, Millis, Rps, stats};

use crate::error::Fault;

const SHORTEST: Millis = Millis::from_seconds(60.0);
const LONGEST: Millis = Millis::from_seconds(400.0 * 86_400.0);
/// Rows times columns. A few long rows among many short ones would otherwise fill memory.
const MAX_RATES: usize = 30_000_000;

/// The rows in the order of the file.
pub(super) struct RateRows {
    pub columns: Vec<String>,
    /// A time, each column's rate unless that is a gap, and the place to name in an error.
    pub rows: Vec<(Millis, Vec<Option<Rps>>, String)>,
}

pub(super) fn check_size(rows: usize, columns: usize) -> Result<(), Fault> {
    let cause = format!(
        "has {rows} times for {columns} series, but a workload may have at most {MAX_RATES} rates"
    );
    if rows.saturating_mul(columns) > MAX_RATES { Err(Fault::new(cause)) } else { Ok(()) }
}

impl RateRows {
    pub fn into_profile(self) -> Result<LoadProfile, Fault> {
        let Self { columns, rows: mut read } = self;
        read.sort_by(|a, b| a.0.0.total_cmp(&b.0.0));
        read.dedup_by(|a, b| (a.0, &a.1) == (b.0, &b.1));
        if let Some(pair) = read.windows(2).find(|pair| pair[0].0 == pair[1].0) {
            let cause = "repeats the time of another row, with different rates";
            return Err(Fault::at(&pair[1].2, cause));
        }
        let mut steps: Vec<f64> = read.windows(2).map(|pair| (pair[1].0 - pair[0].0).0).collect();
        let cause = "has only one row; a second is needed to show how long a row lasts";
        let step = stats::quantile(&mut steps, 0.5).ok_or(Fault::new(cause))?;

        // A gap is not zero: it takes the rate before it, or at the start the column's first rate.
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
            let cause = format!("lasts {end}, but a workload must last from a minute to 400 days");
            return Err(Fault::new(cause));
        }
        Ok(LoadProfile { columns, rows, end })
    }
}
