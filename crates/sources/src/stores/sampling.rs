//! Takes an unbiased sample of the traces in Jaeger or Tempo.
//!
//! A search returns the first traces that it finds, which is biased, and it has no paging. So the
//! time is cut into slices, and each slice gives one window that is short enough to fetch
//! completely. All windows are equally long, so busy hours and busy routes keep their weight.

use std::collections::BTreeSet;

use tailfit_core::naming::best_match;
use tailfit_core::prose::{counted, listed};
use tailfit_core::{Period, Route, Warning, hash};

use super::api::{Downloaded, Kind, Search, SearchResult, Store};
use super::reply::add_line;
use crate::{Endpoint, Result, SourceError, TimeRange};

/// With more slices, a window would hold too few traces to show one pod's throttling.
const SLICES: usize = 24;
/// Tempo searches by whole seconds.
const MIN_WINDOW_SECONDS: f64 = 1.0;
const PROBED_TRACES: usize = 20;
/// A route with fewer traces than this in the windows is searched for by name.
const MIN_TRACES_PER_ROUTE: usize = 120;
const MAX_RARE_ROUTES: usize = 20;
const RARE_SLICES: usize = 6;
const MAX_BYTES: usize = 1 << 30;
/// With more than this share of its traces left out, a sample misstates the rate and the tail.
const MAX_SKIPPED_SHARE: f64 = 0.01;

/// Which traces to fetch.
#[derive(Clone, Copy)]
pub struct TraceQuery<'a> {
    /// When they began.
    pub range: TimeRange,
    /// Only those that reach one of these services. Empty is all.
    pub services: &'a [String],
    /// The namespace, which a mesh puts after each service's name.
    pub namespace: Option<&'a str>,
    /// The approximate limit on the number of traces.
    pub most: usize,
    /// The routes that metrics show. Rare routes get extra traces, and reweighting later removes
    /// that bias.
    pub measured: Option<&'a Period>,
}

/// What was fetched.
pub struct Fetched {
    /// The traces, as the contents of a file.
    pub lines: Vec<u8>,
    /// The seconds whose traces were fetched, if that is not all of the range.
    pub covered: Option<f64>,
    /// What may have biased the sample.
    pub warnings: Vec<Warning>,
}

/// Samples the store at `endpoint`. If the address is itself a query for traces, it is fetched
/// unchanged.
pub fn fetch(endpoint: &Endpoint, wanted: &TraceQuery<'_>) -> Result<Fetched> {
    let path = endpoint.parts().0.path();
    if path.contains("/api/") && (path.ends_with("/traces") || path.contains("/traces/")) {
        let mut lines = Vec::new();
        add_line(&mut lines, &endpoint.get("", &[])?);
        return Ok(Fetched { lines, covered: None, warnings: Vec::new() });
    }
    Store::detect(endpoint, wanted.range)?.sample(wanted)
}

/// The result of searching one window in each slice.
enum WindowSearch {
    Complete {
        found: Vec<SearchResult>,
        is_truncated: bool,
    },
    Overflowed {
        slice: usize,
    },
    /// Tempo hides traces from this time on, which is earlier than its default cutoff.
    TooRecent(jiff::Timestamp),
}

impl Store<'_> {
    /// Up to `limit` of the traces that reach `service`, as the contents of a file. This is one
    /// search, so it is unbiased only over a few seconds.
    pub fn recent_traces(&self, service: &str, range: TimeRange, limit: usize) -> Result<Vec<u8>> {
        let range = TimeRange::ending(self.kind.searchable_until(range.end), range.seconds());
        let found = self.search(&Search::new(Some(service), range, limit))?;
        Ok([found.lines, self.download(&found.ids)?.lines].concat())
    }

    fn sample(&self, wanted: &TraceQuery<'_>) -> Result<Fetched> {
        let range = TimeRange { end: self.kind.searchable_until(wanted.range.end), ..wanted.range };
        if range.end < wanted.range.end && range.seconds() < MIN_WINDOW_SECONDS {
            return Err(self.no_traces(wanted));
        }
        let wanted = &TraceQuery { range, ..*wanted };
        let entries = self.entries(wanted)?;
        let slices = ((wanted.range.seconds() / MIN_WINDOW_SECONDS) as usize).clamp(1, SLICES);
        let whole = wanted.range.seconds() / slices as f64;
        let mut width = whole;
        let (mut found, is_truncated) = loop {
            match self.search_windows(wanted, &entries, slices, width)? {
                WindowSearch::Complete { found, is_truncated } => break (found, is_truncated),
                WindowSearch::TooRecent(end) if end < range.end && end > range.start => {
                    return self
                        .sample(&TraceQuery { range: TimeRange { end, ..range }, ..*wanted });
                }
                WindowSearch::TooRecent(_) => return Err(self.no_traces(wanted)),
                WindowSearch::Overflowed { slice } => {
                    let narrower = width / if slice == 0 { 3.0 } else { 2.0 };
                    width = narrower.floor().max(MIN_WINDOW_SECONDS);
                }
            }
        };
        if width < whole {
            let in_windows = found.iter().map(|it| it.paths.len()).sum();
            found.extend(self.rare_routes(wanted, &entries, in_windows)?);
        }
        let ids: BTreeSet<String> =
            found.iter_mut().flat_map(|it| std::mem::take(&mut it.ids)).collect();
        let ids = Vec::from_iter(ids);
        let Downloaded { mut lines, too_large } = self.download(&ids)?;
        found.into_iter().for_each(|it| lines.extend(it.lines));
        let skipped = format!(
            "Tempo did not return {too_large} of {} completely, because they exceed its max_bytes_per_trace",
            counted(ids.len(), "trace")
        );
        if lines.is_empty() && too_large > 0 {
            return Err(self.endpoint.error(skipped));
        } else if lines.is_empty() {
            return Err(self.no_traces(wanted));
        }
        let too_dense = format!(
            "{} has more traces in one second than the limit of a search, so busy times are under-represented. Raise --max-traces.",
            self.kind
        );
        let mut warnings =
            Vec::from_iter(is_truncated.then(|| Warning::new("fetch-cut-short", too_dense)));
        if too_large > 0 {
            let is_notable = too_large as f64 > MAX_SKIPPED_SHARE * ids.len() as f64;
            let code = if is_notable { "fetch-cut-short" } else { "traces-too-large" };
            warnings.push(Warning::new(code, format!("{skipped}. Those traces are skipped.")));
        }
        Ok(Fetched { lines, covered: (width < whole).then_some(width * slices as f64), warnings })
    }

    /// The services at which the wanted traces begin. `None` stands for all.
    fn entries(&self, wanted: &TraceQuery<'_>) -> Result<Vec<Option<String>>> {
        let qualified =
            |name: &str| Some(format!("{}.{}", name.split('.').next()?, wanted.namespace?));
        let is_wanted = |name: &&String| {
            let names = wanted.services.iter().map(String::as_str).enumerate();
            let is_of_other_namespace = name.contains('.')
                && qualified(name)
                    .is_some_and(|ours| ours != **name && self.services.contains(&ours));
            wanted.services.is_empty()
                || best_match(name, names).is_some() && !is_of_other_namespace
        };
        let candidates: BTreeSet<String> = match self.kind {
            Kind::Tempo if wanted.services.is_empty() => return Ok(vec![None]),
            Kind::Tempo => {
                let qualified = wanted.services.iter().filter_map(|it| qualified(it));
                wanted.services.iter().cloned().chain(qualified).collect()
            }
            Kind::Jaeger | Kind::JaegerV3 => {
                self.services.iter().filter(is_wanted).cloned().collect()
            }
        };
        if candidates.is_empty() && !self.services.is_empty() {
            let (has, asked) = (listed(&self.services), listed(wanted.services));
            return Err(self.endpoint.error(format!(
                "has traces of {has}, but no traces of {asked}; choose services with --service"
            )));
        }
        let range = TimeRange::ending(wanted.range.end, wanted.range.seconds().min(7.0 * 86_400.0));
        let mut entries = BTreeSet::new();
        for service in &candidates {
            let paths = self.search(&Search::new(Some(service), range, PROBED_TRACES))?.paths;
            let first_wanted = paths.iter().filter_map(|path| path.iter().find(is_wanted));
            entries.extend(first_wanted.cloned().map(Some));
        }
        if entries.is_empty() { Err(self.no_traces(wanted)) } else { Ok(Vec::from_iter(entries)) }
    }

    fn no_traces(&self, wanted: &TraceQuery<'_>) -> SourceError {
        let (kind, TraceQuery { services, range, .. }) = (self.kind, wanted);
        let of = if services.is_empty() { "".into() } else { format!(" of {}", listed(*services)) };
        self.endpoint.error(format!("{kind} has no traces{of} {range}; try a longer --since"))
    }

    fn search_windows(
        &self,
        wanted: &TraceQuery<'_>,
        entries: &[Option<String>],
        slices: usize,
        width: f64,
    ) -> Result<WindowSearch> {
        let (limit, length) =
            (wanted.most.div_ceil(slices).max(2), wanted.range.seconds() / slices as f64);
        let (mut found, mut is_truncated, mut bytes) = (Vec::new(), false, 0);
        for slice in 0..slices {
            // Each window starts at another offset. Otherwise an hourly job could be in all
            // windows, or in none.
            let offset = (length - width).max(0.0) * hash::unit(hash::mix(0, slice as u64));
            let range = wanted.range.part(length * slice as f64 + offset, width);
            // Tempo finds a trace once for each service that is searched.
            let (mut traces, mut ids) = (0, BTreeSet::new());
            for service in entries {
                let reply = self.search_fully(&Search::new(service.as_deref(), range, limit))?;
                if reply.is_wrong_time {
                    return Ok(WindowSearch::TooRecent(range.start));
                }
                traces += reply.paths.len() - reply.ids.len();
                bytes += reply.lines.len();
                ids.extend(reply.ids.iter().cloned());
                let is_over =
                    reply.is_truncated || traces + ids.len() >= limit || bytes > MAX_BYTES;
                if is_over && width > MIN_WINDOW_SECONDS {
                    return Ok(WindowSearch::Overflowed { slice });
                }
                is_truncated |= reply.is_truncated;
                found.push(reply);
            }
        }
        Ok(WindowSearch::Complete { found, is_truncated })
    }

    fn rare_routes(
        &self,
        wanted: &TraceQuery<'_>,
        entries: &[Option<String>],
        in_windows: usize,
    ) -> Result<Vec<SearchResult>> {
        let is_entry =
            |route: &&Route| entries.iter().flatten().any(|entry| *entry == route.service);
        let mut routes: Vec<&Route> =
            wanted.measured.iter().flat_map(|it| &it.routes).filter(is_entry).collect();
        let total: f64 = routes.iter().map(|route| route.rps.0).sum();
        // A route with no path may have another name in traces, and then reweighting could not
        // remove the bias.
        routes.retain(|it| {
            it.route.as_ref().is_some_and(|name| name.contains('/'))
                && in_windows as f64 * it.rps.0 / total < MIN_TRACES_PER_ROUTE as f64
        });
        routes.sort_by(|a, b| b.rps.0.total_cmp(&a.rps.0));
        let length = wanted.range.seconds() / RARE_SLICES as f64;
        let mut found = Vec::new();
        for route in routes.into_iter().take(MAX_RARE_ROUTES) {
            for slice in 0..RARE_SLICES {
                found.push(self.search(&Search {
                    service: Some(&route.service),
                    operation: route.route.as_deref(),
                    range: wanted.range.part(length * slice as f64, length),
                    limit: MIN_TRACES_PER_ROUTE / RARE_SLICES,
                })?);
            }
        }
        Ok(found)
    }
}
