//! Simulates a given allocation on the twin.

use tailfit_core::naming::best_match;
use tailfit_core::prose::listed;
use tailfit_core::{Allocation, Cores, Percentile, Pods, Rps, Scope, ServiceId, hash};
use tailfit_inputs::Source;
use tailfit_k8s::manifests::PlannedService;
use tailfit_report::{ApiLatency, Latencies, ServicePods, Simulation};
use tailfit_services::check::{Check, Run};
use tailfit_services::{Limits, System};

use crate::error::{Error, Result};
use crate::runtime::SlotsOrigin;
use crate::{Calibrated, Diagnostic, Load, Wording, assumptions};

/// With `keep_stalls`, the throttling that the traces recorded stays in.
pub fn run(
    calibrated: &Calibrated,
    allocation: &Allocation,
    load: Load,
    keep_stalls: bool,
    seed: u64,
    wording: Wording,
) -> Result<Simulation> {
    let no_bursting = calibrated.node_options.no_bursting;
    let capped = |pods: Pods| match no_bursting && pods.request > Cores::ZERO {
        true => Pods::guaranteed(pods.replicas, pods.request),
        false => pods,
    };
    let allocation = &Allocation(allocation.0.iter().map(|it| it.map(capped)).collect());
    let mut app = calibrated.app().clone();
    app.keep_stalls(|_| keep_stalls);
    app.nodes = calibrated.nodes(allocation.iter().any(|(_, pods)| pods.can_burst()));
    let limits = allocation.0.iter().map(|pods| pods.map(|_| Limits::DEFAULT));
    let system = System::new(app, limits.collect());
    let run = Check::new(&system, load.rate, &[])?.run(allocation, hash::derive(seed, "simulate"));
    let (front_door, served) = (system.app.front_door(), system.app.served_calls());
    let has_pods = |id: ServiceId| allocation.0[id].is_some();
    let mut assumptions = assumptions::of_twin(calibrated, Some(&load), has_pods, wording);
    assumptions.push(calibrated.describe_nodes(system.app.nodes));
    assumptions.extend(assumptions::stalls_removed(calibrated, &system.app));
    let service = |(id, pods)| service_pods(&system, id, pods, load.rate, served[id]);
    Ok(Simulation {
        latency_ms: latencies(&run, &front_door).ok_or(Error::NothingServed)?,
        dropped_share: run.dropped_share(&front_door),
        rps: load.rate,
        simulated_s: run.duration.seconds(),
        apis: api_latencies(&system, &run),
        services: allocation.iter().map(service).collect(),
        assumptions,
    })
}

/// Matches the services of a saved plan, which was read from `file`, with those of the traces. They take
/// the plan's slots and cores, which it may have learned from manifests.
pub fn allocation_of_plan(
    calibrated: &mut Calibrated,
    services: Vec<PlannedService>,
    file: &Source,
    diagnostics: &mut Vec<Diagnostic>,
) -> Result<Allocation> {
    let names = Vec::from_iter(calibrated.app().services.iter().map(|it| it.name.clone()));
    let names = || names.iter().map(String::as_str);
    let mut allocation = Allocation(vec![None; names().count()]);
    for PlannedService { name, pods, slots, cores } in services {
        let Some(id) = best_match(&name, names().enumerate()) else {
            let error = Error::AllocationOfUnknownService { name, services: listed(names()) };
            return Err(Error::in_file(file)(error));
        };
        if allocation.0[id].replace(pods).is_some() {
            return Err(Error::in_file(file)(Error::AllocatedTwice(name)));
        }
        let runtime = &mut calibrated.recording.app.services[id].runtime;
        let origin = &mut calibrated.slots_origins[id];
        if slots.is_some() && *origin != Some(SlotsOrigin::UsageFile) {
            (runtime.slots, *origin) = (slots, Some(SlotsOrigin::Plan));
        }
        runtime.cores = cores.or(runtime.cores);
    }
    if let Some(names) = calibrated.names(|id| allocation.0[id].is_none()) {
        let cause = format!("The allocation leaves out {names}: modelled as in the traces.");
        diagnostics.push(Diagnostic::new("service-unmatched", cause));
    }
    Ok(allocation)
}

fn latencies(run: &Run, scope: &Scope) -> Option<Latencies> {
    run.served_latency(scope, Percentile::P50)?;
    Some(Latencies::from_fn(|percentile| run.served_latency(scope, percentile).unwrap_or_default()))
}

pub(crate) fn api_latencies(system: &System, run: &Run) -> Vec<ApiLatency> {
    let apis = &system.app.apis;
    let latency = |(index, api): (usize, &tailfit_core::Api)| ApiLatency {
        name: api.name.clone(),
        share: api.share,
        latency_ms: latencies(run, &Scope::only(index, apis.len())),
    };
    apis.iter().enumerate().filter(|(_, api)| !api.background).map(latency).collect()
}

/// `served` is the calls that the service gets for each front-door request.
pub(crate) fn service_pods(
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
