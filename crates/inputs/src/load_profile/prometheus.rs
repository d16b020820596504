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
    if let Some(error) = reply.error {
        return Err(Fault::new(format!("is the reply to a query that failed: {error}")));
    }
    let data = reply.data.ok_or(Fault::new("is JSON, but not a reply of Prometheus's query_range"));
    let all = data?.result;
    if all.iter().all(|it| it.values.is_empty()) {
        return Err(Fault::new(
            "has no series over time; use /api/v1/query_range rather than /api/v1/query, and check that the query matches something",
        ));
    }
    let millis = |seconds: f64| (seconds * 1000.0).round() as i64;
    let times = BTreeSet::from_iter(all.iter().flat_map(|it| &it.values).map(|it| millis(it.0)));
    check_size(times.len(), all.len())?;
    let columns = names(&all)?;
    let mut rows = BTreeMap::from_iter(times.into_iter().map(|it| (it, vec![None; all.len()])));
    for (column, series) in all.iter().enumerate() {
        let fault = |cause: String| Fault::at(format!("series {}", columns[column]), cause);
        for (time, text) in &series.values {
            let rate =
                text.parse::<f64>().ok().filter(|it| !it.is_finite() || (0.0..1e12).contains(it));
            let rate =
                rate.ok_or_else(|| fault(format!("{text:?} is not a number, or is negative")))?;
            rows.entry(millis(*time))
                .and_modify(|it| it[column] = rate.is_finite().then_some(Rps(rate)));
        }
        // Outside its lifetime a series is zero, or a renamed route would count twice.
        let known = series.values.iter().map(|it| millis(it.0));
        let lifetime = known.clone().min().unwrap_or(1)..=known.max().unwrap_or(0);
        let outside = rows.iter_mut().filter(|(time, _)| !lifetime.contains(time));
        outside.for_each(|(_, rates)| rates[column] = Some(Rps::ZERO));
        // The name of a recording rule has colons, and may end as its counter's does.
        let name = series.metric.get("__name__").filter(|it| !it.contains(':'));
        if name.is_some_and(|it| it.ends_with("_total") || it.ends_with("_count")) {
            return Err(fault("is a counter, not a rate; query sum(rate(...)) of it".into()));
        }
    }
    let row =
        |(time, rates): (i64, _)| (Millis(time as f64), rates, format!("time {}", time / 1000));
    Ok(RateRows { columns, rows: rows.into_iter().map(row).collect() })
}

/// Names each series by the labels in which they differ, or a lone one by its only label.
fn names(all: &[Series]) -> Result<Vec<String>, Fault> {
    if let [Series { metric, .. }] = all {
        let only = metric.iter().next().filter(|(key, _)| metric.len() == 1 && *key != "__name__");
        return Ok(vec![only.map_or(LoadProfile::TOTAL, |it| it.1).into()]);
    }
    let is_shared =
        |(key, value): &(&String, &String)| all.iter().all(|it| it.metric.get(*key) == Some(value));
    let shared: BTreeSet<&String> = all[0].metric.iter().filter(is_shared).map(|it| it.0).collect();
    let name = |it: &Series| {
        let own = it.metric.iter().filter(|(key, _)| !shared.contains(key));
        Vec::from_iter(own.map(|it| it.1.as_str())).join(" ")
    };
    let names: Vec<String> = all.iter().map(name).collect();
    let distinct = BTreeSet::from_iter(names.iter().filter(|it| !it.is_empty())).len();
    let cause = "has series that no label tells apart; sum them by route, or into one series";
    if distinct == names.len() { Ok(names) } else { Err(Fault::new(cause)) }
}
