//! Gathers a command's input. What is fetched takes the form of files, so that a run on the saved
//! files gives the same result.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use tailfit_core::{Deployed, Millis, Period, Warning};
use tailfit_inputs::{Source, write_usage};
use tailfit_sources::prometheus::{FetchedMetrics, MetricsQuery};
use tailfit_sources::receiver::Receiver;
use tailfit_sources::stores::{self, TraceQuery};
use tailfit_sources::{Interrupt, TimeRange};

use crate::args::{Facts, Live, Pairs, Roots};
use crate::connect::Origin;
use crate::usage::UsageRate;
use crate::{files, output};

const FILES: [&str; 5] =
    ["traces.jsonl", "traces.pb", "usage.csv", "traffic.json", "manifests.yaml"];

/// The files that a command works on.
#[derive(Default)]
pub struct Gathered {
    pub traces: Vec<Source>,
    pub usage: Option<Source>,
    pub usage_rate: UsageRate,
    pub pairs: Pairs,
    pub roots: Roots,
    /// The user's own.
    pub workloads: Option<Vec<Deployed>>,
    pub traffic: Option<Source>,
    /// Rebuilt from metrics.
    pub manifests: Option<Source>,
    /// The seconds of traffic that the traces hold, if they were fetched with gaps between.
    pub covered: Option<f64>,
    /// How far past its quota a pod may run.
    pub overrun: Millis,
    pub warnings: Vec<Warning>,
}

pub fn gather(
    traces: &[PathBuf],
    facts: &Facts,
    pairs: &Pairs,
    workloads: Option<&[Deployed]>,
) -> Result<Gathered> {
    let live = &facts.live;
    let origins: Vec<Origin<'_>> = traces.iter().map(|argument| Origin::of(argument)).collect();
    if let Some(folder) = &live.save_inputs {
        let is_live =
            live.prometheus.is_some() || origins.iter().any(|it| !matches!(it, Origin::File(_)));
        ensure!(is_live, "--save-inputs saves what is fetched, so it needs a URL or --prometheus");
        files::prepare_folder(folder, &FILES, "--save-inputs")?;
    }
    let mut gathered = Gathered {
        usage_rate: UsageRate { given: facts.usage_rps, planned: facts.planned_rps },
        pairs: pairs.clone(),
        roots: facts.roots.clone(),
        workloads: workloads.map(<[Deployed]>::to_vec),
        overrun: facts.kernel.overrun(),
        ..Gathered::default()
    };
    let (mut lines, mut records, mut names) = (Vec::new(), Vec::new(), Vec::new());
    // Pushed traces come first, so that the metrics are of the time in which they came.
    for origin in &origins {
        if let Origin::Pushed(address) = origin {
            let received = receive(address, live)?;
            lines.extend(received.json);
            records.extend(received.protobuf);
            names.push(format!("otlp://{address}"));
        }
    }
    let range = live.range()?;
    let mut surveyed = survey(live, range, pairs, workloads)?;
    for origin in origins {
        match origin {
            Origin::File(source) => gathered.traces.push(source),
            Origin::Store(url) => {
                let (name, fetched) =
                    fetch(url, live, pairs, range, surveyed.as_ref().map(|it| &it.traffic.whole))?;
                lines.extend(fetched.lines);
                names.push(name);
                gathered.covered = fetched.covered.filter(|_| traces.len() == 1);
                gathered.warnings.extend(fetched.warnings);
            }
            Origin::Pushed(_) => {}
        }
    }

    gathered.warnings.extend(surveyed.iter_mut().flat_map(|it| std::mem::take(&mut it.warnings)));
    let contents = [
        Some(lines).filter(|it| !it.is_empty()),
        Some(records).filter(|it| !it.is_empty()),
        surveyed.as_ref().map(|it| write_usage(&it.usage)).transpose()?,
        surveyed.as_ref().map(|it| serde_json::to_vec(&it.traffic)).transpose()?,
        surveyed.and_then(|it| it.manifests).map(String::into_bytes),
    ];
    if let Some(folder) = &live.save_inputs {
        save(folder, &contents)?;
        if gathered.covered.is_some() && live.prometheus.is_none() {
            output::note("The traces were fetched with gaps between them, so give --rps as well.");
        }
    }
    let [lines, records, usage, traffic, manifests] = contents;
    gathered.traces.extend(
        [lines, records].into_iter().flatten().map(|bytes| Source::memory(names.join(", "), bytes)),
    );
    let measured = |bytes| Source::memory("Prometheus", bytes);
    gathered.usage = facts.usage.as_deref().map(Source::from).or(usage.map(measured));
    gathered.traffic = facts.traffic.as_deref().map(Source::from).or(traffic.map(measured));
    gathered.manifests = manifests.map(measured);
    Ok(gathered)
}

fn receive(address: &str, live: &Live) -> Result<tailfit_sources::receiver::Received> {
    let receiver = Receiver::bind(address)
        .with_context(|| format!("cannot listen on {address}, which must be HOST:PORT"))?;
    let (interrupt, seconds) = (Interrupt::on_signals()?, live.listen_for.as_secs_f64());
    output::note(&format!(
        "Taking traces at http://{}/v1/traces for {seconds} s, or until Ctrl-C",
        receiver.address()?
    ));
    let received = receiver.receive(live.listen_for, &interrupt)?;
    let is_empty = received.json.is_empty() && received.protobuf.is_empty();
    ensure!(
        !is_empty,
        "otlp://{address}: no spans came; point an OTLP/HTTP exporter (not gRPC) at it"
    );
    Ok(received)
}

fn survey(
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
    let surveyed = tailfit_k8s::manifests::fetch_metrics(&query, &endpoint)?;
    output::note(&format!(
        "Fetched cAdvisor's and {} metrics from {endpoint}, {range}",
        surveyed.producer
    ));
    Ok(Some(surveyed))
}

/// The store's name without its secrets, and its traces.
pub fn fetch(
    url: &str,
    live: &Live,
    pairs: &Pairs,
    range: TimeRange,
    measured: Option<&Period>,
) -> Result<(String, stores::Fetched)> {
    let endpoint = live.access.store(url)?;
    let counted: Vec<String> = measured.iter().flat_map(|it| it.rates.keys()).cloned().collect();
    let services = if live.service.is_empty() { &counted } else { &live.service };
    let fetched = stores::fetch(
        &endpoint,
        &TraceQuery {
            range,
            services,
            namespace: pairs.namespace.as_deref(),
            most: live.max_traces as usize,
            measured,
        },
    )?;
    Ok((endpoint.to_string(), fetched))
}

fn save(folder: &Path, contents: &[Option<Vec<u8>>; 5]) -> Result<()> {
    let mut arguments = Vec::new();
    for ((name, bytes), flag) in
        FILES.iter().zip(contents).zip(["", "", "--usage ", "--traffic ", "--manifests "])
    {
        let Some(bytes) = bytes else { continue };
        files::save(&folder.join(name), bytes)?;
        arguments.push(format!("{flag}{}", folder.join(name).display()));
    }
    output::note(&format!("Saved. To work from the files, give: {}", arguments.join(" ")));
    Ok(())
}
