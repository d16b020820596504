//! `tailfit simulate`: the latency of a given allocation on the twin.

use anyhow::Result;
use tailfit_core::Millis;
use tailfit_k8s::manifests::{GivenAllocation, read_allocation};
use tailfit_pipeline::simulate::{self, allocation_of_plan};
use tailfit_report::figures::{percent, pods};
use tailfit_report::{ApiLatency, Latencies, Simulation};
use tailfit_services::bindings::Policy;

use crate::text::{Table, Text};
use crate::wording::FLAGS;
use crate::{args, output};

pub fn run(args: &args::Simulate) -> Result<()> {
    let file = args.allocation.as_path().into();
    let (plan, workloads) = match read_allocation(&file)? {
        GivenAllocation::Plan(services) => (Some(services), None),
        GivenAllocation::Manifests(workloads) => (None, Some(workloads)),
    };
    let mut calibrated = args.input.calibrate(&args.pairs, workloads)?;
    calibrated.node_options = args.nodes.options();
    let mut diagnostics = calibrated.diagnostics.clone();
    let load = calibrated.load(args.rate.rps, &mut diagnostics)?;
    let allocation = match plan {
        Some(services) => allocation_of_plan(&mut calibrated, services, &file, &mut diagnostics)?,
        None => calibrated.bind(&Policy::default(), &mut diagnostics)?.today(),
    };
    diagnostics.extend(calibrated.too_few_nodes(&allocation));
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
    let time = |api: &ApiLatency, of: fn(Latencies) -> Millis| {
        api.latency_ms.map_or("-".into(), |it| of(it).to_string())
    };
    let apis = Table::of(&simulation.apis)
        .name("API", |it| &it.name)
        .number("SHARE", |it| percent(it.share))
        .number("P50", |api| time(api, |it| it.p50))
        .number("P95", |api| time(api, |it| it.p95))
        .number("P99", |api| time(api, |it| it.p99));
    let used = |share: f64| if share.is_finite() { percent(share) } else { "-".into() };
    let services = Table::of(&simulation.services)
        .name("SERVICE", |it| &it.name)
        .number("PODS", |it| pods(it.replicas, it.cpu))
        .number("LOAD", |it| it.rps)
        .number("USE/REQUEST", |it| used(it.utilization));
    let text = Text::default().line(summary).table(apis).table(services);
    text.list("Assumptions", &simulation.assumptions)
}
