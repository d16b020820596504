//! Prometheus's query API, which Thanos, Mimir and VictoriaMetrics also speak.

use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, BTreeSet};

use serde::Deserialize;
use tailfit_core::stats;

use super::native_histogram::{self, NativeHistogram};
use super::promql;
use crate::{Endpoint, Result, SourceError, TimeRange};

/// Well under the 11,000 that Prometheus allows, which also keeps each answer small.
const MAX_POINTS: i64 = 2000;
/// A mean over a long time is taken in pieces of at most this many seconds.
const MAX_WINDOW_SECONDS: f64 = 3600.0;
const PARTIAL_RESPONSE: &str = "partial_response";

pub(super) type Labels = BTreeMap<String, String>;
/// Values by Unix second. A gap has no entry.
pub(super) type Points = BTreeMap<i64, f64>;
pub(super) type Series = BTreeMap<Labels, Points>;

pub(super) fn label<'a>(labels: &'a Labels, name: &str) -> &'a str {
    labels.get(name).map_or("", String::as_str)
}

/// The seconds from each time to the next.
pub(super) fn gaps(times: impl Iterator<Item = i64> + Clone) -> Vec<f64> {
    times.clone().zip(times.skip(1)).map(|(a, b)| b.saturating_sub(a) as f64).collect()
}

/// Accepts only names that need no escaping in PromQL, either as text or in a regular expression.
pub(super) fn check_name(kind: &str, name: &str) -> Result<()> {
    let is_allowed = |it: char| it.is_ascii_lowercase() || it.is_ascii_digit() || it == '-';
    if !name.is_empty() && name.chars().all(is_allowed) {
        return Ok(());
    }
    let cause = format!("{name:?} is not a valid {kind} name; use only a-z, 0-9 and -");
    Err(SourceError::new(format!("--{kind}"), cause))
}

/// The step of [`Client::coarse_range`], in seconds.
pub(super) fn coarse_window(range: TimeRange) -> i64 {
    (range.seconds() / (range.seconds() / MAX_WINDOW_SECONDS).ceil().max(1.0)).max(1.0) as i64
}

#[derive(Deserialize)]
struct Reply {
    data: Data,
    #[serde(default)]
    warnings: Vec<String>,
    /// A VictoriaMetrics cluster answers without the storage nodes that are down.
    #[serde(default, rename = "isPartial")]
    is_partial: bool,
}

impl Reply {
    /// The evidence that data is missing, if any. The query engine's own warnings start with
    /// `PromQL`. Any other warning is how Thanos or a remote read reports a store that did not
    /// answer.
    fn sign_of_missing_data(&self) -> Option<&str> {
        let of_store = self.warnings.iter().find(|it| !it.starts_with("PromQL "));
        of_store.map(String::as_str).or(self.is_partial.then_some("isPartial is true"))
    }
}

#[derive(Deserialize)]
struct Data {
    result: Option<Vec<Item>>,
}

#[derive(Deserialize)]
struct Item {
    #[serde(default)]
    metric: Labels,
    value: Option<(f64, String)>,
    #[serde(default)]
    values: Vec<(f64, String)>,
    histogram: Option<(f64, NativeHistogram)>,
    #[serde(default)]
    histograms: Vec<(f64, NativeHistogram)>,
}

/// Runs queries about one namespace.
pub(super) struct Client<'a> {
    pub endpoint: &'a Endpoint,
    pub namespace: &'a str,
    /// How many values were NaN, infinite or negative, and so were taken as gaps.
    pub invalid_values: Cell<usize>,
    /// The query engine's warnings. Each may mean that some series were dropped.
    pub warnings: RefCell<BTreeSet<String>>,
    /// Whether the server refuses Thanos's parameter, as Google's managed Prometheus does.
    pub refuses_partial_response: Cell<bool>,
}

impl<'a> Client<'a> {
    pub fn new(endpoint: &'a Endpoint, namespace: &'a str) -> Self {
        Self {
            endpoint,
            namespace,
            invalid_values: Cell::default(),
            warnings: RefCell::default(),
            refuses_partial_response: Cell::default(),
        }
    }

    pub fn render(&self, template: &str, window: i64) -> String {
        promql::with_window(&template.replace("$namespace", self.namespace), window)
    }

    /// The values at the end of `range`, with all of it as the window.
    pub fn instant(&self, template: &str, range: TimeRange) -> Result<Series> {
        let query = self.render(template, range.seconds().max(1.0) as i64);
        let mut series = Series::new();
        self.query_into("/api/v1/query", &query, &[("time", range.end.as_second())], &mut series)?;
        Ok(series)
    }

    /// The values for each whole `step` of seconds, counted back from the end of `range`.
    pub fn range(&self, template: &str, range: TimeRange, step: i64) -> Result<Series> {
        self.range_with_subquery(template, range, step, step)
    }

    /// Like [`Self::range`], for a query with a subquery that is evaluated every `resolution`
    /// seconds.
    pub fn range_with_subquery(
        &self,
        template: &str,
        range: TimeRange,
        step: i64,
        resolution: i64,
    ) -> Result<Series> {
        let points = (MAX_POINTS * resolution / step).clamp(1, MAX_POINTS);
        let (query, last) = (self.render(template, step), range.end.as_second());
        let mut start = last - ((range.seconds() as i64 / step).max(1) - 1) * step;
        let mut series = Series::new();
        while start <= last {
            let end = last.min(start + (points - 1) * step);
            let times = [("start", start), ("end", end), ("step", step)];
            self.query_into("/api/v1/query_range", &query, &times, &mut series)?;
            start = end + step;
        }
        Ok(series)
    }

    /// Like [`Self::range`], with steps as long as the server can evaluate cheaply.
    pub fn coarse_range(&self, template: &str, range: TimeRange) -> Result<Series> {
        if range.seconds() <= MAX_WINDOW_SECONDS {
            // Some servers move a range's steps to round times, but never an instant.
            return self.instant(template, range);
        }
        self.range(template, range, coarse_window(range))
    }

    /// One reply of a range query, as each series with its times and values. It builds no maps, since
    /// there may be very many values.
    pub fn matrix(
        &self,
        query: &str,
        [start, end]: [i64; 2],
        step: i64,
    ) -> Result<impl Iterator<Item = (Labels, impl Iterator<Item = (f64, f64)>)>> {
        let times = [("start", start), ("end", end), ("step", step)];
        let items = self.reply("/api/v1/query_range", query, &times)?.data.result;
        let valid = |(time, text): (f64, String)| {
            Some((time, text.parse().ok().filter(|it| (0.0..=f64::MAX).contains(it))?))
        };
        Ok(items
            .into_iter()
            .flatten()
            .map(move |it| (it.metric, it.values.into_iter().filter_map(valid))))
    }

    /// The median seconds between two samples of `selector`, if it has samples just before `end`.
    pub fn scrape_interval(&self, selector: &str, end: jiff::Timestamp) -> Result<Option<f64>> {
        let raw = self.instant(&format!("{selector}[$window]"), TimeRange::ending(end, 300.0))?;
        let mut all = Vec::from_iter(raw.values().flat_map(|it| gaps(it.keys().copied())));
        Ok(stats::quantile(&mut all, 0.5))
    }

    fn query_into(
        &self,
        path: &str,
        query: &str,
        times: &[(&str, i64)],
        into: &mut Series,
    ) -> Result<()> {
        let reply = self.reply(path, query, times)?;
        // An info only guesses at a mistake, such as a counter whose name lacks _total.
        let warnings = reply.warnings.iter().filter(|it| !it.starts_with("PromQL info"));
        self.warnings.borrow_mut().extend(warnings.map(|it| self.endpoint.redact(it)));
        for item in reply.data.result.unwrap_or_default() {
            let mut add = |labels: Labels, time: f64, value: Option<f64>| match value {
                Some(value @ 0.0..=f64::MAX) => {
                    into.entry(labels).or_default().insert(time.round() as i64, value);
                }
                _ => self.invalid_values.update(|count| count + 1),
            };
            for (time, text) in item.value.into_iter().chain(item.values) {
                add(item.metric.clone(), time, text.parse().ok());
            }
            let histograms = Vec::from_iter(item.histogram.into_iter().chain(item.histograms));
            for (bound, time, count) in native_histogram::as_classic(&histograms) {
                let more = [("le".into(), bound), (native_histogram::MARK.into(), String::new())];
                add(item.metric.clone().into_iter().chain(more).collect(), time, Some(count));
            }
        }
        Ok(())
    }

    /// A partial reply is an error, because it would look like less load or less CPU.
    fn reply(&self, path: &str, query: &str, times: &[(&str, i64)]) -> Result<Reply> {
        let mut parameters = vec![("query", query.to_owned())];
        parameters.extend(times.iter().map(|(name, seconds)| (*name, seconds.to_string())));
        // Thanos would otherwise answer without the stores that are down.
        let has_parameter = !self.refuses_partial_response.get();
        parameters.extend(has_parameter.then(|| (PARTIAL_RESPONSE, "false".into())));
        let not_prometheus = || {
            self.endpoint.error("does not answer like Prometheus; Mimir needs the path /prometheus, and a VictoriaMetrics cluster needs /select/ID/prometheus")
        };
        let parse_complete = |body: Vec<u8>| {
            let reply: Reply = serde_json::from_slice(&body).map_err(|_| not_prometheus())?;
            let Some(sign) = reply.sign_of_missing_data() else { return Ok(reply) };
            let cause = format!(
                "gave a partial reply ({sign}), which would understate the load; try again when all of its storage is up"
            );
            Err(self.endpoint.error(cause).transient())
        };
        match self.endpoint.get_with(path, &parameters, parse_complete) {
            Err(error) if has_parameter && error.refuses(PARTIAL_RESPONSE) => {
                self.refuses_partial_response.set(true);
                self.reply(path, query, times)
            }
            Err(error) if error.is_not_found() => Err(not_prometheus()),
            reply => reply.map_err(|error| error.with_query(query)),
        }
    }
}
