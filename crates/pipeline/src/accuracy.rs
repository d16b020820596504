//! Checks the twin's latency against the measured latency, for the pods that really ran.

use std::collections::BTreeMap;

use tailfit_core::naming::by_name;
use tailfit_core::{
    Allocation, Histogram, Millis, Objective, Percentile, Period, Route, Rps, Scope, Traffic, hash,
    stats,
};
use tailfit_report::figures::percent;
use tailfit_report::plan::Accuracy;
use tailfit_services::System;
use tailfit_services::bindings::Bindings;
use tailfit_services::check::latencies_under;
use tailfit_traces::{routes_of, traced_name};

use crate::{Calibrated, Input, RATES, Wording};

/// The largest error at which a saving is still claimed.
const TOLERANCE: f64 = 0.2;

/// The twin that is being checked.
struct Twin<'a> {
    calibrated: &'a Calibrated,
    system: &'a System,
    bindings: &'a Bindings,
    seed: u64,
}

/// What the measurements say of the twin, and of today's allocation.
#[derive(Clone)]
pub struct Checked {
    /// Predicted and measured latency, with a sentence that compares them. `None` without metrics.
    pub accuracy: Option<Accuracy>,
    /// Whether a measurement disagrees with the twin, as opposed to there being none to compare.
    pub is_contradicted: bool,
    /// Whether the metrics show that an objective is missed.
    pub is_measured_miss: bool,
    /// For each objective, what was measured, if that shows whether it was met.
    pub(crate) today: Vec<Option<Measured>>,
    /// Whether the metrics or the manifests say what pods ran.
    knows_pods: bool,
}

/// One objective's percentile on the pods that really ran.
#[derive(Clone, Copy)]
pub struct Measured {
    pub latency: Millis,
    pub rate: Rps,
    pub is_met: bool,
}

impl Checked {
    /// The accuracy for a report. Its summary also says what follows for `result`, such as "plan".
    pub(crate) fn report(&self, result: &str, wording: Wording) -> Option<Accuracy> {
        let mut accuracy = self.accuracy.clone()?;
        if !was_compared(&accuracy) {
            let cause = format!("{} So this {result} claims no saving.", accuracy.summary);
            let remedy = Input::Manifests.remedy("To say what pods run, give {}.");
            accuracy.summary = wording.advise(&cause, (!self.knows_pods).then_some(remedy));
        } else if !accuracy.agrees {
            let most = percent(TOLERANCE);
            accuracy.summary += &format!(
                " That is over {most}, so this {result} claims no saving. Try it on staging first."
            );
        }
        Some(accuracy)
    }
}

fn was_compared(accuracy: &Accuracy) -> bool {
    accuracy.measured_ms.is_some() || accuracy.predicted_ms.is_some()
}

/// `system` must be as it was measured, without a CPU margin.
pub fn check(
    calibrated: &Calibrated,
    system: &System,
    bindings: &Bindings,
    objectives: &[Objective],
    seed: u64,
) -> Checked {
    let twin = &Twin { calibrated, system, bindings, seed };
    let has_other_unit = !calibrated.trusts_latency();
    let of_objective = |objective: &Objective| match &calibrated.traffic {
        Some(traffic) => measured(twin, traffic, objective).filter(|_| !has_other_unit),
        None => recorded_miss(calibrated, objective),
    };
    let today: Vec<Option<Measured>> = objectives.iter().map(of_objective).collect();
    let mut percentiles = Vec::from_iter(objectives.iter().map(|it| it.target.percentile));
    percentiles.dedup();
    let all = Vec::from_iter(percentiles.into_iter().filter_map(|it| accuracy(twin, it)));
    let contradicted = all.iter().find(|it| !it.agrees && was_compared(it));
    Checked {
        is_contradicted: contradicted.is_some() || has_other_unit,
        accuracy: contradicted.or(all.first()).cloned(),
        is_measured_miss: calibrated.traffic.is_some()
            && today.iter().flatten().any(|it| !it.is_met),
        today,
        knows_pods: calibrated.traffic.as_ref().and_then(|it| running(twin, it)).is_some(),
    }
}

/// A percentile inside a bucket is only interpolated, so this goes by the bucket's bounds.
fn measured(twin: &Twin<'_>, traffic: &Traffic, objective: &Objective) -> Option<Measured> {
    let (period, Objective { target, limit }) =
        (traffic.steady.as_ref().unwrap_or(&traffic.whole), objective);
    let rate = Rps(stats::mean(twin.calibrated.front_door_rates(period).iter().map(|rate| rate.0)));
    let routes = front_door(twin, period, rate, &target.scope(&twin.system.app).ok()?);
    let requests = routes.iter().map(|it| it.rps.0).sum::<f64>() * period.seconds;
    let is_own = target.api.is_none() || routes.iter().all(|it| it.route.is_some());
    if !is_own || requests < target.percentile.requests_needed() as f64 {
        return None;
    }
    let histogram = Histogram::pooled(&routes);
    let reached = |(_, share): &&(Millis, f64)| *share >= target.percentile.fraction();
    let above = histogram.0.iter().find(reached).map(|it| it.0);
    let below = histogram.0.iter().rfind(|it| !reached(it)).map(|it| it.0);
    let is_met = above.is_some_and(|it| it <= *limit);
    let latency = histogram.percentile(target.percentile).or(below)?;
    (is_met || below? >= *limit).then_some(Measured { latency, rate, is_met })
}

/// Traces are a sample that may be biased, so they can show a miss but not that the objective was met.
fn recorded_miss(calibrated: &Calibrated, objective: &Objective) -> Option<Measured> {
    let (Objective { target, limit }, recording) = (objective, &calibrated.recording);
    let (latency, rate) = (recording.latency(target.percentile), recording.rate?);
    (target.api.is_none() && latency > *limit).then_some(Measured { latency, rate, is_met: false })
}

fn accuracy(twin: &Twin<'_>, percentile: Percentile) -> Option<Accuracy> {
    let traffic = twin.calibrated.traffic.as_ref()?;
    let unchecked = |why: &str| Accuracy {
        percentile,
        summary: format!("The twin could not be checked against what runs today, since {why}."),
        predicted_ms: None,
        measured_ms: None,
        error: None,
        agrees: false,
    };
    Some(match twin.calibrated.trusts_latency() {
        false => unchecked("the latency metric seems to be in another unit"),
        true => compare(twin, traffic, percentile).unwrap_or_else(unchecked),
    })
}

fn compare(
    twin: &Twin<'_>,
    traffic: &Traffic,
    percentile: Percentile,
) -> Result<Accuracy, &'static str> {
    let unsteady = "the pods have only just changed; try again in a few minutes";
    let steady = traffic.steady.as_ref().ok_or(unsteady)?;

    let mut rates = twin.calibrated.front_door_rates(steady);
    rates.retain(|rate| RATES.contains(&rate.0));
    let rate = Rps(stats::mean(rates.iter().map(|rate| rate.0)));
    if rate.0 * steady.seconds < percentile.requests_needed() as f64 {
        return Err("too few requests were counted at the front door after the pods last changed");
    }
    let histogram =
        Histogram::pooled(&front_door(twin, steady, rate, &twin.system.app.front_door()));
    let unreached = "no latency histogram reaches that percentile";
    let measured_ms = histogram.percentile(percentile);
    let (longest, _) = *histogram.0.last().ok_or(unreached)?;
    let running = running(twin, traffic).ok_or("nothing says what pods run")?;

    let seed = hash::derive(twin.seed, "accuracy");
    let latencies = latencies_under(twin.system, &running, &rates, seed);
    // Buckets blur a percentile, so the twin's latency goes through the same ones.
    let predicted_ms = histogram.refilled(&latencies).percentile(percentile);
    if measured_ms.is_none() && predicted_ms.is_none_or(|it| it * (1.0 + TOLERANCE) > longest) {
        return Err(unreached);
    }
    let error = predicted_ms
        .zip(measured_ms)
        .map(|(predicted, measured)| (predicted / measured - 1.0).abs());
    let agrees = error.is_some_and(|error| error <= TOLERANCE);
    let minutes = (steady.seconds / 60.0).ceil();
    let apart = error.map(|error| format!(", {} apart", percent(error))).unwrap_or_default();
    let shown = |it: Option<Millis>| it.map_or(format!("over {longest}"), |it| it.to_string());
    let summary = format!(
        "For the pods that ran in the last {minutes} min, at {rate}, {percentile} is predicted at {} and was measured at {}{apart}.",
        shown(predicted_ms),
        shown(measured_ms),
    );
    Ok(Accuracy { percentile, summary, predicted_ms, measured_ms, error, agrees })
}

/// The metrics of the routes at which users' requests begin, each at the rate of those requests.
/// Behind a gateway that metrics do not count, they begin at the first service that is counted.
fn front_door(twin: &Twin<'_>, period: &Period, rate: Rps, scope: &Scope) -> Vec<Route> {
    let app = &twin.system.app;
    let counted: Vec<Vec<&Route>> =
        app.services.iter().map(|it| routes_of(&it.name, period)).collect();
    let mut shares: BTreeMap<(usize, &str), f64> = BTreeMap::new();
    for (weight, root) in app.trees_in(scope) {
        let mut first = None;
        root.walk(&mut |it| first = first.or((!counted[it.service].is_empty()).then_some(it)));
        if let Some(first) = first {
            *shares.entry((first.service, &first.operation)).or_default() += weight;
        }
    }
    let route = |((service, operation), share): ((usize, &str), f64)| {
        let all = counted[service].iter().copied();
        let named: Vec<&Route> =
            all.clone().filter(|it| traced_name(it).as_deref() == Some(operation)).collect();
        let route = (!named.is_empty()).then(|| operation.to_owned());
        let latency =
            if named.is_empty() { Histogram::pooled(all) } else { Histogram::pooled(named) };
        Route { route, rps: rate * share, latency, ..Route::default() }
    };
    shares.into_iter().map(route).collect()
}

/// The pods that ran, according to the metrics or else the manifests.
fn running(twin: &Twin<'_>, traffic: &Traffic) -> Option<Allocation> {
    let has_manifests = twin.bindings.services.iter().flatten().any(|it| it.workload.is_some());
    if traffic.running.is_empty() && !has_manifests {
        return None;
    }
    let mut allocation = twin.bindings.today();
    for (service, pods) in twin.system.app.services.iter().zip(&mut allocation.0) {
        let measured = by_name(&traffic.running, &service.name).copied();
        *pods = pods.map(|stated| measured.unwrap_or(stated));
    }
    Some(allocation)
}
