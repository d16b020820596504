//! Opens the files and the servers that a scan reads, and looks in the cluster for those that no flag names.

use std::path::Path;

use anyhow::{Context, Result, bail};
use tailfit_inputs::Source;
use tailfit_k8s::cluster::{self, Candidates};
use tailfit_k8s::connection::{ConnectError, Connection};
use tailfit_k8s::manifests::read_cluster_objects;
use tailfit_pipeline::scan::{History, Inputs, Server, Traces, find_servers, find_stores};

use crate::connect::{self, TraceOrigin};
use crate::progress::stage;
use crate::{args, output};

/// `None` where the scan can do without a cluster.
pub fn connection(args: &args::Scan) -> Result<Option<Connection>> {
    if args.history.is_some() || args.prometheus.is_some() && !args.manifests.is_empty() {
        return Ok(None);
    }
    match Connection::new(args.context.as_deref()) {
        Err(ConnectError::NoConfig) if args.prometheus.is_some() => {
            output::note("There is no kubeconfig, so the workloads are taken from metrics.");
            Ok(None)
        }
        Err(error @ ConnectError::NoConfig) => bail!("{error}, or give --prometheus or --history"),
        connection => Ok(Some(connection?)),
    }
}

pub fn inputs(args: &args::Scan, connection: Option<&Connection>) -> Result<Inputs> {
    let manifests = Vec::from_iter(args.manifests.iter().map(|it| Source::from(it.as_path())));
    let objects = match connection {
        _ if !manifests.is_empty() => Some(read_cluster_objects(&manifests)?),
        Some(connection) => {
            let read =
                stage("Reading the cluster", 0, |_| cluster::read(connection, &args.namespace));
            let context = connection.context.as_deref().unwrap_or("of this pod");
            Some(read.with_context(|| format!("the cluster {context}"))?)
        }
        None => None,
    };
    let mut traces = given_traces(args)?;
    if let Some(path) = &args.history {
        return Ok(Inputs { objects, history: History::File(path.as_path().into()), traces });
    }
    let (range, access) = (connect::range(args.since, args.until)?, &args.access);
    let (transport, seeks_traces) =
        (access.wire.transport(), args.traces.is_empty() && !args.latency.no_traces);
    let mut servers = Vec::new();
    if let Some(url) = &args.prometheus {
        servers.push(Server::new(access.prometheus(url)?, range)?);
    }
    if let Some(connection) = connection.filter(|_| servers.is_empty() || seeks_traces) {
        let Candidates { metrics, traces: stores } =
            cluster::discover(connection, &args.namespace)?;
        if servers.is_empty() {
            servers =
                find_servers(connection, &metrics, &access.prometheus_tenant, &transport, range)?;
            servers.iter().for_each(|it| output::note(format!("Found metrics at {}", it.endpoint)));
        }
        if seeks_traces {
            traces.stores =
                find_stores(connection, &stores, &access.traces_tenant, &transport, range)?;
            traces.stores.iter().for_each(|it| output::note(format!("Found traces at {it}")));
        }
    }
    Ok(Inputs { objects, history: History::Servers(servers, range), traces })
}

fn given_traces(args: &args::Scan) -> Result<Traces> {
    // Each namespace reads these again, which standard input would not allow.
    let reusable = |source: Source| -> Result<Source> {
        Ok(if let Source::Stdin = source {
            Source::memory(source.to_string(), source.bytes()?)
        } else {
            source
        })
    };
    let open = |path: Option<&Path>| path.map(|it| reusable(it.into())).transpose();
    let (usage, traffic) =
        (open(args.latency.usage.as_deref())?, open(args.latency.traffic.as_deref())?);
    let mut traces =
        Traces { usage, traffic, are_given: !args.traces.is_empty(), ..Traces::default() };
    for argument in &args.traces {
        match TraceOrigin::of(argument) {
            TraceOrigin::File(Source::Path(path)) if !path.exists() => {
                bail!("{}: no such file or folder", path.display())
            }
            TraceOrigin::File(source) => traces.files.push(reusable(source)?),
            TraceOrigin::Store(url) => traces.stores.push(args.access.store(url)?),
            TraceOrigin::Pushed(_) => {
                bail!("scan takes no pushed traces; save them with plan --save-inputs")
            }
        }
    }
    Ok(traces)
}
