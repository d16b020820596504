//! Holds the twin against what was measured, for the pods that really ran.

use std::collections::BTreeMap;

use tailfit_core::naming::by_name;
use tailfit_core::{
    Allocation, Histogram, Objective, Percentile, Period, Route, Rps, Traffic, Warning, hash, stats,
};
use tailfit_report::figures::percent;
use tailfit_report::plan::Accuracy;
use tailfit_services::System;
use tailfit_services::check::latencies_under;
use tailfit_services::fleet::Fleet;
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
    pub fleet: &'a Fleet,
    pub objectives: &'a [Objective],
    pub seed: u64,
    /// What rests on it, such as "plan".
    pub result: &'static str,
}

/// `None` without metrics. `warnings` are those that reading them gave.
pub fn check(setting: &Setting<'_>, warnings: &[Warning]) -> Option<Accuracy> {
    let traffic = setting.loaded.traffic.as_ref()?;
    let percentile = setting.objectives.first()?.target.percentile;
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
    Some(match warnings.iter().any(|it| it.code == UNIT_WARNING) {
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
    let histogram = Histogram::pooled(&front_door(setting, steady, rate));
    let measured =
        histogram.percentile(percentile).ok_or("no latency histogram reaches that percentile")?;
    let running =
        running(setting, traffic).ok_or("nothing says what pods run; give --manifests")?;

    let seed = hash::derive(setting.seed, "accuracy");
    let latencies = latencies_under(setting.system, &running, &rates, seed);
    // Buckets blur a percentile, so the twin's latency goes through the same ones.
    let predicted = histogram.refilled(&latencies).percentile(percentile);
    let error = predicted.map(|predicted| (predicted / measured - 1.0).abs());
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
    let summary = format!(
        "For the pods that ran in the last {minutes} min, at {rate}, {percentile} is predicted at {} and was measured at {measured}{apart}.{verdict}",
        predicted.map_or("more than the histogram holds".into(), |it| it.to_string()),
    );
    Ok(Accuracy {
        percentile,
        summary,
        predicted_ms: predicted,
        measured_ms: Some(measured),
        error,
        agrees,
    })
}

/// The metrics of the routes at which users' requests begin, each at the rate of those requests.
/// Behind a gateway that metrics do not count, they begin at the first service that is counted.
fn front_door(setting: &Setting<'_>, period: &Period, rate: Rps) -> Vec<Route> {
    let app = &setting.system.app;
    let counted: Vec<Vec<&Route>> =
        app.services.iter().map(|it| routes_of(&it.name, period)).collect();
    let mut shares: BTreeMap<(usize, &str), f64> = BTreeMap::new();
    let scope = app.front_door();
    for (weight, root) in app.trees_in(&scope) {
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
        let latency =
            if named.is_empty() { Histogram::pooled(all) } else { Histogram::pooled(named) };
        Route { rps: rate * share, latency, ..Route::default() }
    };
    shares.into_iter().map(route).collect()
}

/// As metrics show them, or else as the manifests do.
fn running(setting: &Setting<'_>, traffic: &Traffic) -> Option<Allocation> {
    let has_manifests = setting.fleet.members.iter().flatten().any(|it| it.workload.is_some());
    if traffic.running.is_empty() && !has_manifests {
        return None;
    }
    let mut allocation = setting.fleet.today();
    for (service, pods) in setting.system.app.services.iter().zip(&mut allocation.0) {
        let measured = by_name(&traffic.running, &service.name).copied();
        *pods = pods.map(|stated| measured.unwrap_or(stated));
    }
    Some(allocation)
}
