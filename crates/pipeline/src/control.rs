//! The operator's entry point: from a namespace's traces and metrics to what its controller needs.

use std::collections::BTreeMap;

use tailfit_core::naming::{best_match, by_name};
use tailfit_core::progress::Silent;
use tailfit_core::prose::listed;
use tailfit_core::{Deployed, Millis, Objective, Period, Route, Rps};
use tailfit_inputs::Source;
use tailfit_k8s::manifests::fetch_metrics;
use tailfit_services::System;
use tailfit_services::bindings::{Binding, Policy};
use tailfit_services::control::Sizer;
use tailfit_services::model::Model;
use tailfit_services::plan::{CalibrationPoint, Planner};
use tailfit_sources::Endpoint;
use tailfit_sources::prometheus::MetricsQuery;
use tailfit_sources::stores::{self, TraceQuery};
use tailfit_traces::{is_probe, routes_of};

pub use crate::accuracy::front_door::at_ingress;
use crate::error::{Error, Result};
use crate::evidence::too_few_traces;
use crate::history::{MemoryAdvice, memory_advice};
use crate::margin::{USUAL_MARGIN, with_cpu_margins};
use crate::train::Trainer;
use crate::{Checked, Diagnostic, Gathered, accuracy};

/// The models cover the rates from this share of the peak, or from the lowest measured rate.
const BELOW_PEAK: f64 = 0.5;
/// They cover the rates up to this many times the peak.
const ABOVE_PEAK: f64 = 2.0;

/// What to train for.
pub struct Request<'a> {
    /// The service at which users' requests begin.
    pub entry: &'a str,
    /// One model is trained for each.
    pub objectives: &'a [Objective],
    /// The workloads that the services may run in.
    pub workloads: &'a [Deployed],
    /// Services, each with the workload that runs it. A service that is not in the traces is ignored.
    pub pairs: &'a [(String, String)],
    /// The same seed gives the same models.
    pub seed: u64,
}

/// The result of training. Lists of services are in the order of `system.app.services`.
pub struct Trained {
    /// The twin, with the CPU margin.
    pub system: System,
    /// For each objective.
    pub models: Vec<Model>,
    /// For each of several rates, a point for each objective.
    pub calibration_points: Vec<(Rps, Vec<CalibrationPoint>)>,
    /// For each service, the workload that runs it.
    pub workloads: Vec<Option<Deployed>>,
    /// For each service, whether its CPU was measured.
    pub is_measured: Vec<bool>,
    /// By service, the memory that its history calls for.
    pub memory: BTreeMap<String, MemoryAdvice>,
    /// The requests that the metrics counted.
    pub period: Period,
    /// The front door's mean rate in that period.
    pub mean_rate: Rps,
    /// The calls that the entry gets for each request at the front door.
    pub entry_calls: f64,
    /// False if the latency histograms and the traces seem to use different units.
    pub trusts_latency: bool,
    /// The check of the twin, without its margin, against the measured latency.
    pub checked: Checked,
    /// What was missing or doubtful.
    pub diagnostics: Vec<Diagnostic>,
}

/// Fetches the metrics of `query`, and about `most_traces` traces that reach `entry` in that time.
pub fn gather(
    prometheus: &Endpoint,
    store: &Endpoint,
    query: &MetricsQuery<'_>,
    entry: &str,
    most_traces: usize,
    overrun: Millis,
) -> Result<Gathered> {
    let metrics = fetch_metrics(query, prometheus)?;
    let (period, range, entry) = (&metrics.traffic.whole, query.range, entry.to_owned());
    if routes_without_probes(&entry, period).is_empty() {
        return Err(Error::EntryNotCounted { entry, range, services: listed(period.rates.keys()) });
    }
    let (services, namespace) = (&[entry], Some(query.namespace));
    let wanted =
        TraceQuery { range, services, namespace, most: most_traces, measured: Some(period) };
    let fetched = stores::fetch(store, &wanted)?;
    let traces = vec![Source::memory(store.to_string(), fetched.lines)];
    let mut gathered = Gathered { traces, overrun, ..Gathered::default() };
    gathered.selection.namespace = namespace.map(Into::into);
    gathered.add_metrics(metrics)?;
    gathered.warnings.extend(fetched.warnings);
    Ok(gathered)
}

/// Calibrates the twin, checks it against the metrics, and trains a model for each objective.
pub fn train(mut gathered: Gathered, request: &Request<'_>) -> Result<Trained> {
    let &Request { entry, objectives, seed, .. } = request;
    gathered.workloads = Some(request.workloads.to_vec());
    gathered.selection.pairs = request.pairs.to_vec();
    let mut calibrated = gathered.calibrate()?;
    calibrated.pairs.retain(|(service, _)| calibrated.recording.app.service_id(service).is_some());
    let advice = memory_advice(calibrated.history.take().unwrap_or_default(), request.workloads);
    let (app, usage) = (calibrated.app(), &calibrated.calibration.usage);

    let names = || app.services.iter().map(|it| it.name.as_str());
    let calls = best_match(entry, names().enumerate()).map(|id| app.served_calls()[id]);
    let unknown = || Error::EntryNotTraced { entry: entry.into(), services: listed(names()) };
    let entry_calls = calls.filter(|it| *it > 0.0).ok_or_else(unknown)?;
    for objective in objectives {
        if let Some(traces) = too_few_traces(app, &objective.target)? {
            let needed = objective.target.percentile.requests_needed();
            return Err(Error::TooFewTraces { objective: objective.clone(), traces, needed });
        }
    }
    let period = &calibrated.traffic.as_ref().ok_or(Error::NoMetrics)?.whole;
    let mean_rate =
        routes_without_probes(entry, period).iter().map(|it| it.rps).sum::<Rps>() / entry_calls;
    let steps = || by_name(&period.rates, entry).into_iter().flatten().map(|it| *it / entry_calls);
    let peak = steps().fold(mean_rate, Rps::max);
    let rates = [steps().fold(peak * BELOW_PEAK, Rps::min), peak * ABOVE_PEAK];

    let (policy, mut diagnostics) = (Policy::default(), calibrated.diagnostics.clone());
    // The operator has its own bounds on replicas, which may allow a singleton a second pod.
    let free = |it: &mut Deployed| it.is_singleton = false;
    let mut bindings = calibrated.bind_changed(free, &policy, &mut Vec::new())?;
    // This also makes the warnings about the bindings again.
    bindings.keep_to_one_version(app, usage, &policy);
    diagnostics.extend(Diagnostic::all(std::mem::take(&mut bindings.warnings)));
    let as_measured = calibrated.system(&bindings);
    let checked = accuracy::check(&calibrated, &as_measured, &bindings, objectives, seed);

    let system =
        with_cpu_margins(&as_measured.app, &bindings, &vec![USUAL_MARGIN; app.services.len()]);
    if let Err(why) = Planner::new(&system, peak, objectives, seed, &Silent)?.reach() {
        let objective = objectives[why.objective].clone();
        return Err(Error::Unreachable { objective, least: why.least_latency });
    }
    let trainer = Trainer { objectives, seed, cache: None, progress: &Silent };
    let models = trainer.models(&system, Sizer::training_rate(rates), &mut diagnostics)?;
    let Sizer { models, calibration_points, .. } =
        Sizer::new(&system, objectives, models, rates, seed, &Silent)?;
    let memory = app.services.iter().zip(&bindings.services).filter_map(|(service, binding)| {
        let workload = binding.as_ref()?.workload.as_ref()?;
        let at = request
            .workloads
            .iter()
            .position(|it| (&it.kind, &it.name) == (&workload.kind, &workload.name))?;
        Some((service.name.clone(), advice[at].clone()?))
    });
    let memory = memory.collect();
    let workload = |binding: Option<Binding>| binding?.workload;
    Ok(Trained {
        system,
        models,
        calibration_points,
        workloads: bindings.services.into_iter().map(workload).collect(),
        is_measured: usage.iter().map(Option::is_some).collect(),
        memory,
        period: period.clone(),
        mean_rate,
        entry_calls,
        trusts_latency: calibrated.trusts_latency(),
        checked,
        diagnostics,
    })
}

/// The routes of a service that the metrics count, without health probes.
pub fn routes_without_probes<'a>(service: &str, period: &'a Period) -> Vec<&'a Route> {
    let mut routes = routes_of(service, period);
    routes.retain(|it| !it.route.as_deref().is_some_and(is_probe));
    routes
}
