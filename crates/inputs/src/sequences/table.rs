//! Sequences as a table, with a row for each step of each window.

use std::collections::{BTreeMap, HashMap};

use tailfit_core::{Millis, Sequences, Window};

use crate::error::Fault;
use crate::table::{Row, Table, escape_formula};
use crate::time_column::TimeColumn;

const KEYS: [&str; 7] = ["id", "label", "step", "container", "family", "start", "lead_s"];
/// Missing steps become gaps. This keeps a few far-apart steps from filling memory.
const MAX_STEPS_PER_ROW: u64 = 50;
/// Steps times channels, gaps included.
const MAX_VALUES: u64 = 200_000_000;

struct PartialWindow {
    window: Window,
    /// By step.
    rows: BTreeMap<i64, Vec<f32>>,
}

pub(super) fn parse(text: &str) -> Result<Sequences, Fault> {
    let table = Table::parse(text, &["step"])?;
    let keys @ [id, label, step, container, family, start, lead] = KEYS.map(|it| table.column(it));
    let (Some(id), Some(step)) = (id, step) else {
        return Err(Fault::new("needs the columns id and step"));
    };
    let is_channel = |at: &usize| !keys.contains(&Some(*at)) && !table.headers[*at].is_empty();
    let channels: Vec<usize> = (0..table.headers.len()).filter(is_channel).collect();
    if channels.is_empty() {
        let cause = "has no column of measurements; add one for each channel, such as cpu";
        return Err(Fault::new(cause));
    }
    let time_column = start.map(|it| TimeColumn::of(&table, it)).transpose()?;
    let (mut partials, mut positions): (Vec<PartialWindow>, HashMap<String, usize>) =
        Default::default();
    for row in table.rows() {
        let name = row.text(Some(id)).ok_or_else(|| row.cell_fault(id, "is empty"))?;
        let position = *positions.entry(name.into()).or_insert_with(|| {
            let window = Window { id: name.into(), ..Window::default() };
            partials.push(PartialWindow { window, rows: BTreeMap::new() });
            partials.len() - 1
        });
        let PartialWindow { window, rows } = &mut partials[position];
        check_consistent(&row, label, &mut window.label)?;
        check_consistent(&row, container, &mut window.container)?;
        check_consistent(&row, family, &mut window.family)?;
        let times = time_column.filter(|_| row.text(start).is_some());
        let moment = times.map(|it| it.read(&row)).transpose()?;
        window.start = window.start.into_iter().chain(moment).reduce(Millis::min);
        let stated_lead = row.amount(lead)?.map(Millis::from_seconds);
        window.lead = window.lead.into_iter().chain(stated_lead).reduce(Millis::min);
        let number = Some(row.required(step)?).filter(|it| it.fract() == 0.0);
        let number = number.ok_or_else(|| row.cell_fault(step, "must be a whole number"))?;
        let values = channels.iter().map(|it| row.measurement(*it)).collect::<Result<_, _>>()?;
        if rows.insert(number as i64, values).is_some() {
            return Err(row.fault(format!("{name:?} has the step {number} twice")));
        }
    }
    let windows = windows(partials, channels.len())?;
    let channels = channels.iter().map(|it| table.headers[*it].clone()).collect();
    Ok(Sequences { channels, slot: slot(&windows), windows })
}

/// Checks that all rows of a window that fill this column agree.
fn check_consistent(
    row: &Row<'_>,
    column: Option<usize>,
    own: &mut Option<String>,
) -> Result<(), Fault> {
    let Some((column, text)) = column.zip(row.text(column)) else { return Ok(()) };
    let earlier = own.get_or_insert_with(|| text.into());
    let cause = || format!("is {text:?}, but {earlier:?} in an earlier row of this id");
    if earlier == text { Ok(()) } else { Err(row.cell_fault(column, cause())) }
}

/// Steps may be numbered from any start, and in any stride.
fn windows(partials: Vec<PartialWindow>, channels: usize) -> Result<Vec<Window>, Fault> {
    fn gcd(a: i64, b: i64) -> i64 {
        if b == 0 { a } else { gcd(b, a % b) }
    }
    let first = |partial: &PartialWindow| partial.rows.keys().next().copied().unwrap_or(0);
    let offsets = partials.iter().flat_map(|it| it.rows.keys().map(|step| step - first(it)));
    let stride = offsets.fold(0, gcd).max(1);
    let steps = |partial: &PartialWindow| {
        partial.rows.keys().next_back().map_or(0, |last| (last - first(partial)) / stride + 1)
            as u64
    };
    let all_steps = partials.iter().map(steps).fold(0, u64::saturating_add);
    if all_steps > MAX_STEPS_PER_ROW * partials.iter().map(|it| it.rows.len() as u64).sum::<u64>() {
        return Err(Fault::new(
            "lacks nearly all steps between the first and the last of each id; number the steps 0, 1, 2 and so on",
        ));
    }
    if all_steps.saturating_mul(channels as u64) > MAX_VALUES {
        return Err(Fault::new(format!("has over {MAX_VALUES} values, counting missing steps")));
    }
    let window = |partial: PartialWindow| {
        let (mut series, first) =
            (vec![vec![f32::NAN; steps(&partial) as usize]; channels], first(&partial));
        for (step, values) in partial.rows {
            let at = ((step - first) / stride) as usize;
            series.iter_mut().zip(values).for_each(|(series, value)| series[at] = value);
        }
        Window { series, ..partial.window }
    };
    Ok(partials.into_iter().map(window).collect())
}

/// The time between steps. A recorded window's id ends in the Unix second of its last step.
fn slot(windows: &[Window]) -> Option<Millis> {
    let own = |it: &Window| {
        let end = Millis::from_seconds(it.id.rsplit_once('@')?.1.parse().ok()?);
        Some((end - it.start?) / (it.steps() - 1) as f64)
    };
    let mut all = windows.iter().filter(|it| it.steps() > 1).map(own);
    all.next()?.filter(|first| (1e3..1e10).contains(&first.0) && all.all(|it| it == Some(*first)))
}

/// Writes CSV, with five significant digits.
pub fn write_sequences(data: &Sequences) -> std::io::Result<Vec<u8>> {
    let mut writer = csv::Writer::from_writer(Vec::new());
    writer.write_record(KEYS.into_iter().chain(data.channels.iter().map(String::as_str)))?;
    let short = |value: f32| {
        format!("{value:.4e}").parse().ok().filter(|it: &f32| !it.is_nan()).map(|it| it.to_string())
    };
    for it in &data.windows {
        let start = it.start.and_then(|it| jiff::Timestamp::from_millisecond(it.0 as i64).ok());
        let (id, start) = (Some(it.id.clone()), start.map(|it| it.to_string()));
        let lead = it.lead.map(|it| it.seconds().to_string());
        for step in 0..it.steps() {
            let number = Some(step.to_string());
            let keys = [&id, &it.label, &number, &it.container, &it.family, &start, &lead];
            let keys = keys.into_iter().map(|it| it.as_deref().map(escape_formula));
            let values = it.series.iter().map(|it| short(it[step]));
            writer.write_record(keys.chain(values).map(Option::unwrap_or_default))?;
        }
    }
    writer.into_inner().map_err(|error| error.into_error())
}
