//! The samples file: latency measured under known loads and allocations.

use tailfit_core::{Cores, Millis, Percentile, Rps, Sample, Samples, ServiceLoad, version};

use crate::Source;
use crate::error::{Fault, InputError};
use crate::table::{Row, Table, escape_formula};

/// A file without the column is of version 1.
const VERSION: u32 = 1;
const LIVE: &str = "live";
/// The last is optional.
const MEASURES: [&str; 4] = ["rps", "replicas", "cpu", "cpu_ms_per_request"];

/// The columns of one service: those that it must have, and that of its CPU for each call.
type Columns = ([usize; 3], Option<usize>);

/// Reads a samples file.
pub fn read_samples(source: &Source) -> Result<Samples, InputError> {
    source.parse_text(|text| {
        let table = Table::parse(text, &["latency_ms"])?;
        let latency = table.column("latency_ms").ok_or(Fault::new("has no column latency_ms"))?;
        let (services, columns) = service_columns(&table)?;
        let run = table.column("run");
        let notes = ["version", "percentile", "api"].map(|name| table.column(name));
        let source = table.column("source");
        let live = table.rows().any(|row| row.text(source) == Some(LIVE));
        let mut samples = Samples { services, live, ..Samples::default() };
        for row in table.rows() {
            let (percentile, api) = measured(&row, notes)?;
            if !samples.rows.is_empty() && (percentile, &api) != (samples.percentile, &samples.api)
            {
                return Err(row.fault("measures another percentile or API than the rows above"));
            }
            (samples.percentile, samples.api) = (percentile, api);
            let load = |&([rps, replicas, cpu], _): &Columns| {
                Ok(ServiceLoad {
                    rps: Rps(row.required(rps)?),
                    replicas: row.positive(replicas)?,
                    cpu: Cores(row.positive(cpu)?),
                })
            };
            let cost = |(_, at): &Columns| Ok(row.amount(*at)?.map(Millis));
            samples.rows.push(Sample {
                cpu_per_call: columns.iter().map(cost).collect::<Result<_, Fault>>()?,
                latency: Millis(row.positive(latency)?),
                run: row.text(run).map(str::to_owned),
                services: columns.iter().map(load).collect::<Result<_, Fault>>()?,
            });
        }
        Ok(samples)
    })
}

fn measured(
    row: &Row<'_>,
    [version, percentile, api]: [Option<usize>; 3],
) -> Result<(Option<Percentile>, Option<String>), Fault> {
    let stated = row.amount(version)?.map(|it| it.ceil() as u64);
    version::check(stated, VERSION).map_err(|newer| row.fault(newer))?;
    let percentile = row.amount(percentile)?.map(Percentile::try_from).transpose();
    Ok((percentile.map_err(|error| row.fault(error))?, row.text(api).map(str::to_owned)))
}

/// The services, and the columns of each in the order of [`MEASURES`].
fn service_columns(table: &Table) -> Result<(Vec<String>, Vec<Columns>), Fault> {
    let mut found: Vec<(&str, [Option<usize>; 4])> = Vec::new();
    for (column, header) in table.headers.iter().enumerate() {
        let Some((service, measure)) = header.rsplit_once(':') else { continue };
        let is_measure = |name: &&str| name.eq_ignore_ascii_case(measure.trim());
        let Some(slot) = MEASURES.iter().position(is_measure) else { continue };
        let index = found.iter().position(|(name, _)| *name == service).unwrap_or_else(|| {
            found.push((service, [None; 4]));
            found.len() - 1
        });
        found[index].1[slot] = Some(column);
    }
    if found.is_empty() {
        return Err(Fault::new("has no columns SERVICE:rps, SERVICE:replicas and SERVICE:cpu"));
    }
    let complete = |(service, columns): (&str, [Option<usize>; 4])| match columns {
        [Some(rps), Some(replicas), Some(cpu), cost] => {
            Ok((service.to_owned(), ([rps, replicas, cpu], cost)))
        }
        _ => Err(Fault::new(format!("needs {service}:rps, {service}:replicas and {service}:cpu"))),
    };
    found.into_iter().map(complete).collect()
}

/// The samples as a file that [`read_samples`] reads.
pub fn write_samples(samples: &Samples) -> std::io::Result<Vec<u8>> {
    let mut notes = vec![("version", VERSION.to_string())];
    notes.extend(samples.percentile.map(|it| ("percentile", f64::from(it).to_string())));
    notes.extend(samples.api.clone().map(|api| ("api", escape_formula(&api))));
    notes.extend(samples.live.then(|| ("source", LIVE.into())));
    let has_runs = samples.rows.iter().any(|row| row.run.is_some());
    let has_costs = samples.rows.iter().flat_map(|row| &row.cpu_per_call).any(Option::is_some);
    let measures = &MEASURES[..MEASURES.len() - usize::from(!has_costs)];

    let mut writer = csv::Writer::from_writer(Vec::new());
    let mut header = vec!["latency_ms".to_owned()];
    header.extend(has_runs.then(|| "run".to_owned()));
    for service in &samples.services {
        header.extend(measures.iter().map(|measure| format!("{service}:{measure}")));
    }
    header.extend(notes.iter().map(|(name, _)| (*name).to_owned()));
    writer.write_record(header.iter().map(|it| escape_formula(it)))?;

    let number = |value: f64| ((value * 1e6).round() / 1e6).to_string();
    for row in &samples.rows {
        let mut cells = vec![number(row.latency.0)];
        cells.extend(has_runs.then(|| escape_formula(row.run.as_deref().unwrap_or_default())));
        for (at, load) in row.services.iter().enumerate() {
            cells.extend([load.rps.0, load.replicas, load.cpu.0].map(number));
            let cost = row.cpu_per_call.get(at).copied().flatten();
            cells.extend(has_costs.then(|| cost.map(|it| number(it.0)).unwrap_or_default()));
        }
        cells.extend(notes.iter().map(|(_, value)| value.clone()));
        writer.write_record(&cells)?;
    }
    writer.into_inner().map_err(|error| error.into_error())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_cpu_per_call_is_kept_where_it_was_measured() {
        let text = "latency_ms,a:rps,a:replicas,a:cpu,a:cpu_ms_per_request,version\n\
                    40,10,1,0.5,2.5,1\n50,20,1,0.5,,1\n";
        let samples = read_samples(&Source::memory("s.csv", text.as_bytes())).unwrap();
        let costs = Vec::from_iter(samples.rows.iter().map(|it| it.cpu_per_call[0]));
        assert_eq!(costs, [Some(Millis(2.5)), None]);
        assert_eq!(write_samples(&samples).unwrap(), text.as_bytes());
    }
}
