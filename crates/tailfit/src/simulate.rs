//! `tailfit simulate`: the latency of a given allocation on the twin.

use anyhow::Result;
use tailfit_k8s::manifests::{GivenAllocation, read_allocation};
use tailfit_pipeline::simulate::{self, allocation_of_plan};
use tailfit_report::figures::{percent, pods};
use tailfit_report::{ApiLatency, Latencies, ServicePods, Simulation};
use tailfit_services::bindings::Policy;

use crate::text::Column::{Name, Number};
use crate::text::Text;
use crate::wording::FLAGS;
use crate::{args, output};

pub fn run(args: &args::Simulate) -> Result<()> {
    let file = args.allocation.as_path().into();
    let (plan, workloads) = match read_allocation(&file)? {
        GivenAllocation::Plan(services) => (Some(services), None),
        GivenAllocation::Manifests(workloads) => (None, Some(workloads)),
    };
    let calibrated = args.input.calibrate(&args.pairs, workloads)?;
    let mut diagnostics = calibrated.diagnostics.clone();
    let load = calibrated.load(args.rate.rps, &mut diagnostics)?;
    let allocation = match plan {
        Some(services) => allocation_of_plan(&calibrated, services, &file, &mut diagnostics)?,
        None => calibrated.bind(&Policy::default(), &mut diagnostics)?.today(),
    };
    let result =
        simulate::run(&calibrated, &allocation, load, args.keep_stalls, args.seed.seed, FLAGS)?;
    output::show(args.format.get(), &result, &FLAGS.warnings(&diagnostics), text)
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
