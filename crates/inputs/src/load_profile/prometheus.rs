//! A workload as a saved reply of Prometheus's `query_range`.

use std::collections::{BTreeMap, BTreeSet};

use serde::Deserialize;
use tailfit_core::{LoadProfile, Millis, Rps};

use super::rows::{RateRows, check_size};
use crate::error::Fault;

#[derive(Deserialize)]
struct Reply {
    data: Option<Data>,
    error: Option<String>,
}

#[derive(Deserialize)]
struct Data {
    #[serde(default)]
    result: Vec<Series>,
}

#[derive(Deserialize)]
struct Series {
    #[serde(default)]
    metric: BTreeMap<String, String>,
    #[serde(default)]
    values: Vec<(f64, String)>,
}

pub(super) fn parse(text: &str) -> Result<RateRows, Fault> {
    let reply: Reply = serde_json::from_str(text).map_err(|error| Fault::json(error, 0))?;
    let all = match (reply.data, reply.error) {
        (_, Some(error)) => {
            return Err(Fault::new(format!("is the reply to a query that failed: {error}")));
        }
        (None, _) => {
            return Err(Fault::new("is JSON, but not a reply of Prometheus's query_range"));
        }
        (Some(data), _) => data.result,
    };
    if all.iter().all(|it| it.values.is_empty()) {
        return Err(Fault::new(
            "has no series over time; use /api/v1/query_range rather than /api/v1/query, and check that the query matches something",
        ));
    }
    let times = BTreeSet::from_iter(
        all.iter().flat_map(|it| &it.values).map(|it| (it.0 * 1000.0).round() as i64),
    );
    check_size(times.len(), all.len())?;
    let (columns, mut rows) = (
        names(&all)?,
        BTreeMap::from_iter(times.into_iter().map(|it| (it, vec![None; all.len()]))),
    );
    for (column, series) in all.iter().enumerate() {
        let fault = |cause: String| Fault::at(format!("series {}", columns[column]), cause);
        for (time, text) in &series.values {
            let rate =
                text.parse::<f64>().ok().filter(|it| !it.is_finite() || (0.0..1e12).contains(it));
            let rate = Some(
                rate.ok_or_else(|| fault(format!("{text:?} is not a number of zero or more")))?,
            )
            .filter(|it| it.is_finite());
            rows.entry((time * 1000.0).round() as i64).and_modify(|it| it[column] = rate.map(Rps));
        }
        // Outside its lifetime a series is zero, not a gap. Otherwise a renamed route would count
        // twice.
        let known = series.values.iter().map(|it| (it.0 * 1000.0).round() as i64);
        let lifetime = known.clone().min().unwrap_or(1)..=known.max().unwrap_or(0);
        let outside = rows.iter_mut().filter(|(time, _)| !lifetime.contains(time));
        outside.for_each(|(_, rates)| rates[column] = Some(Rps::ZERO));
        // The name of a recording rule has colons, and may end as its counter's does.
        if series.metric.get("__name__").is_some_and(|it| {
            !it.contains(':') && (it.ends_with("_total") || it.ends_with("_count"))
        }) {
            return Err(fault("is a counter, not a rate; query sum(rate(...)) of it".into()));
        }
    }
    Ok(RateRows {
        columns,
        rows: rows
            .into_iter()
            .map(|(time, rates)| (Millis(time as f64), rates, format!("time {}", time / 1000)))
            .collect(),
    })
}

/// Names each series by the labels in which the series differ. A lone series is named by its only
/// label.
fn names(all: &[Series]) -> Result<Vec<String>, Fault> {
    if let [Series { metric, .. }] = all {
        let only = metric.iter().next().filter(|(key, _)| metric.len() == 1 && *key != "__name__");
        return Ok(vec![only.map_or(LoadProfile::TOTAL, |it| it.1).into()]);
    }
    let is_shared =
        |(key, value): &(&String, &String)| all.iter().all(|it| it.metric.get(*key) == Some(value));
    let shared: BTreeSet<&String> = all[0].metric.iter().filter(is_shared).map(|it| it.0).collect();
    let name = |it: &Series| {
        Vec::from_iter(
            it.metric.iter().filter(|(key, _)| !shared.contains(key)).map(|it| it.1.as_str()),
        )
        .join(" ")
    };
    let names: Vec<String> = all.iter().map(name).collect();
    match BTreeSet::from_iter(names.iter().filter(|it| !it.is_empty())).len() == names.len() {
        true => Ok(names),
        false => Err(Fault::new(
            "has series that no label tells apart; sum them by route, or into one series",
        )),
    }
}
