//! Opens the files and fetches from the servers that the flags name.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use tailfit_core::{DAY, Deployed, Period, UsageHistory};
use tailfit_inputs::{Source, read_history, write_history};
use tailfit_k8s::manifests::read_manifests;
use tailfit_pipeline::history::{fetch_namespace, history_unread};
use tailfit_pipeline::{Calibrated, Gathered, Selection, UsageRate};
use tailfit_sources::prometheus::{FetchedMetrics, MetricsQuery};
use tailfit_sources::receiver::Receiver;
use tailfit_sources::stores::{self, TraceQuery};
use tailfit_sources::{Interrupt, TimeRange};

use crate::args::{Facts, Input, Live, Pairs, Plan};
use crate::connect::TraceOrigin;
use crate::{connect, files, output};

const FILES: [&str; 5] =
    ["traces.jsonl", "traces.pb", "usage.csv", "traffic.json", "manifests.yaml"];
const HISTORY_FILE: &str = "history.csv";

impl Input {
    /// `workloads` are those of the user's manifests, if there are any.
    pub fn calibrate(&self, pairs: &Pairs, workloads: Option<Vec<Deployed>>) -> Result<Calibrated> {
        Ok(gather(&self.traces, &self.facts, pairs, workloads)?.calibrate()?)
    }
}

impl Plan {
    /// The same, with a history of CPU and memory if there is one.
    pub fn calibrate(&self, workloads: Option<Vec<Deployed>>) -> Result<Calibrated> {
        let (facts, pairs) = (&self.input.facts, &self.cluster.pairs);
        let given = self.history.as_deref().map(|it| read_history(&it.into())).transpose()?;
        let mut gathered = gather(&self.input.traces, facts, pairs, workloads)?;
        gathered.history = match given {
            Some(history) => Some(history),
            None => fetch_history(&facts.live, pairs, &mut gathered)?,
        };
        Ok(gathered.calibrate()?)
    }
}

/// It goes through its file's form, so that a run on saved inputs gives the same result.
fn fetch_history(
    live: &Live,
    pairs: &Pairs,
    gathered: &mut Gathered,
) -> Result<Option<UsageHistory>> {
    let range = connect::range(live.since, live.until)?;
    let source = live.prometheus.as_ref().zip(pairs.namespace.as_ref());
    let Some((url, namespace)) = source.filter(|_| range.seconds() >= DAY.seconds()) else {
        return Ok(None);
    };
    let workloads = gathered.workloads.as_deref_mut().unwrap_or_default();
    let bytes = match fetch_namespace(&live.access.prometheus(url)?, namespace, range, workloads) {
        Ok(history) if history.containers.is_empty() => return Ok(None),
        Ok(history) => write_history(&history)?,
        Err(error) => {
            gathered.warnings.push(history_unread(&error));
            return Ok(None);
        }
    };
    if let Some(path) = live.save_inputs.as_ref().map(|it| it.join(HISTORY_FILE)) {
        files::save(&path, &bytes)?;
        output::note(format!(
            "To size memory from the files too, give: --history {}",
            path.display()
        ));
    }
    Ok(Some(read_history(&Source::memory("Prometheus", bytes))?))
}

/// `None` if no manifests were given.
pub fn read_workloads(paths: &[PathBuf]) -> Result<Option<Vec<Deployed>>> {
    let sources = Vec::from_iter(paths.iter().map(|it| Source::from(it.as_path())));
    Ok((!paths.is_empty()).then(|| read_manifests(&sources)).transpose()?)
}

pub fn gather(
    traces: &[PathBuf],
    facts: &Facts,
    pairs: &Pairs,
    workloads: Option<Vec<Deployed>>,
) -> Result<Gathered> {
    let live = &facts.live;
    let origins: Vec<TraceOrigin<'_>> =
        traces.iter().map(|argument| TraceOrigin::of(argument)).collect();
    if let Some(folder) = &live.save_inputs {
        let is_live = live.prometheus.is_some()
            || origins.iter().any(|it| !matches!(it, TraceOrigin::File(_)));
        ensure!(is_live, "--save-inputs saves what is fetched, so it needs a URL or --prometheus");
        files::prepare_folder(folder, &[&FILES[..], &[HISTORY_FILE]].concat(), "--save-inputs")?;
    }
    let mut gathered = Gathered {
        usage_rate: UsageRate { given: facts.usage_rps, planned: facts.planned_rps },
        selection: Selection {
            namespace: pairs.namespace.clone(),
            pairs: pairs.map.clone(),
            entries: facts.roots.entry.clone(),
            classes: facts.roots.class.clone(),
        },
        workloads,
        overrun: facts.kernel.overrun(),
        ..Gathered::default()
    };
    let (mut lines, mut records, mut names) = (Vec::new(), Vec::new(), Vec::new());
    // Pushed traces come first, so that the metrics cover the time in which they arrived.
    for origin in &origins {
        if let TraceOrigin::Pushed(address) = origin {
            let received = receive(address, live)?;
            lines.extend(received.json);
            records.extend(received.protobuf);
            names.push(format!("otlp://{address}"));
        }
    }
    let range = connect::range(live.since, live.until)?;
    let metrics = fetch_metrics(live, range, pairs, gathered.workloads.as_deref())?;
    let measured = metrics.as_ref().map(|it| &it.traffic.whole);
    for origin in origins {
        match origin {
            TraceOrigin::File(source) => gathered.traces.push(source),
            TraceOrigin::Store(url) => {
                let (name, fetched) = fetch_traces(url, live, pairs, range, measured)?;
                lines.extend(fetched.lines);
                names.push(name);
                gathered.covered_seconds = fetched.covered.filter(|_| traces.len() == 1);
                gathered.warnings.extend(fetched.warnings);
            }
            TraceOrigin::Pushed(_) => {}
        }
    }

    metrics.map(|it| gathered.add_metrics(it)).transpose()?;
    let source =
        |bytes: Vec<u8>| (!bytes.is_empty()).then(|| Source::memory(names.join(", "), bytes));
    let [lines, records] = [lines, records].map(source);
    if let Some(folder) = &live.save_inputs {
        let Gathered { usage, traffic, rebuilt_manifests, .. } = &gathered;
        save(folder, [&lines, &records, usage, traffic, rebuilt_manifests])?;
        if gathered.covered_seconds.is_some() && live.prometheus.is_none() {
            output::note("The traces were fetched with gaps between them, so give --rps as well.");
        }
    }
    gathered.traces.extend(lines.into_iter().chain(records));
    gathered.usage = facts.usage.as_deref().map(Source::from).or(gathered.usage);
    gathered.traffic = facts.traffic.as_deref().map(Source::from).or(gathered.traffic);
    Ok(gathered)
}

fn receive(address: &str, live: &Live) -> Result<tailfit_sources::receiver::Received> {
    let receiver = Receiver::bind(address)
        .with_context(|| format!("cannot listen on {address}, which must be HOST:PORT"))?;
    let (interrupt, seconds) = (Interrupt::on_signals()?, live.listen_for.as_secs_f64());
    let bound = receiver.address()?;
    output::note(format!(
        "Taking traces at http://{bound}/v1/traces for {seconds} s, or until Ctrl-C"
    ));
    let received = receiver.receive(live.listen_for, &interrupt)?;
    let is_empty = received.json.is_empty() && received.protobuf.is_empty();
    ensure!(
        !is_empty,
        "otlp://{address}: no spans came; point an OTLP/HTTP exporter (not gRPC) at it"
    );
    Ok(received)
}

fn fetch_metrics(
    live: &Live,
    range: TimeRange,
    pairs: &Pairs,
    workloads: Option<&[Deployed]>,
) -> Result<Option<FetchedMetrics>> {
    let Some((url, namespace)) = live.prometheus.as_ref().zip(pairs.namespace.as_ref()) else {
        return Ok(None);
    };
    let (endpoint, queries) = (live.access.prometheus(url)?, live.queries()?);
    let step = live.step.map(|step| step.as_secs_f64());
    let query =
        MetricsQuery { namespace, range, step, queries: &queries, workloads, pairs: &pairs.map };
    let metrics = tailfit_k8s::manifests::fetch_metrics(&query, &endpoint)?;
    let producer = &metrics.producer;
    output::note(format!("Fetched cAdvisor's and {producer} metrics from {endpoint}, {range}"));
    Ok(Some(metrics))
}

/// The store's name without its secrets, and its traces.
pub fn fetch_traces(
    url: &str,
    live: &Live,
    pairs: &Pairs,
    range: TimeRange,
    measured: Option<&Period>,
) -> Result<(String, stores::Fetched)> {
    let endpoint = live.access.store(url)?;
    let counted: Vec<String> = measured.iter().flat_map(|it| it.rates.keys()).cloned().collect();
    let services = if live.service.is_empty() { &counted } else { &live.service };
    let (namespace, most) = (pairs.namespace.as_deref(), live.max_traces as usize);
    let query = TraceQuery { range, services, namespace, most, measured };
    Ok((endpoint.to_string(), stores::fetch(&endpoint, &query)?))
}

fn save(folder: &Path, contents: [&Option<Source>; 5]) -> Result<()> {
    let mut arguments = Vec::new();
    let flags = ["", "", "--usage ", "--traffic ", "--manifests "];
    for ((name, source), flag) in FILES.iter().zip(contents).zip(flags) {
        let Some(Source::Memory { bytes, .. }) = source else { continue };
        files::save(&folder.join(name), bytes)?;
        arguments.push(format!("{flag}{}", folder.join(name).display()));
    }
    output::note(format!("Saved. To work from the files, give: {}", arguments.join(" ")));
    Ok(())
}
