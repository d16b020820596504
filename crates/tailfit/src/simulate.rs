//! `tailfit simulate`: the latency of a given allocation on the twin.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use tailfit_core::naming::best_match;
use tailfit_core::prose::listed;
use tailfit_core::{Allocation, Percentile, Pods, Rps, Scope, ServiceId, Warning, hash};
use tailfit_k8s::manifests::{GivenAllocation, read_allocation};
use tailfit_report::figures::{percent, pods};
use tailfit_report::{ApiLatency, Latencies, ServicePods, Simulation};
use tailfit_services::bindings::Policy;
use tailfit_services::check::{Check, Run};
use tailfit_services::{Limits, System};

use crate::load::Loaded;
use crate::text::Column::{Name, Number};
use crate::text::Text;
use crate::{args, assumptions, output};

pub fn run(args: &args::Simulate) -> Result<()> {
    let given = read_allocation(&args.allocation.as_path().into())?;
    let workloads = match &given {
        GivenAllocation::Manifests(workloads) => Some(workloads.as_slice()),
        GivenAllocation::Plan(_) => None,
    };
    let mut loaded = Loaded::from_input(&args.input, &args.pairs, workloads)?;
    let load = loaded.load(args.rate.rps)?;
    let allocation = match given {
        GivenAllocation::Plan(services) => from_plan(&mut loaded, &services, &args.allocation)?,
        GivenAllocation::Manifests(workloads) => {
            loaded.bindings(Some(&workloads), &args.pairs, &Policy::default())?.today()
        }
    };
    let mut app = loaded.app().clone();
    app.keep_stalls(|_| args.keep_stalls);
    let system =
        System::new(app, allocation.0.iter().map(|pods| pods.map(|_| Limits::DEFAULT)).collect());

    let run = Check::new(&system, load.rate, &[])?
        .run(&allocation, hash::derive(args.seed.seed, "simulate"));
    let (front_door, served) = (system.app.front_door(), system.app.served_calls());
    let mut assumptions =
        assumptions::of_twin(&loaded, Some(&load), |id| allocation.0[id].is_some());
    assumptions.extend(assumptions::stalls_removed(&loaded, &system.app));
    let simulation = Simulation {
        latency_ms: latencies(&run, &front_door)
            .context("no request was served: a service on every path has no pods")?,
        dropped_share: run.dropped_share(&front_door),
        rps: load.rate,
        simulated_s: run.duration.seconds(),
        apis: api_latencies(&system, &run),
        services: allocation
            .iter()
            .map(|(id, pods)| service_pods(&system, id, pods, load.rate, served[id]))
            .collect(),
        assumptions,
    };
    output::show(args.format.get(), &simulation, &loaded.warnings, text)
}

fn from_plan(loaded: &mut Loaded, services: &[(String, Pods)], file: &Path) -> Result<Allocation> {
    let app = loaded.app();
    let names = || app.services.iter().map(|service| service.name.as_str());
    let mut allocation = Allocation(vec![None; app.services.len()]);
    for (name, pods) in services {
        let unknown = || {
            format!(
                "{}: {name:?} is not in the traces, which have {}",
                file.display(),
                listed(names())
            )
        };
        let id = best_match(name, names().enumerate()).with_context(unknown)?;
        ensure!(
            allocation.0[id].replace(*pods).is_none(),
            "{}: {name:?} is listed twice",
            file.display()
        );
    }
    let missing = assumptions::names(app, |id| allocation.0[id].is_none());
    let warning = |names| {
        Warning::new(
            "service-unmatched",
            format!("The allocation leaves out {names}: modelled as in the traces."),
        )
    };
    loaded.warnings.extend(missing.map(warning));
    Ok(allocation)
}

fn latencies(run: &Run, scope: &Scope) -> Option<Latencies> {
    run.served_latency(scope, Percentile::P50)?;
    Some(Latencies::from_fn(|percentile| run.served_latency(scope, percentile).unwrap_or_default()))
}

pub fn api_latencies(system: &System, run: &Run) -> Vec<ApiLatency> {
    let apis = &system.app.apis;
    let latency = |(index, api): (usize, &tailfit_core::Api)| ApiLatency {
        name: api.name.clone(),
        share: api.share,
        latency_ms: latencies(run, &Scope::only(index, apis.len())),
    };
    apis.iter().enumerate().filter(|(_, api)| !api.background).map(latency).collect()
}

/// `served` is the calls that the service gets for each front-door request.
pub fn service_pods(
    system: &System,
    id: ServiceId,
    pods: &Pods,
    rate: Rps,
    served: f64,
) -> ServicePods {
    ServicePods {
        name: system.app.services[id].name.clone(),
        replicas: pods.replicas,
        cpu: pods.request,
        rps: rate * served,
        utilization: system.utilization(id, rate, pods),
    }
}

fn text(simulation: &Simulation) -> Text {
    let Latencies { p50, p95, p99 } = simulation.latency_ms;
    let summary = format!(
        "Simulated at {}: p50 {p50}, p95 {p95}, p99 {p99}. {} of requests were dropped.",
        simulation.rps,
        percent(simulation.dropped_share),
    );
    let api = |api: &ApiLatency| {
        let times = api.latency_ms.map_or(vec!["-".to_owned(); 3], |it| {
            [it.p50, it.p95, it.p99].map(|time| time.to_string()).into()
        });
        [vec![api.name.clone(), percent(api.share)], times].concat()
    };
    let service = |it: &ServicePods| {
        let used = if it.utilization.is_finite() { percent(it.utilization) } else { "-".into() };
        vec![it.name.clone(), pods(it.replicas, it.cpu), it.rps.to_string(), used]
    };
    let mut text = Text::default();
    text.lines([summary])
        .table(
            &[Name("API"), Number("SHARE"), Number("P50"), Number("P95"), Number("P99")],
            simulation.apis.iter().map(api),
        )
        .table(
            &[Name("SERVICE"), Number("PODS"), Number("LOAD"), Number("USE/REQUEST")],
            simulation.services.iter().map(service),
        )
        .list("Assumptions", &simulation.assumptions);
    text
}
