//! The usage file: what each service was measured to use.

use std::iter::once;

use tailfit_core::prose::listed;
use tailfit_core::{
    Cores, MAX_SLOTS, MIN_PLAUSIBLE_CPU_PER_CALL, Mebibytes, Millis, Rps, Usage, WarmUp, Warning,
};

use crate::error::{Fault, InputError};
use crate::table::{Row, Table, escape_formula};
use crate::{Source, quantity};

const COLUMNS: [&str; 13] = [
    "service",
    "cpu_ms_per_request",
    "cpu_cores",
    "rps",
    "memory_mib",
    "idle_cpu",
    "max_pod_cpu",
    "startup_s",
    "slots",
    "background_share",
    "startup_cpu_s",
    WARM_UP_COLUMNS[0],
    WARM_UP_COLUMNS[1],
];
const WARM_UP_COLUMNS: [&str; 2] = ["warm_up_extra", "warm_up_half_life_s"];
/// No start or warm-up that a rollout waits for takes longer than this many seconds.
const LONGEST_WARM_UP: f64 = 3600.0;
const MOST_BACKGROUND_SHARE: f64 = 0.9;
const MOST_WARM_UP_EXTRA: f64 = 100.0;

/// Reads a usage file, and warns of what looks like a mistake in it.
pub fn read_usage(source: &Source, warnings: &mut Vec<Warning>) -> Result<Vec<Usage>, InputError> {
    source.parse_text(|text| {
        let table = Table::parse(text, &["service"])?;
        let has = |name| table.column(name).is_some();
        if !(has("cpu_ms_per_request") || has("cpu_cores") && has("rps")) {
            return Err(Fault::new("needs the column cpu_ms_per_request, or cpu_cores and rps"));
        }
        let (mut services, mut names) = (Vec::new(), std::collections::HashSet::new());
        for row in table.rows() {
            let usage = parse_row(&table, &row)?;
            if !names.insert(usage.service.clone()) {
                return Err(row.fault(format!("{:?} is listed twice", usage.service)));
            }
            services.push(usage);
        }
        warnings.extend(likely_mistakes(source, &table, &services));
        Ok(services)
    })
}

fn likely_mistakes(
    source: &Source,
    table: &Table,
    services: &[Usage],
) -> impl Iterator<Item = Warning> {
    let known = COLUMNS.map(|name| table.column(name));
    let headers = table.headers.iter().zip(0..);
    let unknown = headers.filter(|(name, at)| !name.is_empty() && !known.contains(&Some(*at)));
    let unknown = listed(unknown.map(|(name, _)| name));
    let ignored =
        format!("{source}: ignored the column(s) {unknown}. tailfit reads {}.", COLUMNS.join(", "));
    let tiny =
        services.iter().filter(|usage| usage.cpu_per_call < MIN_PLAUSIBLE_CPU_PER_CALL).count();
    let implausible = format!(
        "{source}: most services use under {MIN_PLAUSIBLE_CPU_PER_CALL} of CPU for a call. If those figures are in seconds and not milliseconds, a plan will be far too small."
    );
    let ignored = (!unknown.is_empty()).then(|| Warning::new("columns-ignored", ignored));
    let are_most_tiny = 2 * tiny > services.len();
    ignored.into_iter().chain(are_most_tiny.then(|| Warning::new("usage-implausible", implausible)))
}

fn parse_row(table: &Table, row: &Row<'_>) -> Result<Usage, Fault> {
    let number = |name| row.amount(table.column(name));
    let cores =
        |name| Ok::<_, Fault>(row.amount_by(table.column(name), quantity::parse)?.map(Cores));
    let service = row.text(table.column("service")).ok_or_else(|| row.fault("names no service"))?;
    let (rps, idle, max_pod_cpu) = (number("rps")?, cores("idle_cpu")?, cores("max_pod_cpu")?);
    let cpu_per_call = match (number("cpu_ms_per_request")?, cores("cpu_cores")?, rps) {
        (Some(millis), ..) => Millis(millis),
        // The file does not say how many pods idled, so only one pod's idle CPU comes off.
        (None, Some(used), Some(rps)) if rps > 0.0 => {
            Millis::from_seconds((used - idle.unwrap_or_default()).0.max(0.0) / rps)
        }
        _ => return Err(row.fault("needs cpu_ms_per_request, or cpu_cores and an rps above zero")),
    };
    if max_pod_cpu.is_some_and(|most| most < idle.unwrap_or_default() + Cores(0.01)) {
        return Err(row.fault("max_pod_cpu must be at least 10m more than idle_cpu"));
    }
    let slots = number("slots")?;
    if slots.is_some_and(|it| it.fract() != 0.0 || !(1.0..=f64::from(MAX_SLOTS)).contains(&it)) {
        return Err(row.fault(format!("slots must be a whole number from 1 to {MAX_SLOTS}")));
    }
    let background_share = number("background_share")?;
    if background_share > Some(MOST_BACKGROUND_SHARE) {
        return Err(
            row.fault(format!("background_share must be from 0 to {MOST_BACKGROUND_SHARE}"))
        );
    }
    let start_cpu = number("startup_cpu_s")?;
    if start_cpu > Some(LONGEST_WARM_UP) {
        return Err(row.fault(format!("startup_cpu_s must be at most {LONGEST_WARM_UP}")));
    }
    Ok(Usage {
        service: service.into(),
        slots: slots.map(|it| it as u32),
        background_share,
        start_cpu: start_cpu.map(Millis::from_seconds),
        warm_up: parse_warm_up(table, row)?,
        cpu_per_call,
        rps: rps.map(Rps),
        memory: number("memory_mib")?.map(Mebibytes),
        idle,
        max_pod_cpu,
        startup: number("startup_s")?.map(Millis::from_seconds),
    })
}

fn parse_warm_up(table: &Table, row: &Row<'_>) -> Result<Option<WarmUp>, Fault> {
    let [extra, half_life] = WARM_UP_COLUMNS.map(|name| row.amount(table.column(name)));
    match (extra?, half_life?) {
        (None, None) => Ok(None),
        (Some(extra @ ..=MOST_WARM_UP_EXTRA), Some(half_life @ 1.0..=LONGEST_WARM_UP)) => {
            Ok(Some(WarmUp { extra, half_life: Millis::from_seconds(half_life) }))
        }
        _ => Err(row.fault(format!(
            "needs both warm_up_extra, up to {MOST_WARM_UP_EXTRA}, and warm_up_half_life_s, from 1 to {LONGEST_WARM_UP}"
        ))),
    }
}

/// What metrics give of `usage`, as a file that [`read_usage`] reads.
pub fn write_usage(usage: &[Usage]) -> std::io::Result<Vec<u8>> {
    type Column = (&'static str, fn(&Usage) -> Option<f64>);
    let always: [Column; 3] = [
        ("cpu_ms_per_request", |it| Some(it.cpu_per_call.0)),
        ("rps", |it| Some(it.rps?.0)),
        ("idle_cpu", |it| Some(it.idle?.0)),
    ];
    let of_new_pods: [Column; 4] = [
        ("startup_s", |it| Some(it.startup?.seconds())),
        ("startup_cpu_s", |it| Some(it.start_cpu?.seconds())),
        (WARM_UP_COLUMNS[0], |it| Some(it.warm_up?.extra)),
        (WARM_UP_COLUMNS[1], |it| Some(it.warm_up?.half_life.seconds())),
    ];
    let known = of_new_pods.into_iter().filter(|(_, of)| usage.iter().any(|it| of(it).is_some()));
    let columns: Vec<Column> = always.into_iter().chain(known).collect();
    let mut writer = csv::Writer::from_writer(Vec::new());
    writer.write_record(once("service").chain(columns.iter().map(|it| it.0)))?;
    for row in usage {
        let cell = |(_, of): &Column| of(row).map(|it| format!("{it:.5}")).unwrap_or_default();
        writer.write_record(once(escape_formula(&row.service)).chain(columns.iter().map(cell)))?;
    }
    writer.into_inner().map_err(|error| error.into_error())
}
