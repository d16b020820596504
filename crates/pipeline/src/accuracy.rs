//! Holds the twin against what was measured, for the pods that really ran.

use std::collections::BTreeMap;

use tailfit_core::naming::by_name;
use tailfit_core::{
    Allocation, Histogram, Millis, Objective, Percentile, Period, Route, Rps, Scope, Traffic,
    Warning, hash, stats,
};
use tailfit_report::figures::percent;
use tailfit_report::plan::Accuracy;
use tailfit_services::System;
use tailfit_services::bindings::Bindings;
use tailfit_services::check::latencies_under;
use tailfit_traces::{routes_of, traced_name};

use crate::args::RATES;
use crate::load::Loaded;

/// The largest error at which a saving is still claimed.
const TOLERANCE: f64 = 0.2;
/// The code with which reweighting rejects a histogram.
const UNIT_WARNING: &str = "latency-unit";

/// The twin that is to be checked.
pub struct Setting<'a> {
    pub loaded: &'a Loaded,
    pub system: &'a System,
    pub bindings: &'a Bindings,
    pub objectives: &'a [Objective],
    pub seed: u64,
    /// What rests on it, such as "plan".
    pub result: &'static str,
}

/// What the measurements say of the twin, and of today's allocation.
#[derive(Default)]
pub struct Checked {
    /// `None` without metrics.
    pub accuracy: Option<Accuracy>,
    /// Whether a measurement disagrees with the twin, as opposed to there being none to compare.
    pub is_contradicted: bool,
    /// Whether the metrics show that an objective is missed.
    pub is_measured_miss: bool,
    /// For each objective, what was measured, if that shows whether it was met.
    pub today: Vec<Option<Measured>>,
}

/// One objective's percentile on the pods that really ran.
#[derive(Clone, Copy)]
pub struct Measured {
    pub latency: Millis,
    pub rate: Rps,
    pub is_met: bool,
}

/// `warnings` are those that reading the metrics gave.
pub fn check(setting: &Setting<'_>, warnings: &[Warning]) -> Checked {
    let has_other_unit = warnings.iter().any(|it| it.code == UNIT_WARNING);
    let of_objective = |objective: &Objective| match &setting.loaded.traffic {
        Some(traffic) => measured(setting, traffic, objective).filter(|_| !has_other_unit),
        None => recorded_miss(setting.loaded, objective),
    };
    let today: Vec<Option<Measured>> = setting.objectives.iter().map(of_objective).collect();
    let mut percentiles = Vec::from_iter(setting.objectives.iter().map(|it| it.target.percentile));
    percentiles.dedup();
    let all = Vec::from_iter(
        percentiles.into_iter().filter_map(|it| accuracy(setting, it, has_other_unit)),
    );
    let contradicted =
        all.iter().find(|it| !it.agrees && (it.measured_ms.is_some() || it.predicted_ms.is_some()));
    Checked {
        is_contradicted: contradicted.is_some() || has_other_unit,
        accuracy: contradicted.or(all.first()).cloned(),
        is_measured_miss: setting.loaded.traffic.is_some()
            && today.iter().flatten().any(|it| !it.is_met),
        today,
    }
}

/// A percentile inside a bucket is only interpolated, so this goes by the bucket's bounds.
fn measured(setting: &Setting<'_>, traffic: &Traffic, objective: &Objective) -> Option<Measured> {
    let (period, Objective { target, limit }) =
        (traffic.steady.as_ref().unwrap_or(&traffic.whole), objective);
    let rate = Rps(stats::mean(setting.loaded.front_door_rates(period).iter().map(|rate| rate.0)));
    let routes = front_door(setting, period, rate, &target.scope(&setting.system.app).ok()?);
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

/// Traces are a sample, and perhaps a biased one, so they can only show a miss.
fn recorded_miss(loaded: &Loaded, Objective { target, limit }: &Objective) -> Option<Measured> {
    let (latency, rate) = (loaded.recording.latency(target.percentile), loaded.recording.rate?);
    (target.api.is_none() && latency > *limit).then_some(Measured { latency, rate, is_met: false })
}

fn accuracy(
    setting: &Setting<'_>,
    percentile: Percentile,
    has_other_unit: bool,
) -> Option<Accuracy> {
    let traffic = setting.loaded.traffic.as_ref()?;
    let unchecked = |why: &str| Accuracy {
        percentile,
        summary: format!(
            "The twin could not be checked against what runs today, since {why}. So this {} claims no saving.",
            setting.result
        ),
        predicted_ms: None,
        measured_ms: None,
        error: None,
        agrees: false,
    };
    Some(match has_other_unit {
        true => unchecked("the latency metric seems to be in another unit"),
        false => compare(setting, traffic, percentile).unwrap_or_else(unchecked),
    })
}

fn compare(
    setting: &Setting<'_>,
    traffic: &Traffic,
    percentile: Percentile,
) -> Result<Accuracy, &'static str> {
    let steady = traffic
        .steady
        .as_ref()
        .ok_or("its pods have only just changed; try again in a few minutes")?;

    let mut rates = setting.loaded.front_door_rates(steady);
    rates.retain(|rate| RATES.contains(&rate.0));
    let rate = Rps(stats::mean(rates.iter().map(|rate| rate.0)));
    if rate.0 * steady.seconds < percentile.requests_needed() as f64 {
        return Err("too few requests were counted at the front door since its pods last changed");
    }
    let histogram =
        Histogram::pooled(&front_door(setting, steady, rate, &setting.system.app.front_door()));
    let (unreached, measured) =
        ("no latency histogram reaches that percentile", histogram.percentile(percentile));
    let (longest, _) = *histogram.0.last().ok_or(unreached)?;
    let running =
        running(setting, traffic).ok_or("nothing says what pods run; give --manifests")?;

    let seed = hash::derive(setting.seed, "accuracy");
    let latencies = latencies_under(setting.system, &running, &rates, seed);
    // Buckets blur a percentile, so the twin's latency goes through the same ones.
    let predicted = histogram.refilled(&latencies).percentile(percentile);
    if measured.is_none() && predicted.is_none_or(|it| it * (1.0 + TOLERANCE) > longest) {
        return Err(unreached);
    }
    let error =
        predicted.zip(measured).map(|(predicted, measured)| (predicted / measured - 1.0).abs());
    let agrees = error.is_some_and(|error| error <= TOLERANCE);
    let minutes = (steady.seconds / 60.0).ceil();
    let apart = error.map(|error| format!(", {} apart", percent(error))).unwrap_or_default();
    let verdict = match agrees {
        true => String::new(),
        false => format!(
            " That is over {}, so this {} claims no saving. Try it on staging first.",
            percent(TOLERANCE),
            setting.result
        ),
    };
    let shown = |it: Option<Millis>| it.map_or(format!("over {longest}"), |it| it.to_string());
    let summary = format!(
        "For the pods that ran in the last {minutes} min, at {rate}, {percentile} is predicted at {} and was measured at {}{apart}.{verdict}",
        shown(predicted),
        shown(measured),
    );
    Ok(Accuracy {
        percentile,
        summary,
        predicted_ms: predicted,
        measured_ms: measured,
        error,
        agrees,
    })
}

/// The metrics of the routes at which users' requests begin, each at the rate of those requests.
/// Behind a gateway that metrics do not count, they begin at the first service that is counted.
fn front_door(setting: &Setting<'_>, period: &Period, rate: Rps, scope: &Scope) -> Vec<Route> {
    let app = &setting.system.app;
    let counted: Vec<Vec<&Route>> =
        app.services.iter().map(|it| routes_of(&it.name, period)).collect();
    let mut shares: BTreeMap<(usize, &str), f64> = BTreeMap::new();
    for (weight, root) in app.trees_in(scope) {
        let mut first = None;
        root.walk(&mut |visit| {
            first = first.or((!counted[visit.service].is_empty()).then_some(visit))
        });
        first
            .into_iter()
            .for_each(|it| *shares.entry((it.service, &it.operation)).or_default() += weight);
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

/// As metrics show them, or else as the manifests do.
fn running(setting: &Setting<'_>, traffic: &Traffic) -> Option<Allocation> {
    let has_manifests = setting.bindings.services.iter().flatten().any(|it| it.workload.is_some());
    if traffic.running.is_empty() && !has_manifests {
        return None;
    }
    let mut allocation = setting.bindings.today();
    for (service, pods) in setting.system.app.services.iter().zip(&mut allocation.0) {
        let measured = by_name(&traffic.running, &service.name).copied();
        *pods = pods.map(|stated| measured.unwrap_or(stated));
    }
    Some(allocation)
}
