//! The history table: CPU and memory for each container at each time.

use std::collections::BTreeMap;

use tailfit_core::{
    ContainerId, MINUTE, Mebibytes, Millis, PodHistory, Series, UsageHistory, stats,
};

use crate::Source;
use crate::error::{Fault, InputError};
use crate::numbers::is_gap;
use crate::table::{Row, Table, escape_formula};
use crate::time_column::TimeColumn;

const TIME_COLUMNS: [&str; 5] = ["time_s", "timestamp", "time", "datetime", "date"];
const NAME_COLUMNS: [&str; 5] = ["workload", "namespace", "kind", "container", "pod"];
const VALUE_COLUMNS: [&str; 4] =
    ["cpu_cores", "memory_mib", "oom_killed_at_mib", "throttled_share"];
/// Missing steps become gaps. This keeps a few far-apart rows from filling memory.
const MAX_STEPS_PER_ROW: f64 = 20.0;
/// No pod has more, so such a figure is in another unit.
const MOST_CORES: f64 = 1024.0;
const MOST_MEMORY: Mebibytes = Mebibytes(4_194_304.0);
const LONGEST: Millis = Millis::from_seconds(1000.0 * 86_400.0);

/// One pod's rows: a time, and the values of [`VALUE_COLUMNS`].
type Rows = Vec<(Millis, [Option<f32>; 4])>;

/// Reads a history table.
pub fn read_history(source: &Source) -> Result<UsageHistory, InputError> {
    source.parse_text(parse)
}

fn parse(text: &str) -> Result<UsageHistory, Fault> {
    let table = Table::parse(text, &["workload"])?;
    let time = TIME_COLUMNS.iter().find_map(|it| table.column(it));
    let time = time.ok_or_else(|| Fault::new("needs a column named time_s or timestamp"))?;
    let times = TimeColumn::of(&table, time)?;
    let names = NAME_COLUMNS.map(|it| table.column(it));
    let columns = VALUE_COLUMNS.map(|it| table.column(it));
    if columns[..2] == [None, None] {
        return Err(Fault::new("needs a column named cpu_cores or memory_mib"));
    }
    let mut pods: BTreeMap<[Option<&str>; 5], Rows> = BTreeMap::new();
    let [mut start, mut end] = [f64::INFINITY, f64::NEG_INFINITY].map(Millis);
    for row in table.rows() {
        let key = names.map(|it| row.text(it));
        if key[0].is_none() {
            return Err(row.fault("names no workload"));
        }
        let time = times.read(&row)?;
        (start, end) = (start.min(time), end.max(time));
        if end - start > LONGEST {
            let cause = "is over 1,000 days from another row; give all times in one unit";
            return Err(row.fault(cause));
        }
        pods.entry(key).or_default().push((time, values(&row, columns)?));
    }
    let mut history = UsageHistory { end, ..UsageHistory::default() };
    for ([workload, namespace, kind, container, pod], rows) in pods {
        let [namespace, kind, container] =
            [namespace, kind, container].map(|it| it.map(Into::into));
        let id = ContainerId {
            workload: workload.unwrap_or_default().into(),
            namespace,
            kind,
            container,
        };
        history.containers.entry(id).or_default().push(pod_history(pod.unwrap_or_default(), &rows));
    }
    Ok(history)
}

fn values(row: &Row<'_>, columns: [Option<usize>; 4]) -> Result<[Option<f32>; 4], Fault> {
    let bounds = [MOST_CORES, MOST_MEMORY.0, MOST_MEMORY.0, 1.0];
    let mut values = [None; 4];
    for ((value, column), most) in values.iter_mut().zip(columns).zip(bounds) {
        let column = column.filter(|it| !row.text(Some(*it)).is_none_or(is_gap));
        let amount = row.amount(column)?;
        if let Some((column, amount)) = column.zip(amount).filter(|it| it.1 > most) {
            return Err(row.cell_fault(column, format!("{amount} is over {most}; check its unit")));
        }
        *value = amount.map(|it| it as f32);
    }
    Ok(values)
}

fn pod_history(pod: &str, rows: &Rows) -> PodHistory {
    let column =
        |at: usize| rows.iter().filter_map(move |(time, it)| Some((*time, f64::from(it[at]?))));
    let largest = |at: usize| column(at).map(|it| it.1).reduce(f64::max);
    PodHistory {
        pod: pod.into(),
        cpu: series(column(0).collect()),
        // No running process takes no memory, so an export that fills gaps with zero means a gap.
        memory: series(column(1).filter(|it| it.1 > 0.0).collect()),
        killed_at: largest(2).map(Mebibytes),
        throttled: largest(3).unwrap_or(0.0),
    }
}

/// Its step is the median time between two rows.
fn series(mut points: Vec<(Millis, f64)>) -> Series {
    points.sort_by(|a, b| a.0.0.total_cmp(&b.0.0));
    let gaps = points.windows(2).map(|it| (it[1].0 - it[0].0).0);
    let mut gaps = Vec::from_iter(gaps.filter(|it| *it > 0.0));
    let least = gaps.iter().sum::<f64>() / (MAX_STEPS_PER_ROW * points.len().max(1) as f64);
    let step = stats::quantile(&mut gaps, 0.5).unwrap_or(MINUTE.0).max(least).max(1000.0);
    let mut series = Series::new(Millis(step));
    points.into_iter().for_each(|(time, value)| series.raise(time, value));
    series
}

/// Writes CSV that [`read_history`] reads.
pub fn write_history(history: &UsageHistory) -> std::io::Result<Vec<u8>> {
    let mut writer = csv::Writer::from_writer(Vec::new());
    writer.write_record(NAME_COLUMNS.iter().chain(&["time_s"]).chain(&VALUE_COLUMNS))?;
    for (id, pod) in
        history.containers.iter().flat_map(|(id, pods)| pods.iter().map(move |it| (id, it)))
    {
        let mut rows: BTreeMap<i64, [Option<f64>; 4]> = BTreeMap::new();
        for (at, series) in [&pod.cpu, &pod.memory].into_iter().enumerate() {
            for (time, value) in series.points() {
                rows.entry(time.seconds() as i64).or_default()[at] = Some(value);
            }
        }
        if let Some(last) = rows.values_mut().next_back() {
            last[2..].copy_from_slice(&[pod.killed_at.map(|it| it.0), Some(pod.throttled)]);
        }
        let names = [
            Some(&id.workload),
            id.namespace.as_ref(),
            id.kind.as_ref(),
            id.container.as_ref(),
            Some(&pod.pod),
        ];
        let names = names.map(|it| it.map(|it| escape_formula(it)).unwrap_or_default());
        for (time, values) in rows {
            let values = values.map(|it| it.map(|it| (it as f32).to_string()).unwrap_or_default());
            writer.write_record(names.iter().chain(&[time.to_string()]).chain(&values))?;
        }
    }
    writer.into_inner().map_err(|error| error.into_error())
}
