//! The workload file: rates of requests over time.

mod prometheus;
mod rows;
mod table;

use tailfit_core::prose::counted;
use tailfit_core::{LoadProfile, Warning};

use crate::Source;
use crate::error::InputError;
use crate::table::escape_formula;

/// Reads a table, or a reply of Prometheus. The last row lasts as long as the median row.
pub fn read_workload(
    source: &Source,
    warnings: &mut Vec<Warning>,
) -> Result<LoadProfile, InputError> {
    source.parse_text(|text| {
        let rows = if text.trim_start().starts_with('{') {
            prometheus::parse(text)?
        } else {
            table::parse(text, source, warnings)?
        };
        let gaps = rows.rows.iter().flat_map(|it| &it.1).filter(|rate| rate.is_none()).count();
        let cells = counted(gaps, "cell");
        let message = format!("{source}: {cells} had no value. Each takes the rate before it.");
        warnings.extend((gaps > 0).then(|| Warning::new("workload-gaps", message)));
        rows.into_profile()
    })
}

/// The file that [`read_workload`] reads.
pub fn write_workload(profile: &LoadProfile) -> std::io::Result<Vec<u8>> {
    let mut writer = csv::Writer::from_writer(Vec::new());
    let columns = profile.columns.iter().map(String::as_str);
    writer.write_record(std::iter::once("time_s").chain(columns).map(escape_formula))?;
    for (start, rates) in &profile.rows {
        let rates = rates.iter().map(|it| (it.0 * 1e5).round() / 1e5);
        writer
            .write_record(std::iter::once(start.seconds()).chain(rates).map(|it| it.to_string()))?;
    }
    writer.into_inner().map_err(|error| error.into_error())
}
